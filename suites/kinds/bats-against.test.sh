#!/usr/bin/env bash
# `test --against` on bats tests.
. suites/lib/kinds.sh

# two_steps NAME COMMAND: a test that fails in its second step, unless the command does.
two_steps() {
  # shellcheck disable=SC2016 # bats expands it.
  printf '@test "%s" {\n  run %s\n  [ "$status" = 0 ]\n  run false\n  [ "$status" = 0 ]\n}\n' "$1" "$2"
}
echo true | put tool
{ two_steps earlier 'sh tool'; two_steps same true; } | put tests/a.bats
register '[family.bats]' 'kind = "bats"' 'tests = ["tests/*.bats"]'

echo false | put tool
echo | put new.bash
{ printf '@test "new" {\n  ! sh tool\n}\n'; two_steps earlier 'sh tool'; two_steps same true; } | put tests/a.bats
printf 'load ../new\n@test "empty" {\n  true\n}\n' | put tests/b.bats
check "each test gets its own outcome" prints "broken tests/a.bats::earlier failed-before tests/a.bats::same \
fixed tests/a.bats::new unknown tests/b.bats::empty" compared
