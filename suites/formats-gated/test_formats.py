"""Reads tripline's files with parsers that are not its own."""

import json
import os
import subprocess
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import pytest

jsonschema = pytest.importorskip("jsonschema")
tomllib = pytest.importorskip("tomllib")

TOP = Path(__file__).parents[2]
MARKUP = "<img src=x onerror=boom()>]]>&amp;\"'"
REGISTRY = """version = 2
family.unit = { tests = "unit-*", parallel = true, timeout = "2s", allow.ports = [1] }
family.gated = { tests = "gated.sh", requires = "no-such-tool" }
lane.all = { families = ["unit", "gated"], portable = false, required = true, shards = 2 }
"""
SCRIPTS = {
    "unit-pass.sh": "echo 'ok - a'; echo 'skip: no jq'",
    "unit-slow.sh": "sleep 600",
    "unit-trips.sh": "echo more >> REAL_HOME/.bashrc",
    f"unit-{MARKUP}.sh": "printf 'not ok - %s\\n\\0\\033]0;x\\a\\377</pre>' \"$0\"",
    "gated.sh": "true",
}


def validator(name):
    schema = json.loads((TOP / f"schemas/{name}.schema.json").read_text())
    kind = jsonschema.validators.validator_for(schema)
    kind.check_schema(schema)
    return kind(schema)


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """A scratch home with the reports of two eventful shards, and of their merge."""
    home = tmp_path_factory.mktemp("home")
    project = home / "app"
    project.mkdir()
    (project / "families.toml").write_text(REGISTRY)
    for name, body in SCRIPTS.items():
        (project / name).write_text(body.replace("REAL_HOME", str(home)))
    for words in [
        "test --lane all-1of2 --json ../1.json",
        "test --lane all-2of2 --json ../2.json",
        "merge ../1.json ../2.json --json ../all.json --junit ../all.xml --html ../all.html",
    ]:
        command = [os.environ["TRIPLINE"], *words.split()]
        ended = subprocess.run(command, cwd=project, env={**os.environ, "HOME": str(home)}, check=False)
    assert ended.returncode == 120
    return home


def test_real_reports_fit_the_schema(home):
    schema = validator("report")
    for name in ["1", "2", "all"]:
        report = json.loads((home / f"{name}.json").read_text())
        schema.validate(report)
    assert {test["status"] for test in report["tests"]} >= {"skip", "timeout", "fail"}
    assert report["findings"] or any(test["findings"] for test in report["tests"])
    report["tests"][0]["status"] = "green"
    assert not schema.is_valid(report)


def test_registries_fit_the_schema():
    schema = validator("registry")
    schema.validate(tomllib.loads((TOP / "families.toml").read_text()))
    schema.validate(tomllib.loads(REGISTRY))
    assert not schema.is_valid(tomllib.loads(REGISTRY.replace("parallel", "paralel")))


def test_text_stays_text_in_junit(home):
    cases = {case.get("name"): case for case in ElementTree.parse(home / "all.xml").iter("testcase")}
    assert cases.keys() >= SCRIPTS.keys()
    assert MARKUP in cases[f"unit-{MARKUP}.sh"].findtext("system-out")


def test_text_stays_text_in_html(home):
    names, text = set(), []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: names.update([tag, *dict(attributes)])
    parser.handle_data = text.append
    parser.feed((home / "all.html").read_text())
    assert "pre" in names
    assert not names & {"img", "script", "src", "onerror"}
    assert f"unit-{MARKUP}.sh" in text
