"""Finds a listed test again in another process, where a parametrised case may have another id or another place."""

from __future__ import annotations

import contextlib
import gc
import hashlib
import os
import re
from pathlib import PurePath
from types import BuiltinFunctionType, FunctionType, MethodDescriptorType, ModuleType
from typing import Any

import pytest

SANDBOX = os.environ.get("TRIPLINE_SANDBOX", "")
MOST_VALUES = 2000
DEEPEST = 20
ADDRESS = re.compile(r" at 0x[0-9a-f]+")
# What is likely to be made anew in each process: times, random numbers, UUIDs and temporary names.
UNSTEADY = re.compile(r"datetime\.\w+\([\d, ]+|\d+\.\d+|[0-9a-f-]{8,}|\d{5,}|tmp\w{8}")
# pytest numbers the cases that it cannot name, or would name alike.
NUMBERED = re.compile(r"\d(-|\]$)")


def name_of(item: pytest.Item) -> str:
    return item.nodeid.partition("::")[2] or item.name


def function_of(name: str) -> str:
    return name.partition("[")[0]


def parameters_of(item: pytest.Item) -> dict[str, object]:
    return dict(getattr(getattr(item, "callspec", None), "params", {}))


class Description:
    """A case's values as text, free of addresses and of the order of sets. It runs no Python code of theirs."""

    def __init__(self, item: pytest.Item, nested_objects: int) -> None:
        parts = [mark.name for mark in getattr(getattr(item, "callspec", None), "marks", [])]
        for name, value in sorted(parameters_of(item).items()):
            self.room = MOST_VALUES
            # A value that cannot be described looks like any other, and so runs with them.
            with contextlib.suppress(Exception):
                parts.append(f"{name}={self.of(value, 0, nested_objects)}")
        text = " ".join(parts)
        self.text = text.replace(SANDBOX, "") if SANDBOX else text

    def of(self, value: Any, depth: int, nested_objects: int) -> str:
        kind = type(value)
        self.room -= 1
        if self.room < 0 or depth > DEEPEST:
            return ""
        for scalar in (str, bytes, int, float):
            if issubclass(kind, scalar):
                return f"{kind.__name__}:{scalar.__repr__(value)}"
        if issubclass(kind, PurePath):
            return PurePath.__str__(value)
        if issubclass(kind, type):
            return type.__repr__(value)
        if kind is ModuleType:
            return str(vars(value).get("__name__"))

        if issubclass(kind, dict):
            inner = list(dict.items(value))
        elif kind is FunctionType:
            code = value.__code__
            inner = [value.__qualname__, code.co_firstlineno, code.co_code, code.co_names, code.co_consts]
            inner += [value.__defaults__, value.__kwdefaults__, value.__closure__]
        elif kind in (BuiltinFunctionType, MethodDescriptorType, re.Pattern):
            inner = []
        else:
            inner = [held for held in gc.get_referents(value) if held is not kind]
        if not inner and not isinstance(kind.__repr__, FunctionType):
            return ADDRESS.sub("", repr(value))
        if not issubclass(kind, (dict, list, tuple, set, frozenset)):
            nested_objects -= 1
        if nested_objects < 0:
            return kind.__name__
        parts = [self.of(held, depth + 1, nested_objects) for held in inner]
        return f"{kind.__name__}({','.join(sorted(parts) if issubclass(kind, (set, frozenset)) else parts)})"


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:16]


def values_of(item: pytest.Item) -> str:
    return digest(Description(item, nested_objects=4).text)


def outline_of(item: pytest.Item) -> str:
    """Like `values_of`, less the parts that may differ between processes."""
    return digest(UNSTEADY.sub("#", Description(item, nested_objects=1).text))


def is_placeholder(item: pytest.Item) -> bool:
    """Whether it is the skip that pytest makes of a function with an empty set of parameters."""
    return any(type(value).__name__ == "NotSetType" for value in parameters_of(item).values())


def count_of(cases: list[pytest.Item]) -> int:
    return len({case.nodeid for case in cases if not is_placeholder(case)})


def identity_of(item: pytest.Item, count: int) -> list[object]:
    """What `candidates` needs beside the name. The item is one of `count` cases of its function."""
    return [values_of(item), outline_of(item), count] if parameters_of(item) else ["", "", count]


class FunctionCases:
    """The cases that one function has in this process."""

    def __init__(self, cases: list[pytest.Item]) -> None:
        self.cases = cases
        self.by_values: dict[str, list[pytest.Item]] = {}
        for case in cases:
            self.by_values.setdefault(values_of(case), []).append(case)

    def candidates(self, name: str, values: str, outline: str, count: int) -> list[pytest.Item]:
        """Every case that may be the listed one. All of them must run, so that none passes in another's name."""
        alike = self.by_values.get(values, [])
        named = [case for case in alike or self.cases if name_of(case) == name]
        if named and not (values and NUMBERED.search(name)):
            return named
        if alike:
            same_objects = {tuple(map(id, parameters_of(case).values())): case for case in alike + named}
            return list(same_objects.values())
        if count != count_of(self.cases):
            return []
        return [case for case in self.cases if outline_of(case) == outline] or self.cases
