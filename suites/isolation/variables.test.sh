#!/usr/bin/env bash
# shellcheck disable=SC2016 # The scripts are for the project's shell.
. suites/lib/model.sh
. suites/lib/measure.sh

# By its path, since a shim would refuse the call that shows the measure to be gone.
reaches_own_default='[[ $(bin/herdr workspace list 2>&1) == *" at $XDG_CONFIG_HOME/herdr/herdr.sock" ]]'
measure "HERDR_SOCKET_PATH is dropped" "export HERDR_SOCKET_PATH='$home/other.sock'" "$reaches_own_default"
measure "HERDR_SESSION is dropped" 'export HERDR_SESSION=work' "$reaches_own_default"
measure "TMUX is dropped" "export TMUX='$home/run/other,1,0'" '[ -z "${TMUX+set}" ]'
measure "an agent's own home variable is dropped" "export CLAUDE_CONFIG_DIR='$home/.claude'" \
  '[ "${CLAUDE_CONFIG_DIR:-$HOME/.claude}" = "$HOME/.claude" ]'
measure "a hook's GIT_DIR is dropped" "export GIT_DIR='$project/.git'" 'cd && ! git rev-parse --git-dir'
measure "a name that no list has is dropped" 'export PROVIDER_API_KEY=key' '[ -z "${PROVIDER_API_KEY+set}" ]'
measure "SHELL is /bin/sh" 'export SHELL=/bin/zsh' '[ "$SHELL" = /bin/sh ]'
measure "TERM is the same in and out of a pane" 'export TERM=tmux-256color' '[ "$TERM" = xterm-256color ]'
measure "the locale is UTF-8" 'export LANG=C LC_ALL=C' 'letter=é; [ ${#letter} = 1 ]'

printf '[commit]\ngpgsign = true\n[gpg]\nprogram = false\n' > "$project/signing.gitconfig"
measure "commits work whatever the caller's git configuration" "export GIT_CONFIG_GLOBAL='$project/signing.gitconfig'" \
  'cd && git init -q && git commit -q --allow-empty -m first'
