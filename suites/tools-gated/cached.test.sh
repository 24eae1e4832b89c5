#!/usr/bin/env bash
# Under --cached, a test depends on all that its process has read, and runs with the earlier tests of its file.
. suites/lib/kinds.sh
family=('[family.py]' 'kind = "pytest"' 'tests = ["tests/test_*.py"]')
cached() { sleep 0.05; tested --cached; }
has_pytest_7() { [[ $(pytest --version 2>&1) == "pytest 7."* ]]; }

echo __pycache__ >> "$project/.gitignore"
echo 'VALUE = 1' | put tests/imported.py
echo 'VALUE = 1' | put tests/late.py
echo 1 | put data/number
put tests/test_a.py <<'PY'
import imported
def test_imported(): assert imported.VALUE == 1
def test_late():
    import late
    assert late.VALUE == 1
def test_reads(): assert open("data/number").read() == "1\n"
PY
for keys in 'reuse-process = false' 'fork = false'; do
  register "${family[@]}" "$keys"
  check "a first run records ($keys)" exits 0 '3 passed' cached
  check 'bytecode is no input' exits 0 'no test ran, 3 cached' cached
  echo more >> "$project/.gitignore"
  has_pytest_7 || check 'nor is a file beside the way to the tests' exits 0 'no test ran, 3 cached' cached
  echo 2 | put data/number
  check 'a read is the input of one test' exits 100 '1 failed, 2 cached' cached
  echo 1 | put data/number
  echo 'VALUE = 22' | put tests/imported.py
  check 'an import is the input of all' exits 100 '2 passed, 1 failed' cached
  echo 'VALUE = 1' | put tests/imported.py
  echo 'VALUE = 22' | put tests/late.py
  check 'so is a late one, of its test' exits 100 '1 failed' cached
  verdict tests/test_a.py::test_late py fail
  echo 'VALUE = 1' | put tests/late.py
done

echo 'import imported; imported.VALUE = 2' | put tests/test_b.py
echo 'def test_b(): pass' >> "$project/tests/test_b.py"
register "${family[@]}"
check 'one file alone passes' exits 0 '3 passed' tested --cached tests/test_a.py
for run in first second; do
  check "what another file does as it loads counts in the $run whole run" exits 100 '1 failed' cached
done

start_again
put tests/test_a.py <<'PY'
import functools
number = functools.cache(lambda: open("data/number").read())
seen = []
def test_first(): seen.append(number())
def test_remembers(): assert number() == "1\n"
def test_last(): assert seen and open("data/other").read()
PY
echo 1 | put data/other
register "${family[@]}"
check 'tests that share a process are recorded' exits 0 '3 passed' cached
check 'and cached' exits 0 'no test ran, 3 cached' cached
echo 2 | put data/number
check "an earlier test's read is an input of the later ones" exits 100 '2 passed, 1 failed' cached
verdict tests/test_a.py::test_remembers py fail
echo 1 | put data/number
echo 2 | put data/other
check 'a test that runs again takes the earlier ones with it' exits 0 '3 passed' cached
check "a test's record from a whole file does not hold for it alone" exits 100 '1 failed' tested --cached test_last

put tests/test_a.py <<'PY'
import pytest
@pytest.fixture(scope="session")
def broken():
    yield
    raise RuntimeError("teardown")
def test_a(broken): pass
PY
echo 'def test_b(): pass' | put tests/test_b.py
register "${family[@]}"
for run in first second; do
  check "a teardown that fails after another file counts in the $run run" exits 100 'RuntimeError: teardown' cached
done

sed -i.old 's/raise RuntimeError("teardown")/assert open("data\/number").read() == "1\\n"/' "$project/tests/test_a.py"
rm "$project/tests/test_a.py.old"
check 'a teardown that reads a file is recorded' exits 0 '2 passed' cached
check 'and cached' exits 0 'no test ran, 2 cached' cached
echo 2 | put data/number
check 'but the file is an input of the test with the fixture' exits 100 'error at teardown' cached
echo 1 | put data/number

printf 'import imported\ndef test_a(): imported.VALUE = 2\n' | put tests/test_a.py
printf 'import imported\ndef test_b(): assert imported.VALUE == 1\ndef test_c(): pass\n' | put tests/test_b.py
echo 'VALUE = 1' | put tests/imported.py
register "${family[@]}"
for run in first second; do
  check "a failure that another file causes counts in the $run run" exits 100 '1 failed' cached
done

start_again
printf 'import pytest, warnings\n@pytest.mark.xfail\ndef test_it(): warnings.warn("old"); assert False\n' |
  put tests/test_a.py
register "${family[@]}" 'args = ["--junitxml=report.xml"]'
check 'a test with a warning and an xfail runs' exits 0 '1 xfailed' cached
check 'and is recorded' exits 0 'no test ran, 1 cached' cached
check "the project's JUnit file says so" grep -q '<skipped type="cached"' "$project/report.xml"
