"""What the E2B and Daytona emulators share: a key, sandboxes, bodies and file transfers."""

import collections
import datetime
import functools
import re
import secrets
import threading

from .server import Emulator, Response, route

WRITE_FILE = '[ -d "${1%/*}/" ] || mkdir -p -- "${1%/*}" && cat >"$1"'


def control(method, pattern, kind):
    """A route of the control API: it checks the key, and runs under the lock."""
    def wrap(handler):
        @functools.wraps(handler)
        def checked(self, request, **groups):
            self.authenticate(request)
            with self.taking_time(request), self.lock:
                self.advance()
                return handler(self, request, **groups)
        return route(method, pattern, kind)(checked)
    return wrap


def timestamp(seconds):
    moment = datetime.datetime.fromtimestamp(seconds, datetime.timezone.utc)
    return moment.isoformat().replace("+00:00", "Z")


class Box:
    """A sandbox. Its guest is made on first use, so that a test can have thousands."""

    def __init__(self, emulator, source, env):
        self._emulator, self.env = emulator, env
        self._guest = source and emulator.new_guest(source, env)

    @property
    def guest(self):
        with self._emulator.lock:
            self._guest = self._guest or self._emulator.new_guest(env=self.env)
            return self._guest

    def tell_guest(self, action):
        if self._guest:
            getattr(self._guest, action)()


class HostedService(Emulator):
    """A subclass adds error(), authenticate(), taking_time(), advance() and sandboxes()."""

    def __init__(self, **options):
        super().__init__(**options)
        self.lock = threading.RLock()
        self.boxes = {}  # by id, oldest first
        self.saved = {}  # snapshots, by id
        self.commands = collections.deque(maxlen=200)  # the latest that were delivered
        self.max_sandboxes = None
        self.start_time = 0  # seconds for which the reply to a start is held back
        self.key = f"key_{secrets.token_hex(20)}"
        self.key_file = self.directory / "api.key"
        self.key_file.touch(0o600)
        self.key_file.write_text(self.key + "\n")

    def secrets(self):
        return [self.key]

    def snapshots(self):
        with self.lock:
            self.advance()
            return list(self.saved.values())

    def find(self, name):
        """The oldest live sandbox that a mount calls `name`, or the one with that id."""
        for box in self.sandboxes():
            if name in (box.tags.get("dly.name"), box.id):
                return box
        raise KeyError(name)

    def find_guest(self, name):
        return self.find(name).guest

    @staticmethod
    def tags_for(name, installation):
        return {"dly.version": "1", "dly.installation": installation, "dly.name": name}

    def parse_body(self, request, fields, required=()):
        """The JSON object of a request, whose `fields` map each allowed name to its type."""
        try:
            body = request.json() if request.body else {}
        except ValueError:
            body = None
        content_type = request.headers.get("Content-Type", "")
        if not isinstance(body, dict) or (body and not content_type.startswith("application/json")):
            raise self.error(request, 400, "the body is not a JSON object")
        body = {name: value for name, value in body.items() if value is not None}
        for name, value in body.items():
            if not _has_type(value, fields.get(name)):
                raise self.error(request, 400, f"property {name} is unknown or of the wrong type")
        for name in set(required) - set(body):
            raise self.error(request, 400, f"property {name} is missing")
        return body

    def page(self, request, items, start, most):
        """Returns the items from `start`, and where the next page starts, or None."""
        limit = request.query.get("limit", "100")
        if not limit.isdigit() or not 1 <= int(limit) <= most:
            raise self.error(request, 400, f"limit must be from 1 to {most}")
        end = start + int(limit)
        return items[start:end], end if end < len(items) else None

    def cursor(self, request, parameter):
        """Reads what make_cursor() gave."""
        match = re.fullmatch(r"at/(\d+)\+==", request.query.get(parameter) or make_cursor(0))
        if not match:
            raise self.error(request, 400, f"invalid {parameter}")
        return int(match[1])

    def parse_form(self, request):
        """The parts of a multipart body, in order, as (name, filename, data)."""
        boundary = request.headers.get_param("boundary")
        if request.headers.get_content_type() != "multipart/form-data" or not boundary:
            raise self.error(request, 400, "the body is not multipart/form-data")
        *parts, end = (b"\r\n" + request.body).split(b"\r\n--" + boundary.encode())
        if not end.startswith(b"--"):
            raise self.error(request, 400, "multipart: unexpected EOF")
        found = []
        for part in parts[1:]:
            head, _, data = part.partition(b"\r\n\r\n")
            fields = dict(re.findall(r'; (\w+)="([^"]*)"', head.decode()))
            found.append((fields.get("name"), fields.get("filename"), data))
        return found


STRINGS = "an object of strings"


def _has_type(value, wanted):
    if wanted is STRINGS:
        return isinstance(value, dict) and all(isinstance(each, str) for each in value.values())
    return type(value) is wanted


def make_cursor(position):
    """It has characters that a client must escape."""
    return None if position is None else f"at/{position}+=="


class FileError(Exception):
    """Its text is as Go gives it: "open PATH: no such file or directory"."""


def _file_command(guest, path, argv, data=None):
    try:
        done = guest.run(argv, cwd="/", stdin=data, env={"LC_ALL": "C", "BASH_ENV": ""})
    except OSError as error:
        raise FileError(f"open {path}: {error.strerror.lower()}") from None
    if done.returncode != 0:
        cause = done.stderr.decode(errors="replace").strip().rpartition(": ")[2].lower()
        raise FileError(f"open {path}: {cause}")
    return done.stdout


def write_file(guest, path, data):
    """Makes the parents and truncates in place, with no more rights than the guest has."""
    _file_command(guest, path, ["sh", "-c", WRITE_FILE, "sh", str(path)], data)


def read_file(guest, path):
    return _file_command(guest, path, ["cat", "--", str(path)])


def file_response(request, data, compress):
    wanted = re.fullmatch(r"bytes=(\d+)-(\d*)", request.headers.get("Range", ""))
    if not wanted:
        return Response(200, data, compress=compress)
    first = int(wanted[1])
    part = data[first:int(wanted[2] or len(data)) + 1]
    if not part:
        return Response(416, headers={"Content-Range": f"bytes */{len(data)}"})
    span = f"bytes {first}-{first + len(part) - 1}/{len(data)}"
    return Response(206, part, headers={"Content-Range": span}, compress=False)
