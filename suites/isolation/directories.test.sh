#!/usr/bin/env bash
# shellcheck disable=SC2016 # The scripts are for the project's shell.
. suites/lib/measure.sh

for name in HOME TMPDIR TMUX_TMPDIR XDG_CONFIG_HOME XDG_CACHE_HOME XDG_DATA_HOME XDG_STATE_HOME XDG_RUNTIME_DIR; do
  mkdir "$home/$name"
  measure "$name is the test's own" "export $name='$home/$name'" \
    "[ -d \"\$$name\" ] && [[ \$$name == \"\$TRIPLINE_SANDBOX\"/* ]]"
done

long=$home/a-folder-whose-name-leaves-no-room-for-a-socket
mkdir "$long"
measure "HOME leaves room for sockets" "export HOME='$long' TMPDIR='$long'" '[ ${#HOME} -le 24 ]'

mkdir "$project/out"
measure "temporary files are in no repository" "export TMPDIR='$project/out'" \
  'cd "$TMPDIR" && ! git rev-parse --git-dir'
