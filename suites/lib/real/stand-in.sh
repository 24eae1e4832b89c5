# shellcheck shell=bash disable=SC2154 # The tool's file sets the variables.
# Runs of a project whose one test has a lab, and starts in a pane of the stand-in.

in_pane=("labs = '$tool'" 'in-pane = true' 'timeout = "1m"')

# astray NAME SCRIPT TEXT [LINE...]: the script ignores its errors, and must trip `session` with that text.
astray() {
  write_test "exec > /dev/null 2>&1; $2; true" "${in_pane[@]}" "${@:4}"
  check "$1" exits 120 "$3" guarded
}

# innocent NAME SCRIPT
innocent() {
  write_test "set -e; $2" "${in_pane[@]}" 'leaks = "fail"'
  check "$1" guarded
}
