"""pytest-cov across processes. Each process's data goes to tripline as a part, and one last process sums them up."""

from __future__ import annotations

import argparse
import base64
import contextlib
import json
import os
import shutil
import sys
import zlib
from collections.abc import Callable, Generator
from pathlib import Path
from typing import Any

import pytest
from tripline_cases import SANDBOX

DATA_FILE = Path(SANDBOX, "coverage", ".coverage")


def is_asked_for(options: argparse.Namespace) -> bool:
    return bool(getattr(options, "cov_source", None)) and not options.no_cov


def keep_data_in_sandbox() -> None:
    """There it meets no other test's, and none of an earlier run."""
    DATA_FILE.parent.mkdir(exist_ok=True)
    os.environ["COVERAGE_FILE"] = str(DATA_FILE)


def controller_of(config: pytest.Config) -> Any:
    """A process that runs few tests or none need not import all that is measured."""
    controller = vars(config.pluginmanager.get_plugin("_cov"))["cov_controller"]
    quiet = [*controller.cov.get_option("run:disable_warnings"), "module-not-imported", "no-data-collected"]
    controller.cov.set_option("run:disable_warnings", quiet)
    return controller


def adopt(config: pytest.Config) -> None:
    """For a fork, in which pytest-cov before version 7 would start a second collector."""
    if plugin := config.pluginmanager.get_plugin("_cov"):
        vars(plugin)["pid"] = os.getpid()


class Part:
    def __init__(self, record: Callable[[str, object], None]) -> None:
        self.record = record
        keep_data_in_sandbox()

    @pytest.hookimpl(trylast=True)
    def pytest_sessionstart(self, session: pytest.Session) -> None:
        controller_of(session.config)
        # Even with no report to write, it would read every source file for a total.
        vars(session.config.pluginmanager.get_plugin("_cov"))["_should_report"] = lambda: False

    def pytest_runtest_teardown(self, item: pytest.Item) -> None:
        """The data comes only at the end of the process, but every test must be known to have had a share in it."""
        self.record("coverage", {"configuration": str(item.config.inipath), "line": ""})

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        data = DATA_FILE.read_bytes() if DATA_FILE.exists() else b""
        line = base64.b64encode(zlib.compress(data, 1)).decode()
        self.record("coverage", {"configuration": str(session.config.inipath), "line": line})


class Sum:
    """Runs no test, so that pytest-cov writes its reports, and applies its floor, as after a whole run."""

    def __init__(self, options: argparse.Namespace, parts: list[str], is_whole: bool, prefix: str) -> None:
        import coverage

        self.parts, self.prefix = parts, prefix
        setting: Callable[[str], Any] = coverage.Coverage(config_file=options.cov_config).get_option
        self.data_file = Path(str(setting("run:data_file"))).absolute()
        # A floor that cannot apply to these tests alone goes to tripline, with the figures to hold it against.
        self.floor = 0.0
        if not is_whole:
            self.floor = setting("report:fail_under") if options.cov_fail_under is None else options.cov_fail_under
            options.cov_fail_under = 0
        precision = getattr(options, "cov_precision", None)
        self.precision = setting("report:precision") if precision is None else precision
        keep_data_in_sandbox()
        if options.cov_append:
            with contextlib.suppress(FileNotFoundError):
                shutil.copy(self.data_file, DATA_FILE)

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self, session: pytest.Session) -> bool:
        import coverage

        controller_of(session.config)
        # With no file, but with the hooks on which the closing ones may count.
        session.perform_collect([])
        reporter = session.config.pluginmanager.get_plugin("terminalreporter")
        if reporter:
            vars(reporter)["summary_stats"] = lambda: None
        # Named as the data of a process that pytest-cov has started, which it combines.
        total, one = coverage.CoverageData(f"{DATA_FILE}.parts"), Path(SANDBOX, "part")
        for path in self.parts:
            with open(path, "rb") as lines:
                for line in filter(bytes.strip, lines):
                    one.write_bytes(zlib.decompress(base64.b64decode(line)))
                    part = coverage.CoverageData(str(one))
                    part.read()
                    total.update(part)
                    part.erase()
        return True

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session, exitstatus: int) -> Generator[None, Any, None]:
        yield
        # A hook that forgives an empty session would forgive a missed floor with it.
        session.exitstatus = exitstatus
        self.data_file.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(DATA_FILE, self.data_file)
        if self.floor and sys.__stdout__ is not None:
            figures = {"floor": self.floor, "precision": self.precision, "files": missing_by_file(session.config)}
            print(f"\n{self.prefix}figures {json.dumps(figures)}", file=sys.__stdout__, flush=True)


def missing_by_file(config: pytest.Config) -> dict[str, object]:
    import coverage

    report = Path(SANDBOX, "coverage.json")
    measured = controller_of(config).cov
    if not measured.get_data().measured_files():
        return {}
    try:
        measured.json_report(outfile=str(report), ignore_errors=True)
    except coverage.exceptions.NoDataError:
        return {}
    files: dict[str, object] = {}
    for name, file in json.loads(report.read_bytes())["files"].items():
        total = file["summary"]["num_statements"] + file["summary"].get("num_branches", 0)
        branches = [f"{start}>{end}" for start, end in file.get("missing_branches", [])]
        # An installed package may lie elsewhere on each machine.
        name = name.rpartition("/site-packages/")[2]
        files[name] = {"total": total, "missing": [*map(str, file["missing_lines"]), *branches]}
    return files
