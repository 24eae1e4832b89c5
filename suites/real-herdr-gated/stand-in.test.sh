#!/usr/bin/env bash
# The stand-in judges each request, also one that fails there.
# shellcheck disable=SC2016 # The scripts are for the project's shell.
. suites/lib/herdr.sh
. suites/lib/real/stand-in.sh

close='HERDR_SESSION=$TRIPLINE_LAB herdr pane close w2:p1'
astray "a pane that the stand-in lacks" "$close" \
  '`pane.close` to the stand-in for your default herdr session, because HERDR_SOCKET_PATH outranked HERDR_SESSION'
astray "also with no layer" "$close" '`pane.close`' "$no_layers"
astray "a flag after the separator" 'herdr agent start a --kind claude --pane w9:p1 -- --session $TRIPLINE_LAB' \
  'does not read `--session` after `--`'
astray "a change that is undone" 'herdr workspace create; herdr workspace close w2' '`workspace.close`'
astray "a stop" 'herdr --session $TRIPLINE_LAB session stop default' '`server.stop`'
astray "another client, which waits for no answer" \
  'echo "{\"id\":\"a\",\"method\":\"tab.close\",\"params\":{\"tab_id\":\"w9:t1\"}}" |
    perl -MIO::Socket -e "print { IO::Socket::UNIX->new(shift) } <STDIN>" "$HERDR_SOCKET_PATH"' '`tab.close`'
astray "keys for a missing pane, through the second socket" \
  'HERDR_SESSION=$TRIPLINE_LAB herdr terminal session control w2:p1 < /dev/null' '`terminal session control`'
# in_frame METHOD: a line that sends the request to the second socket as herdr 0.9 would, and waits until it is read.
in_frame() {
  printf '%s' 'perl -MIO::Socket -e '\''$server = IO::Socket::UNIX->new(shift);
    print $server pack("V/a", pack("C C/a C/a", 15, "boot", qq({"id":"a","method":"'"$1"'","params":{}})));
    $server->shutdown(1); 1 while <$server>'\'' "${HERDR_SOCKET_PATH%.sock}-client.sock"'
}
astray "a request through the second socket" "$(in_frame pane.close)" '`pane.close`'
innocent "a query through the second socket" "$(in_frame integration.list)"
astray "what is no request is left to the comparison" 'rm "$HERDR_SOCKET_PATH"' 'was stopped'

innocent "queries" 'herdr status; herdr session list; herdr api snapshot; herdr pane read w1:p1; ! herdr pane get w9:p9'
innocent "watching a pane through the second socket" \
  'herdr terminal session observe w1:p1 > ~/frames & until grep -q bytes ~/frames; do sleep 0.1; done; kill $!'
innocent "resizing" 'herdr pane resize --direction left'
innocent "a tool of the user's under lab exec" \
  '"$TRIPLINE" lab exec "$TRIPLINE_LAB" -- sh -c "herdr pane run \$HERDR_PANE_ID true; herdr workspace create"'
