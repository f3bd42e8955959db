"""A loopback link with a round trip and a bandwidth, in a process of its own.

Run as a program, it prints its port and serves until its stdin ends. Its arguments are a port to
forward to, or a command to start for each connection.
"""

import contextlib
import queue
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Iterator

ROUND_TRIP = 0.05
BYTES_PER_SECOND = 100e6 / 8
PIECE = 32768
# A sender may queue this many seconds ahead of the wire, so that a late thread leaves no gap.
BUFFER = 0.02
# What a receiver that has stopped reading leaves in flight, like a TCP window.
WINDOW_PIECES = 512


def sleep_until(moment: float) -> None:
    time.sleep(max(moment - time.monotonic(), 0))


class Direction:
    """One way of the link, which all connections share."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._free_at = 0.0

    def carry(self, source: socket.socket, sink: socket.socket) -> None:
        pieces: queue.Queue[tuple[float, bytes]] = queue.Queue(WINDOW_PIECES)
        delivery = threading.Thread(target=self._deliver, args=(pieces, sink), daemon=True)
        delivery.start()
        with contextlib.suppress(OSError):
            while data := source.recv(PIECE):
                with self._lock:
                    sent = max(self._free_at, time.monotonic()) + len(data) / BYTES_PER_SECOND
                    self._free_at = sent
                pieces.put((sent + ROUND_TRIP / 2, data))
                sleep_until(sent - BUFFER)
        pieces.put((time.monotonic() + ROUND_TRIP / 2, b""))
        delivery.join()

    @staticmethod
    def _deliver(pieces: "queue.Queue[tuple[float, bytes]]", sink: socket.socket) -> None:
        data = b"."
        while data:
            arrival, data = pieces.get()
            sleep_until(arrival)
            with contextlib.suppress(OSError):
                if data:
                    sink.sendall(data)
                else:
                    sink.shutdown(socket.SHUT_WR)


def connect(target: list[str]) -> socket.socket:
    if target[0].isdigit():
        far = socket.create_connection(("127.0.0.1", int(target[0])))
        far.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return far
    far, theirs = socket.socketpair()
    with theirs:
        subprocess.Popen(target, stdin=theirs.fileno(), stdout=theirs.fileno())
    return far


def serve(near: socket.socket, target: list[str], up: Direction, down: Direction) -> None:
    near.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    time.sleep(ROUND_TRIP)  # TCP's handshake
    with contextlib.suppress(ConnectionError), near, connect(target) as far:
        back = threading.Thread(target=down.carry, args=(far, near), daemon=True)
        back.start()
        up.carry(near, far)
        back.join()


def accept(listener: socket.socket, target: list[str]) -> None:
    up, down = Direction(), Direction()
    while True:
        near, _ = listener.accept()
        threading.Thread(target=serve, args=(near, target, up, down), daemon=True).start()


@contextlib.contextmanager
def relay(*target: object) -> Iterator[int]:
    """Gives the port of a new link to `target`."""
    with subprocess.Popen([sys.executable, "-I", __file__, *map(str, target)],
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout
        yield int(process.stdout.readline())


def main() -> None:
    listener = socket.create_server(("127.0.0.1", 0), backlog=512)
    threading.Thread(target=accept, args=(listener, sys.argv[1:]), daemon=True).start()
    print(listener.getsockname()[1], flush=True)
    sys.stdin.read()


if __name__ == "__main__":
    main()
