"""What the e2b and daytona adapters share, and the makers' own clients on the same sandboxes."""

import errno
import itertools
import json
import os
import random
import shutil
import subprocess
import time

import pytest

from emulators.server import Response
from harness import SOURCE_DIR, MountFailed, fails_with

pytestmark = pytest.mark.backends("e2b", "daytona")

MIB = 1 << 20
SEEN_BY_CLIENT = {
    "e2b": {"command": ["out\n", "err\n", 3], "missing": "FileNotFoundError", "found": [True],
            "state": "paused", "snapshotDeleted": True, "killed": [True, False]},
    "daytona": {"command": ["out\nerr\n", 3], "missing": 404,
                "states": ["started", "stopped", "started"]},
}


def snapshots(pool):
    return sorted(os.listdir(pool.path / ".snapshots"))


@pytest.mark.unsanitized
def test_files_pass_between_the_mount_and_the_makers_client(sandbox, emulator, backend, workdir):
    data = random.Random(1).randbytes(MIB + 5)
    (sandbox.files / "ours.bin").write_bytes(data)
    sandbox.sync()

    env = {"E2B_API_KEY": emulator.key, "E2B_API_URL": emulator.url,
           "E2B_SANDBOX_URL": emulator.url, "DAYTONA_API_KEY": emulator.key,
           "DAYTONA_API_URL": f"{emulator.url}/api", "DAYTONA_TARGET": "us"}
    done = subprocess.run(
        [shutil.which("node"), SOURCE_DIR / f"tests/support/node/{backend.name}.mjs",
         "box", sandbox.root],
        env=env, cwd=workdir, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == SEEN_BY_CLIENT[backend.name]

    sandbox.ctl("refresh")
    assert (sandbox.files / "theirs.bin").read_bytes() == data[::-1]


def test_bulk_data_takes_the_providers_own_transfers(sandbox, emulator):
    data = random.Random(2).randbytes(8 * MIB)
    (sandbox.files / "big").write_bytes(data)
    sandbox.sync()
    assert (sandbox.root / "big").read_bytes() == data
    sandbox.mount.remount()
    assert (sandbox.files / "big").read_bytes() == data

    assert 7 * MIB < sum(each.request_bytes for each in emulator.requests("upload")) < 9 * MIB
    assert 6 * MIB < sum(each.reply_bytes for each in emulator.requests("download")) < 9 * MIB
    assert sum(each.request_bytes + each.reply_bytes
               for each in emulator.requests("exec")) < 3 * MIB


def test_damaged_transfers_are_made_again(sandbox, emulator):
    data = random.Random(3).randbytes(4 * MIB)
    dropped = emulator.faults.add(lambda request: Response.json([]), "upload", nth=2)
    (sandbox.files / "big").write_bytes(data)
    sandbox.sync()
    assert (sandbox.root / "big").read_bytes() == data

    sandbox.mount.remount()
    wrong = emulator.faults.add(lambda request: Response(200, b"other bytes"), "download", nth=1)
    assert (sandbox.files / "big").read_bytes() == data
    assert (dropped.hits, wrong.hits) == (1, 1)


@pytest.mark.variant(disk_mib=4)
@pytest.mark.options("sync")
def test_an_upload_to_a_full_disk_is_enospc(sandbox):
    with fails_with(errno.ENOSPC):
        (sandbox.files / "big").write_bytes(random.Random(4).randbytes(5 * MIB))


@pytest.mark.variant(noisy=True)
def test_streams_come_back_apart_and_exact(sandbox):
    sandbox.ctl(r"exec BASH_ENV=; printf 'o\0\377'; printf 'e\376\0' >&2; printf '\300'; exit 7")
    assert (sandbox.path / "stdout").read_bytes().endswith(b"o\0\xff\xc0")
    assert (sandbox.path / "stderr").read_bytes().endswith(b"e\xfe\0")
    assert sandbox.read("exit_code").strip() == "7"


def test_names_keep_their_case_and_installations_stay_apart(make_mount, backend, emulator):
    emulator.add_sandbox("theirs", installation="test-a")
    mount = make_mount(backend)
    names = ["A.b", "a-b", "a.b", "a_1b"]
    for name in names:
        mount.pool().create(name).ctl(f"snapshot {name}")

    other = make_mount(backend).pool()
    assert other.names() == snapshots(other) == names
    assert json.loads((other.path / ".snapshots/A.b").read_text())["source"] == "A.b"
    apart = make_mount(backend, installation="test-a").pool()
    assert (apart.names(), snapshots(apart)) == (["theirs"], [])


def test_a_list_takes_every_page(make_mount, backend, emulator):
    for number in range(1000):
        emulator.add_sandbox(f"s{number}")
    pool = make_mount(backend).pool()
    emulator.reset_log()
    pool.ctl("refresh")
    assert len(pool.names()) == 1000
    assert 5 <= emulator.count() <= 10


@pytest.mark.parametrize("cursors", [itertools.repeat(1), itertools.count()], ids=["same", "new"])
def test_an_endless_list_fails(pool, emulator, backend, cursors):
    def page(request):
        cursor = str(next(cursors))
        body = [] if backend.name == "e2b" else {"items": [], "nextCursor": cursor}
        return Response.json(body, headers={"X-Next-Token": cursor})

    emulator.faults.add(page, "list")
    assert "does not end" in pool.ask("refresh")["message"]


@pytest.mark.parametrize("fault", ["lost", "502"])
def test_each_change_happens_once_whatever_becomes_of_its_reply(pool, emulator, fault):
    rules = [emulator.faults.add(fault, kind, nth=1) for kind in
             ("create", "pause", "resume", "snapshot", "ttl", "delete_snapshot", "delete")]
    sandbox = pool.create()
    for line in ("pause", "resume", "snapshot one", "ttl 600"):
        sandbox.ctl(line)
    assert sandbox.must("echo here") == "here\n"
    assert (len(emulator.sandboxes()), len(emulator.snapshots())) == (1, 1)
    (pool.path / ".snapshots/one").unlink()
    sandbox.delete()
    assert emulator.sandboxes() == emulator.snapshots() == []
    assert all(rule.hits == 1 for rule in rules)


def test_a_fork_has_its_own_name_and_life_and_leaves_no_snapshot(pool, make_mount, emulator):
    parent = pool.create("parent", "ttl=600", "env.KEPT=yes")
    (parent.files / "a").write_text("from the parent")
    parent.ctl("fork child")
    assert len(emulator.snapshots()) == (pool.name == "e2b")  # which keeps one that is in use
    parent.delete()

    other = make_mount(pool.backend).pool()
    assert other.names() == ["child"]
    assert other.sandbox("child").info()["expires"] is None
    assert other.sandbox("child").must("cat a; echo $KEPT") == "from the parentyes\n"
    other.sandbox("child").delete()
    assert emulator.snapshots() == []


def test_a_snapshot_that_a_fork_holds_goes_with_the_fork(sandbox, pool, emulator):
    emulator.faults.add(lambda request: emulator.error(request, 400, "it is in use").response,
                        "delete_snapshot", nth=1)
    sandbox.ctl("fork child")
    pool.ctl("refresh")
    assert (len(emulator.snapshots()), snapshots(pool)) == (1, [])
    pool.sandbox("child").delete()
    assert emulator.snapshots() == []


def test_a_snapshot_takes_no_ttl_and_no_name_that_another_mount_took(sandbox, make_mount, emulator):
    reply = sandbox.ask("snapshot one ttl=60")
    assert reply["error"] == "unsupported" and "until it is deleted" in reply["message"]

    other = make_mount(sandbox.backend).pool()
    assert snapshots(other) == []
    sandbox.ctl("snapshot one")
    with fails_with(errno.EEXIST):
        other.sandbox("box").ctl("snapshot one")
    assert len(emulator.snapshots()) == 1


def test_refused_creates_say_why(pool, emulator):
    reply = pool.ask("create a template=nowhere")
    assert reply["error"] == "invalid_request" and "nowhere" in reply["message"]
    emulator.max_sandboxes = 0
    emulator.reset_log()
    with fails_with(errno.EDQUOT):
        (pool.path / "b").mkdir()
    assert emulator.count("create") == 1


def test_a_sandbox_of_a_newer_release_is_refused(make_mount, backend, emulator):
    emulator.add_sandbox("box").tags["dly.version"] = "2"
    sandbox = make_mount(backend).pool().sandbox("box")
    assert sandbox.status() == "error"
    assert "newer" in sandbox.ask("exec true")["message"]
    assert emulator.count("exec") == 0


def test_the_environment_alone_makes_a_pool(make_mount, backend, emulator):
    urls = {"E2B_API_URL": emulator.url, "E2B_SANDBOX_URL": emulator.url,
            "DAYTONA_API_URL": f"{emulator.url}/api"}
    mount = make_mount(config=False, env={f"{backend.name.upper()}_API_KEY": emulator.key, **urls})
    assert emulator.key not in mount.pool(backend.name).create().must("env")
    assert len(emulator.sandboxes()) == 1


def test_a_missing_or_wrong_key_stops_the_mount(make_mount, backend, emulator):
    with pytest.raises(MountFailed, match=f"{backend.name.upper()}_API_KEY"):
        make_mount(backend, keys={"credentials.file": None})
    mount = make_mount(backend, keys={"credentials.file": None}, options=["nocheck"])
    assert f"{backend.name.upper()}_API_KEY" in json.dumps(mount.pool().info())
    assert emulator.count() == 0

    emulator.key_file.write_text("not_the_right_key")
    with pytest.raises(MountFailed, match=str(emulator.key_file)) as failure:
        make_mount(backend)
    assert "not_the_right_key" not in str(failure.value)


@pytest.mark.parametrize("keys", [{"allowEgress": "perhaps"}, {"image": "a", "template": "b"},
                                  {"apiURL": "ftp://127.0.0.1"}], ids=str)
def test_a_bad_value_stops_the_mount(make_mount, backend, keys):
    with pytest.raises(MountFailed, match=next(iter(keys))):
        make_mount(backend, keys=keys)


@pytest.mark.options("retry_timeout=3")
def test_a_slow_start_is_waited_for_and_not_repeated(pool, emulator):
    emulator.start_time = 2.5  # other requests count as stalled after 2 s
    sandbox = pool.create()
    sandbox.ctl("pause")
    sandbox.ctl("resume")
    assert (emulator.count("create"), emulator.count("resume")) == (1, 1)


def test_only_old_hidden_snapshots_that_no_fork_needs_are_swept(sandbox, pool, emulator):
    def leave(fork, age):
        """As a mount does that is killed in the middle of a fork."""
        label = f"dly1-test-_1fork-{fork}-{int((time.time() - age) * 1e6)}"
        emulator.add_snapshot("box", label)
        return label

    leave("gone", 7200)
    kept = [leave("box", 7200), leave("coming", 60)]
    assert snapshots(pool) == []
    assert [each.name for each in emulator.snapshots()] == kept
