#!/usr/bin/env bash
# A whole bats file reports each of its tests and can run some of them, and families pick tests by tag.
. suites/lib/kinds.sh
family=('kind = "bats"' 'tests = ["tests/*.bats"]')
# Without the `%`, a bats that ran this script would find these tests in it.
bats_file() { sed 's/^%//' | put "$1"; }

bats_file tests/a.bats <<'BATS'
%@test "fine" { true; }
%@test "fine in $SHELL" { true; }
%@test "red" { echo "said aloud"; false; }
%@test "skips" { skip "no herdr"; }
BATS
register '[family.sh]' "${family[@]}" 'per = "file"'
check 'the summary counts cases' exits 100 '3 tests run: 2 passed, 1 failed; 1 skipped' tested
has_case tests/a.bats::fine pass
has_case tests/a.bats::red fail
has_case tests/a.bats::skips skip
# shellcheck disable=SC2016 # The id has the name as it is written.
check 'the id of a case runs it alone' exits 0 '1 passed' tested 'tests/a.bats::fine in $SHELL'
check '-k picks several' exits 0 '2 tests run: 2 passed' tested -k fine
check 'which clears no failure of the file' prints tests/a.bats listed --rerun-failed

printf '%s\n' 'setup_file() { false; }' '@test "a" { true; }' '@test "b" { true; }' | put tests/a.bats
check 'after a failed setup_file' exits 100 'setup_file failed' tested
has_case tests/a.bats::b cancelled

bats_file tests/a.bats <<'BATS'
%@test "quick" { true; }
%# bats test_tags=slow, net
%@test "remote" { true; }
%# bats file_tags=slow
%@test "long" { true; }
BATS
# The names of these cannot be told apart, so bats alone picks among them.
bats_file tests/b.bats <<'BATS'
%@test "in $HOME" { true; }
%# bats test_tags=slow
%@test "in $TMPDIR" { false; }
BATS
register '[family.slow]' "${family[@]}" 'tags = ["slow,!net"]' '[family.rest]' "${family[@]}" 'remainder = true'
check 'tags pick tests' prints $'tests/a.bats::long\ntests/b.bats::(slow)' listed --family slow
check 'the remainder has the others' exits 0 '3 passed' tested --family rest
check 'and not these' exits 100 '1 passed, 1 failed' tested --family slow
register '[family.slow]' "${family[@]}" 'tags = ["slow"]' 'per = "file"'
check 'a file runs only its tagged tests' exits 0 '2 tests run: 2 passed' tested tests/a.bats
check 'a flag cannot add to them' exits 2 'would add' tested -- --filter-tags net
check 'untold tests can be a gap' exits 96 'a test of tests/b.bats is in no family' \
  as_developer "$TRIPLINE" test --check-coverage
check 'and the others are a gap' exits 96 'tests/a.bats::quick is in no family' \
  as_developer "$TRIPLINE" test --check-coverage
register '[family.slow]' "${family[@]}" 'tags = ["slow"]' '[family.net]' "${family[@]}" 'tags = ["net"]'
check 'a test with both is refused' exits 96 'is in two families' tested

bats_file tests/a.bats <<'BATS'
%@test "keeps a # skip comment" { true; }
%@test "red # skip" { false; }
%@test "red # TODO" { false; }
%@test "skips a # skip line" { skip "no herdr"; }
BATS
for per in test file; do
  register '[family.sh]' "${family[@]}" "per = '$per'" 'exclude = ["tests/b.bats"]'
  check "a name is no directive, per $per" exits 100 '3 tests run: 1 passed, 2 failed; 1 skipped' tested tests/a.bats
done
