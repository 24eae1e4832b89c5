#!/usr/bin/env bash
# The ssh example of docs/guides/ci.md, for real: GNU parallel runs lanes on two sshd servers, and `merge` joins them.
. suites/docs/page.sh

PATH=$PATH:/usr/sbin
if ! sshd=$(command -v sshd); then
  echo "skip: sshd not found; install OpenSSH's server"
  exit 0
fi

scratch=$(mktemp -d)
servers=()
stop_servers() {
  for pid in ${servers[@]+"${servers[@]}"}; do
    kill "$pid" 2> /dev/null || true
    wait "$pid" || true
  done
}
trap stop_servers EXIT

# As root, sshd needs a folder that only its system service creates. Make one that no other process sees.
launcher=(env)
if [ "$(id -u)" = 0 ] && [ ! -d /run/sshd ]; then
  launcher=(unshare --mount sh -c 'mount -n -t tmpfs -o mode=755 tmpfs /run && mkdir /run/sshd && exec "$@"' sh)
  if ! "${launcher[@]}" true; then
    echo "skip: as root, sshd needs /run/sshd; create it"
    exit 0
  fi
fi

# listen MACHINE PORT: succeeds once our own server has the port, so that no client can reach someone else's.
listen() {
  local log=$scratch/$1/sshd-$2.log pid
  "${launcher[@]}" "$sshd" -D -e -f "$scratch/$1/sshd_config" -p "$2" < /dev/null > "$log" 2>&1 &
  pid=$!
  servers+=("$pid")
  until grep -qs "Server listening on 127.0.0.1 port $2" "$log"; do
    if ! kill -0 "$pid" 2> /dev/null; then
      unset "servers[${#servers[@]}-1]"
      cat "$log" >&2
      return 1
    fi
    sleep 0.05
  done
}

# start_machine NAME: a home with a clone of the project, and a server whose sessions live there.
start_machine() {
  local home=$scratch/$1 port
  mkdir -p "$home/tmp"
  git clone -q "$scratch/app" "$home/app"
  ssh-keygen -q -t ed25519 -N '' -C "$1" -f "$home/host_key"
  # sshd takes a session's home from the account database: HOME, the directory and every file that it reads are ours.
  cat > "$home/sshd_config" << CONFIG
ListenAddress 127.0.0.1
HostKey "$home/host_key"
PidFile none
AuthorizedKeysFile "$scratch/client_key.pub"
AuthenticationMethods publickey
UsePAM no
StrictModes no
PermitUserRC no
DisableForwarding yes
SetEnv "HOME=$home" "TMPDIR=$home/tmp" "TMUX_TMPDIR=$home/tmp" "TRIPLINE_SANDBOX=$home" "PATH=$PATH"
ForceCommand cd && exec /bin/sh -c "\$SSH_ORIGINAL_COMMAND"
CONFIG
  for _ in 1 2 3 4 5; do
    port=$((20000 + RANDOM % 12000))
    listen "$1" "$port" || continue
    echo "$1 $(cat "$home/host_key.pub")" >> "$scratch/known_hosts"
    printf 'Host %s\n  Port %s\n  HostKeyAlias %s\n' "$1" "$port" "$1" >> "$scratch/ssh_config"
    return
  done
  return 1
}

put_tripline_on_path "$scratch/bin"
make_example_project "$scratch/app"
example=$(examples sh 'GNU parallel over ssh')
ssh-keygen -q -t ed25519 -N '' -C client -f "$scratch/client_key"
# With -F, ssh reads no other configuration. A name that is not one of the two machines reaches nothing.
cat > "$scratch/ssh_config" << CONFIG
HostName 127.0.0.1
BatchMode yes
IdentityFile "$scratch/client_key"
IdentitiesOnly yes
IdentityAgent none
UserKnownHostsFile "$scratch/known_hosts"
GlobalKnownHostsFile /dev/null
StrictHostKeyChecking yes
UpdateHostKeys no
Host * !build1 !build2
  ProxyCommand false
CONFIG
export PARALLEL_SSH="ssh -F $scratch/ssh_config"
start_machine build1
start_machine build2
cd "$scratch/app"

run_example() { bash -ec "$example"; }
ran_a_test() { [ -s "$scratch/$1/app/reports/ran" ]; }
each_test_ran_once() { [ "$(sort "$scratch"/build?/app/reports/ran)" = "$(git ls-files tests | sort)" ]; }
merged_every_test() { [ "$(grep -c '"status": "pass"' reports/all.json)" -eq "$(git ls-files tests | wc -l)" ]; }
# shellcheck disable=SC2016 # The other side expands them.
has_own_home() { [ "$(ssh -F "$scratch/ssh_config" "$1" 'echo "$HOME $PWD"')" = "$scratch/$1 $scratch/$1" ]; }

echo 1..9
check "a session lives in its machine's scratch home" has_own_home build1
check "the lanes pass over ssh, and merge" run_example
check "the first machine ran tests" ran_a_test build1
check "the second machine ran tests" ran_a_test build2
check "between them, each test ran once" each_test_ran_once
check "the merged report holds every test" merged_every_test
check "a lost shard is refused" exits 96 portable-parallel-2of2 tripline merge reports/1/*1of2/stdout

for machine in build1 build2; do
  echo 'echo broke-over-there; exit 1' >> "$scratch/$machine/app/tests/unit-a.test.sh"
done
check "a failure on another machine fails the merge" exits 100 tests/unit-a.test.sh run_example
git -C "$scratch/build2/app" commit -qam 'Move on'
check "a machine on another commit is refused" exits 96 'different commits' run_example
