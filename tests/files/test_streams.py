"""Calls over shells that are kept open: their cost, live output, and streams that break."""

import base64
import contextlib
import errno
import json
import os
import random
import shutil
import signal
import sys
import time
from pathlib import Path

import pytest

from emulators.variant import Variant
from harness import cutter, fails_with, wait_for
from harness.setups import THOROUGH, run_on, sample

pytestmark = pytest.mark.backends("local")
on_both_toolsets = pytest.mark.parametrize("variant", [Variant(), Variant(busybox=True)],
                                           ids=["gnu", "busybox"])

MIB = 1 << 20
USUAL_SHELLS = 4


def children(mount):
    found = set()
    for task in Path(f"/proc/{mount.pid}/task").iterdir():
        with contextlib.suppress(OSError):
            found.update(map(int, (task / "children").read_text().split()))
    return found


@contextlib.contextmanager
def following(sandbox, command, **fields):
    """Gives the lines that a streamed exec sends."""
    with open(sandbox.path / "ctl", "r+b", 0) as ctl:
        ctl.write(json.dumps({"op": "exec", "command": command, "stream": True, **fields}).encode()
                  + b"\n")
        yield map(json.loads, open(ctl.fileno(), "rb", MIB, closefd=False))


def output_of(lines, name="stdout"):
    return b"".join(line.get(name, "").encode() + base64.b64decode(line.get(f"{name}_base64", ""))
                    for line in lines)


@run_on([("local", "writeback", "gnu"), ("docker", "writeback", "busybox_root"),
         ("kubernetes", "writeback", "gnu_root"), ("ssh", "writeback", "gnu")])
def test_calls_share_a_few_shells_and_carry_raw_bytes(sandbox):
    assert sandbox.pool.info()["capabilities"]["stream"]
    seen = set()
    for number in range(20):
        (sandbox.files / f"f{number}").write_text("text")
        sandbox.must("true")
        seen |= children(sandbox.mount)
    assert 1 <= len(seen) <= 2 * USUAL_SHELLS

    data = random.Random(1).randbytes(20 * MIB)
    with sandbox.counting() as sending:
        (sandbox.files / "big").write_bytes(data)
        sandbox.must("cp big copy")
    with sandbox.counting() as fetching:
        assert (sandbox.files / "copy").read_bytes() == data
    assert len(data) < sending.sent < 1.02 * len(data)
    assert len(data) < fetching.received < 1.02 * len(data)


def test_long_and_short_writes_in_one_change(sandbox, workdir):
    rng = random.Random(1)
    runs = [(0, 100), (MIB, 9 * MIB), (11 * MIB, 300_000), (12 * MIB, 17 * MIB), (2 * MIB, 7)]
    with open(sandbox.files / "f", "wb", 0) as ours, open(workdir / "f", "wb", 0) as plain:
        for offset, size in runs:
            data = rng.randbytes(size)
            assert os.pwrite(ours.fileno(), data, offset) == os.pwrite(plain.fileno(), data, offset)
    sandbox.sync()
    sandbox.sh(f"cmp {sandbox.root}/f {workdir}/f")


def test_long_jobs_hold_up_no_other_call(sandbox):
    with contextlib.ExitStack() as stack:
        command = "echo up; until [ -e go ]; do sleep 0.2; done"
        jobs = [stack.enter_context(following(sandbox, command)) for _ in range(2 * USUAL_SHELLS)]
        assert {next(job)["stdout"] for job in jobs} == {"up\n"}
        (sandbox.files / "go").touch()
        assert {list(job)[-1]["exit_code"] for job in jobs} == {0}
    wait_for(lambda: len(children(sandbox.mount)) <= USUAL_SHELLS, what="spare shells to close")


@pytest.mark.slow
@pytest.mark.unsanitized
def test_idle_shells_close_and_leave_background_work_running(sandbox):
    pid = int(sandbox.must("sleep 600 >/dev/null 2>&1 & echo $!"))
    assert children(sandbox.mount)
    wait_for(lambda: not children(sandbox.mount), 90, "the shells to close")
    sandbox.must(f"kill {pid}")


def test_a_shell_that_the_sandbox_killed_is_replaced(sandbox):
    sandbox.must("echo one >>log")
    for pid in children(sandbox.mount):
        os.kill(pid, signal.SIGKILL)
    assert sandbox.must("echo two >>log; cat log") == "one\ntwo\n"
    assert sandbox.errors() == ""


@on_both_toolsets
def test_output_comes_as_it_is_written(sandbox):
    os.mkfifo(sandbox.root / "next")
    with following(sandbox, "for n in 1 2 3 4 5; do printf $n; cat next; printf e$n >&2; cat next; "
                            "done; sleep 600 & exit 3") as lines:
        for number in range(1, 6):
            for name, text in (("stdout", f"{number}"), ("stderr", f"e{number}")):
                assert next(lines)[name] == text
                (sandbox.root / "next").write_text("")
        assert [line["exit_code"] for line in lines] == [3]


@on_both_toolsets
def test_the_last_output_is_whole_although_a_child_keeps_the_pipe(sandbox):
    with following(sandbox, "sleep 600 & seq 300000; seq 1000 >&2") as lines:
        lines = list(lines)
    assert output_of(lines).split() == [b"%d" % number for number in range(1, 300001)]
    assert len(output_of(lines, "stderr").split()) == 1000


@pytest.mark.unsanitized
@on_both_toolsets
def test_an_unread_job_is_held_back_until_its_mount_is_gone(sandbox):
    count, total = sandbox.root / "count", 100

    def settled():
        before = count.stat().st_size
        time.sleep(1)
        return count.stat().st_size == before and before

    count.touch()
    command = f"for n in $(seq {total}); do yes | head -c {MIB}; echo >>count; done"
    with fails_with(errno.ENOTCONN), following(sandbox, command) as lines:
        wait_for(lambda: count.stat().st_size > 16, 60, "the first 16 MiB")
        held_at = wait_for(settled, 60, "the job to be held back")
        assert held_at < 48
        while count.stat().st_size < held_at + 8:
            next(lines)
        assert wait_for(settled, 60, "the job to be held back again") < total
        sandbox.mount.kill()
    wait_for(lambda: count.stat().st_size == total, 60, "the job to run on")


def test_a_missing_program_is_named(make_backend, make_mount):
    pool = make_mount(make_backend("local", Variant(missing=("find",)))).pool()
    with fails_with(errno.EIO):
        os.listdir(pool.create("box").files)
    assert "lacks these programs: find" in pool.mount.errors()


def test_so_is_the_one_that_reads_calls(make_backend, make_mount, workdir):
    """It goes only after the create, which would refuse such a PATH."""
    (workdir / "head").symlink_to(shutil.which("head"))
    path = f"{workdir}:{Variant(missing=('head',)).environment()['PATH']}"
    box = make_mount(make_backend("local"), keys={"env.PATH": path}).pool().create("box")
    (workdir / "head").unlink()
    with fails_with(errno.EIO):
        os.listdir(box.files)
    assert "lacks these programs: head" in box.errors()


class Cuts:
    """Runs a step again and again, with the stream cut at another byte each time."""

    def __init__(self, orders):
        self.orders = orders

    def traffic(self, step):
        self.disarm()
        step()
        return [-1 - self.orders.get(direction) for direction in (0, 1)]

    def disarm(self):
        for direction in (cutter.TO_SANDBOX, cutter.FROM_SANDBOX):
            self.orders.set(direction, -1)

    def sweep(self, step):
        """The ends of a message, where its header and its marks are, get the most cuts."""
        step()
        made = 0
        for direction, size in enumerate(self.traffic(step)):
            places = {0, 1, 33, 36, 40, size - 33, size - 9, size - 2, size - 1,
                      *random.Random(size).sample(range(size), min(size, 600 if THOROUGH else 4))}
            for place in sorted(place for place in places if 0 <= place < size):
                self.orders.set(direction, place)
                step()
                made += self.orders.get(direction) < 0
                self.disarm()
        assert made >= 15


@pytest.fixture
def cut_sandbox(rig, workdir, backend, make_mount):
    orders = cutter.Orders(workdir / "orders")
    rig.cleanups.append(orders.close)
    cuts = Cuts(orders)
    cuts.disarm()
    program = workdir / "ssh"
    program.write_text(f'#!/bin/sh\nexec {sys.executable} -IS {cutter.__file__} {workdir}/orders '
                       f'{backend.pool_config()["binary"]} "$@"\n')
    program.chmod(0o755)
    sandbox = make_mount(backend, keys={"binary": program}).pool().create("box")
    yield sandbox, cuts
    assert sandbox.errors() == ""


SSH = [("ssh", "writeback", "gnu"), ("ssh", "writeback", "busybox_root")]
deadline = pytest.mark.deadline(3600 if THOROUGH else 300)


@run_on(SSH)
@deadline
@pytest.mark.parametrize("size", [100, 100_000], ids=["inline", "uploaded"])
def test_a_cut_write_lands_exactly_once(cut_sandbox, size):
    sandbox, cuts = cut_sandbox
    rng, written = random.Random(1), []

    def append():
        # If any of it were ever taken for a call, it would leave a file.
        written.append(os.fsencode(f"\ntouch {root}/ran\n") + rng.randbytes(size))
        with open(sandbox.files / "log", "ab") as log:
            log.write(written[-1])
        sandbox.sync()

    root = sandbox.must("pwd").strip()
    cuts.sweep(append)
    assert os.listdir(sandbox.root) == ["log"]
    assert (sandbox.root / "log").read_bytes() == b"".join(written)


@run_on(sample(SSH[1:], SSH[:1]))
@deadline
def test_a_cut_exec_runs_exactly_once(cut_sandbox):
    sandbox, cuts = cut_sandbox
    runs = []

    def run():
        runs.append(f"{len(runs):04}\n")
        assert sandbox.must(f"echo {runs[-1].strip()} | tee -a runs") == runs[-1]

    cuts.sweep(run)
    assert (sandbox.root / "runs").read_text() == "".join(runs)


@run_on(sample(SSH[:1], SSH[1:]))
@deadline
def test_a_cut_read_is_whole(cut_sandbox):
    sandbox, cuts = cut_sandbox
    rng = random.Random(1)

    def read():
        data = rng.randbytes(200_000)
        (sandbox.root / "file").write_bytes(data)
        sandbox.ctl("refresh")
        assert (sandbox.files / "file").read_bytes() == data

    cuts.sweep(read)
