#!/usr/bin/env bash
# What seatbelt rules out is a note, and the rest is still a finding.
. suites/seatbelt/lib.sh
[ "$(uname)" = Darwin ] || play_sandbox_exec

echo out/ | put .gitignore
echo ': > out/ready; until [ -e out/go ]; do sleep 0.05; done' | put tests/waits.sh
register "${family[@]}"

# during COMMAND...: runs the test, and the command while the test waits.
during() {
  rm -rf "$project/out"
  mkdir "$project/out"
  tested --require-layers seatbelt &
  eventually test -e "$project/out/ready"
  "$@"
  : > "$project/out/go"
  wait $!
}
edit() { echo '# more' >> "$1"; }

check 'a saved file of the home' exits 0 'no call of a test did it' during edit "$home/.claude/settings.json"
check 'a commit in this work tree' exits 0 'no call of a test did it' during git -C "$project" commit -q --allow-empty -m x
check 'a tracked file, which tests can write' exits 120 '.gitignore was changed' during edit "$project/.gitignore"
if [ "$(uname)" != Darwin ]; then
  play_sandbox_exec --ignore file-write
  check 'nothing, if the control got through' exits 120 'settings.json' during edit "$home/.claude/settings.json"
fi
