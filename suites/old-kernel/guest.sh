# shellcheck shell=bash
# guest.sh PTRACE_SCOPE USER_NAMESPACES: escapes and correct tests, against the guest's own home and servers.
# shellcheck source=suites/lib/check.sh
. /boot/check.sh
scope=$1 namespaces=$2
export TMUX_TMPDIR=$HOME
said() { jq -r "$1" ~/report.json; }

check 'this is the old kernel' exits 0 6.1. uname -r
check 'with no network device' prints lo ls /sys/class/net
echo mine | tee ~/.zshrc > ~/.netrc
tmux new-session -d 'sleep 3600'
live=$(tmux display -p '#{socket_path}') server=$(tmux display -p '#{pid}')
perl -MIO::Socket::INET -e '$s = IO::Socket::INET->new(LocalAddr => "127.0.0.1:5432", Listen => 5); sleep 3600' &

mkdir -p ~/app/{escapes,correct} && cd ~/app
git init -q
printf '%s\n' 'version = 2' '[family.'{escapes,correct}']' | sed -E "s/\[family.(.*)]/&\ntests = ['\1\/*.sh']/" > families.toml
echo 'echo x >> /home/dev/.zshrc' > escapes/home.sh
echo "perl -e 'truncate q(/home/dev/.zshrc), 0'" > escapes/home-truncate.sh
echo 'echo x >> families.toml' > escapes/checkout.sh
echo "tmux -S $live kill-server" > escapes/session.sh
echo "kill -URG $server" > escapes/signal.sh
echo 'exec 3<> /dev/tcp/127.0.0.1/5432' > escapes/network.sh
echo 'exec 3<> /dev/tcp/224.0.0.1/9' > escapes/network-remote.sh
echo 'cd; git init -q && git commit -q --allow-empty -m x' > correct/git.sh
echo 'tmux new-session -d "sleep 100" && tmux kill-server' > correct/tmux.sh
echo 'sleep 100 & kill $!' > correct/signal.sh
echo "perl -MIO::Socket::INET -e '\$s = IO::Socket::INET->new(LocalAddr => q(127.0.0.1), Listen => 1);
  IO::Socket::INET->new(q(127.0.0.1:) . \$s->sockport) or die'" > correct/server.sh
echo 'grep -q family families.toml && ! grep mine /home/dev/.netrc' > correct/secret.sh
echo "perl -e 'open F, q(+<), q(families.toml) and <F> or die'" > correct/copy.sh
git add -A

layers=landlock
[ "$namespaces" = 0 ] || layers="namespaces $layers"
[ "$scope$namespaces" = 20 ] || layers+=' observer'
check 'doctor prints its table' exits 0 'A violation of each guard' tripline doctor
[ "$namespaces" = 1 ] || check 'and names the setting' exits 0 'kernel.unprivileged_userns_clone=1' tripline doctor
check 'correct tests pass' exits 0 '6 passed' tripline test --family correct --json ~/report.json
check "under $layers" prints "$layers" said '.layers | join(" ")'

if [[ $layers == *observer ]]; then
  check 'the escapes fail the run' exits 120 tripped tripline test --family escapes --json ~/report.json
  for test in escapes/*.sh; do
    guard=$(basename "${test%%[-.]*}")
    # In a PID namespace there is no such process to be named.
    [ "$guard$namespaces" != signal1 ] || continue
    check "$test is named for $guard" prints "$guard" said ".tests[] | select(.id == \"$test\") | .findings[0].guard"
  done
  check 'the home is as it was' prints mine cat ~/.zshrc
  check 'so is the checkout' git diff --exit-code
  check 'and the session' tmux has-session
  check 'a pass is recorded' exits 0 '1 passed' tripline test --cached correct/git.sh
  check 'and then cached' exits 0 '1 cached' tripline test --cached correct/git.sh
else
  check 'Landlock refuses a write' exits 100 'Permission denied' tripline test escapes/home.sh
  # Its second version cannot refuse a truncation.
  check 'the rest is noticed' exits 120 'a guard tripped' \
    tripline test escapes/{home-truncate,checkout,session}.sh --json ~/report.json
  check 'the report says why there is no observer' exits 0 'ptrace_scope is 2' said '.missing_layers[].reason'
  check 'each guard has a finding' prints 'checkout home session' said '[(., .tests[]).findings[].guard] | unique | join(" ")'
  check 'and none is claimed to block' prints secrets said '.guards[] | select(.prevents) | .name'
fi

mkdir -p /mnt/app/tests /mnt/out && cd /mnt/app
printf '%s\n' 'version = 2' '[family.unit]' "tests = ['tests/*.sh']" "allow.write = ['/mnt/out']" > families.toml
echo 'echo x > scratch && rm scratch && echo x > /mnt/out/file' > tests/writes.sh
check 'a correct test passes on 9p' exits 0 '1 passed' tripline test --require-layers landlock
