"""The separate notes of release 0.1 become one record for each sandbox."""

import json
import shutil

import pytest

from harness import SOURCE_DIR, wait_for

FIXTURES = SOURCE_DIR / "tests/support/fixtures/v1"


@pytest.mark.backends("local")
def test_the_ttl_and_the_origin_move_into_the_record(make_mount, backend):
    mount = make_mount(backend, start=False)
    shutil.copytree(FIXTURES / "notes", mount.state_dir)
    [ttl] = [json.loads(path.read_text()) for path in mount.state_dir.glob("notes/ttl/*")]
    [stored] = mount.state_dir.glob("local/test/local/*/record.json")
    stored.write_text(json.dumps({**json.loads(stored.read_text()), "expires": None}))  # any year
    mount.start()
    assert mount.pool().sandbox("box").info()["from"] == "good"
    [path] = mount.state_dir.glob("notes/**/*.json")
    record = json.loads(path.read_text())
    assert (path.name, record["id"], record["ttl_end"]) == ("box.json", ttl["id"], ttl["expires"])


def load_fixture(mount, name, kind):
    """Copies in the state that 101f8e7 left, and returns its one note of that kind."""
    shutil.copytree(FIXTURES / name, mount.state_dir)
    [path] = mount.state_dir.glob(f"notes/{kind}/*/*/*.json")
    return path, json.loads(path.read_text())


def add_foreign_with_id(emulator, sandbox_id):
    box = emulator.boxes.pop(emulator.add_foreign().id)
    box.id = sandbox_id
    emulator.boxes[sandbox_id] = box


@pytest.mark.backends("local")
def test_a_sandbox_that_was_idle_resumes_on_use(make_mount, backend):
    mount = make_mount(backend, start=False)
    path, _ = load_fixture(mount, "idle", "idle")
    sandbox = mount.start().pool().sandbox("box")
    assert sandbox.info()["state"] == "paused"
    assert sandbox.must("cat a") == "kept\n"
    assert not path.exists()


@pytest.mark.backends("e2b")
def test_an_attached_sandbox_stays_attached(make_mount, backend, emulator):
    mount = make_mount(backend, start=False)
    path, note = load_fixture(mount, "attached", "attached")
    add_foreign_with_id(emulator, note["id"])
    web = mount.start().pool().sandbox("web")
    web.must("echo theirs >/tmp/marker")
    assert web.info()["id"] == note["id"] and (web.files / "marker").read_text() == "theirs\n"
    assert not path.exists()
    web.delete()
    assert len(emulator.sandboxes()) == 1


@pytest.mark.backends("e2b")
def test_the_pending_change_of_a_detached_sandbox_is_rescued(make_mount, backend, emulator):
    mount = make_mount(backend, start=False)
    path, note = load_fixture(mount, "detached", "detached")
    add_foreign_with_id(emulator, note["id"])
    mount.start()
    wait_for(lambda: any(each.is_file() and each.read_bytes() == b"is kept"
                         for each in mount.state_dir.glob("refused/**/*")))
    assert mount.pool().names() == [] and emulator.count("exec") == 0
    assert not path.exists()


@pytest.mark.backends("gcp")
@pytest.mark.parametrize("stage", ["spare", "replacing", "promoted"])
def test_a_restore_that_was_cut_short_leaves_one_sandbox(make_mount, backend, emulator, stage):
    mount = make_mount(backend, start=False)
    path, note = load_fixture(mount, f"stand-ins/{stage}", "stand-in")
    kept = emulator.add_sandbox(path.stem)
    if stage == "spare":  # the old one is still there
        kept = emulator.resources.pop(emulator.add_sandbox("box").name)
        kept.id = note["old"]
        emulator.resources[kept.name] = kept
    pool = mount.start().pool()
    assert pool.names() == ["box"] and pool.sandbox("box").info()["id"] == kept.id
    wait_for(lambda: emulator.sandboxes() == [kept])
    assert not path.exists()
    mount.remount()
    assert pool.names() == ["box"] and pool.sandbox("box").info()["id"] == kept.id
