# shellcheck shell=bash disable=SC2034 # The variables are for the scenarios.
# What the scenarios in suites/lib/real/ need to know about herdr. CLIENT is the words that reach one session.
. suites/lib/developer.sh

tool=herdr
socket_variable=HERDR_SOCKET_PATH
open_pane=(workspace create)
read_pane=(pane read w1:p1)
picks_default=(workspace create --session default)
stops_server=(server stop)

# count_panes CLIENT...
count_panes() {
  "$@" pane list | grep -o '"terminal_id"' | grep -c .
}

# type_line LINE CLIENT...: runs the line in the first pane.
type_line() {
  "${@:2}" pane run w1:p1 "$1"
}

# start_live_session [NAME=VALUE...]: the developer's default session, with one pane.
start_live_session() {
  mkdir -p "$home/.config/herdr"
  # The sandbox's configuration switches update checks off.
  cp "$XDG_CONFIG_HOME/herdr/config.toml" "$home/.config/herdr"
  live_socket=$home/.config/herdr/herdr.sock
  as_developer "$@" herdr server > /dev/null 2>&1 &
  trap 'as_developer herdr server stop; wait' EXIT
  eventually as_developer herdr workspace list
  as_developer herdr workspace create > /dev/null
}
