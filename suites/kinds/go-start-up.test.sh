#!/usr/bin/env bash
# When start-up outweighs the tests, the run names the line that would save it.
. suites/lib/kinds.sh
printf 'module m\n\ngo 1.19\n' | put go.mod
put a_test.go <<'GO'
package m
import ("testing"; "time")
func TestMain(m *testing.M) { time.Sleep(time.Second); m.Run() }
func TestA(t *testing.T) {}
func TestB(t *testing.T) {}
func TestC(t *testing.T) {}
func TestD(t *testing.T) {}
GO
register '[family.go]' 'kind = "go"' 'parallel = true'
check 'a slow TestMain gets the line' exits 0 "with \`per = \"package\"\` in [family.go]" tested
tested TestA > "$TMPDIR/one" 2>&1
check 'one test has nothing to share' lacks start-up "$TMPDIR/one"
register '[family.go]' 'kind = "go"' 'per = "package"'
tested > "$TMPDIR/shared" 2>&1
check 'nor has a package' lacks start-up "$TMPDIR/shared"
