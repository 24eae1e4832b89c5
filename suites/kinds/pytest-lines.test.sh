#!/usr/bin/env bash
# A test is found by its line, left out by its id, and never silently not selected.
. suites/lib/kinds.sh
family=('[family.py]' 'kind = "pytest"' 'tests = ["tests/test_*.py", "tests/*.txt"]')
a=tests/test_a.py
at() { listed "$a:$1" | sed 's/^[^:]*:://' | xargs; }

put pytest.ini <<'INI'
[pytest]
addopts = --doctest-modules --doctest-glob=*.txt -m "not slow"
markers = slow
INI
printf 'class Base:\n    def test_far(self): pass\n' | put tests/base.py
printf 'Text.\n\n>>> 1\n1\n' | put tests/a.txt
put $a <<'PY'
import pytest
from base import Base

@pytest.mark.parametrize(
    "n", [1, 2])
def test_cases(n):
    assert n

def hide(test):
    """
    >>> 1
    1
    """
    return lambda: test()
@hide
def test_hidden(): print("said aloud")
class TestOne(Base):
    def test_own(self):
        pass
class TestTwo(TestOne):
    pass
@pytest.mark.slow
def test_big(): pass
def test_big_enough(): pass
PY
register "${family[@]}"
check 'the listing has lines' prints "tests/a.txt::a.txt@tests/a.txt:1
$a::TestOne::test_far@$a:17
$a::TestOne::test_own@$a:18
$a::TestTwo::test_far@$a:20
$a::TestTwo::test_own@$a:18
$a::test_a.hide@$a:10
$a::test_big_enough@$a:24
$a::test_cases[1]@$a:6
$a::test_cases[2]@$a:6
$a::test_hidden@$a:16" places
check 'a decorator belongs to the test below it' prints 'test_cases[1] test_cases[2]' at 5
check 'so does one that hides the function' prints test_hidden at 15:3
check 'a docstring is a doctest' prints test_a.hide at 12
check 'a method is in each class that inherits it' prints 'TestOne::test_own TestTwo::test_own' at 19
check 'the head of a class has its tests' prints 'TestTwo::test_far TestTwo::test_own' at 20
for line in 1 8 14 99; do
  check "line $line is in no test" exits 4 "no test holds line $line of $a" tested "$a:$line"
done
check 'a line runs its test' exits 0 '2 tests run: 2 passed' tested "$project/$a:7"
check 'exec finds a test by its line' exits 0 '' as_developer "$TRIPLINE" exec --test $a:16 -- true
for name in $a::test_big $a:23; do
  check "$name is deselected" exits 4 "pytest deselects it under \`-m 'not slow'\`" tested "$name"
done
check 'explain says so too' exits 2 'deselects it' as_developer "$TRIPLINE" explain $a::test_big

check '-s shows output among other switches' exits 0 'said aloud' tested test_hidden -- -vs
check '-x would stop nothing' exits 2 --fail-fast tested -- -xv
check '-n would start nothing' exits 2 '-j N' tested -- -n 2
check '--co would run nothing' exits 2 "use \`--list\`" tested -- --co
check 'a path after the flags would select nothing' exits 2 'selects no test' tested -- -v $a
check 'but it may be a value' exits 0 '9 tests run' tested -- --deselect $a::test_hidden

register "${family[@]}" 'per = "file"'
check 'a line picks cases of a file' exits 0 '2 tests run: 2 passed' tested $a:6
check 'one case has its line' prints "$a::test_hidden@$a:16" places $a:16
check 'a whole file has none' prints "$a@$a:null" places $a

register "${family[@]}" 'markers = "slow"'
check "a family's markers are named" exits 4 "has \`markers\`" tested $a::test_hidden

echo 'def test_red(): assert False' >> "$project/$a"
exclude="exclude = ['$a::test_red', '$a::test_cases[1]', '*::TestTwo']"
for per in test file; do
  register "${family[@]}" "$exclude" "per = '$per'"
  check "excluded tests do not run, per $per" exits 0 '7 tests run: 7 passed' tested
done
check 'naming one says so' exits 4 "\`exclude\` leaves it out (families.toml:5)" tested $a::test_red
check 'they are no gap' exits 0 "left out: $a::test_red" as_developer "$TRIPLINE" test --check-coverage
register "${family[@]}" "exclude = ['$a::test_gone']"
check 'an id of no test is one' exits 96 'matches nothing' as_developer "$TRIPLINE" test --check-coverage
