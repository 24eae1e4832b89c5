#!/usr/bin/env bash
# Each of Go's flags is handed on or refused. None fails the tests, and none goes unheeded.
. suites/lib/kinds.sh
printf 'module ex.org/app\n\ngo 1.19\n' | put go.mod
put a_test.go <<'GO'
//go:build go1.12

package app
import "testing"
func TestFine(t *testing.T) {}
func TestShort(t *testing.T) { if !testing.Short() { t.Fail() } }
GO
as_developer "$TRIPLINE" init > "$TMPDIR/init" 2>&1
check 'init calls no file left out that runs' lacks a_test.go "$TMPDIR/init"
register '[family.go]' 'kind = "go"'

# passes_or_is_refused FLAG: the value suits the flags that take one, and those that do not.
passes_or_is_refused() {
  local code=0 value=1
  case $1 in -*time | -timeout) value=60s ;; -vet) value=off ;; esac
  tested TestFine -- "$1=$value" > "$TMPDIR/said" 2>&1 || code=$?
  [[ $code == 0 ]] || { [[ $code == 2 ]] && grep -Eq 'cannot take|would have no effect' "$TMPDIR/said"; }
}
for flag in $(as_developer go help testflag | sed -En $'s/^\t(-[a-z]+).*/\\1/p') -artifacts -fullpath; do
  check "$flag passes or is refused" passes_or_is_refused "$flag"
done
check 'a flag that only Go knows is refused' exits 2 "cannot take \`-work\`" tested -- -work
check '-args does not let -test.run through' exits 2 'choose tests with' tested -- -args -test.run=.

check 'GOFLAGS reaches the tests' exits 0 '2 passed' as_developer GOFLAGS='-p=2 -test.short' "$TRIPLINE" test
for flag in -run -cpuprofile; do
  check "$flag in GOFLAGS is refused" exits 2 "\`$flag\`, which is in GOFLAGS" \
    as_developer GOFLAGS="$flag=TestFine" "$TRIPLINE" test
done
check 'so is -skip, even where Go is too old for it' exits 2 "\`-skip\`, which is in GOFLAGS" \
  as_developer GOFLAGS=-skip=TestShort "$TRIPLINE" test
