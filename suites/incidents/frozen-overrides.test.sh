#!/usr/bin/env bash
# A call started a stopped server, which froze that call's FM_* overrides into every later pane, and held the
# caller's output open.
# shellcheck disable=SC2016 # The scripts are for the project's shell.
. suites/lib/model.sh

starts_a_server='
mkdir -p out
FM_STATE_OVERRIDE=s3cret herdr --session worker server &
echo $! > out/pid
until herdr --session worker workspace list 2> /dev/null; do sleep 0.1; done'

write_test "$starts_a_server" 'forbid-in-daemons = ["FM_*"]'
{ bare && touch "$TMPDIR/returned"; } | cat &
reader=$!
eventually test -e "$TMPDIR/returned"
check "bare, the server keeps the override" grep FM_STATE_OVERRIDE "$home/.config/herdr/sessions/worker/herdr.sock.env"
check "and holds the output after the test has ended" kill -0 "$reader"
kill "$(cat "$project/out/pid")"
wait "$reader"

# The server would live for an hour, so a run that waited for the end of its output would time out.
check "with tripline, the run ends and the env guard fires" trips env
check "it names the variable" reports FM_STATE_OVERRIDE
check "but not its value" lacks s3cret "$report"

write_test "$starts_a_server" 'forbid-in-daemons = ["FM_*", "!FM_STATE_OVERRIDE"]'
check "an excepted name is no finding" guarded

check "tripline lab run starts no server" exits 2 refused as_developer "$TRIPLINE" lab run --tool herdr tl-lab-a server
