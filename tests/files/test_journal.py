"""A closed file survives the daemon's death, and a journal is never misapplied."""

import contextlib
import errno
import os
import random
import subprocess
import threading
import time
from pathlib import Path

import pytest

from emulators.disk import SmallDisk
from harness import MountFailed, fails_with, tree, wait_for
from harness.recovery import journal_logs, kept_files
from harness.setups import SEED, THOROUGH

pytestmark = [pytest.mark.backends("gcp"), pytest.mark.options("cache_timeout=600"),
              pytest.mark.no_quota]

KILL_RUNS = int(os.environ.get("DFS_KILL_RUNS", 200 if THOROUGH else 20))
BACKLOG_MIB = 256


@contextlib.contextmanager
def never_sent(sandbox):
    """What the block changes is only in the journal afterwards, and the daemon is dead."""
    tree(sandbox.files)
    with sandbox.backend.emulator.outage():
        yield
        sandbox.mount.kill()


def test_every_kind_of_change_is_replayed(sandbox):
    sandbox.sh("seq 50000 >patched; echo 1 >log; echo x >gone; echo y >moved; seq 99 >cut; sync .")
    with never_sent(sandbox):
        sandbox.sh("""set -e; mkdir -p d/e; head -c 300000 /dev/urandom >d/e/new; echo 2 >>log
            printf X | dd of=patched bs=1 seek=70000 conv=notrunc; rm gone; mv moved d/; ln -s e d/l
            ln d/e/new d/hard; chmod 600 log; truncate -s 5 cut; touch -d @1000000000 cut""")
        expected = tree(sandbox.files)
    sandbox.mount.start()
    wait_for(lambda: (sandbox.root / "cut").stat().st_mtime == 10**9, what="an unprompted replay")
    assert tree(sandbox.files) == expected == sandbox.remote_tree()


def test_a_new_mount_shows_what_it_has_yet_to_replay(sandbox, emulator):
    with never_sent(sandbox):
        (sandbox.files / "f").write_text("pending")
    emulator.latency = 0.2
    sandbox.mount.start()
    assert (sandbox.files / "f").read_text() == "pending"


def test_a_batch_that_ran_unanswered_is_not_run_again(sandbox):
    sandbox.sh("echo 1 >log; sync log")
    rule = sandbox.faults.add("lost", "exec")
    sandbox.sh("echo 2 >>log")
    wait_for(lambda: sandbox.remote("cat log") == "1\n2\n")
    sandbox.mount.kill()
    sandbox.faults.remove(rule)
    sandbox.mount.start()
    assert sandbox.must("cat log") == "1\n2\n"


def test_a_replay_does_not_overwrite_anyone_elses_change(sandbox):
    sandbox.sh("echo first >f; sync f")
    with never_sent(sandbox):
        sandbox.sh("echo ours >f; echo fine >g")
    sandbox.remote("echo theirs >f")
    sandbox.mount.start()
    assert not sandbox.ask("sync")["ok"]
    assert sandbox.remote("cat f g") == "theirs\nfine\n"
    assert b"ours\n" in kept_files(sandbox.mount)


@pytest.mark.parametrize("damage", [
    lambda tail: tail[:1], lambda tail: tail[:len(tail) // 2], lambda tail: tail[:-1],
    lambda tail: bytes(len(tail)), lambda tail: tail[:-3] + b"???", lambda tail: b"\xff" * 99,
], ids=["one-byte", "half", "all-but-one", "zeros", "flipped", "garbage"])
def test_a_torn_tail_loses_only_itself(sandbox, damage):
    with never_sent(sandbox):
        (sandbox.files / "whole").write_text("whole")
        [log] = journal_logs(sandbox.mount)
        whole = log.stat().st_size
        (sandbox.files / "torn").write_text("torn")
    text = log.read_bytes()
    log.write_bytes(text[:whole] + damage(text[whole:]))
    sandbox.mount.start()
    (sandbox.files / "later").write_text("later")
    assert sandbox.must("cat whole later") == "wholelater"
    assert sandbox.remote("cat torn", check=False) in ("", "torn")


@pytest.mark.parametrize("length", [0, 1, 2**31], ids=["zero", "short", "past-the-end"])
def test_damage_in_the_middle_is_not_taken_for_a_torn_tail(sandbox, length):
    contents = {name: os.urandom(50_000) for name in ("first", "second", "third")}
    with never_sent(sandbox):
        for name, data in contents.items():
            (sandbox.files / name).write_bytes(data)
            [log] = journal_logs(sandbox.mount)
            if name == "first":
                second_record = log.stat().st_size
    with open(log, "r+b") as file:
        file.seek(second_record)
        file.write(length.to_bytes(4, "little"))
    sandbox.mount.start()
    assert not sandbox.ask("sync")["ok"]
    assert "journal is damaged" in sandbox.mount.errors()
    sandbox.ctl("discard")
    sandbox.sh("echo later >later")
    assert sandbox.must("cat later") == "later\n"
    assert (sandbox.root / "first").read_bytes() == contents["first"]
    rescued = kept_files(sandbox.mount)
    for name, data in contents.items():
        path = sandbox.root / name
        is_safe = path.read_bytes() == data if path.exists() else any(data in f for f in rescued)
        assert is_safe, name


@pytest.mark.parametrize("output", [b"", b"part"], ids=["silent", "begun"])
@pytest.mark.parametrize("seconds", [0, 1.5], ids=["at-once", "later"])
def test_kill_9_during_a_slow_rewrite_leaves_the_old_bytes(sandbox, output, seconds):
    sandbox.sh("echo old >f; sync f")
    # The shell closes one descriptor of the file as it redirects, long before the last.
    with subprocess.Popen(["bash", "-c", f"exec cat >{sandbox.files}/f"], bufsize=0,
                          stdin=subprocess.PIPE, stderr=subprocess.DEVNULL) as command:
        command.stdin.write(output)
        wait_for(lambda: (sandbox.files / "f").stat().st_size == len(output)
                 and Path(f"/proc/{command.pid}/comm").read_text() == "cat\n")
        time.sleep(seconds)
        sandbox.mount.kill()
    sandbox.mount.start()
    assert sandbox.must("cat f") == "old\n"


def test_damaged_data_is_not_sent(sandbox):
    sandbox.sh("echo keep >f; sync f")
    data = os.urandom(200_000)
    with never_sent(sandbox):
        (sandbox.files / "f").write_bytes(data)
    [stored] = [path for path in journal_logs(sandbox.mount)[0].parent.iterdir()
                if data[:99] in path.read_bytes()]
    stored.write_bytes(stored.read_bytes().replace(data[:99], bytes(99)))
    sandbox.mount.start()
    sandbox.ask("sync")
    assert sandbox.remote("cat f") == "keep\n"
    assert sandbox.errors()


def test_a_journal_of_unknown_format_is_reported_and_left_alone(sandbox):
    with never_sent(sandbox):
        (sandbox.files / "f").write_text("pending")
    [log] = journal_logs(sandbox.mount)
    foreign = b"DFSJ\x09" + log.read_bytes()[5:]
    log.write_bytes(foreign)
    sandbox.mount.start()
    sandbox.ask("sync")
    assert "journal" in sandbox.mount.errors()
    assert sandbox.remote_tree() == {}
    sandbox.mount.unmount()
    assert foreign in [path.read_bytes() for path in sandbox.mount.state_dir.rglob("log")]


def test_a_journal_never_reaches_a_new_sandbox_of_the_same_name(sandbox, emulator):
    with never_sent(sandbox):
        (sandbox.files / "f").write_text("for the old one")
    emulator.delete_sandbox("box")
    emulator.add_sandbox("box")
    sandbox.mount.start()
    assert sandbox.must("ls -A") == ""
    wait_for(lambda: b"for the old one" in kept_files(sandbox.mount))


def test_rmdir_drops_pending_changes(sandbox):
    os.listdir(sandbox.files)
    rule = sandbox.faults.add("502", "exec")
    (sandbox.files / "f").write_text("pending")
    sandbox.delete()
    sandbox.faults.remove(rule)
    sandbox.mount.remount()
    assert journal_logs(sandbox.mount) == []
    assert sandbox.pool.create("box").must("ls -A") == ""


def test_the_journal_shrinks_once_changes_have_landed(sandbox):
    sandbox.sh("head -c 2000000 /dev/urandom | split -b 100000; sync .")
    journal = sandbox.mount.state_dir / "journal"
    wait_for(lambda: int(sandbox.sh(f"du -sk {journal} || true").stdout.split()[0]) < 200)


@pytest.mark.backends("local")
@pytest.mark.unsanitized
@pytest.mark.slow
def test_a_rewrite_that_stays_open_holds_only_its_own_bytes_in_the_journal(sandbox):
    sandbox.sh("echo old >old.log; sync old.log")
    lines = [b"copy %d\n" % number for number in range(30)]
    with open(sandbox.files / "old.log", "wb", 0) as log:
        for line in lines:
            (sandbox.files / "copy").write_bytes(b"x" * (16 << 20))
            log.write(line)
            sandbox.sh("sync copy")
        journal_mib = int(sandbox.sh(f"du -sm {sandbox.mount.state_dir}/journal").stdout.split()[0])
        assert journal_mib <= BACKLOG_MIB
    assert sandbox.must("cat old.log").encode() == b"".join(lines)


def test_one_mount_at_a_time_holds_a_journal(make_mount, backend, mount):
    with pytest.raises(MountFailed, match="state_dir"):
        make_mount(backend, state_dir=mount.state_dir, options=["retry_timeout=1"])


def test_a_full_local_disk_is_enospc(make_mount, backend, rig):
    disk = SmallDisk(rig.new_directory("state"), 8)
    rig.cleanups.append(disk.close)
    sandbox = make_mount(backend, state_dir=disk.path).pool().create()
    sandbox.sh("echo keep >f; sync f")
    disk.fill(leave=50_000)
    with fails_with(errno.ENOSPC):
        (sandbox.files / "big").write_bytes(os.urandom(1_000_000))
    disk.free()
    sandbox.sh("rm -f big; echo more >>f")
    assert sandbox.must("ls; cat f") == "f\nkeep\nmore\n"


class Writer(threading.Thread):
    """Changes files until the mount dies, and remembers which changes were closed."""

    def __init__(self, top, closed, rng):
        super().__init__()
        self.top, self.closed, self.rng = top, closed, rng
        self.attempt = None

    def run(self):
        with contextlib.suppress(OSError):
            while True:
                self.change(f"f{self.rng.randrange(12)}", self.rng.choice(
                    [self.rewrite, self.append, self.save_by_rename]))

    def change(self, name, how):
        data = self.rng.randbytes(self.rng.choice([1, 100, 5000, 150_000]))
        old = self.closed.get(name, b"")
        self.attempt = (name, old + data if how == self.append else data, how)
        how(self.top / name, data)
        self.closed[name] = self.attempt[1]
        time.sleep(self.rng.random() / 100)

    def rewrite(self, path, data):
        path.write_bytes(data)

    def append(self, path, data):
        with open(path, "ab") as file:
            file.write(data)

    def save_by_rename(self, path, data):
        (self.top / "temporary").write_bytes(data)
        os.rename(self.top / "temporary", path)

    def allows(self, name, data):
        """The change under way is absent or whole. Only one that loses no bytes may be begun."""
        if data == self.closed.get(name):
            return True
        if self.attempt is None or name != self.attempt[0] or data is None:
            return False
        _, wanted, how = self.attempt
        old = self.closed.get(name, b"")
        if how == self.append or (how == self.rewrite and not old):
            return data.startswith(old) and wanted.startswith(data)
        return data == wanted


@pytest.mark.backends("local", "gcp")
@pytest.mark.deadline(120 + 5 * KILL_RUNS)
@pytest.mark.slow
def test_kill_9_loses_no_closed_file(sandbox):
    rng, closed = random.Random(SEED), {}
    root = sandbox.root
    for run in range(KILL_RUNS):
        writer = Writer(sandbox.files, closed, random.Random(rng.random()))
        writer.start()
        writer.join(rng.random() * rng.choice([0.05, 0.3, 0.8]))
        assert writer.is_alive(), "a write failed while the daemon was alive"
        sandbox.mount.kill()
        writer.join()
        sandbox.mount.start()
        if rng.random() < 0.3:  # once more, during the replay
            time.sleep(rng.random() / 10)
            sandbox.mount.kill()
            sandbox.mount.start()
        assert sandbox.ask("sync")["ok"], sandbox.errors()
        found = {path.name: path.read_bytes() for path in root.iterdir()}
        found.pop("temporary", None)
        wrong = [name for name in {*found, *closed} if not writer.allows(name, found.get(name))]
        assert not wrong, f"run {run} of DFS_SEED={SEED}"
        closed = found
    assert closed
