#!/usr/bin/env bash
# `diagnose` tries labs.
# shellcheck disable=SC2016 # The backticks are text.
. suites/lib/tmux.sh

diagnose=(as_developer "$TRIPLINE" diagnose tests/subject.sh)

write_test 'tmux list-panes'
check "a test that needs a running session" exits 0 'fix: set `labs = ["tmux"]` and `in-pane = true`' "${diagnose[@]}"
write_test 'tmux list-panes' 'labs = ["tmux"]' 'in-pane = true'
check "passes with those keys" guarded

write_test 'tmux kill-session -t work; true'
check "a test that passes only as no session runs" exits 0 'It trips a guard with labs of tmux,' "${diagnose[@]}"

write_test '[ -z "${TMUX-}" ]' 'labs = ["tmux"]' 'in-pane = true'
check "a test that fails in a pane" exits 0 'fix: set `in-pane = false`' "${diagnose[@]}"
