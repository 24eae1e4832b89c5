#!/usr/bin/env bash
# With the socket variable dropped, an inherited HERDR_SESSION still made tests take another branch inside a pane.
# shellcheck disable=SC2016 # The scripts are for the project's shell.
. suites/lib/developer.sh

# The second is a name that no list of names to drop can have yet.
for name in HERDR_SESSION HERDR_ADDED_NEXT_YEAR; do
  write_test "unset HERDR_SOCKET_PATH; [ -z \"\${$name-}\" ] || { echo in a pane; exit 1; }"
  check "bare, the test passes without $name" bare
  check "bare, it fails with $name" exits 1 'in a pane' bare "$name=work"
  check "with tripline, $name makes no difference" guarded "$name=work"
done

write_test '[ -z "${HERDR_SESSION-}" ]' 'env = { pass = ["HERDR_SESSION"] }'
check "a family that asks for the variable gets it" exits 100 subject.sh guarded HERDR_SESSION=work
