#!/usr/bin/env bash
# pytest goes on in one process while the sandbox is clean, whether or not that process is a fork.
. suites/lib/kinds.sh
serial=('[family.py]' 'kind = "pytest"' 'tests = ["tests/**/test_*.py"]')
parallel=("${serial[@]}" 'parallel = true')
# shellcheck disable=SC2016 # The wrapper expands it.
unforked='command = ["sh", "-c", "pytest \"$@\"; exit $?", "sh"]'
logged() { tr '\n' ' ' < "$project/out/log"; }

# begin: an empty project, whose tests can write a word to a log.
begin() {
  start_again
  put tests/conftest.py <<'PY'
import builtins, os, pytest
LOG = os.path.abspath("out/log")
def log(word):
    os.makedirs(os.path.dirname(LOG), exist_ok=True)
    with open(LOG, "a") as file: print(word, file=file)
builtins.log = log
@pytest.fixture(scope="session")
def session():
    log("up")
    yield
    log("down")
PY
}

for keys in '' "$unforked"; do
  how=${keys:+not }forked
  begin
  for file in a b; do
    put "tests/test_$file.py" <<'PY'
import concurrent.futures, os, pathlib, pytest, subprocess, threading
POOL = concurrent.futures.ThreadPoolExecutor(1)
@pytest.fixture(scope="module")
def module():
    done, file = threading.Event(), pathlib.Path.home() / "server.conf"
    file.touch(exist_ok=False)
    os.environ["SERVER"] = "1"
    (thread := threading.Thread(target=done.wait)).start()
    with subprocess.Popen(["sleep", "600"]) as server:
        yield server
        server.kill()
    done.set(); thread.join(); file.unlink()
    del os.environ["SERVER"]
@pytest.mark.parametrize("n", range(3))
def test_clean(n, session, module, tmp_path, monkeypatch):
    assert POOL.submit(module.poll).result() is None
    (tmp_path / "data").touch()
    monkeypatch.chdir(tmp_path)
    subprocess.run("touch ~/brief && rm ~/brief", shell=True, check=True)
PY
  done
  register "${parallel[@]}" 'leaks = "fail"' "$keys"
  check "$how: clean tests pass" exits 0 '6 passed' tested -j 1
  check 'and share one session' prints 'up down ' logged

  begin
  put tests/test_a.py <<'PY'
import os, pathlib, pytest, subprocess, tempfile, threading, time
HOME, START, UMASK = pathlib.Path.home(), os.getcwd(), os.umask(0o022)
os.umask(UMASK)
(HOME / "state").write_text("a")
LEAVES = {
    "file": (HOME / "left").touch,
    "content": lambda: (HOME / "state").write_text("b"),
    "removal": (HOME / "state").unlink,
    "mode": lambda: (HOME / ".config").chmod(0o755),
    "temp": lambda: pathlib.Path(tempfile.gettempdir(), "left").touch(),
    "variable": lambda: os.environ.update(LEFT="1"),
    "folder": lambda: os.chdir("/"),
    "umask": lambda: os.umask(0o071),
    "thread": lambda: threading.Thread(target=time.sleep, args=[600], daemon=True).start(),
    "process": lambda: subprocess.Popen(["sleep", "600"]),
    "orphan": lambda: os.system("sleep 600 &"),
    "nothing": int,
}
@pytest.mark.parametrize("what", LEAVES)
def test_starts_clean(what, session):
    assert not (HOME / "left").exists() and not pathlib.Path(tempfile.gettempdir(), "left").exists()
    assert (HOME / "state").read_text() == "a" and (HOME / ".config").stat().st_mode & 0o777 == 0o700
    assert ("LEFT" in os.environ, os.getcwd(), os.umask(UMASK), threading.active_count()) == (False, START, UMASK, 1)
    LEAVES[what]()
PY
  register "${serial[@]}" 'leaks = "warn"' "$keys"
  check "$how: each test starts clean" exits 0 '12 passed' tested
  check 'as each that leaves something ends its session' prints "$(printf 'up down %.0s' {1..12})" logged
  # shellcheck disable=SC2016 # The backticks are text.
  check 'and a note says so' reports '11testsof`py`leftsomethingbehind'

  begin
  put tests/test_a.py <<'PY'
import os, subprocess, time
seen = []
def test_first(): seen.append(1); print("of the", "first")
def test_fails(): print("of the", "second"); assert not seen, "its own words"
def test_goes_on(): assert seen
def test_exits(): os._exit(0)
def test_anew(): assert not seen
def test_hangs(): time.sleep(600)
def test_leaks(): subprocess.Popen(["sleep", "600"], start_new_session=True)
def test_closes(): os.closerange(3, 1000)
def test_last(): pass
PY
  register "${serial[@]}" 'leaks = "fail"' 'timeout = "6s"' "$keys"
  tested > "$TMPDIR/page" 2>&1 || true
  for name in first goes_on anew last; do verdict "tests/test_a.py::test_$name" py pass; done
  for name in fails exits closes; do verdict "tests/test_a.py::test_$name" py fail; done
  verdict tests/test_a.py::test_hangs py timeout
  verdict tests/test_a.py::test_leaks py tripped
  check "$how: the reason is the failure's message" grep -q 'reason: AssertionError: its own words' "$TMPDIR/page"
  check 'its output is shown' grep -q '│ of the second' "$TMPDIR/page"
  for text in 'of the first' '=====' 'collected'; do check "without $text" lacks "$text" "$TMPDIR/page"; done
done

begin
put tests/test_a.py <<'PY'
import pathlib, pytest
@pytest.fixture(scope="module")
def untidy(): (pathlib.Path.home() / "left").touch()
def test_a(untidy, session): pass
def test_b(session): assert (pathlib.Path.home() / "left").exists()
PY
printf 'import os\ndef test_c(session): assert not os.path.exists(os.path.expanduser("~/left"))\n' | put tests/test_b.py
register "${serial[@]}"
check "a fixture's file lasts for its scope, and no longer" exits 0 '3 passed' tested
check 'which costs one restart' prints 'up down up down ' logged

begin
echo 'def pytest_collection_modifyitems(items): items.sort(key=lambda item: item.name)' >> "$project/tests/conftest.py"
printf 'def test_%s(): log(%s)\n' 3 3 1 1 | put tests/test_a.py
printf 'def test_%s(): log(%s)\n' 4 4 2 2 | put tests/test_b.py
register "${serial[@]}"
check 'a serial family passes' exits 0 '4 passed' tested
check "in pytest's order" prints '1 2 3 4 ' logged

for keys in '' 'reuse-process = false'; do
  begin
  printf '[pytest]\nmarkers = xdist_group\n' | put pytest.ini
  for file in a b; do
    put "tests/test_$file.py" <<'PY'
import pytest, time
@pytest.mark.xdist_group("db")
def test_it(): log("in"); time.sleep(0.5); log("out")
PY
  done
  register "${parallel[@]}" "$keys"
  check "an xdist_group passes ($keys)" exits 0 '2 passed' tested -j 2
  check 'and never overlaps' prints 'in out in out ' logged
done

begin
put tests/test_a.py <<'PY'
import os
seen = []
def test_first(session): seen.append(1)
def test_flaky():
    is_retry = os.path.exists("out/tried")
    os.makedirs("out/tried", exist_ok=True)
    assert seen and is_retry
def test_polluted(): assert not seen
PY
register "${parallel[@]}"
check 'a retry follows the earlier tests of its file' exits 100 '2 passed (1 flaky), 1 failed' tested --retries 1
check 'and so does each round' exits 0 '2 passed' tested --repeat 3 -k 'not polluted'
check 'diagnose names the earlier test' exits 0 'it fails after test_first' as_developer "$TRIPLINE" diagnose test_polluted
check 'and the way out' exits 0 'reuse-process = false' as_developer "$TRIPLINE" diagnose test_polluted
register "${parallel[@]}" 'fork = false' 'reuse-process = true'
check 'fork = false rules reuse out' exits 96 'a process of its own' tested

begin
printf 'def test_a(session): assert False\ndef test_b(session): log("b")\n' | put tests/test_a.py
register "${serial[@]}"
check 'a run can be cut short' exits 100 '1 failed' tested --fail-fast
check 'and its fixtures are torn down' prints 'up down ' logged

begin
printf 'import atexit, os\ndef test_a(): atexit.register(os._exit, 3)\n' | put tests/test_a.py
echo 'def test_b(): pass' | put tests/test_b.py
register "${serial[@]}" 'retries = 1'
check "no retry hides a failure at the end of a shared process" exits 100 'its process ended with it' tested

begin
cat >> "$project/tests/conftest.py" <<'PY'
import signal, socket
signal.signal(signal.SIGCHLD, signal.SIG_IGN)
socket.setdefaulttimeout(0.001)
socket.socket = os.fork = os.waitpid = os.read = None
PY
put tests/test_a.py <<'PY'
import os, pytest, signal
@pytest.mark.parametrize("n", range(2))
def test_a(n): assert signal.getsignal(signal.SIGCHLD) == signal.SIG_IGN; os.mkdir(os.path.expanduser("~/left"))
PY
register "${serial[@]}"
check 'a conftest.py that patches what the server needs does no harm' exits 0 '2 passed' tested
check 'not even to forking' lacks unforked "$report"
echo 'os.register_at_fork(after_in_child=lambda: os._exit(1))' >> "$project/tests/conftest.py"
register "${serial[@]}"
check 'where no fork works, the run falls back' exits 0 'a fork of its server failed to start' tested

begin
printf '[pytest]\nfilterwarnings = error\n' | put pytest.ini
put tests/test_a.py <<'PY'
import os, pytest, warnings
@pytest.fixture(scope="module")
def module(request):
    yield
    log(request.session.testsfailed)
    warnings.warn("closing")
def test_fails(module): assert False
def test_leaves(module): os.environ["LEFT"] = "1"
def test_last(): pass
PY
register "${serial[@]}"
check "a teardown at a restart has pytest's filters for warnings" exits 100 'error at teardown: UserWarning' tested
check 'and sees the failures before it' prints '1 ' logged

begin
put tests/test_a.py <<'PY'
import pytest, subprocess
@pytest.fixture(scope="session")
def leaky(): subprocess.Popen(["sleep", "600"])
def test_a(leaky): pass
def test_b(): assert False
def test_c(): pass
PY
register "${serial[@]}" 'leaks = "fail"'
check "a fixture's leak is found as its process ends" exits 120 'its process ended with it' tested
check 'also in a run that is cut short' exits 120 'between two tests' tested --fail-fast

begin
printf 'def test_a(): print("of", "a"); assert False\ndef test_b(): assert False\n' | put tests/test_a.py
# shellcheck disable=SC2016 # The wrapper expands it.
register "${serial[@]}" 'command = ["bash", "-c", "set -o pipefail; pytest \"$@\" | tail -n 200", "bash"]'
check 'behind a pipe the tests are listed and run' exits 100 '2 failed' tested
check 'and each has its own output' prints 'tests/test_a.py::test_a' python3 -c '
import json, sys
print(*(test["id"] for test in json.load(open(sys.argv[1]))["tests"] if "of a" in test["output"]))' "$report"

begin
put tests/test_a.py <<'PY'
import os, pytest, subprocess, time
@pytest.fixture(scope="module")
def daemon():
    with subprocess.Popen(["sleep", "600"], env={**os.environ, "FOR_ONE_CALL": "1"}, start_new_session=True) as process:
        yield
        process.kill()
@pytest.mark.parametrize("n", range(30))
def test_brief(n, daemon): time.sleep(0.01)
PY
register "${serial[@]}" 'forbid-in-daemons = ["FOR_ONE_CALL"]'
check 'a daemon is found though it outlives no single test by much' exits 120 '29 passed, 1 tripped' tested

begin
put tests/test_a.py <<'PY'
import pytest
@pytest.mark.parametrize("n", range(3))
def test_a(n, tmp_path): (tmp_path / "data").touch(); assert False
PY
register "${serial[@]}"
check 'each failure can keep its sandbox' exits 100 'kept:' as_developer TRIPLINE_TMP="$TMPDIR" "$TRIPLINE" test --keep
# shellcheck disable=SC2016 # `eval` expands it.
check 'with only its own files' prints '1 1 1 ' eval 'for kept in "$TMPDIR"/tl*/*/t; do find "$kept" -name data | wc -l; done | tr -d " " | tr "\n" " "'

begin
printf 'import json\ndef test_marks(): json.mark = 1\n' | put tests/test_a.py
printf 'def test_idle(): pass\n' | put tests/test_b.py
put tests/test_c.py <<'PY'
import json
def test_spoilt(): assert not hasattr(json, "mark")
def test_needy(): json.mark
PY
register "${serial[@]}"
diagnosis() { as_developer "$TRIPLINE" diagnose "$1"; }
check 'a spoiler in another file' exits 0 'fails after tests/test_a.py::test_marks in one' diagnosis test_spoilt
check 'and a test that is needed there' exits 0 'passes after tests/test_a.py::test_marks, in one' diagnosis test_needy
