"""Starts guests' processes from a small process of its own.

The launcher drops root once for all commands, reaps orphans as a sandbox's init would, and ends
every process that is left when its parent ends.
"""

import contextlib
import ctypes
import marshal
import os
import select
import signal
import socket
import subprocess
import sys
import threading

NOBODY = 65534
UID, GID = (NOBODY, NOBODY) if os.geteuid() == 0 else (os.geteuid(), os.getegid())
PR_SET_CHILD_SUBREAPER = 36

_lock = threading.Lock()
_control = None


def start():
    """Starts the launcher unless it runs. It ends when this process does."""
    global _control
    with _lock:
        if _control is None:
            _control, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
            with theirs:
                os.posix_spawn(sys.executable, [sys.executable, "-IS", __file__], {}, setsid=True,
                               file_actions=[(os.POSIX_SPAWN_DUP2, theirs.fileno(), 0)])
        return _control


class Process:
    """The useful part of subprocess.Popen, with unbuffered pipes. It leads its own session."""

    def __init__(self, argv, env, cwd, stdin=False, merge_stderr=False):
        in_read, in_write = os.pipe() if stdin else (os.open(os.devnull, os.O_RDONLY), None)
        out_read, out_write = os.pipe()
        err_read, err_write = os.pipe()
        self.stdin = open(in_write, "wb", 0) if stdin else None
        self.stdout = open(out_read, "rb", 0)
        self.stderr = open(err_read, "rb", 0)
        self.returncode = None
        self._waiting = threading.Lock()
        self._status, theirs = socket.socketpair()
        if UID != os.geteuid():
            for pipe in [out_write, err_write] + [in_read] * stdin:
                os.fchown(pipe, UID, GID)  # or /dev/stdout and its kin would not open
        socket.send_fds(start(), [b"."], [theirs.fileno(), in_read, out_write,
                                          out_write if merge_stderr else err_write])
        theirs.close()
        for fd in (in_read, out_write, err_write):
            os.close(fd)
        self._status.sendall(marshal.dumps((list(map(os.fsencode, argv)), env, str(cwd))))
        self._status.shutdown(socket.SHUT_WR)
        self.pid = self._read_number()
        if self.pid < 0:
            self.close()
            self._status.close()
            raise OSError(-self.pid, os.strerror(-self.pid))

    def _read_number(self):
        return int.from_bytes(self._status.recv(4, socket.MSG_WAITALL), "big", signed=True)

    def poll(self):
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.wait(0)
        return self.returncode

    def wait(self, timeout=None):
        """Returns the exit code, or minus the signal."""
        if self._waiting.acquire(timeout=-1 if timeout is None else timeout):
            try:
                if self.returncode is None and readable([self._status.fileno()], timeout):
                    self.returncode = self._read_number()
                    self._status.close()
            finally:
                self._waiting.release()
        if self.returncode is None:
            raise subprocess.TimeoutExpired("guest command", timeout)
        return self.returncode

    def kill(self, number=signal.SIGKILL):
        """Signals its process group."""
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.pid, number)

    def close(self):
        for pipe in filter(None, (self.stdin, self.stdout, self.stderr)):
            pipe.close()


def readable(fds, timeout):
    """As select(), which cannot take descriptors past 1023."""
    poll = select.poll()
    for fd in fds:
        poll.register(fd, select.POLLIN)
    return [fd for fd, _ in poll.poll(None if timeout is None else max(timeout, 0) * 1000)]


def _tell(status, number):
    with contextlib.suppress(OSError):
        status.sendall(number.to_bytes(4, "big", signed=True))


def _spawn(status, streams):
    with status.makefile("rb") as request:
        argv, env, cwd = marshal.loads(request.read())
    try:
        os.chdir(cwd)
        return os.posix_spawn(
            argv[0], argv, env, setsid=True, setsigmask=(),
            setsigdef=(signal.SIGPIPE, signal.SIGXFSZ, signal.SIGINT, signal.SIGQUIT,
                       signal.SIGHUP),
            file_actions=[(os.POSIX_SPAWN_DUP2, fd, n) for n, fd in enumerate(streams)])
    except OSError as error:
        return -error.errno
    except ValueError:  # a NUL in an argument
        return -22
    finally:
        os.chdir("/")


def _reap(children):
    with contextlib.suppress(ChildProcessError):
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            if status := children.pop(ended[0], None):
                _tell(status, os.waitstatus_to_exitcode(ended[1]))
                status.close()


def _end_descendants():
    with contextlib.suppress(OSError):
        while True:
            with open(f"/proc/self/task/{os.getpid()}/children") as children:
                for pid in children.read().split():
                    os.kill(int(pid), signal.SIGKILL)
            os.wait()


def _serve():
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    if os.geteuid() != UID:
        os.setgroups([])
        os.setgid(GID)
        os.setuid(UID)
    os.umask(0o022)
    os.closerange(3, 1024)
    control = socket.socket(fileno=0)
    woken, wake = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
    children = {}
    while True:
        if woken in readable([0, woken], None):
            os.read(woken, 4096)
            _reap(children)
            continue
        message, fds, _, _ = socket.recv_fds(control, 1, 4)
        if not message:
            return _end_descendants()
        for fd in fds:
            os.set_inheritable(fd, False)
        status = socket.socket(fileno=fds[0])
        pid = _spawn(status, fds[1:])
        for fd in fds[1:]:
            os.close(fd)
        _tell(status, pid)
        if pid > 0:
            children[pid] = status
        else:
            status.close()


if __name__ == "__main__":
    _serve()
