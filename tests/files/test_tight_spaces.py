"""Writes where room is short, scratch files vanish, or dd drops output."""

import os
import threading

import pytest

from emulators.variant import OLD_UUTILS_DD, Variant
from harness import wait_for
from harness.recovery import kept_files, refused_changes

pytestmark = [pytest.mark.backends("gcp"), pytest.mark.options("cache_timeout=3600"),
              pytest.mark.no_quota]

MIB = 1 << 20


def plant(sandbox, data):
    sandbox.guest.write_file(sandbox.root / "f", data)
    sandbox.ctl("refresh")


def take_all_room_before_each_write(sandbox):
    """Stands in for a job that fills the disk, and always wins the race for free blocks."""
    for program in "dd", "tar":
        sandbox.guest.replace_program(
            program, 'cat /dev/zero >>"$HOME/filler" 2>/dev/null; exec "$real" "$@"')


@pytest.mark.variant(disk_mib=12, scratch_mib=16)
@pytest.mark.parametrize("old_size, new_size, lands", [
    (3 * MIB, 3 * MIB, True), (3 * MIB, MIB, True), (MIB, 3 * MIB, False)],
    ids=["same", "shorter", "longer"])
def test_a_rewrite_while_a_job_keeps_the_disk_full_leaves_one_version(
        sandbox, old_size, new_size, lands):
    old, new = b"o" * old_size, b"n" * new_size
    plant(sandbox, old)
    take_all_room_before_each_write(sandbox)
    (sandbox.files / "f").write_bytes(new)
    assert sandbox.ask("sync")["ok"] == lands
    is_whole = (sandbox.root / "f").read_bytes() == (new if lands else old)
    assert is_whole and (lands or new in kept_files(sandbox.mount))


@pytest.mark.variant(disk_mib=12, scratch_mib=16)
def test_small_rewrites_in_one_batch_do_not_give_away_their_room(sandbox, emulator):
    sandbox.must("for f in a b c d; do yes old | head -c 9000 >$f; done")
    sandbox.sh("ls -l")
    sandbox.guest.replace_program("tar", 'cat >/dev/null; : >a; cat /dev/zero >>"$HOME/filler"')
    with emulator.outage():
        sandbox.sh("for f in a b c d; do yes new | head -c 9000 >$f; done")
    sandbox.sync()
    assert sandbox.remote("cat a b c d") == "new\n" * 9000


@pytest.mark.variant(disk_mib=12, scratch_mib=16)
@pytest.mark.parametrize("start, change", [
    ("yes | head -c 99999 >f", "dd if=/dev/zero of=f bs=200000 count=1 conv=notrunc"),
    ("echo old >f; truncate -s 200000 f", "head -c 200000 /dev/zero >f")],
    ids=["growing-patch", "over-holes"])
def test_other_writes_that_need_blocks_reserve_them_too(sandbox, start, change):
    sandbox.must(start)
    old = (sandbox.root / "f").read_bytes()
    take_all_room_before_each_write(sandbox)
    sandbox.sh(change)
    assert not sandbox.ask("sync")["ok"]
    assert (sandbox.root / "f").read_bytes() == old


@pytest.mark.parametrize("variant", [Variant(scratch_mib=2), Variant(scratch_mib=2, busybox=True)],
                         ids=["gnu", "busybox"])
def test_writes_larger_than_the_scratch_space_arrive(sandbox):
    sandbox.must("mkdir \"it's\"")
    file, expected = "it's/f", b""
    for mode, data in ("wb", b"a" * 3 * MIB), ("ab", b"b" * 3 * MIB), ("wb", os.urandom(3 * MIB)):
        with open(sandbox.files / file, mode) as stream:
            stream.write(data)
        expected = expected + data if mode == "ab" else data
        sandbox.sync()
        is_whole = (sandbox.root / file).read_bytes() == expected
        assert is_whole
    assert sandbox.must("find . ! -type d; find $TMPDIR -type l") == f"./{file}\n"


@pytest.mark.variant(scratch_mib=2)
def test_what_a_crash_left_beside_a_file_is_removed_later(sandbox, mount):
    stalled = sandbox.guest.home / "stalled"
    sandbox.must("true")
    sandbox.guest.replace_program("chmod", f": >{stalled}; sleep 600")
    (sandbox.files / "f").write_bytes(b"a" * 3 * MIB)
    wait_for(stalled.exists)
    mount.kill()
    sandbox.guest.kill_processes()
    sandbox.guest.replace_program("chmod", None)
    [link] = sandbox.guest.tmp.glob("*/v.*")
    sandbox.guest.write_file(link / f".differently~{link.name}.0", b"a piece")
    os.utime(link, (0, 0), follow_symlinks=False)
    mount.start()
    assert sandbox.must("ls -A; wc -c <f").split() == ["f", str(3 * MIB)]


@pytest.mark.parametrize("change, expected", [
    ("echo 2 >>f", "1\n2\n"), ("echo 2 >f", "2\n"),
    ("rm f; yes | head -c 300000 >f", "y\n" * 150000)],
    ids=["append", "rewrite", "large-create"])
def test_a_cleaner_that_strikes_within_a_batch_refuses_nothing(sandbox, change, expected):
    sandbox.sh("echo 1 >f; sync f")
    sandbox.guest.replace_program("dd", 'find "$TMPDIR" -mindepth 1 -delete; exec "$real" "$@"')
    sandbox.sh(f"{change}; sync f")
    is_whole = (sandbox.root / "f").read_text() == expected
    assert is_whole


def test_a_cleaner_that_takes_several_sessions_in_a_row_refuses_nothing(sandbox):
    sandbox.sh("echo 1 >f; sync f")
    sandbox.guest.replace_program("mv", """
        echo >>"$HOME/runs"
        [ $(wc -l <"$HOME/runs") -gt 4 ] || find "$TMPDIR" -mindepth 1 -delete
        exec "$real" "$@" """)
    sandbox.sh("echo 2 >>f; sync f")
    assert sandbox.remote("cat f") == "1\n2\n"


def test_appends_land_while_a_job_empties_tmp(sandbox):
    def clean():
        while not done.wait(0.2):
            sandbox.guest.run(["find", str(sandbox.guest.tmp), "-mindepth", "1", "-delete"])

    done, cleaner = threading.Event(), threading.Thread(target=clean)
    sandbox.sh("echo 0 >log; sync log")
    cleaner.start()
    try:
        sandbox.sh("for n in $(seq 300); do echo $n >>log; sleep 0.005; done")
    finally:
        done.set()
        cleaner.join()
    sandbox.sync()
    assert (sandbox.root / "log").read_text().split() == [str(n) for n in range(301)]


ALWAYS_DROPS = """for word; do
  shift
  case $word in count=????*) word=count=$((${word#count=} - 100)) ;; esac
  set -- "$@" "$word"
done
exec "$real" "$@" """
WRITES = {"append": "seq 9000 >>f", "rewrite": "seq 9000 >f", "patch": "seq 9000 1<>f",
          "create": "seq 9000 >g", "group": "for f in a b c d e; do seq 9000 >$f; done"}


def test_a_dd_that_needs_fullblock_gets_it(sandbox):
    sandbox.must("echo old >f")
    sandbox.guest.replace_program("dd", OLD_UUTILS_DD)
    lines = "".join(f"{n}\n" for n in range(1, 9001))
    for write in "rewrite", "append", "group":
        sandbox.sh(f"{WRITES[write]}; sync .")
    is_whole = sandbox.remote("cat a b c d e f") == 7 * lines
    assert is_whole


def test_a_delta_is_found_with_a_dd_that_needs_fullblock(sandbox):
    data = os.urandom(2 * MIB)
    plant(sandbox, data)
    sandbox.guest.replace_program("dd", OLD_UUTILS_DD)
    with sandbox.counting() as used:
        (sandbox.files / "f").write_bytes(b"x" + data)
        sandbox.sync()
    is_whole = (sandbox.root / "f").read_bytes() == b"x" + data
    assert is_whole and used.sent < MIB / 4


@pytest.mark.parametrize("write", WRITES)
def test_a_dd_that_writes_too_little_is_named(sandbox, write):
    sandbox.must("echo old >f")
    sandbox.guest.replace_program("dd", ALWAYS_DROPS)
    sandbox.sh(WRITES[write])
    assert not sandbox.ask("sync")["ok"]
    assert "dd wrote fewer bytes" in sandbox.errors() and refused_changes(sandbox.mount)
