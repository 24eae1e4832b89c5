"""Tripline's pytest plugin: lists tests, picks the ones to run, and says what ran. Needs pytest 7."""

from __future__ import annotations

import json
import os
import sys
from collections import Counter
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

# The plugin's folder was put first on PYTHONPATH to load it. The tests' own children need not see it.
_, _, _inherited = os.environ.pop("PYTHONPATH", "").partition(os.pathsep)
if _inherited:
    os.environ["PYTHONPATH"] = _inherited


class Tripline:
    def __init__(self, config: pytest.Config) -> None:
        self.config = config
        self.listing: bool = config.getoption("tripline_list")
        self.collected: list[pytest.Item] = []
        self.files: dict[Path, str] = {}
        self.passed = 0
        self.lines: list[str] = []

    @pytest.hookimpl(hookwrapper=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Generator[None, Any, None]:
        outcome = yield
        report = outcome.get_result()
        file = file_of(collector)
        if not self.listing:
            if report.skipped:
                self.note_skip(report)
        elif file is not None and file.path.is_file():
            if is_ignored(file):
                self.files[file.path] = "ignored"
            elif report.failed or (report.skipped and collector is file):
                self.files[file.path] = report.outcome
            else:
                self.files.setdefault(file.path, "passed")

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        self.collected.append(item)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> Generator[None, Any, None]:
        yield
        wanted = [json.loads(text) for text in self.config.getoption("tripline_test")]
        if not wanted:
            return
        places = self.places()
        present = {name_of(item) for item in items}
        names = {name for name, _ in wanted}
        # A parameter's id can differ between processes, as when it holds a path or a time. Its place does not.
        moved = {place for name, place in wanted if name not in present}
        items[:] = [item for item in items if name_of(item) in names or places.get(id(item)) in moved]

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        if not self.listing:
            return
        places, selected = self.places(), {id(item) for item in session.items}
        tests: dict[Path, list[dict[str, object]]] = {path: [] for path in self.files}
        for item in self.collected + [item for item in session.items if id(item) not in places]:
            file = file_of(item)
            test = {"name": name_of(item), "place": places.get(id(item), ""), "selected": id(item) in selected}
            tests.setdefault(file.path if file else item.path, []).append(test)
        for path, found in tests.items():
            listed = {"path": str(path), "outcome": self.files.get(path, "passed"), "tests": found}
            self.lines.append(f"file {json.dumps(listed)}")

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        expected_failure = getattr(report, "wasxfail", None)
        if expected_failure is not None and "[NOTRUN]" in expected_failure:
            self.lines.append(f"skipped xfail without running: {one_line(expected_failure.partition('[NOTRUN]')[2])}")
        elif expected_failure is not None or (report.passed and report.when == "call"):
            self.passed += 1
        elif report.skipped:
            self.note_skip(report)

    @pytest.hookimpl(trylast=True)
    def pytest_unconfigure(self) -> None:
        lines = [*self.lines, f"passed {self.passed}"]
        text = "".join(f"\ntripline-pytest {line}" for line in lines) + "\n"
        if sys.__stdout__ is not None:
            sys.__stdout__.flush()
            sys.__stdout__.buffer.write(text.encode(errors="replace"))
            sys.__stdout__.flush()

    def note_skip(self, report: pytest.CollectReport | pytest.TestReport) -> None:
        reason = report.longrepr[2] if isinstance(report.longrepr, tuple) else str(report.longrepr)
        self.lines.append(f"skipped {one_line(reason).replace('Skipped: ', '', 1)}")

    def places(self) -> dict[int, str]:
        """For each item, its function and which of that function's cases it is."""
        functions = [item.nodeid.partition("[")[0] for item in self.collected]
        total = Counter(functions)
        seen: Counter[str] = Counter()
        places = {}
        for item, function in zip(self.collected, functions):
            seen[function] += 1
            places[id(item)] = f"{function.partition('::')[2]} {seen[function]}/{total[function]}"
        return places


def file_of(node: pytest.Item | pytest.Collector) -> pytest.File | None:
    return next((outer for outer in reversed(node.listchain()) if isinstance(outer, pytest.File)), None)


def name_of(item: pytest.Item) -> str:
    return item.nodeid.partition("::")[2] or item.name


def one_line(text: str) -> str:
    return " ".join(text.split()) or "no reason given"


def is_ignored(file: pytest.File) -> bool:
    """Whether `collect_ignore` or `--ignore` covers the file. pytest does not ask that of a file it is given."""
    root = file.config.rootpath
    paths = [path for path in (file.path, *file.path.parents) if root in path.parents]
    hooks = file.session.gethookproxy(file.path)
    return any(hooks.pytest_ignore_collect(collection_path=path, config=file.config) for path in paths)


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--tripline-list", action="store_true", help="print the collected tests for tripline")
    parser.addoption("--tripline-test", action="append", default=[], help="run only this listed test")


@pytest.hookimpl(hookwrapper=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> Generator[None, Any, None]:
    # Each process would replace pytest-cov's data with that of one test, and fall short of its threshold.
    options = early_config.known_args_namespace
    if hasattr(options, "no_cov"):
        options.no_cov = options.no_cov or not options.cov_append
        options.cov_fail_under = 0
    yield


@pytest.hookimpl(hookwrapper=True)
def pytest_cmdline_main(config: pytest.Config) -> Generator[None, Any, None]:
    if hasattr(config.option, "numprocesses"):
        config.option.numprocesses, config.option.dist = 0, "no"
    yield


def pytest_configure(config: pytest.Config) -> None:
    config.pluginmanager.register(Tripline(config))
