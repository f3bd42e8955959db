"""Small helpers for tests."""

import contextlib
import errno
import hashlib
import os
import random
import socket
import stat
import subprocess
import time
from pathlib import Path

from emulators.variant import SYSTEM_PATH

CLOCK_REALTIME_COARSE = 5  # Python has no name for it


def wait_for(condition, timeout=30, what=None):
    """Returns the first true value of condition()."""
    deadline = time.monotonic() + timeout
    pause = 0.002
    while not (value := condition()):
        assert time.monotonic() < deadline, f"waited {timeout} s for {what or condition}"
        time.sleep(pause)
        pause = min(pause * 1.5, 0.1)
    return value


def wait_for_clock_tick():
    """Returns once the clock that stamps files is past all that has happened so far.

    The margin covers the error of a mount's estimate of its sandbox's clock.
    """
    later = time.time() + 0.1
    wait_for(lambda: time.clock_gettime(CLOCK_REALTIME_COARSE) > later)


@contextlib.contextmanager
def fails_with(*numbers):
    """The block must raise an OSError with one of these errno values."""
    wanted = " or ".join(errno.errorcode[number] for number in numbers)
    try:
        yield
    except OSError as error:
        assert error.errno in numbers, f"wanted {wanted}, got {error}"
    else:
        raise AssertionError(f"wanted {wanted}, but it succeeded")


def sh(script, cwd=None, env=None, check=True, timeout=120, stdin=""):
    """Runs bash on this machine, with a clean environment. Returns a CompletedProcess of text."""
    env = {"PATH": SYSTEM_PATH, "LANG": "C.UTF-8", "HOME": "/nonexistent", **(env or {})}
    done = subprocess.run(["bash", "-c", script], cwd=cwd, timeout=timeout, input=stdin,
                          env={name: str(value) for name, value in env.items()},
                          capture_output=True, encoding="utf-8", errors="surrogateescape")
    assert not check or done.returncode == 0, (
        f"exit code {done.returncode} from: {script}\n{done.stdout[-4000:]}{done.stderr[-4000:]}")
    return done


def command_line(pid):
    """Empty if the process has ended."""
    try:
        return Path(f"/proc/{pid}/cmdline").read_text(errors="replace").replace("\0", " ").strip()
    except OSError:
        return ""


def free_port():
    """A connection is left in TIME_WAIT there, so for a minute no other test is given the port."""
    with socket.create_server(("127.0.0.1", 0)) as listener, \
            socket.create_connection(listener.getsockname()):
        listener.accept()[0].close()
        return listener.getsockname()[1]


def tree(root, times=False):
    """Maps each path under `root` to what a faithful copy must share, for comparing trees."""
    found = {}
    for folder, folders, files in os.walk(root, onerror=_raise):
        for name in folders + files:
            path = os.path.join(folder, name)
            found[os.path.relpath(path, root)] = _describe(path, times)
    return found


def _raise(error):
    raise error


def _describe(path, times):
    info = os.lstat(path)
    facts = [stat.filemode(info.st_mode)]
    if stat.S_ISLNK(info.st_mode):
        facts.append(os.readlink(path))
    elif stat.S_ISREG(info.st_mode):
        data = Path(path).read_bytes()
        facts += [info.st_nlink, info.st_size,
                  data if len(data) <= 40 else hashlib.sha1(data).hexdigest()]
        facts += [info.st_mtime_ns] * times
    return tuple(facts)


def make_source_tree(root, files=500, folders=30, size=8000, seed=1):
    """Writes C headers of about `size` bytes each, which compress as real ones do."""
    rng = random.Random(seed)
    words = ["".join(rng.choices("etaoinsrlcdumpfgb_", k=rng.randint(3, 12))) for _ in range(600)]
    lines = [f"extern int {'_'.join(rng.sample(words, 2))} (const char *{rng.choice(words)});"
             f" /* {' '.join(rng.sample(words, 3))} */\n" for _ in range(2000)]
    for number in range(files):
        folder = number % folders
        path = Path(root, f"lib{folder % 6}", *[f"part{folder}"] * (folder >= 6), f"h{number}.h")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("".join(rng.choices(lines, k=rng.randint(1, max(size // 38, 1)))))
    return Path(root)


def has_ipv6():
    with contextlib.suppress(OSError), socket.create_server(("::1", 0), family=socket.AF_INET6):
        return True
    return False
