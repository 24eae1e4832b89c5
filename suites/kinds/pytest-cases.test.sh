#!/usr/bin/env bash
# A whole file reports each of its tests, and can run some of them. Flags and variables reach pytest.
. suites/lib/kinds.sh
family=('[family.py]' 'kind = "pytest"' 'tests = ["tests/test_*.py"]')
case_is() { check "$1: $2" reports "\"id\":\"tests/test_a.py::$1\",\"status\":\"$2\""; }

put tests/test_a.py <<'PY'
import os, pytest
def test_fine(): pass
def test_fine_too(): print("said aloud")
def test_red(): assert 1 == 2
def test_skips(): pytest.skip("no herdr")
def test_dies(): os._exit(0)
def test_never(): pass
PY
register "${family[@]}" 'per = "file"'
check 'a part that fails has a line to rerun it' exits 100 'test tests/test_a.py::test_red' tested -k 'red or too'
check '-k picks cases' exits 0 '2 tests run: 2 passed' tested -k 'FINE and not red'
check 'another part that passes clears no failure' prints tests/test_a.py listed --rerun-failed
check 'the summary counts cases' exits 100 '4 tests run: 2 passed, 2 failed; 1 skipped, 1 cancelled' \
  tested --junit "$TMPDIR/junit.xml" --html "$TMPDIR/page.html"
verdict tests/test_a.py py fail
case_is test_fine pass
case_is test_red fail
case_is test_skips skip
case_is test_dies fail
case_is test_never cancelled
check 'JUnit has each case' prints 6 grep -c '<testcase' "$TMPDIR/junit.xml"
check 'so has the page' grep -q 'tests/test_a.py::test_never' "$TMPDIR/page.html"

check 'an id runs that case alone' exits 0 '1 passed' tested tests/test_a.py::test_fine
verdict tests/test_a.py::test_fine py pass
check 'a part has an id of its own' prints 'tests/test_a.py::(2 of 6 cases)' listed fine
check "pytest's own flag picks cases too" exits 0 '2 tests run: 2 passed' tested -- -k fine
check 'the file is still on record as failed' prints tests/test_a.py listed --rerun-failed
check 'a name that is no case matches nothing' exits 4 'no test matches' tested tests/test_a.py::test_gone
check 'prints are shown as they come' exits 0 'said aloud' tested --no-capture test_fine_too

printf 'import os\ndef test_a(): os.getpid = lambda: 42\ndef test_b(): pass\n' | put tests/test_a.py
check 'a test that replaces getpid hides no case' exits 0 '2 tests run: 2 passed' tested

echo 'def pytest_addoption(parser): parser.addoption("--flavour")' | put tests/conftest.py
put tests/test_a.py <<'PY'
import os
NEEDED = os.environ["URL"]
def test_it(request): assert (request.config.option.flavour, os.environ["MODE"]) == ("mint", "e2e")
PY
# shellcheck disable=SC2016 # The line expands it.
register "${family[@]}" 'before = "echo URL=here >> $TRIPLINE_ENV"'
check 'a file that needs before is listed after it' exits 0 '::test_it' tested -k test_it --env MODE=e2e -- --flavour mint

mkdir -p "$project/.venv/bin"
printf '#!/bin/sh\nexec "%s" "$@"\n' "$(command -v pytest)" | tee "$project/.venv/bin/python" | put .venv/bin/pytest
chmod +x "$project"/.venv/bin/*
check "exec has the test's virtualenv" prints "$project/.venv/bin/python" \
  as_developer VIRTUAL_ENV= "$TRIPLINE" exec --test tests/test_a.py::test_it -- sh -c 'command -v python'

# A Mac's shell drops these. The second is left as it would be there: only its copy.
start_again
put tests/test_a.py <<'PY'
from os import environ
def test_copied(): assert environ["TRIPLINE_DYLD_LIBRARY_PATH"] == "/a b"
def test_restored(): assert environ["DYLD_FRAMEWORK_PATH"] == "/c `d`"
PY
# shellcheck disable=SC2016 # The backticks are text.
register "${family[@]}" 'env.set = { DYLD_LIBRARY_PATH = "/a b", TRIPLINE_DYLD_FRAMEWORK_PATH = "/c `d`" }'
check "the loader's variables reach pytest" exits 0 '2 passed' tested
