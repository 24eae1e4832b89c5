#!/usr/bin/env bash
# shellcheck disable=SC2016 # The scripts are for the project's shell.
# The measure "no terminal" needs one to take away, so the real-* families test it from a pane.
. suites/lib/measure.sh

measure "the umask is 022" 'umask 077' '[ "$(umask)" = 0022 ]'
measure "signals have their default actions" "trap '' HUP" 'trap "exit 0" HUP; kill -HUP $$; exit 1'
measure "standard input is empty" 'exec < .gitignore' '! read -r line'
measure "no other descriptor is inherited" 'exec 9< .gitignore' '! (: <&9)'
