"""The control API: sandboxes, their time limits, and snapshots."""

import contextlib
import dataclasses
import re
import secrets
import time
import urllib.parse

from ..hosted import STRINGS, Box, control, make_cursor, timestamp
from ..server import Response
from .envd import Envd

HOUR = 3600
SANDBOX = "/sandboxes/(?P<sandbox_id>[^/]+)"
CREATE_FIELDS = {"templateID": str, "timeout": int, "envVars": STRINGS, "metadata": STRINGS,
                 "autoPause": bool, "autoPauseMemory": bool, "autoResume": dict, "secure": bool,
                 "allow_internet_access": bool, "network": dict}


class Sandbox(Box):
    def __init__(self, emulator, spec, source=None):
        super().__init__(emulator, source, spec.get("envVars"))
        self.id = "i" + secrets.token_hex(10)
        self.token = secrets.token_hex(32)
        self.spec = spec  # the body of its create
        self.tags = spec.get("metadata", {})
        self.is_public = spec.get("network", {}).get("allowPublicTraffic", True)
        self.was_saved = self.is_being_saved = False
        self.run(spec.get("timeout", 300))

    def run(self, seconds):
        self.state, self.started = "running", time.time()
        self.end = self.started + seconds

    def pause(self):
        self.state, self.end = "paused", min(self.end, time.time())
        self.was_saved = True
        self.tell_guest("pause")

    @property
    def listed_state(self):
        """During a snapshot, the list knows only of what was saved before."""
        if self.is_being_saved:
            return "paused" if self.was_saved else None
        return self.state


@dataclasses.dataclass
class Snapshot:
    id: str
    names: list
    source: str
    guest: object

    @property
    def name(self):
        return self.id.removeprefix("team/").removesuffix(":default")


class E2b(Envd):
    """Its attributes may be changed."""

    def __init__(self, longest_run=24 * HOUR, has_v2=True, **options):
        super().__init__(**options)
        self.longest_run = longest_run  # an hour on the Hobby plan
        self.has_v2 = has_v2  # whether create and connect have their newer addresses too
        self.templates = {"base", "code-interpreter-v1"}

    # For tests.

    def pool_config(self):
        return {"adapter": "e2b", "trust": "external", "apiURL": self.url, "sandboxURL": self.url,
                "credentials.file": str(self.key_file)}

    def secrets(self):
        return [self.key, *(box.token for box in self.sandboxes())]

    def sandboxes(self):
        with self.lock:
            self.advance()
            return list(self.boxes.values())

    def add_sandbox(self, name, installation="test"):
        """Makes one at once, as another mount would have."""
        with self.lock:
            return self._add({"templateID": "base", "timeout": HOUR, "autoPause": True,
                              "metadata": self.tags_for(name, installation)})

    def add_foreign(self, ttl=HOUR, **spec):
        """Makes one as E2B's SDK would have."""
        with self.lock:
            return self._add({"templateID": "base", "timeout": ttl, **spec})

    def add_snapshot(self, source, name):
        with self.lock:
            return self._save(self.find(source), name)

    def pause_sandbox(self, name):
        with self.lock:
            self.find(name).pause()

    def delete_sandbox(self, name):
        with self.lock:
            self._remove(self.find(name))

    def age(self, name, seconds):
        """Moves the present run of a sandbox that far into the past."""
        with self.lock:
            box = self.find(name)
            box.started, box.end = box.started - seconds, box.end - seconds

    @contextlib.contextmanager
    def saving(self, name):
        """As while someone's snapshot of it is under way."""
        box = self.find(name)
        box.is_being_saved = True
        yield
        box.is_being_saved, box.was_saved = False, True

    def refusal(self, request, status):
        if status == 401:
            return self.error(request, 401, "Invalid API key").response
        return self.error(request, 429, "Rate limit exceeded",
                          {"Retry-After": 0, "RateLimit-Remaining": 0}).response

    def no_route(self, request):
        return self.error(request, 404, "no matching operation was found").response

    # What the handlers share.

    def authenticate(self, request):
        if request.headers.get("X-API-Key") != self.key:
            raise self.error(request, 401, "Invalid API key, please visit the dashboard")

    @contextlib.contextmanager
    def taking_time(self, request):
        if (request.kind in ("create", "resume") and self.start_time
                and request.client_left(self.start_time)):
            raise self.error(request, 499, "the client left, so the start was given up")
        yield

    def advance(self):
        now = time.time()
        for box in [box for box in self.boxes.values() if box.state == "running" and box.end < now]:
            if box.spec.get("autoPause"):
                box.pause()
            else:
                self._remove(box)

    def _add(self, spec, source=None):
        box = Sandbox(self, spec, source)
        self.boxes[box.id] = box
        return box

    def _remove(self, box):
        del self.boxes[box.id]
        box.tell_guest("destroy")

    def _get(self, request, sandbox_id):
        if sandbox_id not in self.boxes:
            raise self.error(request, 404, f"sandbox \"{sandbox_id}\" doesn't exist")
        return self.boxes[sandbox_id]

    def _get_running(self, request, sandbox_id, status=409):
        if (box := self._get(request, sandbox_id)).state != "running":
            raise self.error(request, status, f"sandbox \"{sandbox_id}\" is paused")
        return box

    def _timeout(self, request, body, default):
        if not 0 <= (seconds := body.get("timeout", default)) <= self.longest_run:
            raise self.error(request, 400,
                             f"Timeout cannot be greater than {self.longest_run // HOUR} hours")
        return seconds

    def _check_room(self, request):
        running = sum(box.state == "running" for box in self.boxes.values())
        if self.max_sandboxes is not None and running >= self.max_sandboxes:
            raise self.error(request, 429, "You have reached the maximum number of concurrent "
                                           f"E2B sandboxes ({self.max_sandboxes})")

    def _summary(self, box):
        return {"sandboxID": box.id, "templateID": "rki5dems9wqfm4r03t7g", "clientID": "6532622b",
                "alias": box.spec["templateID"], "envdVersion": self.envd_version}

    def _handle(self, box):
        return {**self._summary(box), "envdAccessToken": box.token, "domain": None}

    def _listed(self, box):
        return {**self._summary(box), "state": box.state, "metadata": box.tags,
                "startedAt": timestamp(box.started), "endAt": timestamp(box.end),
                "cpuCount": 2, "memoryMB": 512, "diskSizeMB": 10240}

    def _paged(self, request, items, show):
        page, after = self.page(request, items, self.cursor(request, "nextToken"), 100)
        return Response.json([show(item) for item in page],
                             headers=after and {"X-Next-Token": make_cursor(after)})

    # Sandboxes.

    @control("POST", "(?:/v2)?/sandboxes", "create")
    def create(self, request):
        is_v2 = request.path.startswith("/v2")
        if is_v2 and not self.has_v2:
            raise self.error(request, 400, "validation error: method not allowed")
        spec = self.parse_body(request, CREATE_FIELDS, ["templateID"])
        if not (is_v2 or spec.get("secure")):
            raise AssertionError("anyone could run commands in a sandbox that is not secure")
        self._timeout(request, spec, 300)
        snapshot = self.saved.get(spec["templateID"])
        if not snapshot and spec["templateID"] not in self.templates:
            raise self.error(request, 404, f"template '{spec['templateID']}' not found")
        self._check_room(request)
        return Response.json(self._handle(self._add(spec, snapshot and snapshot.guest)), 201)

    @control("GET", "/v2/sandboxes", "list")
    def list_sandboxes(self, request):
        text = urllib.parse.unquote(request.query.get("metadata", ""))
        wanted = urllib.parse.parse_qsl(text, keep_blank_values=True)
        states = request.query.get("state", "running,paused").split(",")
        found = [box for box in reversed(self.boxes.values()) if box.listed_state in states
                 and all(box.tags.get(key) == value for key, value in wanted)]
        return self._paged(request, found,
                           lambda box: {**self._listed(box), "state": box.listed_state})

    @control("GET", SANDBOX, "get")
    def get(self, request, sandbox_id):
        box = self._get(request, sandbox_id)
        return {**self._listed(box), **self._handle(box),
                "lifecycle": {"onTimeout": "pause" if box.spec.get("autoPause") else "kill"},
                "allowInternetAccess": box.spec.get("allow_internet_access")}

    @control("DELETE", SANDBOX, "delete")
    def delete(self, request, sandbox_id):
        self._remove(self._get(request, sandbox_id))
        return Response(204)

    @control("POST", f"{SANDBOX}/timeout", "ttl")
    def set_timeout(self, request, sandbox_id):
        """What goes past the plan's limit is cut off, with no word of it."""
        seconds = self.parse_body(request, {"timeout": int}, ["timeout"])["timeout"]
        box = self._get_running(request, sandbox_id, 404)
        box.end = min(time.time() + seconds, box.started + self.longest_run)
        return Response(204)

    @control("POST", f"{SANDBOX}/pause", "pause")
    def pause(self, request, sandbox_id):
        keep_memory = self.parse_body(request, {"memory": bool}).get("memory", True)
        box = self._get_running(request, sandbox_id)
        box.pause()
        if not keep_memory:
            box.tell_guest("kill_processes")
        return Response(204)

    @control("POST", f"(?:/v2)?{SANDBOX}/connect", "resume")
    def connect(self, request, sandbox_id):
        if request.path.startswith("/v2") and not self.has_v2:
            return self.no_route(request)
        seconds = self._timeout(request, self.parse_body(request, {"timeout": int}), 300)
        box = self._get(request, sandbox_id)
        if box.state == "running":
            box.end = max(box.end, min(time.time() + seconds, box.started + self.longest_run))
            return self._handle(box)
        self._check_room(request)
        box.run(seconds)
        box.tell_guest("resume")
        return Response.json(self._handle(box), 201)

    @control("POST", f"{SANDBOX}/fork", "fork")
    def fork(self, request, sandbox_id):
        """A fork has its source's metadata, and so its name."""
        body = self.parse_body(request, {"count": int, "timeout": int})
        source = self._get_running(request, sandbox_id)
        spec = {**source.spec, "timeout": self._timeout(request, body, 15)}
        return Response.json([{"sandbox": self._handle(self._add(spec, source.guest))}
                              for _ in range(body.get("count", 1))], 201)

    # Snapshots.

    @staticmethod
    def _show_snapshot(snapshot):
        return {"snapshotID": snapshot.id, "names": snapshot.names}

    def _save(self, box, name):
        key = f"team/{name}:default" if name else f"{secrets.token_hex(10)}:default"
        self.saved[key] = Snapshot(key, [key] * bool(name), box.id, self.new_guest(box.guest))
        box.was_saved = True
        return self.saved[key]

    @control("POST", f"{SANDBOX}/snapshots", "snapshot")
    def snapshot(self, request, sandbox_id):
        """A name that is taken is not refused: it passes to the new snapshot."""
        name = self.parse_body(request, {"name": str}).get("name")
        if name is not None and not re.fullmatch("[a-z0-9_-]+", name):
            raise self.error(request, 400, f"invalid snapshot name: {name}")
        snapshot = self._save(self._get_running(request, sandbox_id, 404), name)
        return Response.json(self._show_snapshot(snapshot), 201)

    @control("GET", "/snapshots", "list_snapshots")
    def list_snapshots(self, request):
        found = [each for each in self.saved.values()
                 if request.query.get("sandboxID") in (None, each.source)]
        return self._paged(request, found, self._show_snapshot)

    @control("DELETE", "/templates/(?P<snapshot_id>[^/]+)", "delete_snapshot")
    def delete_snapshot(self, request, snapshot_id):
        if snapshot_id not in self.saved:
            raise self.error(request, 404, f"template '{snapshot_id}' not found")
        for box in self.boxes.values():
            if box.spec["templateID"] == snapshot_id:
                raise self.error(request, 400, f"cannot delete template '{snapshot_id}' because "
                                               f"there are {box.state} sandboxes using it")
        self.saved.pop(snapshot_id).guest.destroy()
        return Response(204)
