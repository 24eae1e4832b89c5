# shellcheck shell=bash
# A project under seatbelt alone, beside a socket, a port and a process that are the developer's.
. suites/lib/kinds.sh
# shellcheck disable=SC2034 # For the tests.
family=('[family.unit]' 'tests = ["tests/*.sh"]' 'parallel = true'
  'layers = { namespaces = false, landlock = false, observer = false }')

# play_sandbox_exec [OPTION...]: has tripline start the stand-in, with these options.
play_sandbox_exec() {
  printf '#!/usr/bin/env bash\nexec %s "$@"\n' \
    "$(printf '%q ' "$(python3 -c 'import sys; print(sys.executable)')" "$PWD/suites/seatbelt/sandbox-exec.py" "$@")" \
    > "$TMPDIR/sandbox-exec"
  chmod +x "$TMPDIR/sandbox-exec"
  export TRIPLINE_SANDBOX_EXEC=$TMPDIR/sandbox-exec
}

# claims GUARD PREVENTS: whether the last report says so of that guard.
claims() {
  jq -e --arg name "$1" ".guards[] | select(.name == \$name) | debug | .prevents == $2" "$report"
}
