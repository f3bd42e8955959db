"""forward and unforward. test_tunnel.py has the tunnel's own tests."""

import concurrent.futures
import contextlib
import errno
import hashlib
import http.client
import os
import random
import shutil
import socket
import subprocess
import time
import urllib.request

import pytest

from emulators.faults import Fault
from emulators.variant import SYSTEM_PATH, Variant
from harness import SOURCE_DIR, backends, fails_with, wait_for
from harness.setups import GVISOR, run_on
from harness.tools import free_port, has_ipv6

LANGUAGES = ("python3", "perl", "node")
FALLBACKS = ("socat", "nc", "bash")
EVERY_BYTE = bytes(range(256))
on_gcp = pytest.mark.backends("gcp")
on_both_transports = run_on([("local", "writeback", "gnu"), ("gcp", "writeback", "gnu")])


def serve(sandbox, address="127.0.0.1", node="node"):
    """Starts tests/support/node/server.cjs there, and returns its port."""
    port = free_port()
    shutil.copy(SOURCE_DIR / "tests/support/node/server.cjs", sandbox.files)
    job = sandbox.start(f"server{port}", f"exec {node} server.cjs {address} {port}")
    wait_for((job / "stdout").read_text, what=(job / "stderr").read_text)
    return port


@pytest.fixture
def local(sandbox):
    return sandbox.forward(serve(sandbox))


def connect(port, service=b""):
    connection = socket.create_connection(("127.0.0.1", port), 90)
    connection.sendall(service)
    return connection


def receive(connection, size=None):
    with connection.makefile("rb") as file:
        return file.read(size)


def echoes(port, data=b"hello"):
    with connect(port, b"E" + data) as connection:
        return receive(connection, len(data)) == data


def is_reset(port):
    with contextlib.suppress(ConnectionError), connect(port, b"Ehello") as connection:
        receive(connection, 1)
        return False
    return True


def connection_jobs(sandbox):
    return {line for line in sandbox.job_processes()
            if line.split()[0] in FALLBACKS[:-1] or "/dev/tcp" in line or "dfs_connect" in line}


@run_on([(name, "writeback", "gnu" if name in ("bubblewrap", "cloud_run") else "busybox")
         for name in backends.names() if name != "gvisor"] + GVISOR)
def test_on_every_adapter(sandbox):
    data = random.Random(1).randbytes(300_000)
    (sandbox.files / "page").write_bytes(data)
    port = free_port()
    sandbox.start("web", f"$(command -v busybox) httpd -f -p 127.0.0.1:{port}")
    local = sandbox.forward(port)
    assert sandbox.info()["forwards"] == [{"port": port, "local": local}]

    def fetch():
        with contextlib.suppress(OSError):
            return urllib.request.urlopen(f"http://127.0.0.1:{local}/page", timeout=60).read()

    assert wait_for(fetch, 60, sandbox.errors) == data
    sandbox.ctl(f"unforward {port}")
    assert sandbox.info()["forwards"] == []
    with fails_with(errno.ECONNREFUSED):
        connect(local)


@on_both_transports
def test_keep_alive(local):
    client = http.client.HTTPConnection("127.0.0.1", local, timeout=60)
    for number in range(1, 6):
        client.request("GET", "/page")
        assert client.getresponse().read() == b"/page %d" % number
    client.close()


@pytest.mark.parametrize("program", FALLBACKS)
def test_with_no_relay_each_connection_is_a_job(make_backend, make_mount, backend_name, program):
    variant = Variant(missing=LANGUAGES + FALLBACKS[:FALLBACKS.index(program)])
    sandbox = make_mount(make_backend(backend_name, variant)).pool().create()
    node = shutil.which("node", path=SYSTEM_PATH)
    local = sandbox.forward(serve(sandbox, node=node))
    data = EVERY_BYTE + random.Random(1).randbytes(200_000) + b"\xff"
    assert echoes(local, data)
    if program != "bash":
        with connect(local, b"H" + data) as connection:
            connection.shutdown(socket.SHUT_WR)
            assert receive(connection).decode() == hashlib.sha1(data).hexdigest()
    assert echoes(sandbox.forward(serve(sandbox, "::1" if has_ipv6() else "127.0.0.1", node)))
    assert is_reset(sandbox.forward(free_port()))
    assert not sandbox.relays()
    wait_for(lambda: not connection_jobs(sandbox), 60, lambda: connection_jobs(sandbox))


@run_on([("gcp", "writeback", "gnu"), ("docker", "writeback", "node")])
def test_fifty_connections_at_once(sandbox, local):
    with contextlib.ExitStack() as stack, concurrent.futures.ThreadPoolExecutor(50) as threads:
        connections = [stack.enter_context(connect(local, b"E")) for _ in range(50)]

        def talk(number):
            connections[number].sendall(b"%05d" % number)
            return int(receive(connections[number], 5))

        for _ in range(2):
            assert list(threads.map(talk, range(50))) == list(range(50))
        assert sandbox.must("echo files and commands go on")


@on_both_transports
def test_each_trouble_has_its_answer_and_stops_nothing_else(sandbox, local):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        number = taken.getsockname()[1]
        with fails_with(errno.EADDRINUSE):
            sandbox.ctl(f"forward {free_port()} {number}")
    assert f"127.0.0.1:{number}" in sandbox.errors()

    closed = free_port()
    assert is_reset(sandbox.forward(closed))
    assert f"takes a connection to port {closed}" in sandbox.errors()
    with fails_with(errno.ENOENT):
        sandbox.ctl("unforward 1")
    for line in ("forward", "forward 0", "forward 65536", "forward web", "forward 80 1 2"):
        with fails_with(errno.EINVAL):
            sandbox.ctl(line)
    assert echoes(local)

    sandbox.ctl("pause")
    assert is_reset(local)
    assert "paused" in sandbox.errors()
    sandbox.ctl("resume")
    keeps_memory = sandbox.pool.info()["pause_keeps"] == "memory"
    assert echoes(local if keeps_memory else sandbox.forward(serve(sandbox)))


def test_a_port_that_would_lead_to_itself_is_refused(sandbox):
    reply = sandbox.ask(f"forward {free_port()}")
    assert not reply["ok"] and "shares this machine's network" in reply["message"]


@on_gcp
@pytest.mark.variant(missing=LANGUAGES + FALLBACKS)
def test_missing_programs_are_named(sandbox):
    reply = sandbox.ask("forward 80 0")
    assert reply["error"] == "unsupported"
    assert all(name in reply["message"] for name in LANGUAGES + FALLBACKS)


@pytest.mark.backends("local")
@pytest.mark.skipif(os.geteuid() != 0, reason="only root can be another user")
def test_other_users_are_kept_out(sandbox, local):
    def answer(user):
        return subprocess.run(["socat", "-t", "30", "-", f"TCP:127.0.0.1:{local}"], input=b"Ehi",
                              user=user, cwd="/", capture_output=True, timeout=60).stdout

    assert (answer(0), answer(65534)) == (b"hi", b"")
    assert "another user" in sandbox.errors()


@on_gcp
def test_lost_replies_lose_and_repeat_no_byte(sandbox, local):
    rules = [sandbox.faults.add(fault, "exec", nth=1 + 2 * place)
             for place, fault in enumerate([Fault.LOST, Fault.CUT, Fault.LATE, Fault.REFUSED])]
    assert echoes(local, random.Random(1).randbytes(300_000))
    assert all(rule.hits for rule in rules)


@on_gcp
@pytest.mark.pool(requestsPerMinute=120)
def test_connections_leave_quota_for_files(sandbox, local):
    with connect(local, b"Ex") as connection:
        assert receive(connection, 1) == b"x"
        began = time.monotonic()
        with sandbox.counting() as used:
            for _ in range(3):
                connection.sendall(b"x")
                receive(connection, 1)
        assert used.requests <= time.monotonic() - began + 3
        connection.sendall(bytes(1 << 20))
        (sandbox.files / "file").write_text("through")
        assert sandbox.must("cat file") == "through"


@on_both_transports
def test_forwards_end_with_the_mount(sandbox, local):
    with connect(local, b"Ehi") as connection:
        assert receive(connection, 2) == b"hi"
        assert sandbox.relays()
        assert sandbox.mount.unmount() == 0
        with fails_with(errno.ECONNRESET):
            receive(connection)
    wait_for(lambda: not sandbox.relays())
    sandbox.mount.start()
    assert sandbox.info()["forwards"] == []


@on_both_transports
def test_a_download_larger_than_the_window(sandbox):
    data = random.Random(1).randbytes(12 << 20)
    with socket.create_server(("127.0.0.1", 0)) as server, \
            concurrent.futures.ThreadPoolExecutor(1) as threads, \
            connect(sandbox.forward(server.getsockname()[1])) as client:
        download = threads.submit(receive, client)
        with server.accept()[0] as served:
            served.sendall(data)
        assert download.result() == data
