"""Threads that use sandboxes while others pause them, fork them and reload their pools.

A call may fail because of a pause or a reload. Whatever succeeds must be right.
"""

import collections
import contextlib
import errno
import itertools
import json
import os
import random
import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor

LEAST_SUCCESSES = 2  # of each kind of work, in each pool
LONGEST_SECONDS = 200  # for reaching that
EXCUSE = re.compile(r"is paus(ed|ing)|while job \w+ runs|unmounted or reloaded|is gone")
# In turn: paused, reloaded, and the old pool's file.
EXCUSED_ERRNOS = (errno.EHOSTDOWN, errno.EIO, errno.ESTALE)


class Disturbed(Exception):
    pass


def expect_ok(reply):
    if not reply["ok"]:
        assert EXCUSE.search(reply["message"]), reply
        raise Disturbed
    return reply


class Churn:
    def __init__(self, mount, sandboxes, seed):
        self.mount, self.sandboxes, self.seed = mount, sandboxes, seed
        self.written = {sandbox: [] for sandbox in sandboxes}  # files whose close succeeded
        self.successes = collections.Counter()
        self.numbers = itertools.count(100)
        self.done = threading.Event()

    def check_files(self, sandbox, folder, count=None):
        for name in self.written[sandbox][:count]:
            assert (folder / name).read_text() == name

    def write(self, sandbox):
        name = f"f{next(self.numbers)}"
        (sandbox.files / name).write_text(name)
        self.written[sandbox].append(name)

    def read(self, sandbox):
        assert sandbox.info()["state"] in ("running", "pausing", "paused", "resuming")
        names = self.written[sandbox][-3:]
        assert set(names) <= set(os.listdir(sandbox.files))
        assert [(sandbox.files / name).read_text() for name in names] == names

    def stream(self, sandbox):
        lines = [{"op": "exec", "command": "timeout 20 tr a-z A-Z", "stream": True, "stdin": True},
                 {"stdin": "one\n"}, {"stdin": "two\n"}, {"stdin": None}]
        output = ""
        with open(sandbox.path / "ctl", "r+b", 0) as ctl:
            for line in lines:
                ctl.write(json.dumps(line).encode() + b"\n")
            while "ok" not in (reply := json.loads(ctl.read(65536))):
                output += reply["stdout"]
        assert (expect_ok(reply)["exit_code"], output) == (0, "ONE\nTWO\n")

    def drop_stream(self, sandbox):
        with open(sandbox.path / "ctl", "r+b", 0) as ctl:
            ctl.write(b'{"op":"exec","command":"echo up; sleep 20","stream":true}\n')
            reply = json.loads(ctl.read(65536))
        assert reply == {"stdout": "up\n"} or not expect_ok(reply)

    def pause(self, sandbox):
        try:
            expect_ok(sandbox.ask("pause"))
        finally:
            while not self.attempt(lambda: expect_ok(sandbox.ask("resume"))):
                time.sleep(0.05)

    def fork(self, sandbox):
        count = len(self.written[sandbox])
        copy = sandbox.pool.sandbox(f"fork{next(self.numbers)}")
        try:
            expect_ok(sandbox.ask(f"fork {copy.name}"))
            names = expect_ok(copy.ask("exec ls"))["stdout"].split()
            assert set(self.written[sandbox][:count]) <= set(names)
        finally:
            with contextlib.suppress(FileNotFoundError):
                copy.delete()

    def reload(self, sandbox):
        pools = {name: backend.pool_config() for name, backend in self.mount.backends.items()}
        if not self.mount.reload({name: {**keys, "execTimeout": next(self.numbers)}
                                  for name, keys in pools.items()}):
            raise Disturbed  # by a paused sandbox with pending changes

    @staticmethod
    def attempt(work, *arguments):
        try:
            work(*arguments)
        except OSError as error:
            if error.errno not in EXCUSED_ERRNOS:
                raise
        except Disturbed:
            pass
        else:
            return True
        return False

    def repeat(self, number, sandbox, kinds, rest):
        rng = random.Random(f"{self.seed} {number}")
        while not self.done.wait(rng.uniform(0, 2 * rest)):
            kind = rng.choice(kinds)
            if self.attempt(kind, sandbox):
                self.successes[sandbox.pool.name, kind.__name__] += 1

    def run(self, seconds):
        plan = [(self.sandboxes[0], [self.reload], 2)]
        for sandbox in self.sandboxes:
            plan += [(sandbox, [self.write], 0.1), (sandbox, [self.read], 0.2),
                     (sandbox, [self.stream, self.drop_stream], 0.8),
                     (sandbox, [self.pause, self.fork], 0.5)]
        wanted = {(box.pool.name, kind.__name__) for box, kinds, _ in plan for kind in kinds}
        start = time.monotonic()
        with ThreadPoolExecutor(len(plan)) as threads:
            running = [threads.submit(self.repeat, number, *row) for number, row in enumerate(plan)]
            try:
                while not any(thread.done() for thread in running):
                    lacking = [key for key in wanted if self.successes[key] < LEAST_SUCCESSES]
                    elapsed = time.monotonic() - start
                    if elapsed > seconds and not lacking:
                        break
                    assert elapsed < seconds + LONGEST_SECONDS, lacking
                    time.sleep(0.1)
            finally:
                self.done.set()
            for thread in running:
                thread.result()
