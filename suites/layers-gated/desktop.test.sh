#!/usr/bin/env bash
# shellcheck disable=SC2016 # The tests expand them.
# What an ordinary desktop has running, and the programs that a user namespace confuses, fail no correct test.
lay_out() {
  touch "$TMPDIR/included"
  mount --bind "$TMPDIR/foreign" "$TMPDIR/included"
  mount -t tmpfs none /etc/ssh
  mkdir /etc/ssh/drop-ins
  echo 'Include drop-ins/*.conf' > /etc/ssh/ssh_config
  echo "include $TMPDIR/included" > "$TMPDIR/first.conf"
  ln -s "$TMPDIR/first.conf" /etc/ssh/drop-ins
}
. suites/lib/desktop.sh

serve /run/dbus/system_bus_socket
write_test "! $(sending /run/dbus/system_bus_socket)"
check "a look at the system bus is refused, and no finding" exits 0 '1 passed' guarded
check "and nothing reached it" test ! -s "$TMPDIR/received"

serve /run/systemd/io.systemd.NamespaceResource
serve /run/systemd/private
mkdir /run/systemd/userdb
ln -s ../io.systemd.NamespaceResource /run/systemd/userdb
write_test "$(sending /run/systemd/userdb/io.systemd.NamespaceResource)"
check "a name service behind a link is reached" exits 0 '1 passed' guarded
write_test "$(sending /run/systemd/private); true"
check "and the socket beside it is not" trips session

write_test 'ssh -G fixture' 'requires = ["layer:namespaces"]'
check "ssh reads the files that the system's configuration includes" exits 0 '1 passed' guarded
write_test 'fakeroot chown 0:0 "$(mktemp)"' 'requires = ["layer:namespaces"]'
check "fakeroot works" exits 0 '1 passed' guarded

mkdir -p /run/user/1000 "$home/.gnupg"
chmod 700 /run/user/1000 "$home/.gnupg"
makes_a_key="trap 'gpgconf --kill gpg-agent' EXIT; gpg -q --batch --passphrase '' --quick-generate-key a@example.org ed25519"
write_test "export GNUPGHOME=\$(mktemp -d); $makes_a_key"
check "gpg works in a folder of the test's" exits 0 '1 passed' guarded
write_test "export HOME=\$(mktemp -d); $makes_a_key; test -d ~/.gnupg"
check "and follows a HOME of the test's" exits 0 '1 passed' guarded
mkdir -m 700 /run/user/1000/gnupg
serve /run/user/1000/gnupg/S.gpg-agent
write_test "$makes_a_key"
check "beside a live agent, it gets one of its own" exits 0 '1 passed' guarded
write_test '[[ $(gpgconf --list-dirs agent-socket) != /run/user/1000/gnupg/S.* ]]' "$no_layers"
check "also with no layer" exits 0 '1 passed' guarded

memory=$(ipcmk -M 4096)
write_test "! ipcrm -m ${memory##* }" 'requires = ["layer:namespaces"]'
check "a live program's shared memory is out of sight" exits 0 '1 passed' guarded
check "and still there" ipcrm -m "${memory##* }"

echo '*.db*' >> "$project/.gitignore"
write_test "sqlite3 'file:live.db?mode=ro' 'select * from t' | grep 7"
coproc sqlite3 "$project/live.db"
printf '%s\n' 'pragma journal_mode = wal; create table t(a); insert into t values (7);' ".shell touch $TMPDIR/open" >&"${COPROC[1]}"
eventually test -e "$TMPDIR/open"
check "a test may read a database that a live program has open" exits 0 '1 passed' guarded
