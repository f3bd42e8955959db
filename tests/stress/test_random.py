"""The same random operations on the mount and on a plain directory must do the same,
also when a second writer works in the sandbox.

DFS_SEED picks the sequences, and DFS_STEPS their length.
"""

import contextlib
import errno
import itertools
import os
import random
import shlex
import shutil
import subprocess

import pytest

from harness import sh, tree
from harness.recovery import refused_changes
from harness.setups import MAIN, SEED, THOROUGH, run_on
from harness.writers import Writer, give_to_guest, play_in_order, populate, state_of

STEPS = int(os.environ.get("DFS_STEPS", 3000 if THOROUGH else 400))
NAMES = ["a", "b", "c", "d e", "-f"]
SIZES = [0, 1, 100, 4096, 65535, 65537, 140_000]
CONTESTED = ["a", "b", "c", "a/a", "a/b", "b/a"]


class Side:
    """A directory and the files held open in it. Each method is one operation."""

    def __init__(self, top):
        self.top, self.held = top, {}

    def write(self, path, mode, offset, data):
        with open(self.top / path, mode, 0) as file:
            if mode == "r+b":
                file.seek(offset)
            file.write(data)

    def read(self, path):
        return (self.top / path).read_bytes()

    def listdir(self, path):
        return sorted(os.listdir(self.top / path))

    def mkdir(self, path):
        (self.top / path).mkdir()

    def rmdir(self, path):
        (self.top / path).rmdir()

    def unlink(self, path):
        (self.top / path).unlink()

    def rename(self, path, other):
        os.rename(self.top / path, self.top / other)

    def link(self, path, other):
        os.link(self.top / path, self.top / other, follow_symlinks=False)

    def symlink(self, path, target):
        os.symlink(target, self.top / path)

    def truncate(self, path, size):
        os.truncate(self.top / path, size)

    def chmod(self, path, mode):
        os.chmod(self.top / path, mode)

    def hold(self, path, slot, append):
        self.close(slot)
        self.held[slot] = open(self.top / path, "a+b" if append else "r+b", 0)

    def held_write(self, slot, offset, data):
        if slot in self.held:
            self.held[slot].seek(offset)
            self.held[slot].write(data)

    def held_read(self, slot):
        return slot in self.held and os.pread(self.held[slot].fileno(), 1 << 24, 0)

    def held_truncate(self, slot, size):
        return slot in self.held and self.held[slot].truncate(size)

    def fsync(self, slot):
        return slot in self.held and os.fsync(self.held[slot].fileno())

    def close(self, slot):
        return slot in self.held and self.held.pop(slot).close()

    def close_all(self):
        for slot in list(self.held):
            self.close(slot)

    def apply(self, name, arguments):
        try:
            return getattr(self, name)(*arguments)
        except OSError as error:
            return errno.errorcode[error.errno]


class Dice:
    def __init__(self, seed, model):
        self.rng, self.model = random.Random(seed), model

    def old(self):
        paths = sorted(os.path.relpath(os.path.join(folder, name), self.model)
                       for folder, folders, files in os.walk(self.model)
                       for name in folders + files)
        return self.rng.choice(paths) if paths and self.rng.random() < 0.95 else self.new()

    def new(self):
        folders = sorted(os.path.relpath(entry[0], self.model) for entry in os.walk(self.model))
        return os.path.join(self.rng.choice(folders), self.rng.choice(NAMES))

    def operation(self):
        rng, old, new = self.rng, self.old(), self.new()
        size, offset, slot = rng.choice(SIZES), rng.choice(SIZES), rng.randrange(3)
        data = rng.randbytes(size)
        return rng.choice([
            ("write", new, "wb", 0, data), ("write", new, "xb", 0, data),
            ("write", old, "wb", 0, data), ("write", old, "ab", 0, data),
            ("write", old, "r+b", offset, data), ("read", old), ("listdir", old), ("mkdir", new),
            ("rmdir", old), ("unlink", old), ("unlink", old), ("rename", old, new),
            ("rename", old, self.old()), ("link", old, new), ("symlink", new, rng.choice(NAMES)),
            ("truncate", old, size), ("chmod", old, rng.choice([0o700, 0o750, 0o755])),
            ("hold", old, slot, rng.random() < 0.3), ("held_write", slot, offset, data),
            ("held_read", slot), ("held_truncate", slot, size), ("fsync", slot), ("close", slot),
        ])

    def command(self):
        old, new = (shlex.quote(f"./{path}") for path in (self.old(), self.new()))
        count = self.rng.randrange(30000)
        return self.rng.choice([f"seq {count} >{new}", f"seq {count} >>{old}", f"rm -r {old}",
                                f"mkdir {new}", f"[ -e {new} ] || mv {old} {new}"])


@run_on(MAIN)
@pytest.mark.no_quota
@pytest.mark.deadline(120 + STEPS)
def test_the_mount_behaves_as_a_plain_directory(request, sandbox, workdir):
    dice = Dice(f"{SEED} {request.node.callspec.id}", workdir)
    model, mount = Side(workdir), Side(sandbox.files)
    try:
        for step in range(STEPS):
            if dice.rng.random() < 0.04:
                model.close_all()
                mount.close_all()
                interrupt(sandbox, dice, workdir)
                continue
            name, *arguments = dice.operation()
            print(step, name, *(len(each) if type(each) is bytes else repr(each)
                                for each in arguments))
            same = mount.apply(name, arguments) == (expected := model.apply(name, arguments))
            assert same, f"step {step} of DFS_SEED={SEED} should give {str(expected)[:200]}"
    finally:
        model.close_all()
        mount.close_all()
    compare(sandbox, workdir)


def interrupt(sandbox, dice, model):
    event = dice.rng.choice(["exec", "exec", "remount", "kill", "refresh", "compare"])
    print(event)
    if event == "exec":
        command = dice.command()
        print(command)
        sh(command, model, check=False)
        sandbox.exec(command)
    elif event == "remount":
        sandbox.mount.remount()
    elif event == "kill":
        sandbox.mount.kill()
        sandbox.mount.start()
    elif event == "refresh":
        sandbox.ctl("refresh")
    else:
        compare(sandbox, model)


def compare(sandbox, model):
    expected = tree(model)
    assert tree(sandbox.files) == expected
    assert sandbox.ask("sync")["ok"], sandbox.errors()
    assert sandbox.remote_tree() == expected


@contextlib.contextmanager
def copy_of(folder):
    copy = folder.with_name("copy")
    subprocess.run(["cp", "-a", folder, copy], check=True)
    yield copy
    shutil.rmtree(copy)


def follows_a_symlink(top, call):
    names = [top / name for name in call[1:] if name in CONTESTED]
    follows_the_last = call[0] in ("use", "chmod", "truncate")
    return any(path.parent.is_symlink() or (follows_the_last and path.is_symlink())
               for path in names)


def draw_calls(rng, start, who, count):
    """Calls that each change something when they are made in turn on `start`.

    Ours follow no symlink: the kernel would do that in the old view, before the daemon hears of it.
    """
    calls = []
    with copy_of(start) as top, contextlib.closing(Writer(top, who)) as writer:
        while len(calls) < count:
            name, other = rng.sample(CONTESTED, 2)
            flags = rng.choice([0, os.O_TRUNC, os.O_APPEND, os.O_EXCL])
            # If the file has gone meanwhile, the mount makes it anew with the mode that it had.
            mode = (top / name).stat().st_mode & 0o777 if os.path.isfile(top / name) else None
            call = rng.choice([
                ("use", name, os.O_CREAT | flags, "write", mode), ("use", name, os.O_CREAT),
                ("use", name, os.O_CREAT | os.O_APPEND, "write", mode),
                ("use", name, 0, "pwrite"), ("chmod", name),
                ("truncate", name, rng.choice(["empty", "short", "long"])), ("mkdir", name),
                ("rename", name, other), ("rename_noreplace", name, other), ("link", name, other),
                ("symlink", other[0], name), ("unlink", name), ("rmdir", name)])
            if who == "ours" and follows_a_symlink(top, call):
                continue
            before = state_of(top)
            if not writer.attempt([call]) and state_of(top) != before:
                calls.append(call)
    return calls


def disk_states(start, ours, theirs, refused):
    """With their calls at any point among ours. After a refusal, some of ours are left out."""
    for count in reversed(range(len(ours))) if refused else [len(ours)]:
        choices = itertools.combinations(ours, count)
        for landed, turn in itertools.product(choices, range(count + 1)):
            with copy_of(start) as top:
                state = play_in_order(top, landed[:turn], theirs, landed[turn:]) and state_of(top)
            if state:
                yield state


@run_on([setup for setup in MAIN if setup[0] == "gcp"])
@pytest.mark.options("cache_timeout=3600")
@pytest.mark.no_quota
@pytest.mark.deadline(120 + STEPS)
@pytest.mark.slow
def test_with_a_second_writer_it_is_a_plain_directory_or_refuses(request, sandbox, workdir):
    rng = random.Random(f"{SEED} {request.node.callspec.id}")
    real, shown, start = sandbox.root / "top", sandbox.files / "top", workdir / "start"
    populate(real, ["a/", "a/a", "b", "c=b", "untouched"])
    give_to_guest(sandbox, real)
    rounds, refusals = STEPS // 8, 0
    for number in range(rounds):
        sandbox.must("true")
        assert state_of(shown) == state_of(real), f"before round {number} of DFS_SEED={SEED}"
        subprocess.run(["cp", "-a", real, start], check=True)
        theirs = draw_calls(rng, start, "theirs", rng.randint(1, 2))
        ours = draw_calls(rng, start, "ours", rng.randint(1, 3))
        crash = rng.random() < 0.1
        print(number, sorted(state_of(start)), f"{theirs=} {ours=} {crash=}")

        kept = len(refused_changes(sandbox.mount))
        assert not Writer(real, "theirs").attempt(theirs)
        give_to_guest(sandbox, real)
        with contextlib.closing(Writer(shown, "ours")) as writer:
            error = writer.attempt(ours)
        if crash:
            sandbox.mount.kill()
            sandbox.mount.start()
        if not sandbox.ask("sync")["ok"]:
            assert error or len(refused_changes(sandbox.mount)) > kept, sandbox.errors()
            sandbox.ctl("discard")
        refused = bool(error) or len(refused_changes(sandbox.mount)) > kept
        refusals += refused

        got = state_of(real)
        assert got in disk_states(start, ours, theirs, refused), (
            f"round {number} of DFS_SEED={SEED}: from {sorted(state_of(start))}, {theirs=} and "
            f"{ours=} gave {sorted(got)}, {refused=}")
        shutil.rmtree(start)
    sandbox.must("true")
    assert state_of(shown) == state_of(real)
    assert refusals <= 0.75 * rounds
