#!/usr/bin/env bash
# shellcheck disable=SC2016 # The tests expand them.
# Each hint cures the failure that it is given for, and a failure that only looks alike gets none.
lay_out() {
  # A remote host, which is this namespace itself.
  ip address add 192.0.2.10/32 dev lo
}
. suites/lib/desktop.sh

notes() {
  jq -r '[.tests[].notes[]?] | first // ""' "$report"
}

# cures TEXT [NAME=VALUE...]: whether the test fails with a hint that has the text, and passes once that is followed.
# It takes the first line that the hint offers, and what is to go together with it.
cures() {
  local text=$1 piece
  shift
  exits 100 "$text" guarded "$@" || return
  while read -r piece; do
    case $piece in
      TRIPLINE_TMP=*) set -- "$@" "$piece" ;;
      layers*) sed -i '/^layers/d' "$project/families.toml" && echo "${piece%\}}${also_off-} }" >> "$project/families.toml" ;;
      *) sed -i "/^${piece%% *} /d" "$project/families.toml" && echo "$piece" >> "$project/families.toml" ;;
    esac
  done < <(notes | sed 's/` or .*/`/' | grep -o '`[^`]*`' | tr -d '`')
  exits 0 passed guarded "$@"
}

has_no_hint() {
  exits 100 FAIL guarded "$@" && prints '' notes
}

small=TRIPLINE_TMP=$TMPDIR/small
write_test 'head -c 30M /dev/zero > ~/image'
check "a sandbox on too small a disk" cures "TRIPLINE_TMP=" "$small"

rename='mkdir -p out; touch ~/a; perl -e "rename shift, q(out/a) or die qq(\$!\n)" ~/a'
write_test "$rename"
check "a rename into the project" cures 'together with `layers = { namespaces = false }`' "$small"
write_test "$rename" "$no_layers"
check "the same with no layer" cures 'moves the sandboxes' "$small"
write_test "ln $home/.claude/settings.json ~/linked"
check "a hard link from the real home" cures 'namespaces = false, landlock = false' "$small"

write_test 'unshare -rm mount -t tmpfs none "$TMPDIR"'
check "a mount" cures 'landlock = false'
write_test "ls amount: ; echo 'rmdir: Device or resource busy'; exit 1"
check "words that only look like a mount's or a listener's" has_no_hint

write_test 'perl -e "syscall(425, 0, 0); exit 1"'
check "a refused io_uring that the test went on without" has_no_hint
write_test "grep -q '^Seccomp_filters:.$(grep -oP '^Seccomp_filters:.\K.*' /proc/self/status)$' /proc/self/status ||
  perl -e 'syscall(425, 0, 0); die qq(io_uring: \$!\n)'"
check "one that it needs" cures 'observer = false'

write_test 'strace -o /dev/null true' 'observe-by = "ptrace"'
check "a debugger under ptrace" cures 'observe-by = "notify"'

mkdir -p "$home/.cargo"
write_test ': > "$CARGO_HOME/.package-cache"'
check "a tool's cache" cures 'allow = { write' CARGO_HOME="$home/.cargo"

mkdir -p "$home/.cargo/registry/cache/index"
write_test '[ -n "${CARGO_HOME-}" ] || { echo "   Compiling dep v1.0.0"; sleep 30; }' 'timeout = "1s"'
check "Cargo's dependencies, built again" cures 'env.pass = ["CARGO_HOME"]'

mkdir "$project/data"
sqlite3 "$project/data/app.db" 'create table t (a)'
write_test 'sqlite3 data/app.db "insert into t values (1)"'
check "a write to a tracked database is named" exits 120 'allow = { write = ["data/app.db", "data/app.db{-journal,-wal,-shm}"] }' guarded
write_test 'sqlite3 data/app.db "insert into t values (1)"' 'allow = { write = ["data/app.db", "data/app.db{-journal,-wal,-shm}"] }'
check "and that line allows it" exits 0 '1 passed' guarded

serve /run/dbus/system_bus_socket
write_test "$(sending /run/dbus/system_bus_socket)"
check "the system bus" cures 'allow = { sockets'

write_test 'echo x > /dev/udp/192.0.2.10/9' 'network = "private"'
check "a private network" exits 100 '`network = "guarded"` reaches the hosts in `allow.hosts`' guarded
write_test 'echo x > /dev/udp/192.0.2.10/9' 'network = "guarded"' 'allow.hosts = ["192.0.2.10"]'
check "which those two keys cure" exits 0 '1 passed' guarded

write_test '[ "$(cat /proc/self/uid_map)" = "'"$(cat /proc/self/uid_map)"'" ] || ! echo bad ownership'
check "a user namespace" cures 'namespaces = false'

expects_eperm='perl -MPOSIX -e "POSIX::setuid(0); \$!{EPERM} or die qq(setuid: \$!\n);
  POSIX::setgid(0); exit !\$!{EPERM}"'
write_test "$expects_eperm"
check "a refused setuid has the usual error" exits 0 '1 passed' guarded
write_test 'unshare -r perl -MPOSIX -e "POSIX::setuid(0) or die"' 'layers = { landlock = false }'
check "and one in a user namespace of the test's own works" exits 0 '1 passed' guarded

# This desktop is a user namespace itself, so the cure cannot be tried here.
write_test "$expects_eperm" 'layers = { observer = false }'
check "setuid, without the observer" exits 100 'fails with EINVAL' guarded

also_off=', observer = false'
write_test "echo x > $home/scratch" 'layers = { observer = false }'
check "the read-only home, without the observer" cures 'namespaces = false, landlock = false'
also_off=', namespaces = false, observer = false'
write_test 'echo x > /run/scratch' 'layers = { namespaces = false, observer = false }'
check "Landlock, without the observer" cures 'landlock = false'
also_off=

serve_a_while='perl -MIO::Socket -e "\$s = IO::Socket::INET->new(Listen => 1, LocalPort => 4711) or die qq(\$!\n); sleep 3"'
write_test "$serve_a_while" 'parallel = true'
cp "$project/tests/subject.sh" "$project/tests/twin.sh"
sed -i 's|tests/subject.sh|tests/*.sh|' "$project/families.toml"
guarded() { as_developer "$@" "$TRIPLINE" test -j 2 --json "$report"; }
check "a clash over a port" cures 'tripline prove --family subject'
