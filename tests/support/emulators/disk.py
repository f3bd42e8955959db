"""Directories for guests, and small file systems that can really fill up."""

import atexit
import errno
import functools
import os
import subprocess
import tempfile
from pathlib import Path

ADMIN_PATH = {"PATH": "/usr/sbin:/sbin:/usr/bin:/bin"}


def public_directory(prefix):
    """A new temporary directory that other users can enter."""
    path = Path(tempfile.mkdtemp(prefix=prefix)).resolve()
    path.chmod(0o755)
    return path


@functools.cache
def shared_directory():
    """Lasts as long as this process."""
    path = public_directory("dfs-shared-")
    atexit.register(remove_tree, path)
    return path


def remove_tree(path):
    """Removes read-only and very deep directories too, and never enters a mount."""
    remove = ["rm", "-rf", "--one-file-system", "--", path]
    if subprocess.run(remove, stderr=subprocess.DEVNULL).returncode != 0:
        subprocess.run(["find", path, "-xdev", "-type", "d", "!", "-perm", "-700",
                        "-exec", "chmod", "u+rwx", "{}", ";"], stderr=subprocess.DEVNULL)
        subprocess.run(remove)


class SmallDisk:
    """A file system of `mib` MiB on the directory `path`: tmpfs for root, else fuse2fs."""

    def __init__(self, path, mib):
        self.path = Path(path)
        self._filler = self.path / ".filler"
        if os.geteuid() == 0:
            self._run("mount", "-t", "tmpfs", "-o", f"size={mib}m,mode=755", "small", path)
            return
        with tempfile.NamedTemporaryFile() as image:
            self._run("mke2fs", "-qF", "-t", "ext4", "-O", "^has_journal", "-m0", "-E",
                      f"root_owner={os.geteuid()}:{os.getegid()}", image.name, f"{mib}M")
            self._run("fuse2fs", "-o", "fakeroot", image.name, path)
        (self.path / "lost+found").rmdir()

    @staticmethod
    def _run(*argv):
        subprocess.run(argv, env=ADMIN_PATH, check=True, stdout=subprocess.DEVNULL)

    def fill(self, leave=0):
        """Takes all free space but `leave` bytes."""
        with open(self._filler, "ab", 0) as filler:
            try:
                while filler.write(b"\xff" * 65536):
                    pass
            except OSError as error:
                if error.errno != errno.ENOSPC:
                    raise
            filler.truncate(max(filler.tell() - leave, 0))

    def free(self):
        self._filler.unlink(missing_ok=True)

    def close(self):
        self._run(*(["umount", "-l"] if os.geteuid() == 0 else ["fusermount3", "-uz"]), self.path)
