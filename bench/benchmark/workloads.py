"""The workloads against sshfs and rclone: what is run, what it must leave, and its target."""

import dataclasses
import os
import random
import signal
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from emulators import launcher
from harness import make_source_tree

BULK_BYTES = 16 << 20
GREP = "grep -r ab tree"
Result = TypeVar("Result")


@dataclasses.dataclass(frozen=True)
class Workload:
    name: str
    title: str
    command: str  # runs in the mount; $SOURCE is a local folder with `tree` and `blob`
    before: str  # what the far side holds first: "tree", "blob" or ""
    after: str
    speedup: int  # against the faster peer; 0 for a bulk transfer
    most_requests: int


WORKLOADS = {each.name: each for each in [
    Workload("find", "find -ls", "find tree -ls", "tree", "tree", 10, 3),
    Workload("grep", "grep -r", GREP, "tree", "tree", 50, 12),
    Workload("cp", "cp -r in", 'cp -r "$SOURCE/tree" .', "", "tree", 20, 30),
    Workload("rsync", "rsync -rlpt in", 'rsync -rlpt "$SOURCE/tree" .', "", "tree", 25, 30),
    Workload("rm", "rm -r", "rm -r tree", "tree", "", 40, 8),
    Workload("read", "read 16 MiB", "cat blob", "blob", "blob", 0, 40),
    Workload("write", "write 16 MiB", 'cp "$SOURCE/blob" .', "", "blob", 0, 200),
]}


class WrongResult(Exception):
    pass


def require(condition: object, what: str) -> None:
    if not condition:
        raise WrongResult(what)


def shell(command: str, folder: Path, source: Path | None = None, timeout: float = 600) -> bytes:
    with subprocess.Popen(["bash", "-c", command], cwd=folder, start_new_session=True,
                          env={**os.environ, "SOURCE": str(source), "LC_ALL": "C"},
                          stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                          stderr=subprocess.PIPE) as process:
        try:
            output, complaint = process.communicate(timeout=timeout)
        finally:
            if process.returncode is None:
                os.killpg(process.pid, signal.SIGKILL)
    require(process.returncode == 0, f"{command}: {complaint.decode(errors='replace')}")
    return output


def timed(action: Callable[[], Result]) -> tuple[float, Result]:
    started = time.monotonic()
    result = action()
    return time.monotonic() - started, result


def give_to_guest(folder: Path) -> None:
    for path in folder.rglob("*"):
        os.lchown(path, launcher.UID, launcher.GID)


def holds(path: Path, data: bytes) -> bool:
    try:
        return path.stat().st_size == len(data) and path.read_bytes() == data
    except FileNotFoundError:
        return False


class Source:
    """The local folder that the workloads copy from and compare with."""

    def __init__(self, path: Path, scale: int = 1) -> None:
        self.path = path
        make_source_tree(path / "tree", files=500 * scale, folders=30 * scale)
        (path / "blob").write_bytes(random.Random(1).randbytes(BULK_BYTES))

    def files(self, name: str) -> dict[Path, bytes]:
        paths = sorted(self.path.glob(f"{name}/**/*")) + [self.path / name] if name else []
        return {path.relative_to(self.path): path.read_bytes() for path in paths if path.is_file()}

    def put(self, name: str, far: Path) -> None:
        if name:
            shell(f'cp -a "$SOURCE/{name}" .', far, self.path)
            give_to_guest(far)

    def check_output(self, workload: Workload, output: bytes) -> None:
        if workload.before and workload.after:
            wanted = shell(workload.command, self.path)
            require(essence(workload, output) == essence(workload, wanted), "the output is wrong")


def essence(workload: Workload, output: bytes) -> object:
    """What every file system must agree on: not the order, inode numbers or owners."""
    if workload.name == "find":
        rows = [line.split() for line in output.splitlines()]
        return sorted((row[-1], row[6] if row[2].startswith(b"-") else b"") for row in rows)
    return sorted(output.splitlines()) if workload.name == "grep" else output
