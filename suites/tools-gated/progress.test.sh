#!/usr/bin/env bash
# Only a terminal gets the progress bar, and NO_COLOR takes its colours away.
. suites/lib/developer.sh

write_test 'sleep 1'
on_terminal() {
  as_developer env -u CI -u NO_COLOR "$@" script -qec "stty cols 100 rows 24; '$TRIPLINE' test" /dev/null
}
on_terminal > "$TMPDIR/terminal"
on_terminal NO_COLOR=1 > "$TMPDIR/no-color"
guarded > "$TMPDIR/piped" 2>&1

check "a terminal gets a bar" grep -F 0/1 "$TMPDIR/terminal"
check "and colours" grep -F $'\e[32m' "$TMPDIR/terminal"
check "NO_COLOR is heeded" lacks $'\e[32m' "$TMPDIR/no-color"
check "a pipe gets plain lines" lacks $'\e' "$TMPDIR/piped"
