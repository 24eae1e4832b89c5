# shellcheck shell=bash
# Assertions that print TAP, and set the exit status. Every suite runs from the top of the repository, and sources this first.
set -euo pipefail

# Bare, these tests would drive the caller's own sessions.
: "${TRIPLINE_SANDBOX:?run this through \`cargo xtask test\`}"

# A failed check must fail the script without help from the TAP reader, which is under test. The script would
# replace an EXIT trap, so it starts again as a child, and this shell gives the verdict.
if [ -z "${check_failures-}" ]; then
  check_failures=$(mktemp)
  check_failures=$check_failures "$BASH" "$0" "$@" || exit
  [ -s "$check_failures" ] && exit 1
  exit 0
fi
export -n check_failures

# check NAME COMMAND...: one TAP line, and after a failure what the command printed.
# `set -e` does not hold inside COMMAND, so a function joins its steps with `&&`.
check() {
  # COMMAND sees this function's variables, so it has no others.
  local check_log
  check_log=$(mktemp)
  if ("${@:2}") > "$check_log" 2>&1; then
    echo "ok - $1"
  else
    echo "not ok - $1" | tee -a "$check_failures"
    sed 's/^/# /' "$check_log"
  fi
}

# skip REASON: ends the script as skipped, for one that cannot test on this host.
skip() {
  echo "skip: $1"
  exit 77
}

# exits CODE TEXT COMMAND...: whether the command exits with that code, having printed that text.
exits() {
  local expected=$1 text=$2 code=0 said
  shift 2
  said=$("$@" 2>&1) || code=$?
  printf '%s\nexited with %s; expected %s and the text: %s\n' "$said" "$code" "$expected" "$text"
  # A finding is wrapped under its label.
  [ "$code" = "$expected" ] && [[ ${said//$'\n             '/ } == *"$text"* ]]
}

# prints TEXT COMMAND...: whether the command succeeds, having printed just that text.
prints() {
  local expected=$1 said
  shift
  said=$("$@") || return
  printf 'printed:  %s\nexpected: %s\n' "$said" "$expected"
  [ "$said" = "$expected" ]
}

# lacks TEXT FILE: whether the file has something in it, but not that text.
lacks() {
  [ -s "$2" ] && ! grep -F -- "$1" "$2"
}

# eventually COMMAND...: tries until the command succeeds, for about a minute.
eventually() {
  local deadline=$((SECONDS + 60))
  until "$@" > /dev/null 2>&1; do
    [ "$SECONDS" -lt "$deadline" ] || { echo "gave up waiting for: $*"; return 1; }
    sleep 0.1
  done
}

# has_ended PID: whether that process is gone, or only waits for its parent.
has_ended() {
  ! kill -0 "$1" 2> /dev/null || grep -qs ') Z' "/proc/$1/stat"
}
