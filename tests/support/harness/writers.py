"""Changes that either of two writers can make, and what a plain directory makes of both."""

import collections
import contextlib
import ctypes
import dataclasses
import functools
import os
import shutil
import stat
import tempfile
from pathlib import Path

AT_FDCWD, RENAME_NOREPLACE = -100, 1
_libc = ctypes.CDLL(None, use_errno=True)


def rename_noreplace(old, new):
    if _libc.renameat2(AT_FDCWD, os.fsencode(old), AT_FDCWD, os.fsencode(new), RENAME_NOREPLACE):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), str(new))


class Writer:
    """The calls of "ours" or "theirs" in one folder. Each leaves bytes and modes of its own.

    A @ in a name stands for the writer's. Unless `strict`, ours are rm -f and mkdir -p, since a
    change whose aim they have reached need not be refused.
    """

    def __init__(self, top, who, strict=False):
        self.top, self.who, self.fd = top, who, None
        self.strict = strict or who == "theirs"
        self.data = f"<{who}>".encode()
        self.new_mode, self.mode, self.offset, self.sizes = {
            "ours": (0o644, 0o750, 2, {"short": 12, "long": 40}),
            "theirs": (0o640, 0o700, 6, {"short": 4, "long": 30})}[who]

    def path(self, name):
        return f"{self.top}/{name.replace('@', self.who)}"

    def open(self, name, flags, mode=None):
        self.fd = os.open(self.path(name), flags, self.new_mode if mode is None else mode)

    def close(self):
        fd, self.fd = self.fd, None
        if fd is not None:
            os.close(fd)

    def write(self):
        os.write(self.fd, self.data)

    def pwrite(self):
        os.pwrite(self.fd, self.data, self.offset)

    def ftruncate(self, size):
        os.ftruncate(self.fd, self.sizes.get(size, 0))

    def fchmod(self):
        os.fchmod(self.fd, self.mode)

    def futimens(self):
        os.utime(self.fd)

    def create_at(self, name):
        fd = os.open(name, os.O_WRONLY | os.O_CREAT, self.new_mode, dir_fd=self.fd)
        self.close()
        self.fd = fd
        self.write()

    def unlink_at(self, name):
        self._remove(os.unlink, name, self.fd)

    def use(self, name, flags, call=None, mode=None):
        """From open to close, which is one change: no part of it may land alone."""
        self.open(name, os.O_WRONLY | flags, mode)
        if call:
            getattr(self, call)()
        self.close()

    def patch_keeping_mtime(self, name):
        before = os.stat(self.path(name))
        self.use(name, 0, "pwrite")
        os.utime(self.path(name), ns=(before.st_atime_ns, before.st_mtime_ns))

    def truncate(self, name, size):
        os.truncate(self.path(name), self.sizes.get(size, 0))

    def chmod(self, name):
        os.chmod(self.path(name), self.mode)

    def rename(self, old, new):
        os.rename(self.path(old), self.path(new))

    def rename_noreplace(self, old, new):
        rename_noreplace(self.path(old), self.path(new))

    def link(self, old, new):
        os.link(self.path(old), self.path(new), follow_symlinks=False)

    def symlink(self, target, name):
        os.symlink(target.replace("@", self.who), self.path(name))

    def unlink(self, name):
        self._remove(os.unlink, name)

    def rmdir(self, name):
        self._remove(os.rmdir, name)

    def mkdir(self, name):
        Path(self.path(name)).mkdir(exist_ok=not self.strict)

    def _remove(self, call, name, dir_fd=None):
        path = self.path(name) if dir_fd is None else name
        if self.strict:
            call(path, dir_fd=dir_fd)
        elif os.access(path, os.F_OK, dir_fd=dir_fd, follow_symlinks=False):
            with contextlib.suppress(FileNotFoundError):
                call(path, dir_fd=dir_fd)

    def attempt(self, calls):
        """Stops at the first call that fails, and returns its error."""
        try:
            for name, *arguments in calls:
                getattr(self, name)(*arguments)
        except OSError as error:
            return error
        return None


def populate(top, entries):
    """Makes "folder/", "symlink->target", "link=file", and files that hold their own name."""
    os.mkdir(top)
    for entry in entries:
        if entry.endswith("/"):
            os.mkdir(f"{top}/{entry}")
        elif "->" in entry:
            name, target = entry.split("->")
            os.symlink(target, f"{top}/{name}")
        elif "=" in entry:
            name, file = entry.split("=")
            os.link(f"{top}/{file}", f"{top}/{name}")
        else:
            Path(top, entry).write_text(f"old {entry}".ljust(20, "."))


def give_to_guest(sandbox, top):
    """Skips what is the guest's, as a chown moves the ctime and so gives a change away."""
    owner = sandbox.backend.owner(sandbox)
    for path in [top, *top.rglob("*")]:
        with contextlib.suppress(FileNotFoundError):
            if path.lstat().st_uid != owner[0]:
                os.lchown(path, *owner)


def state_of(top):
    """One line for each inode under `top`: its names, type, mode, and bytes or target."""
    names, facts = collections.defaultdict(list), collections.defaultdict(set)

    def visit(prefix):
        for name in os.listdir(f"{top}/{prefix}"):
            path = f"{top}/{prefix}{name}"
            info = os.lstat(path)
            names[info.st_ino].append(prefix + name)
            fact = stat.filemode(info.st_mode)
            if stat.S_ISDIR(info.st_mode):
                visit(f"{prefix}{name}/")
            elif stat.S_ISLNK(info.st_mode):
                fact = f"-> {os.readlink(path)}"
            elif stat.S_ISREG(info.st_mode):
                with open(path, "rb", 0) as file:
                    fact += " " + repr(file.read())[1:].replace(r"\x00", "~")
            facts[info.st_ino].add(fact)

    visit("")
    return frozenset(f"{'='.join(sorted(names[ino]))} {' or '.join(sorted(facts[ino]))}"
                     for ino in names)


@dataclasses.dataclass(frozen=True)
class Pair:
    title: str
    entries: tuple  # what is there at first
    theirs: tuple  # calls of a Writer, each a name and arguments
    ours: tuple
    may_conflict: bool
    early: int = 0  # how many of our calls come before their change
    settled: int = 0  # how many of those change nothing, and so cannot count as coming after it


def play_in_order(top, ours_before, their_calls, ours_after, theirs_worked=True):
    """Whether all of our calls work, and theirs end as they really did."""
    with (contextlib.closing(Writer(top, "ours")) as ours,
          contextlib.closing(Writer(top, "theirs")) as theirs):
        return (not ours.attempt(ours_before) and (not theirs.attempt(their_calls)) == theirs_worked
                and not ours.attempt(ours_after))


Allowed = collections.namedtuple("Allowed", "start landed refused")


@functools.cache
def allowed_states(pair, theirs_worked):
    """What a disk holds after all of our calls, and after only the first few, in any order."""
    landed, refused = set(), set()
    scratch = tempfile.mkdtemp(prefix="dfs-model-")
    try:
        populate(f"{scratch}/start", pair.entries)
        start = state_of(f"{scratch}/start")
        for count in range(pair.settled, len(pair.ours) + 1):
            for turn in range(pair.settled, count + 1):
                top = f"{scratch}/{count}-{turn}"
                populate(top, pair.entries)
                if play_in_order(top, pair.ours[:turn], pair.theirs, pair.ours[turn:count],
                                 theirs_worked):
                    (landed if count == len(pair.ours) else refused).add(state_of(top))
    finally:
        shutil.rmtree(scratch)
    return Allowed(start, landed, refused)
