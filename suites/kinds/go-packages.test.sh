#!/usr/bin/env bash
# With `per = "package"`, a Go package is one test, and the tests that its family owns are its cases.
. suites/lib/kinds.sh
printf 'module m\n\ngo 1.19\n' | put go.mod
mkdir "$project/out"

# go_tests FILE: writes the functions on standard input to a test file of the package that its folder names.
go_tests() {
  { printf 'package %s\nimport ("os"; "syscall"; "testing")\nvar _, _ = os.Exit, syscall.Exit\n' \
    "$(basename "$(dirname "$1")")"; cat; } | put "$1"
}
go_tests a/a_test.go <<'GO'
func TestMain(m *testing.M) {
	log, _ := os.OpenFile("../out/starts", os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
	log.WriteString("start\n")
	os.Exit(m.Run())
}
func TestOne(t *testing.T) { t.Parallel() }
func TestOneGated(t *testing.T) { os.WriteFile("../out/gated", nil, 0o600) }
func TestTwo(t *testing.T) { t.Run("x", func(t *testing.T) { t.Skip("later") }) }
GO
go_tests a/b_test.go <<'GO'
func TestRed(t *testing.T) {
	t.Run("y", func(t *testing.T) { if _, err := os.Stat("../out/mended"); err != nil { t.Error("bad") } })
}
GO
echo 'func TestFine(t *testing.T) {}' | go_tests a/below/a_test.go
as_developer "$TRIPLINE" init > /dev/null 2>&1
check 'init offers the line' grep -F '# per = "package"' "$project/families.toml"

by_package=('[family.go]' 'kind = "go"' 'per = "package"')
register "${by_package[@]}" 'exclude = ["* *Gated"]'
check 'a package is a test' exits 100 '2 tests run: 1 passed, 1 failed' tested
check 'with one TestMain' prints start cat "$project/out/starts"
for row in One:pass Two:pass Two/x:skip Red:fail Red/y:fail; do
  has_case "m/a::Test${row%:*}" "${row#*:}"
done
check '--rerun-failed takes the package' prints m/a listed --rerun-failed
check 'an id selects a case' prints m/a::TestOne listed m/a::TestOne
check 'so does its id as a test of its own' prints m/a::TestOne listed 'm/a TestOne'
check 'and -k' prints m/a::TestTwo listed -k Two
check 'a file selects its tests' prints 'm/a::(2 of 3 cases)' listed a/a_test.go
check 'which run without the others' exits 0 '1 passed' tested a/a_test.go
check 'a folder selects the packages in it' prints $'m/a\nm/a/below' listed a/
check 'a case fails alone' exits 100 '1 failed' tested a/b_test.go
has_case m/a::TestRed/y fail
touch "$project/out/mended"
check 'the mended package passes' exits 0 '1 passed' tested --rerun-failed
check 'and leaves nothing to run again' exits 0 '0 tests failed' tested --rerun-failed
echo '// A change.' >> "$project/a/below/a_test.go"
check '--changed takes a package' prints m/a/below listed --changed --base HEAD

gated=('[family.live]' 'kind = "go"' 'per = "package"' 'tests = ["* *Gated"]' 'requires = ["no-such-tool"]')
register "${by_package[@]}" 'remainder = true' "${gated[@]}" \
  '[lane.all]' 'families = ["go"]' 'required = true' 'shards = 2'
check 'families that share a package are named' prints $'m/a/below\nm/a::(go)' listed --family go
check 'a gated family skips' exits 0 '2 passed; 1 skipped' tested
check 'and no test ran in the process of another family' test ! -e "$project/out/gated"
for shard in 1 2; do
  check "shard $shard has a package, and allows a skipped subtest" exits 0 '1 passed' tested --lane "all-${shard}of2"
done
echo 'func TestSkips(t *testing.T) { t.Skip("no herdr") }' | go_tests a/c_test.go
check 'a required lane allows no skipped test' exits 100 'in a required lane' tested --lane all
check 'its reason counts' exits 100 'fail-on-gate-skip' tested --family go --fail-on-gate-skip='no herdr'

rm -r "$project/a"
for row in 'exits:os.Exit(0)' 'quits:syscall.Exit(0)' 'panics:panic(1)'; do
  printf 'func Test%s(t *testing.T) { %s }\n' A '' B "${row#*:}" C '' | go_tests "${row%%:*}/a_test.go"
done
printf 'func TestMain(m *testing.M) {}\nfunc TestC(t *testing.T) {}\n' | go_tests idle/a_test.go
register "${by_package[@]}"
check 'a package fails unless each test has a result' exits 100 '4 failed' tested
for package in exits quits panics; do
  has_case "m/$package::TestB" fail
  has_case "m/$package::TestC" cancelled
done
has_case m/idle::TestC cancelled

rm -r "$project"/{exits,quits,panics,idle}
printf 'func Test%0500d(t *testing.T) {}\n' {1..300} | go_tests long/a_test.go
check 'names that fill more than one argument run in parts' exits 0 '2 passed' tested
check 'each of them' prints 300 grep -c . <(grep -o 'm/long::Test[0-9]*' "$report" | sort -u)

register '[family.go]' 'kind = "go"' 'per = "file"'
check 'Go does not run by file' exits 96 'write per = "package"' tested
for kind in pytest bats; do
  register '[family.other]' "kind = \"$kind\"" 'tests = ["tests/*"]' 'per = "package"'
  check "nor $kind by package" exits 96 'write per = "file"' tested
done
