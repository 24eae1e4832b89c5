#!/usr/bin/env bash
# A test that runs tmux outside a family with labs gets a note.
. suites/lib/tmux.sh
. suites/lib/real/without-labs.sh

noted 'tmux list-panes'
