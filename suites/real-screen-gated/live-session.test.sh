#!/usr/bin/env bash
# shellcheck disable=SC2034 # The variables are for the scenario.
. suites/lib/developer.sh

tool=screen
live=SCREENDIR=$home/screens
start='screen -dmS work cat; until screen -S work -Q windows; do sleep 0.1; done'
open_pane='screen -S work -X screen cat'
stop='screen -S work -X quit'

. suites/lib/real/folder-sessions.sh
