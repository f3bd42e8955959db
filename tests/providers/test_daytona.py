"""What is particular to the daytona adapter."""

import datetime
import errno
import time

import pytest

from harness import MountFailed, fails_with, wait_for

pytestmark = pytest.mark.backends("daytona")

LAGGING = pytest.mark.emulator(list_lag=3600)


def actions(emulator):
    return [each.path.rpartition("/")[2] for each in emulator.requests("pause", "resume")]


def expiry(sandbox):
    return datetime.datetime.fromisoformat(sandbox.info()["expires"]).timestamp()


@pytest.mark.pool({"image": "python:3.12", "target": "eu", "allowEgress": "no", "env.A": "1"})
def test_a_create_carries_the_pools_and_the_requests_settings(pool, emulator):
    pool.create("My.box", "ttl=601", "env.B=2")
    spec = emulator.find("My.box").spec
    assert spec.pop("labels")["dly.version"] == "1"
    assert spec == {"name": "dly1-test-_my_1box", "target": "eu", "env": {"A": "1"},
                    "buildInfo": {"dockerfileContent": "FROM python:3.12\n"}, "ttlMinutes": 11,
                    "networkBlockAll": True, "autoStopInterval": 0, "autoDeleteInterval": -1}

    pool.create("other", "template=daytona-small")
    spec = emulator.find("other").spec
    assert spec["snapshot"] == "daytona-small" and not spec.keys() & {"buildInfo", "ttlMinutes"}


def test_an_image_is_only_a_name(make_mount, backend):
    with pytest.raises(MountFailed, match="not the name of an image"):
        make_mount(backend, keys={"image": "debian AS base"})


@pytest.mark.pool(image="nobody/nothing")
def test_a_failed_build_stays_as_error_until_rmdir(pool, emulator):
    (pool.path / "box").mkdir()
    sandbox = pool.sandbox("box")
    sandbox.wait_status("error")
    pool.mount.remount()
    assert "pull access denied" in sandbox.ask("exec true")["message"]
    sandbox.delete()
    assert emulator.sandboxes() == []


@LAGGING
def test_a_remount_is_not_misled_by_the_lagging_list(make_mount, backend, emulator):
    for name in ("deleted", "paused", "replaced"):
        emulator.add_sandbox(name)
    pool = make_mount(backend).pool()
    pool.create("new")
    pool.sandbox("deleted").delete()
    pool.sandbox("paused").ctl("pause")
    pool.sandbox("replaced").delete()
    pool.create("replaced").must("echo second >a")

    pool.mount.remount()
    assert pool.names() == ["new", "paused", "replaced"]
    assert pool.sandbox("paused").status() == "paused"
    assert (pool.sandbox("replaced").files / "a").read_text() == "second\n"

    emulator.list_lag = 0
    emulator.reset_log()
    pool.ctl("refresh")
    assert emulator.counts() == {"list": 1}


@LAGGING
def test_a_name_that_the_list_does_not_show_yet_is_taken(sandbox, make_mount, emulator):
    other = make_mount(sandbox.backend).pool()
    with fails_with(errno.EEXIST):
        (other.path / "box").mkdir()
    other.ctl("refresh")
    assert other.names() == ["box"] and len(emulator.sandboxes()) == 1


@LAGGING
def test_a_fork_that_the_list_does_not_show_yet_keeps_its_origin(sandbox, pool, emulator):
    emulator.faults.add(lambda request: emulator.error(request, 400, "it is in use").response,
                        "delete_snapshot", nth=1)
    sandbox.ctl("fork child")
    pool.ctl("refresh")
    assert not list((pool.path / ".snapshots").iterdir()) and len(emulator.snapshots()) == 1


@pytest.mark.emulator(change_time=0.7)
def test_a_name_is_free_again_while_its_sandbox_is_being_deleted(sandbox, pool, emulator):
    first = emulator.find("box")
    sandbox.delete()
    pool.create("box")
    assert emulator.find("box") is not first


@pytest.mark.parametrize("template, action, survives",
                         [("daytona-small", "stop", False), ("daytona-vm", "pause", True)])
def test_pause_is_what_the_sandbox_allows(pool, emulator, template, action, survives):
    sandbox = pool.create("box", f"template={template}")
    sandbox.must("sleep 300 >/dev/null 2>&1 & echo $! >pid")
    sandbox.ctl("pause")
    assert sandbox.status() == "paused"
    sandbox.ctl("resume")
    assert actions(emulator) == [action, "start"]
    assert (sandbox.exec("kill -0 $(cat pid)")["exit_code"] == 0) == survives


def test_a_class_that_cannot_pause_after_all_is_stopped(pool, emulator):
    sandbox = pool.create("box", "template=daytona-vm")
    emulator.faults.add(lambda request: emulator.error(request, 422, "unsupported").response,
                        "pause", nth=1)
    sandbox.ctl("pause")
    assert actions(emulator) == ["pause", "stop"]


@LAGGING
def test_an_auto_stopped_sandbox_shows_as_paused(make_mount, backend, emulator):
    box = emulator.add_sandbox("box")
    sandbox = make_mount(backend).pool().sandbox("box")
    sandbox.must("echo kept >a")
    box.active -= 16 * 60
    with fails_with(errno.EHOSTDOWN):
        sandbox.ctl("exec true")
    sandbox.pool.ctl("refresh")
    assert (sandbox.status(), box.state) == ("paused", "stopped")
    sandbox.ctl("resume")
    assert sandbox.must("cat a") == "kept\n"


def test_a_running_vm_is_saved_with_its_memory(pool, emulator):
    sandbox = pool.create("box", "template=daytona-vm")
    sandbox.must("echo saved >a")
    sandbox.ctl("snapshot one")
    assert [each.memory for each in emulator.snapshots()] == [True]
    assert pool.create("copy", "from=one").must("cat a") == "saved\n"


def test_a_ttl_is_exact_although_daytona_counts_minutes(pool, emulator, make_mount):
    sandbox = pool.create("box", "ttl=3000")
    before = time.time()
    sandbox.ctl("ttl 601")
    after = time.time()
    assert emulator.find("box").deadline >= before + 660
    assert before + 600 <= expiry(make_mount(pool.backend).pool().sandbox("box")) <= after + 601
    sandbox.ctl("ttl 1")
    wait_for(lambda: not emulator.sandboxes())


def test_a_deadline_that_someone_else_moved_counts(pool, emulator):
    sandbox, box = pool.create("box", "ttl=600"), emulator.find("box")
    box.set_ttl(120)
    box.record()
    pool.ctl("refresh")
    assert expiry(sandbox) == int(box.deadline)


def test_the_toolbox_address_is_asked_for_once_if_it_is_missing(pool, emulator):
    emulator.names_toolbox = False
    sandbox = pool.create()
    assert sandbox.must("echo 1") + sandbox.must("echo 2") == "1\n2\n"
    assert emulator.count("address") == 1


def test_the_key_goes_to_no_unsafe_toolbox(make_mount, backend, emulator):
    emulator.toolbox_url = emulator.toolbox_url.replace("http:", "ftp:")
    emulator.add_sandbox("box")
    assert "not safe" in make_mount(backend).pool().sandbox("box").ask("exec true")["message"]
    assert emulator.count("exec") == 0


def test_a_named_retry_after_is_obeyed(pool, emulator):
    emulator.faults.add(lambda request: emulator.error(
        request, 429, "Rate limit exceeded", {"Retry-After-sandbox-create": 2}).response,
        "create", nth=1)
    pool.create()
    refused, taken = emulator.requests("create")
    assert taken.arrived - refused.arrived >= 2


@pytest.mark.emulator(change_time=0.3)
@pytest.mark.parametrize("word", ["from", "template"])
def test_an_inactive_snapshot_is_activated(sandbox, pool, emulator, word):
    sandbox.must("echo saved >a")
    sandbox.ctl("snapshot one")
    snapshot, = emulator.snapshots()
    origin = f"{word}={'one' if word == 'from' else snapshot.name}"
    snapshot.halted = "inactive"
    assert pool.create("copy", origin).must("cat a") == "saved\n"

    snapshot.halted = "error"
    assert "is error" in pool.ask(f"create other {origin}")["message"]
    assert emulator.snapshots() == [snapshot] and emulator.count("activate") == 1


def test_a_create_that_is_refused_after_it_made_the_sandbox_shows_as_error(pool, emulator):
    emulator.start_error = "the runner has no room"
    reply = pool.ask("create box")
    assert reply["error"] == "sandbox_failed" and "no room" in reply["message"]
    assert pool.sandbox("box").status() == "error"
    pool.sandbox("box").delete()
    assert emulator.sandboxes() == []


def test_a_gpu_template_is_refused_with_the_reason(pool):
    reply = pool.ask("create box template=daytona-gpu")
    assert reply["error"] == "unsupported" and "as soon as it stops" in reply["message"]
    assert pool.names() == []


@pytest.mark.emulator(has_ttl=False)
def test_the_mount_keeps_a_ttl_that_an_older_daytona_ignores(pool, emulator):
    sandbox = pool.create("box", "ttl=600")
    assert "only a mount" in sandbox.errors() and emulator.find("box").auto_stop == 15
    pool.mount.remount()
    assert 400 < expiry(sandbox) - time.time() <= 600
    sandbox.ctl("ttl 1")
    wait_for(lambda: not emulator.sandboxes())
