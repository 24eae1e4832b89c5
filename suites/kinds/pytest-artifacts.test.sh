#!/usr/bin/env bash
# pytest tests each hand back their own files, and none is taken from under a process that goes on.
. suites/lib/kinds.sh
# shellcheck disable=SC2016 # The wrapper expands it.
unforked='command = ["sh", "-c", "pytest \"$@\"; exit $?", "sh"]'

put tests/test_a.py <<'PY'
import functools, os, pathlib, pytest
FOLDER = pathlib.Path(os.environ["TRIPLINE_ARTIFACTS"])
@functools.cache
def shots():
    (FOLDER / "shots").mkdir()
    return FOLDER / "shots"
@pytest.fixture(scope="module")
def server_log():
    with open(FOLDER / "server.log", "w", buffering=1) as log:
        yield log
@pytest.mark.parametrize("n", range(3))
def test_saves(n, server_log):
    (shots() / "shot").write_text(f"shot{n} ")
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
  check "$how: they pass without the flag" tested
  check "$how: and with it" tested --artifacts "$TMPDIR/kept"
  check "$how: a test gets its own files" prints 'log1 shot1 ' kept 1
done
