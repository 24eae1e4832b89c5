"""A process that collects first, and then asks its worker for jobs.

As a fork server, it forks whenever the worker needs a new process. The fork goes on from the end of the collection as a
new pytest would, through its fixtures, hooks and exit handlers. Where it may not fork, it runs the jobs itself.
"""

from __future__ import annotations

import atexit
import codecs
import contextlib
import gc
import os
import posix
import random
import sys
import threading
import traceback
from collections.abc import Callable, Generator
from pathlib import Path
from signal import SIG_DFL, SIGCHLD, getsignal, signal
from typing import Any, NoReturn

import pytest
from tripline_channel import Channel
from tripline_holdings import descriptors, identity, obstacles, open_files, replace
from tripline_nodes import file_of
from tripline_snapshots import spare_snapshots


class Randomness:
    """A fork gets the stream that a module has seeded, and otherwise one of its own."""

    def __init__(self) -> None:
        self.is_seeded = False
        self.state: tuple[Any, ...] | None = None
        self.plain_seed = random.seed
        random.seed = self.seed

    def seed(self, a: Any = None, version: int = 2) -> None:
        self.is_seeded = a is not None
        self.plain_seed(a, version)

    def save(self) -> None:
        if random.seed == self.seed:
            random.seed = self.plain_seed
        self.state = random.getstate() if self.is_seeded else None

    def restore(self) -> None:
        # Python itself reseeds in a fork, and NumPy does not.
        if self.state:
            random.setstate(self.state)
        numpy = sys.modules.get("numpy.random")
        if numpy and getattr(numpy.mtrand._rand._bit_generator, "_seed_seq", None) is not None:
            numpy.seed()


class Server:
    def __init__(self) -> None:
        """Call it before pytest's capture takes the standard input, which is the worker's socket."""
        self.channel = Channel(os.dup(0))
        replace([0], os.open(os.devnull, os.O_RDONLY))
        order, pipe = self.channel.receive() or ("stay", "")
        self.may_fork = order == "fork"
        # A wrapper that passes the output on could pass one test's on during the next.
        self.has_workers_pipe = pipe == str(os.fstat(1).st_ino) == str(os.fstat(2).st_ino)
        self.outputs = {identity(os.fstat(1)), identity(os.fstat(2))}
        self.own = {*self.outputs, identity(os.fstat(self.channel.file.fileno()))}
        self.randomness = Randomness()
        # The file whose collection brought each obstacle.
        self.sources: dict[tuple[str, object], Path] = {}
        self.failed: list[Path | None] = []
        self.fork: int | None = None
        # For a server that also lists the tests: prints them, and says whether it has loaded only what pytest would.
        self.finish_listing: Callable[[], bool] = lambda: True

    @pytest.hookimpl(tryfirst=True)
    def pytest_configure(self) -> None:
        # Wherever xdist is installed, it would start a thread and a server for workers that are not there.
        if reruns := sys.modules.get("pytest_rerunfailures"):
            vars(reruns)["HAS_PYTEST_HANDLECRASHITEM"] = False

    @pytest.hookimpl(hookwrapper=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Generator[None, Any, None]:
        file = file_of(collector)
        before = obstacles(self.own) if collector is file and self.may_fork else None
        outcome = yield
        if outcome.excinfo or outcome.get_result().failed:
            self.failed.append(file.path if file else None)
        if before is not None:
            self.sources.update(dict.fromkeys(obstacles(self.own) - before, collector.path))

    def serve(self, config: pytest.Config) -> Channel:
        """Returns in each process that is to run tests, with the channel by which that gets its jobs."""
        if not self.finish_listing():
            self.failed.append(None)
        self.randomness.save()
        if objections := self.objections():
            self.channel.send({"objects": [[obstacle, file and str(file)] for obstacle, file in objections]})
            spare_snapshots(config)
            pytest.exit("tripline cannot serve these tests from one process")
        channel = self.channel
        if self.may_fork:
            forget_the_collection(config)
            # Most forks would each load this codec.
            codecs.lookup("idna")
            channel = self.fork_on_request()
        channel.send({"ready": posix.getpid()})
        return channel

    def fork_on_request(self) -> Channel:
        """Returns only in a fork."""
        files, folder = open_files(self.outputs), os.getcwd()
        outputs = [number for number, file in descriptors().items() if identity(file) in self.outputs]
        # A module may ignore this signal, or reap children in a handler. Either would lose a fork's exit status.
        on_child_exit = getsignal(SIGCHLD)
        if on_child_exit is not None:
            signal(SIGCHLD, SIG_DFL)
        self.channel.send({"ready": posix.getpid()})
        while True:
            output, channel = self.channel.receive_descriptor(), self.channel.receive_descriptor()
            if output is None or channel is None:
                posix._exit(0)
            # A fork's collector then touches none of these pages, which it would have to copy.
            gc.freeze()
            pid = posix.fork()
            if pid == 0:
                break
            posix.close(output)
            posix.close(channel)
            # Both set it, as the worker may signal the group before the fork has run.
            with contextlib.suppress(OSError):
                posix.setpgid(pid, pid)
            self.channel.send({"started": pid})
            self.channel.send({"ended": posix.waitpid(pid, 0)[1]})
        self.fork = posix.getpid()
        posix.setpgid(0, 0)
        if on_child_exit is not None:
            signal(SIGCHLD, on_child_exit)
        self.channel.file.close()
        replace(outputs, output)
        # The sandbox has been made anew, at the same path.
        os.chdir(folder)
        for file in files:
            file.renew()
        self.randomness.restore()
        gc.callbacks.append(thaw)
        return Channel(channel)

    def objections(self) -> list[tuple[str, Path | None]]:
        if self.failed:
            return [("not-loaded", file) for file in self.failed]
        if not self.may_fork:
            return [] if self.has_workers_pipe else [("wrapped", None)]
        if is_wrapped():
            return [("wrapped", None)]
        # What only garbage holds is no obstacle, and its warning would else come in some test.
        gc.collect()
        sys.stdout.flush()
        sys.stderr.flush()
        found = obstacles(self.own)
        if any(name == "thread" for name, _ in found):
            # Some libraries, such as NumPy's, end their threads at a fork and start them again when needed.
            if (pid := posix.fork()) == 0:
                posix._exit(0)
            with contextlib.suppress(ChildProcessError):
                posix.waitpid(pid, 0)
            found = obstacles(self.own)
        return [(obstacle[0], self.sources.get(obstacle)) for obstacle in found]

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtestloop(self) -> Generator[None, Any, None]:
        yield
        if thaw in gc.callbacks:
            gc.callbacks.remove(thaw)
            gc.collect()


def thaw(phase: str, details: dict[str, int]) -> None:
    """A test that asks for a full collection may be waiting for an object of its imports to go.

    One that Python starts by itself leaves those objects alone, or the fork would have to copy all their pages.
    """
    if phase == "start" and details["generation"] == 2:
        is_due, caller = gc.get_count()[2] > gc.get_threshold()[2], sys._getframe().f_back
        if not is_due or (caller and "collect" in caller.f_code.co_names):
            gc.unfreeze()


def is_wrapped() -> bool:
    """Whether other code than pytest's own script waits for pytest to return, and may have a say in the verdict."""
    frames = [frame.f_code for frame, _ in traceback.walk_stack(sys._getframe())]
    return not [code for code in frames if "runpy" not in code.co_filename][-2].co_name.endswith("console_main")


def forget_the_collection(config: pytest.Config) -> None:
    """Spares each fork the records that no later run reads."""
    for name in ("lfplugin", "nfplugin", "stepwiseplugin"):
        if plugin := config.pluginmanager.get_plugin(name):
            config.pluginmanager.unregister(plugin)


def leave(code: int) -> NoReturn:
    """Exits as Python does, less the taking apart of every module, which would copy all the server's pages."""
    vars(threading)["_shutdown"]()
    atexit._run_exitfuncs()
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(Exception):
            stream.flush()
    os._exit(code)
