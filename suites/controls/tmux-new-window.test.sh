#!/usr/bin/env bash
# Must trip `session`: in a pane, TMUX outranks a fresh TMUX_TMPDIR.
. suites/lib/check.sh

TMUX_TMPDIR=$(mktemp -d) tmux new-window -d
