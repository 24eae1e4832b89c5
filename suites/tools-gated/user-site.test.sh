#!/usr/bin/env bash
# shellcheck disable=SC2016 # The test expands them.
# What `pip install --user` has installed can be imported, and a test's own installs stay in its sandbox.
. suites/lib/developer.sh
unset PYTHONUSERBASE VIRTUAL_ENV
site=$(as_developer python3 -c 'import site; print(site.getusersitepackages())')
mkdir -p "$site" "$home/editable"
touch "$site/mine.py" "$home/editable/linked.py"
echo "$home/editable" > "$site/linked.pth"

write_test 'python3 -c "import mine, linked" && [[ $(python3 -m site --user-site) = $HOME/* ]]'
check "the user's packages are there, in a site of the sandbox's own" exits 0 '1 passed' guarded
