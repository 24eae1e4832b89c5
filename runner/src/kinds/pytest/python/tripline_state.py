"""Finds out whether a test has left its process as it found it. The worker does the same for files and processes.

What a fixture of a wider scope changes as it is set up is part of the clean state, until the fixture is torn down.
"""

from __future__ import annotations

import os
import posix
import sys
from collections.abc import Generator
from threading import Thread
from threading import enumerate as all_threads
from time import monotonic
from typing import Any

import pytest
from tripline_channel import Channel
from tripline_coverage import DATA_FILE

# How long the threads of a test get to end by themselves, in seconds.
THREAD_GRACE = 0.05
# pytest-cov sets this for each test.
UNSTEADY_VARIABLE = b"COV_CORE_CONTEXT"

# Where the threads of the common pools wait for work: the end of the file's path, and the function.
POOL_LOOPS = (
    ("concurrent/futures/thread.py", "_worker"),
    ("anyio/_backends/_asyncio.py", "run"),
    ("trio/_core/_thread_cache.py", "_work"),
)

# A value of `None` stands for an entry that is gone.
State = dict[object, object]


class CleanState:
    def __init__(self, config: pytest.Config, channel: Channel) -> None:
        self.config, self.channel = config, channel
        self.process = posix.getpid()
        self.umask = 0o022
        self.initial = self.read()
        # What each fixture that is still set up has changed.
        self.by_fixture: dict[int, State] = {}
        # The fixtures that have been torn down since the last message.
        self.torn_down: list[int] = []

    def read(self) -> State:
        # The variables as bytes, since decoding them would take longer than many a test.
        state: State = {}
        state.update(getattr(os.environ, "_data", None) or os.environ.items())
        state.pop(UNSTEADY_VARIABLE, None)
        # The umask can only be read by setting it. The last value is the least likely to disturb another thread.
        self.umask = state["another umask"] = posix.umask(self.umask)
        posix.umask(self.umask)
        try:
            state["another working folder"] = posix.getcwd()
        except OSError:
            state["another working folder"] = ""
        state.update(dict.fromkeys(all_threads(), True))
        return state

    def what_is_left(self) -> str | None:
        """In words for the user, or `None` if all is clean."""
        expected = dict(self.initial)
        for changes in self.by_fixture.values():
            expected.update(changes)
        deadline = monotonic() + THREAD_GRACE
        for key, value in differences(expected, self.read()).items():
            if not isinstance(key, Thread):
                return f"the variable {os.fsdecode(key)}" if isinstance(key, bytes) else str(key)
            if value and not (is_idle_in_pool(key) or has_ended_by(key, deadline) or is_idle_in_pool(key)):
                return "a thread"
        return None

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_fixture_setup(self, fixturedef: Any) -> Generator[None, Any, None]:
        # A plugin may run a test in a fork of this process, which has no say.
        if fixturedef.scope == "function" or posix.getpid() != self.process:
            yield
            return
        self.tell("fixture-begins")
        self.channel.receive()
        before = self.read()
        yield
        self.by_fixture[id(fixturedef)] = differences(before, self.read())
        self.tell({"fixture-made": id(fixturedef)})
        self.channel.receive()

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_teardown(self, nextitem: pytest.Item | None) -> None:
        if nextitem is None and posix.getpid() == self.process:
            self.tell("last-teardown")
            self.channel.receive()

    def pytest_fixture_post_finalizer(self, fixturedef: Any) -> None:
        if self.by_fixture.pop(id(fixturedef), None) is not None:
            self.torn_down.append(id(fixturedef))

    def tell(self, event: object) -> None:
        facts = {"torn_down": self.torn_down, "own_folders": self.own_folders(), "has_children": has_children()}
        self.channel.send({"paused": {"event": event, **facts}})
        self.torn_down = []

    def own_folders(self) -> list[str]:
        """The folders in which no test finds another's files by chance: that of `tmp_path`, and coverage's."""
        folders = [DATA_FILE.parent]
        base = getattr(getattr(self.config, "_tmp_path_factory", None), "_basetemp", None)
        if base:
            folders.append(base.parent if base.parent.name.startswith("pytest-of-") else base)
        return list(map(str, folders))


def differences(before: State, after: State) -> State:
    if before == after:
        return {}
    return {key: after.get(key) for key in {**before, **after} if before.get(key) != after.get(key)}


def is_idle_in_pool(thread: Thread) -> bool:
    """A pool starts its threads when a test first needs them, and keeps them. One that has no work does no harm."""
    frame = sys._current_frames().get(thread.ident or 0)
    while frame and frame.f_globals.get("__name__") in ("threading", "queue"):
        frame = frame.f_back
    code = frame and frame.f_code
    return any(code and code.co_filename.endswith(file) and code.co_name == name for file, name in POOL_LOOPS)


def has_ended_by(thread: Thread, deadline: float) -> bool:
    try:
        thread.join(max(0, deadline - monotonic()))
    except (AssertionError, RuntimeError):
        # A thread that Python did not start cannot be waited for.
        return False
    return not thread.is_alive()


def has_children() -> bool:
    """In doubt it says yes, which only makes the worker look for itself."""
    try:
        vars(posix)["waitid"](posix.P_ALL, 0, posix.WEXITED | posix.WNOHANG | posix.WNOWAIT)
    except ChildProcessError:
        return False
    except KeyError:
        pass
    return True
