#!/usr/bin/env bash
# `init` takes what pytest collects, and `--check-coverage` compares with that.
. suites/lib/kinds.sh

tripline() {
  as_developer "$TRIPLINE" "$@"
}

collected() {
  as_developer PYTHONDONTWRITEBYTECODE=1 pytest --collect-only -q -p no:cacheprovider | grep :: | LC_ALL=C sort
}

put pytest.ini <<'INI'
[pytest]
addopts = --doctest-modules --doctest-glob=*.md
testpaths = src checks README.md more/samples
python_files = check_*.py
norecursedirs = samples
INI
example=$'>>> 1 + 2\n3'
echo "$example" | put README.md
printf '"""\n%s\n"""\n' "$example" | put src/calc/__init__.py
printf '"""\n%s\n"""\ndef test_connection(host): pass\n' "$example" | put src/calc/net.py
echo 'import os; os.system("tmux -V") if False else None' | put src/calc/plain.py
echo 'collect_ignore = ["check_old.py"]' | put checks/conftest.py
for file in checks/check_a checks/fixtures/check_b checks/samples/check_c checks/check_old other/check_d more/samples/check_e; do
  echo 'def test_a(): pass' | put "$file.py"
done
register
rm "$project/families.toml"

check 'init says what it leaves out' exits 0 'checks/check_old.py, checks/samples/check_c.py, other/check_d.py' tripline init
check "it lists pytest's own ids" prints "$(collected)" listed
check 'they pass' exits 0 '6 passed' guarded
check 'the coverage is whole' exits 0 'coverage ok: 6 tests' tripline test --check-coverage
git -C "$project" commit -qam 'Take the first registry'
printf '"""\n%s\n"""\n' "$example" | put src/calc/plain.py
check 'a new doctest needs no new glob' prints "$(collected)" listed
check 'a change to a module with doctests selects the other tests' exits 0 checks/check_a.py listed --changed --base HEAD
rm "$project/families.toml"
echo true | put tests/cli.test.sh
tripline init
git -C "$project" add -A
git -C "$project" commit -qm 'Take a script too'
echo >> "$project/src/calc/net.py"
check 'those of other kinds too' exits 0 tests/cli.test.sh listed --changed --base HEAD

checks=('[family.py]' 'kind = "pytest"' 'tests = ["{checks,more}/**/check_[abe].py"]')
register "${checks[@]}"
check 'dropped doctests are gaps' exits 96 'src/calc/net.py is in no family' tripline test --check-coverage
register "${checks[@]}" 'exclude = ["src/**", "README.md"]'
check 'excluded ones are named' exits 0 'left out: README.md, src/calc/__init__.py' tripline test --check-coverage
register "${checks[@]}" 'exclude = ["src/**", "README.md"]' 'args = ["-k", "not check_b"]'
check 'a test that args drop is a gap' exits 96 'check_b.py::test_a is in no family' tripline test --check-coverage

echo 'import no_such_module' | put checks/samples/conftest.py
printf '[pytest]\npython_files = check_*.py\n' | put pytest.ini
register "${checks[@]}"
check 'a collection that fails approves nothing' exits 96 'pytest cannot collect' tripline test --check-coverage
rm "$project/families.toml"
check 'init then goes by names, and says so' exits 0 'could not collect here' tripline init
check 'with fixtures too' exits 0 checks/fixtures/check_b.py listed

rm "$project/families.toml" "$project/checks/samples/conftest.py"
printf 'open("%s", "a").write("x")\n' "$home/.claude/settings.json" | put checks/check_a.py
check "init's collection is guarded" exits 120 settings.json tripline init
check 'and its registry is there to edit' test -s "$project/families.toml"

mkdir -p "$project/.venv/bin" "$project/build/env/bin"
ln -s "$(command -v false)" "$project/.venv/bin/python"
ln -s "$(command -v python3)" "$(command -v pytest)" "$project/build/env/bin/"
mv "$project/build/env/bin/"python{3,}
echo 'def test_a(): pass' | put checks/check_a.py
# shellcheck disable=SC2016 # Tripline expands it.
register '[family.py]' 'kind = "pytest"' 'tests = "checks/check_a.py"' 'env.set.VIRTUAL_ENV = "${PWD}/build/env"'
check "the registry's virtualenv comes before .venv" exits 0 '1 passed' tested checks/check_a.py

rm -r "$project"/{families.toml,.venv,pytest.ini,checks,more,other}
echo 'def test_a(): pass' | put tests/test_a.py
echo 'def test_b(): assert False' | put lib/dep/tests/test_b.py
git init -q "$project/lib/dep"
check "a submodule's tests are named" exits 0 'lib/dep/tests/test_b.py: in a submodule' tripline init
check 'and do not run' exits 0 'passed' tested
