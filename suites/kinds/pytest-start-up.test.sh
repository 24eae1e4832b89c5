#!/usr/bin/env bash
# When start-up outweighs the tests, the run names the line that would save it.
. suites/lib/kinds.sh
put tests/test_a.py <<'PY'
import time, pytest
@pytest.fixture(scope="session")
def tables(): time.sleep(1)
@pytest.mark.parametrize("number", range(4))
def test_a(tables, number): pass
PY
for key in reuse-process fork; do
  register '[family.py]' 'kind = "pytest"' 'tests = ["tests/*.py"]' 'parallel = true' "$key = false"
  check "a slow session fixture gets the line for $key" exits 0 "with \`$key = true\` in [family.py]" tested
done
