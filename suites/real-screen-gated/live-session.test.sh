#!/usr/bin/env bash
# shellcheck disable=SC2034 # The variables are for the scenario.
. suites/lib/developer.sh

tool=screen
live=SCREENDIR=$home/screens
# macOS's screen has no `-Q`, so the window itself says when it is there.
# shellcheck disable=SC2016 # The line is for another shell.
start='screen -dmS work sh -c "touch $HOME/up; exec cat"; until rm ~/up 2> /dev/null; do sleep 0.1; done'
open_pane='screen -S work -X screen cat'
stop='screen -S work -X quit'

. suites/lib/real/folder-sessions.sh
