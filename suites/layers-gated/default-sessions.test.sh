#!/usr/bin/env bash
# shellcheck disable=SC2016 # Other shells, and Perl, expand them.
# Outside a test, tripline also probes the default sessions under /tmp and in the account's home, and keeps its labs
# in the home. Here it runs as it does there, in a mount namespace in which both places are scratch ones.
if [ "${1-}" != inside ]; then
  . suites/lib/check.sh
  mkdir -p "$TMPDIR"/tmp/{account,sandboxes}
  cp "$TRIPLINE" "$TMPDIR/tmp/tripline"
  cp ~/.gitconfig "$TMPDIR/tmp"
  echo 'root:x:0:0::/tmp/account:/bin/sh' > "$TMPDIR/tmp/passwd"
  exec unshare -rm sh -ec '
    mount --bind "$TMPDIR/tmp" /tmp
    mount --bind /tmp/passwd /etc/passwd
    [ ! -d /run/nscd ] || mount -t tmpfs none /run/nscd
    HOME=/tmp TMPDIR=/tmp TRIPLINE=/tmp/tripline TRIPLINE_TMP=/tmp/sandboxes exec bash "$0" inside' "$0"
fi
. suites/lib/developer.sh

if [ "$(getent passwd "$UID" | cut -d: -f6)" != /tmp/account ] || [ -e "/tmp/tmux-$UID" ]; then
  echo "the account's real home or the real /tmp is in sight"
  exit 1
fi
unset TRIPLINE_SANDBOX TMUX_TMPDIR

# The developer's own variables lead to neither of these sessions.
tmux -f /dev/null new-session -d /bin/sh
tmux -L work -f /dev/null new-session -d /bin/sh
herdr_socket=/tmp/account/.config/herdr/herdr.sock
mkdir -p "${herdr_socket%/*}"
perl -MIO::Socket::UNIX -e '$SIG{PIPE} = "IGNORE"; $server = IO::Socket::UNIX->new(Listen => 9, Local => shift);
  while ($client = $server->accept) { <$client>; print $client qq({"result":{"snapshot":{"panes":[]}}}\n); close $client }
' "$herdr_socket" &
trap 'kill $(jobs -p); tmux kill-server; tmux -L work kill-server' EXIT
eventually test -S "$herdr_socket"

write_test true
check "the sessions in both places are probed" exits 0 'unchanged: herdr, tmux' guarded
check "tmux's is the one under /tmp" grep 'the default session at /tmp/tmux-0/default has the same server and 1 pane' "$report"
check "herdr's is the one in the account's home" grep "the default session at $herdr_socket has the same server" "$report"
check "inside a test, they are left alone" exits 0 'none to compare' guarded TRIPLINE_SANDBOX=/tmp

for name in default work; do
  write_test "env -u TMUX_TMPDIR tmux -L $name new-window -d; true" 'layers = { namespaces = false }'
  check "a call to the server '$name' under /tmp is named" exits 120 'live tmux' guarded
  check "and opens no pane" prints 1 tmux -L "$name" display -p '#{session_windows}'
done

# Like zellij, this client connects only to what it finds.
mkdir -p /tmp/zellij-0/1.0
perl -MIO::Socket::UNIX -e '$server = IO::Socket::UNIX->new(Listen => 9, Local => shift); sleep 600' /tmp/zellij-0/1.0/work &
eventually test -S /tmp/zellij-0/1.0/work
write_test 'perl -MIO::Socket::UNIX -e "IO::Socket::UNIX->new(\$_) for glob q(/tmp/zellij-0/*/*)"'
check "a private /tmp does not keep a stray call of zellij from being named" exits 120 'live zellij' guarded

write_test 'env -i PATH="$PATH" tmux -L work new-window -d' "$no_layers"
check "with no layer, a call by name to a server there is refused" exits 120 'live tmux' guarded
write_test 'env -i tmux new-window -d' "$no_layers"
check "and the new pane of a call without PATH is noticed" exits 120 '/tmp/tmux-0/default gained pane' guarded
write_test "rm $herdr_socket" "$no_layers"
check "and so is the loss of herdr's socket" exits 120 "$herdr_socket was stopped" guarded

labs=$home/.local/state/tripline/labs
mkdir -p "$labs/tmux"
cp runner/tests/it/released/0.1.0/labs/tmux/old.json "$labs/tmux"
check "the record of a lab is found where 0.1.0 left it" \
  exits 120 'the default session was stopped' as_developer "$TRIPLINE" lab teardown old
check "and is removed" prints '' find "$labs" -type f
