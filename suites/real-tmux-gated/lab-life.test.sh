#!/usr/bin/env bash
. suites/lib/tmux.sh
. suites/lib/real/lab-life.sh
