#!/usr/bin/env bash
. suites/lib/tmux.sh
. suites/lib/real/live-session.sh
