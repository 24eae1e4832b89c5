# shellcheck shell=bash disable=SC2016,SC2154 # The subject expands its own variables, and the tool's file sets ours.
# A test that does not pass shows what the panes of its labs showed.

labs="labs = [\"$tool\"]"
# The secret wraps at the pane's edge.
shows=$(
  declare -f type_line
  echo 'lab() { "$TRIPLINE" lab run "$TRIPLINE_LAB" "$@"; }'
  echo "lab ${open_pane[*]}"
  printf '%s\n' 'printf "%075d %s\n<%s>\n" 0 "$API_KEY" $((4100 + 42)) > ~/text'
  echo "type_line 'cat ~/text' lab"
  echo "until lab ${read_pane[*]} | grep -q 4142; do sleep 0.05; done > /dev/null"
)

write_test "$shows; false" "$labs" 'env.pass = ["API_KEY"]'
check "a failure shows the screen" exits 100 '│ <4142>' guarded API_KEY=4Kq9Zx7Wm2abc
check "the report has each pane" prints 2 grep -c '"pane":' "$report"
check "and only there" prints 1 grep -c '<4142>' "$report"
check "a secret is hidden" lacks 4Kq9 "$report"

write_test "$shows" "$labs"
check "a pass passes" guarded
check "and has no screens" lacks '"screens"' "$report"

write_test "$shows; sleep 600" "$labs" 'timeout = "10s"' "teardown = '\"\$TRIPLINE\" lab stop \"\$TRIPLINE_LAB\"'"
check "a timeout shows the screen as it was before the teardown" exits 100 '│ <4142>' guarded

write_test "$shows; $tool ${open_pane[*]}" "$labs"
check "a trip shows the screen" exits 120 '│ <4142>' guarded

write_test '"$TRIPLINE" lab stop "$TRIPLINE_LAB"' "$labs"
check "a lab that has stopped fails no test" guarded
