# shellcheck shell=bash disable=SC2154 # The tool's file sets the variables.
# A test that runs the real tool outside a family with labs passes, with a note.

# noted CALL: the call finds no server.
noted() {
  write_test "$1 || true"
  check "the note has the line to add" exits 0 "labs = [\"$tool\"]" guarded
  write_test "$1 || true" "$no_layers"
  check "also with no layer" exits 0 "labs = [\"$tool\"]" guarded
  cp "$project/tests/subject.sh" "$project/tests/second.sh"
  printf '%s\n' 'version = 2' '[family.subject]' 'tests = ["tests/*.sh"]' > "$project/families.toml"
  guarded 2> "$TMPDIR/said"
  check "the terminal has it once for a family" prints 1 grep -c 'no stand-in' "$TMPDIR/said"
  write_test "$1" "labs = '$tool'"
  check "with that line the test passes" guarded
  check "and has no note" lacks 'no stand-in' "$report"
}
