#!/usr/bin/env bash
# The variables of an override are in force while pytest lists the tests that it matches.
. suites/lib/kinds.sh
family=('[family.py]' 'kind = "pytest"' 'tests = ["tests/test_*.py"]')
override() { register "${family[@]}" "${keys-}" '[[override]]' "match = '$1'" "$2"; }
names() { listed "$@" | sed 's/.*:://' | xargs; }
with_key() { as_developer env API_KEY=very-secret "$TRIPLINE" test --json "$report" "$@"; }
checked() { as_developer env API_KEY=very-secret "$TRIPLINE" test --check-coverage; }

put tests/test_api.py <<'PY'
import os, pytest
BACKENDS = os.environ.get("BACKENDS", "a").split(",")
@pytest.mark.parametrize("b", BACKENDS)
def test_call(b): assert b == "a"
@pytest.mark.parametrize("b", BACKENDS)
def test_plain(b): assert b == "a"
if os.environ.get("SLOW"):
    def test_slow(): assert False
PY
printf '%s\n' 'import os; assert not {"SLOW", "BACKENDS", "API_KEY"} & set(os.environ)' 'def test_other(): pass' |
  put tests/test_b.py
override test_call 'env.set.BACKENDS = "a,b"'
check 'a parameter that it adds runs' exits 100 '3 passed, 1 failed' tested
verdict 'tests/test_api.py::test_call[b]' py fail
check 'what it does not match is named' exits 0 'test_plain[b]: it exists only under' checked
override test_call 'env.set.BACKENDS = "b"'
check 'one that it replaces is gone' prints 'test_call[b] test_plain[a] test_other' names
for match in test_api.py test_slow 'test_slow or test_plain'; do
  override "$match" 'env.set.SLOW = "1"'
  check "a test that it brings about runs: $match" exits 100 '3 passed, 1 failed' tested
done
keys='per = "file"' override test_api.py 'env.set.SLOW = "1"'
check 'in a whole file too' exits 100 test_slow tested
echo 'assert "SLOW" not in os.environ' >> "$project/tests/test_api.py"
override test_slow 'env.set.SLOW = "1"'
check 'a file that does not load under it fails' exits 100 'could not be loaded' tested

for head in 'KEY = os.environ["API_KEY"]' \
  'KEY = os.environ.get("API_KEY") or pytest.skip("not set up", allow_module_level=True)'; do
  printf '%s\n' 'import os, pytest' "$head" 'def test_call(): assert KEY' | put tests/test_api.py
  for match in test_api.py test_call; do
    override "$match" 'env.pass = ["API_KEY"]'
    check "$match: $head" exits 0 '2 passed' with_key
    check 'and the check of coverage agrees' exits 0 '' checked
  done
  echo 'def test_plain(): pass' >> "$project/tests/test_api.py"
  override 'test_api.py and not test_plain' 'env.pass = ["API_KEY"]'
  [[ $head == *skip* ]] && ending=(0 skip) || ending=(100 fail)
  check 'a test that it leaves out loads the file without the key' exits "${ending[0]}" '2 passed' with_key
  verdict tests/test_api.py::test_plain py "${ending[1]}"
done

start_again
put tests/test_api.py <<'PY'
import os
if "API_KEY" in os.environ: open("leaked", "w")
def test_call(): pass
PY
keys='env.pass = ["API_KEY"]' override test_api.py 'env.pass = ["!API_KEY"]'
check 'a file is never imported with a key that it withholds' exits 0 '1 passed' with_key
check 'nor by the check of coverage' exits 0 '' checked

start_again
step() { echo "def test_$1(): assert os.path.exists('out/$2'); open('out/$1', 'w')"; }
{ echo 'import os'; echo "def test_a(): os.mkdir('out'); open('out/a', 'w')"; step b a; step c b; } |
  put tests/test_1.py
{ echo 'import os'; step d c; } | put tests/test_2.py
{ echo 'import os'; step e d; } | put tests/test_3.py
keys=$'parallel = false\nallow.write = ["out"]' override 'test_b or test_2.py' 'env.set.MODE = "own"'
check 'its tests keep their places' exits 0 '5 passed' tested
