#!/usr/bin/env bash
# A test that runs herdr outside a family with labs gets a note.
. suites/lib/herdr.sh
. suites/lib/real/without-labs.sh

noted 'herdr pane list'
