#!/usr/bin/env bash
# A suite gave each test a temporary HOME, but an inherited HERDR_SOCKET_PATH still led to the live server.
# shellcheck disable=SC2016 # The scripts are for the project's shell.
. suites/lib/model.sh

write_test 'export HOME=$(mktemp -d) HERDR_SESSION=lab; herdr workspace create || true'

bare HERDR_SOCKET_PATH="$live_socket"
check "bare, the call lands in the live session" prints 'workspace create' cat "$live_socket"

listen "$live_socket"
check "with tripline, the test passes" guarded HERDR_SOCKET_PATH="$live_socket"
check "and the live session gets no call" prints '' cat "$live_socket"
