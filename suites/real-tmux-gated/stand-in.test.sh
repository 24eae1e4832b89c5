#!/usr/bin/env bash
# The stand-in judges each request, also one that fails there.
# shellcheck disable=SC2016 # The scripts are for the project's shell.
. suites/lib/tmux.sh
. suites/lib/real/stand-in.sh

astray "a session that the stand-in lacks" 'TMUX_TMPDIR=$(mktemp -d) tmux kill-ses -t work' \
  '`kill-session` to the stand-in for your default tmux session, because TMUX outranked TMUX_TMPDIR'
astray "also with no layer" 'tmux kill-session -t work' '`kill-session`' "$no_layers"
astray "a command behind a query that fails" 'tmux has-session -t work \; kill-server' '`kill-server`'
astray "a flag after the command" 'tmux new-window -d -L $TRIPLINE_LAB' '`-L` picks a server only before the command'
astray "a message on the user's screen" 'tmux display-message hello' '`display-message`'
astray "a client in control mode" '{ echo "set -g status off"; sleep 1; } | tmux -C attach' '`set-option`'
astray "detaching others, while attached" 'sleep 2 | tmux -C attach & sleep 1; tmux detach-client -s default; wait' \
  '`detach-client`'
astray "a log that was switched off" 'kill -USR2 "$(tmux display -p "#{pid}")"; sleep 0.2; tmux set -g status off' \
  'cannot be checked'
astray "what is no request is left to the comparison" 'kill "$(tmux display -p "#{pid}")"; sleep 0.5' 'was stopped'

write_test 'tmux set-environment TOKEN "$TOKEN"' "${in_pane[@]}" 'env.pass = "TOKEN"'
check "a passed value stays hidden" exits 120 'TOKEN $TOKEN`' guarded 'TOKEN=sé\cret'

innocent "queries" 'tmux ls; tmux show -g; tmux display -p "#S"; tmux capture-pane -p; ! tmux has-session -t work'
innocent "attaching and resizing" \
  '{ echo "refresh-client -C 100,30"; sleep 1; echo detach; sleep 1; } | tmux -C attach; tmux resize-window -x 60'
innocent "a quoted semicolon in control mode" '{ echo "list-panes -F \"a;\" -a"; sleep 1; } | tmux -C attach'
innocent "a tool of the user's under lab exec" '"$TRIPLINE" lab exec "$TRIPLINE_LAB" -- sh -c "tmux new-session -d"'
