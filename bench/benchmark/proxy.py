"""The proxy for allowed hosts, over the link. The far side shares this machine's loopback, so the
benchmark can be the sandbox's client."""

import base64
import contextlib
import os
import socket
import statistics
import subprocess
import time
import urllib.parse
from collections.abc import Callable, Iterator
from typing import Any

from harness import wait_for
from harness.tools import free_port

from .interactive import GROUP, MIB, download_seconds, serving
from .relay import ROUND_TRIP
from .results import Figure
from .subjects import new_sandbox, new_ssh_sandbox
from .workloads import require, timed

STREAM_MIB, POLLED_MIB = 100, 10
CONNECTIONS = 21
PAUSE = 0.6  # longer than the gap between two polls


def allow(box: Any, port: int) -> Callable[[], socket.socket]:
    """Returns a function that connects to the port through the sandbox's proxy."""
    box.ctl(f"allow 127.0.0.1:{port}")
    url = urllib.parse.urlsplit(box.must("printf %s $https_proxy"))
    login = base64.b64encode(f"{url.username}:{url.password}".encode()).decode()

    def connect() -> socket.socket:
        connection = socket.create_connection(("127.0.0.1", url.port), 120)
        connection.sendall(f"CONNECT 127.0.0.1:{port} HTTP/1.1\r\nHost: 127.0.0.1:{port}\r\n"
                           f"Proxy-Authorization: Basic {login}\r\n\r\n".encode())
        head = b""
        while not head.endswith(b"\r\n\r\n") and (byte := connection.recv(1)):
            head += byte
        require(b" 200 " in head, f"the proxy answered {head!r}")
        return connection

    return connect


def fetch_seconds(connect: Callable[[], socket.socket], wanted: bytes) -> float:
    def fetch() -> None:
        with connect() as connection:
            require(connection.makefile("rb").read() == wanted, "the download differs")
    return timed(fetch)[0]


def median_connection_seconds(connect: Callable[[], socket.socket]) -> float:
    times = []
    for _ in range(CONNECTIONS):
        time.sleep(PAUSE)
        times.append(fetch_seconds(connect, b"hello"))
    return statistics.median(times)


@contextlib.contextmanager
def ssh_reverse(host: Any, port: int) -> Iterator[int]:
    far, log = free_port(), host.folder / "reverse.log"
    with subprocess.Popen(["ssh", "-vNF", host.config, "-E", log, "-R",
                           f"127.0.0.1:{far}:127.0.0.1:{port}", "far"]) as tunnel:
        try:
            wait_for(lambda: log.exists() and "remote forward success" in log.read_text())
            yield far
        finally:
            tunnel.terminate()


def on_ssh() -> Iterator[Figure]:
    data = os.urandom(STREAM_MIB * MIB)
    with serving(data) as large, serving(b"hello") as small, new_ssh_sandbox() as box:
        ours = fetch_seconds(allow(box, large), data)
        with ssh_reverse(box.backend, large) as far:
            theirs = download_seconds(far, data)
        yield Figure(f"{STREAM_MIB} MiB through the proxy on `ssh`", ours, "s", 1.25, group=GROUP,
                     reference=theirs, reference_name="`ssh -R`")
        yield Figure("A new connection through the proxy on `ssh`",
                     median_connection_seconds(allow(box, small)) / ROUND_TRIP, "round trips", 1.5,
                     group=GROUP)


def on_agent_platform() -> Iterator[Figure]:
    data = os.urandom(POLLED_MIB * MIB)
    with serving(data) as large, serving(b"hello") as small, new_sandbox("gcp") as box:
        connect_large, connect_small = allow(box, large), allow(box, small)
        box.start("active", "sleep 3600")
        with box.counting() as used:
            seconds = median_connection_seconds(connect_small)
        yield Figure("A new connection through the proxy on Agent Platform", 1000 * seconds, "ms",
                     group=GROUP, requests=round(used.requests / CONNECTIONS), most_requests=6)
        with box.counting() as used:
            seconds = fetch_seconds(connect_large, data)
        yield Figure(f"{POLLED_MIB} MiB through the proxy on Agent Platform", seconds, "s",
                     group=GROUP, requests=used.requests, most_requests=15 * POLLED_MIB)


def proxy() -> Iterator[Figure]:
    yield from on_ssh()
    yield from on_agent_platform()
