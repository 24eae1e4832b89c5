#!/usr/bin/env bash
# A test is found by its line.
. suites/lib/kinds.sh

printf 'module ex.org/app\n\ngo 1.19\n' | put go.mod
put a_test.go <<'GO'
package app

import "testing"

func TestOpens(t *testing.T) {
	t.Log(`
}
`)
}

func helper(t *testing.T) { t.Fail() }

func TestRed(t *testing.T) { helper(t) }
GO
register '[family.go]' 'kind = "go"'
check 'the listing has lines' prints 'ex.org/app TestOpens@a_test.go:5
ex.org/app TestRed@a_test.go:13' places
check '-failfast would stop nothing' exits 2 --fail-fast tested -- -failfast

for per in test package; do
  register '[family.go]' 'kind = "go"' "per = '$per'"
  check "a line runs its test, per $per" exits 0 '1 test run: 1 passed' tested a_test.go:8
  check 'a helper is in no test' exits 4 'no test holds line 11' tested a_test.go:11
done
