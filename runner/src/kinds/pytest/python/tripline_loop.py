"""The loop that runs a process's tests. It takes the place of pytest's own, which must know every test at the start.

A *job* is what tripline counts as one test: usually one of pytest's tests, or else several of one file. The first job
comes from the command line, or from the worker. The worker names the next job with each, since pytest must know it to
tell which fixtures to keep. If a job leaves nothing behind, the process waits for that next one. Otherwise it ends.
"""

from __future__ import annotations

import contextlib
import logging
import os
import posix
import sys
from collections.abc import Generator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest
import tripline_coverage
from _pytest.warnings import catch_warnings_for_item
from tripline_channel import Channel
from tripline_choice import Assignment, Chooser
from tripline_run import Run
from tripline_snapshots import add_to_snapshots, forget_snapshots, updates_snapshots
from tripline_state import CleanState

if TYPE_CHECKING:
    from tripline_fork import Server

# Stands between the words of a job and those of the next.
NEXT_JOB = "--next-job"


class JobSource:
    """Gets a process its jobs, once pytest has collected the tests."""

    def __init__(self, chooser: Chooser, run: Run, server: Server | None) -> None:
        self.chooser, self.run, self.server = chooser, run, server
        self.channel: Channel | None = None
        self.job = Assignment()
        # The job that was named as the next, by its words.
        self.announced: dict[tuple[str, ...], Assignment] = {}
        # The first test of the next job, if this process can run that job.
        self.next_item: pytest.Item | None = None
        self.taken: set[int] = set()
        self.ways: set[Path] = set()

    def pytest_sessionstart(self, session: pytest.Session) -> None:
        files = [Path(os.path.abspath(word)) for word in session.config.args]
        if pytest.version_tuple >= (8,) and all(file.is_file() for file in files):
            self.ways = {step for file in files for step in (file, *file.parents)}

    @pytest.hookimpl(tryfirst=True)
    def pytest_ignore_collect(self, collection_path: Path) -> bool | None:
        """pytest would look at all that lies beside the way to a file, drop it, and so make it the test's input."""
        is_beside = collection_path.parent in self.ways and collection_path not in self.ways
        return (is_beside and collection_path.name != "__init__.py") or None

    def pytest_collection_modifyitems(self) -> None:
        # From here on, a listing asks which files the project itself ignores.
        self.ways = set()

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, Any, None]:
        config = session.config
        self.chooser.take(session.items)
        if self.server:
            self.channel = self.server.serve(config)
            tripline_coverage.adopt(config)
        forget_snapshots(config)
        self.begin(config, (self.channel.receive() or []) if self.channel else list(config.invocation_params.args))
        # Otherwise the list stays whole, since fixtures such as pytest-django's read it to learn what to set up.
        if needs_another_loop(session):
            session.items[:] = self.job.items
        yield

    def begin(self, config: pytest.Config, words: list[str]) -> None:
        end = words.index(NEXT_JOB) if NEXT_JOB in words else len(words)
        own, of_next = tuple(words[:end]), tuple(words[end + 1 :])
        self.job = self.announced.get(own) or self.chooser.assign(own)
        self.announced = {of_next: self.chooser.assign(of_next)} if of_next else {}
        self.taken.update(map(id, self.job.items))
        following = self.announced[of_next].items if of_next else []
        # A test keeps state from its first run, so no process runs one twice.
        is_new = self.taken.isdisjoint(map(id, following))
        self.next_item = following[0] if following and is_new and not updates_snapshots(config) else None
        add_to_snapshots(config, self.job.of_its_file, self.job.items)
        self.run.begin(self.job)


class Loop:
    def __init__(self, source: JobSource) -> None:
        self.source = source
        self.process = 0
        self.clean: CleanState | None = None

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool | None:
        if needs_another_loop(session):
            return None
        source = self.source
        self.process = posix.getpid()
        if source.next_item and source.channel:
            self.clean = CleanState(session.config, source.channel)
            session.config.pluginmanager.register(self.clean)
        while True:
            run_items(session, source.job.items, source.next_item)
            words = self.wait_for_next_job()
            if words is None:
                break
            source.begin(session.config, words)
        if source.next_item and source.job.items:
            tear_down_the_rest(source.job.items[-1])
        return True

    def wait_for_next_job(self) -> list[str] | None:
        """Returns `None` if the process is to end."""
        # A test may have forked, and let its child come back here.
        if not (self.source.next_item and self.clean and posix.getpid() == self.process):
            return None
        left = self.clean.what_is_left()
        for stream in (sys.__stdout__, sys.__stderr__):
            if stream and not stream.closed:
                stream.flush()
        self.source.run.sum_up()
        self.clean.tell({"job-done": {"left": left, "has_failed": self.source.run.message is not None}})
        words = self.clean.channel.receive()
        if words is None:
            self.source.run.withdraw_summary()
        return words


def needs_another_loop(session: pytest.Session) -> bool:
    """Whether pytest would run no test, or a plugin has a loop of its own."""
    config = session.config
    loops = [impl for impl in config.hook.pytest_runtestloop.get_hookimpls() if not impl.hookwrapper]
    modules = {impl.function.__module__ for impl in loops if not getattr(impl, "wrapper", False)}
    has_errors = session.testsfailed and not config.option.continue_on_collection_errors
    return bool(has_errors or config.option.collectonly or modules - {"_pytest.main", __name__})


def run_items(session: pytest.Session, items: list[pytest.Item], after_last: pytest.Item | None) -> None:
    for item, next_item in zip(items, [*items[1:], after_last]):
        item.config.hook.pytest_runtest_protocol(item=item, nextitem=next_item)
        if session.shouldfail:
            raise session.Failed(session.shouldfail)
        if session.shouldstop:
            raise session.Interrupted(session.shouldstop)


def tear_down_the_rest(last: pytest.Item) -> None:
    """Ends the fixtures that were kept for a next test. As under pytest, an error there is the last test's."""
    stack = last.session._setupstate
    stops = (pytest.exit.Exception, KeyboardInterrupt)
    with contextlib.ExitStack() as hooks:
        # pytest's own hooks for a teardown cannot be called twice, so this does what they do for warnings and logs.
        if last.config.pluginmanager.has_plugin("warnings"):
            hooks.enter_context(catch_warnings_for_item(last.config, last.ihook, "runtest", last))
        logging.root.addHandler(handler := logging.StreamHandler())
        hooks.callback(logging.root.removeHandler, handler)
        call = pytest.CallInfo.from_call(lambda: stack.teardown_exact(None), "teardown", reraise=stops)
    report = pytest.TestReport.from_item_and_call(last, call)
    if report.failed:
        report.sections = []
        last.ihook.pytest_runtest_logreport(report=report)
