"""Finds the lines of each test in the file that pytest has collected it from."""

from __future__ import annotations

import ast
import contextlib
from collections import defaultdict
from pathlib import Path
from typing import TYPE_CHECKING

import pytest
from tripline_nodes import path_of

if TYPE_CHECKING:
    Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef


class Outline:
    def __init__(self, path: Path) -> None:
        self.by_name: dict[tuple[str, ...], list[Definition]] = defaultdict(list)
        self.by_first_line: dict[int, Definition] = {}
        # The last line of each docstring, by its first.
        self.docstrings: dict[int, int] = {}
        with contextlib.suppress(OSError, SyntaxError, ValueError, RecursionError):
            self.add(ast.parse(path.read_bytes()), ())

    def add(self, outer: ast.AST, scope: tuple[str, ...]) -> None:
        for node in ast.iter_child_nodes(outer):
            if isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)):
                self.by_name[(*scope, node.name)].append(node)
                self.by_first_line[first_line(node)] = node
                self.add(node, (*scope, node.name))
            elif isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
                self.docstrings[node.lineno] = node.end_lineno or node.lineno
            elif not isinstance(node, ast.expr):
                self.add(node, scope)

    def named(self, names: list[str]) -> Definition | None:
        found = self.by_name[tuple(names)]
        return found[0] if len(found) == 1 else None


class Lines:
    def __init__(self) -> None:
        self.outlines: dict[Path, Outline] = {}

    def of(self, item: pytest.Item) -> dict[str, object] | None:
        """The line that defines the test, and the spans of lines that belong to it."""
        path = path_of(item)
        doctest = getattr(item, "dtest", None)
        if doctest and path.suffix != ".py":
            return {"line": 1, "spans": [(1, doctest.docstring.count("\n") + 1)]}
        if path not in self.outlines:
            self.outlines[path] = Outline(path)
        outline = self.outlines[path]
        if doctest:
            first = (doctest.lineno or 0) + 1
            if doctest.lineno is None or first not in outline.docstrings:
                return None
            return {"line": first, "spans": [(first, outline.docstrings[first])]}
        return lines_of_function(item, path, outline) if isinstance(item, pytest.Function) else None


def lines_of_function(item: pytest.Function, path: Path, outline: Outline) -> dict[str, object] | None:
    names = [node.name for node in item.listchain() if isinstance(node, pytest.Class)]
    classes = [found for depth in range(len(names)) if (found := outline.named(names[: depth + 1]))]
    # The head of a class belongs to all its tests.
    spans = [(first_line(outer), outer.lineno) for outer in classes]

    reported_path, reported_line, _ = item.reportinfo()
    function = outline.by_first_line.get((reported_line or 0) + 1) if Path(reported_path) == path else None
    if function is None or function.name != item.originalname:
        # A decorator may have put a function of its own in the test's place.
        function = outline.named([*names, item.originalname])
    if function:
        return {"line": function.lineno, "spans": [*spans, (first_line(function), function.end_lineno)]}
    # A test that is inherited from another file has only its class in this one.
    return {"line": classes[-1].lineno, "spans": spans} if classes else None


def first_line(node: Definition) -> int:
    return min([node.lineno, *(decorator.lineno for decorator in node.decorator_list)])
