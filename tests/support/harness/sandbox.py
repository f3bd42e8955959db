"""Pools and sandboxes, as a mount shows them and as they really are."""

import contextlib
import dataclasses
import json
import os
import re

from .backends import processes_in
from .tools import command_line, sh, tree, wait_for

JOB_SIGN = re.compile(r"dfs_supervisor|DIFFERENTLY_JOB|\bsleep 6\d\d|^(?:\S*/)?(?:dd|nc|socat"
                      r"|script|perl|top|tee|python3 -ISc|(?:ba)?sh -s)\b")
RELAY_SIGN = re.compile(r"\b[0-9a-f]{12}\.(py|pl|cjs)\b")


def write_ctl(path, text):
    """Writes one line as echo would. A failure is an OSError."""
    fd = os.open(path, os.O_WRONLY | os.O_TRUNC)
    try:
        data = os.fsencode(text) + b"\n"
        while data:
            data = data[os.write(fd, data):]
    finally:
        os.close(fd)


def ask_ctl(path, request):
    """Writes a plain line or a JSON command, and returns the reply, also that of a failure."""
    line = json.dumps(request) if isinstance(request, dict) else request
    with open(path, "r+b", 0) as ctl:
        data = os.fsencode(line) + b"\n"
        with contextlib.suppress(OSError):
            while data:
                data = data[ctl.write(data):]
        reply = bytearray()
        while not reply.endswith(b"\n") and (part := ctl.read(1 << 20)):
            reply += part
    return json.loads(reply)


@dataclasses.dataclass
class Traffic:
    requests: int = 0
    sent: int = 0  # bytes to the provider
    received: int = 0


class Pool:
    def __init__(self, mount, name, backend=None):
        self.mount, self.name, self.backend = mount, name, backend
        self.path = mount.path / "pools" / name

    def ctl(self, line):
        write_ctl(self.path / ".ctl", line)

    def ask(self, request):
        return ask_ctl(self.path / ".ctl", request)

    def info(self):
        return json.loads((self.path / ".info").read_text())

    def stats(self):
        stats = self.mount.stats()
        return stats.get("pools", stats)[self.name]

    def names(self):
        return sorted(name for name in os.listdir(self.path) if not name.startswith("."))

    def sandbox(self, name):
        """One that exists, or will."""
        return Sandbox(self, name)

    def create(self, name="box", *words):
        """Returns once it runs. `words` are those of the `create` line."""
        self.ctl(" ".join(["create", name, *words]))
        return Sandbox(self, name)

    def traffic(self):
        """The totals so far: the emulator's if there is one, and otherwise the daemon's."""
        if self.backend and self.backend.emulator:
            log = self.backend.emulator.requests()
            return Traffic(len(log), sum(request.request_bytes for request in log),
                           sum(request.reply_bytes for request in log))
        stats = self.stats()
        return Traffic(stats["requests"], stats["bytes_sent"], stats["bytes_received"])

    @contextlib.contextmanager
    def counting(self):
        """Gives a Traffic, which is filled in when the block ends."""
        before, used = self.traffic(), Traffic()
        yield used
        for field, total in dataclasses.asdict(self.traffic()).items():
            setattr(used, field, total - getattr(before, field))


class Sandbox:
    def __init__(self, pool, name):
        self.pool, self.name = pool, name
        self.mount, self.backend = pool.mount, pool.backend
        self.path = pool.path / name
        self.files = self.path / "files"
        self.counting = pool.counting
        self._root = None

    # Through the mount.

    def ctl(self, line):
        write_ctl(self.path / "ctl", line)

    def ask(self, request):
        return ask_ctl(self.path / "ctl", request)

    def exec(self, command, **fields):
        """Returns the JSON reply of an exec that ran, whatever its exit code."""
        reply = self.ask({"op": "exec", "command": command, **fields})
        assert reply["ok"], reply
        return reply

    def must(self, command, **fields):
        """Returns the stdout of an exec that succeeded."""
        reply = self.exec(command, **fields)
        assert reply["exit_code"] == 0, reply
        return reply["stdout"]

    def start(self, name, command, **fields):
        """Returns the job's folder."""
        reply = self.ask({"op": "start", "name": name, "command": command, **fields})
        assert reply["ok"], reply
        return self.path / "jobs" / name

    def forward(self, port):
        """Returns the port of this machine that leads there."""
        reply = self.ask(f"forward {port} 0")
        assert reply["ok"], reply
        return reply["local"]

    def sync(self):
        self.ctl("sync")

    def read(self, name):
        """A control file's text."""
        return (self.path / name).read_text(errors="replace")

    def status(self):
        return self.read("status").strip()

    def wait_status(self, status, timeout=30):
        wait_for(lambda: self.status() == status, timeout, f"status {status}")

    def info(self):
        return json.loads(self.read("info"))

    def errors(self):
        return self.read("errors")

    def sh(self, script, env=None, **options):
        """Runs bash on this machine, in files/."""
        return sh(script, self.files, {"HOME": self.mount.home, **(env or {})}, **options)

    def delete(self):
        os.rmdir(self.path)

    # Past the mount.

    @property
    def root(self):
        """Where this machine really keeps what files/ shows."""
        if self._root is None:
            self._root = self.backend.root(self)
        return self._root

    def remote(self, command, check=True):
        """Runs a command in the sandbox as anyone else would, and returns its stdout."""
        done = self.backend.remote(self, command)
        assert not check or done.returncode == 0, f"{command}: {done}"
        return os.fsdecode(done.stdout)

    def processes(self):
        """The ids of all that run in a local or an emulated sandbox."""
        if self.backend.emulator:
            return self.guest.processes()
        return processes_in(self.mount.directory) - {self.mount.process and self.mount.pid}

    def relays(self):
        """Of those, the tunnel's relay and what joins a stream or a request to it."""
        return {pid for pid in self.processes() if RELAY_SIGN.search(command_line(pid))}

    def job_processes(self):
        """The command lines of all that runs for a job, a terminal or a connection of ours."""
        if self.backend.real_server:
            lines = self.remote(
                "for p in /proc/[0-9]*; do tr '\\0\\n' '  ' <$p/cmdline; echo; done")
            return {line.strip() for line in lines.splitlines()
                    if "cmdline" not in line and JOB_SIGN.search(line)}
        return {line for line in map(command_line, self.processes()) if JOB_SIGN.search(line)}

    def remote_tree(self, times=False):
        return tree(self.root, times)

    @property
    def guest(self):
        return self.backend.emulator.find_guest(self.name)

    @property
    def faults(self):
        return self.backend.emulator.faults
