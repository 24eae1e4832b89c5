"""The fork server. It collects once, and then forks for each command that its worker sends.

The fork goes on from the end of the collection as a new pytest would, through its fixtures, hooks and exit handlers.
"""

from __future__ import annotations

import array
import atexit
import codecs
import contextlib
import gc
import json
import os
import random
import socket
import struct
import sys
import threading
import traceback
from collections.abc import Generator
from pathlib import Path
from typing import Any, NoReturn

import pytest
from tripline_choice import Assignment, Chooser
from tripline_holdings import descriptors, identity, obstacles, open_files, replace
from tripline_nodes import file_of
from tripline_snapshots import spare_snapshots

LENGTH = struct.Struct("=I")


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
        self.channel = socket.socket(fileno=os.dup(0))
        replace([0], os.open(os.devnull, os.O_RDONLY))
        self.output = identity(os.fstat(1))
        self.own = {self.output, identity(os.fstat(self.channel.fileno()))}
        self.randomness = Randomness()
        # The file whose collection brought each obstacle.
        self.sources: dict[tuple[str, object], Path] = {}
        self.failed: list[Path | None] = []
        self.fork: int | None = None

    @pytest.hookimpl(tryfirst=True)
    def pytest_configure(self) -> None:
        # Wherever xdist is installed, it would start a thread and a server for workers that are not there.
        if reruns := sys.modules.get("pytest_rerunfailures"):
            vars(reruns)["HAS_PYTEST_HANDLECRASHITEM"] = False

    @pytest.hookimpl(hookwrapper=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Generator[None, Any, None]:
        file = file_of(collector)
        before = obstacles(self.own) if collector is file else None
        outcome = yield
        if outcome.excinfo or outcome.get_result().failed:
            self.failed.append(file.path if file else None)
        if before is not None:
            self.sources.update(dict.fromkeys(obstacles(self.own) - before, collector.path))

    def serve(self, config: pytest.Config, chooser: Chooser) -> Assignment:
        """Returns only in a fork."""
        objections = self.objections()
        if objections:
            self.send({"objects": [[obstacle, file and str(file)] for obstacle, file in objections]})
            spare_snapshots(config)
            pytest.exit("these tests cannot be forked")
        forget_the_collection(config)
        work_ahead(chooser)
        self.randomness.save()
        files, folder = open_files(), os.getcwd()
        outputs = [number for number, file in descriptors().items() if identity(file) == self.output]
        self.send({"ready": os.getpid()})
        while True:
            output, words = self.receive()
            job = chooser.assign(words)
            # A fork's collector then touches none of these pages, which it would have to copy.
            gc.freeze()
            pid = os.fork()
            if pid == 0:
                break
            os.close(output)
            # Both set it, as the worker may signal the group before the fork has run.
            with contextlib.suppress(OSError):
                os.setpgid(pid, pid)
            self.send({"started": pid})
            self.send({"ended": os.waitpid(pid, 0)[1]})
        self.fork = os.getpid()
        os.setpgid(0, 0)
        self.channel.close()
        replace(outputs, output)
        # The sandbox has been made anew, at the same path.
        os.chdir(folder)
        for file in files:
            file.renew()
        self.randomness.restore()
        return job

    def objections(self) -> list[tuple[str, Path | None]]:
        if is_wrapped():
            return [("wrapped", None)]
        if self.failed:
            return [("not-loaded", file) for file in self.failed]
        # What only garbage holds is no obstacle, and its warning would else come in some test.
        gc.collect()
        sys.stdout.flush()
        sys.stderr.flush()
        found = obstacles(self.own)
        if any(name == "thread" for name, _ in found):
            # Some libraries, such as NumPy's, end their threads at a fork and start them again when needed.
            if (pid := os.fork()) == 0:
                os._exit(0)
            os.waitpid(pid, 0)
            found = obstacles(self.own)
        return [(obstacle[0], self.sources.get(obstacle)) for obstacle in found]

    def send(self, message: object) -> None:
        text = json.dumps(message).encode()
        os.write(self.channel.fileno(), LENGTH.pack(len(text)) + text)

    def receive(self) -> tuple[int, list[str]]:
        """The pipe for a test's output, and the words of its command."""
        # A module may have set a default timeout, or patched what sockets do.
        self.channel.settimeout(None)
        enclosed = array.array("i")
        _, parts, _, _ = self.channel.recvmsg(1, socket.CMSG_LEN(enclosed.itemsize))
        if not parts:
            os._exit(0)
        enclosed.frombytes(parts[0][2])
        (length,) = LENGTH.unpack(self.channel.recv(LENGTH.size, socket.MSG_WAITALL))
        return enclosed[0], os.fsdecode(self.channel.recv(length, socket.MSG_WAITALL)).split("\0")

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtestloop(self) -> Generator[None, Any, None]:
        gc.callbacks.append(thaw)
        yield
        with contextlib.suppress(ValueError):
            gc.callbacks.remove(thaw)
        gc.collect()


def thaw(phase: str, details: dict[str, int]) -> None:
    """A test that asks for a full collection may be waiting for an object of its imports to go."""
    if phase == "start" and details["generation"] == 2:
        gc.unfreeze()


def is_wrapped() -> bool:
    """Whether other code than pytest's own script waits for pytest to return, and may have a say in the verdict."""
    frames = [frame.f_code for frame, _ in traceback.walk_stack(sys._getframe())]
    return not [code for code in frames if "runpy" not in code.co_filename][-2].co_name.endswith("console_main")


def forget_the_collection(config: pytest.Config) -> None:
    """Spares each fork the records that no later run reads, and the summary of other files."""
    for name in ("lfplugin", "nfplugin", "stepwiseplugin"):
        if plugin := config.pluginmanager.get_plugin(name):
            config.pluginmanager.unregister(plugin)
    if reporter := config.pluginmanager.get_plugin("terminalreporter"):
        reporter.stats.clear()


def work_ahead(chooser: Chooser) -> None:
    """Does once what most forks would each do, and no test can tell."""
    codecs.lookup("idna")
    for items in chooser.selected.values():
        for item in items:
            with contextlib.suppress(Exception):
                _ = item.location


def leave(code: int) -> NoReturn:
    """Exits as Python does, less the taking apart of every module, which would copy all the server's pages."""
    vars(threading)["_shutdown"]()
    atexit._run_exitfuncs()
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(Exception):
            stream.flush()
    os._exit(code)
