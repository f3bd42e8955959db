"""A sandbox whose tools lie gets a quick error, in bounded memory, and harms nothing else."""

import base64
import errno
import hashlib
import os
import re
import zlib

import pytest

from harness.tools import fails_with

pytestmark = pytest.mark.backends("gcp")

MEMORY_MIB = 400


def record(path, kind="f", size="1", target=""):
    return rf"E {kind} 644 {size} 8 1 7 1 0 0 1.0 1.0 {path}\0{target}\0"


def forge_listings(sandbox, script):
    """From now on, `script` answers whenever find is asked for a directory's entries."""
    os.listdir(sandbox.files)
    sandbox.guest.replace_program("find", f"""
case "$*" in
  *'-mindepth 1 -maxdepth 1 -printf'*) {script} ;;
  *) exec "$real" "$@" ;;
esac
""")
    sandbox.ctl("refresh")


def forge_replies(emulator, forge):
    """`forge` gets the mark that a framed reply must carry, and returns the whole output."""
    def rewrite(command, stdout):
        mark = re.search(r"dfs_mark=(\w+)", os.fsdecode(command))
        return forge(mark[1]) if mark else stdout

    emulator.rewrite_stdout = rewrite


def framed(mark, data):
    text = base64.b64encode(data)
    header = f"\n{mark} text {len(text)} {hashlib.md5(text).hexdigest()} 1\n"
    return header.encode() + text + b"\n"


def assert_refused(sandbox, words):
    with sandbox.counting() as used, fails_with(errno.EIO):
        os.listdir(sandbox.files)
    assert used.requests <= 12
    assert words in sandbox.errors()


LISTINGS = {
    "dot-dot": (record("./..", "d"), "impossible name"),
    "dot": (record("./.", "d"), "impossible name"),
    "empty name": (record("./"), "impossible name"),
    "long name": (record("./" + "n" * 256), "impossible name"),
    "slash in a name": (record("./a/b"), "outside the directory"),
    "way out": (record("./../../ctl"), "outside the directory"),
    "absolute": (record("/etc/passwd"), "outside the directory"),
    "its own child": (record(".", "d"), "in no directory"),
    "duplicate": (record("./a") + record("./a", "d"), "same name twice"),
    "absurd size": (record("./a", size=2 ** 63), "impossible value"),
    "negative size": (record("./a", size=-1), "impossible value"),
    "unknown type": (record("./a", "?"), "impossible value"),
    "long target": (record("./a", "l", target="t" * 5000), "target is too long"),
    "garbage": (r"hello\0", "no record"),
}


@pytest.mark.parametrize("case", LISTINGS)
def test_a_forged_listing_is_refused(sandbox, case):
    text, words = LISTINGS[case]
    (sandbox.files / "real").write_text("kept")
    sandbox.sync()
    forge_listings(sandbox, f"printf '{text}'")
    assert_refused(sandbox, words)

    sandbox.guest.replace_program("find", None)
    assert os.listdir(sandbox.files) == ["real"]
    assert (sandbox.files / "real").read_text() == "kept"


def test_a_killed_find_is_no_empty_directory(sandbox):
    forge_listings(sandbox, "kill -9 $$")
    assert_refused(sandbox, "incomplete listing")


def test_endless_depth_ends_at_the_limit_on_paths(sandbox):
    name = "d" * 250
    sandbox.must(f"for i in $(seq 50); do mkdir {name} && cd {name}; done")
    fd = os.open(sandbox.files, os.O_RDONLY)
    try:
        with fails_with(errno.ENAMETOOLONG):
            for _ in range(50):
                assert os.listdir(fd) == [name]
                parent, fd = fd, os.open(name, os.O_RDONLY, dir_fd=fd)
                os.close(parent)
    finally:
        os.close(fd)
        sandbox.must(f"rm -r {name}")


@pytest.mark.unsanitized
def test_a_directory_past_the_limit(sandbox):
    forge_listings(sandbox,
                   "seq -f 'E f 644 1 8 1 7 1 0 0 1 1 ./%.0f@' 500001 | tr '@\\n' '\\0\\0'")
    assert_refused(sandbox, "limit of 500000 entries")
    assert sandbox.mount.memory_mib("VmHWM") < MEMORY_MIB


@pytest.mark.unsanitized
def test_a_gzip_bomb(sandbox, emulator):
    os.listdir(sandbox.files)
    packer = zlib.compressobj(wbits=31)
    first, again = (packer.compress(bytes(1 << 20)) + packer.flush(zlib.Z_FULL_FLUSH) for _ in "12")
    bomb = first + again * 1000
    forge_replies(emulator, lambda mark: framed(mark, bomb))
    sandbox.ctl("refresh")
    assert_refused(sandbox, "exceeds its limit")
    assert sandbox.mount.memory_mib("VmHWM") < MEMORY_MIB


def test_endless_pages(sandbox, emulator):
    os.listdir(sandbox.files)
    forge_replies(emulator, lambda mark: f"\n{mark} pages 2000000000 {'0' * 32} 1\n".encode())
    sandbox.ctl("refresh")
    assert_refused(sandbox, "exceeds its limit")


def test_a_reply_with_a_wrong_checksum_is_never_data(sandbox, emulator):
    sandbox.remote("echo true >f")
    os.listdir(sandbox.files)
    forge_replies(emulator, lambda mark: framed(mark, b"false").replace(b"ZmFs", b"ZmFt"))
    with fails_with(errno.EIO):
        (sandbox.files / "f").read_text()
    assert "checksum" in sandbox.errors()
    emulator.rewrite_stdout = None
    assert (sandbox.files / "f").read_text() == "true\n"


def test_a_lying_sandbox_holds_up_no_other(sandbox, pool):
    forge_listings(sandbox, f"printf '{record('./..')}'")
    assert_refused(sandbox, "impossible name")
    other = pool.create("other")
    (other.files / "f").write_text("fine")
    assert other.must("cat f") == "fine"
