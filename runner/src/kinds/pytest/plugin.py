"""Tripline's pytest plugin: lists tests, picks the ones to run, and says what ran. Needs pytest 7."""

from __future__ import annotations

import json
import os
import sys
from collections import Counter, defaultdict
from collections.abc import Generator, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest
from tripline_cases import (
    FunctionCases,
    count_of,
    function_of,
    identity_of,
    is_placeholder,
    name_of,
)

# These were set to start this process. The tests' own children need not see them.
_, _, _inherited = os.environ.pop("PYTHONPATH", "").partition(os.pathsep)
if _inherited:
    os.environ["PYTHONPATH"] = _inherited
os.environ.pop("PYTHONHASHSEED", None)
if _seed := os.environ.pop("TRIPLINE_PYTEST_SEED", ""):
    os.environ["PYTHONHASHSEED"] = _seed
# Starts each line for tripline, so that no test's output is taken for one.
PREFIX = os.environ.pop("TRIPLINE_PYTEST_PREFIX", "")


class Reporter:
    """Prints its lines when pytest ends."""

    def __init__(self, config: pytest.Config) -> None:
        self.config = config
        self.process = os.getpid()
        self.collected: list[pytest.Item] = []

    def lines(self) -> Iterable[str]:
        raise NotImplementedError

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        self.collected.append(item)

    def with_deselected(self, items: list[pytest.Item]) -> list[pytest.Item]:
        return list({id(item): item for item in self.collected + items}.values())

    @pytest.hookimpl(trylast=True)
    def pytest_unconfigure(self) -> None:
        if sys.__stdout__ is not None and os.getpid() == self.process:
            text = "".join(f"\n{PREFIX}{line}" for line in self.lines()) + "\n"
            sys.__stdout__.flush()
            sys.__stdout__.buffer.write(text.encode(errors="replace"))
            sys.__stdout__.flush()


class Listing(Reporter):
    def __init__(self, config: pytest.Config) -> None:
        super().__init__(config)
        self.files: dict[Path, str] = {}
        self.tests: dict[Path, list[dict[str, object]]] = defaultdict(list)
        self.has_ended = False
        self.has_failed_folder = False
        config.option.maxfail = 0

    @pytest.hookimpl(hookwrapper=True)
    def pytest_ignore_collect(self, collection_path: Path) -> Generator[None, Any, None]:
        outcome = yield
        # A cache such as Cargo's target directory is large, and only a glob that names it finds a test there.
        if os.path.exists(collection_path / "CACHEDIR.TAG"):
            named = (self.config.invocation_params.dir / arg for arg in self.config.args)
            if not any(collection_path in (path, *path.parents) for path in named):
                outcome.force_result(True)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Generator[None, Any, None]:
        outcome = yield
        report = outcome.get_result()
        file = file_of(collector)
        # In pytest 7 a package is a file too.
        self.has_failed_folder |= report.failed and (file is None or isinstance(file, pytest.Package))
        if file is None or not file.path.is_file():
            return
        if is_ignored(file):
            self.files[file.path] = "ignored"
        elif report.failed or (report.skipped and collector is file and self.files.get(file.path) != "failed"):
            self.files[file.path] = report.outcome
        else:
            self.files.setdefault(file.path, "passed")

    @pytest.hookimpl(hookwrapper=True)
    def pytest_collection_modifyitems(self) -> Generator[None, Any, None]:
        outcome = yield
        self.has_ended = outcome.excinfo is None

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        selected = {id(item) for item in session.items}
        items = self.with_deselected(session.items)
        functions = defaultdict(list)
        for item in items:
            functions[path_of(item), function_of(name_of(item))].append(item)
        counts = {key: count_of(cases) for key, cases in functions.items()}
        for item in items:
            path, name = path_of(item), name_of(item)
            identity = identity_of(item, counts[path, function_of(name)])
            self.tests[path].append({"name": name, "identity": identity, "selected": id(item) in selected})

    def lines(self) -> Iterable[str]:
        if not self.has_ended:
            return
        for path in {**self.files, **self.tests}:
            listed = {"path": str(path), "outcome": self.files.get(path, "passed"), "tests": self.tests[path]}
            yield f"file {json.dumps(listed)}"
        if not self.has_failed_folder:
            names = ("python_files", "testpaths", "norecursedirs")
            yield f"collected {json.dumps({name: list(map(str, self.config.getini(name))) for name in names})}"


@dataclass
class Progress:
    """How far one test has come."""

    name: str
    results_due: int = 0
    has_failed: bool = False
    # In any attempt, even one that a plugin then kept from the reports.
    has_stumbled: bool = False
    is_repeated: bool = False
    is_cut_short: bool = False


class Run(Reporter):
    def __init__(self, config: pytest.Config) -> None:
        super().__init__(config)
        self.file = (config.invocation_params.dir / config.getoption("tripline_file")).resolve()
        self.tests: dict[str, Progress] = {}
        self.current: Progress | None = None
        self.phases: Counter[str] = Counter()
        self.missing: list[str] = []
        self.skipped_collectors: list[str] = []
        self.skips: list[str] = []
        self.passed = 0

    @pytest.hookimpl(hookwrapper=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Generator[None, Any, None]:
        outcome = yield
        report = outcome.get_result()
        if not report.skipped:
            return
        path = collector.path.parent if collector.path.name == "__init__.py" else collector.path
        if path.resolve() in (self.file, *self.file.parents):
            self.skipped_collectors.append(collector.nodeid.partition("::")[2])
            self.skips.append(skip_reason(report))

    def own(self, items: list[pytest.Item]) -> list[pytest.Item]:
        """Less those of other files, which come of a path in `addopts` or, in pytest 7, of an `__init__.py`."""
        paths = {path for path in set(map(path_of, items)) if path.resolve() == self.file}
        return [item for item in items if path_of(item) in paths]

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> Generator[None, Any, None]:
        yield
        items[:] = self.own(items)
        wanted = [json.loads(text) for text in self.config.getoption("tripline_test")]
        if not wanted:
            return
        functions = defaultdict(list)
        for item in self.own(self.with_deselected(items)):
            functions[function_of(name_of(item))].append(item)
        cases = {function: FunctionCases(functions[function]) for function in {test[0] for test in wanted}}
        selected, chosen = {id(item) for item in items}, set()
        for function, name, identity in wanted:
            found = selected.intersection(map(id, cases[function].candidates(name, *identity)))
            chosen |= found
            if not found:
                self.missing.append(name or function)
        items[:] = [item for item in items if id(item) in chosen]
        self.expect(items)

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        if not self.config.getoption("tripline_test"):
            self.expect(session.items)
        counts = Counter(function_of(name_of(item)) for item in session.items if not is_placeholder(item))
        listed = map(json.loads, self.config.getoption("tripline_function"))
        self.missing += [function for function, count in listed if counts[function] < count]

    def expect(self, items: list[pytest.Item]) -> None:
        for item in items:
            self.tests.setdefault(item.nodeid, Progress(name_of(item))).results_due += 1

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, Any, None]:
        test = self.current = self.tests.setdefault(item.nodeid, Progress(name_of(item)))
        self.phases.clear()
        outcome = yield
        test.is_cut_short |= outcome.excinfo is not None
        test.is_repeated |= any(count > 1 for count in self.phases.values())
        self.current = None

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_setup(self) -> Generator[None, Any, None]:
        self.phases["setup"] += 1
        yield

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_call(self) -> Generator[None, Any, None]:
        self.phases["call"] += 1
        yield

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> Generator[None, Any, None]:
        outcome = yield
        if self.current and call.excinfo and not outcome.excinfo:
            self.current.has_stumbled |= not outcome.get_result().skipped

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        # A plugin may rewrite a report's id, to show it in its own way.
        test = self.tests.get(report.nodeid) or self.current
        if test is None:
            return
        expected_failure = getattr(report, "wasxfail", None)
        if report.failed:
            test.has_failed = True
        elif str(report.outcome) == "rerun":
            test.has_stumbled = test.is_repeated = True
        elif is_of_subtest(report):
            # Among several tests, a skip stands for a whole one.
            if report.skipped and expected_failure is None and len(self.config.getoption("tripline_test")) == 1:
                self.skips.append(skip_reason(report))
        elif report.when == "teardown":
            pass
        elif expected_failure is not None and "[NOTRUN]" in expected_failure:
            test.results_due -= 1
            self.skips.append(f"xfail without running: {one_line(expected_failure.partition('[NOTRUN]')[2])}")
        elif expected_failure is not None or (report.passed and report.when == "call"):
            test.results_due -= 1
            self.passed += 1
        elif report.skipped:
            test.results_due -= 1
            self.skips.append(skip_reason(report))

    def lines(self) -> Iterable[str]:
        for test in self.tests.values():
            if test.has_failed:
                yield f"failed {one_line(test.name)}"
            elif test.is_cut_short or test.results_due > 0:
                yield f"unfinished {one_line(test.name)}"
            elif test.has_stumbled and test.is_repeated:
                yield f"repeated {one_line(test.name)}"
        for name in self.missing:
            if not any(not outer or name.startswith(f"{outer}::") for outer in self.skipped_collectors):
                yield f"unfinished {one_line(name)}"
        yield from (f"skipped {reason}" for reason in self.skips)
        yield f"passed {self.passed}"


def file_of(node: pytest.Item | pytest.Collector) -> pytest.File | None:
    return next((outer for outer in reversed(node.listchain()) if isinstance(outer, pytest.File)), None)


def path_of(item: pytest.Item) -> Path:
    return (file_of(item) or item).path


def is_of_subtest(report: pytest.TestReport) -> bool:
    return type(report).__name__.lower() == "subtestreport"


def skip_reason(report: pytest.CollectReport | pytest.TestReport) -> str:
    reason = report.longrepr[2] if isinstance(report.longrepr, tuple) else str(report.longrepr)
    return one_line(reason).replace("Skipped: ", "", 1)


def one_line(text: str) -> str:
    return " ".join(text.split()) or "no reason given"


def is_ignored(file: pytest.File) -> bool:
    """Whether `collect_ignore` or `--ignore` covers the file. pytest does not ask that of a file it is given."""
    root = file.config.rootpath
    # Nor does it ask that of `testpaths`, or of the folders on the way to them.
    named = {outer for path in file.config.getini("testpaths") for outer in (root / path / "_").parents}
    paths = [path for path in (file.path, *file.path.parents) if root in path.parents and path not in named]
    hooks = file.session.gethookproxy(file.path)
    return any(hooks.pytest_ignore_collect(collection_path=path, config=file.config) for path in paths)


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--tripline-list", action="store_true", help="print the collected tests for tripline")
    parser.addoption("--tripline-file", help="run only tests of this file")
    parser.addoption("--tripline-test", action="append", default=[], help="run only this listed test")
    parser.addoption("--tripline-function", action="append", default=[], help="expect this many cases of a function")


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
    config.pluginmanager.register(Listing(config) if config.getoption("tripline_list") else Run(config))
