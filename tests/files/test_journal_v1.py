"""A journal of format version 1 replays whole.

fixtures/v1/journal is the state directory that commit 7a3031f left. Its sandbox held BEFORE, had
refused REFUSED, and was unreachable from the start of PENDING until the daemon was killed.
"""

import hashlib
import shutil
import struct
import zlib

import pytest

from harness import SOURCE_DIR, sh, wait_for
from harness.recovery import journal_logs, refused_changes
from harness.setups import run_on
from harness.writers import state_of

BEFORE = """set -e; mkdir empty folder locked; seq 50000 >patched
    for f in rewritten log cut cleared mode times gone moved linked saved folder/inner; do
      echo "old $f" >$f
    done
    TZ=UTC touch -t 200101010000 * folder/inner"""
REFUSED = "echo precious >locked/f"
PENDING = """set -e; seq 14000 >large; echo new >new; (set -C; echo only >exclusive)
    echo new >rewritten; echo more >>log; truncate -s 3 cut; truncate -s 0 cleared
    printf X | dd of=patched bs=1 seek=70000 conv=notrunc status=none
    chmod 600 mode; touch -d @1000000000 times; mkdir -p d/e; rmdir empty; rm gone
    mv moved d/e/; mv folder renamed; ln linked d/hard; ln -s e/moved d/soft; mkfifo d/pipe
    echo new >saved.tmp; mv saved.tmp saved; truncate -s 100000 sparse; echo end >>sparse"""


def byte_strings(*texts):
    """A GVariant tuple of byte strings."""
    parts = [text.encode() + b"\0" for text in texts]
    return framed(b"".join(parts), [sum(map(len, parts[:n])) for n in range(len(parts) - 1, 0, -1)])


def framed(body, offsets):
    width = 1 if len(body) + len(offsets) < 256 else 2
    return body + b"".join(offset.to_bytes(width, "little") for offset in offsets)


def owner_record(*owner):
    pair = framed(b"owner\0" + byte_strings(*owner) + b"\0", [len(b"owner\0")])
    record = framed(pair, [len(pair)])
    return struct.pack("<II", len(record), zlib.crc32(record)) + record


@run_on([("gcp", "writeback", "gnu"), ("gcp", "writeback", "busybox"), ("gcp", "sync", "gnu")])
@pytest.mark.no_quota
def test_pending_changes_of_every_kind_land_and_a_refusal_still_shows(sandbox, workdir):
    mount, pool = sandbox.mount, sandbox.pool.name
    sandbox.must(BEFORE)
    identifier, root = sandbox.info()["id"], sandbox.root
    mount.unmount()
    shutil.copytree(SOURCE_DIR / "tests/support/fixtures/v1/journal", mount.state_dir,
                    dirs_exist_ok=True,
                    copy_function=shutil.copyfile)
    sh("chmod -R u+w .", mount.state_dir)
    [log] = journal_logs(mount)
    assert log.read_bytes().startswith(b"DFSJ\x01")
    with open(log, "ab") as file:
        file.write(owner_record(pool, sandbox.name, identifier, str(root)))
    folder = hashlib.sha256(f"{pool}/{identifier}".encode()).hexdigest()[:32]
    log.parent.rename(log.parent.with_name(folder))

    mount.start()
    wait_for((root / "sparse").exists, what="an unprompted replay")
    reply = sandbox.ask("sync")
    assert not reply["ok"] and "locked/f" in reply["message"], reply
    sh(f"{BEFORE}\n{PENDING}", workdir)
    assert state_of(root) == state_of(workdir) == state_of(sandbox.files)
    assert (root / "times").stat().st_mtime == 10**9
    assert [(change["path"], change["file"].read_text()) for change in refused_changes(mount)] == [
        ("./locked/f", "precious\n")]

    mount.remount()
    assert not sandbox.ask("sync")["ok"]
    sandbox.sh(REFUSED)
    assert sandbox.must("cat locked/f log") == "precious\nold log\nmore\n"
