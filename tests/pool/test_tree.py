"""The tree above files/: its entries, mkdir and rmdir, and the files that show things."""

import errno
import json
import os
import re
import signal
import subprocess
import time
from datetime import datetime

import pytest

from harness.tools import fails_with, sh, wait_for

local = pytest.mark.backends("local")
gcp = pytest.mark.backends("gcp")

LIBFUSE = tuple(map(int, sh("pkg-config --modversion fuse3").stdout.split(".")[:2]))
SANDBOX_ENTRIES = ["audit", "ctl", "errors", "exit_code", "files", "info", "jobs", "status",
                   "stderr", "stdout"]


def test_layout(mount, pool, sandbox):
    assert sorted(os.listdir(mount.path)) == ["errors", "pools", "stats"]
    assert set(os.listdir(mount.path / "pools")) == {"local", pool.name}
    assert sorted(os.listdir(pool.path)) == [".ctl", ".info", ".snapshots", "box"]
    assert sh("ls", pool.path).stdout == "box\n"
    assert sorted(os.listdir(sandbox.path)) == SANDBOX_ENTRIES
    assert sandbox.read("status") == "running\n"
    assert [sandbox.read(name) for name in ("stdout", "stderr", "exit_code", "errors")] == [""] * 4
    assert {"id", "state", "template", "created", "expires", "root", "pending_bytes",
            "jobs"} <= set(sandbox.info())
    assert {"adapter", "trust", "capabilities", "limits", "missing"} <= set(pool.info())
    stats = mount.stats()
    assert (stats["pid"], stats["mountpoint"]) == (mount.pid, str(mount.path))
    assert stats["pools"][pool.name]["requests"] > 0


@local
def test_inode_numbers_are_distinct_and_match_listings(mount, sandbox):
    def walk(path):
        for entry in os.scandir(path):
            info = entry.stat()
            assert (entry.inode(), info.st_uid) == (info.st_ino, os.getuid()), entry.path
            yield info.st_ino
            if entry.is_dir():
                yield from walk(entry.path)

    (sandbox.files / "f").touch()
    numbers = list(walk(mount.path))
    assert len(numbers) == len(set(numbers)) == 19
    assert list(walk(mount.path)) == numbers


@pytest.mark.parametrize("copy", ["rsync -a ./ $OUT", "tar -c . | tar -xC $OUT", "cp -a . $OUT",
                                  "busybox tar -c . | tar -xC $OUT"])
def test_a_copy_of_a_pool_has_the_text_of_every_file(pool, sandbox, workdir, copy):
    sandbox.must("echo out; echo x >f")
    sandbox.ctl("snapshot kept")
    sh(f"set -o pipefail; {copy}", pool.path, {"OUT": workdir})
    for name in (".info", ".snapshots/kept", "box/info", "box/status", "box/stdout", "box/files/f"):
        assert (workdir / name).read_text() == (pool.path / name).read_text() != ""


@local
def test_each_reader_gets_as_much_as_its_fstat_says(sandbox):
    with open(sandbox.path / "status", "rb", 0) as before:
        size = os.fstat(before.fileno()).st_size
        assert before.read(size + 1) == b"running\n" and size == 8
        sandbox.ctl("pause")
        with open(sandbox.path / "status", "rb", 0) as after:
            assert os.fstat(after.fileno()).st_size == 7 and after.read() == b"paused\n"
        assert os.pread(before.fileno(), 99, 0) == b"paused\n"


@pytest.mark.backends("all")
def test_a_snapshot_has_the_time_when_it_was_made(pool, sandbox):
    sandbox.ctl("snapshot kept")
    path = pool.path / ".snapshots/kept"
    made = datetime.fromisoformat(json.loads(path.read_text())["created"].replace("Z", "+00:00"))
    wait_for(lambda: time.time() > made.timestamp() + 1.1)
    pool.mount.remount()
    assert path.stat().st_mtime == made.timestamp()


def test_opening_example(pool):
    done = sh("""set -e
        mkdir job1 && cd job1
        printf '#!/bin/sh\\necho passed | tee report.txt\\n' > files/run-tests
        chmod +x files/run-tests
        echo 'exec ./run-tests' > ctl; cat stdout exit_code files/report.txt
        echo 'snapshot tested' > ctl
        echo pause > ctl; cat status; echo resume > ctl; cat status
        cd .. && rmdir job1 && ls . .snapshots""", pool.path)
    assert done.stdout.split() == ["passed", "0", "passed", "paused", "running", ".:",
                                   ".snapshots:", "tested"]


@local
def test_names(mount, pool, sandbox):
    for name in ("-a", ".hidden", "a b", "é", "a\nb", "x" * 41):
        with fails_with(errno.EINVAL):
            os.mkdir(pool.path / name)
    with fails_with(errno.EEXIST):
        os.mkdir(sandbox.path)
    os.mkdir(pool.path / ("A.b_c-" + "9" * 34))
    assert len(pool.names()) == 2
    assert all(len(line.split("\t")) == 5 for line in mount.errors().splitlines())
    assert mount.errors().count("invalid_request") == 6


@local
def test_what_the_tree_refuses(mount, pool, sandbox):
    (sandbox.files / "f").touch()
    for action in (lambda: os.mkdir(mount.path / "pools/new"),
                   lambda: os.mkdir(sandbox.path / "new"),
                   lambda: os.rmdir(pool.path),
                   lambda: os.rmdir(pool.path / ".snapshots"),
                   lambda: (pool.path / "file").touch(),
                   lambda: os.symlink("box", pool.path / "link"),
                   lambda: os.rename(sandbox.path, pool.path / "other"),
                   lambda: os.rename(sandbox.files / "f", sandbox.path / "f"),
                   lambda: os.link(sandbox.path / "ctl", sandbox.files / "ctl")):
        with fails_with(errno.EPERM):
            action()
    with fails_with(errno.EACCES):
        (sandbox.path / "status").write_text("paused")
    with fails_with(errno.ENOTEMPTY):
        os.rmdir(sandbox.files)
    assert os.listdir(sandbox.files) == ["f"]


@local
def test_removing_control_files_and_an_empty_files_changes_nothing(sandbox):
    held = os.open(sandbox.files, os.O_RDONLY)
    sh("rm -rf ./*", sandbox.path)
    assert sorted(os.listdir(sandbox.path)) == SANDBOX_ENTRIES
    (sandbox.files / "f").write_text("kept")
    os.close(held)
    assert sandbox.must("cat f") == "kept"


def test_rm_rf(pool, sandbox):
    sandbox.must("mkdir -p a/b && touch a/b/c d")
    (sandbox.files / "pending").write_text("x")
    sh("rm -rf box", pool.path)
    pool.ctl("refresh")
    assert pool.names() == []


def test_a_remade_sandbox_is_another_directory(pool, sandbox):
    (sandbox.files / "old").write_text("x")
    with open(sandbox.files / "old", "rb", 0) as old, open(sandbox.path / "ctl", "wb", 0) as ctl:
        sandbox.delete()
        pool.create("box")
        assert os.listdir(sandbox.files) == []
        with fails_with(errno.ESTALE):
            old.read()
        with fails_with(errno.ESTALE):
            ctl.write(b"exec touch wrong\n")
    assert sandbox.must("ls") == ""


def test_a_paused_sandbox_can_be_listed_and_deleted(pool, sandbox):
    sandbox.ctl("pause")
    assert "files" in sh("ls -l", sandbox.path).stdout
    with fails_with(errno.EHOSTDOWN):
        os.listdir(sandbox.files)
    with fails_with(errno.EHOSTDOWN):
        sandbox.ctl("exec true")
    assert sandbox.status() == "paused"
    sandbox.delete()
    assert pool.names() == []


def test_snapshots(pool, sandbox):
    (sandbox.files / "f").write_text("saved")
    name = sandbox.ask("snapshot")["name"]
    assert re.fullmatch(r"box-\d.*", name)
    snapshot = pool.path / ".snapshots" / name
    assert os.listdir(snapshot.parent) == [name]
    assert json.loads(snapshot.read_text())["source"] == "box"
    assert (pool.create("copy", f"from={name}").files / "f").read_text() == "saved"
    snapshot.unlink()
    assert os.listdir(snapshot.parent) == []
    with fails_with(errno.ENOENT):
        pool.create("late", f"from={name}")


@local
def test_tail_follows_stdout_and_errors(sandbox):
    with subprocess.Popen(["tail", "-qf", "-s", "0.05", "stdout", "errors"], cwd=sandbox.path,
                          stdout=subprocess.PIPE, text=True) as tail:
        try:
            sandbox.ctl(json.dumps({"op": "exec", "stream": True, "command":
                                    "echo one; until [ -e go ]; do sleep 0.05; done; echo two"}))
            assert tail.stdout.readline() == "one\n"
            assert sandbox.read("exit_code") == ""
            (sandbox.files / "go").touch()
            assert tail.stdout.readline() == "two\n"
            assert not sandbox.ask("frobnicate")["ok"]
            assert "local/box\tinvalid_request\tctl has no command" in tail.stdout.readline()
        finally:
            tail.kill()
    wait_for(lambda: sandbox.read("exit_code") == "0\n")


@local
def test_errors_of_one_sandbox(mount, pool, sandbox):
    other = pool.create("other")
    assert not other.ask("nonsense")["ok"]
    assert sandbox.errors() == ""
    assert "nonsense" in other.errors() == mount.errors()


@gcp
def test_fsync_of_any_directory_sends_what_is_under_it(mount, pool, sandbox):
    for number, directory in enumerate((mount.path, pool.path, sandbox.path)):
        (sandbox.files / "f").write_text(str(number))
        fd = os.open(directory, os.O_RDONLY)
        os.fsync(fd)
        os.close(fd)
        assert (sandbox.root / "f").read_text() == str(number)


@gcp
def test_hidden_names_cost_no_request(pool):
    with pool.counting() as used:
        assert not (pool.path / ".git").exists()
        assert not (pool.path / ".snapshots/.git").exists()
    assert used.requests == 0


@gcp
def test_a_stalled_sandbox_holds_up_nothing_else(mount, sandbox, emulator):
    other = mount.pool("local").create("other")
    sandbox.must("for i in $(seq 15); do mkdir d$i; echo $i > d$i/f; done")
    rule = emulator.faults.add("stalled", kind="exec")
    readers = [subprocess.Popen(["cat", sandbox.files / f"d{i}/f"], stdout=subprocess.PIPE)
               for i in range(1, 16)]
    wait_for(lambda: rule.hits)
    (other.files / "f").write_text("alive")
    assert other.must("cat f") == "alive"
    assert sandbox.status() == "running"
    assert all(reader.poll() is None for reader in readers)

    interrupted = readers.pop()
    interrupted.terminate()
    if LIBFUSE >= (3, 14):  # before, lookups in one directory queue in the kernel
        assert interrupted.wait(20) == -signal.SIGTERM
    emulator.faults.clear()
    interrupted.communicate()
    assert [int(reader.communicate()[0]) for reader in readers] == list(range(1, 15))
