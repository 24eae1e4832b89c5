#!/usr/bin/env bash
# Controls for the guards that watch a home and a checkout. They run one level down, so as to aim at scratch ones.
. suites/lib/developer.sh

control() {
  local guard=$1 violation=$2
  write_test "$violation; true"
  check "$guard: the violation fails a run" trips "$guard"
  write_test "$violation; true" "expect-trip = [\"$guard\"]"
  check "$guard: it passes where it is expected" guarded
  write_test true "expect-trip = [\"$guard\"]"
  check "$guard: silence fails where it is expected" exits 120 "$guard" guarded
}

control home "echo more >> '$home/.claude/settings.json'"
control checkout 'echo more >> .gitignore'

write_test 'echo more >> .gitignore; sleep 3600 & true' 'leaks = "fail"' 'expect-trip = ["leak"]'
check "an expected trip excuses no other" trips checkout
