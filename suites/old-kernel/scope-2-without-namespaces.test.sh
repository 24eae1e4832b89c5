#!/usr/bin/env bash
. suites/old-kernel/lib.sh
in_guest 2 0
