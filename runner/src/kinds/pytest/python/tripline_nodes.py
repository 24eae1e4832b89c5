"""What listing and running both need to know of pytest's nodes."""

from __future__ import annotations

import glob
import os
from pathlib import Path

import pytest


class Collector:
    """Remembers every test, also one that a hook then takes out."""

    def __init__(self, config: pytest.Config) -> None:
        self.config = config
        self.collected: list[pytest.Item] = []

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        self.collected.append(item)

    def with_deselected(self, items: list[pytest.Item]) -> list[pytest.Item]:
        return list({id(item): item for item in self.collected + items}.values())


def file_of(node: pytest.Item | pytest.Collector) -> pytest.File | None:
    return next((outer for outer in reversed(node.listchain()) if isinstance(outer, pytest.File)), None)


def path_of(item: pytest.Item) -> Path:
    return (file_of(item) or item).path


def put_in_pytests_order(config: pytest.Config) -> None:
    """Sorts pytest's files as it would have found them: by the folders that are named, and then by name."""
    tops = [Path(os.path.abspath(word)) for word in config.args if os.path.isdir(word)]
    for pattern in config.getini("testpaths"):
        in_root = os.path.join(glob.escape(str(config.rootpath)), pattern)
        tops += map(Path, sorted(glob.iglob(in_root, recursive=True)))

    def place(word: str) -> tuple[int, list[tuple[bool, str]]]:
        file = Path(os.path.abspath(word))
        top = next((at for at, top in enumerate(tops) if top == file or top in file.parents), len(tops))
        # pytest 7 takes a folder's files before its folders.
        folders = [(pytest.version_tuple < (8,), name) for name in file.parent.parts]
        return top, [*folders, (False, file.name)]

    config.args.sort(key=place)


def skip_reason(report: pytest.CollectReport | pytest.TestReport) -> str:
    reason = report.longrepr[2] if isinstance(report.longrepr, tuple) else str(report.longrepr)
    return one_line(reason).replace("Skipped: ", "", 1)


def one_line(text: str) -> str:
    return " ".join(text.split()) or "no reason given"
