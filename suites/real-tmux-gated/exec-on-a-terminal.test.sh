#!/usr/bin/env bash
# `tripline exec` in a real pane: the command gets the terminal, and the user's shell gets it back as it was.
. suites/lib/check.sh

lab() { "$TRIPLINE" lab run "$TRIPLINE_LAB" "$@"; }
shows() { lab capture-pane -p | grep -x -- "$1"; }

# answers LINE TEXT: whether typing the line makes the pane show that text on a line of its own.
answers() {
  lab send-keys -l "$1" && lab send-keys Enter && eventually shows "$2"
}

lab new-window -c "$TMPDIR" 'env PS1= bash --norc --noprofile'
check "a shell starts" answers 'echo started' started

check "a command reads the terminal though its input is a file" answers \
  "\$TRIPLINE exec -- sh -c 'echo asking; read -r x < /dev/tty; echo \"got \$x\"' < /dev/null" asking
check "and gets what is typed" answers word 'got word'
check "a command that stops itself does not hold the terminal for ever" answers \
  "\$TRIPLINE exec -- sh -c 'kill -STOP \$\$; echo woken'" woken
check "a killed command leaves the terminal's settings as they were" answers \
  "s=\$(stty -g); \$TRIPLINE exec -- sh -c 'stty raw; kill -9 \$\$'; [ \$s = \$(stty -g) ] && echo restored" restored
