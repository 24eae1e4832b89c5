#!/usr/bin/env bash
# Must trip `leak`, and without a wait for the end of the output that the child holds.
sleep 3600 &
