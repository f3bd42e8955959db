"""What a pool adds to any adapter: states, lists, expiry and the checks at mount time."""

import contextlib
import errno
import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from emulators.faults import Fault
from emulators.gcp.model import DAY, Timing
from emulators.server import Response
from harness.mount import MountFailed, config_text
from harness.tools import fails_with, wait_for

on_gcp = pytest.mark.backends("gcp")


@on_gcp
@pytest.mark.emulator(timing=Timing(create=1, ready=1))
def test_mkdir_returns_early_and_the_first_use_waits(pool):
    os.mkdir(pool.path / "box")
    sandbox = pool.sandbox("box")
    assert sandbox.status() == "provisioning"
    assert os.listdir(sandbox.files) == []
    sandbox.wait_status("running")
    assert pool.mount.errors() == ""


@on_gcp
@pytest.mark.emulator(timing=Timing(create=1))
def test_rmdir_while_provisioning_leaves_nothing(pool, emulator):
    os.mkdir(pool.path / "box")
    os.rmdir(pool.path / "box")
    pool.ctl("refresh")
    assert pool.names() == emulator.sandboxes() == []


@on_gcp
@pytest.mark.emulator(timing=Timing(create=0.3))
def test_a_failed_start_stays_until_rmdir(pool, emulator):
    emulator.operation_errors.append((8, "No room in the region."))
    with fails_with(errno.EDQUOT):
        pool.ctl("create box")
    sandbox = pool.sandbox("box")
    pool.ctl("refresh")
    assert sandbox.status() == "error" and "No room" in sandbox.info()["reason"]
    with fails_with(errno.EIO):
        os.listdir(sandbox.files)
    sandbox.delete()
    assert pool.create("box").status() == "running"


@on_gcp
@pytest.mark.options("retry_timeout=1")
@pytest.mark.slow
def test_a_resume_that_never_answers_can_be_tried_again(sandbox, emulator):
    sandbox.must("echo kept >f")
    sandbox.ctl("pause")
    emulator.born_dead = True
    with fails_with(errno.EIO):
        sandbox.ctl("resume")
    sandbox.pool.ctl("refresh")
    assert sandbox.status() == "error"
    emulator.find("box").dead = False
    sandbox.ctl("resume")
    assert sandbox.must("cat f") == "kept\n"


@on_gcp
def test_a_known_name_needs_no_list(pool, sandbox, emulator):
    emulator.faults.add(Fault.STALLED, ("list", "get"))
    sandbox.ctl("refresh")
    lists = emulator.count("list")
    (sandbox.files / "f").write_text("x")
    assert sandbox.must("cat f") == "x"
    assert emulator.count("list") == lists


@on_gcp
def test_a_lagging_list_drops_nothing_and_brings_nothing_back(pool, emulator):
    pool.create("old")
    stale = {"sandboxEnvironments": [emulator.find("old").json()]}
    new = pool.create("new")
    pool.sandbox("old").delete()
    rule = emulator.faults.add(lambda request: Response.json(stale), "list")
    pool.ctl("refresh")
    assert rule.hits == 1 and pool.names() == ["new"]

    stale["sandboxEnvironments"] = [emulator.find("new").json()]
    new.ctl("pause")
    pool.ctl("refresh")
    assert new.status() == "paused"


@on_gcp
def test_what_someone_else_paused_or_replaced(pool, sandbox, emulator):
    emulator.pause_sandbox("box")
    assert sandbox.must("echo awake | tee f") == "awake\n"
    assert "woke" in sandbox.errors()

    assert (sandbox.files / "f").exists()
    emulator.delete_sandbox("box")
    emulator.add_sandbox("box")
    pool.ctl("refresh")
    assert os.listdir(sandbox.files) == []


@on_gcp
def test_a_sandbox_that_someone_else_is_starting_is_waited_for(pool, emulator):
    starting = emulator.add_sandbox("box", state="STATE_PROVISIONING")
    pool.ctl("refresh")

    def finish_starting(request):
        reply = Response.json(starting.json())
        starting.state = "STATE_RUNNING"
        return reply

    emulator.faults.add(finish_starting, "get", times=1)
    assert pool.sandbox("box").must("echo up") == "up\n"


@on_gcp
def test_a_providers_own_expiry_is_warned_of_and_left_to_the_provider(pool, emulator):
    emulator.add_sandbox("soon", ttl=3600).created -= 7 * DAY
    emulator.add_sandbox("late", ttl=5 * DAY)
    # The adapter takes the last 5 minutes for its margin, so this one looks overdue.
    emulator.add_sandbox("overdue", ttl=100)
    pool.ctl("refresh")
    wait_for(lambda: "expires at" in pool.sandbox("soon").errors())
    time.sleep(1)
    assert pool.sandbox("late").errors() == ""
    assert emulator.count("delete") == 0


@pytest.mark.backends("local")
def test_default_snapshot_names_are_valid_and_distinct(pool):
    sandbox = pool.create("n" * 40)
    names = {sandbox.ask("snapshot")["name"] for _ in range(2)}
    assert len(names) == 2 and names == set(os.listdir(pool.path / ".snapshots"))


def test_one_error_names_all_that_is_missing(make_backend, make_mount):
    gcp, e2b = make_backend("gcp"), make_backend("e2b")
    gcp.emulator.denied = True
    pools = {"refused": gcp.pool_config(),
             "partial": {**gcp.pool_config(), "project": None, "reasoningEngine": None},
             "keyless": {**e2b.pool_config(), "credentials.file": None}}
    with pytest.raises(MountFailed) as failure:
        make_mount(pools=pools)
    for words in "pool refused", "project", "reasoningEngine", "pool keyless", "nocheck":
        assert words in str(failure.value)

    mount = make_mount(pools=pools, options=["nocheck"])
    assert all(mount.pool(name).info()["missing"] for name in pools)
    with fails_with(errno.EACCES):
        mount.pool("refused").names()


@on_gcp
def test_an_unreachable_provider_does_not_stop_the_mount(make_mount, backend, emulator):
    emulator.add_sandbox("box")
    with emulator.outage():
        mount = make_mount(backend)
        assert mount.pool("local").create("other").must("echo fine") == "fine\n"
        assert mount.pool().info()["missing"] == []
    assert mount.pool().names() == ["box"]


@on_gcp
@pytest.mark.options("retry_timeout=2")
def test_a_reload_never_loses_pending_changes(mount, sandbox, backend, emulator):
    os.listdir(sandbox.files)
    changed = {"gcp": {**backend.pool_config(), "maxConcurrency": 7}}
    mount.config_file.write_text(config_text(changed))
    with open(sandbox.files / "f", "w") as file:
        emulator.faults.add(Fault.REFUSED, "exec")
        file.write("pending")
    os.kill(mount.pid, signal.SIGHUP)
    wait_for(lambda: "The old configuration stays" in mount.errors())
    assert sandbox.pool.info()["limits"]["max_concurrency"] is None

    emulator.heal()
    os.kill(mount.pid, signal.SIGHUP)
    wait_for(lambda: sandbox.pool.info()["limits"]["max_concurrency"] == 7)
    assert sandbox.remote("cat f") == "pending"


@pytest.mark.no_quota
@pytest.mark.parametrize("refusal", [False, True])
def test_a_reload_goes_through_steady_writes_and_fails_none(mount, sandbox, backend, refusal):
    def write():
        while not done.wait(0.005):
            (sandbox.files / str(len(written))).write_text("x")
            written.append(str(len(written)))

    if refusal:
        sandbox.must("mkdir gone")
        os.listdir(sandbox.files / "gone")
        with open(sandbox.files / "gone/f", "wb", 0) as file:
            (sandbox.root / "gone").rename(sandbox.root.parent / "gone")
            (sandbox.root / "gone").touch()
            file.write(b"refused")
        wait_for(lambda: sandbox.pool.stats()["refused_changes"])
    done, written = threading.Event(), []
    with ThreadPoolExecutor() as threads:
        writer = threads.submit(write)
        try:
            for limit in (7, 8, 9):
                wanted = len(written) + 20
                wait_for(lambda: len(written) > wanted or writer.done())
                keys = {**backend.pool_config(), "maxConcurrency": limit}
                assert mount.reload({backend.name: keys}), mount.errors()
                assert sandbox.pool.info()["limits"]["max_concurrency"] == limit
        finally:
            done.set()
        writer.result()
    wait_for(lambda: sandbox.pool.stats()["pending_changes"] == 0)
    assert all((sandbox.root / name).read_text() == "x" for name in written)


@on_gcp
@pytest.mark.no_quota
def test_a_reload_hands_pending_changes_to_the_new_pool(mount, sandbox, backend, emulator):
    def change_once_more(command, stdout):
        """Runs while the reply to the reload's barrier is on its way."""
        if (sandbox.root / "early").exists():
            emulator.rewrite_stdout = None
            emulator.faults.add(Fault.BAD_GATEWAY, "exec")
            log.write(b"late\n")
        return stdout

    sandbox.must("echo first >log")
    with (open(sandbox.files / "log", "ab", 0) as log,
          open(sandbox.files / "early", "wb", 0) as file):
        emulator.rewrite_stdout = change_once_more
        file.write(b"early")
        assert mount.reload({"gcp": {**backend.pool_config(), "maxConcurrency": 7}})
        with fails_with(errno.ESTALE):
            log.write(b"too late\n")
        for stale in (log, file):
            with contextlib.suppress(OSError):
                stale.close()
    assert sandbox.pool.stats()["pending_changes"] == 1
    assert sandbox.remote("cat log") == "first\n"
    emulator.heal()
    wait_for(lambda: sandbox.pool.stats()["pending_changes"] == 0)
    assert sandbox.remote("cat early log") == "earlyfirst\nlate\n"


@on_gcp
def test_a_reload_keeps_what_changed_while_it_waited(mount, pool, sandbox, backend, emulator):
    def change_the_pool(command, stdout):
        """Runs while the reply to the reload's barrier is on its way."""
        emulator.rewrite_stdout = None
        pool.create("new")
        old.delete()
        return stdout

    old = pool.create("old")
    with open(sandbox.files / "f", "wb", 0) as file:
        file.write(b"pending")
        emulator.rewrite_stdout = change_the_pool
        assert mount.reload({"gcp": {**backend.pool_config(), "maxConcurrency": 7}})
        with contextlib.suppress(OSError):
            file.close()
    assert pool.names() == ["box", "new"]


@on_gcp
def test_a_create_that_a_reload_cuts_short_is_not_called_failed(mount, pool, backend, emulator):
    first_command = emulator.faults.add(Fault.STALLED, "exec", times=1)
    with ThreadPoolExecutor() as threads:
        reply = threads.submit(pool.ask, "create box")
        wait_for(lambda: first_command.hits)
        assert mount.reload({"gcp": {**backend.pool_config(), "maxConcurrency": 7}})
    assert "reloaded. Open the path again" in reply.result()["message"]
    assert pool.sandbox("box").must("echo fine") == "fine\n"


@on_gcp
def test_a_reload_leaves_an_unchanged_pools_journal_alone(mount, sandbox, backend, emulator):
    (sandbox.files / "first").write_text("sent")
    sandbox.sync()
    pools = {"gcp": backend.pool_config(), "more": {"adapter": "local"}}
    mount.config_file.write_text(config_text(pools))
    os.kill(mount.pid, signal.SIGHUP)
    wait_for(mount.pool("more").path.exists)
    with open(sandbox.files / "f", "w") as file, emulator.outage():
        file.write("pending")
        file.close()
        mount.kill()
    mount.start()
    assert sandbox.must("cat f") == "pending"


@on_gcp
@pytest.mark.options("retry_timeout=1")
def test_a_journal_waits_for_its_pool_and_its_provider(mount, sandbox, emulator):
    os.listdir(sandbox.files)
    with open(sandbox.files / "f", "w") as file:
        emulator.begin_outage()
        file.write("pending")
    mount.kill()

    config = mount.config_file.read_text()
    mount.config_file.write_text(config_text({}))
    assert "no pool gcp" in mount.start().errors()
    mount.config_file.write_text(config)
    os.kill(mount.pid, signal.SIGHUP)
    wait_for(sandbox.pool.path.exists)
    assert sandbox.pool.stats()["pending_changes"] > 0
    emulator.end_outage()
    wait_for(lambda: sandbox.remote("cat f", check=False) == "pending")
