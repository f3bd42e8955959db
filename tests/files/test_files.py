"""Ordinary operations under files/, checked through the mount and in the sandbox itself."""

import errno
import fcntl
import os
import random
import stat

import pytest

from harness import fails_with, tree
from harness.setups import GVISOR, MAIN, run_on

pytestmark = [run_on(MAIN + GVISOR), pytest.mark.no_quota]

CHUNK = 64 * 1024
MOMENT_NS = 1_234_567_890_123_456_789


def noise(size):
    return random.Random(size).randbytes(size)


def landed(sandbox):
    """Returns the sandbox's tree, which the mount must show too, from its cache and without."""
    cached = tree(sandbox.files)
    sandbox.sync()
    assert sandbox.remote_tree() == cached
    sandbox.ctl("refresh")
    assert tree(sandbox.files) == cached
    return cached


def test_writes_in_place(sandbox):
    path, model = sandbox.files / "f", bytearray(noise(5 * CHUNK + 7))
    path.write_bytes(model)
    for offset, size in [(0, 1), (CHUNK - 1, 2), (CHUNK, 2 * CHUNK), (5 * CHUNK, 99), (10**6, 5)]:
        with open(path, "r+b") as file:
            file.seek(offset)
            file.write(noise(size))
        model = model.ljust(offset, b"\0")
        model[offset:offset + size] = noise(size)
        assert path.read_bytes() == model
        landed(sandbox)
    assert (sandbox.root / "f").read_bytes() == model


def test_truncate_forgets_the_bytes_that_it_cuts(sandbox):
    path = sandbox.files / "f"
    path.write_bytes(noise(3 * CHUNK))
    sandbox.sync()
    os.truncate(path, 10)
    with open(path, "r+b") as file:
        file.truncate(2 * CHUNK)
    assert path.read_bytes() == noise(3 * CHUNK)[:10].ljust(2 * CHUNK, b"\0")
    landed(sandbox)
    path.open("w").close()
    assert landed(sandbox)["f"] == ("-rw-r--r--", 1, 0, b"")


def test_errors_are_those_of_a_disk(sandbox):
    top = sandbox.files
    sandbox.sh("mkdir -p full/inner empty; touch file; ln -s loop loop")
    for number, action in [
        (errno.ENOENT, lambda: (top / "none").read_bytes()),
        (errno.ENOENT, lambda: (top / "none/f").touch()),
        (errno.ENOENT, lambda: os.rename(top / "none", top / "x")),
        (errno.EEXIST, lambda: (top / "file").open("x")),
        (errno.EEXIST, lambda: (top / "full").mkdir()),
        (errno.EEXIST, lambda: (top / "file").symlink_to("x")),
        (errno.ENOTEMPTY, lambda: (top / "full").rmdir()),
        (errno.ENOTEMPTY, lambda: os.rename(top / "empty", top / "full")),
        (errno.ENOTDIR, lambda: (top / "file").rmdir()),
        (errno.ENOTDIR, lambda: os.rename(top / "empty", top / "file")),
        (errno.EISDIR, lambda: (top / "empty").unlink()),
        (errno.EISDIR, lambda: os.rename(top / "file", top / "empty")),
        (errno.EINVAL, lambda: os.rename(top / "full", top / "full/inner/x")),
        (errno.ELOOP, lambda: (top / "loop").read_bytes()),
        (errno.ENAMETOOLONG, lambda: (top / ("n" * 256)).touch()),
    ]:
        with fails_with(number):
            action()
    assert sorted(landed(sandbox)) == ["empty", "file", "full", "full/inner", "loop"]


def test_renames(sandbox):
    sandbox.sh("mkdir -p d/e empty; echo a >a; echo b >b; echo deep >d/e/f")
    sandbox.sync()
    inode = (sandbox.files / "d/e/f").stat().st_ino
    sandbox.sh("set -e; mv a t; mv b a; mv t b; echo more >>d/e/f; mv -T d empty; mkdir d;"
               "echo new >d/f; mv -n a b || true; cd empty/e; mv ../../empty ../../moved; touch g")
    assert (sandbox.files / "moved/e/f").stat().st_ino == inode
    assert {path: facts[-1] for path, facts in landed(sandbox).items() if len(facts) > 1} == {
        "a": b"b\n", "b": b"a\n", "d/f": b"new\n", "moved/e/f": b"deep\nmore\n", "moved/e/g": b""}


def test_a_name_changes_its_type(sandbox):
    for script, kind in [("echo x >n", "-"), ("rm n; mkdir n; touch n/f", "d"),
                         ("rm -r n; ln -s gone n", "l"), ("rm n; echo y >n", "-")]:
        sandbox.sh(script)
        assert landed(sandbox)["n"][0][0] == kind


def test_modes_and_times(sandbox, variant):
    sandbox.sh("echo x >f; mkdir d; touch d/inner; ln -s f l; chmod 751 f; chmod 500 d;"
               "(umask 077; touch private); chown 12:34 f")
    for name in "fdl":
        os.utime(sandbox.files / name, ns=(MOMENT_NS, MOMENT_NS), follow_symlinks=False)
    assert (sandbox.files / "f").stat().st_mtime_ns == MOMENT_NS
    assert (sandbox.files / "f").stat().st_uid == os.geteuid()
    found = landed(sandbox)
    assert [found[name][0] for name in ("f", "d", "private")] == [
        "-rwxr-x--x", "dr-x------", "-rw-------"]
    sandbox.mount.remount()
    grain = 10**9 if variant.busybox else 1  # BusyBox's touch takes whole seconds
    for top in (sandbox.files, sandbox.root):
        for name in "fdl":
            assert (top / name).lstat().st_mtime_ns // grain == MOMENT_NS // grain, (top, name)


def test_hard_links_share_their_bytes(sandbox):
    sandbox.sh("echo one >a; mkdir d; ln a d/b")
    landed(sandbox)
    sandbox.sh("echo rewritten >d/b")
    assert landed(sandbox)["a"] == ("-rw-r--r--", 2, 10, b"rewritten\n")
    sandbox.mount.remount()
    assert os.path.samefile(sandbox.files / "a", sandbox.files / "d/b")
    sandbox.sh("echo more >>a; rm a")
    assert landed(sandbox)["d/b"] == ("-rw-r--r--", 1, 15, b"rewritten\nmore\n")


def test_a_read_only_file_takes_all_of_its_first_descriptors_writes(sandbox):
    fd = os.open(sandbox.files / "f", os.O_WRONLY | os.O_CREAT, 0o444)
    for _ in range(2):
        os.write(fd, noise(3 * CHUNK))
        os.fsync(fd)
    os.close(fd)
    assert landed(sandbox)["f"][0] == "-r--r--r--"
    assert (sandbox.root / "f").read_bytes() == noise(3 * CHUNK) * 2


def test_an_unlinked_file_stays_readable_though_it_was_never_cached(sandbox):
    sandbox.must("seq 100000 >f; seq 100001 >g")
    with open(sandbox.files / "f") as removed, open(sandbox.files / "g") as replaced:
        sandbox.sh("rm f; echo new >t; mv t g")
        sandbox.sync()
        assert (len(removed.readlines()), len(replaced.readlines())) == (100000, 100001)
    assert list(landed(sandbox)) == ["g"]


def test_appends_from_many_processes(sandbox):
    sandbox.sh("for p in a b c d; do for i in $(seq 8); do echo $p$i >>log; done & done; wait")
    landed(sandbox)
    assert sorted((sandbox.root / "log").read_text().split()) == [
        f"{writer}{line}" for writer in "abcd" for line in range(1, 9)]


def test_mapped_stores_reach_an_exec(sandbox):
    # In another process: a page fault would hold the GIL, which the emulator needs.
    seen = sandbox.sh("""python3 - <<'END'
import mmap, os
fd = os.open("f", os.O_RDWR | os.O_CREAT)
os.ftruncate(fd, 200000)
view = mmap.mmap(fd, 200000)
os.close(fd)
view[-5:] = b"first"
with open("../ctl", "w") as ctl:
    ctl.write("must tail -c 5 f\\n")
print(open("../stdout").read())
view[:6] = b"second"
view.close()
END""")
    assert seen.stdout == "first\n"
    sandbox.sync()
    assert (sandbox.root / "f").read_bytes() == b"second".ljust(199995, b"\0") + b"first"


def test_locks_exclude_local_processes(sandbox):
    with open(sandbox.files / "lock", "w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        assert sandbox.sh("flock -n lock true", check=False).returncode == 1
    with open(sandbox.files / "lock", "w") as file:
        fcntl.lockf(file, fcntl.LOCK_EX)
        attempt = sandbox.sh("python3 -c 'import fcntl; fcntl.lockf(open(\"lock\", \"a\"),"
                             " fcntl.LOCK_EX | fcntl.LOCK_NB)'", check=False)
        assert "BlockingIOError" in attempt.stderr
    sandbox.sh("flock -n lock true")


def test_a_big_directory_can_be_emptied_while_it_is_read(sandbox, mode):
    count = 1500 if mode == "writeback" else 40
    sandbox.must(f"mkdir d && cd d && seq {count} | xargs touch")
    removed = 0
    with os.scandir(sandbox.files / "d") as entries:
        for entry in entries:
            os.unlink(entry.path)
            removed += 1
    assert removed == count
    assert list(landed(sandbox)) == ["d"]


def test_a_fifo_is_listed_and_never_read(sandbox):
    sandbox.must("mkfifo theirs; echo x >neighbour")
    os.mkfifo(sandbox.files / "ours")
    assert (sandbox.files / "neighbour").read_text() == "x\n"
    assert stat.S_ISFIFO((sandbox.files / "theirs").stat().st_mode)
    if sandbox.backend.name == "gvisor":  # whose FIFOs never reach the host's disk
        sandbox.sync()
        assert sandbox.remote("stat -c %A ours") == "prw-r--r--\n"
    else:
        assert landed(sandbox)["ours"] == ("prw-r--r--",)
