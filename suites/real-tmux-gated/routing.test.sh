#!/usr/bin/env bash
# Which server a call of the installed tmux reaches. None runs, so the client's complaint names its choice.
# Every call keeps a TMUX_TMPDIR that exists: without one, tmux falls back to the real default socket.
. suites/lib/tmux.sh

sockets=$home/run/tmux-$UID
other=$home/other.sock
mkdir "$home/x"

# reaches NAME SOCKET [NAME=VALUE...] COMMAND...
reaches() {
  check "$1" exits 1 " $2 " as_developer "${@:3}"
}

reaches "a plain call reaches the default server" "$sockets/default" tmux list-panes
reaches "HOME does not route" "$sockets/default" HOME="$home/x" tmux list-panes
reaches "TMUX_TMPDIR does" "$home/x/tmux-$UID/default" TMUX_TMPDIR="$home/x" tmux list-panes
reaches "TMUX outranks TMUX_TMPDIR" "$other" TMUX="$other,1,0" tmux list-panes
reaches "-L outranks TMUX" "$sockets/a" TMUX="$other,1,0" tmux -L a list-panes
reaches "the last -L wins" "$sockets/default" tmux -L a -L default list-panes
reaches "-S outranks -L" "$other" tmux -S "$other" -L a list-panes
reaches "a flag after the command does not count" "$sockets/default" tmux new-window -- cat -L a
reaches "a first flag holds against one after --" "$sockets/a" tmux -L a new-window -- cat -L b
