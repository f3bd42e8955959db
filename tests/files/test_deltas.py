"""Large files of which little has changed, copies within a sandbox, and holes."""

import errno
import os
import random
import shutil

import pytest

from emulators.variant import Variant
from harness.tools import fails_with

pytestmark = [pytest.mark.backends("gcp"), pytest.mark.options("cache_timeout=600"),
              pytest.mark.no_quota]

MIB = 1 << 20
GIB = 1 << 30


def plant(sandbox, name="big", size=4 * MIB):
    data = random.Random(name).randbytes(size)
    sandbox.remote(f"true >{name}")
    (sandbox.root / name).write_bytes(data)
    sandbox.ctl("refresh")
    return data


def send(sandbox, workdir, data, command):
    """Returns the traffic of a command that puts the file $new in the place of `big`."""
    (workdir / "big").write_bytes(data)
    os.utime(workdir / "big", (1, 1))
    with sandbox.counting() as used:
        sandbox.sh(command, {"new": workdir / "big"})
        sandbox.sync()
    assert (sandbox.root / "big").read_bytes() == data
    return used


def test_rsync_of_32_mib_with_a_line_inserted(sandbox, workdir):
    old = plant(sandbox, size=32 * MIB)
    used = send(sandbox, workdir, old[:MIB] + b"a line\n" + old[MIB:], 'rsync "$new" big')
    assert used.requests <= 20 and used.sent < 2 * MIB
    assert sandbox.remote("ls -A; find $TMPDIR -size +100k") == "big\n"


EDITS = {
    "start": lambda old: b"x" + old,
    "end": lambda old: old + b"x",
    "cut": lambda old: old[:12345] + old[300_000:-7],
    "swap": lambda old: old[2 * MIB + 1:] + old[:2 * MIB + 1],
    "zeros": lambda old: old[:MIB] + bytes(20_000) + old[MIB:],
    "scattered": lambda old: b"!".join(old[at:at + 500_000] for at in range(0, len(old), 500_000)),
}
WAYS = {
    "rewrite": 'cat "$new" >big',
    "rename": 'cp "$new" tmp123 && sync tmp123 && mv tmp123 big',
    "backup": 'mv big big~ && cp "$new" big && sync big && rm big~',
}


@pytest.mark.parametrize("edit, way", zip(EDITS, [*WAYS] * 2))
@pytest.mark.backends("gcp", "e2b", "ssh")
def test_only_what_differs_travels(sandbox, workdir, edit, way):
    used = send(sandbox, workdir, EDITS[edit](plant(sandbox)), WAYS[way])
    assert used.sent < MIB / 2


def test_a_rewrite_from_a_delta_keeps_the_inode(sandbox, workdir):
    old = plant(sandbox)
    sandbox.remote("ln big other")
    send(sandbox, workdir, b"x" + old, WAYS["rewrite"])
    assert (sandbox.root / "other").read_bytes() == b"x" + old


@pytest.mark.parametrize("variant", [Variant(), Variant(missing=("split",))],
                         ids=["unlike", "no-split"])
def test_a_file_goes_whole_if_it_must(sandbox, workdir, variant):
    old = plant(sandbox, size=2 * MIB)
    new = b"x" + old if variant.missing else os.urandom(2 * MIB)
    assert send(sandbox, workdir, new, WAYS["rewrite"]).sent > 2 * MIB


@pytest.mark.parametrize("program, script", [
    ("md5sum", '"$real" "$@" && [ $# -gt 1 ] && printf theirs | dd of="$DFS_GUEST/workspace/big" '
               'bs=1 seek=99999 conv=notrunc; true'),
    ("cksum", '"$real" "$@" | sed "s/^[0-9]*/4294967295/"'),
    ("cksum", "echo 1 0 x; echo 1 99999999999 y; yes | head -n 500"),
], ids=["basis-changes", "wrong-sums", "garbage"])
def test_sums_that_do_not_hold_cost_only_time(sandbox, workdir, program, script):
    old = plant(sandbox, size=2 * MIB)
    sandbox.guest.replace_program(program, script)
    assert send(sandbox, workdir, b"x" + old, WAYS["rename"]).sent > 2 * MIB
    assert sandbox.errors() == ""


def copy_range(source, target, flags=os.O_TRUNC):
    """As cp does since coreutils 9."""
    with open(source, "rb") as reader:
        fd = os.open(target, os.O_WRONLY | os.O_CREAT | flags, 0o444)
        try:
            while os.copy_file_range(reader.fileno(), fd, GIB):
                pass
        finally:
            os.close(fd)


@pytest.mark.both_modes
@pytest.mark.backends("gcp", "local", "ssh")
@pytest.mark.parametrize("exists", [False, True], ids=["new", "over"])
def test_a_copy_within_a_sandbox_moves_no_data(sandbox, exists):
    data = plant(sandbox, size=32 * MIB)
    if exists:
        sandbox.remote(f"head -c {40 * MIB} /dev/zero >copy && ln copy link")
    sandbox.ctl("refresh")
    with sandbox.counting() as used:
        copy_range(sandbox.files / "big", sandbox.files / "copy")
        sandbox.sync()
    assert used.requests <= 4 and used.sent + used.received < 100_000
    assert (sandbox.root / ("link" if exists else "copy")).read_bytes() == data
    assert (sandbox.files / "copy").stat().st_size == len(data)
    assert (sandbox.files / "copy").read_bytes() == data


def test_a_copy_sees_pending_writes_and_takes_later_ones(sandbox):
    data = os.urandom(MIB)
    (sandbox.files / "a").write_bytes(data)
    with open(sandbox.files / "a", "rb") as source, open(sandbox.files / "b", "wb", 0) as target:
        target.write(b"head")
        assert os.copy_file_range(source.fileno(), target.fileno(), GIB, 10) == MIB - 10
        target.write(b"tail")
        os.fchmod(target.fileno(), 0o600)
    sandbox.sync()
    assert (sandbox.root / "b").read_bytes() == b"head" + data[10:] + b"tail"
    assert (sandbox.files / "b").read_bytes() == b"head" + data[10:] + b"tail"


def test_a_copy_never_writes_into_someone_elses_file(sandbox):
    plant(sandbox, size=MIB)
    target = open(sandbox.files / "b", "wb", 0)
    os.fsync(target.fileno())
    sandbox.remote("echo theirs >new && mv new b")
    with fails_with(errno.ESTALE), open(sandbox.files / "big", "rb") as source, target:
        os.copy_file_range(source.fileno(), target.fileno(), GIB)
        os.fsync(target.fileno())
    assert (sandbox.root / "b").read_text() == "theirs\n"
    sandbox.ctl("discard")


def test_a_copy_whose_reply_is_lost_runs_once(sandbox, emulator):
    data = plant(sandbox, size=MIB)
    sandbox.guest.replace_program(
        "dd", 'case $1 in of=*) echo >>"$HOME/runs";; esac; exec "$real" "$@"')
    lost = []

    def lose_first(command, stdout):
        if b"dfs_copy" in os.fsencode(command) and not lost:
            lost.append(stdout)
            return b""
        return stdout

    emulator.rewrite_stdout = lose_first
    copy_range(sandbox.files / "big", sandbox.files / "copy")
    sandbox.sync()
    assert lost and sandbox.remote('cat "$HOME/runs"') == "\n"
    assert (sandbox.root / "copy").read_bytes() == data


@pytest.mark.variant(disk_mib=8)
def test_a_copy_with_no_room_leaves_the_old_bytes(sandbox):
    plant(sandbox, size=5 * MIB)
    sandbox.remote("echo old >copy")
    copy_range(sandbox.files / "big", sandbox.files / "copy")
    with fails_with(errno.ENOSPC, errno.EIO):
        sandbox.sync()
    assert (sandbox.root / "copy").read_text() == "old\n"
    sandbox.ctl("discard")


def data_ranges(path):
    ranges, at = [], 0
    with open(path, "rb") as file:
        while True:
            try:
                start = os.lseek(file.fileno(), at, os.SEEK_DATA)
            except OSError as error:
                assert error.errno == errno.ENXIO
                return ranges
            at = os.lseek(file.fileno(), start, os.SEEK_HOLE)
            ranges.append((start, at))


SPARSE = """truncate -s 1G sparse
for at in 0 300; do yes | dd of=sparse bs=1M seek=$at count=1 iflag=fullblock conv=notrunc; done"""


@pytest.mark.backends("gcp", "local")
@pytest.mark.parametrize("maker", ["remote", "sh"])
def test_holes_show_and_survive_copies(sandbox, workdir, maker):
    getattr(sandbox, maker)(SPARSE)
    ranges = [(0, MIB), (300 * MIB, 301 * MIB)]
    assert (sandbox.files / "sparse").stat().st_blocks * 512 < 3 * MIB
    assert data_ranges(sandbox.files / "sparse") == ranges
    with sandbox.counting() as used:
        sandbox.sh(f"cp sparse copy && cp sparse {workdir}")
        sandbox.sync()
    assert used.requests < 50
    for copy in (sandbox.root / "copy", workdir / "sparse"):
        assert data_ranges(copy) == ranges and copy.stat().st_size == GIB
        with open(copy, "rb") as file:
            assert os.pread(file.fileno(), 4, 300 * MIB) == b"y\ny\n"


def test_a_write_into_a_hole_is_data_at_once(sandbox):
    sandbox.remote(SPARSE)
    with open(sandbox.files / "sparse", "r+b", 0) as file:
        assert os.lseek(file.fileno(), MIB, os.SEEK_DATA) == 300 * MIB
        os.pwrite(file.fileno(), b"x", 100 * MIB)
        assert os.lseek(file.fileno(), MIB, os.SEEK_DATA) == 100 * MIB


@pytest.mark.variant(busybox=True)
def test_holes_that_cannot_be_found_count_as_data(sandbox, workdir):
    sandbox.remote("truncate -s 2M sparse && echo end >>sparse")
    assert data_ranges(sandbox.files / "sparse") == [(0, 2 * MIB + 4)]
    copy_range(sandbox.files / "sparse", sandbox.files / "copy")
    shutil.copy(sandbox.files / "copy", workdir)
    assert (workdir / "copy").read_bytes() == bytes(2 * MIB) + b"end\n"
