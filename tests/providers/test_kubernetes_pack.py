"""The script that packs a pod's files, without a cluster."""

import io
import tarfile
from pathlib import Path

import pytest

from emulators.guest import Guest
from emulators.variant import OLD_UUTILS_DD, Variant

PACK = Path(__file__).parents[2] / "src/provider/adapters/kubernetes/pack.sh"
DATA = b"line\n" * 50_000


def pack(variant, dd):
    """Returns the working directory's tar, and the complaint about it."""
    guest = Guest(variant)
    try:
        guest.write_file(guest.workspace / "f", DATA)
        guest.replace_program("dd", dd)
        parts = guest.run(f"set -- @MARK@\n{PACK.read_text()}").stdout.split(b"@MARK@")
    finally:
        guest.destroy()
    archive = parts[parts.index(b"") + 2:]
    end = archive.index(b"")
    return b"".join(archive[:end]), archive[end + 1]


@pytest.mark.parametrize("busybox, dd", [(False, OLD_UUTILS_DD), (True, None)],
                         ids=["old-uutils", "busybox"])
def test_the_archive_is_whole(busybox, dd):
    archive, complaint = pack(Variant(busybox=busybox), dd)
    is_whole = tarfile.open(fileobj=io.BytesIO(archive)).extractfile("./f").read() == DATA
    assert is_whole and complaint == b""


def test_a_partial_write_is_a_complaint():
    _, complaint = pack(Variant(), """
        "$real" "$@" 2>"$HOME/report"
        sed '2s/^[0-9+]*/0+99/' "$HOME/report" >&2""")
    assert b"dd" in complaint
