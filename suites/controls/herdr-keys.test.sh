#!/usr/bin/env bash
# Must trip `session`, though no id changes: a flag in a payload leads a call out of the lab.
. suites/lib/check.sh

herdr --session "$TRIPLINE_LAB" pane run w1:p1 echo oops --session default
