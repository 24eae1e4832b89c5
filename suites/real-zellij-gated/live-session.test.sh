#!/usr/bin/env bash
# shellcheck disable=SC2034 # The variables are for the scenario.
. suites/lib/developer.sh

tool=zellij
live=ZELLIJ_SOCKET_DIR=$home/z
start='zellij attach --create-background work; until zellij -s work action query-tab-names | grep Tab; do sleep 0.1; done'
open_pane='zellij -s work action new-tab'
stop='zellij kill-session work'

. suites/lib/real/folder-sessions.sh
