#!/usr/bin/env bash
# The real herdr hands a session flag after `--` to the agent, and starts the agent in the default session.
. suites/lib/herdr.sh

mkdir "$home/bin"
cat > "$home/bin/claude" << EOF
#!/bin/sh
echo "\$HERDR_SOCKET_PATH \$*" >> '$home/agents'
EOF
chmod +x "$home/bin/claude"
PATH=$home/bin:$PATH

start_live_session
lab=(as_developer HERDR_SOCKET_PATH="$live_socket" "$TRIPLINE" lab --tool herdr)
name=$("${lab[@]}" name)
"${lab[@]}" provision "$name"
call=(agent start probe --kind claude --pane w1:p1 --timeout 4000 -- --model m)

# The call fails when the pane's shell is not up yet, but also when the stub has run and never says that it is ready.
try() {
  "$@" || test -s "$home/agents"
}

# started CLIENT_AND_CALL...: the socket and the arguments of the agent that the call starts.
started() {
  rm -f "$home/agents"
  eventually try "$@" && cat "$home/agents"
}

check "an appended flag goes to an agent in the live session" prints "$live_socket --model m --session $name" \
  started as_developer HERDR_SOCKET_PATH="$live_socket" HERDR_SESSION="$name" herdr "${call[@]}" --session "$name"
check "through tripline lab run, the agent starts in the lab with its own arguments" \
  prints "$home/.config/herdr/sessions/$name/herdr.sock --model m" started "${lab[@]}" run "$name" "${call[@]}"
check "teardown" "${lab[@]}" teardown "$name"
