# shellcheck shell=bash
# shellcheck disable=SC2016 # The other shell expands them.
# A make-believe machine in namespaces of its own: an empty /run, small disks, a network with no way out, and an
# ordinary user. Source it first. `lay_out`, which the script defines before that, runs there as root.
if [ "${1-}" = '' ]; then
  . suites/lib/check.sh
  # A file of another user's.
  if [ "$UID" = 0 ]; then
    install -o 1234 -m 644 /dev/null "$TMPDIR/foreign"
  else
    ln -s /etc/ssh/ssh_config "$TMPDIR/foreign"
  fi
  cp "$TRIPLINE" "$TMPDIR/tripline"
  exec unshare -rmni bash "$0" as-root
elif [ "$1" = as-root ]; then
  set -eu
  mkdir "$TMPDIR/small"
  mount -t tmpfs -o size=20m none "$TMPDIR/small"
  mount -t tmpfs none /run
  mount -t tmpfs none /var/tmp
  ip link set lo up
  # cover FILE TEXT
  cover() {
    echo "$2" > "$TMPDIR/${1##*/}"
    mount --bind "$TMPDIR/${1##*/}" "$1"
  }
  # ssh wants to know its user, and no real account's home may be in play.
  cover /etc/passwd "dev:x:1000:1000::${developer_home-$TMPDIR/d}:/bin/sh"
  lay_out
  TRIPLINE=$TMPDIR/tripline exec unshare --map-user=1000 --map-group=1000 bash "$0" as-user
fi
check_failures=$(mktemp)
trap 'code=$?; jobs -p | xargs -r kill; [ -s "$check_failures" ] && exit 1; exit $code' EXIT
. suites/lib/developer.sh

# serve SOCKET: a server that writes what it is sent to $TMPDIR/received.
serve() {
  mkdir -p "${1%/*}"
  perl -MIO::Socket::UNIX -e '$| = 1; $server = IO::Socket::UNIX->new(Listen => 9, Local => shift);
    while ($client = $server->accept) { print <$client> }' "$1" >> "$TMPDIR/received" &
  eventually test -S "$1"
}

# sending SOCKET: a test's line that sends to that socket, or fails.
sending() {
  printf '%s\n' "perl -MIO::Socket::UNIX -e '(IO::Socket::UNIX->new(shift) or die qq(\$!\n))->print(qq(hello\n))' $1"
}
