#!/usr/bin/env bash
# A lab helper appended `--session LAB`. After a bare `--` the flag went to the agent, and the call to the live session.
. suites/lib/model.sh

lab=$("$TRIPLINE" lab name)
lab_socket=$home/.config/herdr/sessions/$lab/herdr.sock
call=(agent start probe --kind claude --pane w1:p1 -- --model m)
in_pane=(as_developer HERDR_SOCKET_PATH="$live_socket")
lab_run=("${in_pane[@]}" "$TRIPLINE" lab run --tool herdr)
listen "$lab_socket"

"${in_pane[@]}" herdr "${call[@]}" --session "$lab"
check "an appended flag goes to an agent in the live session" prints "${call[*]} --session $lab" cat "$live_socket"

listen "$live_socket"
check "tripline lab run takes the same call" "${lab_run[@]}" "$lab" "${call[@]}"
check "a second session flag is refused" exits 2 --session "${lab_run[@]}" "$lab" workspace create --session default
check "so is one in a payload" exits 2 --session "${lab_run[@]}" "$lab" pane run w1:p1 echo --session=default
check "the name default is refused" exits 2 default "${lab_run[@]}" default workspace create
check "session commands are refused" exits 2 'session stop' "${lab_run[@]}" "$lab" session stop default
check "the lab got the one call, word for word" prints "${call[*]}" cat "$lab_socket"
check "the live session got none" prints '' cat "$live_socket"
