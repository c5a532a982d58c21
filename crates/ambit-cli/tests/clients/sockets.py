"""Tries each kind of socket on the listeners that a test has opened."""

import sys
from collections.abc import Callable
from socket import AF_INET, AF_UNIX, SOCK_DGRAM, socket, socketpair


def attempt(send: Callable[[], object]) -> str:
    try:
        send()
    except PermissionError:
        return "denied"
    return "sent"


tcp, udp = (("127.0.0.1", int(port)) for port in sys.argv[1:])
print(
    attempt(lambda: socket(AF_INET).connect(tcp)),
    attempt(lambda: socket(AF_INET, SOCK_DGRAM).sendto(b"x", udp)),
    attempt(lambda: socket(AF_UNIX).connect("probe/stream")),
    attempt(lambda: socketpair(AF_UNIX, SOCK_DGRAM)[0].sendto(b"x", "probe/datagram")),
    "paired" if attempt(socketpair) == "sent" else "unpaired",
)
