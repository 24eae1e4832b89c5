#!/usr/bin/env python3
"""Runs a command as on another x86-64 host: imitate.py wsl|no-subreaper COMMAND..."""

import contextlib
import ctypes
import fcntl
import os
import socket
import struct
import sys
import threading

LOAD, IF_EQUAL, GIVE = 0x20, 0x15, 0x06
ALLOW, NOTIFY, INVALID = 0x7FFF0000, 0x7FC00000, 0x00050016
BIND, LISTEN, PRCTL, SET_SUBREAPER = 49, 50, 157, 36
# WSL2's mirrored networking looks at each call that claims a port. An emulator does not know the other request.
HOSTS = {
    "wsl": [(LOAD, 0, 0, 0), (IF_EQUAL, 1, 0, BIND), (IF_EQUAL, 0, 1, LISTEN), (GIVE, 0, 0, NOTIFY)],
    "no-subreaper": [
        *[(LOAD, 0, 0, 0), (IF_EQUAL, 0, 3, PRCTL), (LOAD, 0, 0, 16), (IF_EQUAL, 0, 1, SET_SUBREAPER)],
        (GIVE, 0, 0, INVALID),
    ],
}


def install(host: str) -> int:
    steps = [*HOSTS[host], (GIVE, 0, 0, ALLOW)]
    program = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    libc = ctypes.CDLL(None)
    libc.prctl(38, 1, 0, 0, 0)  # no new privileges
    with_listener = 8 if host == "wsl" else 0
    return int(libc.syscall(317, 1, with_listener, struct.pack("HP", len(steps), ctypes.addressof(program))))


def let_all_go_on(listener: int) -> None:
    while True:
        with contextlib.suppress(OSError):
            call = bytearray(80)
            fcntl.ioctl(listener, 0xC0502100, call)
            fcntl.ioctl(listener, 0xC0182101, bytes(call[:8]) + struct.pack("qiI", 0, 0, 1))


def main(host: str, *command: str) -> int:
    ours, theirs = socket.socketpair()
    if (child := os.fork()) == 0:
        if (listener := install(host)) < 0:
            sys.exit("cannot install the filter")
        socket.send_fds(theirs, [b"."], [listener] if listener else [])
        os.execvp(command[0], command)
    theirs.close()
    for listener in socket.recv_fds(ours, 1, 1)[1]:
        threading.Thread(target=let_all_go_on, args=(listener,), daemon=True).start()
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
