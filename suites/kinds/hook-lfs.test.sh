#!/usr/bin/env bash
# Beside the real Git LFS, a push is tested and uploads its objects, whichever hook was installed first.
. suites/lib/hook.sh

uploaded() {
  find "$home/remote/lfs/objects" -type f | grep -c .
}

echo 'grep -qx good state' | put tests/a.sh
echo good | put state
register '[family.unit]' 'tests = ["tests/*.sh"]'
install_hook
in_project "git remote set-url origin 'file://$home/remote'"
in_project 'git lfs install --skip-repo; git lfs track "*.bin"; git add -A' > /dev/null
in_project 'echo 1 > a.bin; git add a.bin'
check 'a push that would lack its objects stops' exits 1 'git lfs update --force' push state good good

in_project 'git lfs update --force' > /dev/null
as_developer "$TRIPLINE" hook install --command "$(printf %q "$TRIPLINE")" > /dev/null
check 'with both hooks, a broken commit stops' exits 1 '1 failed' push state bad bad
check 'a good one is pushed' exits 0 '1 passed' push state good good
check 'with its objects' prints 1 uploaded
