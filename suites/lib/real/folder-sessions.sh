# shellcheck shell=bash disable=SC2154 # The tool's test sets the variables.
# A tool that has no labs. `live` leads to the developer's sessions, and the other variables are shell lines.

as_developer "$live" sh -c "$start" > /dev/null
trap 'as_developer "$live" sh -c "$stop"' EXIT
has_state() {
  reports "\"name\":\"$tool\",\"state\":\"$1\""
}

for layers in '' "$no_layers"; do
  write_test "set -e; $start; $stop" "$layers" 'timeout = "1m"'
  check "a session of the same name is the test's own${layers:+, with no layer}" guarded "$live"
  check "and the live one is reported unchanged" has_state unchanged

  write_test "export '$live'; $stop; true" "$layers" 'timeout = "1m"'
  check "a call to the live one is named${layers:+, with no layer}" exits 120 "your live $tool session" guarded "$live"
  check "and changes nothing" has_state unchanged
done

# The last entry of PATH that has the tool, which is no shim of this run or of the one around it.
by_path="export '$live'; $tool() { '$(type -ap "$tool" | tail -n 1)' \"\$@\"; }"
write_test "$by_path; $open_pane; sleep 3" "$no_layers"
check "with no layer, a pane that a call by path opens is noticed" exits 120 'gained pane' guarded "$live"
# The server ends some time after the call has returned, and removes its socket as it does.
await_end="while find '${live#*=}' -type s -o -type p | grep -q .; do sleep 0.1; done"
write_test "$by_path; $stop; $await_end" "$no_layers" 'timeout = "1m"'
check "and so is the session's end" exits 120 'was stopped' guarded "$live"
trap - EXIT
