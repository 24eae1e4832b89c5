#!/usr/bin/env bash
. suites/lib/tmux.sh
. suites/lib/real/screens.sh

# shellcheck disable=SC2016 # The subject expands it.
freezes='kill -STOP "$(tmux -L "$TRIPLINE_LAB" display-message -p "#{pid}")"'
write_test "$freezes" 'labs = ["tmux"]'
check "a lab that hangs fails no test" guarded
write_test "$freezes; false" 'labs = ["tmux"]'
check "and is named after a failure" exits 100 'not read: no answer' guarded
