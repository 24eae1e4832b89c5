#!/usr/bin/env bash
# A test is found by its line, and no flag or id is ignored.
. suites/lib/kinds.sh
family=('[family.bats]' 'kind = "bats"' 'tests = ["tests/*.bats"]')

printf '%s\n' '@test "opens" {' '  true' '}' 'helper() {' '  false' '}' '@test "port:3" { helper; }' | put tests/a.bats
echo '@test "other" { true; }' | put tests/b.bats
register "${family[@]}"
check 'the listing has lines' prints 'tests/a.bats::opens@tests/a.bats:1
tests/a.bats::port:3@tests/a.bats:7' places tests/a.bats
check 'an id may end in a number' exits 100 '1 failed' tested tests/a.bats::port:3
check 'listing one file clears no failure of another' exits 0 '1 passed' tested tests/b.bats:1
check 'which is still on record' prints tests/a.bats::port:3 listed --rerun-failed
check "bats's filter would be overridden" exits 2 '-k EXPR' tested -- --filter opens

for per in test file; do
  register "${family[@]}" "per = '$per'"
  check "a line runs its test, per $per" exits 0 '1 passed' tested tests/a.bats:2
  verdict tests/a.bats::opens bats pass
  check 'a helper is in no test' exits 4 'no test holds line 5' tested tests/a.bats:5
done

register "${family[@]}" 'exclude = ["tests/a.bats::opens"]'
check 'an id in exclude is refused' exits 96 'takes only files' tested
