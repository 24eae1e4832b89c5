#!/usr/bin/env bash
# bats's tests get a sandbox each, whatever their names.
. suites/lib/kinds.sh

put tests/a.bats <<'BATS'
setup_file() { mkdir ~/prepared; }
@test "home (one) [a-z]+ ^.*" { mkdir ~/prepared/notes; }
@test "home" { mkdir ~/prepared/notes; }
@test "home too" { mkdir ~/prepared/notes; }
@test "costs \$5 under $HOME" { mkdir ~/prepared/notes; }
@test "-n é" { mkdir ~/prepared/notes; }
marked() { # @test
  mkdir ~/prepared/notes
}
@test "skips" { skip "no herdr"; }
@test "red" { false; }
BATS
printf '@test "same" { true; }\n@test "same" { true; }\n' | put tests/doubled.bats
printf 'setup_file() { false; }\n@test "unprepared" { true; }\n' | put tests/unprepared.bats
put tests/alike.bats <<'BATS'
a=1 b=2
@test "with $a" { true; }
@test "with $b" { true; }
BATS
family=('[family.sh]' 'kind = "bats"' 'tests = ["tests/*.bats"]' 'parallel = true')
register "${family[@]}"

check 'a doubled name is refused in the words of bats' exits 100 'Duplicate test name' guarded
# shellcheck disable=SC2016 # The name holds these characters.
for name in 'home (one) [a-z]+ ^.*' home 'home too' 'costs \\$5 under $HOME' '-n é' marked; do
  verdict "tests/a.bats::$name" sh pass
done
verdict tests/a.bats::skips sh skip
check 'a skip keeps its reason' reports noherdr
verdict tests/a.bats::red sh fail
verdict tests/doubled.bats sh fail
verdict tests/unprepared.bats::unprepared sh fail
verdict tests/alike.bats sh pass

register "${family[@]}" 'per = "file"'
check 'a file can be one test' prints tests/alike.bats listed tests/alike.bats
check 'whose tests share a sandbox' exits 100 'not ok 2 home' as_developer "$TRIPLINE" test tests/a.bats

rm "$project"/tests/*.bats
put tests/tagged.bats <<'BATS'
@test "counts # skipped lines" { true; }
# bats test_tags=slow
@test "slow" { false; }
BATS
printf '# bats file_tags=slow\n@test "slow" { false; }\n' | put tests/slow.bats
printf '@test "exits" { exit 0; }\n' | put tests/exits.bats
printf 'exit 0\n@test "unreached" { true; }\n' | put tests/leaves.bats
echo '# No test yet.' | put tests/empty.bats

register "${family[@]}" 'per = "file"'
check 'a file that ends early fails' exits 100 'tests/leaves.bats' guarded
verdict tests/exits.bats sh fail
verdict tests/leaves.bats sh fail
verdict tests/empty.bats sh skip

rm "$project"/tests/{exits,leaves}.bats
register "${family[@]}" 'args = ["--filter-tags", "!slow"]'
check 'tags may leave a test out' exits 0 '2 skipped' guarded
check 'a name is no directive' reports 'skippedlines","family":"sh","status":"pass"'
verdict tests/tagged.bats::slow sh skip

rm "$project"/tests/*.bats
printf '@test "a" { true; }\n' | put tests/a.bats
# This bats knows each test by another name than its file gives it.
put renaming <<'SCRIPT'
exec bats "${@/#^a/^other}"
SCRIPT
register "${family[@]}" 'command = ["bash", "renaming"]'
check 'a filter that matches nothing fails' exits 100 'did not run' guarded
register "${family[@]}" 'command = ["bash", "renaming"]' 'args = ["--filter-tags", "!slow"]'
check 'and is not taken for the work of a tag' exits 0 '1 passed' guarded

printf '@test "b" { skip "no herdr"; }\n' >> "$project/tests/a.bats"
for per in test file; do
  register "${family[@]}" "per = '$per'" '[lane.all]' 'families = ["sh"]' 'required = true'
  check "per $per, a skip passes" exits 0 '1 passed' as_developer "$TRIPLINE" test
  check 'but fails a required lane' exits 100 'in a required lane' as_developer "$TRIPLINE" test --lane all
  check 'and the flag' exits 100 'no herdr' as_developer "$TRIPLINE" test --fail-on-gate-skip
done

put tests/a.bats <<'BATS'
BATS_TEST_RETRIES=2
@test "a" { [ "$BATS_TEST_TRY_NUMBER" = 2 ]; }
BATS
for per in test file; do
  register "${family[@]}" "per = '$per'"
  check "per $per, a pass on a later try of bats is flaky" exits 0 FLAKY guarded
  check 'and has its attempts' reports '"attempts":2'
done
for args in '"--tap"' '"--formatter", "tap13"'; do
  register "${family[@]}" "args = [$args]"
  check "with $args too" exits 0 FLAKY guarded
done
