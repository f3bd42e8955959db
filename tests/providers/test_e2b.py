"""What is particular to the e2b adapter."""

import concurrent.futures
import datetime
import errno
import http.client
import os
import time
from email.utils import formatdate

import pytest

from emulators.server import Response
from harness import fails_with, wait_for

pytestmark = pytest.mark.backends("e2b")

HOUR = 3600
HOBBY = pytest.mark.emulator(longest_run=HOUR)


def seconds_left(sandbox):
    expires = sandbox.info()["expires"]
    return expires and datetime.datetime.fromisoformat(expires).timestamp() - time.time()


def run_left(emulator):
    return emulator.find("box").end - time.time()


@pytest.mark.parametrize("keys, status", [({}, 403), ({"publicPorts": "true"}, 502)], ids=str)
def test_strangers_reach_no_port_unless_the_pool_says_so(make_mount, backend, emulator, keys,
                                                         status):
    make_mount(backend, keys=keys).pool().create().ctl("fork child")
    for name in "box", "child":
        visitor = http.client.HTTPConnection("127.0.0.1", emulator.port)
        visitor.request("GET", "/", headers={"E2b-Sandbox-Id": emulator.find(name).id,
                                             "E2b-Sandbox-Port": "8000"})
        assert visitor.getresponse().status == status
        visitor.close()


@pytest.mark.pool({"image": "code-interpreter-v1", "allowEgress": "false", "env.A": "1"})
def test_a_create_carries_the_pools_and_the_requests_settings(pool, emulator):
    pool.create("box", "ttl=600", "env.B=2")
    spec = emulator.find("box").spec
    assert (spec["templateID"], spec["timeout"], spec["autoPause"]) == (
        "code-interpreter-v1", 600, False)
    assert (spec["envVars"], spec["allow_internet_access"]) == ({"A": "1"}, False)
    assert spec["metadata"].items() >= {"dly.version": "1", "dly.installation": "test",
                                        "dly.name": "box", "dly.ttl": "600"}.items()


@HOBBY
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


@HOBBY
def test_a_ttl_that_e2b_would_cut_short_is_refused_and_changes_nothing(pool, emulator):
    assert "greater than 1 hours" in pool.ask("create long ttl=7200")["message"]
    sandbox = pool.create("box", "ttl=600")
    reply = sandbox.ask("ttl 7200")
    assert reply["error"] == "invalid_request" and "3600 s" in reply["message"]
    assert 400 < seconds_left(sandbox) <= 600 and 400 < run_left(emulator) <= 601


@HOBBY
def test_a_long_ttl_of_a_sandbox_that_pauses_at_the_limit_holds(sandbox, emulator):
    sandbox.must("echo kept >a")
    sandbox.ctl("ttl 7200")
    sandbox.ctl("pause")
    sandbox.ctl("resume")
    assert 7000 < seconds_left(sandbox) <= 7200 and run_left(emulator) > HOUR - 200
    assert sandbox.must("cat a") == "kept\n" and sandbox.errors() == ""


@HOBBY
def test_a_ttl_past_the_end_of_the_run_starts_a_new_run_that_a_job_survives(pool, emulator):
    sandbox = pool.create("box", "ttl=3600")
    emulator.age("box", 3000)

    def resume_once_a_command_has_met_the_pause(request):
        looks = emulator.count("get")
        jobs.append(threads.submit(sandbox.must, "echo second"))
        wait_for(lambda: emulator.count("get") > looks + 1 or jobs[-1].done())
        pool.ctl("refresh")
        states.append(sandbox.status())
        return emulator.connect(request, sandbox_id=emulator.find("box").id)

    emulator.faults.add(resume_once_a_command_has_met_the_pause, "resume", nth=1)
    with concurrent.futures.ThreadPoolExecutor() as threads:
        states, jobs = [], [threads.submit(
            sandbox.must, "touch started; until [ -e go ]; do sleep 0.1; done; echo first")]
        wait_for((sandbox.root / "started").exists)
        try:
            sandbox.ctl("ttl 3000")
        finally:
            (sandbox.root / "go").touch()
        assert [job.result() for job in jobs] == ["first\n", "second\n"]
    assert states == ["running"] and 2800 < run_left(emulator) <= 3000
    assert 2800 < seconds_left(sandbox) <= 3000


@HOBBY
def test_a_new_run_that_cannot_start_leaves_the_files(pool, emulator):
    sandbox = pool.create("box", "ttl=3600")
    sandbox.must("echo kept >a")
    emulator.age("box", 3000)
    emulator.max_sandboxes = 0
    assert "is left paused" in sandbox.ask("ttl 3000")["message"]
    emulator.max_sandboxes = None
    sandbox.ctl("resume")
    assert sandbox.must("cat a") == "kept\n" and run_left(emulator) > 2800


def test_a_ttl_that_e2b_refuses_outright_gets_a_new_run_if_it_fits_one(pool, emulator):
    sandbox = pool.create("box", "ttl=600")
    emulator.faults.add(lambda request: emulator.error(request, 400, "too long").response, "ttl")
    with fails_with(errno.EINVAL):
        sandbox.ctl("ttl 7200")
    sandbox.ctl("ttl 3000")
    assert 2800 < run_left(emulator) <= 3000 and emulator.count("pause") == 1


def test_a_clock_that_is_behind_at_e2b_is_not_taken_for_a_limit(pool, emulator):
    sandbox, box = pool.create("box", "ttl=600"), emulator.find("box")

    def answer_by_a_slow_clock(request):
        box.end = time.time() - 900 + request.json()["timeout"]
        return Response(204, headers={"Date": formatdate(time.time() - 900, usegmt=True)})

    emulator.faults.add(answer_by_a_slow_clock, "ttl")
    sandbox.ctl("ttl 3000")
    assert emulator.count("pause") == 0


@HOBBY
def test_a_resume_that_cannot_have_the_whole_ttl_says_so(pool, emulator):
    sandbox = pool.create("box", "ttl=600")
    sandbox.ctl("pause")
    sandbox.ctl("ttl 7200")
    sandbox.ctl("resume")
    assert "before its ttl ends" in sandbox.errors()
    pool.ctl("refresh")
    assert HOUR - 200 < seconds_left(sandbox) <= HOUR


def test_a_ttl_holds_for_a_sandbox_that_pauses_just_then(sandbox, emulator):
    def pause_first(request):
        emulator.pause_sandbox("box")
        return emulator.set_timeout(request, sandbox_id=emulator.find("box").id)

    emulator.faults.add(pause_first, "ttl", nth=1)
    sandbox.ctl("ttl 600")
    sandbox.mount.remount()
    assert 400 < seconds_left(sandbox) <= 600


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


@pytest.mark.parametrize("was_saved", [False, True], ids=["omitted", "called paused"])
def test_a_sandbox_that_is_being_saved_stays_as_it_is(make_mount, backend, emulator, was_saved):
    emulator.add_sandbox("box").was_saved = was_saved
    pool = make_mount(backend).pool()
    assert pool.names() == ["box"]
    with emulator.saving("box"):
        pool.ctl("refresh")
        assert pool.names() == ["box"] and pool.sandbox("box").status() == "running"
        with fails_with(errno.EEXIST):
            pool.create("box")
    assert emulator.count("create") == 0

    emulator.delete_sandbox("box")
    pool.ctl("refresh")
    assert pool.names() == []
    emulator.reset_log()
    pool.ctl("refresh")
    assert emulator.counts() == {"list": 1}


@pytest.mark.parametrize("line", ["snapshot one", "fork child"])
@pytest.mark.parametrize("status", [404, 409])
def test_a_copy_of_a_paused_sandbox_asks_for_a_resume(sandbox, emulator, line, status):
    if status == 409:
        emulator.faults.add(lambda request: emulator.error(request, 409, "no").response, "snapshot")
    sandbox.ctl("pause")
    with fails_with(errno.EBUSY):
        sandbox.ctl(line)
    assert "'resume'" in sandbox.errors() and sandbox.status() == "paused"


def test_a_snapshot_that_a_sandbox_uses_is_busy(sandbox, pool):
    sandbox.ctl("snapshot one")
    copy = pool.create("copy", "from=one")
    with fails_with(errno.EBUSY):
        (pool.path / ".snapshots/one").unlink()
    assert "made from it" in pool.mount.errors()
    copy.delete()
    (pool.path / ".snapshots/one").unlink()


def test_the_hidden_snapshot_of_a_fork_that_expired_is_swept(sandbox, pool, emulator):
    sandbox.ctl("fork short ttl=600")
    sandbox.ctl("fork long")
    emulator.age("short", 601)
    emulator.reset_log()
    assert os.listdir(pool.path / ".snapshots") == []
    assert [each.id for each in emulator.snapshots()] == [emulator.find("long").spec["templateID"]]
    assert emulator.count("delete_snapshot") == 1


@pytest.mark.emulator(has_v2=False)
def test_an_older_e2b_is_asked_at_its_older_addresses(pool, emulator):
    sandbox = pool.create()
    sandbox.ctl("pause")
    sandbox.ctl("resume")
    assert sandbox.must("echo here") == "here\n" and not emulator.find("box").is_public
    assert "nowhere" in pool.ask("create other template=nowhere")["message"]

    pool.mount.remount()
    sandbox.ctl("pause")
    sandbox.ctl("resume")
    assert [each.status for each in emulator.requests("create", "resume")] == [
        400, 201, 201, 404, 404, 201]


def test_a_closed_port_does_not_prove_that_a_command_did_not_run(sandbox, emulator):
    sandbox.must("true")

    def deliver_and_fail(request):
        b"".join(emulator.start_process(request).body)
        sandbox.guest.wipe_scratch()
        return emulator.port_closed(request)

    emulator.faults.add(deliver_and_fail, "exec", nth=1)
    assert not sandbox.ask("exec echo once >>log")["ok"]
    assert sandbox.remote("cat log") == "once\n"


@pytest.mark.parametrize("verb", ["pause", "resume"])
def test_a_change_that_is_not_found_does_not_end_a_sandbox_that_exists(sandbox, emulator, verb):
    sandbox.must("echo kept >a")
    if verb == "resume":
        sandbox.ctl("pause")
    emulator.faults.add(lambda request: emulator.error(request, 404, "no").response, verb, nth=1)
    with fails_with(errno.EBUSY):
        sandbox.ctl(verb)
    sandbox.ctl("resume")
    assert sandbox.must("cat a") == "kept\n"
