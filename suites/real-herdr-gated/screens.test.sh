#!/usr/bin/env bash
. suites/lib/herdr.sh
. suites/lib/real/screens.sh
