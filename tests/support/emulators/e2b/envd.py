"""envd, the server in each sandbox, with Process/Start and /files; and the proxy before it."""

import base64
import contextlib
import gzip
import json
import os
import signal
import struct
import threading
import time

from .. import launcher
from ..hosted import FileError, HostedService, file_response, read_file, write_file
from ..server import HttpError, Response, route

CONNECT_JSON = "application/connect+json"
LARGEST_EVENT = 32 * 1024
MESSAGE, LAST = 0, 2


def frame(value, flag=MESSAGE):
    data = json.dumps(value, separators=(",", ":")).encode()
    return struct.pack(">BI", flag, len(data)) + data


def failure_frame(code, message):
    return frame({"error": {"code": code, "message": message}}, LAST)


def data_frames(stream, data):
    for start in range(0, len(data), LARGEST_EVENT):
        text = base64.b64encode(data[start:start + LARGEST_EVENT]).decode()
        yield frame({"event": {"data": {stream: text}}})


def end_frame(code):
    """Proto3 leaves out what is zero."""
    if code < 0:
        status = f"signal: {signal.strsignal(-code).lower()}"
        end = {"exitCode": -1, "status": status, "error": status}
    else:
        end = {"exited": True, "status": f"exit status {code}"}
        if code:
            end.update(exitCode=code, error=end["status"])
    return frame({"event": {"end": end}})


def read_output(process, deadline):
    """Yields (stream, data) until both pipes close, and raises TimeoutError at the deadline."""
    streams = {process.stdout.fileno(): "stdout", process.stderr.fileno(): "stderr"}
    while streams:
        if deadline and time.monotonic() > deadline:
            with contextlib.suppress(ProcessLookupError):
                os.kill(process.pid, signal.SIGKILL)  # and not its children
            raise TimeoutError
        for fd in launcher.readable(streams, deadline and deadline - time.monotonic()):
            if data := os.read(fd, 1 << 16):
                yield streams[fd], data
            else:
                del streams[fd]


def run_on(process, output):
    """A command outlives its connection, and what it prints then is discarded."""
    with contextlib.suppress(TimeoutError):
        for _ in output:
            pass
    process.close()
    process.wait()


class Envd(HostedService):
    envd_version = "0.6.13"

    def error(self, request, status, message, headers=None):
        return HttpError(Response.json({"code": status, "message": message}, status, headers))

    def reach(self, request, user):
        """Does what the proxy does, and then envd's own checks. Returns the guest."""
        if self.key in str(request.headers):
            raise AssertionError("the API key was sent to a sandbox")
        sandbox_id = request.headers.get("E2b-Sandbox-Id")
        if not sandbox_id or request.headers.get("E2b-Sandbox-Port") != "49983":
            raise self.error(request, 400, "invalid host")
        with self.lock:
            self.advance()
            box = self.boxes.get(sandbox_id)
            if not box or box.state != "running":
                raise HttpError(Response.json({"sandboxId": sandbox_id, "code": 502,
                                               "message": "The sandbox was not found"}, 502))
            if request.headers.get("X-Access-Token") != box.token:
                raise self.error(request, 401, "unauthorized access, provide a valid access token")
            if user != "user" and (user or self.envd_version.startswith("0.3.")):
                raise self.error(request, 401, f"invalid username: '{user}'")
            return box.guest

    @staticmethod
    def resolve(guest, path):
        return guest.home / path.removeprefix("~/") if path else guest.workspace

    @staticmethod
    def port_closed(request):
        """The proxy says this too when envd drops a request that it has been given."""
        return Response.json({"sandboxId": request.headers["E2b-Sandbox-Id"], "code": 502,
                              "port": int(request.headers["E2b-Sandbox-Port"]),
                              "message": "The sandbox is running but port is not open"}, 502)

    @route("GET", "/", "visit")
    def visit(self, request):
        """A request with no token for any other port. It gets as far as the guest, or not."""
        box = self.boxes.get(request.headers.get("E2b-Sandbox-Id"))
        if box and box.is_public:
            return self.port_closed(request)
        raise self.error(request, 403, "Sandbox is secured with traffic access token")

    @route("GET", "/health", "health")
    def health(self, request):
        self.reach(request, "user")
        return Response(204)

    @route("POST", r"/process\.Process/Start", "exec")
    def start_process(self, request):
        basic = request.headers.get("Authorization", "").removeprefix("Basic ")
        guest = self.reach(request, base64.b64decode(basic).decode().removesuffix(":"))
        if request.headers.get("Content-Type") != CONNECT_JSON:
            return Response(415)
        try:
            if struct.unpack(">BI", request.body[:5]) != (MESSAGE, len(request.body) - 5):
                raise ValueError("protocol error: bad envelope")
            start = json.loads(request.body[5:])
            argv = [start["process"]["cmd"], *start["process"].get("args", [])]
            argv[0] = guest.which(argv[0].removeprefix("/bin/")) or argv[0]
            process = guest.spawn(argv, self.resolve(guest, start["process"].get("cwd")),
                                  start["process"].get("envs"), start.get("stdin", True))
        except (ValueError, KeyError, OSError, struct.error) as error:
            return Response(200, iter([failure_frame("invalid_argument", str(error))]),
                            CONNECT_JSON)
        self.commands.append(argv[-1])
        limit = request.headers.get("Connect-Timeout-Ms")
        deadline = limit and time.monotonic() + int(limit) / 1000
        return Response(200, self._events(process, argv[-1], deadline), CONNECT_JSON)

    def _events(self, process, command, deadline):
        output = read_output(process, deadline)
        held = bytearray() if self.rewrite_stdout or self.output_cap else None
        try:
            yield frame({"event": {"start": {"pid": process.pid}}}) + frame(
                {"event": {"keepalive": {}}})
            for stream, data in output:
                if held is not None and stream == "stdout":
                    held += data
                else:
                    yield b"".join(data_frames(stream, data))
            if held is not None:
                yield from data_frames("stdout", self.filter_output(command, bytes(held)))
            yield end_frame(process.wait()) + frame({}, LAST)
        except TimeoutError:
            yield failure_frame("deadline_exceeded", "context deadline exceeded")
        finally:
            threading.Thread(target=run_on, args=(process, output), daemon=True).start()

    @route("POST", r"/(?:process\.Process/(?!Start$)|filesystem\.Filesystem/)\w+", "rpc")
    def other_rpc(self, request):
        return Response.json({"code": "unimplemented", "message": "not emulated"}, 501)

    def file_error(self, request, path, error):
        if "no such file" in str(error) and request.method == "GET":
            return self.error(request, 404, f"path '{path}' does not exist")
        if "is a directory" in str(error):
            return self.error(request, 400, f"path '{path}' is a directory")
        if "no space left" in str(error):
            return self.error(request, 507, "not enough disk space available")
        return self.error(request, 500, str(error))

    @route("GET", "/files", "download")
    def download(self, request):
        guest = self.reach(request, request.query.get("username"))
        path = self.resolve(guest, request.query.get("path"))
        try:
            return file_response(request, read_file(guest, path), compress=True)
        except FileError as error:
            raise self.file_error(request, path, error) from None

    @route("POST", "/files", "upload")
    def upload(self, request):
        guest = self.reach(request, request.query.get("username"))
        if request.headers.get("Content-Type") == "application/octet-stream":
            zipped = request.headers.get("Content-Encoding") == "gzip"
            parts = [("file", None, gzip.decompress(request.body) if zipped else request.body)]
        else:
            parts = self.parse_form(request)
        written = []
        for _, filename, data in (part for part in parts if part[0] == "file"):
            path = self.resolve(guest, request.query.get("path") or filename)
            try:
                write_file(guest, path, data)
            except FileError as error:
                raise self.file_error(request, path, error) from None
            written.append({"name": path.name, "type": "file", "path": str(path)})
        return written
