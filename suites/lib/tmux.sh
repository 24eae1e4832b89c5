# shellcheck shell=bash disable=SC2034 # The variables are for the scenarios.
# What the scenarios in suites/lib/real/ need to know about tmux. CLIENT is the words that reach one server.
. suites/lib/developer.sh

tool=tmux
socket_variable=TMUX
open_pane=(new-window -d)
read_pane=(capture-pane -p -t %0)
picks_default=(-L default new-window -d)
stops_server=(kill-server)

# count_panes CLIENT...
count_panes() {
  "$@" list-panes -a | grep -c .
}

# type_line LINE CLIENT...: runs the line in the first pane.
type_line() {
  "${@:2}" send-keys -t %0 "$1" Enter
}

# start_live_session [NAME=VALUE...]: the developer's default server, with one pane.
start_live_session() {
  live_socket=$home/run/tmux-$UID/default
  # No login shell, which would reset PATH.
  as_developer "$@" tmux -f /dev/null new-session -d /bin/sh
  trap 'as_developer tmux kill-server' EXIT
}
