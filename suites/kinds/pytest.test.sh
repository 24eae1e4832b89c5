#!/usr/bin/env bash
# pytest's tests get a sandbox each, and the verdicts that pytest gives them.
. suites/lib/kinds.sh

printf '[pytest]\nmarkers = slow\naddopts = --strict-markers\n' | put pytest.ini
put tests/conftest.py <<'PY'
import pytest
collect_ignore = ["test_retired.py"]
@pytest.fixture
def two(): return 2
PY
put tests/test_a.py <<'PY'
import os, pytest
@pytest.mark.parametrize("x", ["a b", "c::d[0]"])
def test_own_home(x): os.mkdir(os.path.expanduser("~/notes"))
@pytest.mark.parametrize("x", [0, 1], ids=lambda x: f"{x}-{os.urandom(4).hex()}")
def test_unsteady_id(x): assert x == 0, "the second case ran"
def test_fixtures(two, cache, tmp_path):
    cache.set("key", two)
    assert "PYTHONPATH" not in os.environ
def test_skips(): pytest.skip("no herdr")
@pytest.mark.xfail
def test_xfail(): assert False
@pytest.mark.xfail(run=False)
def test_not_run(): pass
@pytest.mark.xfail(strict=True)
def test_strict_xpass(): pass
def test_exits(): os._exit(0)
class TestGroup:
    def test_red(self): assert False
PY
echo 'import no_such_module' | put tests/test_broken.py
echo 'import os; os._exit(0)' | put tests/test_dies.py
echo 'print "old"' | put tests/test_retired.py
echo 'import pytest; pytest.skip("wrong platform", allow_module_level=True)' | put tests/test_skipped.py
register '[family.py]' 'kind = "pytest"' 'tests = ["tests/test_*.py"]' 'parallel = true'

check 'a collection error shows its cause' exits 100 no_such_module guarded
verdict 'tests/test_a.py::test_own_home[a b]' py pass
verdict 'tests/test_a.py::test_own_home[c::d[0]]' py pass
verdict tests/test_a.py::test_fixtures py pass
verdict tests/test_a.py::test_skips py skip
verdict tests/test_a.py::test_xfail py pass
verdict tests/test_a.py::test_not_run py skip
verdict tests/test_a.py::test_strict_xpass py fail
verdict tests/test_a.py::test_exits py fail
verdict tests/test_a.py::TestGroup::test_red py fail
verdict tests/test_broken.py py fail
verdict tests/test_dies.py py fail
verdict tests/test_retired.py py skip
verdict tests/test_skipped.py py skip
check 'a skip keeps its reason' reports noherdr
check "so does a module's" reports wrongplatform
check 'a case whose id changes is found by its place' reports 'thesecondcaseran'
check 'nothing is left in the checkout' prints '' git -C "$project" status --porcelain --ignored

start_again
put tests/marked.py <<'PY'
import pytest
@pytest.mark.slow
def test_slow(): pass
def test_quick(): pass
def test_other(): pass
PY
slow=('[family.slow]' 'kind = "pytest"' 'tests = ["tests/marked.py"]' 'markers = "slow"')
rest=('[family.rest]' 'kind = "pytest"' 'tests = ["tests/marked.py"]')
register "${slow[@]}"
check 'an unmarked test is in no family' exits 96 'marked.py::test_quick is in no family' as_developer "$TRIPLINE" test --check-coverage
register "${slow[@]}" "${rest[@]}"
check 'a test in two families is refused' exits 96 'test_slow is in two families' listed
register "${slow[@]}" "${rest[@]}" 'remainder = true'
check 'a remainder gets what no marker takes' prints $'tests/marked.py::test_other\ntests/marked.py::test_quick' eval 'listed --family rest | sort'
register "${slow[@]}" 'command = ["no-such-pytest"]' 'requires = ["no-such-pytest"]' "${rest[@]}" 'remainder = true'
check 'a family that lacks its pytest keeps its tests' exits 0 '' guarded
verdict tests/marked.py::test_slow slow skip
register "${rest[@]}" 'per = "file"'
check 'a file can be one test' exits 0 '' guarded
verdict tests/marked.py rest pass

printf 'import os\nopen(os.path.expanduser("~/prepared")).close()\ndef test_a(): pass\n' | put tests/marked.py
register "${rest[@]}" 'setup = "touch ~/prepared"'
check 'a file that only loads after its set-up runs whole' exits 0 '1 passed' guarded

mkdir -p "$project/.venv/bin"
printf '#!/bin/sh\nFROM_VENV=yes exec "%s" "$@"\n' "$(command -v pytest)" | put .venv/bin/pytest
cp "$project/.venv/bin/pytest" "$project/.venv/bin/python"
chmod +x "$project"/.venv/bin/*
put tests/marked.py <<'PY'
import os
def test_venv(): assert os.environ["FROM_VENV"] and os.environ["VIRTUAL_ENV"].endswith(".venv")
PY
register "${rest[@]}"
check "the project's own environment is used" exits 0 '' guarded VIRTUAL_ENV=
