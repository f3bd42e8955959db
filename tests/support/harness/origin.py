"""A web server on loopback, for the proxy and the gateways to reach."""

import collections
import contextlib
import http.server
import ssl
import threading

# Not in a sandbox's NO_PROXY, as 127.0.0.1 is.
ADDRESS = "127.0.0.2"

Seen = collections.namedtuple("Seen", "method path headers")


class Handler(http.server.SimpleHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def __getattr__(self, name):
        if name.startswith("do_"):
            return self.do_GET
        raise AttributeError(name)

    def do_GET(self):
        origin = self.server.origin
        origin.seen.append(Seen(self.command, self.path, self.headers))
        if route := origin.routes.get(self.path.partition("?")[0]):
            route(self)
        else:
            getattr(super(), "do_HEAD" if self.command == "HEAD" else "do_GET")()

    do_HEAD = do_GET

    def log_message(self, *arguments):
        pass

    def pieces(self):
        """The request's body, as it comes."""
        if self.headers["Transfer-Encoding"] != "chunked":
            yield self.rfile.read(int(self.headers["Content-Length"] or 0))
            return
        while size := int(self.rfile.readline(), 16):
            yield self.rfile.read(size + 2)[:-2]
        self.rfile.readline()

    def reply(self, body=None, status=200, **headers):
        """With no body, chunk() sends it."""
        self.send_response(status)
        headers.update({"Transfer-Encoding": "chunked"} if body is None
                       else {"Content-Length": len(body)})
        for name, value in headers.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(body or b"")

    def chunk(self, data):
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))


class Origin(http.server.ThreadingHTTPServer):
    """Serves `routes`, which map a path to a function of a Handler, and otherwise `folder`."""

    request_queue_size = 128

    def __init__(self, folder, authority=None, address=ADDRESS):
        self.origin, self.folder, self.routes, self.seen = self, folder, {}, []
        self.connections = 0
        self._tls = None
        if authority:
            (folder / "server.pem").write_bytes(authority.issue(address))
            self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            self._tls.load_cert_chain(folder / "server.pem")
        super().__init__((address, 0), Handler)
        self.port = self.server_address[1]
        self.host = f"{address}:{self.port}"
        self.url = f"http{'s' * bool(authority)}://{self.host}"
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def server_bind(self):
        """The base class would look up the address's name."""
        self.socket.bind(self.server_address)
        self.server_address = self.socket.getsockname()

    def finish_request(self, request, peer):
        self.connections += 1
        with contextlib.suppress(OSError):
            if self._tls:
                request = self._tls.wrap_socket(request, server_side=True)
            with request:
                Handler(request, peer, self, directory=self.folder)

    def close(self):
        self.shutdown()
        self.socket.close()
