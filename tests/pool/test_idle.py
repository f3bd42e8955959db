"""idlePause."""

import concurrent.futures
import errno
import json
import os
import socket
import subprocess
import threading
import time

import pytest

from harness import fails_with, program, wait_for
from harness.setups import run_on

pytestmark = pytest.mark.pool(idlePause="1s")
on_gcp = pytest.mark.backends("gcp")
SEVERAL_LIMITS = 3


@run_on([("local", "writeback", "gnu"), ("gcp", "writeback", "gnu"), ("e2b", "writeback", "gnu"),
         ("daytona", "writeback", "gnu"), ("docker", "writeback", "gnu")])
def test_each_kind_of_use_resumes_it(sandbox):
    sandbox.must("echo old >a")
    for use in (lambda: (sandbox.files / "a").read_text() == "old\n",
                lambda: (sandbox.files / "b").write_text("new") and sandbox.must("cat b") == "new",
                lambda: sandbox.start("job", "true").exists()):
        wait_for(lambda: sandbox.info()["state"] == "paused")
        assert use()
        assert sandbox.status() == "running"
    assert sandbox.mount.errors() == ""


def test_other_processes_and_later_mounts_resume_it(sandbox, mount):
    name = f"{sandbox.pool.name}/box"
    sandbox.must("echo here >a")
    sandbox.wait_status("paused")
    assert json.loads(mount.cli("ls", "--json", sandbox.pool.name).stdout)[0]["idle"] >= 1
    assert mount.cli("exec", "--sandbox", name, "--", "cat", "a").stdout == "here\n"
    assert (sandbox.files / "a").read_text() == "here\n"
    sandbox.wait_status("paused")
    mount.remount()
    assert sandbox.must("cat a") == "here\n"


@pytest.mark.parametrize("was_idle", [False, True])
def test_one_that_a_user_paused_stays_paused(sandbox, was_idle):
    if was_idle:
        sandbox.wait_status("paused")
    sandbox.ctl("pause")
    with fails_with(errno.EHOSTDOWN):
        sandbox.ctl("exec true")
    with fails_with(errno.EHOSTDOWN):
        os.listdir(sandbox.files)
    assert sandbox.status() == "paused"


def hold_job(sandbox):
    return sandbox.start("job", "sleep 600").rmdir


def hold_file(sandbox):
    return open(sandbox.files / "a", "w").close


def hold_terminal(sandbox):
    client = subprocess.Popen(
        [program("differently"), "exec", "-t", "--sandbox", f"{sandbox.pool.name}/box", "--",
         "sh", "-c", "echo up; read _"], env=sandbox.mount.env, stdin=subprocess.PIPE,
        stdout=subprocess.PIPE)
    client.stdout.readline()
    return lambda: client.communicate(b"\n")


def hold_connection(sandbox):
    with socket.create_server(("127.0.0.1", 0)) as server:
        client = socket.create_connection(("127.0.0.1", sandbox.forward(server.getsockname()[1])))
        served = server.accept()[0]
    return lambda: (client.close(), served.close())


@pytest.mark.parametrize("hold", [hold_job, hold_file, hold_terminal, hold_connection])
def test_it_never_pauses_under(sandbox, hold):
    release = hold(sandbox)
    states = set()
    for _ in range(10 * SEVERAL_LIMITS):
        states.add(sandbox.status())
        time.sleep(0.1)
    release()
    assert states == {"running"}
    sandbox.wait_status("paused")


@on_gcp
def test_it_never_pauses_under_a_pending_change(sandbox):
    os.listdir(sandbox.files)
    rule = sandbox.faults.add("502", "exec")
    (sandbox.files / "a").write_text("late")
    time.sleep(SEVERAL_LIMITS)
    assert sandbox.status() == "running"
    sandbox.faults.remove(rule)
    sandbox.wait_status("paused")
    assert (sandbox.root / "a").read_text() == "late"


@on_gcp
def test_uses_that_race_with_it_wait(sandbox):
    reached, go = threading.Event(), threading.Event()
    sandbox.faults.add("502", "pause", when=lambda _: reached.set() or not go.wait(30))
    assert reached.wait(30)
    with concurrent.futures.ThreadPoolExecutor(9) as threads:
        uses = [threads.submit(sandbox.must, f"echo {number}") for number in range(8)]
        write = threads.submit((sandbox.files / "a").write_text, "raced")
        assert not concurrent.futures.wait(uses, 0.5).done
        go.set()
        assert [int(use.result()) for use in uses] == list(range(8)) and write.result()
    assert sandbox.must("cat a") == "raced"
    assert sandbox.mount.errors() == ""


@on_gcp
def test_a_watcher_is_no_use(sandbox):
    with subprocess.Popen(["inotifywait", "-mr", sandbox.files], stderr=subprocess.PIPE) as watcher:
        try:
            assert b"Watches established.\n" in iter(watcher.stderr.readline, b"")
            sandbox.wait_status("paused")
            time.sleep(SEVERAL_LIMITS)
            assert not sandbox.backend.emulator.requests("resume")
        finally:
            watcher.kill()
    assert sandbox.mount.errors() == ""
