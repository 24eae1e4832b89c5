#!/usr/bin/env bash
# shellcheck disable=SC2016 # The tests expand them.
# The kernel writes a core file with no system call that the observer could see. It must still reach no later test.
. suites/lib/kinds.sh

crash='ulimit -c unlimited; sh -c "kill -SEGV \$\$"; ls core*'
(cd "$(mktemp -d)" && bash -c "$crash") > /dev/null 2>&1 || skip 'this kernel writes no core file beside a process'

register '[family.unit]' 'tests = ["tests/*.sh"]' 'parallel = true'
echo '[ -z "$(find "$TRIPLINE_SANDBOX" -name "core*")" ]' | put tests/b-looks.sh
for place in '$HOME' '$XDG_STATE_HOME'; do
  echo "cd $place; $crash" | put tests/a-crashes.sh
  check "a core file in $place is gone for the next test" exits 0 '2 passed' tested -j 1
done

echo "cd /tmp; $crash" | put tests/a-crashes.sh
echo '! ls /tmp/core*' | put tests/b-looks.sh
check 'and so is one in the private /tmp' exits 0 '2 passed' tested -j 1 --require-layers
