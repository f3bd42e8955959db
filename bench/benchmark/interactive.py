"""A terminal's echo and a forwarded port, over the link."""

import contextlib
import os
import pty
import select
import socket
import statistics
import subprocess
import threading
import time
from collections.abc import Iterator
from typing import Any

from harness import program, wait_for
from harness.tools import free_port

from .relay import ROUND_TRIP
from .results import Figure
from .subjects import new_sandbox, new_ssh_sandbox
from .workloads import require, timed

GROUP = "Terminals and ports"
MIB = 1 << 20
KEYS = 21
KEY_PAUSE = 0.5


def await_text(terminal: int, text: bytes) -> None:
    shown = b""
    while text not in shown:
        require(bool(select.select([terminal], [], [], 30)[0]), f"no {text!r} after {shown!r}")
        shown += os.read(terminal, 4096)


def echo_milliseconds(box: Any) -> float:
    ours, theirs = pty.openpty()
    command = [program("differently"), "exec", "-t", "--", "sh", "-c", "echo ready; cat"]
    with subprocess.Popen(command, cwd=box.files, env=box.mount.env, stdin=theirs, stdout=theirs,
                          stderr=theirs) as client:
        try:
            await_text(ours, b"ready")
            times = []
            for _ in range(KEYS):
                time.sleep(KEY_PAUSE)
                os.write(ours, b"x")
                times.append(timed(lambda: await_text(ours, b"x"))[0])
        finally:
            client.terminate()
            os.close(ours)
            os.close(theirs)
    return 1000 * statistics.median(times)


def echo() -> Iterator[Figure]:
    with new_ssh_sandbox() as box:
        yield Figure("A key's echo on `ssh`", echo_milliseconds(box), "ms", 1000 * ROUND_TRIP + 10,
                     group=GROUP)
    with new_sandbox("gcp") as box:
        yield Figure("A key's echo on Agent Platform", echo_milliseconds(box), "ms",
                     2000 * ROUND_TRIP + 50, group=GROUP)


@contextlib.contextmanager
def serving(data: bytes) -> Iterator[int]:
    """The far side shares this machine's loopback, so this is a server of the sandbox too."""
    def serve() -> None:
        with contextlib.suppress(OSError):
            while True:
                with listener.accept()[0] as client:
                    client.sendall(data)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        yield listener.getsockname()[1]
        listener.shutdown(socket.SHUT_RDWR)


def download_seconds(port: int, wanted: bytes) -> float:
    def download() -> None:
        with socket.create_connection(("127.0.0.1", port), 120) as connection:
            require(connection.makefile("rb").read() == wanted, "the download differs")
    return timed(download)[0]


def forward() -> Iterator[Figure]:
    data = os.urandom(100 * MIB)
    with serving(data) as port, new_ssh_sandbox() as box:
        ours = download_seconds(box.forward(port), data)
        local, log = free_port(), box.backend.folder / "tunnel.log"
        with subprocess.Popen(["ssh", "-vNF", box.backend.config, "-E", log, "-L",
                               f"127.0.0.1:{local}:127.0.0.1:{port}", "far"]) as tunnel:
            try:
                wait_for(lambda: log.exists() and "Entering interactive" in log.read_text())
                theirs = download_seconds(local, data)
            finally:
                tunnel.terminate()
    yield Figure("100 MiB through `forward` on `ssh`", ours, "s", 2, group=GROUP, reference=theirs,
                 reference_name="`ssh -L`")

    data = data[:10 * MIB]
    with serving(data) as port, new_sandbox("gcp") as box:
        local = box.forward(port)
        with box.counting() as used:
            seconds = download_seconds(local, data)
    yield Figure("10 MiB through `forward` on Agent Platform", seconds, "s", group=GROUP,
                 requests=used.requests, most_requests=500)
