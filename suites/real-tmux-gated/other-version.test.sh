#!/usr/bin/env bash
# A live server that the client on PATH cannot talk to is compared by its processes.
. suites/lib/developer.sh

tmux=$(command -v tmux)
as_developer tmux -f /dev/null new-session -d /bin/sh
trap 'as_developer tmux kill-server' EXIT
mkdir "$home/bin"
printf '#!/bin/sh\necho "server exited unexpectedly" >&2; exit 1\n' > "$home/bin/tmux"
chmod +x "$home/bin/tmux"

write_test true
check "a correct test passes" exits 0 'unchanged: tmux' guarded PATH="$home/bin:$PATH"
check "and the pane was counted" reports 'sameserverand1pane'

write_test "TMUX_TMPDIR='$home/run' '$tmux' new-window -d; sleep 0.5" "$no_layers"
check "a new pane is still noticed" exits 120 'gained pane with process' guarded PATH="$home/bin:$PATH"
