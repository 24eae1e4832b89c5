#!/usr/bin/env bash
# After `enter --install`, a plain pytest is guarded, and keeps its flags, reports, debugger and editor.
. suites/lib/kinds.sh

# Only tripline itself is still told that it runs inside a test.
mkdir "$TMPDIR/bin"
# shellcheck disable=SC2016 # For the wrapper.
printf '#!/bin/sh\nTRIPLINE_SANDBOX=${TRIPLINE_SANDBOX:-%q} exec %q "$@"\n' "$TRIPLINE_SANDBOX" "$TRIPLINE" > "$TMPDIR/bin/tripline"
chmod +x "$TMPDIR/bin/tripline"

# by_hand [NAME=VALUE...] COMMAND...: runs it as from the developer's own shell.
by_hand() {
  as_developer PATH="$TMPDIR/bin:$PATH" TRIPLINE_SANDBOX= "$@"
}

put tests/test_a.py <<PY
import os, pytest
def test_home(): assert os.environ["HOME"] != "$home" and os.environ["OF"] == "plain"
@pytest.mark.live
def test_live(): assert os.environ["OF"] == "live"
PY
put tests/test_b.py <<PY
import os
def test_red():
    answer = 41
    assert answer == 42
def test_escapes(): os.system("echo x > $home/.claude/settings.json")
PY
printf '[pytest]\nmarkers = live\n' | put pytest.ini
register '[family.plain]' 'kind = "pytest"' 'tests = ["tests/test_*.py"]' 'remainder = true' 'env.set.OF = "plain"' \
  '[family.live]' 'kind = "pytest"' 'tests = ["tests/test_*.py"]' 'markers = "live"' 'env.set.OF = "live"'
check 'the lines go into one new file' exits 0 'created tests/conftest.py' by_hand tripline enter --install

check 'a named test gets its family' exits 0 '1 passed' by_hand pytest tests/test_a.py::test_home
check 'so does a marker' exits 0 '1 passed' by_hand pytest -m live
check 'a failure keeps its code' exits 1 'assert 41 == 42' by_hand pytest -k red --junitxml="$home/report.xml"
check 'its report reaches the caller' grep -q test_red "$home/report.xml"
check 'the debugger answers' exits 1 'is 41' by_hand pytest -k red --pdb <<< $'p f"is {answer}"\nc'
check 'an escape exits 120' exits 120 settings.json by_hand pytest -k escapes
python=$(sed -n '1s/^#! *//p' "$(command -v pytest)")
printf 'import os, pytest\nos.chdir("tests")\nraise SystemExit(pytest.main(["-k", "red"]))\n' | put tests/run.py
check 'a launcher may change its folder' exits 1 'assert 41 == 42' by_hand "$python" tests/run.py
check 'under test the lines do nothing' exits 0 '2 passed' by_hand tripline test tests/test_a.py

# VS Code's adapter writes to a named pipe, and reads the chosen tests from a file that it then removes.
mkfifo "$home/run/results"
echo tests/test_a.py::test_live > "$home/run/ids"
put editor.py <<'PY'
import os, sys, pytest
ids = open(os.environ["RUN_TEST_IDS_PIPE"]).read().split()
code = pytest.main(ids)
os.unlink(os.environ["RUN_TEST_IDS_PIPE"])
open(os.environ["TEST_RUN_PIPE"], "w").write(f"code {int(code)}")
PY
cat "$home/run/results" > "$TMPDIR/results" &
check 'an editor can run a test' exits 0 '1 passed' \
  by_hand TEST_RUN_PIPE="$home/run/results" RUN_TEST_IDS_PIPE="$home/run/ids" "$python" editor.py
wait
check 'and hears the result' prints 'code 0' cat "$TMPDIR/results"
