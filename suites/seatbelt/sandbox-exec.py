#!/usr/bin/env python3
"""Plays macOS's `sandbox-exec` on x86-64 Linux: it reads the same profile, and enforces it by seccomp notification.

    sandbox-exec.py [--ignore OPERATION]... [--add RULE]... [--forget FILTER]... [-D NAME=VALUE]... -p PROFILE PROGRAM...

The first three options are its own, and make it a system on which the profile does something else.
"""

from __future__ import annotations

import argparse
import ctypes
import errno
import fcntl
import ipaddress
import os
import re
import socket
import struct
import sys
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

BAD_PROFILE, REFUSED = 65, 71
OLD_OPEN, OPEN, CONNECT, KILL, HERE = 2, 257, 42, 62, -100
# stat, lstat, newfstatat and statx, each with the places of its folder and name.
LOOK_UPS: dict[int, tuple[int | None, int]] = {4: (None, 0), 6: (None, 0), 262: (0, 1), 332: (0, 1)}
# The calls that change a path, each with its operation and the places of its folders and names.
CHANGES: dict[int, tuple[str, list[tuple[int | None, int]]]] = {
    **dict.fromkeys([83, 90], ("file-write-create", [(None, 0)])),
    **dict.fromkeys([258, 268], ("file-write-create", [(0, 1)])),
    **dict.fromkeys([84, 87], ("file-write-unlink", [(None, 0)])),
    263: ("file-write-unlink", [(0, 1)]),
    82: ("file-write-unlink", [(None, 0), (None, 1)]),
    **dict.fromkeys([264, 316], ("file-write-unlink", [(0, 1), (2, 3)])),
}
KNOWN_OPERATIONS = re.compile(
    r"default|file-write(\*|-unlink)|file-read-(meta)?data|network-outbound|signal|process-exec|mach-lookup"
    r"|user-preference-write|appleevent-send|lsopen"
)
Subject = tuple[str, str]


def parse(text: str, parameters: dict[str, str]) -> list[Any]:
    lists: list[list[Any]] = [[]]
    for token in re.findall(r'[()]|"[^"]*"|[^\s()"]+', text):
        if token == "(":
            lists.append([])
        elif token == ")":
            done = lists.pop()
            if done[0] == "subpath" and not re.fullmatch(r"/|/.*[^/]", done[1]):
                raise ValueError("a subpath must be absolute, and must not end with a slash")
            lists[-1].append(parameters[done[1]] if done[0] == "param" else done)
        else:
            lists[-1].append(token.strip('"'))
    ([version, *rules],) = lists
    names = [word for rule in rules for word in rule[1:] if isinstance(word, str)]
    if version != ["version", "1"] or not all(map(KNOWN_OPERATIONS.fullmatch, names)):
        raise ValueError("unbound variable")
    return rules


def matches(condition: list[Any], kind: str, value: str) -> bool:
    name, *rest = condition
    if name == "remote" and rest[0] == "ip":
        return kind == "ip" and all(it in ("*", given) for it, given in zip(rest[1].split(":"), value.split(":")))
    if name == "remote":
        return kind == "socket" and all(matches(inner, "path", value) for inner in rest[1:])
    if name == "target":
        return bool(value == rest[0])
    if kind != "path":
        return False
    if name == "subpath":
        return Path(value).is_relative_to(rest[0])
    return bool(re.search(rest[0], value) if name.endswith("regex") else value == rest[0])


def allows(rules: list[Any], operation: str, subject: Subject) -> bool:
    """The last rule that matches decides, and one for the operation itself outranks any for a wildcard."""
    for name in (operation, re.sub(r"^file-write.*", "file-write*", operation)):
        for verdict, *rest in reversed(rules):
            conditions = [it for it in rest if isinstance(it, list)]
            if name in rest and (not conditions or any(matches(it, *subject) for it in conditions)):
                return bool(verdict == "allow")
    return True


def is_inside(pid: int) -> bool:
    while pid > 1 and pid != os.getpid():
        pid = int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[1])
    return pid == os.getpid()


def deeds(pid: int, number: int, args: tuple[int, ...]) -> Iterator[tuple[str, Subject]]:
    def read(at: int, length: int) -> bytes:
        with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
            return os.pread(memory.fileno(), length, at)

    def path(folder: int, name: bytes) -> str:
        start = "cwd" if ctypes.c_int(folder).value == HERE else f"fd/{folder}"
        return os.path.realpath(os.path.join(f"/proc/{pid}/{start}", os.fsdecode(name.partition(b"\0")[0])))

    if number == OLD_OPEN:
        yield from deeds(pid, OPEN, (HERE, *args))
    elif number == OPEN:
        is_writing = args[2] & (os.O_WRONLY | os.O_RDWR | os.O_CREAT)
        file = path(args[0], read(args[1], 4096))
        # This process's own descriptors say nothing of the caller's.
        if not re.match(r"/(proc|dev/(fd|std))", os.fsdecode(read(args[1], 16))):
            yield "file-write-data" if is_writing else "file-read-data", ("path", file)
    elif number in LOOK_UPS:
        folder, name = LOOK_UPS[number]
        yield "file-read-metadata", ("path", path(HERE if folder is None else args[folder], read(args[name], 4096)))
    elif number == CONNECT:
        address = read(args[1], args[2])
        (family,) = struct.unpack_from("H", address)
        if family == socket.AF_UNIX and os.path.exists(file := path(HERE, address[2:])):
            yield "network-outbound", ("socket", file)
        elif family in (socket.AF_INET, socket.AF_INET6):
            ip = ipaddress.ip_address(address[4:8] if family == socket.AF_INET else address[8:24])
            port = int.from_bytes(address[2:4], "big")
            yield "network-outbound", ("ip", f"{'localhost' if ip.is_loopback else 'remote'}:{port}")
    elif number == KILL:
        is_own = is_inside(abs(ctypes.c_int(args[0]).value) or pid)
        yield "signal", ("target", "same-sandbox" if is_own else "others")
    else:
        operation, places = CHANGES[number]
        for folder, name in places:
            file = path(HERE if folder is None else args[folder], read(args[name], 4096))
            # As on macOS, a call that would fail anyway is not asked about.
            is_moot = os.path.lexists(file) if number in (83, 258) else len(places) == 1 and not os.path.lexists(file)
            if not is_moot:
                yield operation, ("path", file)


def serve(listener: int, rules: list[Any], ignored: list[str]) -> None:
    receive, send, go_on = 0xC0502100, 0xC0182101, 1
    while True:
        try:
            call = bytearray(80)
            fcntl.ioctl(listener, receive, call)
        except OSError:
            continue
        identity, pid, _, number, _, _, *args = struct.unpack("QIIiIQ6Q", call)
        try:
            asked = [it for it in deeds(pid, number, tuple(args)) if not it[0].startswith(tuple(ignored))]
            is_allowed = all(allows(rules, operation, subject) for operation, subject in asked)
        except OSError:
            is_allowed = True
        answer = struct.pack("QqiI", identity, 0, *((0, go_on) if is_allowed else (-errno.EPERM, 0)))
        try:
            fcntl.ioctl(listener, send, answer)
        except OSError:
            continue


def listen(numbers: list[int]) -> int:
    """Stops these calls of this process and of all that it starts."""
    load_number, if_equal, give, stop, allow = 0x20, 0x15, 0x06, 0x7FC00000, 0x7FFF0000
    tests = [(if_equal, len(numbers) - at, 0, number) for at, number in enumerate(numbers)]
    steps = [(load_number, 0, 0, 0), *tests, (give, 0, 0, allow), (give, 0, 0, stop)]
    program = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    libc = ctypes.CDLL(None)
    libc.prctl(38, 1, 0, 0, 0)  # no new privileges
    return int(libc.syscall(317, 1, 8, struct.pack("HP", len(steps), ctypes.addressof(program))))


def main() -> int:
    parser = argparse.ArgumentParser()
    for option in ("--ignore", "--add", "--forget", "-D"):
        parser.add_argument(option, action="append", default=[])
    parser.add_argument("-p", required=True)
    parser.add_argument("command", nargs=argparse.REMAINDER)
    options = parser.parse_args()
    for name in options.forget:
        options.p = options.p.replace(f"({name} ", '(subpath "/nowhere" ')
    try:
        rules = parse("\n".join([options.p, *options.add]), dict(it.split("=", 1) for it in options.D))
    except (IndexError, KeyError, ValueError) as error:
        print(f"sandbox-exec: {error}", file=sys.stderr)
        return BAD_PROFILE
    ours, theirs = socket.socketpair()
    if (child := os.fork()) == 0:
        # Look-ups are many, so they are stopped only if a rule needs them.
        look_ups = list(LOOK_UPS) if "file-read-metadata" in options.p else []
        if (listener := listen([OLD_OPEN, OPEN, CONNECT, KILL, *CHANGES, *look_ups])) < 0:
            print("sandbox-exec: sandbox_apply: Operation not permitted", file=sys.stderr, flush=True)
            os._exit(REFUSED)
        socket.send_fds(theirs, [b"."], [listener])
        os.execv(options.command[0], options.command)
    theirs.close()
    # The worker's lifeline must close with the worker.
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    for listener in socket.recv_fds(ours, 1, 1)[1]:
        threading.Thread(target=serve, args=(listener, rules, options.ignore), daemon=True).start()
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


if __name__ == "__main__":
    sys.exit(main())
