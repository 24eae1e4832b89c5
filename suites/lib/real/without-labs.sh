# shellcheck shell=bash disable=SC2154 # The tool's file sets the variables.
# A test that runs the real tool outside a family with labs passes, with a note.

# noted CALL: the call finds no server.
noted() {
  write_test "$1 || true"
  check "the note has the line to add" exits 0 "labs = [\"$tool\"]" guarded
  write_test "$1 || true" "$no_layers"
  check "also with no layer" exits 0 "labs = [\"$tool\"]" guarded
  write_test "$1" "labs = '$tool'"
  check "with that line the test passes" guarded
  check "and has no note" lacks 'no stand-in' "$report"
}
