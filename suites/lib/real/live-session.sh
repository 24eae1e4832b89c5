# shellcheck shell=bash disable=SC2154 # The tool's file sets the variables.
# Runs of tripline from a pane of a live session.

# in_pane COMMAND: types the command into the live pane, and gives its output and exit code.
in_pane() {
  local result
  result=$(mktemp -d)
  type_line "cd '$project'; $1 > '$result/said' 2>&1; echo \$? > '$result/code'" as_developer "$tool" &&
    eventually test -s "$result/code" && cat "$result/said" && return "$(cat "$result/code")"
}
tripline="\"\$TRIPLINE\" test --json '$report'"

start_live_session

write_test '! (: < /dev/tty) || { echo has a terminal; exit 1; }'
check "bare, a test has the pane's terminal" exits 1 'has a terminal' in_pane 'bash tests/subject.sh'
check "with tripline it has none" in_pane "$tripline"

write_test "$tool ${open_pane[*]}; true"
check "a careless test passes" in_pane "$tripline"
check "the live session is reported unchanged" reports "\"name\":\"$tool\",\"state\":\"unchanged\""
check "and it is" prints 1 count_panes as_developer "$tool"
in_pane 'bash tests/subject.sh' > /dev/null
check "bare, the same test opens a live pane" prints 2 count_panes as_developer "$tool"

# Inside a test there is no observer to name the call, and Landlock alone would block it without a word.
write_test "$socket_variable='$live_socket' $tool ${open_pane[*]}; true" "$no_layers"
check "with no layer, a call by name that spells out the live socket trips the guard" trips session
check "and opens no pane" prints 2 count_panes as_developer "$tool"

write_test "$socket_variable='$live_socket' '$(command -v "$tool")' ${open_pane[*]}" "$no_layers"
check "a call by path gets through, and trips the guard afterwards" trips session
check "and the session is reported changed" reports "\"name\":\"$tool\",\"state\":\"changed\""
