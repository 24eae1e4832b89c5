#!/usr/bin/env bash
# A whole run fails for a file that pytest would collect and no family takes, and starts pytest no more often for that.
. suites/lib/kinds.sh
family=('[family.py]' 'kind = "pytest"' 'tests = ["tests/test_*.py"]')

printf '[pytest]\nmarkers = slow\n' | put pytest.ini
put conftest.py <<'PY'
import os, sys
collect_ignore = ["manual"]
if "--tripline-list" in sys.argv:
    os.makedirs("out", exist_ok=True)
    with open("out/listings", "a") as log: print("listed", file=log)
PY
printf 'import pytest\ndef test_a(): pass\n@pytest.mark.slow\ndef test_slow(): pass\n' | put tests/test_a.py
echo 'raise SystemExit("imported")' | put manual/test_live.py
register "${family[@]}" 'markers = "not slow"'
check 'what pytest or markers leave out is no fault' exits 0 '1 passed' tested

echo 'def test_b(): assert False' | put tests/api/b_test.py
rm "$project/out/listings"
check 'a new file is' exits 96 'tests = ["tests/test_*.py", "tests/api/b_test.py"]' tested
verdict tests/test_a.py::test_a py pass
check 'one listing shows that' prints listed cat "$project/out/listings"
register "${family[@]}" 'exclude = ["tests/api/**"]'
check 'exclude leaves it out' exits 0 '2 passed' tested

rm -r "$project/tests/api" "$project/families.toml"
echo 'HELPER = 1' | put scripts/load_test.py
as_developer "$TRIPLINE" init > /dev/null 2>&1
check 'the registry of init has no fault' exits 0 '2 passed' tested
echo 'def test_c(): assert False' | put other/test_c.py
check 'until a test comes in a new folder' exits 96 'no family takes other/test_c.py' tested
rm -r "$project/other"
echo 'def test_later(): assert False' | put scripts/load_test.py
check 'a module that had no test at first runs its first one' exits 100 '1 failed' tested

echo 'def test_d(): assert False' | put tests/d_test.py
echo | put tests/smoke.py
register '[family.smoke]' 'tests = ["tests/smoke.py"]' "${family[@]}" 'exclude = ["scripts/"]'
check "a file of pytest's is not offered to a family of scripts" exits 96 "give family \`py\` the line" tested

start_again
rm -r "$project/scripts"
printf '[pytest]\naddopts = tests\n' | put pytest.ini
echo 'def test_a(): pass' | put tests/test_a.py
echo 'def test_c(): assert False' | put other/test_c.py
register "${family[@]}"
check 'a file outside the paths in addopts is no fault' exits 0 '1 passed' tested
echo 'def test_d(): assert False' | put tests/d_test.py
check 'but one inside is' exits 96 'no family takes tests/d_test.py' tested
