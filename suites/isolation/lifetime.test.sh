#!/usr/bin/env bash
# Nothing of one test reaches the next, or outlasts the run.
# shellcheck disable=SC2016 # The scripts are for the project's shell.
. suites/lib/developer.sh

claim='mkdir -p out && echo "$TRIPLINE_SANDBOX" >> out/sandboxes && mkdir "$HOME/claimed" "$TMPDIR/claimed"'
second=('[family.second]' 'tests = ["tests/second.sh"]')
one_at_a_time=(as_developer "$TRIPLINE" test -j 1)

echo "$claim" > "$project/tests/second.sh"
write_test "$claim" "${second[@]}"
check "each test starts with empty directories" exits 0 '2 passed' "${one_at_a_time[@]}"
while read -r sandbox; do
  check "the sandbox is removed" test ! -e "$sandbox"
done < "$project/out/sandboxes"

write_test 'bash tests/second.sh && bash tests/second.sh' "${second[@]}"
check "the test fails when two share a sandbox" exits 100 claimed "${one_at_a_time[@]}"

# A daemon that holds a pipe open, and so shows from any PID namespace whether it lives.
mkfifo "$project/out/alive"
write_test 'exec 3> out/alive; set -m; (env -i /bin/sh -c "trap \"\" TERM HUP; exec sleep 3600" &)' 'leaks = "warn"'
cat "$project/out/alive" &
reader=$!
check "a leaked daemon is named" exits 0 leak guarded
check "and ended, though it ignores TERM" eventually has_ended "$reader"
