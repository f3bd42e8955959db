"""The inside of an emulated sandbox. It isolates nothing but the user and three directories."""

import collections
import contextlib
import errno
import os
import shutil
import signal
import subprocess
import threading
import time
from pathlib import Path
from typing import NamedTuple

from . import launcher
from .disk import SmallDisk, public_directory, remove_tree
from .variant import NOISE, Variant


class Result(NamedTuple):
    stdout: bytes
    stderr: bytes
    returncode: int  # minus the signal, if one ended it
    timed_out: bool = False


class Guest:
    """Runs commands, never as root, with its own working directory, $HOME and $TMPDIR."""

    def __init__(self, variant=Variant(), env=None):
        launcher.start()
        self.variant = variant
        self.base = public_directory("dfs-guest-")
        self.disk = SmallDisk(self.base, variant.disk_mib) if variant.disk_mib else None
        self.workspace, self.home, self.tmp, self._bin = folders = [
            self.base / name for name in ("workspace", "home", "tmp", "bin")]
        for folder in folders:
            folder.mkdir(0o755)
        self.scratch_disk = None
        if variant.scratch_mib:
            self.scratch_disk = SmallDisk(self.tmp, variant.scratch_mib)
        for folder in folders:
            self.own(folder)
        if variant.noisy:
            for name in (".profile", ".bashrc"):
                self.write_file(self.home / name, NOISE.encode() + b"\n")
        self.env = dict(env or {})  # the sandbox's own variables; may be changed
        self._base_env = variant.environment()
        self._system_path = self._base_env["PATH"]
        self._base_env.update(PATH=f"{self._bin}:{self._system_path}", HOME=str(self.home),
                              TMPDIR=str(self.tmp), USER="appuser", LANG="C.UTF-8")
        self.shell = self.which("bash") or self.which("sh")
        self._lock = threading.Lock()
        self._has_run = False
        self.destroyed = False

    @contextlib.contextmanager
    def census(self):
        """Gives a Counter of the processes that start meanwhile, by their last program."""
        log, counts = self.base / "census", collections.Counter()
        self.write_file(log, b"")
        yield counts
        counts.update(dict(line.split(" ", 1) for line in log.read_text().splitlines()).values())

    def which(self, program):
        return shutil.which(program, path=self._system_path)

    def spawn(self, command, cwd=None, env=None, stdin=False, merge_stderr=False):
        """Starts shell text, or a list of arguments, and returns a launcher.Process.

        Raises OSError for a bad `cwd`, a missing program, or a command that is too long.
        """
        argv = [self.shell, "-c", command] if isinstance(command, (str, bytes)) else list(command)
        if not os.path.isabs(argv[0]):
            argv[0] = self.which(argv[0]) or argv[0]
        variables = {**self._base_env, **self.env, **(env or {}), "DFS_GUEST": str(self.base)}
        with self._lock:
            if self.destroyed:
                raise OSError(errno.ESRCH, "the sandbox is gone")
            self._has_run = True
            return launcher.Process(argv, variables, cwd or self.workspace, stdin, merge_stderr)

    def run(self, command, cwd=None, env=None, stdin=None, timeout=None, merge_stderr=False,
            patience=None):
        """Waits for the command and for both streams to close. A timeout kills its group.

        After `patience` seconds it raises TimeoutError instead, and the command runs on.
        """
        process = self.spawn(command, cwd, env, stdin is not None, merge_stderr)
        if stdin is not None:
            threading.Thread(target=_feed, args=(process.stdin, stdin), daemon=True).start()
        deadline = None if timeout is None else time.monotonic() + timeout
        output = {process.stdout.fileno(): [], process.stderr.fileno(): []}
        if patience is not None and (timeout is None or patience < timeout):
            if not _drain(process, output, time.monotonic() + patience):
                threading.Thread(target=_finish, args=(process, output, deadline),
                                 daemon=True).start()
                raise TimeoutError
        return _finish(process, output, deadline)

    @staticmethod
    def own(path):
        """Gives something that the emulator made to the guest's user."""
        os.lchown(path, launcher.UID, launcher.GID)

    def write_file(self, path, data, mode=0o644):
        Path(path).write_bytes(data)
        os.chmod(path, mode)
        self.own(path)

    def replace_program(self, name, script):
        """Puts a shell script ahead of the program, whose path is in $real. None undoes it."""
        (self._bin / name).unlink(missing_ok=True)
        if script is not None:
            text = f"#!/bin/sh\nreal='{self.which(name) or ''}'\n{script}\n"
            self.write_file(self._bin / name, os.fsencode(text), 0o755)

    def wipe_scratch(self):
        for entry in self.tmp.iterdir():
            remove_tree(entry)

    def copy(self, env=None):
        """A new guest with the same files and variables, for snapshots and forks."""
        other = Guest(self.variant, {**self.env, **(env or {})})
        # A running guest may remove a file under cp, as it may under a real snapshot.
        subprocess.run(["cp", "-a", self.workspace, self.home, self.tmp, self._bin, other.base],
                       stderr=subprocess.DEVNULL)
        return other

    def processes(self):
        """The ids of its live processes, wherever they have detached to."""
        if not self._has_run:
            return set()
        return marked_processes(f"DFS_GUEST={self.base}")

    def pause(self):
        signal_all(self.processes, signal.SIGSTOP)

    def resume(self):
        signal_all(self.processes, signal.SIGCONT)

    def kill_processes(self):
        """As when a machine stops, none of them sees another end, and no command starts."""
        with self._lock:
            self.pause()
            signal_all(self.processes, signal.SIGKILL)

    def destroy(self):
        with self._lock:
            if self.destroyed:
                return
            self.destroyed = True
        self.kill_processes()
        for disk in filter(None, (self.scratch_disk, self.disk)):
            disk.close()
        remove_tree(self.base)


def marked_processes(variable):
    """The processes that have `variable` (NAME=VALUE) in their environment, and their children."""
    mark = os.fsencode(f"\0{variable}\0")
    found, parents = set(), {}
    for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
        with contextlib.suppress(OSError, ValueError):
            state, parent = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[:2]
            if state != b"Z":
                parents[pid] = int(parent)
                if mark in b"\0" + Path(f"/proc/{pid}/environ").read_bytes():
                    found.add(pid)
    while children := {pid for pid, parent in parents.items() if parent in found} - found:
        found |= children
    return found


def signal_all(find, number):
    """Signals what `find` returns until it returns nothing new, since processes fork meanwhile."""
    done = set()
    while pids := find() - done:
        for pid in pids:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, number)
        done |= pids
        if number == signal.SIGCONT:
            return


def _feed(pipe, data):
    with contextlib.suppress(BrokenPipeError), pipe:
        view = memoryview(data)
        while view:
            view = view[pipe.write(view):]


def _finish(process, output, deadline):
    timed_out = not _drain(process, output, deadline)
    if timed_out:
        process.kill()
    process.stdout.close()
    process.stderr.close()
    return Result(*(b"".join(parts) for parts in output.values()), process.wait(), timed_out)


def _drain(process, output, deadline):
    def left():
        return None if deadline is None else max(deadline - time.monotonic(), 0)

    pending = set(output)
    while pending:
        ready = launcher.readable(pending, left())
        if not ready or left() == 0:
            return False
        for fd in ready:
            if data := os.read(fd, 1 << 16):
                output[fd].append(data)
            else:
                pending.remove(fd)
    try:
        process.wait(left())
    except subprocess.TimeoutExpired:
        return False
    return True
