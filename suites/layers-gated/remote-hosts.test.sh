#!/usr/bin/env bash
# shellcheck disable=SC2016 # The tests expand them.
# Remote hosts, played by mocks in a network that has no way out.
lay_out() {
  # The machine answers for these ranges, though no interface has their addresses. One has 192.0.2.1.
  ip route add local 198.51.100.0/24 dev lo
  ip -6 route add local 2001:db8::/64 dev lo || touch "$TMPDIR/no-ipv6"
  ip address add 192.0.2.1/32 dev lo
  echo 0 > /proc/sys/net/ipv4/ip_unprivileged_port_start
  cover /etc/resolv.conf 'nameserver 127.0.0.1'
  cover /etc/nsswitch.conf 'hosts: files dns'
  cover /etc/hosts $'127.0.0.1 localhost\n198.51.100.9 listed.test'
}
. suites/lib/desktop.sh
env -C / python3 - "$TMPDIR/received" < suites/lib/remote_mocks.py &
eventually grep -q ready "$TMPDIR/received"

py() { printf 'python3 -c %q' "from socket import *; $1"; }
connecting() { py "create_connection(('$1', ${2-8443})).send(b'hello')"; }
fetching() { py "import urllib.request as it; it.urlopen('$1')"; }
nothing_arrived() { prints ready cat "$TMPDIR/received"; }
arrived() { eventually grep -F "$1" "$TMPDIR/received" && echo ready > "$TMPDIR/received"; }
# is_blocked TEXT [NAME=VALUE...]
is_blocked() { exits 120 "$1" guarded "${@:2}" && reports '"guard":"network"' && nothing_arrived; }
gets_through() { exits 0 '1 passed' guarded "${@:2}" && arrived "$1"; }

for keys in '' 'observe-by = "ptrace"' 'layers = { namespaces = false, landlock = false }'; do
  write_test "$(connecting 198.51.100.7); true" "$keys"
  check "a connection is blocked ($keys)" is_blocked 'hosts = ["198.51.100.7:8443"]'
  write_test "$(py "s = socket(type=SOCK_DGRAM); s.connect(('198.51.100.7', 8125)); s.send(b'hello')")" "$keys"
  check "and a datagram on a connected socket" is_blocked 'send to the remote host 198.51.100.7:8125'
done
write_test "$(py "socket(type=SOCK_DGRAM).sendto(b'hello', ('198.51.100.7', 8125))"); true"
check "and one with an address" is_blocked 'send to the remote host'
write_test "$(connecting ::ffff:198.51.100.7); true"
check "and an IPv4 address in IPv6's form" is_blocked '["198.51.100.7:8443"]'
if [ -e "$TMPDIR/no-ipv6" ]; then
  echo 'ok - IPv6 # SKIP this kernel has none'
else
  write_test "$(connecting 2001:db8::7); true"
  check "and IPv6" is_blocked '["[2001:db8::7]:8443"]'
  write_test "$(connecting 2001:db8::7)" 'allow.hosts = ["[2001:db8::7]:8443"]'
  check "whose line allows it" gets_through hello
fi
write_test "$(connecting 192.0.2.1); true" 'allow.ports = [8443]'
check "another's server at an address of this machine counts as remote" is_blocked 192.0.2.1:8443

for name in api.test listed.test many.test; do
  write_test "$(connecting $name); true" 'allow.hosts = ["other.test", "api.test:80"]'
  check "$name is named" is_blocked "hosts = [\"$name:8443\"]"
  write_test "$(connecting $name)" "allow.hosts = [\"$name:8443\"]"
  check "and that line allows it" gets_through hello
done
write_test "$(py "getaddrinfo('api.test', 1)"); $(connecting 198.51.100.8); true" 'allow.hosts = ["api.test"]'
check "the look-up of an allowed name opens no other address" is_blocked 198.51.100.8
unheard="socket().connect(('api.test', 8443))"
for other in "$(connecting 198.51.100.8)" "$(py "$unheard")"; do
  write_test "$(py "s = socket(); s.connect_ex(getaddrinfo('many.test', 1)[0][4])"); $other; true" 'allow.hosts = ["many.test"]'
  check "nor does the use of one whose address varies" is_blocked 'hosts = ["198.51.100.'
done
write_test "$(py "getaddrinfo('many.test', 1); $unheard"); true" 'allow.hosts = ["many.test"]'
check "nor its look-up, once another has followed" is_blocked 198.51.100.7
write_test "$(connecting api.test)" 'allow.hosts = ["silent.test", "api.test"]' 'timeout = "8s"'
check "a name that gets no answer holds up no other" gets_through hello
write_test "$(connecting 198.51.100.7)" 'allow.hosts = ["0.0.0.0/0"]'
check "with every host allowed, only loopback is claimed" exits 0 'network (loopback only)' guarded
check "and the connection arrives" arrived hello
write_test true 'layers = { observer = false }'
check "explain claims nothing without the observer" exits 0 'any server' as_developer "$TRIPLINE" explain subject
write_test "$(connecting 198.51.100.7)" 'allow.hosts = ["198.51.100.0/24:8000-9000"]'
check "a range is allowed" gets_through hello
write_test "$(connecting 127.0.0.1); true" 'allow.hosts = ["0.0.0.0/0"]'
check "no range of remote hosts opens loopback" is_blocked 'ports = [8443]'
write_test "$(connecting 127.0.0.1)" 'allow.ports = ["8000-9000"]'
check "a range of ports does" gets_through hello

route="s = socket(type=SOCK_DGRAM); s.connect(('198.51.100.7', 80)); print(s.getsockname()[0])"
write_test "set -e; $(py "getaddrinfo('api.test', 1)"); [ \"\$($(py "$route"))\" = $(as_developer bash -c "$(py "$route")") ]
$(py "s = create_server(('192.0.2.1', 0)); create_connection(s.getsockname())")"
check "DNS, asking for a route and a server of its own are no finding" exits 0 '1 passed' guarded

for proxy in http_proxy=http://127.0.0.1:3128 http_proxy=http://api.test:3128; do
  write_test "$(fetching http://far.test/); true" 'allow.hosts = ["near.test"]'
  check "a request through $proxy is blocked" is_blocked 'hosts = ["far.test:80"]' "$proxy"
  write_test "$(fetching http://far.test/)" 'allow.hosts = ["far.test:80"]'
  check "and that line allows it, once a connection" gets_through 'far.test/ HTTP/1.1 Connection: close' "$proxy"
done
write_test "$(fetching https://far.test/); true"
check "a tunnel is blocked" is_blocked 'far.test:443 through your proxy' https_proxy=127.0.0.1:3128
write_test "$(connecting 127.0.0.1); true"
check "and a proxy whose requests cannot be read" is_blocked 'your proxy (127.0.0.1:8443)' ALL_PROXY=socks5://localhost:8443
write_test "$(connecting 127.0.0.1)" 'allow.hosts = ["127.0.0.1:8443"]'
check "which its line opens" gets_through hello ALL_PROXY=socks5://localhost:8443
write_test "$(connecting 127.0.0.1)" 'allow.hosts = ["0.0.0.0/0"]'
check "as does allowing every host" gets_through hello ALL_PROXY=socks5://localhost:8443
write_test "$(fetching http://localhost:8443/); true" 'allow.hosts = ["0.0.0.0/0"]'
check "which opens no local server behind a proxy" is_blocked localhost:8443 http_proxy=http://127.0.0.1:3128
write_test "$(fetching http://far.test/)" 'allow.hosts = ["far.test"]'
check "a port for both HTTP and SOCKS is read" gets_through far.test ALL_PROXY=socks5://127.0.0.1:3128 http_proxy=127.0.0.1:3128
write_test ': > /dev/tcp/127.0.0.1/3128'
check "looking whether the proxy is there is no finding" exits 0 '1 passed' guarded http_proxy=127.0.0.1:3128

as_in_docker=(strace -f -o "$TMPDIR/trace" -e trace=pidfd_getfd -e inject=pidfd_getfd:error=EPERM)
write_test "$(py "$route; s.send(b'hello')")"
check "where a test's socket cannot be borrowed, a datagram is still seen" is_blocked 'send to the' "${as_in_docker[@]}"
check "and it could not be" grep INJECTED "$TMPDIR/trace"
write_test "$(fetching http://far.test/)" 'allow.hosts = ["far.test"]'
check "and a proxy is still reached" gets_through far.test http_proxy=http://127.0.0.1:3128 "${as_in_docker[@]}"

write_test "! $(connecting 198.51.100.7) && ! $(fetching http://far.test/)" 'network = "private"'
check "a private network needs no namespaces to keep hosts away" exits 0 '1 passed' \
  as_developer http_proxy=http://127.0.0.1:3128 "$TRIPLINE" test --without-layers namespaces
check "and nothing arrives" nothing_arrived
write_test "! $(connecting 127.0.0.1)" 'network = "private"'
check "another's local server gets lines that fit together" exits 120 'and `network = "guarded"`' \
  as_developer "$TRIPLINE" test --without-layers namespaces

write_test "$(connecting 198.51.100.7); true"
sed -i 's/^version = 2$/version = 1/' "$project/families.toml"
check "a registry of version 1 blocks them too" is_blocked 'hosts = ["198.51.100.7:8443"]'
exec_is_blocked() {
  exits 120 198.51.100.7:8443 as_developer "$TRIPLINE" exec -- bash tests/subject.sh && nothing_arrived
}
check "so does exec without a family" exec_is_blocked
rm "$project/families.toml"
check "and without a registry" exec_is_blocked
