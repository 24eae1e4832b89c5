"""Tells tripline what pytest would have told its user beside the verdicts: warnings, xfails and JUnit elements.

A test's details are recorded as that test ends. Those of the configuration and the collection come from the listing,
which sees every file once, also one that has no test to run.
"""

from __future__ import annotations

import contextlib
import os
import re
import sys
import warnings
from collections.abc import Callable, Generator
from json import dumps
from typing import Any

import pytest
from tripline_cases import ADDRESS, SANDBOX, name_of
from tripline_junit import JunitElements, early_request, redirect_file, without_middle

# For one test, or one listing.
MOST_WARNINGS = 100
MESSAGE_EDGE = 1000
# Tripline sets this option, which `-p no:cacheprovider` leaves unknown.
OWN_WARNING = "Unknown config option: cache_dir"


class Warnings:
    """Each distinct warning once."""

    def __init__(self, config: pytest.Config) -> None:
        self.config = config
        self.distinct: dict[tuple[str, str, str, int], None] = {}
        self.has_more = False

    def add(self, warning: warnings.WarningMessage) -> None:
        if getattr(self.config.option, "disable_warnings", False):
            return
        message = "its text cannot be shown"
        with contextlib.suppress(Exception):
            message = str(warning.message).strip()
        if message == OWN_WARNING:
            return
        # Addresses and sandboxes differ from test to test, and would make one warning look like many.
        message = ADDRESS.sub("", message.replace(SANDBOX, "$TRIPLINE_SANDBOX") if SANDBOX else message)
        line = warning.lineno if isinstance(warning.lineno, int) and 0 < warning.lineno < 2**32 else 0
        key = (warning.category.__name__, without_middle(message, MESSAGE_EDGE), str(warning.filename), line)
        if key in self.distinct or len(self.distinct) < MOST_WARNINGS:
            self.distinct[key] = None
        else:
            self.has_more = True

    def take(self) -> list[dict[str, object]]:
        taken = list(self.distinct)
        if self.has_more:
            taken.append(("Warning", f"the warnings after the first {MOST_WARNINGS} are left out", "", 0))
        self.distinct, self.has_more = {}, False
        return [dict(zip(("category", "message", "file", "line"), key)) for key in taken]


class RunDetails:
    """Register it before the plugin that ends a test's record, so that its hooks run inside that one's."""

    def __init__(self, config: pytest.Config, record: Callable[[str, object], None]) -> None:
        self.record = record
        self.warnings = Warnings(config)
        self.xfail: dict[str, object] | None = None
        self.junit = JunitElements(None)
        self.last_name: str | None = None

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self, session: pytest.Session) -> None:
        self.junit = JunitElements(session.config)
        # A listing in the same process must still learn the project's own file.
        if not session.config.getoption("tripline_list"):
            redirect_file(session.config)

    def pytest_warning_recorded(self, warning_message: warnings.WarningMessage, when: str) -> None:
        if when == "runtest" or self.last_name:
            self.warnings.add(warning_message)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if type(report).__name__.lower() == "subtestreport":
            return
        reason = getattr(report, "wasxfail", None)
        if report.when == "setup":
            # A plugin may run the test again.
            self.xfail = None
        if reason is not None and not report.failed and "[NOTRUN]" not in str(reason):
            # Older versions of pytest put a label before the reason of `pytest.xfail()`.
            reason = without_middle(re.sub("^reason: ", "", str(reason)), MESSAGE_EDGE)
            self.xfail = {"has_passed": report.passed, "reason": reason}

    # pytest hands over a test's warnings as its own wrapper ends, so this one must lie around that.
    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, Any, None]:
        self.xfail = None
        self.last_name = name_of(item)
        self.junit.begin_test()
        yield
        details = {"warnings": self.warnings.take(), "xfail": self.xfail, **self.junit.take()}
        if any(details.values()):
            self.record("details", {"name": self.last_name, **details})

    def pytest_unconfigure(self) -> None:
        """The warnings from the end of the process go to its last test."""
        if late := self.warnings.take():
            self.record("details", {"name": self.last_name, "warnings": late})


class ListingDetails:
    def __init__(self, config: pytest.Config, prefix: str) -> None:
        """Call it before any conftest.py is loaded, since one may end the process."""
        self.prefix = prefix
        self.process = os.getpid()
        self.warnings = Warnings(config)
        # These are the options as they were written, before tripline switches xdist off.
        if getattr(config.known_args_namespace, "numprocesses", None):
            self.say("xdist", True)
        self.say("junit", early_request(config))

    def say(self, word: str, value: object) -> None:
        if value and sys.__stdout__ is not None and os.getpid() == self.process:
            line = f"\n{self.prefix}{word} {dumps(value, ensure_ascii=False)}\n"
            sys.__stdout__.flush()
            sys.__stdout__.buffer.write(line.encode(errors="replace"))
            sys.__stdout__.flush()

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self, session: pytest.Session) -> None:
        # A conftest.py may have named another file by now.
        self.say("junit", redirect_file(session.config))

    def pytest_warning_recorded(self, warning_message: warnings.WarningMessage) -> None:
        self.warnings.add(warning_message)

    def say_warnings(self) -> None:
        self.say("warnings", self.warnings.take())
