#!/usr/bin/env bash
# The observer names the test or the case that tried to get out, and keeps tests off their server.
. suites/lib/kinds.sh
family=('[family.py]' 'kind = "pytest"' 'tests = ["tests/test_*.py"]')

put tests/test_a.py <<PY
import contextlib, os
def escape():
    with contextlib.suppress(OSError): open("$home/.claude/settings.json", "w")
def test_escapes(): escape()
def test_fine(): pass
def test_escapes_again(): escape()
def test_litters(): open("litter", "w").close()
def test_kills():
    with contextlib.suppress(OSError): os.kill(os.getppid(), 9)
def test_last(): pass
PY
register "${family[@]}"
check 'each test has its own findings' exits 120 '2 passed, 4 tripped' tested -j 1
verdict tests/test_a.py::test_last py pass
rm "$project/litter"
register "${family[@]}" 'per = "file"'
check 'so has each case' exits 120 '2 passed, 4 tripped' tested
for named in escapes:home escapes_again:home litters:checkout kills:signal; do
  check "test_${named%:*} tripped ${named#*:}" \
    grep -Eq "::test_${named%:*}\",\"status\":\"tripped\",\"duration_ms\":[0-9]+,\"findings\":\[\{\"guard\":\"${named#*:}\"" \
    <(tr -d ' \n' < "$report")
done
rm "$project/litter"
check 'the home is as it was' prints mine cat "$home/.claude/settings.json"

put tests/test_a.py <<PY
import contextlib, sys
with contextlib.suppress(OSError): "--tripline-serve" in sys.argv and open("$home/.claude/settings.json", "w")
def test_a(): pass
PY
register "${family[@]}"
check "what only the server tries is a finding of the run" exits 120 'traced to no single test' tested

put tests/test_a.py <<'PY'
import atexit, os
os.makedirs("out/made")
atexit.register(os.rmdir, "out/made")
def test_a(): assert os.path.isdir("out/made")
def test_b(): assert os.path.isdir("out/made")
PY
register "${family[@]}" 'reuse-process = false'
check 'a server whose files have gone serves no further test' exits 0 "a test's end removes" tested

start_again
echo 'def test_a(): pass' | put tests/test_a.py
cp "$project/tests/test_a.py" "$project/tests/test_b.py"
echo 'raise SystemExit' | put tests/conftest.py
register "${family[@]}"
check 'a server that dies as it lists fails its tests' exits 100 '2 failed' tested
check 'and lowers no claim' lacks 'could not be observed' "$report"
