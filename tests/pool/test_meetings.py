"""Operations that meet, in one mount or in a mount and the command."""

import concurrent.futures
import datetime
import errno
import os

import pytest

from emulators.wire import Response
from harness import fails_with, wait_for

pytestmark = pytest.mark.backends("gcp")


@pytest.fixture
def changed(sandbox):
    """It has the snapshot "good", and has changed since."""
    sandbox.must("echo good >log")
    sandbox.ctl("snapshot good")
    sandbox.must("echo evil >log")
    return sandbox


@pytest.fixture
def threads():
    with concurrent.futures.ThreadPoolExecutor(2) as executor:
        yield executor


def give_it_time(future):
    """An operation that does not wait for the held one ends within this time."""
    concurrent.futures.wait([future], 1)
    return future


def at_provider(sandbox):
    return [one.display_name.split(":")[2] for one in sandbox.backend.emulator.sandboxes()]


@pytest.mark.backends("e2b")
def test_a_ttl_during_a_restore_holds(changed, emulator, threads):
    changed.ctl("ttl 600")
    with emulator.holding("create") as arrived:
        restore = threads.submit(changed.ask, "restore good")
        assert arrived.wait(30)
        ttl = give_it_time(threads.submit(changed.ask, "ttl 3000"))
    assert restore.result()["ok"] and ttl.result()["ok"]
    changed.pool.ctl("refresh")
    expires = datetime.datetime.strptime(changed.info()["expires"], "%Y-%m-%dT%H:%M:%S%z")
    assert (expires - datetime.datetime.now(datetime.timezone.utc)).total_seconds() > 2000


def test_two_restores_leave_one_sandbox(changed, mount, emulator, threads):
    with emulator.holding("delete") as arrived:
        first = threads.submit(changed.ask, "restore good")
        assert arrived.wait(30)
        second = give_it_time(threads.submit(mount.cli, "ctl", "gcp/box", "restore", "good"))
    assert first.result()["ok"] and second.result()
    assert at_provider(changed) == ["box"]
    changed.must("echo mine >>log")
    assert mount.cli("exec", "--sandbox", "gcp/box", "--", "cat", "log").stdout == "good\nmine\n"
    assert mount.errors() == ""


def test_rm_during_a_restore_deletes_it(changed, mount, emulator, threads):
    with emulator.holding("create") as arrived:
        restore = threads.submit(changed.ask, "restore good")
        assert arrived.wait(30)
        remove = give_it_time(threads.submit(mount.cli, "rm", "gcp/box"))
    assert restore.result()["ok"] and remove.result()
    changed.pool.ctl("refresh")
    assert changed.pool.names() == at_provider(changed) == []


def test_an_answer_about_the_old_id_does_not_hide_a_restored_sandbox(changed, pool, threads):
    changed.faults.add(lambda _: Response.json({}), "list", times=1)
    stall = changed.faults.add("stalled", "get", nth=1)
    refresh = threads.submit(pool.ctl, "refresh")
    wait_for(lambda: stall.hits)
    changed.ctl("restore good")
    changed.faults.remove(stall)
    refresh.result()
    pool.ctl("refresh")
    assert pool.names() == ["box"]
    assert changed.must("cat log") == "good\n"


@pytest.mark.backends("gcp", "local")
def test_a_descriptor_from_before_a_restore_is_stale(changed):
    with open(changed.files / "log", "ab", 0) as log:
        changed.ctl("restore good")
        with fails_with(errno.ESTALE):
            log.write(b"late\n")
    assert changed.must("cat log") == "good\n"
    assert (changed.files / "log").read_text() == "good\n"


@pytest.mark.backends("local")
def test_a_restore_is_refused_with_a_working_dir(make_mount, backend, workdir):
    box = make_mount(backend, keys={"workingDir": workdir}).pool().create()
    box.ctl("snapshot good")
    with fails_with(errno.ENOTSUP):
        box.ctl("restore good")
    box.must("echo still >here")
    assert (workdir / "here").read_text() == "still\n"


@pytest.mark.pool(idlePause="1s")
def test_the_first_use_meets_the_idle_timer(sandbox, mount, emulator, threads):
    sandbox.must("touch a")
    mount.unmount()
    with emulator.holding("get") as arrived:
        mount.start()
        assert arrived.wait(30)
        listing = give_it_time(threads.submit(os.listdir, sandbox.files))
    if not concurrent.futures.wait([listing], 20).done:
        mount.abort("ls and the idle timer wait for each other")
    assert listing.result() == ["a"]


@pytest.mark.backends("e2b")
def test_a_file_closed_while_another_process_pauses_is_sent(sandbox, mount, tmp_path):
    """It has its own state directory, so only the provider can tell the mount of the resume."""
    env = {**mount.env, "XDG_STATE_HOME": str(tmp_path)}
    name = f"{sandbox.pool.name}/box"
    os.listdir(sandbox.files)
    outage = sandbox.faults.add("502", "exec")  # so that the file cannot land before the pause
    (sandbox.files / "a").write_text("text")
    mount.cli("ctl", name, "pause", env=env)
    sandbox.faults.remove(outage)
    wait_for(lambda: "paused" in mount.errors())
    mount.cli("ctl", name, "resume", env=env)
    wait_for(lambda: sandbox.pool.stats()["pending_changes"] == 0)
    assert sandbox.must("cat a") == "text"
