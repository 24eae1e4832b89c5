#!/usr/bin/env bash
# `test --against` on a pytest project that is installed as editable.
. suites/lib/kinds.sh

echo .venv | put .gitignore
echo __pycache__ >> "$project/.gitignore"
printf 'def add(a, b):\n    return 0\n' | put src/calc/__init__.py
put tests/test_a.py << 'PY'
import calc

def test_old():
    assert calc.add(0, 0) == 0

def test_red(tmp_path):
    assert object() == tmp_path

def test_worse():
    assert calc.add(1, 1) == 5
PY
register '[family.python]' 'kind = "pytest"' 'tests = ["tests/test_*.py"]'
read -ra python <<< "$(head -n 1 "$(command -v pytest)" | cut -c 3-)"
"${python[@]}" -m venv --without-pip "$project/.venv"
site=$(echo "$project"/.venv/lib/*/site-packages)
"${python[@]}" -c 'import os, pytest; print(os.path.dirname(pytest.__path__[0]))' > "$site/pytest.pth"
echo "$project/src" > "$site/calc.pth"
printf '#!%s/bin/python\nimport pytest\nraise SystemExit(pytest.main())\n' "$project/.venv" > "$project/.venv/bin/pytest"
chmod +x "$project/.venv/bin/pytest"

printf 'NEW = 1\n\ndef add(a, b):\n    return a + b\n' | put src/calc/__init__.py
printf '\ndef test_adds():\n    assert calc.add(1, 2) == 3\n\ndef test_weak():\n    pass\n' >> "$project/tests/test_a.py"
printf 'from calc import NEW\n\ndef test_new():\n    assert NEW\n' | put tests/test_b.py

check "each test gets its own outcome" prints "broken tests/test_a.py::test_worse failed-before tests/test_a.py::test_red \
fixed tests/test_a.py::test_adds passes-on-base tests/test_a.py::test_weak unknown tests/test_b.py::test_new" compared

put tests/test_c.py << 'PY'
import calc

def test_spoils():
    calc.spoilt = calc.add(1, 2) != 3
    assert not calc.spoilt

def test_after():
    assert not hasattr(calc, "spoilt") or not calc.spoilt
PY
check "a test is not fixed for another's failure" \
  prints "fixed tests/test_c.py::test_spoils passes-on-base tests/test_c.py::test_after" compared tests/test_c.py

echo 'per = "file"' >> "$project/families.toml"
check "a case of a file can be chosen" prints "fixed tests/test_a.py::test_adds" compared -k adds
git -C "$project" commit -qm 'Run each file whole' families.toml
check "an old failure of a case is known" exits 0 "1 failed-before" tested --against HEAD --allow-no-layer -k 'red or adds'
check "and hides no new one" exits 100 "test_worse fails with" tested --against HEAD --allow-no-layer
