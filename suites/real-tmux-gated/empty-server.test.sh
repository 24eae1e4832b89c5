#!/usr/bin/env bash
# A live server that has no session refuses `list-panes`, and must still be compared.
. suites/lib/developer.sh

as_developer tmux -f /dev/null start-server \; set -g exit-empty off
trap 'as_developer tmux kill-server' EXIT

write_test true
check 'a run passes beside it' guarded
check 'and reports it unchanged' reports '"name":"tmux","state":"unchanged"'

# The last entry of PATH that has tmux is no shim.
write_test "'$(type -ap tmux | tail -n 1)' -S '$home/run/tmux-$(id -u)/default' new-session -d cat" "$no_layers"
check 'its first pane is noticed' exits 120 'gained pane' guarded
