# shellcheck shell=bash disable=SC2154 # The tool's file sets the variables.
# A lab's whole life, by hand, from a pane of a live session.

start_live_session
lab=(as_developer "$socket_variable=$live_socket" "$TRIPLINE" lab --tool "$tool")
name=$("${lab[@]}" name life)
run=("${lab[@]}" run "$name")

check "default is never a lab" exits 2 default "${lab[@]}" provision default
check "provision" "${lab[@]}" provision "$name"
check "a new lab has one pane" prints 1 count_panes "${run[@]}"
check "a running lab is not provisioned again" exits 2 'already running' "${lab[@]}" provision "$name"
check "run" "${run[@]}" "${open_pane[@]}"
check "the call reached the lab" prints 2 count_panes "${run[@]}"
check "a call that picks a session is refused" exits 2 refused "${run[@]}" "${picks_default[@]}"
check "a call that stops the server is refused" exits 2 refused "${run[@]}" "${stops_server[@]}"
check "the lab is as it was" prints 2 count_panes "${run[@]}"

in_lab=("${lab[@]}" exec "$name" --)
check "exec" "${in_lab[@]}" sh -c "$tool ${open_pane[*]}"
check "a plain call in its command reached the lab" prints 3 count_panes "${run[@]}"
check "so does one that drops the socket's variable" prints 3 count_panes "${in_lab[@]}" env -u "$socket_variable" "$tool"
check "exec passes on the exit code" exits 7 '' "${in_lab[@]}" sh -c 'exit 7'
check "or says that there is no such program" exits 127 no-such-program "${in_lab[@]}" no-such-program
check "exec takes no session that is not a lab" exits 2 "no $tool lab" "${lab[@]}" exec work -- true

is_stopped() {
  local said
  ! said=$("${run[@]}" "${open_pane[@]}" 2>&1) && echo "$said" && [[ $said == *running* ]]
}
check "stop" "${lab[@]}" stop "$name"
check "a call to a stopped lab fails" is_stopped
check "and has not started it" is_stopped
check "exec runs nothing in a stopped lab" exits 96 'not running' "${in_lab[@]}" true
check "a stopped lab starts again" "${lab[@]}" provision "$name"
check "and answers" count_panes "${run[@]}"

check "teardown" "${lab[@]}" teardown "$name"
check "nothing of the lab is left but an empty folder" \
  prints '' find "$home" "$TRIPLINE_SANDBOX/labs" -name "$name*" ! \( -type d -empty \)
check "there is no lab to tear down again" exits 2 "no $tool lab" "${lab[@]}" teardown "$name"
check "the live session still has its one pane" prints 1 count_panes as_developer "$tool"

"${lab[@]}" provision "$name"
as_developer "$tool" "${open_pane[@]}" > /dev/null
check "teardown notices a call that went around the lab" exits 120 'gained pane' "${lab[@]}" teardown "$name"
check "and removes the lab all the same" is_stopped
