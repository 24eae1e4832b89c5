#!/usr/bin/env bash
# Where the self-check fails, the run goes on, says why, and claims no more than was shown.
. suites/seatbelt/lib.sh

echo true | put tests/a.sh
register "${family[@]}"

# goes_without TEXT: whether a run passes without the layer, for that reason.
goes_without() {
  exits 0 "ran without seatbelt ($1" tested && reports '"layers":[]' && claims home false &&
    exits 120 "$1" tested --require-layers seatbelt
}

check 'off a Mac the run does without it' exits 0 '1 passed' tested
check 'and its report does not speak of it' lacks seatbelt "$report"
check 'to require it there is an error' exits 120 'seatbelt (it needs macOS)' tested --require-layers seatbelt

export TRIPLINE_SANDBOX_EXEC=$TMPDIR/missing
check 'no launcher' goes_without 'sandbox-exec could not start a worker'
play_sandbox_exec --add '(deny no-such-operation)'
check 'a rejected profile' goes_without 'sandbox-exec rejected the profile'
play_sandbox_exec --ignore file --ignore network --ignore signal
check 'a layer that stops nothing' goes_without 'it stopped none of the violations'
for row in 'file-write*:write in its sandbox' 'network-outbound (remote unix-socket):reach a socket of its own' \
  'network-outbound (remote ip "*:*"):reach a port of its own' 'signal:signal its child' \
  'file-write* (literal "/dev/ptmx") (literal "/dev/pts/ptmx"):open a terminal'; do
  play_sandbox_exec --add "(deny ${row%:*})"
  check "a correct test cannot ${row##*:}" goes_without "under it, a correct test could not ${row##*:}"
done
play_sandbox_exec
check 'inside another sandbox' exits 0 'ran without seatbelt (tripline runs inside another sandbox' \
  as_developer "$TRIPLINE_SANDBOX_EXEC" -p '(version 1)' "$TRIPLINE" test

for row in signal:signal file-read:secrets network:network file-write-unlink:home; do
  play_sandbox_exec --ignore "${row%:*}"
  check "with no rule for ${row%:*}, the layer stays" exits 0 'self-check did not show' tested --require-layers seatbelt
  check "and ${row#*:} is not claimed" claims "${row#*:}" false
done
check 'while the others are' claims signal true

# A live socket in a temp folder is closed only by this filter.
play_sandbox_exec --forget path-literal
check 'without the rule for single sockets' exits 0 'self-check did not show' tested
check 'sessions are not claimed' claims session false

play_sandbox_exec
echo true | put more/b.sh
register "${family[@]}" '[family.more]' 'tests = ["more/*.sh"]' "$no_layers"
check 'beside a family without it, signals are not said to be noticed' exits 0 'only notice home, checkout, session, leak' tested

register '[family.unit]' 'tests = ["tests/*.sh"]' "$no_layers"
check 'a family can switch it off' exits 0 '1 passed' tested
check 'and then has no layer' reports '"layers":[]'
check 'which the report explains' reports '"name":"seatbelt","reason":"switchedoff'
check 'to require it is then an error' exits 120 'every family switches it off' tested --require-layers seatbelt

register '[family.unit]' 'tests = ["tests/*.sh"]'
check 'a family that says nothing has it' exits 0 '1 passed' tested --without-layers namespaces,landlock,observer
check 'as its report shows' reports '"layers":["seatbelt"]'
