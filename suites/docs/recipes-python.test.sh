#!/usr/bin/env bash
# The recipes for pytest and for a database work as docs/guides/recipes.md has them.
. suites/docs/recipes.sh
needs_plugin pytest-cov --cov-report
needs_plugin syrupy --snapshot-update
family=('[family.py]' 'kind = "pytest"' 'tests = ["tests/test_*.py"]' 'parallel = true')

printf 'def total(): return 4100\ndef name(): return "app"\n' | put app.py
printf '[pytest]\npythonpath = .\n' | put pytest.ini
printf '.coverage\ncoverage.xml\n' >> "$project/.gitignore"
printf 'import app\ndef test_total():\n    x = app.total()\n    breakpoint()\n' | put tests/test_app.py
register "${family[@]}"
debug() {
  as_developer python3 - "$(examples sh Debugging)" <<'PY'
import os, pty, sys
pid, terminal = pty.fork()
if not pid:
    os.execvp("sh", ["sh", "-c", sys.argv[1]])
for awaited, answer in [(b"(Pdb)", b"p x + 42\n"), (b"4142", b"c\n"), (b"Summary", b"")]:
    screen = b""
    while awaited not in screen:
        screen += os.read(terminal, 4096)
    os.write(terminal, answer)
sys.exit(os.waitpid(pid, 0)[1] != 0)
PY
}
check 'the debugger has the terminal' debug

put tests/test_app.py <<'PY'
import app, pytest
def test_total(snapshot): assert app.total() == snapshot
@pytest.mark.parametrize("n", [1, 2])
def test_name(snapshot, n): assert app.name() * n == snapshot
PY
cp "$project"/tests/test_{app,twin}.py
check 'syrupy writes its snapshots' follow 'Snapshots with syrupy'
git -C "$project" add -A
printf 'def total(): return 42\ndef name(): return "app"\n' | put app.py
check 'those that differ fail' exits 100 '4 passed, 2 failed' tested
check 'one command updates them' follow 'Snapshots with syrupy'
check 'one test can be updated alone' tested --allow-write '**/__snapshots__' 'app.py::test_name[1]' -- --snapshot-update
check 'and no other snapshot is lost' exits 0 '6 passed' tested
check 'coverage adds up' exits 0 '100%' follow 'Coverage with pytest-cov'
head -n 2 "$project/tests/test_app.py" | put tests/test_twin.py
register "${family[@]}" 'per = "file"'
check 'a whole file fails on an unused snapshot' exits 100 '1 passed, 1 failed' tested
check 'which the command removes' follow 'Snapshots with syrupy'
check 'and nothing else' exits 0 '4 tests run: 4 passed' tested

# shellcheck disable=SC2016 # The test expands it.
echo 'mkdir -p out; echo "$DB_FOLDER" > out/folder; redis-cli -s "$DB_FOLDER/db" set a 1 | grep -q OK' | put tests/db-a.sh
register "$(examples toml 'A database for the run')"
check 'tests reach the database' exits 0 '1 passed' tested
check 'which is gone afterwards' test ! -e "$(cat "$project/out/folder")"
