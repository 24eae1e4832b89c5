"""Mocks of remote services, for a network namespace that has their addresses and no way out.

What reaches one is written to the file that the first argument names.
"""

import itertools
import socket
import sys
import threading
from collections.abc import Callable
from typing import Any

ADDRESSES = {"api.test": itertools.repeat(7), "other.test": itertools.repeat(8), "many.test": itertools.count(20)}


def note(what: bytes) -> None:
    with open(sys.argv[1], "ab") as log:
        log.write(what + b"\n")


def service(client: socket.socket) -> None:
    note(client.recv(99))


def proxy(client: socket.socket) -> None:
    note(b" ".join(itertools.takewhile(bool, map(bytes.strip, client.makefile("rb")))))
    client.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")


def name_server(query: bytes) -> bytes | None:
    labels, at = [], 12
    while query[at]:
        labels.append(query[at + 1 : at + 1 + query[at]].decode())
        at += 1 + query[at]
    if labels[0] == "silent":
        return None
    addresses = ADDRESSES.get(".".join(labels))
    record = b""
    if addresses and query[at + 2] == 1:
        record = bytes([192, 12, 0, 1, 0, 1, 0, 0, 0, 0, 0, 4, 198, 51, 100, next(addresses)])
    return query[:2] + bytes([129, 128, 0, 1, 0, bool(record), 0, 0, 0, 0]) + query[12 : at + 5] + record


def accept(server: socket.socket, serve: Callable[[socket.socket], None]) -> None:
    while True:
        with server.accept()[0] as client:
            serve(client)


def receive(server: socket.socket, answer: Callable[[bytes], bytes | None]) -> None:
    while True:
        message, sender = server.recvfrom(512)
        if reply := answer(message):
            server.sendto(reply, sender)


def start(loop: Callable[[socket.socket, Any], None], port: int, handler: object) -> None:
    server = socket.socket(socket.AF_INET6, socket.SOCK_STREAM if loop is accept else socket.SOCK_DGRAM)
    server.bind(("::", port))
    if loop is accept:
        server.listen()
    threading.Thread(target=loop, args=(server, handler)).start()


start(accept, 8443, service)
start(accept, 3128, proxy)
start(receive, 8125, note)
start(receive, 53, name_server)
note(b"ready")
