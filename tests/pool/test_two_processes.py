"""A restore or a delete meets another operation, with one in a mount and one in the command.

tests/unit/test-pairs.c plays every pair at every point, within one process.
"""

import concurrent.futures
import errno
import itertools
import json
import time

import pytest

from harness.setups import THOROUGH

pytestmark = pytest.mark.backends("e2b")
HOUR = 3600
BUSY = "invalid_state"
# How long the second operation runs before the first is released, unless it ends sooner. Any
# length gives a valid interleaving.
OVERLAP_SECONDS = 0.3

# Each operation's line, and the requests at which it is held. The default run takes the first.
OPERATIONS = {
    "restore": ("restore one", [("create", 2), ("create", 1), ("delete", 1), ("delete", 2)]),
    "other-restore": ("restore two", [("delete", 1), ("create", 1), ("create", 2), ("delete", 2)]),
    "delete": (None, [("delete", 1)]),
    "create": ("create {box} from=two ttl=3h", []),
    "list": ("refresh", [("list", 1)]),
    "pause": ("pause", [("pause", 1)]),
    "resume": ("resume", [("resume", 1)]),
    "ttl": ("ttl 5h", [("ttl", 1)]),
    "snapshot": ("snapshot {box}-snapshot", [("snapshot", 1)]),
    "fork": ("fork {box}-fork ttl=2h", [("snapshot", 1), ("create", 1)]),
    "command": ("must printf +command >>disk", []),
}


def read_disk(box_or_snapshot):
    return (box_or_snapshot.guest.workspace / "disk").read_text()


class Play:
    """One run of a pair, on a sandbox of its own."""
    numbers = itertools.count(100)

    def __init__(self, pool, pair):
        self.pool, self.pair, self.emulator = pool, pair, pool.backend.emulator
        self.box = pool.create(f"box{next(self.numbers)}", "from=new", "ttl=1h")
        if "resume" in pair:
            self.box.ctl("pause")

    def in_mount(self, operation):
        if operation == "delete":
            try:
                self.box.delete()
            except OSError as error:
                return {errno.EBUSY: BUSY, errno.ENOENT: "ok"}[error.errno]
            return "ok"
        target = self.pool if operation in ("create", "list") else self.box
        try:
            return target.ask(self.line(operation)).get("error", "ok")
        except FileNotFoundError:
            return "not_found"

    def in_command(self, operation):
        cli, name = self.pool.mount.cli, f"{self.pool.name}/{self.box.name}"
        if operation in ("delete", "list"):
            words = ("rm", name) if operation == "delete" else ("ls", self.pool.name)
            done = cli(*words, check=False)
            return "ok" if done.returncode == 0 else BUSY if "busy" in done.stderr else done.stderr
        done = cli("ctl", self.pool.name if operation == "create" else name,
                   *self.line(operation).split(), check=False)
        return json.loads(done.stdout).get("error", "ok")

    def line(self, operation):
        return OPERATIONS[operation][0].format(box=self.box.name)

    def serially(self, order):
        return {operation: self.in_mount(operation) for operation in order}, self.end()

    def overlapping(self, request, first_is_in_mount):
        first, second = self.pair
        runners = [self.in_mount, self.in_command][::1 if first_is_in_mount else -1]
        with concurrent.futures.ThreadPoolExecutor(2) as threads:
            with self.emulator.holding(*request) as arrived:
                held = threads.submit(runners[0], first)
                assert arrived.wait(30)
                other = threads.submit(runners[1], second)
                concurrent.futures.wait([other], OVERLAP_SECONDS)
        return {first: held.result(), second: other.result()}, self.end()

    def end(self):
        """Returns what the provider has, once it has checked that the mount shows the same."""
        prefix = self.box.name
        boxes = [(box.tags["dly.name"], box) for box in self.emulator.sandboxes()
                 if box.tags["dly.name"].startswith(prefix)]
        shown = [(name, self.pool.sandbox(name).info()) for name in self.pool.names()
                 if name.startswith(prefix)]
        assert [(name, info["id"], info["state"]) for name, info in shown] \
            == sorted((name, box.id, box.state) for name, box in boxes)
        sandboxes = [(name.removeprefix(prefix), box.state, round((box.end - time.time()) / HOUR),
                      read_disk(box)) for name, box in boxes]
        snapshots = [read_disk(each) for each in self.emulator.snapshots() if prefix in each.name]
        return sorted(sandboxes), snapshots


@pytest.mark.parametrize("other", [name for name in OPERATIONS if name != "restore"])
def test_a_pair_ends_as_one_of_its_serial_orders(pool, other):
    source = pool.create("source")
    for snapshot in ("new", "one", "two"):
        source.must(f"printf {snapshot} >disk")
        source.ctl(f"snapshot {snapshot}")

    serial = {}

    def serial_outcomes(pair, results):
        """An operation that was refused as busy must have had no effect."""
        done = tuple(operation for operation in pair if results[operation] != BUSY)
        for order in dict.fromkeys([pair, pair[::-1], done] if done else [pair, pair[::-1]]):
            if order not in serial:
                serial[order] = Play(pool, pair).serially(order)
            yield {**dict.fromkeys(pair, BUSY), **serial[order][0]}, serial[order][1]

    pairs = [pair for ours in ("restore", "delete") if ours != other
             for pair in ((ours, other), (other, ours))]
    for number, pair in enumerate(pairs, list(OPERATIONS).index(other)):
        for request in OPERATIONS[pair[0]][1][:None if THOROUGH else 1]:
            for first_is_in_mount in (True, False) if THOROUGH else (number % 2 == 0,):
                outcome = Play(pool, pair).overlapping(request, first_is_in_mount)
                assert outcome in serial_outcomes(pair, outcome[0]), \
                    (pair, request, first_is_in_mount, serial)
