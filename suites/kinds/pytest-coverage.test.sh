#!/usr/bin/env bash
# pytest-cov's parts add up to this run's figure, and its floor holds for a whole run.
. suites/lib/kinds.sh
needs_plugin pytest-cov --cov-report
keys=('kind = "pytest"' 'parallel = true')
family=('[family.py]' 'tests = ["tests/**/test_*.py"]' "${keys[@]}")

printf '.coverage*\ncoverage.xml\n' >> "$project/.gitignore"
printf '[pytest]\npythonpath = .\naddopts = --cov=calc --cov-config=cov.ini --cov-report=term --cov-report=xml\n' | put pytest.ini
printf '[report]\nfail_under = 100\n' | put cov.ini
printf 'def a():\n    return 1\ndef b():\n    return 2\n' | put calc.py
for name in a b; do printf 'import calc\ndef test_it(): calc.%s()\n' "$name" | put "tests/test_$name.py"; done
register "${family[@]}"
check 'the parts add up' exits 0 '100%' tested
check 'the reports are written' grep -q 'line-rate="1"' "$project/coverage.xml"
check 'and so is the data' test -s "$project/.coverage"
cp "$project/.coverage" "$TMPDIR/whole"
check 'a part of the suite has no floor' exits 0 'no floor applied' tested tests/test_a.py

both=('[family.a]' 'tests = ["tests/test_a.py"]' "${keys[@]}" '[family.b]' 'tests = ["tests/test_b.py"]' "${keys[@]}")
register "${both[@]}" 'fork = false'
check 'families add up, forked or not' exits 0 '100%' tested
register "${both[@]}" 'requires = ["no-such-tool"]'
check 'a gate does not lift the floor' exits 100 '75%' tested

printf '[pytest]\npythonpath = ../..\naddopts = --cov=calc --cov-fail-under=90\n' | put tests/z/pytest.ini
printf 'import calc\ndef test_it(): calc.a()\n' | put tests/z/test_c.py
register "${family[@]}"
check 'another configuration has its own figure and floor' exits 100 'coverage of 90% not reached' tested
rm -r "$project/tests/z"

for name in .coverage .coverage.host.1.stale; do cp "$TMPDIR/whole" "$project/$name"; done
echo 'def test_it(): pass' | put tests/test_b.py
register "${family[@]}"
check 'no earlier data counts, and a folder with every test is a whole run' exits 100 '75%' tested tests
check 'the report has the cause' reports 'thecoveragereportof'

put conftest.py <<'PY'
def pytest_collection_modifyitems(config, items): config.count = len(items)
def pytest_sessionfinish(session):
    if session.config.count == 0: session.exitstatus = 0
PY
printf 'import pytest\n@pytest.mark.no_cover\ndef test_it(): pass\n' | put tests/test_b.py
echo junit.xml >> "$project/.gitignore"
register "${family[@]}" 'args = ["--junitxml=junit.xml"]'
check 'a hook that forgives an empty session lifts no floor' exits 100 'coverage of 100.0% not reached' tested
verdict tests/test_b.py::test_it py pass
check "the sum leaves the tests' JUnit file alone" grep -q '<testcase' "$project/junit.xml"
check 'closing hooks find what the collection left' exits 0 'no floor applied' tested tests/test_a.py

rm "$project/conftest.py"
printf '[run]\nbranch = true\n[report]\nfail_under = 100\n' | put cov.ini
printf 'def pick(flag):\n    if flag:\n        flag = 2\n    return flag\n' | put calc.py
# merged_shards FLAG: gives each of two shards one test, and merges them outside the project.
merged_shards() {
  printf 'import calc\ndef test_it(): calc.pick(True)\n' | put tests/test_a.py
  printf 'import calc\ndef test_it(): calc.pick(%s)\n' "$1" | put tests/test_b.py
  register "${family[@]}" '[lane.all]' 'families = ["py"]' 'shards = 2'
  for shard in 1 2; do
    as_developer "$TRIPLINE" test --lane "all-${shard}of2" --json "$TMPDIR/$shard.json" || return 1
  done
  (cd "$TMPDIR" && "$TRIPLINE" merge 1.json 2.json)
}
check 'merge adds up the shards' exits 0 'is 100.00%, and its floor is 100%' merged_shards False
check 'and applies the floor' exits 100 'is 83.33%, under its floor of 100%' merged_shards True
rm "$project/tests/test_b.py"
register "${family[@]}" '[lane.all]' 'families = ["py"]' 'shards = 2'
check 'a shard leaves the floor to merge, even if it has every test' exits 0 'no floor applied' tested --lane all-1of2
