#!/usr/bin/env bash
# A firewall rule forwards a port to a live server, as Docker's may. Both lie in a network that has no way out.
lay_out() {
  nft 'add table ip t; add chain ip t out { type nat hook output priority -100; }
    add rule ip t out tcp dport 5432 redirect to 15432' || touch "$TMPDIR/no-nat"
}
. suites/lib/desktop.sh
[ ! -e "$TMPDIR/no-nat" ] || skip 'this host has no nft, or its kernel cannot forward a port'

perl -MIO::Socket::INET -e '$| = 1; $server = IO::Socket::INET->new(Listen => 9, LocalAddr => "127.0.0.1:15432");
  print "ready\n"; while ($client = $server->accept) { print <$client> }' > "$TMPDIR/received" &
eventually grep -q ready "$TMPDIR/received"

write_test 'echo hello > /dev/tcp/127.0.0.1/5432'
check "the connection is refused, with the line that opens it" exits 100 'ports = [5432]' guarded
check "and nothing reached the server" prints ready cat "$TMPDIR/received"
write_test 'echo hello > /dev/tcp/127.0.0.1/5432' 'allow.ports = [5432]'
check "that line opens it" exits 0 '1 passed' guarded
check "and the server is reached" eventually grep -q hello "$TMPDIR/received"
