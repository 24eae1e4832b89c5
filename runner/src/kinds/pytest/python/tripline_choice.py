"""Picks the tests of one job, out of those that pytest has collected."""

from __future__ import annotations

import json
import os
from collections import Counter, defaultdict
from collections.abc import Generator, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pytest
from tripline_cases import FunctionCases, function_of, is_placeholder, name_of
from tripline_nodes import Collector, path_of, skip_reason


@dataclass
class Assignment:
    """The tests of one job, and what is known of those that it cannot run."""

    items: list[pytest.Item] = field(default_factory=list)
    # Those too that it does not run.
    of_its_file: list[pytest.Item] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)
    skips: list[str] = field(default_factory=list)
    is_one_test: bool = False
    reports_cases: bool = False


def values_of_option(words: Iterable[str], option: str) -> list[str]:
    return [word[len(option) + 1 :] for word in words if word.startswith(f"{option}=")]


class Chooser(Collector):
    def __init__(self, config: pytest.Config) -> None:
        super().__init__(config)
        # Each with the file or folder that it holds for, and the name of what in there has skipped.
        self.skips: list[tuple[Path, str, str]] = []
        self.selected: dict[Path, list[pytest.Item]] = {}
        self.by_file: dict[Path, list[pytest.Item]] = defaultdict(list)
        self.functions: dict[tuple[Path, str], list[pytest.Item]] = defaultdict(list)
        self.cases: dict[tuple[Path, str], FunctionCases] = {}
        self.places: dict[int, int] = {}
        self.resolved: dict[str, Path] = {}

    @pytest.hookimpl(hookwrapper=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Generator[None, Any, None]:
        outcome = yield
        report = outcome.get_result()
        if report.skipped:
            path = collector.path.parent if collector.path.name == "__init__.py" else collector.path
            self.skips.append((path.resolve(), collector.nodeid.partition("::")[2], skip_reason(report)))

    def take(self, items: list[pytest.Item]) -> None:
        """Sorts them by file. Even one file's run has others', from a path in `addopts` or an `__init__.py`."""
        every = self.with_deselected(items)
        paths = {id(item): path_of(item) for item in every}
        files = {path: path.resolve() for path in set(paths.values())}
        for item in every:
            file = files[paths[id(item)]]
            self.by_file[file].append(item)
            self.functions[file, function_of(name_of(item))].append(item)
        for place, item in enumerate(items):
            self.selected.setdefault(files[paths[id(item)]], []).append(item)
            self.places[id(item)] = place
        # Done now, since a fixture may put another file system in the place of the real one.
        folder = self.config.invocation_params.dir
        self.resolved = {os.path.normpath(word): (folder / word).resolve() for word in self.config.args}

    def assign(self, words: Iterable[str]) -> Assignment:
        """`words` are the arguments of a test's command."""
        (named,) = values_of_option(words, "--tripline-file")
        file = self.resolved.get(named) or (self.config.invocation_params.dir / named).resolve()
        wanted = [json.loads(text) for text in values_of_option(words, "--tripline-test")]
        job = Assignment(is_one_test=len(wanted) == 1, reports_cases="--tripline-cases" in words)
        job.of_its_file, chosen = self.by_file[file], {}
        for function, name, identity in wanted:
            found = self.cases_of(file, function).candidates(name, *identity)
            selected = {id(item): item for item in found if id(item) in self.places}
            chosen.update(selected)
            if not selected:
                job.missing.append(name or function)
        in_order = sorted(chosen.values(), key=lambda item: self.places[id(item)])
        job.items = in_order if wanted else self.selected.get(file, [])

        counts = Counter(function_of(name_of(item)) for item in job.items if not is_placeholder(item))
        listed = map(json.loads, values_of_option(words, "--tripline-function"))
        job.missing += [function for function, count in listed if counts[function] < count]
        around = {file, *file.parents}
        for path, outer, reason in self.skips:
            if path in around:
                job.skips.append(reason)
                job.missing = [name for name in job.missing if outer and not name.startswith(f"{outer}::")]
        return job

    def cases_of(self, file: Path, function: str) -> FunctionCases:
        if (file, function) not in self.cases:
            self.cases[file, function] = FunctionCases(self.functions[file, function])
        return self.cases[file, function]
