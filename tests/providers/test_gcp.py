"""Sandboxes, names, lifetimes and limits on Agent Platform."""

import base64
import errno
import json
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from emulators.gcp.errors import EXECUTE_FAILURES, api_error, refuse_with
from emulators.gcp.model import DAY, Limits, Timing
from emulators.server import Response
from harness.tools import fails_with, wait_for

pytestmark = pytest.mark.backends("gcp")


def bodies(emulator, kind):
    return [request.json() for request in emulator.requests(kind)]


def delay(emulator, kind, handler, until):
    """Holds each request of that kind until `until()` returns, and then serves it."""
    def serve(request):
        until()
        return handler(request, request.path.removeprefix("/v1/"))
    emulator.faults.add(serve, kind)


# Creating.

def test_create_names_the_sandbox_after_looking_for_the_name(pool, emulator):
    emulator.reset_log()
    pool.ctl("refresh")
    pool.create("box")
    kinds = [request.kind for request in emulator.requests("list", "create")]
    assert kinds[0] == "list" and kinds.count("create") == 1
    assert bodies(emulator, "create") == [{
        "displayName": "dly:test:box", "owner": "test", "ttl": f"{7 * DAY}s",
        "sandboxEnvironmentTemplate": "projects/demo-project/locations/us-central1/reasoningEngines"
                                      f"/{emulator.engine.id}/sandboxEnvironmentTemplates"
                                      f"/{emulator.template.id}"}]


def test_full_names_and_the_requests_own_template(make_mount, backend, emulator):
    missing = f"{emulator.template.parent}/1"
    pool = make_mount(backend, keys={"project": "projects/demo-project", "template": missing,
                                     "reasoningEngine": emulator.engine.name,
                                     "apiURL": f"{emulator.url}/v1/"}).pool()
    assert pool.create("a", f"template={emulator.template.id}").info()["template"] == (
        emulator.template.id)
    with fails_with(errno.EINVAL):
        os.mkdir(pool.path / "b")
    assert "differently admin gcp setup" in pool.mount.errors()
    with fails_with(errno.EINVAL):
        pool.create("c", "template=../x")
    assert emulator.count("create") == 2


def test_a_name_taken_a_moment_ago_is_refused(pool, emulator):
    assert pool.names() == []
    theirs = emulator.add_sandbox("box")
    with fails_with(errno.EEXIST):
        os.mkdir(pool.path / "box")
    assert emulator.sandboxes() == [theirs]


@pytest.mark.parametrize("fault", ["lost", "cut", "refused", "502", "late", "429", "401"])
@pytest.mark.emulator(timing=Timing(create=0.5))
def test_a_create_that_goes_wrong_makes_one_sandbox(pool, emulator, fault):
    rule = emulator.faults.add(fault, "create", nth=1)
    assert pool.create("box").must("echo hi") == "hi\n"
    assert rule.hits == 1
    assert [each.id for each in emulator.sandboxes()] == [pool.sandbox("box").info()["id"]]
    if fault in ("lost", "cut"):
        assert emulator.count("create") == 1


def test_a_create_that_lands_after_its_repeat_is_deleted(pool, emulator):
    emulator.faults.add("refused", "create", nth=1)
    delay(emulator, "get", emulator.get_sandbox,
          lambda: emulator.count("get") == 1 and emulator.add_sandbox("box"))
    box = pool.create("box")
    assert [each.id for each in emulator.sandboxes()] == [box.info()["id"]]
    assert emulator.count("delete") == 1


def test_a_twin_that_lands_much_later_goes_at_the_next_list_or_delete(pool, emulator):
    emulator.faults.add("refused", "create", nth=1)
    box = pool.create("box")
    emulator.add_sandbox("box")
    pool.ctl("refresh")
    assert [each.id for each in emulator.sandboxes()] == [box.info()["id"]]
    emulator.add_sandbox("box")
    box.delete()
    assert emulator.sandboxes() == []


@pytest.mark.parametrize("seconds", [0, 1])
def test_the_loser_of_a_race_deletes_its_own_and_gets_eexist(make_mount, backend, emulator,
                                                             seconds):
    emulator.timing.create = seconds
    pools = [make_mount(backend).pool() for _ in range(2)]
    both_have_looked = threading.Barrier(2, timeout=20)
    delay(emulator, "create", emulator.create_sandbox, both_have_looked.wait)

    def mkdir(pool):
        try:
            os.mkdir(pool.path / "box")
        except OSError as error:
            return error.errno
        return 0

    with ThreadPoolExecutor() as threads:
        assert sorted(threads.map(mkdir, pools)) == [0, errno.EEXIST]
    assert emulator.count("create") == 2
    [winner] = emulator.sandboxes()
    for pool in pools:
        pool.ctl("refresh")
        pool.sandbox("box").must("true")
        assert pool.sandbox("box").info()["id"] == winner.id


def test_the_oldest_of_a_name_is_the_one_shown(make_mount, backend, emulator):
    twins = [emulator.add_sandbox("box") for _ in range(6)]
    twins[3].created -= 10
    pool = make_mount(backend).pool()
    assert pool.names() == ["box"]
    assert pool.sandbox("box").info()["id"] == twins[3].id


@pytest.mark.parametrize("code, wanted", [(8, "insufficient_capacity"), (3, "invalid_request"),
                                          (10, "sandbox_failed")])
def test_a_failed_operation_has_its_class(pool, emulator, code, wanted):
    emulator.operation_errors.append((code, "the reason"))
    reply = pool.ask("create box")
    assert reply["error"] == wanted and "the reason" in reply["message"]


@pytest.mark.emulator(timing=Timing(ready=0.5))
def test_new_resumed_and_forked_sandboxes_are_probed_until_they_answer(pool, emulator):
    def has_answered(name):
        log = [request for request in emulator.requests("exec")
               if emulator.find(name).id in request.path]
        return log and log[-1].status == 200 and time.monotonic() >= emulator.find(name).ready_at

    box = pool.create("box")
    assert has_answered("box")
    box.ctl("pause")
    box.ctl("resume")
    assert has_answered("box")
    box.ctl("fork twin")
    assert has_answered("twin")


@pytest.mark.emulator(timing=Timing(create=3), latency=0.05)
@pytest.mark.slow
def test_fifty_mkdirs_wait_for_two_round_trips_each_and_start_together(pool, emulator):
    """While the operations are held, only requests that a mkdir itself waits for get through."""
    all_made = threading.Event()
    delay(emulator, "poll", emulator.poll, lambda: all_made.wait(25))
    pool.names()
    emulator.reset_log()
    for number in range(50):
        os.mkdir(pool.path / f"s{number}")
    counts = emulator.counts()
    all_made.set()
    assert counts["create"] == 50
    assert counts["list"] <= 75  # 51 where nothing is slow, and 100 if no list served twice
    for number in range(50):
        pool.sandbox(f"s{number}").wait_status("running", 90)
    assert len(emulator.sandboxes()) == 50


# Lifetimes.

def test_the_margin_on_a_ttl_stays_out_of_sight(mount, pool, emulator):
    before = [pool.create("short", "ttl=1000").info(), pool.create("long").info()]
    assert [body["ttl"] for body in bodies(emulator, "create")] == ["1300s", f"{7 * DAY}s"]
    mount.remount()
    for info, name, margin in zip(before, ("short", "long"), (300, 0)):
        end = time.gmtime(emulator.find(name).expires - margin)
        assert pool.sandbox(name).info()["expires"] == info["expires"]
        assert info["expires"] == time.strftime("%Y-%m-%dT%H:%M:%SZ", end)


def test_the_mount_deletes_at_the_ttl_also_after_a_remount(pool, emulator):
    pool.create("kept")
    pool.create("brief", "ttl=4")
    pool.mount.remount()
    assert "kept" in pool.names()
    wait_for(lambda: emulator.sandboxes() == [emulator.find("kept")])
    assert emulator.count("delete") == 1


@pytest.mark.emulator(timing=Timing(delete=600))
def test_delete_returns_once_accepted_and_frees_the_name(pool, emulator):
    pool.create("box").delete()
    [old] = emulator.collection("sandboxEnvironments")
    old.state = "STATE_RUNNING"  # as a list that lags would show it
    pool.ctl("refresh")
    assert pool.names() == []
    assert pool.create("box").info()["id"] != old.id


@pytest.mark.emulator(timing=Timing(create=1.5))
def test_a_sandbox_that_is_starting_can_be_deleted(pool, emulator):
    os.mkdir(pool.path / "box")
    assert pool.sandbox("box").status() == "provisioning"
    os.rmdir(pool.path / "box")
    wait_for(lambda: not emulator.sandboxes())


# Lists.

def test_a_thousand_sandboxes_take_ten_requests_and_are_then_cached(pool, emulator):
    for number in range(1000):
        emulator.add_sandbox(f"s{number}")
    emulator.reset_log()
    pool.ctl("refresh")
    assert len(pool.names()) == 1000
    assert all((pool.path / name).is_dir() for name in pool.names()[:50])
    assert [request.query["pageSize"] for request in emulator.requests("list")] == ["100"] * 10
    assert set(emulator.counts()) <= {"list", "token"}


@pytest.mark.emulator(limits=Limits(page=3))
def test_lists_keep_this_installations_sandboxes_that_are_not_gone(make_mount, backend, emulator):
    shown = {"RUNNING": "running", "PAUSED": "paused", "PAUSING": "pausing", "TERMINATED": "error",
             "RESUMING": "resuming", "PROVISIONING": "provisioning", "NOVEL": "provisioning"}
    for state in [*shown, "DEPROVISIONING", "DELETED", "STOPPING"]:
        emulator.add_sandbox(state, state=f"STATE_{state}")
    emulator.add_sandbox("theirs", installation="test2")
    for name in ("..", "a/b", "", "a b"):
        emulator.add_sandbox(name)
    pool = make_mount(backend).pool()
    assert {name: pool.sandbox(name).status() for name in pool.names()} == shown
    assert emulator.count("exec") == 0


@pytest.mark.parametrize("reply", [
    lambda request: Response.json({"nextPageToken": "again"}),
    lambda request: Response.json({"nextPageToken": str(request.arrived)}),
    lambda request: Response.html(404, "Not Found"),
    lambda request: Response(200, b""),
], ids=["same-page", "endless", "html-404", "empty"])
@pytest.mark.options("retry_timeout=1")
def test_a_bad_list_is_an_error_and_never_an_empty_pool(sandbox, pool, emulator, reply):
    emulator.faults.add(reply, "list")
    with fails_with(errno.EIO):
        pool.ctl("refresh")
    assert sandbox.must("echo alive") == "alive\n"


# Pause, snapshots and forks.

@pytest.mark.emulator(timing=Timing(create=0.2, pause=0.2, resume=0.2, snapshot=1))
def test_an_operation_that_is_not_found_is_not_taken_for_its_sandbox(pool, emulator):
    rule = emulator.faults.add(
        lambda request: api_error("NOT_FOUND", "The operation is not found.").response, "poll")
    sandbox = pool.create()
    sandbox.ctl("pause")
    assert emulator.find("box").state == "STATE_PAUSED"
    sandbox.ctl("resume")
    sandbox.ctl("snapshot one")
    assert sandbox.must("echo here") == "here\n" and rule.hits >= 4
    assert len(emulator.snapshots()) == emulator.count("snapshot") == 1


def test_a_life_that_google_cuts_short_is_reported(pool, emulator):
    def allow_a_day(request):
        request.body = json.dumps({**request.json(), "ttl": "86400s"}).encode()
        return False

    assert pool.create("whole", "ttl=200000").errors() == ""
    emulator.faults.add("refused", "create", when=allow_a_day)
    assert "after 86400 s" in pool.create("cut", "ttl=200000").errors()


def test_a_pause_keeps_what_the_pool_promises(sandbox):
    sandbox.must("sleep 300 >/dev/null 2>&1 & echo $! >pid")
    sandbox.ctl("pause")
    sandbox.ctl("resume")
    survived = sandbox.exec("kill -0 $(cat pid)")["exit_code"] == 0
    assert sandbox.pool.info()["pause_keeps"] == ("memory" if survived else "disk")


def test_no_command_goes_to_a_paused_sandbox(sandbox, emulator):
    sandbox.ctl("pause")
    emulator.reset_log()
    with fails_with(errno.EHOSTDOWN):
        sandbox.ctl("exec true")
    with fails_with(errno.EHOSTDOWN):
        os.listdir(sandbox.files)
    assert emulator.count("exec") == 0 and emulator.find("box").state == "STATE_PAUSED"


@pytest.mark.emulator(timing=Timing(pause=0.5, resume=0.5))
def test_pause_and_resume_survive_a_lost_reply(sandbox, emulator):
    for verb, state in (("pause", "STATE_PAUSED"), ("resume", "STATE_RUNNING")):
        rule = emulator.faults.add("lost", verb, nth=1)
        sandbox.ctl(verb)
        assert (rule.hits, emulator.find("box").state) == (1, state)


def test_snapshots_are_named_owned_and_made_once(make_mount, backend, sandbox, pool, emulator):
    emulator.faults.add("lost", "snapshot", nth=1)
    sandbox.ctl("snapshot snap ttl=900")
    with fails_with(errno.EEXIST):
        sandbox.ctl("snapshot snap")
    assert bodies(emulator, "snapshot") == [
        {"displayName": "dly:test:snap", "owner": "test", "ttl": "900s"}]
    shown = json.loads((pool.path / ".snapshots/snap").read_text())
    assert (shown["kind"], shown["source"]) == ("memory", "box")
    assert os.listdir(make_mount(backend, installation="other").pool().path / ".snapshots") == []
    os.unlink(pool.path / ".snapshots/snap")
    assert emulator.snapshots() == []


@pytest.mark.emulator(timing=Timing(ready=0.3))
def test_a_forks_snapshot_is_never_listed_and_goes_once_the_fork_answers(sandbox, pool, emulator):
    sandbox.must("echo kept > file")
    seen = []

    def look():
        pool.ctl("refresh")
        seen.append((len(emulator.snapshots()), os.listdir(pool.path / ".snapshots"),
                     time.monotonic() >= emulator.find("twin").ready_at))

    delay(emulator, "delete_snapshot", emulator.delete_snapshot, look)
    sandbox.ctl("fork twin")
    assert seen == [(1, [], True)] and emulator.snapshots() == []
    assert pool.sandbox("twin").must("cat file") == "kept\n"


def test_a_fork_that_fails_leaves_no_snapshot(sandbox, emulator):
    emulator.faults.add(refuse_with("INVALID_ARGUMENT"), "create")
    with fails_with(errno.EINVAL):
        sandbox.ctl("fork twin")
    assert emulator.count("snapshot") == 1 and emulator.snapshots() == []


# Failures of :execute. tests/unit/test-gcp-exec.c checks what each of them means.

@pytest.mark.parametrize("failure", ["unreachable", "no_answer", "request_too_big", "precondition"])
def test_a_passing_failure_is_retried_and_the_command_runs_once(sandbox, emulator, failure):
    sandbox.must("true")
    rule = emulator.faults.add(EXECUTE_FAILURES[failure], "exec", times=2)
    assert sandbox.must("echo ran >> log; cat log") == "ran\n"
    assert rule.hits == 2


def test_a_command_that_google_refuses_is_not_resent(sandbox, emulator):
    sandbox.must("true")
    rule = emulator.faults.add(EXECUTE_FAILURES["bad_command"], "exec")
    reply = sandbox.ask("exec true")
    assert reply["error"] == "invalid_request" and "maxCommandBytes" in reply["message"]
    assert rule.hits == 1


def test_an_expired_sandbox_is_gone_although_execute_says_400(sandbox, pool, emulator):
    with open(sandbox.path / "ctl", "r+b", 0) as ctl:
        emulator.delete_sandbox("box")
        with fails_with(errno.ENOENT, errno.ESTALE):
            ctl.write(b"exec true\n")
    assert pool.names() == []


def test_transfers_fill_the_limits_and_never_pass_them(mount, sandbox, emulator):
    emulator.keep_bodies = True
    data = os.urandom(6 << 20)
    (sandbox.files / "big").write_bytes(data)
    sandbox.sync()
    mount.remount()
    assert (sandbox.files / "big").read_bytes() == data
    calls = [json.loads(base64.b64decode(body["inputs"][2]["data"]))
             for body in bodies(emulator, "exec")]
    assert 120_000 < max(len(call["command"]) for call in calls) <= 131_071
    assert all(0 < call["timeout"] <= 300 and call.get("cwd", "/") == "/" for call in calls)
    assert {request.status for request in emulator.requests("exec")} == {200}


# Quotas and capabilities.

def test_a_429_backs_off_for_as_long_as_google_asks(pool, emulator):
    emulator.faults.add(refuse_with("RESOURCE_EXHAUSTED", retry_delay=1.5), "create", nth=1)
    pool.create("box")
    first, second = emulator.requests("create")
    assert second.arrived - first.arrived >= 1.5
    assert pool.stats()["retries"] >= 1


@pytest.mark.options("retry_timeout=1")
@pytest.mark.parametrize("limits", [Limits(writes=1), Limits(sandboxes=1)], ids=["rate", "count"])
def test_an_exhausted_quota_says_what_to_do(pool, emulator, limits):
    emulator.limits = limits
    pool.create("first")
    with fails_with(errno.EDQUOT):
        pool.create("second")
    assert "insufficient_capacity" in pool.mount.errors()
    assert "raise the project's quota" in pool.mount.errors()


@pytest.mark.unsanitized
def test_pools_of_one_project_share_500_writes_a_minute(make_mount, backend, emulator):
    mount = make_mount(backend, pools={"second": backend.pool_config()})
    names = [f"s{number}" for number in range(501)]
    for name in names:
        emulator.add_sandbox(name)
    pools = [mount.pool(), mount.pool("second")]
    for pool in pools:
        pool.ctl("refresh")
    start = time.monotonic()
    for number, name in enumerate(names[:500]):
        os.rmdir(pools[number % 2].path / name)
    with ThreadPoolExecutor() as threads:
        last = threads.submit(os.rmdir, pools[0].path / names[500])
        time.sleep(1)
        assert emulator.count("delete") == 500 or time.monotonic() - start > 60
        mount.kill()
        last.exception()
    assert emulator.throttled == 0


@pytest.mark.pool(maxConcurrency=2)
def test_max_concurrency_counts_paused_sandboxes(pool, emulator):
    pool.create("a").ctl("pause")
    pool.create("b")
    with fails_with(errno.EDQUOT):
        os.mkdir(pool.path / "c")
    assert emulator.count("create") == 2


def test_info_tells_what_is_lacking_too(sandbox, pool):
    can = pool.info()["capabilities"]
    assert all(can[name] for name in ("pause", "snapshot", "fork"))
    assert not any(can[name] for name in ("egress", "move_ttl"))
    with fails_with(errno.ENOTSUP):
        sandbox.ctl("ttl 100")
