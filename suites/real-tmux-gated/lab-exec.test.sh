#!/usr/bin/env bash
# What a program under `lab exec` leaves behind.
. suites/lib/check.sh

name=$("$TRIPLINE" lab name)
"$TRIPLINE" lab provision "$name"
in_lab=("$TRIPLINE" lab exec "$name" --)
root=$("${in_lab[@]}" printenv TMUX_TMPDIR)
server=$("${in_lab[@]}" tmux -L mine new-session -d -P -F '#{pid}')

check "teardown" "$TRIPLINE" lab teardown "$name"
check "a server that the program started has ended" has_ended "$server"
check "its TMUX_TMPDIR is still there, so that tmux does not fall back to /tmp" test -d "$root"
