"""Makes a test's output show that test: its failure and what it printed, without pytest's banners and progress."""

from __future__ import annotations

from collections.abc import Callable, Generator
from typing import Any

import pytest

# What pytest prints at its end, of all the tests that the process has run.
SUMMARIES = (
    "summary_errors",
    "summary_failures",
    "summary_xfailures",
    "summary_warnings",
    "summary_passes",
    "summary_xpasses",
    "short_test_summary",
    "summary_stats",
)


def do_nothing(*_: object, **__: object) -> None:
    pass


def without_line_about_junit(write_sep: Callable[..., None]) -> Callable[..., None]:
    """pytest names the file that it has written in the sandbox, which is not the one that the user gets."""

    def filtered(sep: str, title: str | None = None, *args: object, **options: object) -> None:
        if not str(title).startswith("generated xml file"):
            write_sep(sep, title, *args, **options)

    return filtered


class Terminal:
    def __init__(self, config: pytest.Config) -> None:
        self.config = config
        self.writer: Any = None
        self.collection_errors: list[pytest.CollectReport] = []
        # The test whose failure was shown last, and how many of its sections have been shown.
        self.shown = ("", 0)

    def muted(self) -> Generator[None, Any, None]:
        if self.writer is None or "write" in vars(self.writer):
            yield
            return
        self.writer.write = do_nothing
        yield
        del self.writer.write

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_sessionstart(self) -> Generator[None, Any, None]:
        if reporter := self.config.pluginmanager.get_plugin("terminalreporter"):
            self.writer = self.config.get_terminal_writer()
            vars(reporter).update(dict.fromkeys(SUMMARIES, do_nothing), _show_progress_info=False)
            vars(reporter)["write_sep"] = without_line_about_junit(reporter.write_sep)
        yield from self.muted()

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_collection(self) -> Generator[None, Any, None]:
        yield from self.muted()
        for report in self.collection_errors:
            self.show_failure(report, f"ERROR collecting {report.nodeid}")

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self.collection_errors.append(report)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_logstart(self) -> Generator[None, Any, None]:
        yield from self.muted()

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> Generator[None, Any, None]:
        yield from self.muted()
        # At once, since the process may not live to the test's end.
        if report.failed:
            phase = "" if report.when == "call" else f"ERROR at {report.when} of "
            self.show_failure(report, f"{phase}{report.head_line}")
        elif report.nodeid == self.shown[0]:
            self.show_captured(report)

    def show_failure(self, report: pytest.TestReport | pytest.CollectReport, heading: str) -> None:
        if self.writer:
            self.writer.sep("_", heading, red=True, bold=True)
            report.toterminal(self.writer)
            if self.config.option.tbstyle == "line":
                self.writer.line(str(getattr(report.longrepr, "reprcrash", "")))
            if seed := getattr(self.config.option, "randomly_seed", None):
                self.writer.line(f"Using --randomly-seed={seed}")
            self.show_captured(report)

    def show_captured(self, report: pytest.TestReport | pytest.CollectReport) -> None:
        wanted = "no" if self.config.option.tbstyle == "no" else self.config.option.showcapture
        already = self.shown[1] if report.nodeid == self.shown[0] else 0
        for title, text in report.sections[already:]:
            if wanted == "all" or (wanted != "no" and wanted in title):
                self.writer.sep("-", title)
                self.writer.line(text.removesuffix("\n"))
        self.shown = (report.nodeid, len(report.sections))
        self.writer.flush()
