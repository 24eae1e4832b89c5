"""The socket between a pytest process and its worker. `worker/channel.rs` describes the messages.

Tests and their imports often patch `socket` and `os`, so this holds on to the built-in functions behind them.
"""

from __future__ import annotations

import array
import io
import os
import struct
from _socket import CMSG_LEN, socket
from json import dumps

LENGTH = struct.Struct("=I")


class Channel:
    def __init__(self, descriptor: int) -> None:
        os.set_inheritable(descriptor, False)
        self.file = io.FileIO(descriptor, "r+")

    def send(self, message: object) -> None:
        text = dumps(message).encode()
        unsent = LENGTH.pack(len(text)) + text
        while unsent:
            unsent = unsent[self.file.write(unsent) :]

    def receive(self) -> list[str] | None:
        """The words of the next message, or `None` once the worker has closed its end."""
        header = self.read(LENGTH.size)
        if len(header) < LENGTH.size:
            return None
        return os.fsdecode(self.read(*LENGTH.unpack(header))).split("\0")

    def read(self, length: int) -> bytes:
        data = b""
        while len(data) < length and (more := self.file.read(length - len(data))):
            data += more
        return data

    def receive_descriptor(self) -> int | None:
        """An open file that the worker passes, or `None` once it has closed its end."""
        connection = socket(fileno=os.dup(self.file.fileno()))
        # A module may have set a default timeout.
        connection.settimeout(None)
        enclosed = array.array("i")
        _, parts, _, _ = connection.recvmsg(1, CMSG_LEN(enclosed.itemsize))
        connection.close()
        if not parts:
            return None
        enclosed.frombytes(parts[0][2])
        return enclosed[0]
