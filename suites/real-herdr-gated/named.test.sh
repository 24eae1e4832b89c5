#!/usr/bin/env bash
# A stand-in that is a named session.
# shellcheck disable=SC2016 # The scripts are for the project's shell, and the backticks are text.
. suites/lib/herdr.sh

named=('labs = ["herdr"]' 'in-pane = "named"')
looks='[ "${HERDR_SESSION:-default}" != default ] && herdr pane list'

write_test "$looks" "${named[@]}"
check "the test is in a pane of a named session" guarded
write_test 'herdr workspace create; true' "${named[@]}"
check "a change trips" exits 120 'your named or default herdr session, because HERDR_SOCKET_PATH leads there' guarded
write_test 'env -u HERDR_SOCKET_PATH herdr workspace create; true' "${named[@]}" "$no_layers"
check "so does one that goes by the name" exits 120 'because HERDR_SESSION leads there' guarded
write_test 'env -i HOME=$HOME PATH=$PATH herdr workspace create; true' "${named[@]}"
check "and one that goes to the default session" exits 120 'workspace.create' guarded

diagnose=(as_developer "$TRIPLINE" diagnose tests/subject.sh)
write_test "$looks"
check "diagnose tries it" exits 0 'fix: set `labs = ["herdr"]` and `in-pane = "named"`' "${diagnose[@]}"
write_test "$looks" 'labs = ["herdr"]'
check "also in a family with labs" exits 0 'fix: set `in-pane = "named"`' "${diagnose[@]}"
