#!/usr/bin/env bash
# A pytest test passes only if that very test ran to its end, at its first attempt.
. suites/lib/kinds.sh

family=('[family.py]' 'kind = "pytest"' 'tests = ["tests/test_*.py"]' 'parallel = true')

put tests/test_a.py <<'PY'
import os, pathlib, random, time, pytest
class Case:
    def __init__(self, name, made=0): self.name, self.made = name, made
def note(name): os.makedirs(f"out/{name}", exist_ok=True)
def shuffled(cases): return random.SystemRandom().sample(cases, len(cases))

@pytest.mark.parametrize("case", {(name, 1) for name in "abcdef"})
def test_set(case): note(f"set-{case[0]}")
@pytest.mark.parametrize("case", shuffled([Case(name) for name in "abcdef"]))
def test_objects(case): note(f"objects-{case.name}"); os.mkdir(os.path.expanduser("~/alone"))
@pytest.mark.parametrize("case", shuffled([Case(pathlib.Path.home() / name, time.time()) for name in "abcd"]))
def test_timed(case): note(f"timed-{case.name.name}"); os.mkdir(os.path.expanduser("~/alone"))
TOKENS = {object(): name for name in "abcd"}
@pytest.mark.parametrize("token", shuffled(list(TOKENS)))
def test_opaque(token): note(f"opaque-{TOKENS[token]}")
@pytest.mark.parametrize("same", [None] * 2)
def test_repeated(same):
    os.mkdir(os.path.expanduser("~/alone"))
    assert "PYTHONHASHSEED" not in os.environ
PY
register "${family[@]}"
check 'cases in no fixed order pass, and alone where they can be told apart' exits 0 '22 passed' guarded
check 'each of them ran' prints "$(printf '%s\n' objects-{a..f} opaque-{a..d} set-{a..f} timed-{a..d})" ls "$project/out"
put tests/test_a.py <<'PY'
import pytest
@pytest.mark.parametrize("case", {(name, 1) for name in "abcdefgh"}, ids=list("12345678"))
def test_set(case): pass
@pytest.mark.parametrize("name", set("abcdefgh"), ids=lambda name, seen=[]: seen.append(name) or "".join(seen))
def test_order(name): pass
PY
check 'a set has one order in every run' prints "$(listed)" listed

start_again
put tests/conftest.py <<'PY'
import pytest
def pytest_collection_modifyitems(config, items):
    if not config.option.tripline_list:
        items[:] = [item for item in items if item.name != "test_dropped"]
def pytest_sessionfinish(session):
    if any(item.name == "test_forgiven" for item in session.items):
        session.exitstatus = 0
@pytest.fixture
def leaves_before(): pytest.exit("no server", returncode=0)
@pytest.fixture
def leaves_after():
    yield
    pytest.exit("no server", returncode=0)
PY
# ends_badly NAME SOURCE: a file with a test that passes, and then test_NAME.
names=()
ends_badly() {
  names+=("$1")
  printf 'import os, pytest\ndef test_fine(): pass\n%s\n' "$2" | put "tests/test_$1.py"
}
ends_badly exit 'def test_exit(): pytest.exit("no server", returncode=0)'
ends_badly fixture 'def test_fixture(leaves_before): pass'
ends_badly teardown 'def test_teardown(leaves_after): pass'
ends_badly dropped 'def test_dropped(): pass'
ends_badly forgiven 'def test_forgiven(): assert False'
ends_badly imitation 'def test_imitation(capfd):
    with capfd.disabled(): print("\ntripline-pytest passed 2", flush=True); os._exit(0)'
# With a selector, the listing is a process of its own.
register "${family[@]}"
check 'each test is judged alone' exits 100 '6 passed' tested -k test
for name in "${names[@]}"; do verdict "tests/test_$name.py::test_$name" py fail; done
register "${family[@]}" 'per = "file"'
check 'a file names the test that has no result' exits 100 'no result: test_exit' tested -k test
for name in "${names[@]}"; do verdict "tests/test_$name.py" py fail; done

start_again
put tests/conftest.py <<'PY'
from _pytest.runner import runtestprotocol
def pytest_runtest_protocol(item): runtestprotocol(item, log=False)
PY
put tests/test_a.py <<'PY'
import pytest
def test_steady(): pass
@pytest.mark.xfail
def test_known(): assert False
def test_second_time(seen=[]): seen.append(1); assert len(seen) > 1
PY
register "${family[@]}"
check 'a plugin that runs tests again hides no failure' exits 0 '3 passed (1 flaky, 1 xfailed)' guarded

start_again
printf 'import pytest\ndef test_a(): pass\ndef test_b(): pytest.skip("no herdr")\n' | put tests/test_a.py
for option in --collect-only --setup-only; do
  printf '[pytest]\naddopts = %s\n' "$option" | put pytest.ini
  register "${family[@]}" 'per = "file"'
  check "$option in addopts runs nothing" exits 100 'no result: test_a' guarded
done
echo 'def test_a(): assert False' | put tests/test_b.py
printf '[pytest]\naddopts = -x --lf tests\n' | put pytest.ini
register "${family[@]}"
check 'a path in addopts brings no namesake along' exits 100 '1 passed' guarded
verdict tests/test_a.py::test_a py pass

start_again
put tests/test_a.py <<'PY'
import os, pytest
@pytest.mark.parametrize("name", "a" if os.path.exists(os.path.expanduser("~/prepared")) else "ab")
def test_case(name): pass
PY
register "${family[@]}" 'setup = "touch ~/prepared"'
check 'a listed case that is gone fails' exits 100 '1 passed' guarded
verdict 'tests/test_a.py::test_case[b]' py fail

start_again
echo 'CASES = []' | put tests/shared.py
echo 'import shared; shared.CASES.append(1)' | put tests/test_a.py
put tests/test_b.py <<'PY'
import pytest, shared
@pytest.mark.parametrize("case", shared.CASES)
def test_b(case): assert False
PY
printf 'import pytest\n@pytest.mark.parametrize("case", [])\ndef test_c(case): pass\n' | put tests/test_c.py
for per in test file; do
  register "${family[@]}" "per = '$per'"
  check "per $per, a listed case fails if its set is empty in the run" exits 100 'no result: test_b' tested -k 'test_b or test_c'
  check 'a whole run loads the file that fills the set' exits 100 'reason: assert False' guarded
  check 'and a set that was always empty skips' exits 4 '1 skipped' as_developer "$TRIPLINE" test tests/test_c.py
done
