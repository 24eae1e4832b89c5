#!/usr/bin/env bash
# A forked test gets what a new process would, and where it cannot, it gets a new process.
. suites/lib/kinds.sh
family=('[family.py]' 'kind = "pytest"' 'tests = ["tests/test_*.py"]' 'parallel = true' 'reuse-process = false')
counts_imports='import os; os.system("mkdir -p out; echo >> out/imports")'
imports() { wc -l < "$project/out/imports" | tr -d ' '; }

put tests/test_a.py <<PY
$counts_imports
import atexit, ctypes, gc, pathlib, pytest, random, subprocess, tempfile, time, weakref
STATE = pathlib.Path.home() / "state"
STATE.write_text("from the import")
KEPT, NAMELESS, seen = STATE.open("rb", buffering=0), tempfile.TemporaryFile(buffering=0), []
KEPT.read(5)
NAMELESS.write(b"a")
random.seed(7)
CYCLES = [type("Cycle", (), {})]
@pytest.mark.parametrize("n", range(4))
def test_alone(n, capfd):
    assert not seen and STATE.parent == pathlib.Path.home() and STATE.read_text() == "from the import"
    assert KEPT.read() == b"the import" and random.random() == random.Random(7).random()
    NAMELESS.write(b"b"); NAMELESS.seek(0)
    assert NAMELESS.read() == b"ab"
    os.system("echo own")
    assert capfd.readouterr().out == "own\n"
    seen.append(STATE.write_text("spoiled"))
def test_collects():
    cycle = weakref.ref(CYCLES.pop())
    gc.collect()
    assert cycle() is None
def test_crashes(): ctypes.string_at(0)
def test_hangs(): time.sleep(600)
def test_leaks(): subprocess.Popen(["sleep", "600"], start_new_session=True)
def test_fails_at_exit(): atexit.register(os._exit, 3)
def test_prints(): print("what it", "printed"); assert False
def test_last(): pass
PY
register "${family[@]}" 'leaks = "fail"' 'timeout = "8s"'
check "a failure shows the test's own output" exits 120 'what it printed' tested -j 1
for name in 'alone['{0..3}']' collects last; do verdict "tests/test_a.py::test_$name" py pass; done
for name in crashes fails_at_exit prints; do verdict "tests/test_a.py::test_$name" py fail; done
verdict tests/test_a.py::test_hangs py timeout
verdict tests/test_a.py::test_leaks py tripped
check 'the file was imported once, to list and to run its tests' prints 1 imports
check 'a sandbox can be kept' exits 100 'kept:' as_developer TRIPLINE_TMP="$TMPDIR" "$TRIPLINE" test --keep test_prints
check 'and is the one that the test had' prints 'from the import' cat "$TMPDIR"/tl*/*/h/state

start_again
put tests/test_a.py <<'PY'
import os, pytest, random
@pytest.mark.parametrize("n", range(3))
def test_draws(n): os.makedirs(f"out/{random.random()}")
PY
echo "$counts_imports" | put tests/test_other.py
register "${family[@]}"
check 'without a seed each test draws its own numbers' exits 0 '3 passed' tested -j 1 tests/test_a.py
check 'and no other file is imported' test ! -e "$project/out/imports"

start_again
# holds NAME SOURCE: a file that keeps something from its import.
holds() { printf '%s\ndef test_it(): pass\n' "$2" | put "tests/test_$1.py"; }
holds thread 'import threading, time; threading.Thread(target=time.sleep, args=[600], daemon=True).start()'
holds socket 'import socket; KEPT = socket.socket()'
holds pipe 'import os; os.pipe()'
holds lock 'import fcntl, tempfile; KEPT = tempfile.TemporaryFile(); fcntl.flock(KEPT, fcntl.LOCK_EX)'
holds memory 'import mmap; KEPT = mmap.mmap(-1, 10)'
holds database 'import sqlite3, tempfile; KEPT = sqlite3.connect(tempfile.mkdtemp() + "/db"); KEPT.execute("create table t(a)")'
holds process 'import atexit, subprocess; atexit.register(subprocess.Popen(["sleep", "600"]).kill)'
printf '%s\ndef test_a(): pass\ndef test_b(): pass\ndef test_c(): pass\n' "$counts_imports" | put tests/test_plain.py
register "${family[@]}"
check 'files that cannot be forked pass' exits 0 '10 passed' tested -j 1
for note in thread:startsathread socket:opensasocket pipe:opensapipe lock:locksafile memory:makesshared \
  database:opensanSQLite process:startsaprocess; do
  check "the note names the ${note%:*}" reports "tests/test_${note%:*}.pyranunforked,whichisslower:loading${note#*:}"
done
check 'the other file is still forked' prints 2 imports

start_again
printf 'import os\nPID = os.getpid()\ndef test_pid(): assert os.getpid() == PID\n' | put tests/test_pid.py
printf 'seen = []\ndef test_first(): seen.append(1)\ndef test_second(): assert seen\n' | put tests/test_b.py
register "${family[@]}"
check 'diagnose tries a new process' exits 0 'fork = false' as_developer "$TRIPLINE" diagnose tests/test_pid.py
check 'and the rest of the file' exits 0 'it passes after test_first' as_developer "$TRIPLINE" diagnose tests/test_b.py::test_second
register "${family[@]}" 'fork = false'
check 'its fix works' exits 0 '1 passed' tested tests/test_pid.py
register "${family[@]}" 'setup = "true"'
check 'a set-up means new processes' exits 0 'may depend on' tested tests/test_pid.py
# shellcheck disable=SC2016 # The wrapper expands it.
register "${family[@]}" 'command = ["sh", "-c", "pytest \"$@\" && case $* in *-list*) ;; *) exit 9;; esac", "sh"]'
check "a wrapper keeps its say in the verdict" exits 100 'from another program' tested tests/test_b.py::test_first

start_again
printf 'import warnings\ndef test_warns(): warnings.warn("old")\n' | put tests/strict/test_b.py
cp "$project"/tests/{strict/test_b.py,test_a.py}
printf '[pytest]\nfilterwarnings = error\n' | put tests/strict/pytest.ini
register '[family.py]' 'kind = "pytest"' 'tests = ["tests/**/test_*.py"]'
check "a folder's own configuration holds" exits 100 '1 passed, 1 failed' tested
