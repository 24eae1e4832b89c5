# shellcheck shell=bash disable=SC2154 # The tool's file sets the variables.
# What a test sees of its stand-in, and what a pane inherits from the call that started its server.

# read_pane FILE CLIENT...: has the first pane write its environment to the file.
read_pane() {
  type_line "env > '$1.part'; mv '$1.part' '$1'" "${@:2}" && eventually test -e "$1"
}

check "in-pane gives the test the stand-in's socket" \
  exits 0 "$(basename "$TRIPLINE_SANDBOX")/" printenv "$socket_variable"
check "a plain call may query the stand-in" prints 1 count_panes "$tool"
"$TRIPLINE" lab run "$TRIPLINE_LAB" "${open_pane[@]}" > /dev/null
check "the family's lab is another session" prints 2 count_panes "$TRIPLINE" lab run "$TRIPLINE_LAB"

start_live_session FM_STATE_OVERRIDE=/gone
read_pane "$TMPDIR/plain" as_developer "$tool"
check "a server that is started plainly freezes an override into its pane" grep FM_STATE_OVERRIDE=/gone "$TMPDIR/plain"

name=$("$TRIPLINE" lab name)
provision() {
  FM_STATE_OVERRIDE=/gone "$TRIPLINE" lab provision "$name" 3>&1
}
# This reads to the end of the output, so a server that held any copy of it would make the test time out.
check "provision lets go of the caller's output" exits 0 '' provision
read_pane "$TMPDIR/lab" "$TRIPLINE" lab run "$name"
check "a lab's pane does not get the override" lacks FM_STATE_OVERRIDE "$TMPDIR/lab"
check "it has the sandbox's home" grep -xF "HOME=$HOME" "$TMPDIR/lab"
check "and the lab's own socket" grep "^$socket_variable=.*/$name" "$TMPDIR/lab"
check "teardown" "$TRIPLINE" lab teardown "$name"
