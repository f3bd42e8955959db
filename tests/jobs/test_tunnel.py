"""reverse, and the tunnel that carries it and forward."""

import concurrent.futures
import contextlib
import errno
import hashlib
import json
import os
import random
import signal
import socket
import socketserver
import subprocess
import threading
import time

import pytest

from emulators.faults import Fault
from emulators.guest import signal_all
from emulators.variant import Variant
from harness import fails_with, program, wait_for
from harness.setups import run_on
from harness.tools import command_line, free_port, has_ipv6

LANGUAGES = {"python3": "py", "perl": "pl", "node": "cjs"}
on_gcp = pytest.mark.backends("gcp")
on_both_transports = run_on([("local", "writeback", "gnu"), ("gcp", "writeback", "gnu")])


class Service(socketserver.BaseRequestHandler):
    """The first byte of a connection says what the client wants."""

    def handle(self):
        with contextlib.suppress(OSError):
            getattr(self, self.request.recv(1).decode(), lambda: None)()

    def pieces(self):
        return iter(lambda: self.request.recv(1 << 16), b"")

    def E(self):
        """Echoes."""
        for piece in self.pieces():
            self.request.sendall(piece)

    def H(self):
        """Answers only when the client has closed its side."""
        self.request.sendall(hashlib.sha1(b"".join(self.pieces())).hexdigest().encode())

    def K(self):
        """Closes its own side first, and then keeps what the client sends."""
        self.request.sendall(b"bye")
        self.request.shutdown(socket.SHUT_WR)
        self.server.kept.append(b"".join(self.pieces()))

    def F(self):
        """Floods."""
        while True:
            self.server.flooded += self.request.send(bytes(1 << 16))

    def S(self):
        """Streams events."""
        while not self.server.closing.wait(0.02):
            self.request.sendall(b"event\n")


class Server(socketserver.ThreadingTCPServer):
    daemon_threads, request_queue_size = True, 512

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Service)
        self.port, self.kept, self.flooded = self.server_address[1], [], 0
        self.closing = threading.Event()


@pytest.fixture
def server():
    with Server() as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.closing.set()
        server.shutdown()


@pytest.fixture(params=LANGUAGES)
def language(request):
    return request.param


@pytest.fixture
def each_relay(make_backend, make_mount, backend_name, language):
    """A sandbox that has only this language."""
    variant = Variant(missing=tuple(name for name in LANGUAGES if name != language))
    return make_mount(make_backend(backend_name, variant)).pool().create()


def reverse(sandbox, server):
    port = free_port()
    assert sandbox.ask(f"reverse {port} {server.port}") == {
        "ok": True, "port": port, "local": server.port}
    return port


# Local and emulated sandboxes share this machine's loopback, so a test can be their client.

def connect(port, service=b""):
    connection = socket.create_connection(("127.0.0.1", port), 60)
    connection.sendall(service)
    return connection


def receive(connection, size=None):
    with connection.makefile("rb", 0 if size == 1 else -1) as file:
        return file.read(size)


def echoes(port, data=b"hello"):
    with contextlib.suppress(ConnectionError), connect(port, b"E") as connection:
        with concurrent.futures.ThreadPoolExecutor(1) as threads:
            threads.submit(connection.sendall, data)
            return receive(connection, len(data)) == data
    return False


def echo_command(port):
    return f"echo Ehello | socat -t 30 - TCP:127.0.0.1:{port}"


def exec_requests(sandbox):
    return sandbox.backend.emulator.count("exec")


def stays_quiet(sandbox):
    """Whether a connection that waits in the sandbox, which ends a poll, causes no request."""
    before = exec_requests(sandbox)
    with connect(sandbox.info()["reverses"][0]["port"], b"?"):
        time.sleep(1)
    return exec_requests(sandbox) == before


@pytest.mark.slow
@pytest.mark.no_quota
@on_both_transports
def test_each_relay_carries_both_ways(each_relay, server, language):
    sandbox = each_relay
    port = reverse(sandbox, server)
    sandbox.start("active", "sleep 600")
    assert any(f".{LANGUAGES[language]}" in command_line(pid) for pid in sandbox.relays())
    size = 300_000 if sandbox.backend.emulator else 5_000_000
    data = bytes(range(256)) + random.Random(1).randbytes(size)

    for end in (port, sandbox.forward(server.port)):
        assert echoes(end, data)
        with connect(end, b"H" + data[:1000]) as connection:
            connection.shutdown(socket.SHUT_WR)
            assert receive(connection).decode() == hashlib.sha1(data[:1000]).hexdigest()
        with connect(end, b"K") as connection:
            assert receive(connection) == b"bye"
            connection.sendall(b"last words")
        assert wait_for(lambda: server.kept).pop() == b"last words"

    if has_ipv6():
        with socket.create_server(("::1", 0), family=socket.AF_INET6) as only_ipv6, \
                connect(sandbox.forward(only_ipv6.getsockname()[1]), b"!"):
            only_ipv6.settimeout(60)
            with only_ipv6.accept()[0] as served:
                assert served.recv(1) == b"!"
    closed = free_port()
    assert not echoes(sandbox.forward(closed))
    assert f"in the sandbox takes a connection to port {closed}" in sandbox.errors()
    with socket.create_server(("127.0.0.1", 0)) as taken, fails_with(errno.EADDRINUSE):
        sandbox.ctl(f"reverse {taken.getsockname()[1]} {server.port}")

    with connect(port, b"Ehi") as connection:
        assert receive(connection, 2) == b"hi"
        sandbox.ctl(f"unreverse {port}")
        with fails_with(errno.ECONNRESET):
            receive(connection)
    with fails_with(errno.ECONNREFUSED):
        connect(port)
    for forward in sandbox.info()["forwards"]:
        sandbox.ctl(f"unforward {forward['port']}")
    wait_for(lambda: not sandbox.relays())


@pytest.mark.slow
@pytest.mark.backends("local")
def test_many_connections_and_a_stalled_one(each_relay, server):
    sandbox = each_relay
    port, local = reverse(sandbox, server), sandbox.forward(server.port)
    with contextlib.ExitStack() as stack:
        stalled = [stack.enter_context(connect(end, b"F")) for end in (port, local)]
        connections = [stack.enter_context(connect(end, b"E%03d" % number))
                       for number, end in enumerate([port, local] * 100)]
        assert [int(receive(connection, 3)) for connection in connections] == list(range(200))
        assert len(sandbox.processes()) < 10 and len(sandbox.relays()) == 2
        assert echoes(port, bytes(3 << 20)) and 0 < server.flooded < 64 << 20
        assert all(receive(connection, 1 << 20) for connection in stalled)

    # Those beyond the limit wait for their turn.
    with contextlib.ExitStack() as stack:
        connections = [stack.enter_context(connect(port, b"Ehi")) for _ in range(260)]
        for connection in connections:
            assert receive(connection, 2) == b"hi"
            connection.close()


@pytest.mark.backends("local", "cloud_run", "gcp", "e2b", "daytona")
def test_the_verbs_and_their_errors(sandbox, server):
    port = reverse(sandbox, server)
    assert sandbox.must(echo_command(port)) == "hello\n"
    sandbox.ctl(f"reverse {port} {server.port}")
    with fails_with(errno.EEXIST):
        sandbox.ctl(f"reverse {port} {free_port()}")
    with fails_with(errno.ENOENT):
        sandbox.ctl("unreverse 1")
    for line in ("reverse", "reverse 0", "reverse 65536", "reverse db", "reverse 8000 0"):
        with fails_with(errno.EINVAL):
            sandbox.ctl(line)
    if sandbox.backend.name != "cloud_run":  # which has a loopback of its own
        assert "shares this machine's network" in sandbox.ask(f"reverse {free_port()}")["message"]
    assert sandbox.info()["reverses"] == [{"port": port, "local": server.port}]

    dead, closed = free_port(), free_port()
    sandbox.ctl(f"reverse {dead} {closed}")
    assert sandbox.exec(echo_command(dead))["stdout"] == ""
    assert f"on this machine takes a connection to port {closed}" in sandbox.errors()
    lines = sandbox.mount.cli("audit", "--json").stdout.splitlines()
    assert [(event["port"], event["local"], "error" in event) for event in map(json.loads, lines)
            if event["event"] == "reverse-connection"] == [
                (port, server.port, False), (dead, closed, True)]


@on_gcp
@pytest.mark.variant(missing=tuple(LANGUAGES))
def test_missing_languages_are_named(sandbox, server):
    for line in (f"reverse {free_port()} {server.port}", f"allow 127.0.0.1:{server.port}"):
        reply = sandbox.ask(line)
        assert reply["error"] == "unsupported"
        assert all(name in reply["message"] for name in LANGUAGES)
    assert sandbox.must("echo commands go on")
    line = f"create other reverses={free_port()}:{server.port}"
    assert sandbox.pool.ask(line)["error"] == "unsupported"
    assert sandbox.pool.names() == ["box"]


@pytest.mark.slow
@on_both_transports
def test_it_comes_back_by_itself(sandbox, server):
    sandbox.ctl("snapshot before")
    port = reverse(sandbox, server)
    sandbox.start("active", "sleep 600")
    with connect(port, b"Ehi") as connection:
        assert receive(connection, 2) == b"hi"
        for pid in sandbox.relays():
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
    wait_for(lambda: echoes(port), 60, sandbox.errors)

    assert sandbox.mount.unmount() == 0
    with connect(port, b"Ehi") as connection:
        sandbox.mount.start()
        assert receive(connection, 2) == b"hi"

    sandbox.ctl("pause")
    sandbox.ctl("resume")
    assert sandbox.must(echo_command(port)) == "hello\n"
    sandbox.ctl("restore before")
    assert sandbox.must(echo_command(port)) == "hello\n"
    sandbox.ctl("fork copy")
    assert sandbox.pool.sandbox("copy").info()["reverses"] == []


@on_both_transports
def test_each_command_serves_its_own_connections(each_relay, server):
    """So one that ends takes no other's connection with it."""
    sandbox = each_relay
    port = reverse(sandbox, server)
    mount, target = sandbox.mount, f"{sandbox.pool.name}/box"
    assert mount.unmount() == 0

    def start():
        return subprocess.Popen(
            [program("differently"), "exec", "--sandbox", target, "--", "sh", "-c",
             f"echo ready; read go; exec socat - TCP:127.0.0.1:{port}"],
            env=mount.env, text=True, stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def say(process, text):
        process.stdin.write(text)
        process.stdin.flush()
        return process.stdout.readline()

    with contextlib.ExitStack() as stack:
        running = []
        for _ in range(2):
            running.append(stack.enter_context(start()))
            assert running[-1].stdout.readline() == "ready\n"
        assert [say(process, "go\nEone\n") for process in running] == ["one\n"] * 2
        while running:
            assert [say(process, "more\n") for process in running] == ["more\n"] * len(running)
            last = running.pop()
            last.stdin.close()
            assert last.wait() == 0


@run_on([("bubblewrap", "writeback", "gnu"), ("docker", "writeback", "node")])
def test_the_flag_gives_a_closed_sandbox_one_port(mount, pool, server):
    script = ("const s = require('net').connect(5432, '127.0.0.1'); s.end('Ehello');"
              "s.pipe(process.stdout)")
    flag = ("--reverse", f"5432:{server.port}")
    assert mount.cli("run", "--pool", pool.name, *flag, "--", "node", "-e",
                     script).stdout == "hello"
    mount.cli("create", f"{pool.name}/box", *flag)
    # The mount takes over from the command that starts a job.
    mount.cli("ctl", f"{pool.name}/box", json.dumps(
        {"op": "start", "name": "late", "command": f'sleep 1; node -e "{script}"'}))
    wait_for(lambda: (pool.path / "box/jobs/late/stdout").read_text() == "hello")
    assert pool.ask("create other reverses=5432:db")["error"] == "invalid_request"
    assert pool.names() == ["box"]


@pytest.mark.backends("gcp")
def test_the_proxy_keeps_its_port_unless_that_is_taken(sandbox, server):
    def proxy_port():
        return int(sandbox.must("echo ${https_proxy##*:}"))

    def end_relay():
        assert sandbox.mount.unmount() == 0
        signal_all(sandbox.relays, signal.SIGKILL)
        wait_for(lambda: not sandbox.relays())

    sandbox.ctl(f"allow 127.0.0.1:{server.port}")
    port = proxy_port()
    end_relay()
    sandbox.mount.start()
    assert proxy_port() == port
    end_relay()
    with socket.create_server(("127.0.0.1", port)):
        sandbox.mount.start()
        assert proxy_port() != port
    assert "The proxy moves" in sandbox.errors()


@on_both_transports
def test_a_sandbox_with_no_network_has_no_relay(sandbox):
    assert sandbox.must("echo ${DIFFERENTLY_TUNNEL-unset}") == "unset\n"
    assert not sandbox.relays()


@run_on([(server, "writeback", "node") for server in ("docker", "podman", "kubernetes")])
def test_a_real_server_s_stream_comes_back(sandbox, server):
    sandbox.ctl(f"reverse 5432 {server.port}")
    client = "bash -c 'exec 3<>/dev/tcp/127.0.0.1/5432 && echo Ehello >&3 && head -1 <&3'"
    assert sandbox.must(client) == "hello\n"
    sandbox.mount.kill()
    sandbox.mount.start()
    wait_for(lambda: sandbox.remote(client, check=False) == "hello\n", 60, sandbox.errors)


@pytest.mark.backends("local")
@pytest.mark.skipif(os.geteuid() != 0, reason="only root can be another user")
def test_other_users_are_kept_out(each_relay, server):
    sandbox = each_relay
    command = echo_command(reverse(sandbox, server))
    assert [subprocess.run(command, shell=True, user=user, cwd="/", capture_output=True,
                           timeout=60).stdout for user in (0, 65534)] == [b"hello\n", b""]
    wait_for(lambda: "another user" in sandbox.errors())


@pytest.mark.slow
@on_both_transports
@pytest.mark.pool(idlePause=1)
def test_only_a_connection_counts_as_use(sandbox, server):
    port = reverse(sandbox, server)
    sandbox.start("brief", "until [ -e done ]; do sleep 0.1; done")
    with connect(port, b"Ehi") as connection:
        assert receive(connection, 2) == b"hi"
        sandbox.must("touch done")
        time.sleep(3)
        assert sandbox.status() == "running"
    sandbox.wait_status("paused")
    time.sleep(2)
    assert sandbox.status() == "paused"
    assert sandbox.must(echo_command(port)) == "hello\n"


@pytest.mark.slow
@on_gcp
def test_polls_only_while_active_and_never_after_a_pause(sandbox, server):
    port = reverse(sandbox, server)
    assert sandbox.must(echo_command(port)) == "hello\n"
    wait_for(lambda: stays_quiet(sandbox))

    sandbox.start("active", "sleep 600")
    with connect(port, b"S") as connection:
        assert receive(connection, 6) == b"event\n"
        began, before = time.monotonic(), exec_requests(sandbox)
        assert receive(connection, 6 * 150)
        assert exec_requests(sandbox) - before <= 2 * (time.monotonic() - began) + 1

        sandbox.mount.cli("ctl", f"{sandbox.pool.name}/box", "pause")
        before = exec_requests(sandbox)
        time.sleep(2)
        assert (exec_requests(sandbox), sandbox.status()) == (before, "paused")


@pytest.mark.slow
@on_gcp
@pytest.mark.options("retry_timeout=2")
def test_a_429_resets_no_connection(sandbox, server):
    port = reverse(sandbox, server)
    sandbox.start("active", "sleep 600")
    with connect(port, b"Ehi") as connection:
        assert receive(connection, 2) == b"hi"
        sandbox.faults.add(Fault.THROTTLED, "exec")
        connection.sendall(b"ho")
        wait_for(lambda: "capacity" in sandbox.errors())
        sandbox.faults.clear()
        assert receive(connection, 2) == b"ho"


@on_gcp
@pytest.mark.pool(allowHosts="127.0.0.1:9")
def test_a_command_runs_when_the_relay_cannot_be_stored(sandbox):
    sandbox.guest.replace_program("mv", 'case $1 in */new.*) exit 1 ;; esac; exec "$real" "$@"')
    assert sandbox.must("echo ran") == "ran\n"
    assert "without its network" in sandbox.errors()
    sandbox.guest.replace_program("mv", None)
    assert sandbox.must("echo $HTTP_PROXY").startswith("http://127.0.0.1:")
