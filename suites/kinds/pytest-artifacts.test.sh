#!/usr/bin/env bash
# Tests that share a process each hand back their own files, and that does not end the process.
. suites/lib/kinds.sh
# shellcheck disable=SC2016 # The wrapper expands it.
unforked='command = ["sh", "-c", "pytest \"$@\"; exit $?", "sh"]'

put tests/test_a.py <<'PY'
import os, pathlib, pytest
FOLDER = pathlib.Path(os.environ["TRIPLINE_ARTIFACTS"])
(FOLDER / "shots").mkdir(exist_ok=True)
ran = []
@pytest.fixture(scope="module")
def server_log():
    with open(FOLDER / "server.log", "w", buffering=1) as log:
        yield log
@pytest.mark.parametrize("n", range(3))
def test_saves(n, server_log):
    assert ran == list(range(n)), "the process has started again"
    ran.append(n)
    assert sorted(path.name for path in FOLDER.rglob("*")) == ["server.log", "shots"]
    (FOLDER / "own").write_text(f"own{n} ")
    (FOLDER / "shots/shot").write_text(f"shot{n} ")
    server_log.write(f"log{n} ")
PY

# kept N: the contents of that test's files.
kept() {
  find "$TMPDIR"/kept/run-1/*"test_saves_$1"* -type f | sort | xargs cat
}

for keys in '' "$unforked"; do
  how=${keys:+not }forked
  rm -rf "$TMPDIR/kept"
  register '[family.py]' 'kind = "pytest"' 'tests = ["tests/test_*.py"]' "$keys"
  check "$how: the process goes on without the flag" tested
  check "$how: and with it" tested --artifacts "$TMPDIR/kept"
  check "$how: a test gets its own files" prints 'own1 shot1 ' kept 1
  check "$how: a fixture's go to its last test" prints 'own2 log0 log1 log2 shot2 ' kept 2
done
