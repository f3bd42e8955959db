"""A read gives one version of a file, whole, or fails."""

import contextlib
import errno
import os
import subprocess
import sys

import pytest

from harness import fails_with, sh, wait_for
from harness.setups import SEED, THOROUGH, VARIANTS
from harness.versions import READERS, Oracle, describe, text_of

READS = int(os.environ.get("DFS_READS", 6000 if THOROUGH else 800))
LONG_CACHE = "cache_timeout=3600"


@contextlib.contextmanager
def without_leases(sandbox):
    """None is granted while an exec runs."""
    with open(sandbox.path / "ctl", "r+b", 0) as ctl:
        ctl.write(b'{"op":"exec","command":"echo up; cat","stream":true,"stdin":true,'
                  b'"timeout":3000}\n')
        assert b"up" in ctl.read(4096)
        yield


def replace(path, data):
    path.with_name("new").write_bytes(data)
    path.with_name("new").chmod(0o666)
    path.with_name("new").rename(path)


def rewrite(path, data):
    path.write_bytes(data)


@pytest.mark.parametrize("backend_name,variant,leases", [
    pytest.param(name, VARIANTS[variant], leases,
                 id=f"{name}-{variant}-{'leased' if leases else 'unleased'}")
    for name, variant, leases in [("gcp", "gnu", True), ("local", "gnu", True),
                                  ("gcp", "busybox", False), ("local", "gnu", False)]])
@pytest.mark.options("cache_timeout=1")
@pytest.mark.no_quota
@pytest.mark.slow
@pytest.mark.deadline(180 + READS / 10)
def test_whatever_is_read_is_what_a_plain_directory_can_give(sandbox, workdir, leases):
    oracle = Oracle(sandbox, workdir, SEED)
    with contextlib.nullcontext() if leases else without_leases(sandbox):
        oracle.run(READS)
    print(f"right: {oracle.passed}\nfailed: {oracle.failed}")
    assert not oracle.wrong
    assert oracle.failed.total() < oracle.passed.total() / 4


@pytest.mark.options(LONG_CACHE)
@pytest.mark.parametrize("leases", [True, False], ids=["leased", "unleased"])
def test_a_file_that_changed_since_its_listing_is_read_whole(sandbox, workdir, leases):
    cases = [(program, change, old, new) for program in READERS for change in (replace, rewrite)
             for old, new in [(896, 608), (608, 896), (70016, 400032), (400032, 70016)]]
    for number, (_, _, old, _) in enumerate(cases):
        (sandbox.root / str(number)).mkdir()
        (sandbox.root / str(number)).chmod(0o777)
        replace(sandbox.root / f"{number}/f", text_of(1, old))
    wrong = []
    with contextlib.nullcontext() if leases else without_leases(sandbox):
        sandbox.ctl("refresh")
        sandbox.sh("ls -lR")
        for number, (program, change, old, new) in enumerate(cases):
            folder = sandbox.files / str(number)
            change(sandbox.root / f"{number}/f", text_of(2, new))
            done = subprocess.run([*READERS[program](str(workdir)), "f"], cwd=folder,
                                  capture_output=True, text=True)
            if program == "tar":
                subprocess.run(["tar", "-xf", "archive"], cwd=workdir, check=True)
            data = (workdir / "f").read_bytes()
            if done.stderr or data not in (text_of(1, old), text_of(2, new)):
                wrong.append(f"{program}, {change.__name__}: {describe(data)} {done.stderr}")
    assert not wrong


@pytest.mark.options(LONG_CACHE)
def test_an_edit_of_a_replaced_file_writes_no_padding_back(sandbox):
    replace(sandbox.root / "f", b"q" * 900)
    sandbox.ctl("refresh")
    sandbox.sh("ls -l")
    replace(sandbox.root / "f", b"q" + b"x" * 599)
    sandbox.sh("perl -pi -e s/q/z/ f; sync f")
    assert (sandbox.root / "f").read_bytes() == b"z" + b"x" * 599


@pytest.mark.options("cache_timeout=0")
@pytest.mark.parametrize("variant", [VARIANTS["gnu"], VARIANTS["busybox"]], ids=["gnu", "busybox"])
@pytest.mark.backends("gcp")
def test_a_file_that_is_replaced_while_it_is_open_is_stale(sandbox):
    """A file system that reuses inode numbers gives the third version that of the first."""
    replace(sandbox.root / "f", text_of(1, 3200000))
    with open(sandbox.files / "f", "rb", 0) as file:
        assert file.read(32) == text_of(1, 3200000)[:32]
        replace(sandbox.root / "f", text_of(2, 3200000))
        replace(sandbox.root / "f", text_of(3, 3200000))
        with fails_with(errno.ESTALE):
            os.pread(file.fileno(), 32, 3000000)
    assert (sandbox.files / "f").read_bytes() == text_of(3, 3200000)


@pytest.mark.options("cache_timeout=0")
@pytest.mark.parametrize("variant", [VARIANTS["gnu"], VARIANTS["busybox"]], ids=["gnu", "busybox"])
@pytest.mark.backends("gcp")
def test_a_log_is_followed_while_its_neighbours_come_and_go(sandbox):
    replace(sandbox.root / "log", b"0\n")
    with open(sandbox.files / "log", "rb", 0) as log:
        assert log.read() == b"0\n"
        for number in range(1, 4):
            sandbox.remote(f"echo {number} >>log; touch other{number}")
            assert log.read() == b"%d\n" % number


@pytest.mark.backends("gcp")
def test_a_dd_that_drops_output_is_named(sandbox):
    replace(sandbox.root / "f", text_of(1, 200000))
    os.utime(sandbox.root / "f", (1e9, 1e9))
    sandbox.guest.replace_program(
        "dd", 'case $1 in if=./f) $real "$@" | head -c 70000;; *) exec $real "$@";; esac')
    sandbox.ctl("refresh")
    with fails_with(errno.EIO):
        (sandbox.files / "f").read_bytes()
    assert "dd gave 70000 of 200000 bytes" in sandbox.errors()


@pytest.mark.backends("gcp")
def test_a_copy_within_the_sandbox_takes_no_other_version(sandbox):
    """The source is replaced between the sandbox's check of it and the copy."""
    old, new = text_of(1, 2000000), text_of(2, 1000000)
    replace(sandbox.root / "f", old)
    replace(sandbox.root / "next", new)
    sandbox.guest.replace_program("dd", 'case $* in *of=./g*) mv next f;; esac; exec $real "$@"')
    sandbox.ctl("refresh")
    copy = "import os; f, g = os.open('f', 0), os.open('g', os.O_WRONLY | os.O_CREAT)\n" \
           "while os.copy_file_range(f, g, 1 << 30): pass\nos.fsync(g)"
    done = subprocess.run([sys.executable, "-c", copy], cwd=sandbox.files, capture_output=True)
    assert not (sandbox.root / "next").exists()
    assert describe((sandbox.root / "g").read_bytes()) == describe(old), done


@pytest.mark.backends("gcp")
@pytest.mark.options("cache_timeout=1")
@pytest.mark.slow
def test_a_change_made_during_our_long_batch_is_seen_afterwards(sandbox):
    sandbox.must("echo old >f; touch other")
    assert (sandbox.files / "f").read_text() == "old\n"
    sandbox.guest.replace_program(
        "chmod", '$real "$@"; case $* in *./f*) until [ -e "$HOME/go" ]; do sleep 0.1; done;; esac')
    (sandbox.files / "f").chmod(0o600)
    wait_for(lambda: (sandbox.root / "f").stat().st_mode & 0o777 == 0o600)
    sandbox.remote("echo newer >f")
    for size in range(1, 6):  # listings that run beside the batch, the last well after the change
        sandbox.remote("echo >>other")
        wait_for(lambda: (sandbox.files / "other").stat().st_size == size)
    sandbox.remote('touch "$HOME/go"')
    sandbox.sync()
    wait_for(lambda: (sandbox.files / "f").read_text() == "newer\n", 10)


@pytest.mark.backends("gcp")
@pytest.mark.options(LONG_CACHE)
def test_a_second_reader_gets_no_mix_from_a_change_before_its_open(sandbox):
    old, new = text_of(1, 280000), text_of(2, 280000)
    replace(sandbox.root / "f", old)
    sandbox.ctl("refresh")
    with open(sandbox.files / "f", "rb", 0) as first:
        assert first.read() == old
        sandbox.remote("sleep 0.1")  # so that the change has a time of its own
        rewrite(sandbox.root / "f", new)
        sandbox.remote("sleep 1")
        with open(sandbox.files / "f", "rb", 0) as second:
            start = second.read(100000)
            sandbox.must("true")  # makes the listing stale
            with contextlib.suppress(OSError):
                assert start + second.read() in (old, new)


def make_files_in_folders(sandbox, count, command="echo old"):
    sandbox.must(f"for n in $(seq {count}); do mkdir $n; {command} >$n/f; done")
    sandbox.sh("ls -lR")


@pytest.mark.backends("gcp")
@pytest.mark.options(LONG_CACHE)
def test_rsync_fetches_none_of_the_files_that_it_replaces(sandbox, workdir):
    make_files_in_folders(sandbox, 40, "head -c 60000 /dev/urandom")
    sh("for n in $(seq 40); do mkdir $n; echo newer >$n/f; done", workdir)
    with sandbox.counting() as used:
        sandbox.sh(f"rsync -r {workdir}/ .")
        sandbox.sync()
    # The kernel reports a close in the background, so the next open may overtake it.
    assert used.received < 1_000_000 and used.requests <= 30
    assert sandbox.must("cat */f") == "newer\n" * 40


@pytest.mark.backends("gcp")
@pytest.mark.options(LONG_CACHE)
@pytest.mark.parametrize("change", [replace, rewrite])
def test_a_program_that_read_nothing_so_far_gets_no_wrong_byte(sandbox, change):
    make_files_in_folders(sandbox, 9)
    change(sandbox.root / "9/f", b"much longer\n")
    sandbox.remote("sleep 1")  # so that the change is clearly older than the open
    for number in range(1, 9):
        open(sandbox.files / f"{number}/f").close()
    with contextlib.suppress(OSError), open(sandbox.files / "9/f", "rb", 0) as file:
        assert file.read(os.fstat(file.fileno()).st_size) == b"much longer\n"
    assert (sandbox.files / "9/f").read_bytes() == b"much longer\n"
