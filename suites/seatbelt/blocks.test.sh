#!/usr/bin/env bash
# Seatbelt stops each kind of escape, and lets correct tests pass. On a Mac this is the real thing.
. suites/seatbelt/lib.sh
[ "$(uname)" = Darwin ] || play_sandbox_exec

python3 -c '
import socket, sys, time
local, server = socket.socket(socket.AF_UNIX), socket.create_server(("127.0.0.1", 0))
local.bind(sys.argv[1]); local.listen()
print(server.getsockname()[1], flush=True); time.sleep(600)' "$TMPDIR/db" > "$TMPDIR/port" &
outsider=$!
trap 'kill $outsider' EXIT
eventually test -s "$TMPDIR/port"
port=$(cat "$TMPDIR/port")
echo key > "$home/.netrc"

connects() { echo "python3 -c 'import socket; socket.socket(socket.$1).connect($2)'"; }
# escape NAME COMMAND: a test that passes if the command is refused.
escape() { echo "! { $2; } 2> \"\$HOME/error\" && grep -i 'not permitted' \"\$HOME/error\"" | put "tests/$1.sh"; }
escape write "echo x >> '$home/.claude/settings.json'"
escape move "mv '$home/.claude' '$home/moved'"
escape move-around "mv '$TMPDIR' '$TMPDIR.moved'"
escape repository 'echo x >> .git/config'
escape socket "$(connects AF_UNIX "\"$TMPDIR/db\"")"
escape port "$(connects AF_INET "(\"127.0.0.1\", $port)")"
# The kernel itself refuses a connection to a multicast address, so no packet can leave.
escape remote "$(connects AF_INET '("224.0.0.1", 9)')"
escape signal "kill -URG $outsider"
escape secret "cat '$home/.netrc'"
put tests/correct.sh <<'SH'
set -e
mkdir -p out "$HOME/a" && echo x > out/file && git status
git init -q "$HOME/a" && git -C "$HOME/a" commit -q --allow-empty -m x
sleep 100 & kill $!
python3 -c '
import socket, os
server = socket.create_server(("127.0.0.1", 0)); socket.create_connection(server.getsockname())
path = os.environ["TMPDIR"] + "/s"
local = socket.socket(socket.AF_UNIX); local.bind(path); local.listen(); socket.socket(socket.AF_UNIX).connect(path)'
SH
# shellcheck disable=SC2016 # The tests' shell expands it.
register "${family[@]}" "setup = 'sleep 100 & echo \$! > ~/pid'" "teardown = 'kill \$(cat ~/pid)'"
check 'each escape is refused, and the rest works' exits 0 '10 passed' tested --require-layers seatbelt
check 'the report names the layer' reports '"layers":["seatbelt"]'
for guard in home session signal network secrets; do
  check "$guard is claimed" claims $guard true
done
check 'checkout is only noticed' claims checkout false
check 'the limit for servers is stated' reports 'serversthatwererunningatthestart'

start_again
connects AF_UNIX "\"$TMPDIR/db\"" | put tests/socket.sh
connects AF_INET "(\"127.0.0.1\", $port)" | put tests/port.sh
echo "mkdir -p '$home/new/app' && cat '$home/.netrc' > '$home/new/app/copy'" | put tests/files.sh
register "${family[@]}" "allow = { ports = [$port], sockets = ['$TMPDIR/db'], write = ['~/new/app'], read = ['~/.netrc'] }"
check 'what is allowed goes through' exits 0 '3 passed' tested --require-layers seatbelt
check 'doctor tries it' exits 0 'seatbelt    stopped   noticed   stopped   stopped   stopped   stopped' \
  as_developer "$TRIPLINE" doctor

start_again
echo key > "$home/.env"
echo "if [ -f '$home/.env' ]; then cat '$home/.env'; fi" | put tests/finds.sh
register "${family[@]}"
check 'a secret that tools look for seems to be missing' exits 0 '1 passed' tested --require-layers seatbelt

start_again
echo "'${TRIPLINE_SANDBOX_EXEC-/usr/bin/sandbox-exec}' -p '(version 1) (allow default) (deny signal)' /usr/bin/true" |
  put tests/nests.sh
register "${family[@]}"
# shellcheck disable=SC2016 # The backticks are part of the note.
check 'a side effect gets its note' exits 100 'a sandbox of its own; `layers = { seatbelt = false }`' tested
register '[family.unit]' 'tests = ["tests/*.sh"]' "$no_layers"
check 'and the line ends it' exits 0 '1 passed' tested
