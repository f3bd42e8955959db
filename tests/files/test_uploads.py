"""Compression, and the upload of the next batch beside a commit."""

import base64
import random

import pytest

from emulators.variant import Variant
from harness import tree, wait_for

pytestmark = [pytest.mark.no_quota, pytest.mark.options("cache_timeout=600")]
FILE_BYTES = 100_000


def fill(folder, count, seed):
    """Text that shrinks to three quarters. Returns that size."""
    folder.mkdir()
    rng = random.Random(seed)
    for number in range(count):
        (folder / f"f{number}").write_bytes(base64.encodebytes(rng.randbytes(FILE_BYTES)))
    return count * FILE_BYTES


@pytest.mark.parametrize("backend_name, variant, program", [
    ("e2b", Variant(), "zstd"), ("e2b", Variant(broken=("zstd",)), "gzip"),
    ("gcp", Variant(busybox=True), "gzip")], ids=["zstd", "broken-zstd", "busybox"])
def test_data_travels_in_the_best_format_that_works(sandbox, workdir, program):
    calls = sandbox.guest.workspace.parent / "calls"
    sandbox.guest.write_file(calls, b"")
    sandbox.guest.replace_program(program, f'echo "$1" >>{calls}; exec "$real" "$@"')
    (workdir / "text").write_bytes(b"".join(b"line %d\n" % number for number in range(300_000)))
    with sandbox.counting() as used:
        sandbox.sh(f"cp {workdir}/text .")
        sandbox.sync()
    assert used.sent < 1_500_000 and "-d" in calls.read_text().split()
    sandbox.mount.remount()
    with sandbox.counting() as used:
        same = (sandbox.files / "text").read_bytes() == (workdir / "text").read_bytes()
    assert same and used.received < 1_500_000


@pytest.mark.backends("gcp")
@pytest.mark.parametrize("variant, growth",
                         [(Variant(), 5 / 4), (Variant(broken=("basenc",)), 4 / 3)],
                         ids=["z85", "broken-basenc"])
def test_pieces_travel_as_the_densest_text_that_works(sandbox, emulator, growth):
    sandbox.sh("ls")
    for size in range(1_000_000, 1_000_004):
        data = random.Random(size).randbytes(size)
        emulator.reset_log()
        (sandbox.files / f"f{size}").write_bytes(data)
        sandbox.sync()
        assert (sandbox.root / f"f{size}").read_bytes() == data
        sent = sum(request.request_bytes for request in emulator.requests()) * 3 / 4
        assert growth * size < sent < (growth + 0.08) * size


@pytest.mark.backends("gcp")
def test_a_gzip_that_stops_after_one_member_is_noticed(sandbox, workdir):
    once = sandbox.guest.workspace.parent / "once"
    sandbox.guest.write_file(once, b"x")
    sandbox.guest.replace_program("gzip", f"""
        [ "$1" = -d ] && [ -s {once} ] && : >{once} || exec "$real" "$@"
        "$real" -d | {{ head -c 100000; head -c 100000 >/dev/null; cat; }}""")
    fill(workdir / "tree", 20, 1)
    sandbox.sh(f"cat {workdir}/tree/* >all")
    sandbox.sync()
    assert once.read_text() == "" and sandbox.errors() == ""
    sandbox.sh(f"cat {workdir}/tree/* | cmp - {sandbox.root}/all")


@pytest.mark.backends("gcp")
@pytest.mark.parametrize("then", ["true", "rm next/f0 && mv next/f1 next/moved"])
def test_the_next_batch_is_uploaded_during_a_commit(sandbox, emulator, workdir, then):
    """The first batch waits in its upload while the next gathers, and then in its commit."""
    size = fill(workdir / "first", 3, 1) + fill(workdir / "next", 30, 2)
    release = sandbox.guest.workspace.parent / "release"
    sandbox.guest.replace_program(
        "tar", f'until [ -e {release} ]; do sleep 0.05; done; exec "$real" "$@"')
    sandbox.sh("ls")
    with sandbox.counting() as used:
        with emulator.holding("exec") as held:
            sandbox.sh(f"cp -a {workdir}/first .")
            assert held.wait(30)
            sandbox.sh(f"cp -a {workdir}/next .")
        before = sandbox.pool.traffic().sent
        wait_for(lambda: sandbox.pool.traffic().sent > before + 2_000_000)
        assert not (sandbox.root / "next").exists()
        sandbox.sh(then)
        release.touch()
        sandbox.sync()
    assert sandbox.remote_tree() == tree(sandbox.files) and sandbox.errors() == ""
    assert tree(sandbox.root / "first") == tree(workdir / "first")
    assert (sandbox.root / "next/f2").read_bytes() == (workdir / "next/f2").read_bytes()
    if then == "true":
        assert used.sent < 2.2 * size, "base64 twice makes 1.78 bytes of each"
    sandbox.must("true")
    assert not list(sandbox.guest.tmp.glob("*/u.*"))
