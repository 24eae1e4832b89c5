# shellcheck shell=bash
# Shows that an isolating measure is in force, and that the test of it fails when only that measure is removed.
. suites/lib/developer.sh

# measure NAME STATE PROBE
# STATE is shell code for something that a caller may pass on, and PROBE a script that fails where it is inherited.
# Run once more inside the sandbox, STATE undoes this measure and leaves all others.
measure() {
  local name=$1 state=$2 probe=$3
  # shellcheck disable=SC2016 # For the caller's shell.
  local caller=(as_developer bash -ec "$state"$'\n''exec "$TRIPLINE" test')
  printf '%s\n' "$probe" > "$project/probe.sh"

  write_test 'bash probe.sh'
  check "$name" "${caller[@]}"

  write_test "set -e; $state; bash probe.sh || { echo the probe failed; exit 1; }"
  check "$name: fails when only that is removed" exits 100 'the probe failed' "${caller[@]}"
}
