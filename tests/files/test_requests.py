"""How many requests ordinary work costs on Agent Platform, with its limits on.

A slow machine spreads changes over more batches, so bounds on writes grow with the time taken.
"""

import contextlib
import os
import time

import pytest

from emulators.disk import public_directory, remove_tree
from emulators.gcp import Timing
from emulators.variant import Variant
from harness import make_source_tree, sh, tree, wait_for

pytestmark = [pytest.mark.backends("gcp"), pytest.mark.options("cache_timeout=600"),
              pytest.mark.emulator(latency=0.05)]

MIB = 1 << 20
BATCHES_A_SECOND = 3
USUAL_SECONDS = 2


@pytest.fixture(scope="module")
def source():
    top = public_directory("dfs-source-")
    yield make_source_tree(top)
    remove_tree(top)


@contextlib.contextmanager
def costs(sandbox, requests, writing=False):
    started = time.monotonic()
    with sandbox.counting() as used:
        yield used
    late = max(time.monotonic() - started - USUAL_SECONDS, 0)
    assert used.requests <= requests + writing * late * BATCHES_A_SECOND


def cold(sandbox, setup="true"):
    """Prepares files past the mount, and starts a daemon that has cached nothing of them."""
    sandbox.remote(setup)
    sandbox.mount.remount()
    assert sandbox.status() == "running"


def test_find(sandbox, source):
    cold(sandbox, f"cp -r {source}/. .")
    with costs(sandbox, 3):
        assert sandbox.sh("find -ls").stdout.count("\n") == 531


@pytest.mark.parametrize("variant", [Variant(), Variant(busybox=True)], ids=["gnu", "busybox"])
def test_grep_and_again_after_an_exec(sandbox, source):
    cold(sandbox, f"cp -r {source}/. .")
    with costs(sandbox, 12) as used:
        assert sandbox.sh("grep -rc extern .").stdout.count("\n") == 500
    assert used.received < 3 * MIB, "source text should travel compressed"
    with costs(sandbox, 0):
        assert sandbox.sh("grep -r needle .", check=False).stdout == ""
    sandbox.must("echo needle >>lib1/h1.h")
    with costs(sandbox, 4) as used:
        assert sandbox.sh("grep -r needle .").stdout == "./lib1/h1.h:needle\n"
    assert used.received < 40_000


def test_git_status_after_an_exec(sandbox, source):
    status = "git --no-optional-locks status -s"
    cold(sandbox, f"cp -rp {source}/. . && git init -q && git add -A && git -c user.name=t "
                  "-c user.email=t@example.invalid commit -qm first && git gc -q")
    time.sleep(2)  # a file counts as changed until the sandbox's clock has moved on
    assert sandbox.sh(status).stdout == ""
    sandbox.must("echo change >>lib1/h1.h")
    with costs(sandbox, 4) as used:
        assert sandbox.sh(status).stdout == " M lib1/h1.h\n"
    assert used.received < 20_000


@pytest.mark.parametrize("copy", ["cp -r {}/. .", "rsync -rlpt {}/ ."], ids=["cp", "rsync"])
def test_copying_a_tree_in(sandbox, source, copy):
    cold(sandbox)
    with costs(sandbox, 30, writing=True):
        sandbox.sh(copy.format(source))
        sandbox.sync()
    assert sandbox.remote_tree() == tree(source)


def test_removing_a_tree(sandbox, source):
    cold(sandbox, f"cp -r {source} tree")
    with costs(sandbox, 8, writing=True):
        sandbox.sh("rm -r tree")
        sandbox.sync()
    assert sandbox.remote_tree() == {}


def test_reading_16_mib(sandbox):
    cold(sandbox, f"head -c {16 * MIB} /dev/urandom >f")
    with costs(sandbox, 40) as used:
        assert (sandbox.files / "f").read_bytes() == (sandbox.root / "f").read_bytes()
    assert used.received < 1.5 * 16 * MIB


def test_writing_16_mib(sandbox):
    data = os.urandom(16 * MIB)
    cold(sandbox)
    with costs(sandbox, 200):
        (sandbox.files / "f").write_bytes(data)
        sandbox.sync()
    assert (sandbox.root / "f").read_bytes() == data


def test_an_editors_save(sandbox):
    sandbox.sh("echo old >f; sync f")
    with costs(sandbox, 2, writing=True):
        with open(sandbox.files / ".f.tmp", "wb", 0) as file:
            file.write(b"new\n" * 2000)
            os.fsync(file.fileno())
        os.rename(sandbox.files / ".f.tmp", sandbox.files / "f")
        sandbox.sync()
    assert sandbox.remote("ls -A; uniq f") == "f\nnew\n"


def test_a_short_exec(sandbox):
    sandbox.sh("echo x >f; sync f")
    with costs(sandbox, 3):
        for _ in range(3):
            assert sandbox.must("cat f") == "x\n"


def test_one_byte_of_100_mib(sandbox):
    cold(sandbox, f"yes | head -c {100 * MIB} >f")
    os.listdir(sandbox.files)
    with costs(sandbox, 3) as used:
        sandbox.sh(f"printf X | dd of=f bs=1 seek={50 * MIB} conv=notrunc")
        sandbox.sync()
    assert used.sent + used.received < 400_000
    assert sandbox.remote(f"yes | head -c {100 * MIB} | cmp -l - f", check=False).split() == [
        str(50 * MIB + 1), "171", "130"]


def test_changes_that_cancel_out_are_not_sent(sandbox):
    sandbox.sh("touch first; sync first")
    with sandbox.counting() as used:
        for _ in range(50):
            data = os.urandom(40_000)
            (sandbox.files / "f").write_bytes(data)
            (sandbox.files / "temporary").write_bytes(data[::-1])
            (sandbox.files / "temporary").unlink()
        sandbox.sync()
    assert used.sent < 100 * 40_000 // 2
    assert sandbox.remote("ls") == "f\nfirst\n" and (sandbox.root / "f").read_bytes() == data


def test_one_stat_does_not_walk_a_huge_tree(make_mount, backend):
    sandbox = make_mount(backend, keys={"root": "/"}).pool().create()
    with costs(sandbox, 4) as used:
        assert (sandbox.files / "etc/passwd").stat().st_size == os.stat("/etc/passwd").st_size
        time.sleep(1)
    assert used.received < 2 * MIB


def test_reading_a_little_fetches_a_bounded_amount(sandbox):
    cold(sandbox, f"head -c {64 * MIB} /dev/urandom | split -b {4 * MIB}")
    with sandbox.counting() as used:
        sandbox.sh("head -c 100 xaa >/dev/null")
        time.sleep(1)
    assert used.received < 3 * MIB


@pytest.mark.unsanitized
@pytest.mark.backends("local", "gcp")
@pytest.mark.options("cache_timeout=0.5")
def test_an_idle_mount_does_nothing(sandbox):
    sandbox.sh("echo x >f; echo 'must cat f' >../ctl; cat f; ls ../..")
    with sandbox.counting() as used:
        # Idle threads take a while to end, so one quiet stretch is what is asked.
        wait_for(lambda: sandbox.mount.wakeups(2) == 0, 40, "the daemon to sleep")
    assert used.requests == 0


def test_listing_1000_sandboxes(make_mount, backend, emulator):
    for number in range(1000):
        emulator.add_sandbox(f"box{number}")
    pool = make_mount(backend).pool()
    emulator.reset_log()
    assert len(pool.names()) == 1000
    assert emulator.count() - emulator.count("token") <= 10
    with pool.counting() as used:
        assert sh(f"ls -l {pool.path}").stdout.count("\n") == 1001
    assert used.requests in (0, 10), "at most one more list, if the first has expired"


@pytest.mark.slow
def test_50_sandboxes_start_side_by_side(pool, emulator):
    emulator.timing = Timing(create=3)
    emulator.latency = 0
    sh("mkdir $(seq -f box%g 50)", pool.path)
    states = [sandbox.state for sandbox in emulator.sandboxes()]
    assert len(states) == 50 and states.count("STATE_PROVISIONING") > 10
    for name in pool.names():
        pool.sandbox(name).wait_status("running")


@pytest.mark.pool(requestsPerMinute=120)
def test_an_interactive_call_goes_ahead_of_a_bulk_transfer(pool, emulator):
    bulk, talker = pool.create("bulk"), pool.create("talker")
    talker.must("true")
    (bulk.files / "f").write_bytes(os.urandom(24 * MIB))
    wait_for(lambda: emulator.count("exec") > 80)
    time.sleep(1)
    before = emulator.count("exec")
    assert talker.must("echo here") == "here\n"
    assert emulator.count("exec") - before < 40 and bulk.info()["pending_bytes"] > 0
    bulk.delete()
