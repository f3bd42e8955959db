"""Odd sandboxes. Those with only BusyBox, or no gzip and tar, are in harness/setups.py."""

import errno
import os
import shutil
import time

import pytest

from emulators import launcher
from emulators.disk import remove_tree
from emulators.guest import Guest
from emulators.variant import SYSTEM_PATH, Variant
from harness import fails_with, make_source_tree, sh, tree, wait_for

pytestmark = [pytest.mark.both_modes, pytest.mark.no_quota]
gcp_only = pytest.mark.backends("gcp")

GIB = 1 << 30


def round_trip(sandbox, workdir):
    source = make_source_tree(workdir / "source", files=5, folders=2)
    (source / "blob").write_bytes(os.urandom(300_000))
    sandbox.sh(f"cp -a {source} in")
    assert sandbox.must("cp -r in out; echo done").endswith("done\n")
    assert tree(sandbox.files / "out") == tree(sandbox.root / "in") == tree(source)


@pytest.mark.parametrize("program", ["base64", "find"])
def test_a_missing_program_is_named(make_backend, make_mount, backend_name, program):
    mount = make_mount(make_backend(backend_name, Variant(missing=(program,))))
    sandbox = mount.pool().sandbox("box")
    sandbox.path.mkdir()
    with fails_with(errno.EIO, errno.ENOTSUP):
        os.listdir(sandbox.files)
    assert program in sandbox.errors()
    sandbox.delete()


def ahead_on_path(directory, program, script):
    """The pool's key that puts a shell script in the place of a program, which is $real."""
    real = shutil.which(program, path=SYSTEM_PATH)
    (directory / program).write_text(f"#!/bin/sh\nreal={real}\n{script}\n")
    (directory / program).chmod(0o755)
    return {"env.PATH": f"{directory}:{SYSTEM_PATH}"}


def without_option(option):
    return (f'for word; do case $word in {option}*) echo "illegal option" >&2; exit 1;; esac; done'
            '\nexec $real "$@"')


@pytest.mark.parametrize("mode", ["writeback"])
@pytest.mark.parametrize("backend_name, program, script, name", [
    ("local", "stat", without_option("-c"), "stat with -c"),
    ("gcp", "stat", without_option("-c"), "stat with -c"),
    ("local", "stat", 'exec $real "$1" "$(echo "$2" | sed s/%y/?/)" "$3"', "stat with -c"),
    ("local", "find", without_option("-maxdepth"), "find with -maxdepth"),
    ("gcp", "base64", without_option("-w"), "base64 with -w"),
], ids=["local-stat", "gcp-stat", "local-stat_format", "local-find", "gcp-base64"])
def test_a_program_with_other_options_is_named(make_mount, backend, workdir, program, script, name):
    keys = {} if backend.emulator else ahead_on_path(workdir, program, script)
    if backend.emulator:
        backend.emulator.add_sandbox("box")
        backend.emulator.find_guest("box").replace_program(program, script)
    sandbox = make_mount(backend, keys=keys).pool().sandbox("box")
    sandbox.path.mkdir(exist_ok=True)
    reply = sandbox.ask("exec echo hi")
    assert not reply["ok"] and f"lacks these programs: {name}" in reply["message"]


@pytest.mark.backends("local")
@pytest.mark.parametrize("mode", ["writeback"])
def test_the_find_of_toybox(make_mount, backend, workdir):
    """It takes -printf and -newerct, and fails only at some of our formats."""
    keys = ahead_on_path(workdir, "find", 'exec toybox find "$@"')
    sandbox = make_mount(backend, keys=keys).pool().create("box")
    assert sandbox.must("find --version; ln -s target link").startswith("toybox")
    assert os.readlink(sandbox.files / "link") == "target"
    round_trip(sandbox, workdir)


@pytest.mark.variant(noisy=True)
def test_a_noisy_start_up_file(sandbox, workdir):
    round_trip(sandbox, workdir)


@gcp_only
@pytest.mark.options("cache_timeout=0.2")
@pytest.mark.parametrize("variant", [Variant(clock_skew=-90000), Variant(clock_skew=90000),
                                     Variant(clock_skew=-90000, busybox=True)],
                         ids=["behind", "ahead", "behind-busybox"])
def test_a_skewed_clock(sandbox, workdir, variant):
    assert abs(int(sandbox.must("date +%s")) - variant.clock_skew - time.time()) < 600
    round_trip(sandbox, workdir)
    for text in ("aa", "bb"):
        sandbox.remote(f"printf {text} >in/blob")
        wait_for(lambda: (sandbox.files / "in/blob").read_bytes() == text.encode(), 10)
    sandbox.sh("printf X | dd of=in/blob conv=notrunc,fsync")
    assert sandbox.remote("cat in/blob") == "Xb"


def test_a_sparse_file_past_4_gib(sandbox):
    sandbox.must(f"truncate -s {5 * GIB} theirs; printf end >>theirs")
    with sandbox.counting() as used:
        with open(sandbox.files / "theirs", "r+b", 0) as file:
            assert os.pread(file.fileno(), 9, 5 * GIB - 1) == b"\0end"
            os.pwrite(file.fileno(), b"mid", 4 * GIB + 1)
        with open(sandbox.files / "ours", "wb", 0) as file:
            os.pwrite(file.fileno(), b"end", 5 * GIB)
        sandbox.sync()
    assert used.requests < 20
    assert sandbox.remote(f"tail -c 4 ours; tail -c +{4 * GIB + 1} theirs | head -c 5") == (
        "\0end\0mid\0")
    for name in ("ours", "theirs"):
        info = (sandbox.root / name).stat()
        assert info.st_size == 5 * GIB + 3 and info.st_blocks < 20000


@gcp_only
def test_scratch_space_that_is_wiped(sandbox, workdir):
    sandbox.sh("echo 1 >log; sync log")
    sandbox.guest.wipe_scratch()
    sandbox.sh("echo 2 >>log; sync log")
    sandbox.guest.wipe_scratch()
    assert sandbox.must("echo 3 >>log; cat log") == "1\n2\n3\n"
    sandbox.guest.wipe_scratch()
    round_trip(sandbox, workdir)


@gcp_only
def test_scratch_space_that_is_wiped_during_an_upload(sandbox):
    def wipe_once(request):
        seen.append(request)
        if len(seen) == 8:
            guest.wipe_scratch()

    seen, guest, data = [], sandbox.guest, os.urandom(2_000_000)
    sandbox.faults.add("refused", "exec", when=wipe_once)
    (sandbox.files / "f").write_bytes(data)
    sandbox.sync()
    assert len(seen) > 8 and (sandbox.root / "f").read_bytes() == data


@gcp_only
def test_a_lost_reply_with_wiped_records_runs_nothing_twice(sandbox, emulator):
    def wipe_after_the_run(command, stdout):
        if (guest.workspace / "count").exists():
            emulator.rewrite_stdout = None
            guest.wipe_scratch()
            return b""
        return stdout

    guest = sandbox.guest
    sandbox.must("true")
    emulator.rewrite_stdout = wipe_after_the_run
    reply = sandbox.ask("exec echo ran >>count")
    assert not reply["ok"] and "unknown" in reply["message"]
    assert sandbox.must("cat count") == "ran\n"


@gcp_only
@pytest.mark.variant(scratch_mib=4)
def test_scratch_space_that_is_full(sandbox):
    sandbox.sh("echo keep >f; sync f")
    sandbox.guest.scratch_disk.fill()
    sandbox.ctl("refresh")
    assert (sandbox.files / "f").read_text() == "keep\n"
    done = sandbox.sh("dd if=/dev/urandom of=f bs=64k count=8 conv=fsync", check=False)
    assert done.returncode == 1 and "No space left on device" in done.stderr
    assert sandbox.remote("cat f") == "keep\n"
    sandbox.guest.scratch_disk.free()
    sandbox.sh("echo again >f")
    assert sandbox.must("cat f") == "again\n"


@gcp_only
@pytest.mark.parametrize("mode", ["writeback"])
def test_a_scratch_directory_that_is_not_ours_alone_is_not_used(emulator, pool, rig, workdir):
    name = f".differently~v1.{launcher.UID}"
    if not os.path.lexists(f"/tmp/{name}"):
        rig.cleanups.append(lambda: remove_tree(f"/tmp/{name}"))

    def use(box, prepare):
        emulator.add_sandbox(box)
        scratch = emulator.find_guest(box).tmp / name
        prepare(scratch)
        scratch.chmod(0o777)
        pool.ctl("refresh")
        sandbox, data = pool.sandbox(box), os.urandom(300_000)
        (sandbox.files / "f").write_bytes(data)
        assert sandbox.must("wc -c <f").strip() == str(len(data))
        return scratch

    assert os.listdir(use("link", lambda path: path.symlink_to(workdir))) == []
    opened = use("opened", lambda path: (path.mkdir(), Guest.own(path)))
    assert os.listdir(opened) and opened.stat().st_mode & 0o777 == 0o700
    if launcher.UID != os.geteuid():  # Only root can be someone else.
        assert os.listdir(use("foreign", os.mkdir)) == []


@gcp_only
def test_scratch_files_are_cleaned_up(sandbox):
    for _ in range(3):
        sandbox.sh("head -c 1000000 /dev/urandom >f; sync f")
    sandbox.must("true")
    assert int(sh(f"du -sk {sandbox.guest.tmp}").stdout.split()[0]) < 300


@pytest.mark.parametrize("root", ["/", "/usr/include"])
@gcp_only
def test_a_pool_with_another_root(make_mount, backend, root):
    sandbox = make_mount(backend, keys={"root": root}).pool().create()
    header = os.path.relpath("/usr/include/stdio.h", root)
    assert (sandbox.files / header).read_bytes() == open("/usr/include/stdio.h", "rb").read()
    assert sandbox.must("pwd") == f"{root}\n"
    with fails_with(errno.EACCES):
        (sandbox.files / "not-ours").touch()
