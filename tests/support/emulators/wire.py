"""HTTP/1.1 on a socket: requests, replies, and a listener that can have an outage."""

import contextlib
import dataclasses
import email.utils
import gzip
import http.client
import json
import socket
import struct
import threading
import time
import urllib.parse

from .launcher import readable

SMALLEST_GZIP = 256


@dataclasses.dataclass
class Request:
    method: str
    target: str  # as sent
    headers: http.client.HTTPMessage
    body: bytes
    connection: int  # counts from 1, so that tests can see connections being kept alive
    kind: str = "unknown"
    status: int = 0  # of the reply; 0 if there was none
    fault: object = None
    request_bytes: int = 0  # of the bodies, as on the wire
    reply_bytes: int = 0
    arrived: float = dataclasses.field(default_factory=time.monotonic)
    client_left: object = None  # waits some seconds for the client to hang up, and says if it did

    @property
    def path(self):
        return self.target.partition("?")[0]

    @property
    def query(self):
        return dict(urllib.parse.parse_qsl(self.target.partition("?")[2], keep_blank_values=True))

    def json(self):
        """Raises ValueError for a body that is not JSON."""
        return json.loads(self.body)

    def form(self):
        return dict(urllib.parse.parse_qsl(self.body.decode("latin-1")))


@dataclasses.dataclass
class Response:
    status: int = 200
    body: object = b""  # bytes, or an iterator of bytes, each of which is sent as it comes
    content_type: str = "application/octet-stream"
    headers: dict = dataclasses.field(default_factory=dict)
    compress: bool = True  # if the client accepts gzip and the body is bytes

    @classmethod
    def json(cls, value, status=200, headers=None):
        return cls(status, json.dumps(value).encode(), "application/json", headers or {})

    @classmethod
    def html(cls, status, title):
        page = f"<!DOCTYPE html>\n<html lang=en><title>Error {status} ({title})!!1</title></html>\n"
        return cls(status, page.encode(), "text/html; charset=UTF-8")


class HttpError(Exception):
    """Ends a handler with this reply."""

    def __init__(self, response):
        super().__init__(response)
        self.response = response


class Connection:
    def __init__(self, sock, number):
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.number = number
        self._socket = sock
        self._reader = sock.makefile("rb", 1 << 16)

    def read_request(self):
        """Returns None at the end, also for a request that is not whole."""
        line = self._reader.readline(1 << 16).decode("latin-1").split()
        if len(line) != 3:
            return None
        headers = http.client.parse_headers(self._reader)
        if headers.get("Expect", "").lower() == "100-continue":
            self._socket.sendall(b"HTTP/1.1 100 Continue\r\n\r\n")
        if headers.get("Transfer-Encoding", "").lower() == "chunked":
            body = b"".join(self._read_chunks())
        else:
            body = self._read(int(headers.get("Content-Length", 0)))
        return Request(line[0], line[1], headers, body, self.number, request_bytes=len(body),
                       client_left=self.client_left)

    def _read(self, size):
        data = self._reader.read(size)
        if len(data) != size:
            raise ConnectionAbortedError
        return data

    def _read_chunks(self):
        while size := int(self._reader.readline().partition(b";")[0], 16):
            yield self._read(size)
            self._read(2)
        http.client.parse_headers(self._reader)

    def send(self, request, response, cut=False):
        headers = {"Content-Type": response.content_type,
                   "Date": email.utils.formatdate(usegmt=True), **response.headers}
        body = response.body
        request.status = response.status
        if cut and not isinstance(body, bytes):
            body = b"".join(body)
        if not isinstance(body, bytes):
            return self._stream(request, response, headers)
        if (response.compress and len(body) >= SMALLEST_GZIP
                and "gzip" in request.headers.get("Accept-Encoding", "")):
            body = gzip.compress(body, 1)
            headers["Content-Encoding"] = "gzip"
        if response.status != 204:
            headers["Content-Length"] = len(body)
        head = _head(response.status, headers)
        if cut:
            head, body = (head, body[:len(body) // 2]) if body else (head[:len(head) // 2], b"")
        request.reply_bytes = len(body)
        self._socket.sendall(head + (body if request.method != "HEAD" else b""))

    def _stream(self, request, response, headers):
        try:
            self._socket.sendall(_head(response.status,
                                       {**headers, "Transfer-Encoding": "chunked"}))
            for part in filter(None, response.body):
                request.reply_bytes += len(part)
                self._socket.sendall(b"%x\r\n%b\r\n" % (len(part), part))
            self._socket.sendall(b"0\r\n\r\n")
        finally:
            if hasattr(response.body, "close"):
                response.body.close()

    def client_left(self, timeout):
        return bool(readable([self._socket.fileno()], timeout))

    def hang_up(self):
        """Safe from any thread."""
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    def close(self, reset=False):
        if reset:
            self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self._reader.close()
        self._socket.close()


def _head(status, headers):
    lines = [f"HTTP/1.1 {status} {http.client.responses.get(status, 'Error')}"]
    lines += [f"{name}: {value}" for name, value in headers.items()]
    return "\r\n".join(lines + ["", ""]).encode("latin-1")


class Listener:
    """Calls `serve` with each Connection to a loopback port, on a thread of its own."""

    def __init__(self, port, serve):
        # The kernel keeps a port through an outage only if it was bound by number.
        with _bind(port) as probe:
            self.port = probe.getsockname()[1]
            self._socket = _bind(self.port)
        self._serve = serve
        self._connections = set()
        self._thread = None
        self.accepted = 0

    def open(self):
        if self._thread is None:
            self._socket.listen(512)
            self._thread = threading.Thread(target=self._accept, daemon=True)
            self._thread.start()

    def shut(self):
        """Refuses new connections and drops the open ones, until open()."""
        if self._thread is not None:
            self._socket.shutdown(socket.SHUT_RD)
            self._thread.join()
            self._thread = None
        for connection in list(self._connections):
            connection.hang_up()

    def close(self):
        self.shut()
        self._socket.close()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                sock, _ = self._socket.accept()
                self.accepted += 1
                connection = Connection(sock, self.accepted)
                self._connections.add(connection)
                threading.Thread(target=self._run, args=(connection,), daemon=True).start()

    def _run(self, connection):
        try:
            self._serve(connection)
        finally:
            self._connections.discard(connection)
            connection.close()


def _bind(port):
    sock = socket.socket()
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    sock.bind(("127.0.0.1", port))
    return sock
