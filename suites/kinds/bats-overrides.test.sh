#!/usr/bin/env bash
# bats counts a file's tests under the overrides that match the file.
. suites/lib/kinds.sh
# Only a newer bats runs a file's top level to count, so a wrapper stands in for that.
put wrapper <<'SH'
[ "$1" = --version ] || : "${MODE:?}"
exec bats "$@"
SH
echo '@test "works" { true; }' | put tests/a.bats
register '[family.b]' 'kind = "bats"' 'tests = ["tests/*.bats"]' 'command = ["sh", "wrapper"]' \
  '[[override]]' 'match = "a.bats"' 'env.set.MODE = "own"'
check 'a file that needs the variable to be counted passes' exits 0 '1 passed' tested
verdict tests/a.bats::works b pass
