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

is_stopped() {
  local said
  ! said=$("${run[@]}" "${open_pane[@]}" 2>&1) && echo "$said" && [[ $said == *running* ]]
}
check "stop" "${lab[@]}" stop "$name"
check "a call to a stopped lab fails" is_stopped
check "and has not started it" is_stopped
check "a stopped lab starts again" "${lab[@]}" provision "$name"
check "and answers" count_panes "${run[@]}"

check "teardown" "${lab[@]}" teardown "$name"
check "nothing of the lab is left" prints '' find "$home" "$TRIPLINE_SANDBOX/labs" -name "$name*"
check "there is no lab to tear down again" exits 2 "no $tool lab" "${lab[@]}" teardown "$name"
check "the live session still has its one pane" prints 1 count_panes as_developer "$tool"

"${lab[@]}" provision "$name"
as_developer "$tool" "${open_pane[@]}" > /dev/null
check "teardown notices a call that went around the lab" exits 120 'gained pane' "${lab[@]}" teardown "$name"
check "and removes the lab all the same" is_stopped
