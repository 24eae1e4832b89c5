#!/usr/bin/env bash
# An override reaches its own tests and no others, though pytest's tests share processes and fork servers.
. suites/lib/kinds.sh
family=('[family.py]' 'kind = "pytest"' 'tests = ["tests/test_*.py"]')

put tests/test_a.py <<'PY'
import os
AT_IMPORT, seen = os.environ.get("MODE"), []
def test_first(): seen.append(1)
def test_patient(): assert seen == [1]
def test_before(): assert (seen, AT_IMPORT, os.environ.get("MODE")) == ([1], None, None)
def test_special():
    assert (AT_IMPORT, os.environ.get("MODE")) == ("own", "own")
    with open("notes.txt", "a") as file: file.write("x")
def test_after(): assert (AT_IMPORT, os.environ.get("MODE")) == (None, None)
PY
put tests/test_b.py <<'PY'
import os
assert "MODE" not in os.environ
def test_other(): pass
PY
echo notes | put notes.txt
overrides=('[[override]]' 'match = "test_special"' 'env.set.MODE = "own"' 'allow.write = ["notes.txt"]'
  '[[override]]' 'match = "test_patient"' 'timeout = "1h"' 'retries = 1' 'lock = "db"')
for keys in '' 'parallel = true'; do
  register "${family[@]}" "$keys" "${overrides[@]}"
  check "only variables and allowances part a process: $keys" exits 0 '6 passed' tested
  check 'the same with no layer' exits 0 '6 passed' tested --without-layers namespaces,landlock,observer,seatbelt
  check 'and with the cache' exits 0 'passed' tested --cached
done
check 'explain names the entry' exits 0 'test_patient' as_developer "$TRIPLINE" explain test_patient
echo 'def test_last(): open("notes.txt", "a").write("y")' >> "$project/tests/test_a.py"
check 'a neighbour is not allowed the same' exits 120 notes.txt tested
check 'not even with no layer' exits 120 notes.txt tested --without-layers namespaces,landlock,observer,seatbelt

register "${family[@]}" 'per = "file"' "${overrides[@]}"
check 'a part of a file that runs as one is refused' exits 96 'per = "test"' tested
register "${family[@]}" 'per = "file"' '[[override]]' 'match = "test_a.py"' 'quarantine = "old"' \
  'allow.write = ["notes.txt"]'
check 'the whole of it is not' exits 0 '' tested
verdict tests/test_a.py py fail

start_again
put tests/test_a.py <<'PY'
import os, pytest
@pytest.fixture(scope="module")
def shared():
    yield
    assert "BREAK" not in os.environ
def test_first(shared): pass
def test_known(): assert False
PY
echo 'def test_other(): pass' | put tests/test_b.py
register "${family[@]}" '[[override]]' 'match = "test_known"' 'quarantine = "old"'
check 'a quarantined failure fails no run' exits 0 '' tested
check "a neighbour's teardown does" exits 100 BREAK tested --env BREAK=1
verdict tests/test_a.py::test_known py fail
check 'at the end of the process too' exits 100 BREAK tested --env BREAK=1 tests/test_a.py
for ending in 'os._exit(1)' 'pytest.exit("stop")' '__import__("time").sleep(600)'; do
  sed -i.old "s/^def test_known.*/def test_known(): $ending/" "$project/tests/test_a.py"
  register "${family[@]}" '[[override]]' 'match = "test_known"' 'quarantine = "old"' 'timeout = "2s"'
  check "$ending hides no neighbour's teardown" exits 100 BREAK tested --env BREAK=1
done
put tests/test_a.py <<'PY'
import pytest
seen = []
@pytest.fixture
def own():
    yield
    assert False
def test_first(): seen.append(1)
def test_known(own): assert seen == []
def test_last(): assert seen == [1]
PY
for keys in '' 'parallel = true'; do
  register "${family[@]}" "$keys" '[[override]]' 'match = "test_known"' 'quarantine = "old"'
  check "its own teardown is in quarantine, and its neighbours stay together: $keys" \
    exits 0 '3 passed, 1 failed in quarantine' tested
done
echo 'import threading, time; threading.Thread(target=time.sleep, args=[600], daemon=True).start()' |
  put tests/conftest.py
check 'and so it is where no process can be forked' exits 0 '3 passed, 1 failed in quarantine' tested
rm "$project/tests/conftest.py"

echo 'import no_such_module' >> "$project/tests/test_a.py"
check 'a file that does not load is not taken for a stale override' exits 100 'matches no test here' tested
register "${family[@]}" '[[override]]' 'match = "test_a.py"' 'quarantine = "old"'
check 'and no quarantine covers it' exits 100 'quarantine does not cover' tested
printf '%s\n' 'import pytest; pytest.importorskip("no_such_module")' 'def test_known(): pass' | put tests/test_a.py
register "${family[@]}" '[[override]]' 'match = "test_known"' 'quarantine = "old"'
check 'a module that skips itself may hold the test' exits 0 'matches no test here' tested
