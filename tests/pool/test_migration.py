"""The separate notes of release 0.1 become one record for each sandbox."""

import json
import shutil

import pytest

from harness import SOURCE_DIR


@pytest.mark.backends("local")
def test_the_ttl_and_the_origin_move_into_the_record(make_mount, backend):
    mount = make_mount(backend, start=False)
    shutil.copytree(SOURCE_DIR / "tests/support/fixtures/v1/notes", mount.state_dir)
    [ttl] = [json.loads(path.read_text()) for path in mount.state_dir.glob("notes/ttl/*")]
    [stored] = mount.state_dir.glob("local/test/local/*/record.json")
    stored.write_text(json.dumps({**json.loads(stored.read_text()), "expires": None}))  # any year
    mount.start()
    assert mount.pool().sandbox("box").info()["from"] == "good"
    [path] = mount.state_dir.glob("notes/**/*.json")
    record = json.loads(path.read_text())
    assert (path.name, record["id"], record["ttl_end"]) == ("box.json", ttl["id"], ttl["expires"])
