#!/usr/bin/env bash
# Go's test programs are those of the run's own code and flags, whatever other runs do meanwhile.
. suites/lib/kinds.sh
printf 'module ex.org/app\n\ngo 1.19\n' | put go.mod
printf '//go:build !fast\n\npackage app\nconst Value = 1\n' | put plain.go
printf '//go:build fast\n\npackage app\nconst Value = 2\n' | put fast.go
put app_test.go <<'GO'
package app
import ("os"; "testing"; "time")
func TestFirst(t *testing.T) {
	os.WriteFile("out/started", nil, 0o600)
	for _, err := os.Stat("out/go"); err != nil; _, err = os.Stat("out/go") { time.Sleep(time.Second / 50) }
}
func TestSecond(t *testing.T) { if Value != 1 { t.Fatal(Value) } }
GO
mkdir -p "$project/out"
register '[family.go]' 'kind = "go"'

as_developer GOFLAGS=-tags=fast "$TRIPLINE" test > "$TMPDIR/tagged" 2>&1 &
check 'the first run has begun' eventually test -e "$project/out/started"
check 'a run with other flags has its own program' exits 0 '1 passed' tested -k TestSecond
touch "$project/out/go"
wait || true
check 'and the first keeps its own' grep -q '1 passed, 1 failed' "$TMPDIR/tagged"
check 'a run that is alone' exits 0 '2 passed' tested
check 'removes the old programs' prints 1 grep -c . <(find "$(as_developer go env GOCACHE)/tripline" -name app.test)

put c/c.go <<'GO'
package c
// #cgo CFLAGS: -I${SRCDIR}/../include
// #include <outer.h>
import "C"
const Value = C.VALUE
GO
printf 'package c\nimport "testing"\nfunc TestValue(t *testing.T) { if Value != 1 { t.Fatal(Value) } }\n' | put c/c_test.go
echo '#include "inner.h"' | put include/outer.h
echo '#define VALUE 1' | put include/inner.h
check 'a cgo package passes' exits 0 '1 passed' tested -k TestValue
echo '#define VALUE 2' | put include/inner.h
check 'and is built again when a header elsewhere changes' exits 100 '1 failed' tested -k TestValue

register '[family.go]' 'kind = "go"' 'packages = ["."]'
check 'a package that no family takes fails a whole run' exits 96 'no family takes ex.org/app/c TestValue' tested
register '[family.go]' 'kind = "go"' 'exclude = ["* TestValue"]'
check 'an excluded test does not' exits 0 '2 passed' tested
