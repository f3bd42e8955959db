"""The proxy and a gateway on the wire, over a socket pair, with no sandbox and no tunnel."""

import base64
import gzip
import hashlib
import http.client
import json
import os
import socket
import subprocess
import threading

import pytest

from harness import BUILD_DIR, wait_for
from harness.nginx import Authority
from harness.origin import Origin

KEY = "sk-real/0123456789"
BEARER = "Authorization: Bearer placeholder"


class Wire:
    """The sandbox's end of one connection."""

    def __init__(self, folder, password, env):
        self.socket, theirs = socket.socketpair()
        self.socket.settimeout(60)
        with theirs:
            self.process = subprocess.Popen(
                [BUILD_DIR / "tests/unit/serve-proxy", folder, *[password] * bool(password)],
                stdin=theirs, stdout=subprocess.PIPE, env={
                    "HOME": str(folder), "G_DEBUG": "fatal-criticals", "G_SLICE": "always-malloc",
                    **env})
        self.input = self.socket.makefile("rb")

    def send(self, start, *headers, body=b""):
        self.socket.sendall("\r\n".join([f"{start} HTTP/1.1", *headers, "", ""]).encode() + body)
        return self

    def head(self):
        """Returns the status and the headers."""
        return int(self.input.readline().split()[1]), http.client.parse_headers(self.input)

    def chunk(self):
        return self.input.read(int(self.input.readline(), 16) + 2)[:-2]

    def reply(self):
        status, self.headers = self.head()
        if self.headers["Transfer-Encoding"]:
            return status, b"".join(iter(self.chunk, b""))
        return status, self.input.read(int(self.headers["Content-Length"]))

    def events(self):
        """Hangs up first."""
        self.input.close()
        self.socket.close()
        output, _ = self.process.communicate(timeout=60)
        assert self.process.returncode == 0
        return [json.loads(line) for line in output.splitlines()]


@pytest.fixture
def origin(rig, workdir):
    made = Origin(workdir)
    rig.cleanups.append(made.close)
    made.routes["/hello"] = made.routes["/v1/hello"] = lambda call: call.reply(b"hello")
    configure(workdir, made.host, url=f"{made.url}/v1/")
    return made


def configure(folder, *hosts, url=None):
    (folder / "new").write_text("\n".join(hosts))
    (folder / "new").rename(folder / "hosts")
    if url:
        (folder / "key").write_text(KEY + "\n")
        (folder / "pools.conf").write_text(f"[gateway api]\nurl={url}\ncredentials.file=key\n")


@pytest.fixture
def connect(workdir):
    wires = []

    def make(password=None, **env):
        wires.append(Wire(workdir, password, env))
        return wires[-1]
    yield make
    for wire in wires:
        if wire.process.returncode is None:
            wire.events()


def test_plain_requests_are_written_anew_and_each_is_checked(connect, origin):
    origin.routes["/echo"] = lambda call: call.reply(b"".join(call.pieces()), X_Reply="1")
    wire = connect()
    wire.send(f"GET {origin.url}/hello?q=secret", "Host: other.test", "Connection: X-Hop",
              "X-Hop: 1", "Proxy-Authorization: Basic eDp5", "X-Empty:", "X-Kept: a")
    wire.send(f"POST {origin.url}/echo", "Transfer-Encoding: chunked",
              body=b"2\r\nab\r\n1;x\r\nc\r\n0\r\nTrailer: 1\r\n\r\n")
    wire.send(f"HEAD {origin.url}/hosts")
    assert wire.reply() == (200, b"hello")
    assert wire.reply() == (200, b"abc") and wire.headers["X-Reply"] == "1"
    assert wire.head()[1]["Content-Length"] == str(len(origin.host))
    assert origin.seen[0].path == "/hello?q=secret"
    assert dict(origin.seen[0].headers) == {"Host": origin.host, "X-Empty": "", "X-Kept": "a"}

    wire.send(f"PUT {origin.url}/echo", "Content-Length: 3", "Expect: 100-continue")
    assert wire.head()[0] == 100
    wire.socket.sendall(b"xyz")
    assert wire.reply() == (200, b"xyz")
    assert origin.connections == 1

    status, body = wire.send(f"GET http://127.0.0.3:{origin.port}/hello").reply()
    assert status == 403 and f"ctl pool/box allow 127.0.0.3:{origin.port}".encode() in body
    events = wire.events()
    assert [event["allowed"] for event in events] == [True] * 4 + [False]
    assert events[0]["path"] == "/hello"


def test_ambiguous_and_oversized_requests_reach_no_server(connect, origin):
    post = f"POST {origin.url}/hello"
    for wanted, *lines in [
        (400, post, "Content-Length: 5", "Transfer-Encoding: chunked"),
        (400, post, "Content-Length: 0", "Content-Length: 5"),
        (400, post, "Content-Length: +5"),
        (400, post, "Content-Length : 5"),
        (400, post, "Transfer-Encoding: gzip, chunked"),
        (400, post, "Transfer-Encoding: identity"),
        (400, post, "Transfer-Encoding: chunked", "Transfer-Encoding: chunked"),
        (400, post, "X: a\0b"),
        (400, post, "X: a\rContent-Length: 5"),
        (400, post, "X: " + "a" * 70000),
        (400, post, *["X: 1"] * 201),
        (400, f"CONNECT {origin.host}", "Content-Length: 5"),
        (403, f"GET http://user@{origin.host}/hello"),
        (403, f"GET http://0x7f.2:{origin.port}/hello"),
        (403, f"GET https://{origin.host}/hello"),
        (403, f"GET ftp://{origin.host}/hello"),
        (403, "CONNECT 127.0.0.2"),
        (403, "GET /nothing/hello", BEARER),
        (401, "GET /api/hello"),
        (401, "GET /api/hello", BEARER + "x"),
        (401, "GET /api/hello", BEARER, BEARER),
        (400, "GET /api/%2e%2e/hello", BEARER),
    ]:
        wire = connect().send(*lines, body=b"0\r\n\r\n")
        assert wire.reply()[0] == wanted, lines
        assert wire.input.read() == b""
        assert [event["allowed"] for event in wire.events()] == [False]
    assert origin.connections == 0


def test_connect_carries_both_directions_and_a_half_close(connect, origin):
    data = os.urandom(8 << 20)

    def echo(call):
        call.close_connection = True
        digest = hashlib.sha1()
        while piece := call.rfile.read1():
            digest.update(piece)
            call.wfile.write(piece)
        call.wfile.write(digest.digest())

    def upload():
        wire.socket.sendall(data)
        wire.socket.shutdown(socket.SHUT_WR)

    origin.routes["/echo"] = echo
    wire = connect().send(f"CONNECT {origin.host}", body=b"GET /echo HTTP/1.1\r\n\r\n")
    threading.Thread(target=upload).start()
    assert wire.head()[0] == 200
    assert wire.input.read() == data + hashlib.sha1(data).digest()


def test_a_name_reaches_loopback_only_if_the_address_is_listed(connect, rig, workdir, origin):
    local = Origin(workdir, address="127.0.0.1")
    rig.cleanups.append(local.close)
    name = f"localhost:{local.port}"
    configure(workdir, name, url=f"http://{name}")
    for start in (f"CONNECT {name}", f"GET http://{name}/hosts"):
        status, body = connect().send(start).reply()
        assert status == 403 and b"not a public address" in body
    assert local.connections == 0
    wire = connect()  # The connection of a gateway is not the proxy's to reuse.
    assert wire.send("GET /api/hosts", BEARER).reply()[0] == 200
    assert wire.send(f"GET http://{name}/hosts").reply()[0] == 403

    configure(workdir, name, local.host)
    assert connect().send(f"GET http://LocalHost.:{local.port}/hosts").reply()[0] == 200
    assert local.seen[-1].headers["Host"] == name
    wire = connect().send(f"CONNECT {name}")
    assert wire.head()[0] == 200
    configure(workdir, name)
    assert wire.input.read() == b""


def test_behind_this_machines_proxy_only_the_name_is_checked(connect, workdir, origin):
    def tunnel(call):
        call.wfile.write(b"HTTP/1.1 200 OK\r\n\r\nfrom the server")
        call.close_connection = True

    origin.routes["a.example.invalid:443"] = tunnel
    origin.routes["http://a.example.invalid/x"] = lambda call: call.reply(b"plain")
    configure(workdir, "*.example.invalid")
    env = {"HTTPS_PROXY": origin.url, "http_proxy": origin.url, "no_proxy": "other.invalid"}
    wire = connect(**env).send("CONNECT a.example.invalid:443")
    assert wire.head()[0] == 200 and wire.input.read() == b"from the server"
    assert connect(**env).send("GET http://a.example.invalid/x").reply() == (200, b"plain")
    assert connect(**env).send("CONNECT example.invalid:443").reply()[0] == 403
    assert len(origin.seen) == 2


def test_the_password_guards_the_proxy(connect, origin):
    def status(password):
        pair = base64.b64encode(f"sandbox:{password}".encode()).decode()
        headers = [f"Proxy-Authorization: Basic {pair}"] * bool(password)
        return connect("right").send(f"GET {origin.url}/hello", *headers).reply()[0]

    assert [status(each) for each in (None, "wrong", "right")] == [407, 407, 200]


def test_a_gateway_streams_both_ways(connect, origin):
    def converse(call):
        call.reply(Content_Type="text/event-stream")
        for piece in call.pieces():
            call.chunk(b"data: %s\n\n" % piece)
        call.chunk(b"")

    origin.routes["/v1/talk"] = converse
    wire = connect().send("POST /api/talk", BEARER, "Transfer-Encoding: chunked")
    assert wire.head()[1]["Content-Type"] == "text/event-stream"
    for word in (b"one", b"sk-"):
        wire.socket.sendall(b"3\r\n%s\r\n" % word)
        assert wire.chunk() == b"data: %s\n\n" % word
    wire.socket.sendall(b"0\r\n\r\n")
    assert wire.chunk() == b""

    data = os.urandom(5 << 20)
    origin.routes["/v1/echo"] = lambda call: call.reply(b"".join(call.pieces()))
    wire = connect().send("PUT /api/echo", BEARER, f"Content-Length: {len(data)}", body=data)
    assert wire.reply() == (200, data)


def test_a_gateway_keeps_its_key(connect, origin):
    def complain(call):
        sent = call.headers["Authorization"]
        call.reply(gzip.compress(f"bad key {sent}.".encode()), 401, Content_Encoding="gzip",
                   X_Key=sent)

    origin.routes["/v1/complain"] = complain
    origin.routes["/v1/move"] = lambda call: call.reply(b"", 307, Location=f"{origin.url}/hello")
    wire = connect()
    wire.send("GET /api/complain?a=b", BEARER, "Host: other.test", "X-Forwarded-Host: other.test",
              "Accept-Encoding: br")
    assert wire.reply() == (401, b"bad key Bearer [redacted].")
    assert wire.headers["X-Key"] == "Bearer [redacted]" and not wire.headers["Content-Encoding"]
    assert dict(origin.seen[0].headers) == {
        "Host": origin.host, "Authorization": f"Bearer {KEY}", "Accept-Encoding": "gzip"}
    assert wire.send("GET /api/move", BEARER).reply()[0] == 307
    # As a client does that ignores NO_PROXY.
    assert wire.send("GET http://127.0.0.1:1/api/hello", BEARER).reply() == (200, b"hello")
    assert wire.send("CONNECT 127.0.0.1:1").head()[0] == 200
    assert wire.send("GET /api/hello", BEARER).reply() == (200, b"hello")
    assert [seen.path for seen in origin.seen] == [
        "/v1/complain?a=b", "/v1/move", "/v1/hello", "/v1/hello"]


def test_a_gateway_checks_the_certificate(connect, rig, workdir):
    authority = Authority()
    secure = Origin(workdir, authority)
    rig.cleanups.append(secure.close)
    configure(workdir, url=secure.url)
    status, body = connect().send("GET /api/hosts", BEARER).reply()
    assert status == 502 and "SSL_CERT_FILE" in json.loads(body)["error"]["message"]
    assert secure.seen == []
    (workdir / "ca.pem").write_bytes(authority.pem)
    assert connect(SSL_CERT_FILE="ca.pem").send("GET /api/hosts", BEARER).reply()[0] == 200


def test_either_side_may_break_off(connect, origin):
    ended = threading.Event()

    def cut(call):
        call.reply()
        call.chunk(b"half\n")
        call.close_connection = True

    def think(call):
        call.rfile.read()
        ended.set()

    origin.routes.update({"/v1/cut": cut, "/v1/think": think})
    wire = connect().send("GET /api/cut", BEARER)
    assert wire.head()[0] == 200 and wire.input.read() == b"5\r\nhalf\n\r\n"

    wire = connect().send("GET /api/think", BEARER)
    wait_for(lambda: len(origin.seen) == 2)
    assert [(event["allowed"], event["status"]) for event in wire.events()] == [(True, 0)]
    assert ended.wait(60)
