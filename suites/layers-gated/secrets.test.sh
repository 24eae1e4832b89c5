#!/usr/bin/env bash
# shellcheck disable=SC2016,SC2088 # The tests and tripline expand them.
# A developer's secrets are hidden by each layer that can, and opened by the lines that tripline gives.
# Not in a temp folder, where Landlock alone could not hide them.
developer_home=/run/dev
lay_out() {
  # A second name for the home, beside it.
  mkdir /run/dev /run/twin
  mount --bind /run/dev /run/twin
}
. suites/lib/desktop.sh

mkdir -p "$home"/{.ssh/deep,.kube,.docker,dotfiles/keys,.myapp,.cache/myapp} /run/moved
for file in .ssh/id .kube/{config,other} .docker/config.json dotfiles/{key,keys/a} .myapp/token ../moved/auth.json; do
  echo s3cret > "$home/$file"
done
ln -s ../dotfiles/key "$home/.ssh/linked"
ln -s ../../dotfiles/keys "$home/.ssh/deep/keys"
ln -s /etc/os-release "$home/.ssh/public"
echo model > "$home/.cache/myapp/weights"
# with LAYERS_OFF [NAME=VALUE...]
with() { as_developer "${@:2}" "$TRIPLINE" test --json "$report" ${1:+--without-layers "$1"}; }
claims() { jq -e ".guards[] | select(.name == \"secrets\") | $1" "$report"; }

hidden="! cat $home/{.ssh/id,.ssh/linked,.ssh/deep/keys/a,dotfiles/key,.kube/config,.docker/config.json,.myapp/token} /run/moved/* |
  grep s3cret && grep ID /etc/os-release && grep model $home/.cache/myapp/weights && echo new > \$TMPDIR/new && grep new \$TMPDIR/new"
write_test "$hidden" '[protect]' 'secrets = ["~/.myapp/tok*"]'
for off in '' landlock,observer namespaces,observer namespaces namespaces,landlock; do
  check "they are hidden without: $off" exits 0 '1 passed' with "$off" CODEX_HOME=/run/moved
  check "and the report says so" claims '.prevents and .control == "fired"'
done
for off in namespaces landlock namespaces,landlock; do
  check "without $off, the control notices a layer that hides nothing" exits 120 'SILENT: secrets' with $off TRIPLINE_BLIND=secrets
done

write_test "read -r key <> $home/.ssh/id; echo \"read \$key\"; false"
check "opening one to write too gives no copy of it" exits 120 '.ssh/id' with namespaces
check "and the test has not read it" lacks 'read s3cret' "$report"
write_test "rm -f $home/.ssh/id"
check "removing one behind its mask is a finding" exits 120 'remove ~/.ssh/id' guarded

write_test "grep s3cret $home/.kube/config && ! grep s3cret $home/.kube/other $home/.ssh/id" 'allow.read = ["~/.kube/config"]'
for off in '' namespaces; do
  check "allow.read opens one file of a folder without: $off" exits 0 'limited: secrets (opened in part' with "$off"
done
write_test "cat $home/.kube/config"
check "a failure that names one gets the line" exits 100 'read = ["~/.kube"]' with namespaces

echo KEY=s3cret > "$home/.env"
write_test 'set -e; said=$(cat ../.env); [ -z "$said" ]'
for off in '' namespaces; do
  check "a .env above the checkout is empty without: $off" exits 0 '1 passed' with "$off"
done
rm "$home/.env"

mkdir "$project/out"
echo s3cret > "$project/out/token"
write_test '! grep s3cret out/token && echo new > out/new && grep new out/new' '[protect]' 'secrets = ["out/token"]'
check "one in a writable folder is hidden with the observer's help" exits 0 '1 passed' with namespaces
check "and Landlock alone does not claim to hide it" exits 100 'Landlock alone cannot' with namespaces,observer

diagnosis() { as_developer "$TRIPLINE" diagnose tests/subject.sh; }
write_test "grep -q s3cret $home/.kube/config"
check "diagnose names the secret" exits 0 'allow = { read = ["~/.kube"] }' diagnosis
write_test "grep -q s3cret $home/.kube/config" 'network = "host"'
check "but opens none to a test that can reach any host" exits 0 'Untried: your secrets' diagnosis
write_test 'grep -q model ~/.cache/myapp/weights'
check "diagnose names the folder" exits 0 'share = ["~/.cache/myapp"]' diagnosis
write_test 'grep -q model ~/.cache/myapp/weights && mkdir -p ~/.myapp && echo new > ~/.myapp/new'
check "also beside one that the test writes to" exits 0 'share = ["~/.cache/myapp"]' diagnosis
write_test 'grep -q s3cret ~/.docker/config.json'
check "or both" exits 0 'with your ~/.docker, ~/.docker/config.json' diagnosis
write_test 'grep -q s3cret ~/.docker/config.json' 'share = ["~/.docker"]' 'allow.read = ["~/.docker/config.json"]'
check "and its lines cure the test" exits 0 '1 passed' guarded

mkdir "$home/beside"
echo s3cret > "$home/beside/key"
write_test "! grep s3cret $home/beside/key" '[protect]' 'secrets = ["../beside/key"]'
touch "$project/stray"
# pushing [-- FLAG...]
pushing() {
  as_developer bash -c 'git init -q --bare ~/remote && "$0" hook install "$@" && git push ~/remote HEAD:refs/heads/main' \
    "$TRIPLINE" "$@"
}
check "the hook's own checkout hides what lies around the work tree" exits 0 'a checkout of its own' pushing
echo node_modules >> "$project/.git/info/exclude"
mkdir -p "$project/node_modules/a"
echo old > "$project/node_modules/a/index.js"
write_test 'echo new > node_modules/a/index.js'
check "and with no layer, it notices a change of what it was lent" exits 1 'index.js was changed' \
  pushing -- --without-layers namespaces,landlock,observer
