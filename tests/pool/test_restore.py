"""restore, and what a crash or a failure in the middle of it leaves."""

import datetime
import errno
import json
import os
import subprocess
import threading

import pytest

from emulators.wire import Response
from harness import fails_with, wait_for
from harness.setups import OTHER_BACKENDS, one_setup_of_each_server, run_on

on_gcp = pytest.mark.backends("gcp")
# The requests that change something, in order.
STEPS = [("create", 1), ("delete", 1), ("create", 2), ("delete", 2)]


@pytest.fixture
def changed(sandbox):
    """It has the snapshot "good", and has changed since."""
    sandbox.must("mkdir src; echo good >src/a; echo good >removed")
    sandbox.ctl("snapshot good")
    sandbox.must("echo evil >src/a; rm removed; echo evil >added")
    return sandbox


def at_provider(sandbox):
    return [one.display_name.split(":")[2] for one in sandbox.backend.emulator.sandboxes()]


def expiry(sandbox):
    return datetime.datetime.strptime(sandbox.info()["expires"], "%Y-%m-%dT%H:%M:%SZ")


def refuse(_request):
    return Response.json({"error": {"status": "INVALID_ARGUMENT", "message": "no"}}, 400)


@run_on([("local", "writeback", "gnu"), ("gcp", "writeback", "gnu"), ("gcp", "sync", "busybox"),
         *OTHER_BACKENDS, *one_setup_of_each_server(0)])
def test_a_shell_in_files_goes_on_working(changed):
    changed.start("server", "sleep 600")
    before = changed.info()
    assert before["from"] is None
    done = changed.sh("cd src; cat a; echo pending >new; echo 'restore good' >../../ctl; "
                      "cat a; ls . ..; echo after >b; echo 'must cat src/b' >../../ctl")
    assert done.stdout.split() == "evil good .: a ..: removed src".split()
    assert changed.read("stdout") == "after\n"
    assert os.listdir(changed.path / "jobs") == []
    after = changed.info()
    assert (after["from"], after["state"]) == ("good", "running") and after["id"] != before["id"]
    listed = json.loads(changed.mount.cli("ls", "--json", changed.pool.name).stdout)
    assert [(one["name"], one["id"]) for one in listed] == [("box", after["id"])]
    assert changed.mount.errors() == ""


def test_it_keeps_the_ttl_and_info_names_the_snapshot(changed, pool):
    other = pool.create("other", "from=good", "ttl=2h")
    assert other.info()["from"] == "good"
    expires = expiry(other)
    other.ctl("pause")
    assert other.ask({"op": "restore", "snapshot": "good"}) == {"ok": True}
    assert other.status() == "running"
    assert abs(expiry(other) - expires).total_seconds() < 30
    assert other.must("cat src/a") == "good\n"


def test_a_running_exec_ends_and_an_open_file_goes_stale(changed):
    reply = {}
    runner = threading.Thread(target=lambda: reply.update(changed.ask("exec touch up; sleep 600")))
    with open(changed.files / "added", "rb", 0) as file:
        runner.start()
        wait_for(lambda: changed.remote("ls").count("up"))
        changed.ctl("restore good")
        with fails_with(errno.ESTALE, errno.ENOENT):
            file.read()
    runner.join(60)
    assert reply and reply.get("exit_code") != 0
    assert changed.must("cat src/a") == "good\n"


@on_gcp
def test_a_write_meanwhile_waits_and_survives_a_crash(changed):
    reached, go = threading.Event(), threading.Event()
    changed.faults.add(refuse, "delete", when=lambda _: reached.set() or not go.wait(30))
    with subprocess.Popen(["sh", "-c", "echo restore good >ctl"], cwd=changed.path) as restore:
        assert reached.wait(30)
        with subprocess.Popen(["sh", "-c", "echo mine >files/mine"], cwd=changed.path) as writer:
            with pytest.raises(subprocess.TimeoutExpired):
                writer.wait(1)
            go.set()
    assert restore.returncode == writer.returncode == 0
    changed.sync()
    rule = changed.faults.add("stalled", "exec")
    (changed.files / "mine").write_text("journaled")
    changed.mount.kill()
    changed.faults.remove(rule)
    changed.mount.start()
    assert changed.must("cat src/a mine") == "good\njournaled"


def test_an_unknown_snapshot_changes_nothing(changed):
    with fails_with(errno.ENOENT):
        changed.ctl("restore missing")
    assert changed.must("cat src/a") == "evil\n"


@on_gcp
@pytest.mark.parametrize("kind", ["create", "delete"])
def test_after_a_failure_the_old_one_is_there(changed, kind):
    changed.faults.add(refuse, kind, nth=1)
    assert not changed.ask("restore good")["ok"]
    assert changed.must("cat src/a") == "evil\n"
    changed.pool.ctl("refresh")
    assert changed.pool.names() == at_provider(changed) == ["box"]


@on_gcp
def test_the_stand_in_serves_if_the_name_cannot_be_had(changed, pool):
    changed.faults.add(refuse, "create", nth=2)
    changed.ctl("restore good")
    assert "other machines see it as box-restore-" in changed.errors()
    changed.mount.remount()
    assert pool.names() == ["box"] and changed.must("cat src/a") == "good\n"
    assert changed.mount.cli("create", "gcp/box", check=False).returncode == 1
    changed.ctl("restore good")
    assert at_provider(changed) == ["box"]


@on_gcp
def test_a_stand_in_that_has_gone_bars_no_later_restore(changed, pool, make_mount):
    changed.faults.add(refuse, "create", nth=2)
    changed.ctl("restore good")
    [stand_in] = at_provider(changed)
    make_mount(changed.backend, start=False).cli("rm", f"gcp/{stand_in}")
    pool.ctl("refresh")
    successor = pool.create("box")
    successor.ctl("restore good")
    assert at_provider(successor) == ["box"] and successor.must("cat src/a") == "good\n"


@on_gcp
def test_a_delete_that_lands_after_the_crash_leaves_one_too(changed, pool):
    old = changed.backend.emulator.find("box")
    rule = changed.faults.add("stalled", "delete", nth=1)
    with subprocess.Popen(["sh", "-c", "echo restore good >ctl"], cwd=changed.path,
                          stderr=subprocess.DEVNULL):
        wait_for(lambda: rule.hits)
        changed.mount.kill()
    changed.mount.start()
    assert pool.names() == ["box"]
    assert old not in changed.backend.emulator.sandboxes()
    assert changed.must("cat src/a") == "good\n"


@on_gcp
def test_a_create_after_the_crash_finds_the_name_taken(changed):
    rule = changed.faults.add("lost", "delete", nth=1)
    changed.faults.add("refused", when=lambda _: rule.hits > 0)
    with subprocess.Popen(["sh", "-c", "echo restore good >ctl"], cwd=changed.path,
                          stderr=subprocess.DEVNULL):
        wait_for(lambda: rule.hits)
        changed.mount.kill()
    changed.faults.clear()
    assert changed.mount.cli("create", "gcp/box", check=False).returncode == 1
    changed.mount.start()
    assert changed.must("cat src/a") == "good\n"


@on_gcp
@pytest.mark.parametrize("lands", [False, True], ids=["before", "after"])
@pytest.mark.parametrize("kind,nth", STEPS)
def test_a_crash_leaves_exactly_one(changed, pool, kind, nth, lands):
    rule = changed.faults.add("lost" if lands else "stalled", kind, nth=nth)
    changed.faults.add("stalled", when=lambda _: rule.hits > 0)
    with subprocess.Popen(["sh", "-c", "echo restore good >ctl"], cwd=changed.path,
                          stderr=subprocess.DEVNULL):
        wait_for(lambda: rule.hits)
        changed.mount.kill()
    changed.faults.clear()
    changed.mount.start()

    def settled():
        pool.ctl("refresh")
        return len(at_provider(changed)) == 1

    wait_for(settled)
    assert pool.names() == ["box"]
    assert changed.must("cat src/a; ls").split() in (["good", "removed", "src"],
                                                     ["evil", "added", "src"])
    changed.delete()
    pool.ctl("refresh")
    assert pool.names() == at_provider(changed) == []
