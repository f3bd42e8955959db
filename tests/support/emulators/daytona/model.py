"""Sandboxes, whose changes take time and reach the list late, and snapshots."""

import dataclasses
import time
import uuid

from ..hosted import Box, timestamp

MINUTE = 60
# What becomes of the processes when a sandbox reaches each state.
EFFECTS = {"started": "resume", "paused": "pause", "stopped": "kill_processes",
           "destroyed": "destroy"}


class Sandbox(Box):
    def __init__(self, emulator, spec, sandbox_class, source=None, parent=None):
        super().__init__(emulator, source, spec.get("env"))
        self.id = str(uuid.uuid4())
        self.name = spec.get("name", self.id)
        self.spec = spec  # the body of its create
        self.tags = spec.get("labels", {})
        self.sandbox_class, self.parent = sandbox_class, parent
        self.created = self.active = time.time()
        self.auto_stop = spec.get("autoStopInterval", 15)
        self.auto_delete = spec.get("autoDeleteInterval", -1)  # minutes after a stop
        self.state = self.desired = "started"
        self.error_reason = None
        self.history = []  # of (time, view), from which the list is served
        self._change = None
        self.set_ttl(spec.get("ttlMinutes", 0))

    @property
    def is_up(self):
        return self.state == "started" or (self.state, self.desired) == ("snapshotting", "started")

    @property
    def is_changing(self):
        return self._change is not None

    @property
    def is_live(self):
        return self.desired != "destroyed"

    def set_ttl(self, minutes):
        self.deadline = time.time() + minutes * MINUTE if minutes else None

    def record(self):
        self.history.append((time.time(), self.view()))

    def begin(self, state, desired, seconds, then=None):
        self.state, self.desired, self._change = state, desired, (time.time() + seconds, then)
        self.record()

    def become(self, state):
        self.state, self._change, self.active = state, None, time.time()
        if state in EFFECTS:
            self.desired = state
            self.tell_guest(EFFECTS[state])
        self.record()

    def advance(self, now):
        if self._change and self._change[0] <= now:
            then = self._change[1]
            self.become("error" if self.error_reason and self.is_live else self.desired)
            if then:
                then()
        elif self.is_live and self.deadline and self.deadline < now:
            self.become("destroyed")
        elif self.state == "stopped" and 0 <= self.auto_delete * MINUTE <= now - self.active:
            self.become("destroyed")
        elif self.state == "started" and 0 < self.auto_stop * MINUTE < now - self.active:
            self.become("stopped")

    def view(self):
        return {"id": self.id, "name": self.name, "organizationId": "organization",
                "state": self.state, "desiredState": self.desired, "labels": self.tags,
                "errorReason": self.error_reason if self.state == "error" else None,
                "snapshot": self.spec.get("snapshot"), "user": "daytona",
                "target": self.spec.get("target", "us"), "cpu": 1, "gpu": 0, "memory": 1, "disk": 3,
                "public": False, "networkBlockAll": self.spec.get("networkBlockAll", False),
                "autoStopInterval": self.auto_stop, "sandboxClass": self.sandbox_class,
                "autoDeleteInterval": self.auto_delete,
                "autoDestroyAt": self.deadline and timestamp(self.deadline),
                "createdAt": timestamp(self.created), "updatedAt": timestamp(time.time())}

    def view_at(self, moment):
        return next((view for when, view in reversed(self.history) if when <= moment), None)


@dataclasses.dataclass
class Snapshot:
    name: str
    sandbox_class: str
    guest: object
    memory: bool
    ready: float
    halted: str = None  # "inactive" after two weeks with no use, or "error"
    id: str = dataclasses.field(default_factory=lambda: str(uuid.uuid4()))

    def view(self):
        return {"id": self.id, "name": self.name, "createdAt": timestamp(self.ready),
                "state": self.halted or ("active" if self.ready <= time.time() else "pending")}
