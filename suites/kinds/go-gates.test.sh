#!/usr/bin/env bash
# A gated family's tests never run in another family, and no skip gets past `--fail-on-gate-skip`.
. suites/lib/kinds.sh
printf 'module ex.org/app\n\ngo 1.19\n' | put go.mod
put a_test.go <<'GO'
package app
import "testing"
func TestA(t *testing.T) { t.Skip("windows only") }
func TestB(t *testing.T) { t.Skip("no database") }
GO
register '[family.go]' 'kind = "go"' 'per = "package"'
check 'the reason of each case counts' exits 100 'under --fail-on-gate-skip' tested --fail-on-gate-skip 'no database'

put a_test.go <<'GO'
package app
import "testing"
func TestFine(t *testing.T) {}
func TestDanger(t *testing.T) { t.Fail() }
GO
gated=('[family.live]' 'kind = "go"' 'requires = ["env:LIVE"]')
register '[family.go]' 'kind = "go"' 'remainder = true' "${gated[@]}" 'tests = ["*TestDanger"]' 'race = true'
check 'a family that cannot be built keeps its tests' \
  exits 0 '1 passed; 1 skipped' as_developer CGO_ENABLED=0 "$TRIPLINE" test

sed -i /TestDanger/d "$project/a_test.go"
printf '//go:build live\n\npackage app\nimport "testing"\nfunc TestLive(t *testing.T) { t.Fail() }\n' | put live_test.go
register '[family.go]' 'kind = "go"' "${gated[@]}" 'tags = ["live"]'
check 'its tag is refused in GOFLAGS' exits 2 '--family live' as_developer GOFLAGS=-tags=other,live "$TRIPLINE" test
check 'and as a flag' exits 2 '--family live' tested -- -tags live
check 'another tag is not' exits 0 '1 passed; 1 skipped' tested -- -tags other
