"""The service's resources and their JSON."""

import collections
import dataclasses
import datetime
import random
import re
import time

from .errors import invalid

DAY = 86400


@dataclasses.dataclass
class Timing:
    """Seconds. The real service takes about 3, 15, 11, 7.5, 10, 5 and 60."""

    create: float = 0
    ready: float = 0  # after a create or a resume, while it is called running but unreachable
    pause: float = 0
    resume: float = 0
    snapshot: float = 0
    delete: float = 0
    template: float = 0


@dataclasses.dataclass
class Limits:
    executes: int = 1000  # in a window; 0 is no limit
    writes: int = 500
    engine_writes: int = 10
    window: float = 60
    sandboxes: int = 1000
    page: int = 100
    request_bytes: int = 1_000_000
    reply_bytes: int = 2_000_000
    proxy_seconds: float = 600


class Window:
    """A sliding window of recent requests."""

    def __init__(self):
        self._times = collections.deque()

    def take(self, limit, seconds):
        now = time.monotonic()
        while self._times and self._times[0] <= now - seconds:
            self._times.popleft()
        if limit and len(self._times) >= limit:
            return False
        self._times.append(now)
        return True


def new_id():
    return str(random.SystemRandom().randrange(10**18, 2**63))


def timestamp(seconds):
    """RFC 3339, with 0, 3, 6 or 9 fraction digits."""
    moment = datetime.datetime.fromtimestamp(seconds, datetime.timezone.utc)
    nanoseconds = moment.microsecond * 1000 + moment.microsecond % 2
    fraction = re.sub(r"\.?(000)+$", "", f".{nanoseconds:09}")
    return f"{moment:%Y-%m-%dT%H:%M:%S}{fraction}Z"


@dataclasses.dataclass(eq=False)
class Resource:
    parent: str
    fields: dict  # what a GET shows, but for the name, the state and the times
    state: str = ""
    expires: float = 0
    id: str = dataclasses.field(default_factory=new_id)
    created: float = dataclasses.field(default_factory=time.time)
    guest: object = None  # of a sandbox or a snapshot; made on first use
    template: str = ""  # of a snapshot, for its forks
    ready_at: float = 0
    dead: bool = False  # called running, but never answers

    @property
    def name(self):
        return f"{self.parent}/{self.id}"

    @property
    def display_name(self):
        return self.fields.get("displayName", "")

    def json(self):
        shown = {"name": self.name, **self.fields, "state": self.state,
                 "createTime": timestamp(self.created), "updateTime": timestamp(self.created),
                 "expireTime": self.expires and timestamp(self.expires)}
        return {key: value for key, value in shown.items() if value}


RESOURCES = {"requests": dict, "limits": dict}
ENGINE = {"displayName": str, "description": str, "labels": dict}
TEMPLATE = {
    "displayName": str, "egressControlConfig": {"internetAccess": bool},
    "defaultContainerEnvironment": {"defaultContainerCategory": str, "resources": RESOURCES},
}
SANDBOX = {
    "displayName": str, "ttl": str, "owner": str, "sandboxEnvironmentTemplate": str,
    "sandboxEnvironmentSnapshot": str, "spec": {"shellEnvironment": {}},
}
SNAPSHOT = {"displayName": str, "ttl": str, "owner": str, "postSnapshotAction": str,
            "sourceSandboxEnvironment": str}
EXECUTE = {"inputs": [{"mimeType": str, "data": str}]}


def parse_body(request, shape):
    if not request.headers.get("Content-Type", "").startswith("application/json"):
        raise invalid("Invalid JSON payload received. Content-Type must be application/json.")
    try:
        body = request.json()
    except ValueError as error:
        raise invalid(f"Invalid JSON payload received. {error}") from None
    _check(body, shape, "")
    return body


def _check(value, shape, name):
    if not isinstance(value, shape if isinstance(shape, type) else type(shape)):
        raise invalid(f"Invalid value at '{name}'")
    if isinstance(shape, list):
        for item in value:
            _check(item, shape[0], name)
    elif isinstance(shape, dict):
        for key, item in value.items():
            if key not in shape:
                raise invalid(f'Invalid JSON payload received. Unknown name "{key}": '
                              "Cannot find field.")
            _check(item, shape[key], key)


def require_display_name(body):
    if not re.fullmatch(r"[ -~]{1,63}", body.get("displayName", "")):
        raise invalid("Field display_name is required, and holds at most 63 ASCII characters.")


def take_expiry(body, default):
    """Removes `ttl`, which is input only, and returns the time at which it ends."""
    ttl = body.pop("ttl", f"{default}s")
    if not re.fullmatch(r"\d+(\.\d{1,9})?s", ttl):
        raise invalid("Invalid value at 'ttl': Illegal duration format; it must end with 's'")
    return time.time() + float(ttl[:-1])
