"""What a process holds beside its memory. A fork loses its threads, and shares the rest with every other fork."""

from __future__ import annotations

import contextlib
import fcntl
import os
import stat
import sys
from dataclasses import dataclass
from pathlib import Path

from tripline_cases import SANDBOX


def descriptors() -> dict[int, os.stat_result]:
    found = {}
    for number in map(int, os.listdir("/proc/self/fd")):
        # One of them was the listing's own.
        with contextlib.suppress(OSError):
            found[number] = os.fstat(number)
    return found


def identity(file: os.stat_result) -> tuple[int, int]:
    return file.st_dev, file.st_ino


def obstacles(own: set[tuple[int, int]]) -> set[tuple[str, object]]:
    """Each as its name, and what tells it from others of that name. `own` are the server's socket and output."""
    threads = set(os.listdir("/proc/self/task")) - {str(os.getpid())}
    found: set[tuple[str, object]] = {("thread", thread) for thread in threads}
    with contextlib.suppress(ChildProcessError):
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
        found.add(("process", None))
    for number, file in descriptors().items():
        if identity(file) in own:
            continue
        # The kernel's event queues, as asyncio has one, are of no type.
        if stat.S_ISSOCK(file.st_mode) or not stat.S_IFMT(file.st_mode):
            found.add(("socket", number))
        elif stat.S_ISFIFO(file.st_mode) or os.isatty(number):
            found.add(("pipe", number))
        elif b"\nlock:" in Path(f"/proc/self/fdinfo/{number}").read_bytes():
            found.add(("lock", number))
        elif "_sqlite3" in sys.modules and is_database(number, file):
            found.add(("database", number))
    maps = Path("/proc/self/maps").read_bytes()
    if b" rw-s " in maps:
        found.update(("shared-memory", line.split()[0]) for line in maps.splitlines() if b" rw-s " in line)
    return found


def is_database(number: int, file: os.stat_result) -> bool:
    """SQLite refuses to write to a file that has been replaced since it was opened. A new one is empty."""
    if not (stat.S_ISREG(file.st_mode) and file.st_nlink and fcntl.fcntl(number, fcntl.F_GETFL) & os.O_RDWR):
        return False
    return os.pread(number, 15, 0) in (b"", b"SQLite format 3")


@dataclass
class OpenFile:
    """A file of which each fork needs a description of its own, or all would move one offset."""

    # Several only for a file without a name, as pytest's capture has them.
    numbers: list[int]
    flags: int
    offset: int
    path: str
    content: bytes | None

    def renew(self) -> None:
        if self.content is None:
            fresh = os.open(self.path, self.flags)
        else:
            # Not every Python has `os.memfd_create`.
            name = f"{SANDBOX}/nameless"
            fresh = os.open(name, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600)
            os.unlink(name)
            os.write(fresh, self.content)
            fcntl.fcntl(fresh, fcntl.F_SETFL, self.flags)
        if self.offset:
            os.lseek(fresh, self.offset, os.SEEK_SET)
        replace(self.numbers, fresh)


def replace(numbers: list[int], fresh: int) -> None:
    for number in numbers:
        os.dup2(fresh, number, os.get_inheritable(number))
    os.close(fresh)


def open_files(left_out: set[tuple[int, int]]) -> list[OpenFile]:
    files: dict[object, OpenFile] = {}
    for number, file in descriptors().items():
        if identity(file) in left_out or not (stat.S_ISREG(file.st_mode) or stat.S_ISDIR(file.st_mode)):
            continue
        link, is_nameless = Path(f"/proc/self/fd/{number}"), file.st_nlink == 0
        flags = fcntl.fcntl(number, fcntl.F_GETFL)
        offset = 0 if flags & os.O_PATH else os.lseek(number, 0, os.SEEK_CUR)
        entry = OpenFile([], flags, offset, os.readlink(link), link.read_bytes() if is_nameless else None)
        files.setdefault(identity(file) if is_nameless else number, entry).numbers.append(number)
    return list(files.values())
