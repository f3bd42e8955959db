"""A TTL that a user set holds across mounts and releases. See also tests/unit/test-timers.c."""

import json
import os
import shutil
import time

import pytest

from harness import SOURCE_DIR, wait_for

# E2B cannot enforce a TTL that was set after the create, so only a mount deletes such a sandbox.
pytestmark = pytest.mark.backends("e2b")


def test_a_ttl_that_the_first_release_stored_is_enforced(make_mount, backend, emulator):
    mount = make_mount(backend, start=False)
    shutil.copytree(SOURCE_DIR / "tests/support/fixtures/v1/ttl", mount.state_dir)
    [note] = mount.state_dir.glob("notes/e2b/e2b/*.json")
    [record] = mount.state_dir.glob("ttl/v1/*")
    # Its mtime is the TTL's end, and git keeps none.
    end = int(time.time()) + 3
    os.utime(record, (end, end))
    box = emulator.boxes.pop(emulator.add_sandbox("box").id)
    box.id, box.end = note.stem, json.loads(note.read_text())["end"]
    emulator.boxes[box.id] = box

    mount.start()
    wait_for(lambda: not emulator.sandboxes())
    assert time.time() >= end
    wait_for(lambda: not [path for path in mount.state_dir.rglob("*")
                          if record.name in path.name or note.name in path.name])


def test_a_ttl_is_forgotten_with_a_sandbox_that_went_meanwhile(mount, sandbox, emulator):
    sandbox.ctl("ttl 600")
    mount.unmount()
    [note] = mount.state_dir.glob("notes/sandboxes/e2b/*/e2b/box.json")
    emulator.delete_sandbox("box")
    mount.start()
    wait_for(lambda: not note.exists())
