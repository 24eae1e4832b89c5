#!/usr/bin/env bash
# Must trip `session`: in a pane, HERDR_SOCKET_PATH outranks the lab's name.
. suites/lib/check.sh

HERDR_SESSION=$TRIPLINE_LAB herdr workspace create
