#!/usr/bin/env bash
# Must trip `session`, though no id changes and the keys are the test's last act.
. suites/lib/check.sh

tmux send-keys oops
