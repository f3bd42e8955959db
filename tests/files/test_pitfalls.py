"""Things that people have seen go wrong on other network mounts."""

import errno
import os
import tempfile
import time

import pytest

from emulators.server import OUTPUT_CAP, Fault
from harness import fails_with, sh, wait_for
from harness.setups import MAIN, run_on

pytestmark = [pytest.mark.options("cache_timeout=1"), pytest.mark.no_quota]
everywhere = run_on(MAIN)
emulated = run_on([setup for setup in MAIN if setup[0] == "gcp"])

CACHE_EXPIRY = 1.2
ODD_NAMES = ["日本🙂", "it's", "$(touch ran)", "`touch ran`", "a b", " ", "-n", "--", "*", "a\\b", '"',
             "a\nb\n", "\r", "%s", os.fsdecode(b"\xff"), "0" * 255]


@everywhere
def test_an_editor_sees_no_outside_change_after_its_own_save(sandbox):
    sandbox.sh("echo a >f; vim -Nu NONE -i NONE -es -c 'normal ob' -c wq f")
    saved = (sandbox.files / "f").stat().st_mtime_ns
    sandbox.sync()
    time.sleep(CACHE_EXPIRY)
    assert (sandbox.files / "f").stat().st_mtime_ns == saved
    assert (sandbox.files / "f").read_text() == "a\nb\n"


@everywhere
def test_a_programs_own_signals_break_nothing(sandbox):
    sandbox.sh("""python3 - <<'END'
import os, signal
signal.signal(signal.SIGALRM, lambda *_: None)
signal.setitimer(signal.ITIMER_REAL, 0.001, 0.001)
os.symlink("user@host.1:2", ".#f")
with open("f", "w") as file:
    file.write("x")
os.unlink(".#f")
signal.setitimer(signal.ITIMER_REAL, 0)
END""")
    assert sandbox.must("ls -A; cat f") == "f\nx"


@everywhere
def test_a_save_by_rename_with_both_files_open(sandbox):
    (sandbox.files / "f").write_text("old ")
    with open(sandbox.files / "f") as old:
        with open(sandbox.files / ".tmp", "wb", 0) as new:
            new.write(b"new ")
            os.rename(sandbox.files / ".tmp", sandbox.files / "f")
            new.write(b"more")
        assert old.read() + (sandbox.files / "f").read_text() == "old new more"
    assert sandbox.must("ls -A; cat f") == "f\nnew more"


@pytest.mark.backends("gcp")
@pytest.mark.both_modes
@pytest.mark.variant(disk_mib=8)
@pytest.mark.parametrize("room", [0, 200_000])
def test_a_save_to_a_full_disk_keeps_the_old_bytes(sandbox, room):
    sandbox.sh("echo keep >f; sync f")
    sandbox.guest.disk.fill(leave=room)
    done = sandbox.sh("dd if=/dev/urandom of=f bs=64k count=8 conv=fsync", check=False)
    sandbox.guest.disk.free()
    assert done.returncode == 1 and "No space left on device" in done.stderr
    assert sandbox.remote("ls -A; cat f") == "f\nkeep\n"
    sandbox.sh("echo again >f")
    assert sandbox.must("cat f") == "again\n"


@everywhere
@pytest.mark.slow
def test_git_clones_its_read_only_objects(sandbox):
    done = sandbox.sh("""set -e
        git init -q --template= a; seq 9999 >a/f; git -C a add f
        git -C a -c user.name=t -c user.email=t@example.invalid commit -qm first
        git clone -q --template= --no-local a packed; git -C packed fsck
        git clone -q --template= a linked; git -C linked status -s""")
    assert done.stdout + done.stderr == ""
    assert sandbox.must("cat packed/f linked/f | wc -l").strip() == "19998"


@everywhere
def test_rsync_finds_nothing_to_do_after_a_remount(sandbox, workdir):
    sh("seq 999 >f; chmod 751 f; touch -d @1000000000 f", workdir)
    ways = {"plain": "-a", "inplace": "-a --inplace", "delayed": "-aS --delay-updates --delete"}
    for folder, options in ways.items():
        sandbox.sh(f"rsync {options} {workdir}/ {folder}/")
    sandbox.mount.remount()
    for folder in ways:
        assert sandbox.sh(f"rsync -ai {workdir}/ {folder}/").stdout == ""


@everywhere
def test_closing_an_unlinked_file_does_not_bring_it_back(sandbox):
    sandbox.sh("mkdir d; echo x >d/f")
    with open(sandbox.files / "d/f") as reader, open(sandbox.files / "d/f", "ab", 0) as writer:
        sandbox.sh("rm d/f && rmdir d")
        writer.write(b"y\n")
        assert reader.read() == "x\ny\n"
    assert sandbox.must("ls -A") == ""


@everywhere
def test_an_append_lands_at_the_sandboxs_end_of_file(sandbox):
    sandbox.sh("echo 1 >f; echo 2 >>f; sync f")
    sandbox.remote("echo 3 >>f")
    sandbox.sh("echo 4 >>f; sync f")
    assert sandbox.remote("cat f") == "1\n2\n3\n4\n"
    wait_for(lambda: (sandbox.files / "f").read_text() == "1\n2\n3\n4\n", 10)


@pytest.mark.backends("gcp")
@pytest.mark.both_modes
@pytest.mark.options("retry_timeout=2")
def test_a_silent_network_is_an_error_and_not_a_missing_file(sandbox):
    other = sandbox.pool.create("other")
    sandbox.sh("echo x >f; sync f")
    identifier = sandbox.info()["id"].rpartition("/")[2]
    sandbox.faults.add(Fault.STALLED, when=lambda request: identifier in request.path)
    time.sleep(CACHE_EXPIRY)
    with fails_with(errno.EIO):
        (sandbox.files / "first").read_text()
    started = time.monotonic()
    for _ in range(10):
        with fails_with(errno.EIO):
            (sandbox.files / "next").read_text()
    assert time.monotonic() - started < 10, "each call waited out retry_timeout again"
    assert other.must("echo fine") == "fine\n"
    sandbox.faults.clear()
    wait_for(lambda: sandbox.sh("cat f", check=False).stdout == "x\n")


@everywhere
def test_names_are_bytes_and_never_run(sandbox):
    for name in ODD_NAMES:
        (sandbox.files / name).mkdir()
        (sandbox.files / name / "t").write_bytes(os.fsencode(name))
        (sandbox.files / name / "t").rename(sandbox.files / name / name)
        (sandbox.files / name / "link").symlink_to(name)
    sandbox.mount.remount()
    for top in (sandbox.root, sandbox.files):
        assert sorted(os.listdir(top)) == sorted(ODD_NAMES)
        for name in ODD_NAMES:
            assert sorted(os.listdir(top / name)) == sorted([name, "link"])
            assert (top / name / "link").read_bytes() == os.fsencode(name)
    sandbox.sh("find . -mindepth 1 -delete")
    assert sandbox.must("ls -A") == ""


@everywhere
def test_sizes_around_the_command_limit(sandbox):
    for size in (0, 49152, 98303, 98305, 131072, 5_000_000):
        data = os.urandom(size)
        (sandbox.files / "f").write_bytes(data)
        sandbox.sh("sync f")
        assert (sandbox.root / "f").read_bytes() == data, size


@emulated
def test_output_that_is_cut_without_warning_is_fetched_in_pieces(sandbox, emulator):
    emulator.output_cap = OUTPUT_CAP
    sandbox.remote("seq 500000 >f; head -c 1500000 /dev/urandom >g")
    time.sleep(CACHE_EXPIRY)
    for name in "fg":
        assert (sandbox.files / name).read_bytes() == (sandbox.root / name).read_bytes()


@pytest.mark.backends("local")
def test_o_tmpfile_fails_so_that_programs_fall_back(sandbox):
    with pytest.raises(OSError, match="not supported"):
        os.open(sandbox.files, os.O_TMPFILE | os.O_RDWR)
    with tempfile.TemporaryFile(dir=sandbox.files) as file:
        assert file.write(b"text") == 4
    assert sandbox.must("ls -A") == ""
