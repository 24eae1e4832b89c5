#!/usr/bin/env bash
# A lab that 0.1.0 provisioned can still be used and torn down, and its record still stands for the same session.
. suites/lib/tmux.sh

start_live_session
lab=(as_developer "$TRIPLINE" lab)

# Starts the lab's server as that release did, and gives its record this test's paths and live server.
restore_lab() {
  as_developer tmux -L old -f /dev/null new-session -d -s old /bin/sh
  sed -e "s|/tmp/pin/tmux-0/default|$live_socket|; s|/tmp/pin|$home/run|" \
    -e "s|\"Pid\":[0-9]*|\"Pid\":$(as_developer tmux display -p '#{pid}')|" \
    runner/tests/it/released/0.1.0/labs/tmux/old.json > "$TRIPLINE_SANDBOX/labs/tmux/old.json"
}

restore_lab
check "a call reaches the lab" prints old "${lab[@]}" run old display -p '#{session_name}'
check "teardown finds the live session unchanged" "${lab[@]}" teardown old
check "and stops the lab" exits 1 '' as_developer tmux -L old list-sessions

restore_lab
as_developer tmux "${open_pane[@]}"
# shellcheck disable=SC2016 # `$0` is tmux's id of a session.
check "teardown names only the pane that is new" exits 120 'session gained pane $0:@1.%1' "${lab[@]}" teardown old
