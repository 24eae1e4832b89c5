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
