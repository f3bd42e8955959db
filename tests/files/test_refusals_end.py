"""A barrier tells the truth, and a refusal always ends, at the cost of what was refused."""

import os
import subprocess
import sys

import pytest

from emulators.disk import SmallDisk
from emulators.variant import Variant
from harness import tree, wait_for
from harness.recovery import kept_files, refused_changes, refused_folders
from harness.setups import THOROUGH

pytestmark = [pytest.mark.backends("gcp"), pytest.mark.options("cache_timeout=3600"),
              pytest.mark.no_quota]

MIB = 1 << 20
full_disks = pytest.mark.parametrize(
    "variant", [Variant(disk_mib=16), Variant(disk_mib=16, scratch_mib=16)],
    ids=["one-disk", "two-disks"])

STORE_AND_WAIT = """
import mmap, os, sys
fd = os.open(sys.argv[1], os.O_RDWR)
pages = mmap.mmap(fd, 0)
pages[:3] = b"new"
print("stored", flush=True)
sys.stdin.read()
"""


def lock_a_folder_unseen(sandbox):
    sandbox.must("mkdir locked")
    tree(sandbox.files)
    sandbox.remote("chmod 555 locked")


def assert_goes_on_after_discard(sandbox):
    sandbox.ctl("discard")
    sandbox.sh("echo 1 >later")
    assert sandbox.must("cat later") == "1\n"
    sandbox.mount.remount()
    sandbox.sh("echo 2 >>later")
    assert sandbox.must("cat later") == "1\n2\n"


@pytest.mark.both_modes
@pytest.mark.options("retry_timeout=1")
def test_a_barrier_in_an_outage_fails_for_mapped_pages_and_they_land_later(sandbox, emulator):
    sandbox.must("echo old >f")
    with subprocess.Popen([sys.executable, "-c", STORE_AND_WAIT, sandbox.files / "f"],
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE) as mapper:
        assert mapper.stdout.readline() == b"stored\n"
        with emulator.outage():
            assert not sandbox.ask("sync")["ok"]
            assert not sandbox.ask("sync")["ok"]
        wait_for(lambda: sandbox.ask("sync")["ok"], 60, "the sandbox to answer again")
        assert sandbox.remote("cat f") == "new\n"


@full_disks
@pytest.mark.parametrize("refused_first", [False, True], ids=["one-batch", "refused-first"])
def test_fsync_of_a_renamed_folder_fails_for_what_did_not_land_in_it(sandbox, refused_first):
    sandbox.must("mkdir tmp")
    sandbox.guest.disk.fill(leave=MIB)
    data = os.urandom(2 * MIB)
    (sandbox.files / "tmp/data").write_bytes(data)
    if refused_first:
        assert not sandbox.ask("sync")["ok"]
    sandbox.sh("mv tmp final")
    assert sandbox.sh("sync final", check=False).returncode == 1
    assert not sandbox.ask("sync")["ok"]
    assert data in kept_files(sandbox.mount)
    assert not list(sandbox.root.rglob("data"))


def test_fsync_of_a_renamed_file_fails_for_what_did_not_land_in_it(sandbox, emulator):
    sandbox.must("echo old >f")
    tree(sandbox.files)
    sandbox.remote("chmod 444 f")
    fd = os.open(sandbox.files / "f", os.O_WRONLY | os.O_APPEND)
    with emulator.outage():
        os.write(fd, b"more\n")
        (sandbox.files / "f").rename(sandbox.files / "g")
    for call in os.fsync, os.close:
        with pytest.raises(PermissionError):
            call(fd)
    assert sandbox.remote("cat *") == "old\n"
    assert b"more\n" in kept_files(sandbox.mount)


@pytest.fixture
def state_disk(rig):
    disk = SmallDisk(rig.new_directory("state"), 64)
    rig.cleanups.append(disk.close)
    return disk


def refuse_a_large_file(sandbox, state_disk, free):
    """Returns its bytes. An unrelated file is queued behind it."""
    lock_a_folder_unseen(sandbox)
    data = b"".join(b"%15d\n" % number * 4096 for number in range(30 * 16))
    with sandbox.backend.emulator.outage():
        (sandbox.files / "locked/big").write_bytes(data)
        (sandbox.files / "unrelated").write_text("x")
        state_disk.fill(leave=free)
    assert not sandbox.ask("sync")["ok"]
    wait_for((sandbox.root / "unrelated").exists, 30, "the rest to go on")
    return data


@pytest.mark.options("retry_timeout=20")
def test_a_refusal_needs_no_room_for_a_second_copy(make_mount, backend, state_disk):
    sandbox = make_mount(backend, state_dir=state_disk.path).pool().create()
    data = refuse_a_large_file(sandbox, state_disk, 20 * MIB)
    wait_for(lambda: data in kept_files(sandbox.mount), 30, "the refused bytes")
    assert_goes_on_after_discard(sandbox)


@pytest.mark.options("retry_timeout=20")
def test_a_refusal_ends_on_a_full_state_disk(make_mount, backend, state_disk):
    sandbox = make_mount(backend, state_dir=state_disk.path).pool().create()
    refuse_a_large_file(sandbox, state_disk, 0)
    assert "locked/big" in sandbox.errors()
    sandbox.ctl("discard")
    assert sandbox.must("ls locked") == ""
    state_disk.free()
    assert_goes_on_after_discard(sandbox)


@pytest.mark.options("retry_timeout=20")
def test_a_file_too_large_for_either_disk_is_refused(sandbox, workdir):
    if sandbox.sh(f"truncate -s 900T {workdir}/probe", check=False).returncode == 0:
        pytest.skip("this file system holds a file of 900 TiB")
    sandbox.sh("touch f; truncate -s 900T f; echo x >unrelated")
    assert not sandbox.ask("sync")["ok"]
    wait_for((sandbox.root / "unrelated").exists, 30, "the rest to go on")
    assert "./f" in [change["path"] for change in refused_changes(sandbox.mount)]
    assert_goes_on_after_discard(sandbox)


def cost_of_creating(sandbox, folder, contents, lands):
    """Queues all the files before any can be sent."""
    os.listdir(sandbox.files / folder)
    with sandbox.counting() as used:
        with sandbox.backend.emulator.outage():
            for number, data in enumerate(contents):
                with open(sandbox.files / folder / str(number), "xb", 0) as file:
                    file.write(data)
        assert sandbox.ask("sync")["ok"] == lands
    return used


def assert_refusing_costs_about_as_much_as_landing(sandbox, contents, obstruct):
    sandbox.must("mkdir landed refused")
    landing = cost_of_creating(sandbox, "landed", contents, lands=True)
    os.listdir(sandbox.files / "refused")
    obstruct()
    refusing = cost_of_creating(sandbox, "refused", contents, lands=False)
    assert refusing.requests <= 2 * landing.requests + 10
    assert refusing.sent <= 3 * landing.sent + 100_000
    assert refusing.received <= 3 * landing.received + 300 * len(contents)
    assert len(refused_folders(sandbox.mount)) == 1
    kept = {change["path"]: change["file"].read_bytes()
            for change in refused_changes(sandbox.mount)}
    is_all_kept = kept == {f"./refused/{number}": data for number, data in enumerate(contents)}
    assert is_all_kept, f"{len(kept)} of {len(contents)}"


@full_disks
def test_a_copy_into_a_full_sandbox_is_refused_in_a_few_requests(sandbox):
    assert_refusing_costs_about_as_much_as_landing(
        sandbox, [os.urandom(4096) for _ in range(400)], sandbox.guest.disk.fill)
    assert os.listdir(sandbox.files / "refused") == os.listdir(sandbox.root / "refused") == []
    sandbox.guest.disk.free()
    assert_goes_on_after_discard(sandbox)


@pytest.mark.unsanitized
@pytest.mark.parametrize("obstacle,count", [
    pytest.param("chmod 555 refused", 10_000, id="locked"),
    pytest.param("rmdir refused", 10_000 if THOROUGH else 2000, id="gone"),
    pytest.param("cd refused; seq 0 9999 | xargs touch", 10_000 if THOROUGH else 2000, id="taken")])
@pytest.mark.deadline(400)
@pytest.mark.slow
def test_ten_thousand_refusals_at_once(sandbox, obstacle, count):
    assert_refusing_costs_about_as_much_as_landing(
        sandbox, [b"%d" % number for number in range(count)], lambda: sandbox.remote(obstacle))
    assert sandbox.remote("find . -path './refused/*' -size +0") == ""
    assert_goes_on_after_discard(sandbox)
