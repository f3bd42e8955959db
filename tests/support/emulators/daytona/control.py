"""The control API: sandboxes, their changes of state, and snapshots."""

import contextlib
import json
import re
import time
import urllib.parse

from ..hosted import STRINGS, control, make_cursor
from .model import Sandbox, Snapshot
from .toolbox import Toolbox

SANDBOX = "/api/sandbox/(?P<key>[^/]+)"
SNAPSHOT = "/api/snapshots/(?P<key>[^/]+)"
CREATE_FIELDS = {
    "name": str, "snapshot": str, "target": str, "env": STRINGS, "labels": STRINGS, "user": str,
    "buildInfo": dict, "cpu": int, "memory": int, "disk": int, "public": bool, "volumes": list,
    "ttlMinutes": int, "autoStopInterval": int, "autoPauseInterval": int,
    "autoArchiveInterval": int, "autoDeleteInterval": int, "networkBlockAll": bool,
    "networkAllowList": str, "domainAllowList": str,
}


class Daytona(Toolbox):
    """Its attributes may be changed."""

    def __init__(self, list_lag=1.0, change_time=0.02, has_ttl=True, **options):
        super().__init__(**options)
        self.list_lag = list_lag  # the list shows how things were this many seconds ago
        self.change_time = change_time  # seconds that starting, stopping and the like take
        self.has_ttl = has_ttl  # version 0.190 has none, and ignores ttlMinutes
        self.start_error = None  # why new sandboxes fail at once
        self.templates = {"daytona-small": "container", "daytona-vm": "linux-vm",
                          "daytona-gpu": "container"}
        self.images = {"python:3.12", "debian:12"}  # any other fails to build
        self.toolbox_url = f"{self.url}/toolbox"
        self.names_toolbox = True  # otherwise a client must ask for its address

    # For tests.

    def pool_config(self):
        return {"adapter": "daytona", "trust": "external", "apiURL": f"{self.url}/api",
                "credentials.file": str(self.key_file)}

    def sandboxes(self):
        with self.lock:
            self.advance()
            return [box for box in self.boxes.values() if box.is_live]

    def add_sandbox(self, name, installation="test"):
        """Makes one as another mount would have, and so long ago that the list has it."""
        def escape(text):
            return re.sub("[A-Z._-]", lambda match: "_" + (
                match[0].lower() if match[0].isalpha() else str("-._".index(match[0]))), text)

        with self.lock:
            box = self._add({"name": f"dly1-{escape(installation)}-{escape(name)}",
                             "labels": self.tags_for(name, installation)}, "container")
            box.history.append((0, box.view()))
            return box

    def add_foreign(self, ttl=3600, **spec):
        """Makes one as Daytona's SDK would have."""
        with self.lock:
            box = self._add({"ttlMinutes": ttl / 60, **spec}, "container")
            box.history.append((0, box.view()))
            return box

    def add_snapshot(self, source, name):
        with self.lock:
            guest = self.new_guest(self.find(source).guest)
            snapshot = Snapshot(name, "container", guest, memory=False, ready=0)
            self.saved[snapshot.id] = snapshot
            return snapshot

    def pause_sandbox(self, name):
        """As the auto-stop does."""
        with self.lock:
            self.find(name).become("stopped")

    def delete_sandbox(self, name):
        with self.lock:
            self.find(name).become("destroyed")

    def refusal(self, request, status):
        if status == 401:
            return self.error(request, 401, "Invalid credentials").response
        return self.error(request, 429, "Rate limit exceeded",
                          {"Retry-After-authenticated": 0}).response

    def no_route(self, request):
        return self.error(request, 404, f"Cannot {request.method} {request.path}").response

    # What the handlers share.

    @contextlib.contextmanager
    def taking_time(self, request):
        yield
        if request.kind == "create" and self.start_time:
            request.client_left(self.start_time)

    def advance(self):
        now = time.time()
        for box in self.boxes.values():
            box.advance(now)

    def _add(self, *arguments, **options):
        box = Sandbox(self, *arguments, **options)
        self.boxes[box.id] = box
        return box

    def _lookup(self, key):
        return next((box for box in self.boxes.values()
                     if key in (box.id, box.name) and box.state != "destroyed"), None)

    def _get(self, request, key):
        if not (box := self._lookup(key)):
            raise self.error(request, 404, f"Sandbox with ID or name {key} not found")
        return box

    def _get_idle(self, request, key, *states):
        box = self._get(request, key)
        if box.is_changing:
            raise self.error(request, 409, "Sandbox state change in progress")
        if states and box.state not in states:
            raise self.error(request, 400, f"Sandbox is not in valid state: {box.state}")
        return box

    def _get_running_vm(self, request, key, action):
        if self._get(request, key).sandbox_class == "container":
            raise self.error(request, 422, f"{action} is not supported for this sandbox")
        return self._get_idle(request, key, "started")

    def _check_name_and_room(self, request, name):
        if name and self._lookup(name):
            raise self.error(request, 409, f"Sandbox with name {name} already exists")
        if self.max_sandboxes is not None and len(self.sandboxes()) >= self.max_sandboxes:
            raise self.error(request, 400, f"Total CPU limit exceeded. Maximum allowed: "
                                           f"{self.max_sandboxes}.")

    def _show(self, box):
        return {**box.view(), "env": box.env or {},
                "toolboxProxyUrl": self.toolbox_url if self.names_toolbox else ""}

    def _begin(self, box, state, desired, then=None):
        box.begin(state, desired, self.change_time, then)
        return self._show(box)

    def _find_snapshot(self, key):
        return next((each for each in self.saved.values() if key in (each.id, each.name)), None)

    # Sandboxes.

    @control("POST", "/api/sandbox", "create")
    def create(self, request):
        spec = self.parse_body(request, CREATE_FIELDS)
        if "snapshot" in spec and spec.keys() & {"buildInfo", "cpu", "memory", "disk"}:
            raise self.error(request, 400, "Cannot specify a snapshot with a build or resources")
        template = spec.get("snapshot", "daytona-small")
        snapshot = self._find_snapshot(template)
        if not snapshot and template not in self.templates:
            raise self.error(request, 400, f"Snapshot {template} not found")
        if snapshot and (state := snapshot.view()["state"]) != "active":
            raise self.error(request, 400, f"Snapshot {template} is {state}")
        if template == "daytona-gpu" and spec.get("autoDeleteInterval") != 0:
            raise self.error(request, 400,
                             "GPU sandboxes must be ephemeral - set autoDeleteInterval to 0")
        if not self.has_ttl:
            spec.pop("ttlMinutes", None)
        self._check_name_and_room(request, spec.get("name"))
        if snapshot:
            box = self._add(spec, snapshot.sandbox_class, snapshot.guest)
        else:
            box = self._add(spec, self.templates[template])
        if self.start_error:
            box.error_reason = self.start_error
            box.become("error")
            raise self.error(request, 400, f"Sandbox failed to start: {self.start_error}")
        if "buildInfo" not in spec:
            return self._begin(box, "creating", "started")
        image = spec["buildInfo"].get("dockerfileContent", "").removeprefix("FROM ").strip()
        if image not in self.images:
            box.error_reason = f"pull access denied for {image}, repository does not exist"
        return self._begin(box, "pending_build", "started")

    @control("GET", "/api/sandbox", "list")
    def list_sandboxes(self, request):
        labels = json.loads(request.query.get("labels", "{}"))
        states = urllib.parse.parse_qs(request.target.partition("?")[2]).get("states")
        prefix, moment = request.query.get("name", ""), max(time.time() - self.list_lag, 0)
        found = [view for box in reversed(self.boxes.values())
                 if (view := box.view_at(moment)) and view["state"] != "destroyed"
                 and view["name"].startswith(prefix) and labels.items() <= view["labels"].items()
                 and (not states or view["state"] in states)]
        page, after = self.page(request, found, self.cursor(request, "cursor"), 200)
        return {"items": [{**view, "toolboxProxyUrl": self.toolbox_url} for view in page],
                "nextCursor": make_cursor(after)}

    @control("GET", SANDBOX, "get")
    def get(self, request, key):
        return self._show(self._get(request, key))

    @control("GET", f"{SANDBOX}/toolbox-proxy-url", "address")
    def toolbox_address(self, request, key):
        self._get(request, key)
        return {"url": self.toolbox_url}

    @control("DELETE", SANDBOX, "delete")
    def delete(self, request, key):
        box = self._get(request, key)
        if box.state not in ("creating", "pending_build"):
            self._get_idle(request, key)
        if any(other.parent is box for other in self.sandboxes()):
            raise self.error(request, 400, "Cannot delete a sandbox which has active forks")
        return self._begin(box, "destroying", "destroyed")

    @control("POST", f"{SANDBOX}/stop", "pause")
    def stop_sandbox(self, request, key):
        return self._begin(self._get_idle(request, key, "started"), "stopping", "stopped")

    @control("POST", f"{SANDBOX}/pause", "pause")
    def pause(self, request, key):
        return self._begin(self._get_running_vm(request, key, "Pausing"), "pausing", "paused")

    @control("POST", f"{SANDBOX}/start", "resume")
    def start_sandbox(self, request, key):
        box = self._get_idle(request, key, "stopped", "paused", "archived")
        return self._begin(box, "resuming" if box.state == "paused" else "starting", "started")

    @control("POST", rf"{SANDBOX}/ttl/(?P<minutes>\d+)", "ttl")
    def set_ttl(self, request, key, minutes):
        if not self.has_ttl:
            return self.no_route(request)
        box = self._get(request, key)
        box.set_ttl(int(minutes))
        box.record()
        return self._show(box)

    @control("POST", rf"{SANDBOX}/autostop/(?P<minutes>\d+)", "auto_stop")
    def set_auto_stop(self, request, key, minutes):
        box = self._get(request, key)
        box.auto_stop = int(minutes)
        return self._show(box)

    @control("PUT", f"{SANDBOX}/labels", "labels")
    def replace_labels(self, request, key):
        box = self._get(request, key)
        box.tags = self.parse_body(request, {"labels": STRINGS}, ["labels"])["labels"]
        box.record()
        return {"labels": box.tags}

    @control("POST", f"{SANDBOX}/fork", "fork")
    def fork(self, request, key):
        name = self.parse_body(request, {"name": str}).get("name")
        parent = self._get_running_vm(request, key, "Forking")
        self._check_name_and_room(request, name)
        spec = {"labels": parent.tags, **({"name": name} if name else {})}
        box = self._add(spec, parent.sandbox_class, parent.guest, parent)
        return self._begin(box, "creating", "started")

    # Snapshots.

    @control("POST", f"{SANDBOX}/snapshot", "snapshot")
    def snapshot(self, request, key):
        body = self.parse_body(request, {"name": str, "includeMemory": bool}, ["name"])
        box = self._get_idle(request, key, "started", "stopped")
        memory = body.get("includeMemory", False)
        if memory != (box.sandbox_class != "container" and box.state == "started"):
            raise self.error(request, 400, "includeMemory is for a started VM, which needs it")
        if self._find_snapshot(body["name"]):
            raise self.error(request, 409, f"Snapshot {body['name']} already exists")
        guest = self.new_guest(box.guest)

        def register():
            snapshot = Snapshot(body["name"], box.sandbox_class, guest, memory,
                                time.time() + self.change_time)
            self.saved[snapshot.id] = snapshot
        return self._begin(box, "snapshotting", box.state, register)

    @control("GET", "/api/snapshots", "list_snapshots")
    def list_snapshots(self, request):
        every = [{"id": name, "name": name, "state": "active"} for name in self.templates]
        every += [each.view() for each in self.saved.values()]
        number, limit = int(request.query.get("page", 1)), int(request.query.get("limit", 100))
        page, _ = self.page(request, every, (number - 1) * limit, 200)
        return {"items": page, "total": len(every), "page": number,
                "totalPages": -(-len(every) // limit)}

    @control("GET", SNAPSHOT, "get_snapshot")
    def get_snapshot(self, request, key):
        if not (snapshot := self._find_snapshot(key)):
            raise self.error(request, 404, f"Snapshot {key} not found")
        return snapshot.view()

    @control("POST", f"{SNAPSHOT}/activate", "activate")
    def activate_snapshot(self, request, key):
        if not (snapshot := self.saved.get(key)):
            raise self.error(request, 404, f"Snapshot {key} not found")
        if (state := snapshot.view()["state"]) != "inactive":
            raise self.error(request, 400, f"Snapshot {key} cannot be activated - it is {state}")
        snapshot.halted, snapshot.ready = None, time.time() + self.change_time
        return snapshot.view()

    @control("DELETE", SNAPSHOT, "delete_snapshot")
    def delete_snapshot(self, request, key):
        if key not in self.saved:
            raise self.error(request, 404, f"Snapshot {key} not found")
        self.saved.pop(key).guest.destroy()
        return {}
