#!/usr/bin/env bash
# Must trip `env`: a server that starts with one call's override.
. suites/lib/check.sh

FM_STATE_OVERRIDE=/gone suites/model/herdr server &
eventually suites/model/herdr workspace list
