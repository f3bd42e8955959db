"""What is particular to the e2b adapter."""

import datetime
import errno
import os
import time

import pytest

from emulators.server import Response
from harness import fails_with, wait_for

pytestmark = pytest.mark.backends("e2b")

HOUR = 3600


def seconds_left(sandbox):
    expires = sandbox.info()["expires"]
    return expires and datetime.datetime.fromisoformat(expires).timestamp() - time.time()


@pytest.mark.pool({"image": "code-interpreter-v1", "allowEgress": "false", "env.A": "1"})
def test_a_create_carries_the_pools_and_the_requests_settings(pool, emulator):
    pool.create("box", "ttl=600", "env.B=2")
    spec = emulator.find("box").spec
    assert (spec["templateID"], spec["timeout"], spec["autoPause"]) == (
        "code-interpreter-v1", 600, False)
    assert (spec["envVars"], spec["allow_internet_access"]) == ({"A": "1", "B": "2"}, False)
    assert spec["metadata"].items() >= {"dly.version": "1", "dly.installation": "test",
                                        "dly.name": "box", "dly.ttl": "600"}.items()


@pytest.mark.emulator(longest_run=HOUR)
def test_without_a_ttl_the_plans_limit_pauses_and_keeps_the_files(pool, emulator):
    sandbox = pool.create()
    assert emulator.find("box").spec["timeout"] == HOUR and seconds_left(sandbox) is None
    sandbox.must("echo kept >a")

    emulator.find("box").end = time.time() - 1
    with fails_with(errno.EHOSTDOWN):
        sandbox.ctl("exec true")
    assert sandbox.status() == "paused" and seconds_left(sandbox) is None
    sandbox.ctl("resume")
    assert (sandbox.files / "a").read_text() == "kept\n"
    assert emulator.find("box").end > time.time() + HOUR - 300

    pool.create("second")
    assert [each.status for each in emulator.requests("create")] == [400, 201, 201]


@pytest.mark.emulator(longest_run=HOUR)
def test_a_ttl_past_the_plans_limit_is_refused(pool, emulator):
    assert "greater than 1 hours" in pool.ask("create long ttl=7200")["message"]
    sandbox = pool.create()
    with fails_with(errno.EINVAL):
        sandbox.ctl("ttl 7200")
    assert seconds_left(sandbox) is None


def test_a_ttl_runs_on_through_a_pause(pool, emulator, make_mount):
    sandbox = pool.create("box", "ttl=3000")
    sandbox.ctl("ttl 600")
    sandbox.ctl("pause")
    pool.mount.remount()
    assert 400 < seconds_left(sandbox) <= 600
    # E2B shows the time of the pause as its end, which must not be taken for an expiry.
    assert seconds_left(make_mount(pool.backend).pool().sandbox("box")) is None
    sandbox.ctl("resume")
    assert 400 < emulator.find("box").end - time.time() <= 600


def test_a_later_ttl_survives_a_remount_and_deletes_the_sandbox(sandbox, emulator):
    sandbox.ctl("ttl 600")
    sandbox.mount.remount()
    assert 400 < seconds_left(sandbox) <= 600
    sandbox.ctl("ttl 1")
    wait_for(lambda: not emulator.sandboxes())


def test_a_later_ttl_gives_way_to_someone_elses(sandbox, make_mount):
    sandbox.ctl("ttl 600")
    make_mount(sandbox.backend).pool().sandbox("box").ctl("ttl 3000")
    sandbox.pool.ctl("refresh")
    assert seconds_left(sandbox) is None


def test_the_loser_of_a_race_for_a_name_deletes_its_own(pool, emulator):
    rivals = []

    def lose_the_race(request):
        rivals.append(emulator.add_sandbox("box"))
        return emulator.create(request)

    emulator.faults.add(lose_the_race, "create", nth=1)
    with fails_with(errno.EEXIST):
        (pool.path / "box").mkdir()
    assert emulator.sandboxes() == rivals and emulator.count("delete") == 1


def test_a_copy_with_the_same_metadata_does_not_take_the_name(sandbox, emulator):
    first = emulator.find("box")
    emulator.add_sandbox("box")
    sandbox.mount.remount()
    assert sandbox.pool.names() == ["box"] and first.id in sandbox.info().values()


def test_a_pause_keeps_processes(sandbox):
    sandbox.must("sleep 300 >/dev/null 2>&1 & echo $! >pid")
    sandbox.ctl("pause")
    sandbox.ctl("resume")
    assert sandbox.exec("kill -0 $(cat pid)")["exit_code"] == 0


def test_a_changed_access_token_is_fetched_again(sandbox, emulator):
    emulator.find("box").token = "another token"
    emulator.reset_log()
    assert sandbox.must("echo once >>log; cat log") == "once\n"
    assert [(each.kind, each.status) for each in emulator.requests("exec", "get")] == [
        ("exec", 401), ("get", 200), ("exec", 200)]


def test_a_stream_with_no_last_frame_is_not_trusted(sandbox, emulator):
    def drop_last_frame(request):
        whole = b"".join(emulator.start_process(request).body)
        return Response(200, whole.removesuffix(b"\2\0\0\0\2{}"), "application/connect+json")

    emulator.reset_log()
    emulator.faults.add(drop_last_frame, "exec", nth=1)
    assert sandbox.must("echo once >>log; cat log") == "once\n"
    assert emulator.count("exec") >= 2


def test_an_old_envd_is_told_its_user(pool, emulator):
    emulator.envd_version = "0.3.9"
    sandbox, data = pool.create(), os.urandom(2 << 20)
    (sandbox.files / "big").write_bytes(data)
    sandbox.sync()
    assert (sandbox.root / "big").read_bytes() == data
    assert {each.query["username"] for each in emulator.requests("upload")} == {"user"}
