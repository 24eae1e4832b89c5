#!/usr/bin/env bash
# Go's tests, each in a sandbox, with Go's verdicts or a stricter one for a test that did not run.
. suites/lib/kinds.sh
printf 'module ex.org/app\n\ngo 1.19\n' | put go.mod
echo | put pane/testdata/in.txt
echo 'package main; func main() {}' | put cmd/app/main.go
put pane/a_test.go <<GO
package pane
import ("flag"; "fmt"; "os"; "os/exec"; "strings"; "syscall"; "testing")
var update = flag.Bool("update", false, "")
func home(t *testing.T) { if err := os.Mkdir(os.Getenv("HOME")+"/notes", 0o700); err != nil { t.Fatal(err) } }
func TestHome(t *testing.T) { home(t) }
func TestHomeAgain(t *testing.T) { home(t); fmt.Print("no line end") }
func TestData(t *testing.T) { if _, err := os.Stat("testdata/in.txt"); err != nil { t.Fatal(err) } }
func TestSkips(t *testing.T) { t.Skip("no herdr") }
func TestExits(t *testing.T) { syscall.Exit(0) }
func TestFlags(t *testing.T) { if !*update || !testing.Short() { t.Fail() } }
func TestEscapes(t *testing.T) { os.WriteFile("$home/.claude/settings.json", nil, 0o600) }
func TestParts(t *testing.T) {
	t.Run("is fine", func(t *testing.T) { t.Parallel() })
	t.Run("red", func(t *testing.T) { if _, err := os.Stat("../out/mended"); err != nil { t.Error("bad") } })
	t.Run("left", func(t *testing.T) { t.Skip("later") })
}
func TestBuilds(t *testing.T) {
	said, err := exec.Command("go", "build", "-x", "-o", t.TempDir(), "../cmd/app").CombinedOutput()
	if err != nil || strings.Contains(string(said), "/compile ") { t.Fatal(string(said)) }
}
func FuzzSeeds(f *testing.F) { f.Add(1); f.Fuzz(func(t *testing.T, n int) {}) }
func BenchmarkNever(b *testing.B) { b.Fail() }
func Example() {
	fmt.Println(1)
	// Output: 2
}
GO
put gate/a_test.go <<'GO'
package gate_test
import "testing"
func TestMain(m *testing.M) {}
func TestNever(t *testing.T) {}
GO
check 'init finds the module' exits 0 'with: go' as_developer "$TRIPLINE" init
register '[family.go]' 'kind = "go"' 'parallel = true'
as_developer go build -o /dev/null ./cmd/app
check 'a run' exits 120 '11 tests run: 5 passed, 5 failed, 1 tripped; 1 skipped' tested
for row in Home:pass HomeAgain:pass Data:pass Builds:pass Skips:skip Exits:fail Flags:fail Escapes:tripped Parts:fail; do
  verdict "ex.org/app/pane Test${row%:*}" go "${row#*:}"
done
verdict 'ex.org/app/pane FuzzSeeds' go pass
verdict 'ex.org/app/pane Example' go fail
verdict 'ex.org/app/gate TestNever' go fail
has_case 'ex.org/app/pane TestParts::is_fine' pass
has_case 'ex.org/app/pane TestParts::red' fail
has_case 'ex.org/app/pane TestParts::left' skip
check 'a skip has its reason' reports '"reason":"noherdr"'

echo | put out/mended
check 'a test with cases passes' exits 0 '1 passed' tested TestParts
listed --rerun-failed > "$TMPDIR/failed"
check 'and is no longer on record as failed' lacks TestParts "$TMPDIR/failed"
check "flags are spelled as for go test" exits 0 '1 passed' tested TestFlags -- -short -update
check 'one that would choose tests is refused' exits 2 "choose tests with \`-k\`" tested -- -run TestData
check 'a folder selects' prints 'ex.org/app/gate TestNever' listed gate/
check 'so does -p' prints 'ex.org/app/gate TestNever' listed -p ./gate/...
check 'which knows the packages' exits 2 'there is no package' listed -p ./gone

rm -r "$project"/{pane,gate}
echo 'package lib; const Answer = 1' | put lib/a.go
echo 'package mid; import "ex.org/app/lib"; const Answer = lib.Answer' | put mid/a.go
printf 'package top\nimport ("testing"; "ex.org/app/mid")\nfunc TestTop(t *testing.T) { if mid.Answer != 1 { t.Fail() } }\n' | put top/a_test.go
printf 'package apart\nimport "testing"\nfunc TestApart(t *testing.T) {}\n' | put apart/a_test.go
printf '//go:build live\npackage apart\nimport "testing"\nfunc TestLive(t *testing.T) {}\n' | put apart/live_test.go
printf 'package e2e\nimport ("os/exec"; "testing")\nfunc TestRuns(t *testing.T) { exec.Command("go") }\n' | put e2e/a_test.go
register '[family.go]' 'kind = "go"' 'packages = ["!./e2e"]'
check 'the first run links' exits 0 'Linking the tests of 1 Go package' tested TestTop -p ./top
as_developer "$TRIPLINE" test -p ./top > "$TMPDIR/again" 2>&1
check 'the second does not' lacks Linking "$TMPDIR/again"
check 'a file that no family builds is named' exits 0 'apart/live_test.go' as_developer "$TRIPLINE" test --check-coverage
register '[family.go]' 'kind = "go"' '[family.live]' 'kind = "go"' 'tags = ["live"]'
check 'a family with tags gets the tests that need them' prints 'ex.org/app/apart TestLive' listed --family live
echo 'package lib; const Answer = 2' | put lib/a.go
check '--changed follows imports, and takes tests that run go' \
  prints $'ex.org/app/e2e TestRuns\nex.org/app/top TestTop' listed --changed --base HEAD
check 'a change two imports away is built' exits 100 '1 failed' tested TestTop
echo 'package lib; const Answer = ' | put lib/a.go
check 'a build that fails runs no old program' exits 101 'lib/a.go' tested TestTop
echo 'package lib; const Answer = 1' | put lib/a.go
echo 'package top; func Test(' | put top/b_test.go
check 'nor does a test file that cannot be read' exits 101 'b_test.go' tested

rm "$project/top/b_test.go"
echo 'package idle; var n int = ""' | put idle/a.go
check 'a package without tests must build too' exits 101 idle/a.go tested
check 'also under --changed' exits 101 idle/a.go tested --changed --base HEAD
echo 'package main; func main() {}' | put cmd/app/main.go
echo 'package main; import "testing"; func TestApp(t *testing.T) {}' | put cmd/app/a_test.go
echo 'package idle; import _ "ex.org/app/cmd/app"' | put idle/a.go
check 'and may import only what Go allows' exits 101 'is a program' tested
check 'such an import hides no test' exits 0 'TestApp' listed -p ./cmd/app
rm -r "$project/idle" "$project/cmd/app/a_test.go"
printf '//go:build !live\npackage apart\nimport "testing"\nfunc TestLive(t *testing.T) {}\n' | put apart/fake_test.go
check 'a test does not hide one of its name under a tag' exits 96 'TestLive is in two families' tested
rm "$project/apart/fake_test.go"

echo 'package pb; const N = 1' | put top/testdata/pb/a.go
put top/b_test.go <<'GO'
package top
import ("os"; "testing"; _ "ex.org/app/top/testdata/pb")
func TestBeside(t *testing.T) { own, _ := os.Executable(); if os.Mkdir(own+".d", 0o700) != nil { t.Fail() } }
GO
register '[family.go]' 'kind = "go"' 'packages = ["./top", "./apart"]'
for run in first second; do
  check "the $run run finds nothing beside its program" exits 0 '1 passed' tested TestBeside
done
echo 'package pb; const N = 2' | put top/testdata/pb/a.go
check '--changed follows an import into testdata' exits 0 TestBeside listed --changed --base HEAD

put top/b_test.go <<'GO'
package top
import ("testing"; "time")
func TestRace(t *testing.T) { n := 0; go func() { n++ }(); time.Sleep(100 * time.Millisecond); n++ }
GO
check 'a race passes' exits 0 '1 passed' tested -p ./top TestRace
register '[family.go]' 'kind = "go"' 'packages = ["./top"]' 'race = true'
check 'but not under the detector' exits 100 'DATA RACE' tested TestRace

printf '#!/bin/sh\n' | put bin/own-tool
chmod +x "$project/bin/own-tool"
put top/b_test.go <<'GO'
package top
import ("os/exec"; "testing")
func TestTool(t *testing.T) { if err := exec.Command("own-tool").Run(); err != nil { t.Fatal(err) } }
GO
register '[family.go]' 'kind = "go"' 'packages = ["./top"]' \
  "before = 'echo PATH=\$PWD/bin:\$PATH >> \$TRIPLINE_ENV'"
check 'a test keeps the PATH from before' exits 0 '1 passed' tested TestTool
