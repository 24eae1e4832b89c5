# shellcheck shell=bash
# Which server a call of the `herdr` on PATH reaches. None runs, so the client's complaint names its choice.
. suites/lib/developer.sh

default=$home/.config/herdr/herdr.sock
a=$home/.config/herdr/sessions/a/herdr.sock
b=$home/.config/herdr/sessions/b/herdr.sock
other=$home/other.sock
agent=(agent start probe --kind claude --pane w1:p1)

# reaches NAME SOCKET [NAME=VALUE...] COMMAND...
reaches() {
  check "$1" exits 1 " at $2" as_developer "${@:3}"
}

reaches "a plain call reaches the default session" "$default" herdr workspace list
reaches "XDG_CONFIG_HOME outranks HOME" "$home/x/herdr/herdr.sock" XDG_CONFIG_HOME="$home/x" herdr workspace list
reaches "HERDR_SESSION picks a session" "$a" HERDR_SESSION=a herdr workspace list
reaches "the name default is the default session" "$default" HERDR_SESSION=a herdr --session default workspace list
reaches "HERDR_SOCKET_PATH outranks HOME" "$other" HERDR_SOCKET_PATH="$other" herdr workspace list
reaches "HERDR_SOCKET_PATH outranks HERDR_SESSION" "$other" HERDR_SOCKET_PATH="$other" HERDR_SESSION=a herdr workspace list
reaches "the flag outranks both" "$a" HERDR_SOCKET_PATH="$other" HERDR_SESSION=b herdr --session a workspace list
reaches "the flag takes an equals sign" "$a" herdr --session=a workspace list
reaches "the flag counts after the command" "$a" herdr workspace list --session a
reaches "the last flag wins" "$default" herdr --session a workspace list --session default
reaches "the flag is lifted out of a payload" "$b" herdr --session a pane run w1:p1 echo --session b
reaches "a flag after -- does not count" "$default" herdr "${agent[@]}" -- --session a
reaches "a first flag holds against one after --" "$a" herdr --session a "${agent[@]}" -- --session b
reaches "session commands ignore the flag" "$default" herdr --session a session stop default
reaches "other variables do not route" "$default" HERDR_SESSION_NAME=a XDG_RUNTIME_DIR="$home/run" herdr workspace list
check "an empty HERDR_SESSION is an error" exits 2 session as_developer HERDR_SESSION= herdr workspace list
check "a name cannot be a path" exits 2 session as_developer herdr --session ../a workspace list
reaches "tripline lab run holds against all of them" "$home/.config/herdr/sessions/tl-lab-a/herdr.sock" \
  HERDR_SOCKET_PATH="$other" HERDR_SESSION=b "$TRIPLINE" lab run --tool herdr tl-lab-a "${agent[@]}" -- --session b
