#!/usr/bin/env bash
# Hosts that have a seccomp listener of their own, or no subreapers.
. suites/lib/kinds.sh
imitate=$PWD/suites/hosts/imitate.py
# on HOST WORD...: runs tripline there.
on() { as_developer python3 "$imitate" "$1" "$TRIPLINE" "${@:2}"; }
without_namespaces=(--without-layers namespaces --json "$report")

echo "echo x >> '$home/.claude/settings.json'; true" | put tests/escapes.sh
put tests/serves.sh <<'SH'
python3 -c '
import os, socket, tempfile
server = socket.create_server(("127.0.0.1", 0)); socket.create_connection(server.getsockname())
with tempfile.TemporaryDirectory(dir="/tmp") as folder:
    local = socket.socket(socket.AF_UNIX); local.bind(folder + "/s"); local.listen()
    os.rename(folder + "/s", folder + "/t"); socket.socket(socket.AF_UNIX).connect(folder + "/t")'
SH
register '[family.unit]' 'tests = ["tests/*.sh"]'
check 'beside the listener of WSL, ptrace serves' exits 120 'was observed by ptrace' on wsl test "${without_namespaces[@]}"
verdict tests/escapes.sh unit tripped
verdict tests/serves.sh unit pass

python3 -c 'import socket, sys, time
server = socket.socket(socket.AF_UNIX); server.bind(sys.argv[1]); server.listen(); time.sleep(600)' "$home/default" &
trap 'kill $!' EXIT
eventually test -S "$home/default"
sleep 0.1
echo "cd; python3 -c 'from socket import *; (own := socket(AF_UNIX)).bind(\"default\"); socket(AF_UNIX).connect(\"$home/default\")'" | put tests/twin.sh
check "a socket is not the test's by its name" exits 120 'session: ' on wsl test tests/twin.sh
check 'alone, the observer does not block home' exits 0 'notice home' on wsl test tests/serves.sh --without-layers namespaces,landlock
check 'doctor says so' exits 0 'available by ptrace only' on wsl doctor
# The inner doctor tries its network guard on a multicast address, to which the kernel refuses every connection.
register '[family.unit]' 'tests = ["tests/*.sh"]' 'allow.hosts = ["224.0.0.1"]'
check 'inside a tripline it does not' exits 0 'observer    missing: another seccomp listener' \
  as_developer "$TRIPLINE" exec --family unit --without-layers namespaces,landlock -- "$TRIPLINE" doctor

start_again
echo 'sleep 100 & kill $!' | put tests/correct.sh
echo "mkdir -p out; (setsid sleep 100 & echo \$! > out/leaked)" | put tests/leaks.sh
# shellcheck disable=SC2016 # The test's shell expands it.
echo 'mkdir -p out; (setsid sleep 100 & echo $! > out/orphaned); sleep 0.3; kill -9 $PPID' | put tests/kills.sh
register '[family.unit]' 'tests = ["tests/*.sh"]' 'leaks = "fail"' 'layers.landlock = false'
check 'without subreapers, tests run' exits 120 '1 passed, 1 failed, 1 tripped' on no-subreaper test "${without_namespaces[@]}"
check 'quick daemons are said to be missed' reports 'detachesatonce'
check 'and the observer is not claimed' reports 'thishosthasnosubreapers'
verdict tests/leaks.sh unit tripped
for daemon in leaked orphaned; do
  check "the $daemon daemon is ended" eventually has_ended "$(cat "$project/out/$daemon")"
done
