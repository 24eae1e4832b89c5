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
