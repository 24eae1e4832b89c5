#!/usr/bin/env bash
# Must trip `leak`: a daemon with a process group of its own, no parent and no environment.
set -m
(env -i /bin/sleep 3600 < /dev/null > /dev/null 2>&1 &)
