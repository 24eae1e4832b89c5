"""Prints the tests that pytest collects."""

from __future__ import annotations

import json
import os
import shlex
import sys
from collections import defaultdict
from collections.abc import Callable, Generator, Iterable
from pathlib import Path
from typing import Any

import pytest
from tripline_cases import count_of, function_of, identity_of, name_of
from tripline_lines import Lines
from tripline_nodes import Collector, file_of, path_of


class Listing(Collector):
    def __init__(self, config: pytest.Config, prefix: str, after_printing: Callable[[], None]) -> None:
        super().__init__(config)
        self.after_printing = after_printing
        self.prefix = prefix
        self.process = os.getpid()
        self.files: dict[Path, str] = {}
        self.tests: dict[Path, list[dict[str, object]]] = defaultdict(list)
        self.ignored_lookalikes: list[str] = []
        self.has_ended = False
        self.has_failed_folder = False
        self.has_printed = False
        self.most_failures = 0

    def pytest_sessionstart(self) -> None:
        self.most_failures, self.config.option.maxfail = self.config.option.maxfail, 0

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
        if is_ignored(file.session, file.path):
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
        folder = self.config.invocation_params.dir
        # If `addopts` names paths, pytest looks nowhere else.
        named = {folder / word for word in self.config.getini("addopts") if word in self.config.args}
        for name in self.config.getoption("tripline_lookalike") or []:
            file = folder / name
            if (named and named.isdisjoint([file, *file.parents])) or is_ignored(session, file):
                self.ignored_lookalikes.append(name)
        self.config.option.maxfail = self.most_failures
        positions = {id(item): position for position, item in enumerate(session.items)}
        items = self.with_deselected(session.items)
        functions = defaultdict(list)
        for item in items:
            functions[path_of(item), function_of(name_of(item))].append(item)
        counts = {key: count_of(cases) for key, cases in functions.items()}
        lines = Lines() if self.config.getoption("tripline_lines") else None
        for item in items:
            path, name = path_of(item), name_of(item)
            identity = identity_of(item, counts[path, function_of(name)])
            order = {"position": positions.get(id(item), 0), "groups": xdist_groups(item)}
            test = {"name": name, "identity": identity, "selected": id(item) in positions, **order}
            self.tests[path].append({**test, "lines": lines.of(item)} if lines else test)

    def lines(self) -> Iterable[str]:
        if not self.has_ended:
            return
        filters = filters_of(self.config)
        for path in {**self.files, **self.tests}:
            listed = {"path": str(path), "outcome": self.files.get(path, "passed"), "tests": self.tests[path]}
            yield f"file {json.dumps({**listed, 'filters': filters})}"
        yield f"ignored {json.dumps(self.ignored_lookalikes)}"
        if not self.has_failed_folder:
            names = ("python_files", "testpaths", "norecursedirs")
            yield f"collected {json.dumps({name: list(map(str, self.config.getini(name))) for name in names})}"

    @pytest.hookimpl(trylast=True)
    def pytest_unconfigure(self) -> None:
        self.print_once()

    def finish_early(self) -> bool:
        self.print_once()
        return "ignored" not in self.files.values()

    def print_once(self) -> None:
        if sys.__stdout__ is not None and os.getpid() == self.process and not self.has_printed:
            self.has_printed = True
            text = "".join(f"\n{self.prefix}{line}" for line in self.lines()) + "\n"
            sys.__stdout__.flush()
            sys.__stdout__.buffer.write(text.encode(errors="replace"))
            sys.__stdout__.flush()
            self.after_printing()


def filters_of(config: pytest.Config) -> str:
    """The options with which pytest deselects tests, wherever they come from."""
    options = [("-m", config.option.markexpr), ("-k", config.option.keyword)]
    options += [("--deselect", name) for name in config.option.deselect or []]
    return " ".join(f"{flag} {shlex.quote(value)}" for flag, value in options if value)


def xdist_groups(item: pytest.Item) -> list[str]:
    marks = item.iter_markers("xdist_group")
    return [str(mark.args[0] if mark.args else mark.kwargs.get("name", "default")) for mark in marks]


def is_ignored(session: pytest.Session, file: Path) -> bool:
    """Whether `collect_ignore` or `--ignore` covers the file. pytest does not ask that of a file it is given."""
    config = session.config
    root = config.rootpath
    # Nor does it ask that of `testpaths`, or of the folders on the way to them.
    named = {outer for path in config.getini("testpaths") for outer in (root / path / "_").parents}
    paths = [path for path in (*reversed(file.parents), file) if root in path.parents and path not in named]
    # From the top down, since pytest 7 loads each conftest.py on the way, and must load none in an ignored folder.
    return any(session.gethookproxy(path).pytest_ignore_collect(collection_path=path, config=config) for path in paths)
