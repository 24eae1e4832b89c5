#!/usr/bin/env bash
# A quarantine covers only the subtests that it matches.
. suites/lib/kinds.sh
printf 'module ex.org/app\n\ngo 1.19\n' | put go.mod
put pane/a_test.go <<'GO'
package pane
import "testing"
func TestSub(t *testing.T) {
	t.Run("one", func(t *testing.T) {})
	t.Run("two", func(t *testing.T) { t.Fail() })
}
GO
quarantine() { register '[family.go]' 'kind = "go"' '[[override]]' "match = '$1'" 'quarantine = "old"'; }
for match in TestSub 'TestSub and not one'; do
  quarantine "$match"
  check "$match covers the failure" exits 0 'failed in quarantine' tested
done
quarantine 'TestSub and not two'
check 'a subtest that it leaves out fails the run' exits 100 'quarantine does not cover' tested
quarantine two
check 'a subtest cannot be matched' exits 96 'named only as they run' tested
