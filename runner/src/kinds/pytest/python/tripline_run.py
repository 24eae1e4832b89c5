"""Follows the tests of each job, and writes what became of them to the results file, a line of JSON each time."""

from __future__ import annotations

import io
from collections import Counter
from collections.abc import Generator
from dataclasses import dataclass
from json import dumps
from posix import getpid, times
from typing import Any

import pytest
from tripline_cases import SANDBOX, name_of
from tripline_choice import Assignment
from tripline_nodes import one_line, skip_reason

OUTPUT_EDGE = 8000


@dataclass
class Progress:
    """How far one test has come."""

    name: str
    results_due: int = 0
    failure: str | None = None
    # In any attempt, even one that a plugin then kept from the reports.
    has_stumbled: bool = False
    is_repeated: bool = False
    is_cut_short: bool = False


class Run:
    def __init__(self) -> None:
        self.job = Assignment()
        self.results: io.FileIO | None = None
        self.process = getpid()
        self.tests: dict[str, Progress] = {}
        self.current: Progress | None = None
        self.phases: Counter[str] = Counter()
        self.reports: list[pytest.TestReport] = []
        self.skips: list[str] = []
        self.passed = 0
        self.seconds = 0.0
        # The first failure, in its own words.
        self.message: str | None = None
        self.has_other_job_failed = False

    def begin(self, job: Assignment) -> None:
        if self.results:
            self.has_other_job_failed |= self.message is not None
            self.tests, self.passed, self.message, self.seconds = {}, 0, None, 0.0
        else:
            # Opened now, since a test may replace `open` or change its user. The worker empties it after each job.
            self.results = io.FileIO(f"{SANDBOX}/results", "a")
        self.job, self.process, self.skips = job, getpid(), job.skips
        for item in job.items:
            self.tests.setdefault(item.nodeid, Progress(name_of(item))).results_due += 1
        if job.reports_cases:
            self.record("expected", [name_of(item) for item in job.items])

    def record(self, what: str, value: object) -> None:
        if self.results and getpid() == self.process:
            self.results.write(dumps({what: value}, ensure_ascii=False).encode(errors="replace") + b"\n")

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, Any, None]:
        test = self.current = self.tests.setdefault(item.nodeid, Progress(name_of(item)))
        self.phases.clear()
        self.reports.clear()
        passed, skips = self.passed, len(self.skips)
        if self.job.reports_cases:
            self.record("started", test.name)
        outcome = yield
        test.is_cut_short |= outcome.excinfo is not None
        test.is_repeated |= any(count > 1 for count in self.phases.values())
        self.current = None
        self.seconds += sum(report.duration for report in self.reports)
        if self.job.reports_cases:
            self.record("ended", self.case(test, self.passed > passed, self.skips[skips:]))

    def case(self, test: Progress, has_passed: bool, skips: list[str]) -> dict[str, object]:
        case: dict[str, object] = {"seconds": max(0, sum(report.duration for report in self.reports))}
        failed = next((report for report in self.reports if report.failed), None)
        if failed:
            text = "\n".join([failed.longreprtext, *(f"{title}\n{said}" for title, said in failed.sections)])
            if len(text) > 2 * OUTPUT_EDGE:
                text = f"{text[:OUTPUT_EDGE]}\n[…]\n{text[-OUTPUT_EDGE:]}"
            return {**case, "status": "fail", "reason": message_of(failed), "output": text}
        if test.is_cut_short or not (has_passed or skips):
            return {**case, "status": "fail", "reason": "pytest gave no result for it"}
        return {**case, "status": "pass"} if has_passed else {**case, "status": "skip", "reason": skips[0]}

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_setup(self) -> Generator[None, Any, None]:
        self.phases["setup"] += 1
        yield

    @pytest.hookimpl(hookwrapper=True)
    def pytest_fixture_setup(self, fixturedef: Any) -> Generator[None, Any, None]:
        # freezegun replaces the usual clocks, even where a module has imported them by name.
        began, seconds = times().elapsed, self.seconds
        yield
        # What all tests can share is start-up. That includes any fixture that this one has asked for meanwhile.
        if fixturedef.scope in ("session", "package"):
            self.seconds = seconds - (times().elapsed - began)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_call(self) -> Generator[None, Any, None]:
        self.phases["call"] += 1
        yield

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_teardown(self, item: pytest.Item) -> None:
        if self.message is None and [item] == self.job.items[-1:]:
            self.record("only_teardown_left", None)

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
        self.reports.append(report)
        expected_failure = getattr(report, "wasxfail", None)
        if report.failed:
            test.failure = test.failure or message_of(report)
            self.message = self.message or test.failure
            if report.when == "teardown":
                self.record("teardown_failed", None)
        elif str(report.outcome) == "rerun":
            test.has_stumbled = test.is_repeated = True
        elif is_of_subtest(report):
            # Among several tests, a skip stands for a whole one.
            if report.skipped and expected_failure is None and self.job.is_one_test:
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

    @pytest.hookimpl(trylast=True)
    def pytest_unconfigure(self) -> None:
        self.sum_up()

    def withdraw_summary(self) -> None:
        """For a job that goes on after all, with the end of its process."""
        self.record("summary", None)

    def sum_up(self) -> None:
        failed, unfinished, repeated = [], [], []
        for test in self.tests.values():
            if test.failure:
                failed.append(f"{test.name}: {test.failure}")
            elif test.is_cut_short or test.results_due > 0:
                unfinished.append(test.name)
            elif test.has_stumbled and test.is_repeated:
                repeated.append(test.name)
        names = {"unfinished": unfinished, "missing": self.job.missing, "repeated": repeated}
        failures = {"message": self.message, "failed": failed if len(self.tests) > 1 else []}
        rest = {"skips": self.skips, "passed": self.passed, "follows_failure": self.has_other_job_failed}
        self.record("summary", {**names, **failures, **rest, "seconds": max(0, self.seconds)})


def message_of(failure: pytest.TestReport) -> str:
    crash = getattr(failure.longrepr, "reprcrash", None)
    # Without a crash, as for a missing fixture, pytest marks the lines that tell the cause.
    lines = (crash.message if crash else failure.longreprtext).strip().splitlines() or [""]
    marked = [] if crash else [line[1:] for line in lines if line.startswith("E ")]
    message = one_line((marked or lines)[0][:OUTPUT_EDGE])
    return message if failure.when == "call" else f"error at {failure.when}: {message}"


def is_of_subtest(report: pytest.TestReport) -> bool:
    return type(report).__name__.lower() == "subtestreport"
