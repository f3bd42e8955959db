"""Engines, templates, sandboxes, snapshots and their operations."""

import collections
import dataclasses
import functools
import re
import secrets
import threading
import time

from ..server import route
from ..variant import Variant
from . import errors, execute, model
from .auth import TokenServices
from .errors import api_error, invalid, precondition
from .model import DAY, Limits, Resource, Timing, Window, parse_body

PROJECT = "demo-project"
PROJECT_NUMBER = "123456789012"
LOCATION = "us-central1"
SHELL = "DEFAULT_CONTAINER_CATEGORY_SHELL_SANDBOX"
GONE = ("STATE_DEPROVISIONING", "STATE_DELETED", "STATE_STOPPING")

ENGINES = "projects/[^/]+/locations/[^/]+/reasoningEngines"
ENGINE = f"{ENGINES}/[^/:]+"
TEMPLATES = f"{ENGINE}/sandboxEnvironmentTemplates"
SANDBOXES = f"{ENGINE}/sandboxEnvironments"
SNAPSHOTS = f"{ENGINE}/sandboxEnvironmentSnapshots"
TEMPLATE, SANDBOX, SNAPSHOT = (f"{each}/[^/:]+" for each in (TEMPLATES, SANDBOXES, SNAPSHOTS))


def api(method, pattern, kind, verb=""):
    """A route that checks the token and the quota, and runs under the lock with a full name."""
    def wrap(handler):
        def checked(self, request, name):
            with self.lock:
                return handler(self, request, self.admit(request, name))
        return route(method, f"/v1/(?P<name>{pattern}){verb}", kind)(
            functools.wraps(handler)(checked))
    return wrap


class AgentPlatform(TokenServices):
    """Starts with one engine and one template, unless `empty`. Its attributes may be changed."""

    def __init__(self, timing=None, limits=None, empty=False, variant=Variant(), **options):
        # The stock image has no zstd.
        variant = dataclasses.replace(variant, broken=(*variant.broken, "zstd"))
        super().__init__(PROJECT, variant=variant, **options)
        self.timing = timing or Timing()
        self.limits = limits or Limits()
        self.location = LOCATION
        self.denied = False  # the account lacks its role
        self.born_dead = False  # new and resumed sandboxes are called running but never answer
        self.operation_errors = collections.deque()  # (code, message) for the next operations
        self.commands = collections.deque(maxlen=200)  # the latest that were delivered
        self.throttled = 0  # requests that were over a quota
        self.routing_token = secrets.token_urlsafe(32)
        self.lock = threading.RLock()
        self.resources = {}  # by full name
        self._operations = {}
        self._windows = collections.defaultdict(Window)
        self._parent = f"projects/{PROJECT_NUMBER}/locations/{LOCATION}"
        self.engine = self.template = None
        if not empty:
            self.engine = self._add(f"{self._parent}/reasoningEngines", {"displayName": "ready"})
            self.template = self._add(
                f"{self.engine.name}/sandboxEnvironmentTemplates",
                {"displayName": "shell",
                 "defaultContainerEnvironment": {"defaultContainerCategory": SHELL}}, "ACTIVE")

    # For tests.

    def pool_config(self):
        return {"adapter": "gcp-sandboxes", "trust": "external", "region": LOCATION,
                "project": PROJECT, "reasoningEngine": self.engine and self.engine.id,
                "template": self.template and self.template.id, "apiURL": self.url,
                "credentials.file": str(self.key_file)}

    def secrets(self):
        return [*super().secrets(), self.routing_token]

    def collection(self, name):
        """The resources of one kind, such as "reasoningEngines", oldest first."""
        with self.lock:
            self._expire()
            return [each for each in self.resources.values() if each.parent.endswith(f"/{name}")]

    def sandboxes(self):
        return [each for each in self.collection("sandboxEnvironments") if each.state not in GONE]

    def snapshots(self):
        return self.collection("sandboxEnvironmentSnapshots")

    def find(self, name):
        """The oldest live sandbox that a mount calls `name`, or the one with that id."""
        for sandbox in self.sandboxes():
            if name in (sandbox.display_name.rpartition(":")[2], sandbox.id):
                return sandbox
        raise KeyError(name)

    def find_guest(self, name):
        with self.lock:
            return self._guest(self.find(name))

    def add_sandbox(self, name, installation="test", state="STATE_RUNNING", ttl=7 * DAY):
        """Makes one at once, as another mount would have."""
        with self.lock:
            return self._add(f"{self.engine.name}/sandboxEnvironments",
                             {"displayName": f"dly:{installation}:{name}", "owner": installation,
                              "sandboxEnvironmentTemplate": self.template.name},
                             state, time.time() + ttl)

    def add_foreign(self, ttl=3600):
        """Makes one as Google's SDK would have."""
        with self.lock:
            return self._add(f"{self.engine.name}/sandboxEnvironments",
                             {"displayName": "default_sandbox",
                              "sandboxEnvironmentTemplate": self.template.name},
                             "STATE_RUNNING", time.time() + ttl)

    def pause_sandbox(self, name):
        with self.lock:
            self._finish_pause(self.find(name))

    def delete_sandbox(self, name):
        """Expiry looks the same."""
        with self.lock:
            self._remove(self.find(name))

    def refusal(self, request, status):
        if request.kind in ("token", "sts"):
            return errors.oauth_error("temporarily_unavailable" if status == 429 else
                                      "invalid_client", "injected fault", status).response
        if status == 401:
            return api_error("UNAUTHENTICATED", "Request had invalid credentials.").response
        return api_error("RESOURCE_EXHAUSTED", "Quota exceeded.", 0.05).response

    # What the handlers share.

    def admit(self, request, name):
        self.authenticate(request)
        name = self._full_name(name)
        if self.denied:
            raise api_error("PERMISSION_DENIED", "Permission 'aiplatform.sandboxEnvironments.get' "
                            f"denied on resource '{name}' (or it may not exist).")
        if request.method != "GET":
            quota = ("executes" if request.kind == "exec" else
                     "engine_writes" if request.kind.endswith("_engine") else "writes")
            if not self._windows[quota].take(getattr(self.limits, quota), self.limits.window):
                self.throttled += 1
                raise api_error("RESOURCE_EXHAUSTED", f"Quota exceeded for quota metric '{quota}' "
                                "per minute per region of service 'aiplatform.googleapis.com'.")
        self._expire()
        return name

    def _full_name(self, name):
        match = re.fullmatch("projects/([^/]+)/locations/([^/]+)(/.*)", name)
        if match is None:
            raise invalid(f"Invalid resource name: {name}")
        if match[1] not in (PROJECT, PROJECT_NUMBER):
            raise api_error("PERMISSION_DENIED",
                            f"Permission denied on resource project {match[1]}.")
        if match[2] != LOCATION:
            raise api_error("NOT_FOUND", f"Location {match[2]} is not found.")
        return self._parent + match[3]

    def _get(self, name):
        if name not in self.resources:
            raise api_error("NOT_FOUND", f"The resource {name} is not found.")
        return self.resources[name]

    def _add(self, *arguments):
        resource = Resource(*arguments)
        self.resources[resource.name] = resource
        return resource

    def _remove(self, resource):
        self.resources.pop(resource.name, None)
        if resource.guest:
            resource.guest.destroy()

    def _expire(self):
        now = time.time()
        for resource in [each for each in self.resources.values() if 0 < each.expires <= now]:
            self._remove(resource)

    def _guest(self, sandbox):
        sandbox.guest = sandbox.guest or self.new_guest()
        return sandbox.guest

    def _later(self, seconds, action):
        def wait_and_act():
            if not self.stopped.wait(seconds):
                with self.lock:
                    action()

        if seconds:
            threading.Thread(target=wait_and_act, daemon=True).start()
        else:
            action()

    def _operate(self, resource, seconds, finish, undo=lambda: None, names_resource=False):
        """Starts an operation. Both forms of name occur, and some replies are already done."""
        number = len(self._operations)
        name = f"{resource.name if number % 2 else self._parent}/operations/{model.new_id()}"
        operation = self._operations[name] = {"name": name}
        failure = self.operation_errors.popleft() if self.operation_errors else None

        def end():
            if failure:
                undo()
                operation["error"] = {"code": failure[0], "message": failure[1]}
            else:
                finish()
                operation["response"] = {"@type": "type.googleapis.com/google.protobuf.Any",
                                         **({"name": resource.name} if names_resource else {})}
            operation["done"] = True

        self._later(seconds, end)
        return dict(operation) if number % 3 == 2 else {"name": name}

    def _create(self, resource, seconds, finish=lambda: None):
        return self._operate(resource, seconds, finish, lambda: self._remove(resource), True)

    def _change(self, sandbox, state, seconds, finish):
        before, sandbox.state = sandbox.state, state
        return self._operate(sandbox, seconds, lambda: sandbox.state == state and finish(sandbox),
                             lambda: setattr(sandbox, "state", before))

    # Calls that every kind of resource has.

    @api("GET", "projects/.+/operations/[^/]+", "poll")
    def poll(self, request, name):
        if name not in self._operations:
            raise api_error("NOT_FOUND", f"The operation {name} is not found.")
        return dict(self._operations[name])

    @api("GET", SANDBOX, "get")
    def get_sandbox(self, request, name):
        return {**self._get(name).json(), "connectionInfo": {"routingToken": self.routing_token}}

    @route("GET", f"/v1/(?P<name>{ENGINE})", "get_engine")
    @route("GET", f"/v1/(?P<name>{TEMPLATE})", "get_template")
    @api("GET", SNAPSHOT, "get_snapshot")
    def get(self, request, name):
        return self._get(name).json()

    @route("GET", f"/v1/(?P<name>{ENGINES})", "list_engines")
    @route("GET", f"/v1/(?P<name>{TEMPLATES})", "list_templates")
    @route("GET", f"/v1/(?P<name>{SNAPSHOTS})", "list_snapshots")
    @api("GET", SANDBOXES, "list")
    def list(self, request, name):
        parent, _, kind = name.rpartition("/")
        if parent != self._parent:
            self._get(parent)
        query = {"pageSize": "0", "pageToken": "", **request.query}
        token = re.fullmatch(r"|\+/(\d+)==", query["pageToken"])
        if len(query) != 2 or not query["pageSize"].isdigit() or not token:
            raise invalid(f"Invalid query: {request.target.partition('?')[2]}")
        size = min(int(query["pageSize"]) or self.limits.page, self.limits.page)
        rest = sorted((each for each in self.resources.values()
                       if each.parent == name and each.id > (token[1] or "")),
                      key=lambda each: each.id)
        reply = {kind: [each.json() for each in rest[:size]]} if rest else {}
        if len(rest) > size:
            reply["nextPageToken"] = f"+/{rest[size - 1].id}=="  # must be escaped in a URL
        return reply

    # Engines and templates.

    @api("POST", ENGINES, "create_engine")
    def create_engine(self, request, name):
        body = parse_body(request, model.ENGINE)
        model.require_display_name(body)
        return self._create(self._add(name, body), self.timing.create)

    @api("DELETE", ENGINE, "delete_engine")
    def delete_engine(self, request, name):
        engine = self._get(name)
        children = [each for each in self.resources.values() if each.parent.startswith(f"{name}/")]
        if children and request.query.get("force") != "true":
            raise precondition("The ReasoningEngine contains child resources. Set force to true.")
        return self._operate(engine, self.timing.delete,
                             lambda: [self._remove(each) for each in (*children, engine)])

    @api("POST", TEMPLATES, "create_template")
    def create_template(self, request, name):
        self._get(name.rpartition("/")[0])
        body = parse_body(request, model.TEMPLATE)
        model.require_display_name(body)
        if body.get("defaultContainerEnvironment", {}).get("defaultContainerCategory") != SHELL:
            raise invalid(f"This emulator has only {SHELL}.")
        if not body.get("egressControlConfig", {}).get("internetAccess"):
            body.pop("egressControlConfig", None)
        template = self._add(name, body, "PROVISIONING")
        return self._create(template, self.timing.template,
                            lambda: setattr(template, "state", "ACTIVE"))

    @api("DELETE", TEMPLATE, "delete_template")
    def delete_template(self, request, name):
        template = self._get(name)
        if any(each.fields["sandboxEnvironmentTemplate"] == name for each in self.sandboxes()):
            raise precondition("The template is in use by a sandbox environment.")
        return self._operate(template, self.timing.delete,
                             lambda: setattr(template, "state", "DELETED"))

    # Sandboxes.

    @api("POST", SANDBOXES, "create")
    def create_sandbox(self, request, name):
        engine = self._get(name.rpartition("/")[0])
        body = parse_body(request, model.SANDBOX)
        model.require_display_name(body)
        expires = model.take_expiry(body, DAY)
        source = self._resolve_source(engine, body)
        if self.limits.sandboxes and len(self.sandboxes()) >= self.limits.sandboxes:
            self.operation_errors.appendleft((8, "Quota exceeded for sandbox environments."))
        sandbox = self._add(name, body, "STATE_PROVISIONING", expires)
        sandbox.guest = source and self.new_guest(source)
        return self._create(sandbox, self.timing.create, lambda: self._finish_start(sandbox))

    def _resolve_source(self, engine, body):
        """Puts full names in `body`, and returns the guest to copy, if any."""
        keys = [key for key in ("sandboxEnvironmentTemplate", "sandboxEnvironmentSnapshot")
                if body.get(key)]
        if len(keys) != 1:
            raise invalid("Sandbox environment template and sandbox environment snapshot cannot be "
                          "specified at the same time" if keys else
                          "Either sandbox environment template or snapshot needs to be provided")
        name = body[keys[0]] = self._full_name(body[keys[0]])
        if not name.startswith(f"{engine.name}/{keys[0]}s/"):
            raise invalid(f"{name} is not a {keys[0]} of this engine.")
        source = self._get(name)
        if keys[0] == "sandboxEnvironmentTemplate":
            if source.state != "ACTIVE":
                raise precondition(f"The template is {source.state}, not ACTIVE.")
            return None
        if source.fields.get("owner") != body.get("owner"):
            raise api_error("PERMISSION_DENIED", "The snapshot belongs to another owner.")
        body["sandboxEnvironmentTemplate"] = source.template
        return source.guest

    def _finish_start(self, sandbox):
        sandbox.state = "STATE_RUNNING"
        sandbox.ready_at = time.monotonic() + self.timing.ready
        sandbox.dead = self.born_dead
        if sandbox.guest:
            sandbox.guest.resume()

    def _finish_pause(self, sandbox):
        sandbox.state = "STATE_PAUSED"
        if sandbox.guest:
            sandbox.guest.kill_processes()  # Google promises only the disk

    @api("DELETE", SANDBOX, "delete")
    def delete(self, request, name):
        sandbox = self._get(name)
        if sandbox.state == "STATE_PROVISIONING":
            raise precondition("The sandbox environment is still being provisioned.")
        return self._change(sandbox, "STATE_DEPROVISIONING", self.timing.delete, self._remove)

    def _in_state(self, name, state, action):
        sandbox = self._get(name)
        if sandbox.state != f"STATE_{state}":
            raise precondition(f"Sandbox environment must be in {state} state to be {action}.")
        return sandbox

    @api("POST", SANDBOX, "pause", ":pause")
    def pause(self, request, name):
        parse_body(request, {})
        return self._change(self._in_state(name, "RUNNING", "paused"), "STATE_PAUSING",
                            self.timing.pause, self._finish_pause)

    @api("POST", SANDBOX, "resume", ":resume")
    def resume(self, request, name):
        parse_body(request, {})
        return self._resume(self._in_state(name, "PAUSED", "resumed"))

    def _resume(self, sandbox):
        return self._change(sandbox, "STATE_RESUMING", self.timing.resume, self._finish_start)

    @route("POST", f"/v1/(?P<name>{SANDBOX}):execute", "exec")
    def execute(self, request, name):
        with self.lock:
            sandbox = self.resources.get(self.admit(request, name))
            call = execute.parse_call(request, self.limits)
            if sandbox and sandbox.state == "STATE_PAUSED":
                self._resume(sandbox)
                raise errors.paused()
            if sandbox is None or sandbox.state != "STATE_RUNNING":
                raise precondition()
            if time.monotonic() < sandbox.ready_at:
                raise errors.unreachable()
            if sandbox.dead:
                raise errors.no_answer()
            guest = self._guest(sandbox)
        self.commands.append(call["command"])
        return execute.run_call(guest, call, self.limits, self.filter_output)

    # Snapshots. They hold files only, where the real ones hold memory too.

    @api("POST", SANDBOX, "snapshot", ":snapshot")
    def snapshot(self, request, name):
        body = parse_body(request, model.SNAPSHOT)
        model.require_display_name(body)
        expires = model.take_expiry(body, 30 * DAY)
        sandbox = self._in_state(name, "RUNNING", "snapshotted")
        snapshot = Resource(f"{sandbox.parent.rpartition('/')[0]}/sandboxEnvironmentSnapshots",
                            {**body, "sourceSandboxEnvironment": name}, expires=expires,
                            guest=self.new_guest(self._guest(sandbox)),
                            template=sandbox.fields["sandboxEnvironmentTemplate"])

        def finish():
            self.resources[snapshot.name] = snapshot
            if body.get("postSnapshotAction") == "PAUSE":
                self._finish_pause(sandbox)

        return self._create(snapshot, self.timing.snapshot, finish)

    @api("DELETE", SNAPSHOT, "delete_snapshot")
    def delete_snapshot(self, request, name):
        snapshot = self._get(name)
        return self._operate(snapshot, 0, lambda: self._remove(snapshot))
