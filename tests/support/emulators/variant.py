"""The ways in which sandboxes differ."""

import dataclasses
import functools
import os
import shutil
import subprocess
import tempfile
import threading
from pathlib import Path

from .disk import shared_directory

SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin"
NOISE = r"""printf 'Welcome!\nTIP: 0 1 2 QUJD\n\033[1mno newline'; echo 'warning: quota' >&2"""
# For Guest.replace_program(): drops part of its stdout and exits 0, unless it has fullblock.
OLD_UUTILS_DD = """case "$*" in *fullblock* | *of=*) exec "$real" "$@" ;; esac
"$real" "$@" | { head -c 2000; cat >/dev/null; }"""

_building = threading.Lock()


@dataclasses.dataclass(frozen=True)
class Variant:
    busybox: bool = False  # nothing but BusyBox on PATH, so no bash either
    as_root: bool = False  # on a real server: commands run as root, and not as another user
    with_node: bool = False  # on Docker and SSH: the image also has node and script
    with_git: bool = False  # on Docker: the image also has git
    missing: tuple = ()  # programs that are not on PATH
    broken: tuple = ()  # programs that fail at once, which is quicker to set up
    noisy: bool = False  # bash prints to both streams whenever it starts
    census: bool = False  # its processes are logged, for Guest.census()
    clock_skew: int = 0  # seconds
    disk_mib: int = 0  # all files on one small disk, for Guest.disk.fill()
    scratch_mib: int = 0  # $TMPDIR on its own small disk, for Guest.scratch_disk.fill()

    def environment(self):
        """The variables that make a process live in such a sandbox."""
        with _building:
            env = {"PATH": _path(self.busybox, tuple(self.missing))}
            if self.broken and not self.busybox:
                env["PATH"] = f"{_failing(tuple(self.broken))}:{env['PATH']}"
            if self.noisy:
                env["BASH_ENV"] = env["ENV"] = _noisy_file()
            if self.clock_skew:
                env.update(LD_PRELOAD=_library("skew"), DFS_CLOCK_SKEW=str(self.clock_skew))
            if self.census:
                env["LD_PRELOAD"] = _library("census")
        return env


@functools.cache
def _path(busybox, missing):
    if busybox:
        binary = shutil.which("busybox", path=SYSTEM_PATH)
        if binary is None:
            raise RuntimeError("busybox is not installed; scripts/test installs it")
        applets = subprocess.check_output([binary, "--list"], text=True).split()
        programs = dict.fromkeys(applets, binary)
    elif missing:
        programs = {entry.name: entry.path for folder in ("/bin", "/usr/bin")
                    for entry in os.scandir(folder)}
    else:
        return SYSTEM_PATH
    folder = Path(tempfile.mkdtemp(prefix="bin-", dir=shared_directory()))
    folder.chmod(0o755)
    for name in programs.keys() - {"busybox", *missing}:
        (folder / name).symlink_to(programs[name])
    return str(folder)


@functools.cache
def _failing(names):
    folder = Path(tempfile.mkdtemp(prefix="bin-", dir=shared_directory()))
    folder.chmod(0o755)
    for name in names:
        (folder / name).symlink_to(shutil.which("false", path=SYSTEM_PATH))
    return str(folder)


@functools.cache
def _noisy_file():
    path = shared_directory() / "noisy.sh"
    path.write_text(NOISE + "\n")
    path.chmod(0o644)
    return str(path)


@functools.cache
def _library(name):
    path = shared_directory() / f"{name}.so"
    subprocess.run(["cc", "-shared", "-fPIC", "-o", path, Path(__file__).with_name(f"{name}.c")],
                   check=True)
    path.chmod(0o755)
    return str(path)
