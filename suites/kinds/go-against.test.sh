#!/usr/bin/env bash
# `test --against` on Go's tests.
. suites/lib/kinds.sh
printf 'module m\n\ngo 1.19\n' | put go.mod
echo 'package a; func Sum() int { return 0 }' | put a/a.go
echo 'package b' | put b/b.go
put a/a_test.go << 'GO'
package a
import "testing"
func TestOld(t *testing.T) { t.Run("x", func(t *testing.T) { t.Error("old") }) }
func TestPanic(t *testing.T) { panic("old") }
func TestParent(t *testing.T) {
	t.Run("x", func(t *testing.T) { t.Error("old") })
	t.Run("y", func(t *testing.T) {})
	if Sum() != 0 { t.Error("new") }
}
GO
register '[family.go]' 'kind = "go"'

echo 'package a; func Sum() int { return 3 }' | put a/a.go
echo 'package b; func New() {}' | put b/b.go
printf 'package a\nimport "testing"\nfunc TestSum(t *testing.T) { if Sum() != 3 { t.Fail() } }\n' | put a/sum_test.go
printf 'package b\nimport "testing"\nfunc TestNew(t *testing.T) { New() }\n' | put b/b_test.go
check "each test gets its own outcome" prints "broken m/a TestParent failed-before m/a TestOld \
failed-before m/a TestPanic fixed m/a TestSum unknown m/b TestNew" compared

rm "$project"/{a,b}/*_test.go
for package in a b c; do
  printf 'package %s\nimport "testing"\nfunc TestFine(t *testing.T) {}\n' "$package" | put "$package/fine_test.go"
done
printf 'package c\nimport "testing"\nfunc TestOld(t *testing.T) { t.Error("old") }\n' | put c/old_test.go
register '[family.go]' 'kind = "go"' 'per = "package"'
echo 'package a; func Sum() int { return 4 }' | put a/a.go
printf 'package a\nimport "testing"\nfunc TestSum(t *testing.T) { if Sum() != 4 { t.Fail() } }\n' | put a/sum_test.go
check 'so does each package that fails or has changed tests' prints 'failed-before m/c fixed m/a' compared
check 'and each case that is selected' prints 'failed-before m/c::TestOld fixed m/a::TestSum' compared TestSum TestOld
