#!/usr/bin/env bash
# The real tmux hands a socket flag after `--` to the pane's program, and starts that in the default server.
# shellcheck disable=SC2016 # The script is for the pane's shell.
. suites/lib/tmux.sh

start_live_session
lab=(as_developer TMUX="$live_socket" "$TRIPLINE" lab --tool tmux)
name=$("${lab[@]}" name)
"${lab[@]}" provision "$name"
call=(new-window -d -- /bin/sh -c 'echo "${TMUX%%,*} $*" > "$0"' "$home/agents" --model m)

# started CLIENT_AND_CALL...: the socket and the arguments of the program that the call starts.
started() {
  rm -f "$home/agents"
  "$@" && eventually test -s "$home/agents" && cat "$home/agents"
}

check "through tripline lab run, the program starts in the lab with its own arguments" \
  prints "$home/run/tmux-$UID/$name --model m -L default" started "${lab[@]}" run "$name" "${call[@]}" -L default
check "teardown" "${lab[@]}" teardown "$name"
check "an appended flag goes to a program in the live server" prints "$live_socket --model m -L $name" \
  started as_developer TMUX="$live_socket" tmux "${call[@]}" -L "$name"
