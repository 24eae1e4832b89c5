#!/usr/bin/env bash
# What pytest tells its users reaches them: warnings, xfails and the project's own JUnit file.
. suites/lib/kinds.sh
family=('[family.py]' 'kind = "pytest"' 'tests = ["tests/**/test_*.py"]' 'parallel = true')
secret=s3cret-4Kq9Zx7Wm2abc

# says_nothing_of TEXT COMMAND...: whether the command succeeds without printing that text.
says_nothing_of() {
  "${@:2}" > "$TMPDIR/said" 2>&1 && lacks "$1" "$TMPDIR/said"
}

put tests/test_a.py <<'PY'
import os, warnings, pytest
warnings.warn("at <import>")
def old(): warnings.warn("old <way>", DeprecationWarning)
def test_one(): old(); old()
def test_two(): old()
def test_key(): warnings.warn("key " + os.environ.get("API_TOKEN", ""))
@pytest.mark.xfail(reason="known bug")
def test_xfail(): assert False
@pytest.mark.xfail(reason="fixed by now")
def test_xpass(): pass
PY
printf 'class TestLost:\n    def __init__(self): pass\n    def test_it(self): pass\n' | put tests/test_lost.py
printf '[pytest]\nno_such_key = 1\n' | put pytest.ini
register "${family[@]}"
files=(--junit "$TMPDIR/own.xml" --html "$TMPDIR/page.html")
tested "${files[@]}" --env "API_TOKEN=$secret" 2> "$TMPDIR/summary"
for said in '5 passed (1 xfailed, 1 xpassed)' 'tests/test_a.py:3: DeprecationWarning: old <way> (2 tests)' \
  'at <import> (the listing)' 'no_such_key' "cannot collect test class 'TestLost'"; do
  check "the summary says once: $said" prints 1 grep -cF -- "$said" "$TMPDIR/summary"
done
check 'the JSON has the reason of an xfail' reports '"xfail":{"passed":false,"reason":"knownbug"}'
for file in own.xml page.html; do
  for said in 'old &lt;way&gt;' 'at &lt;import&gt;' 'fixed by now'; do
    check "$file has: $said" grep -qF "$said" "$TMPDIR/$file"
  done
done
for file in summary report.json own.xml page.html; do check "$file has no secret" lacks "$secret" "$TMPDIR/$file"; done
check 'merge keeps the warnings' exits 0 'at <import> (the listing)' as_developer "$TRIPLINE" merge "$report"
check '--disable-warnings hides them' says_nothing_of Warning tested -- --disable-warnings
check 'and so does -p no:warnings' says_nothing_of UserWarning tested -q -- -p no:warnings
check "tripline's own option brings no warning" says_nothing_of cache_dir tested -- -p no:cacheprovider
check '--lf is refused' exits 2 --rerun-failed tested -- --lf
register "${family[@]}" 'per = "file"'
check 'cases count as tests' exits 0 'old <way> (2 tests)' tested
check 'and have their xfails' reports '"xfail":{"passed":true,"reason":"fixedbynow"}'

# cases [FILE]: each element of the project's JUnit file and how it ended, after a check of the suite's counts.
cases() {
  python3 - "$project/${1-report.xml}" <<'PY'
import sys, xml.etree.ElementTree as tree
(suite,) = tree.parse(sys.argv[1]).getroot()
for count, tag in {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}.items():
    assert int(suite.get(count)) == len(list(suite.iter(tag))), count
ends = lambda case: [end.tag for end in case if end.tag in ("failure", "error", "skipped")] or ["passed"]
print(*sorted(f"{case.get('classname')}:{case.get('name')}={ends(case)[0]}" for case in suite.iter("testcase")))
PY
}

start_again
put pytest.ini <<'INI'
[pytest]
addopts = --junitxml=report.xml
junit_suite_name = mine
junit_logging = system-out
INI
put tests/test_a.py <<'PY'
import os, pytest
def test_pass(record_property, record_testsuite_property):
    record_property("ticket", "A<1>")
    record_testsuite_property("build", "7")
    print("printed", os.environ.get("API_TOKEN"))
class TestIt:
    def test_fail(self): assert 1 == 2
@pytest.mark.skip(reason="not today")
def test_skip(): pass
PY
printf 'import os\ndef test_crash(): os._exit(0)\n' | put tests/test_crash.py
printf 'import atexit, os\ndef test_exit(): atexit.register(os._exit, 3)\n' | put tests/test_exit.py
echo 'import no_such_module' | put tests/test_import.py
register "${family[@]}"
listed > /dev/null
check 'a listing writes no file' test ! -e "$project/report.xml"
of_a='tests.test_a.TestIt:test_fail=failure tests.test_a:test_pass=passed tests.test_a:test_skip=skipped'
of_others='tests.test_crash:test_crash=failure tests.test_exit:test_exit=failure'
check 'the file is no litter' exits 100 '1 passed, 4 failed' tested --retries 1 --env "API_TOKEN=$secret"
check 'it has each test once, with its true verdict' prints ":tests.test_import=failure $of_a $of_others" cases
for said in 'testsuite name="mine"' 'name="ticket" value="A&lt;1&gt;"' 'name="build"' 'assert 1 == 2' 'printed '; do
  check "it keeps: $said" grep -qF "$said" "$project/report.xml"
done
check 'and no secret' lacks "$secret" "$project/report.xml"
check 'the next run may replace it' exits 0 '1 passed' tested tests/test_a.py::test_pass
listed > /dev/null
check 'a listing leaves it alone' prints tests.test_a:test_pass=passed cases

echo report.xml >> "$project/.gitignore"
echo 'import os; os._exit(3)' | put conftest.py
register "${family[@]}"
check 'a run in which everything crashes fails' exits 100 '1 failed' tested tests/test_a.py
check 'and leaves no green file' prints :tests.test_a=failure cases
rm "$project/conftest.py" "$project/tests/test_import.py"
register "${family[@]}" 'per = "file"'
check 'files run as one' exits 100 '3 failed' tested
check 'their cases are there, and a file that failed by itself' prints \
  ":tests.test_exit=failure $of_a tests.test_crash:test_crash=failure tests.test_exit:test_exit=passed" cases

start_again
printf 'import time\ndef test_slow(): time.sleep(600)\n' | put tests/test_a.py
echo 'def test_later(): pass' | put tests/test_b.py
register "${family[@]}" 'timeout = "3s"' 'args = ["--junitxml", "out/slow.xml"]'
check 'a test times out' exits 100 '1 timed out' tested -j 1 --fail-fast
check 'neither it nor a cancelled one is green' prints \
  'tests.test_a:test_slow=failure tests.test_b:test_later=error' cases out/slow.xml
printf 'import subprocess\ndef test_leak(): subprocess.Popen(["sleep", "300"])\n' | put tests/test_a.py
echo mine | put kept.xml
register "${family[@]}" 'leaks = "fail"'
check 'a test trips' exits 120 '1 tripped' tested tests/test_a.py -- --junitxml=out/slow.xml
check 'and is not green, though pytest passed it' prints tests.test_a:test_leak=failure cases out/slow.xml

# refuses PATH TEXT: whether a run that asks for that file says why it was not written.
refuses() {
  exits 96 "$2" tested tests/test_b.py -- "--junitxml=$1"
}
echo mine | put out/mine.xml
ln -s "$home/.claude/new.json" "$project/out/link.xml"
check 'a tracked file is refused' refuses kept.xml 'tracked file'
check 'and an older file of the user' refuses out/mine.xml 'was there before the run'
check 'and the real home' refuses "$home/report.xml" 'real home'
check 'and a link to it' refuses out/link.xml 'a link'
printf 'import os\ndef test_it(): os.symlink("%s", "out/late.xml")\n' "$home/.claude/settings.json" |
  put tests/test_b.py
register "${family[@]}"
check 'also one that a test makes' refuses out/late.xml 'a link'
check 'those files are as they were' prints minemine tr -d '\n' < <(cat "$project"/{kept,out/mine}.xml)
check 'and so is the home' prints mine cat "$home"/.claude/*
echo 'def test_later(): pass' | put tests/test_b.py
register "${family[@]}" 'allow.write = ["out/mine.xml"]'
check 'a grant opens the file' exits 0 '1 passed' tested tests/test_b.py -- --junitxml=out/mine.xml
check 'a file in the sandbox gets a note' exits 0 'was not written' tested tests/test_b.py -- '--junitxml=~/a.xml'
printf '[pytest]\naddopts = --junitxml=inner.xml\n' | put tests/inner/pytest.ini
echo 'def test_it(): pass' | put tests/inner/test_c.py
rm "$project/tests/test_a.py"
echo 'def test_it(): pass' | put tests/test_0.py
echo '[pytest]' | put pytest.ini
register "${family[@]}"
check 'so does one that the listing did not know of' exits 0 'only some tests of' tested

# An imitation of the script from pipx.
start_again
printf 'import sys\ndef test_it(): assert sys.flags.dont_write_bytecode\n' | put tests/test_a.py
read -r python _ < <(sed -n '1s/^#! *//p' "$(command -v pytest)")
for flags in -E -BI; do
  { echo "#!$python $flags" && sed 1d "$(command -v pytest)"; } | put bin/pytest
  chmod +x "$project/bin/pytest"
  register "${family[@]}"
  check "a script on PATH with $flags loads the plugin" exits 0 '1 passed' guarded "PATH=$project/bin:$PATH"
done
register "${family[@]}" 'command = ["bin/pytest", "-q"]'
check 'so does one that the family names' exits 0 '1 passed' guarded

# Only the option of xdist matters here.
put fake_xdist.py <<'PY'
def pytest_addoption(parser): parser.addoption("--numprocesses", type=lambda n: n if n == "auto" else int(n))
PY
# drafted_with N: the first registry of a project that asks for N workers.
drafted_with() {
  printf '[pytest]\naddopts = -p no:xdist -p fake_xdist --numprocesses=%s\n' "$1" | put pytest.ini
  rm -f "$project/families.toml"
  as_developer "PATH=$project/bin:$PATH" "$TRIPLINE" init >&2 && grep -o '^.*parallel = true' "$project/families.toml"
}
sed -i '1a import sys; sys.path.insert(0, ".")' "$project/bin/pytest"
check 'init makes a project with xdist parallel' prints 'parallel = true' drafted_with auto
check 'but not one that switches it off' prints '# parallel = true' drafted_with 0
