"""Whatever fails on the way, the files end up right, nothing runs twice and nothing hangs."""

import concurrent.futures
import errno
import os
import subprocess
import time

import pytest

from emulators.faults import Fault
from emulators.gcp import EXECUTE_FAILURES
from harness import backends, fails_with, make_source_tree, sh, tree, wait_for
from harness.recovery import kept_files
from harness.setups import THOROUGH, sample

pytestmark = pytest.mark.backends("gcp")

OUTAGE_SECONDS = 30 if THOROUGH else 3
RUNS_AT_ONCE = 6
OTHER_EMULATORS = [name for name in backends.names() if name != "gcp"
                   and issubclass(backends.load(name), backends.EmulatedBackend)]

# No step may be done twice or left out without changing the result.
WORKLOAD = """set -e
    mkdir -p box; cd box/files
    echo one >log; cp "$BLOB" blob
    echo 'must echo two >>log; cp blob copy' >../ctl
    cmp copy "$BLOB"
    echo three >>log; mv blob moved; echo new >blob
    printf X | dd of=copy bs=1 seek=5 conv=notrunc,fsync status=none
    echo 'must echo four >>log' >../ctl
    cat log
"""


@pytest.fixture
def run_workload(make_backend, make_mount, workdir):
    """Runs it on a new emulator and mount, failing one request. Returns all of the requests."""
    blob = os.urandom(130_000)
    (workdir / "blob").write_bytes(blob)

    def run(name, fault=None, nth=None):
        backend = make_backend(name)
        # A stall costs a third of it, but a busy machine must not pass for a provider that is down.
        timeout = 24 if fault is Fault.STALLED else 60
        mount = make_mount(backend, options=["cache_timeout=600", f"retry_timeout={timeout}"])
        if fault:
            # The token service answers 401 only to credentials that are wrong for good.
            backend.emulator.faults.add(fault, nth=nth, when=lambda request: not (
                fault is Fault.UNAUTHORIZED and request.kind == "token"))
        done = sh(WORKLOAD, mount.pool().path, {"BLOB": workdir / "blob"}, check=False)
        requests = backend.emulator.requests()
        case = (f"{fault} at request {nth} of {[request.kind for request in requests]}: "
                f"{done.stderr}{mount.errors()}")
        assert done.stdout == "one\ntwo\nthree\nfour\n", case
        assert len(backend.emulator.sandboxes()) == 1, case
        root = mount.pool().sandbox("box").root
        found = {path.name: path.read_bytes() for path in root.iterdir()}
        assert found == {"log": done.stdout.encode(), "moved": blob, "blob": b"new\n",
                         "copy": blob[:5] + b"X" + blob[6:]}, case
        mount.unmount()
        return requests

    return run


def fail_each_request(run_workload, name, fault):
    count = len(run_workload(name))
    # Most of a run is spent waiting to retry, so several go at once.
    with concurrent.futures.ThreadPoolExecutor(RUNS_AT_ONCE) as runs:
        logs = list(runs.map(lambda nth: run_workload(name, fault, nth), range(1, count + 1)))
    assert sum(request.fault is fault for log in logs for request in log) > count / 2


@pytest.mark.parametrize("mode,fault", [
    pytest.param(mode, fault, id=f"{mode}-{fault.value}") for mode, fault in sample(
        [*(("writeback", fault) for fault in Fault), ("sync", Fault.LOST), ("sync", Fault.LATE)],
        [("sync", fault) for fault in Fault if fault not in (Fault.LOST, Fault.LATE)])])
@pytest.mark.slow
@pytest.mark.deadline(300)
def test_each_request_fails_in_turn(run_workload, fault):
    fail_each_request(run_workload, "gcp", fault)


@pytest.mark.parametrize("name", OTHER_EMULATORS)
@pytest.mark.parametrize("fault", [Fault.LOST, Fault.CUT], ids=lambda fault: fault.value)
@pytest.mark.slow
@pytest.mark.deadline(300)
def test_each_reply_is_lost_in_turn_on_other_providers(run_workload, name, fault):
    fail_each_request(run_workload, name, fault)


# Stands in for a program, runs it, and drops its output every third time.
FORGETFUL = """#!/bin/sh
echo >>"$0.calls"
[ "$1" != "{verb}" ] || [ $(($(wc -l <"$0.calls") % 3)) != 0 ] || exec >/dev/null 3>>"$0.lost"
exec {real} "$@"
"""
# Stands in for the cat that relays a stream's replies. Every third time it takes the whole reply,
# so that the command has run, and then kills the call's shell.
FORGETFUL_RELAY = """#!/bin/sh
[ $# = 0 ] && [ -n "$DFS_CALL" ] || exec /bin/cat "$@"
echo >>"$0.calls"
[ $(($(wc -l <"$0.calls") % 3)) = 0 ] || exec /bin/cat
/bin/cat >>"$0.lost"
read -r _ _ _ call _ </proc/$PPID/stat
kill -9 "$call"
"""


@pytest.mark.both_modes
@pytest.mark.backends("local", "bubblewrap", "cloud_run")
def test_replies_are_lost_where_there_is_no_network(make_mount, backend, workdir):
    (workdir / "blob").write_bytes(os.urandom(130_000))
    if backend.name == "cloud_run":
        (workdir / "sandbox").write_text(FORGETFUL.format(verb="exec", real=backend.binary))
        (workdir / "sandbox").chmod(0o755)
        sandbox = make_mount(backend, keys={"binary": workdir / "sandbox"}).pool().create()
    else:
        tools = workdir if backend.name == "local" else "/tmp/tools"
        sandbox = make_mount(backend, keys={"env.PATH": f"{tools}:/usr/bin:/bin"}).pool().create()
        sandbox.must(f"mkdir -p {tools}; cd {tools}; cat >new; chmod +x new; mv new cat",
                     stdin=FORGETFUL_RELAY)
    done = sh(WORKLOAD, sandbox.pool.path, {"BLOB": workdir / "blob"})
    assert done.stdout == sandbox.remote("cat log") == "one\ntwo\nthree\nfour\n"
    assert (sandbox.root / "moved").read_bytes() == (workdir / "blob").read_bytes()
    assert any(workdir.glob("*.lost")) or sandbox.must("ls /tmp/tools/*.lost")


@pytest.mark.parametrize("failure", ["unreachable", "no_answer", "precondition", "request_too_big"])
def test_the_proxys_own_failures_are_ridden_out(sandbox, failure):
    sandbox.sh("echo 1 >log; sync log")
    rule = sandbox.faults.add(EXECUTE_FAILURES[failure], "exec", nth=1)
    sandbox.sh("echo 2 >>log")
    assert sandbox.must("cat log") == "1\n2\n" and rule.hits == 1


@pytest.mark.both_modes
@pytest.mark.no_quota
@pytest.mark.slow
def test_an_outage_in_the_middle_of_rsync(sandbox, emulator, workdir):
    make_source_tree(workdir, files=40, folders=4)
    with subprocess.Popen(["rsync", "-a", "--bwlimit=150", f"{workdir}/", sandbox.files]) as rsync:
        wait_for(lambda: any(sandbox.root.rglob("*.h")))
        with emulator.outage():
            time.sleep(OUTAGE_SECONDS)
    assert rsync.returncode == 0
    sandbox.sync()
    assert sandbox.remote_tree(times=True) == tree(workdir, times=True)


@pytest.mark.options("cache_timeout=600")
@pytest.mark.parametrize("ending", ["deleted", "expired"])
def test_a_sandbox_vanishes_with_writes_pending(sandbox, emulator, ending):
    sandbox.must("seq 500000 >unread")
    with open(sandbox.files / "unread", "rb", 0) as reader:
        with emulator.outage():
            (sandbox.files / "f").write_text("precious")
            if ending == "deleted":
                emulator.delete_sandbox("box")
            else:
                emulator.find("box").expires = time.time()
        with fails_with(errno.ESTALE):
            os.pread(reader.fileno(), 10, 3_000_000)
    wait_for(lambda: b"precious" in kept_files(sandbox.mount))
    wait_for(lambda: not sandbox.path.exists())
    assert sandbox.pool.create("box").must("ls -A") == ""


@pytest.mark.options("sync", "cache_timeout=600")
def test_a_sandbox_vanishes_under_a_synchronous_writer(sandbox, emulator):
    with fails_with(errno.ESTALE, errno.ENOENT), open(sandbox.files / "f", "wb", 0) as file:
        os.fsync(file.fileno())
        emulator.delete_sandbox("box")
        file.write(b"unheard")


@pytest.mark.both_modes
@pytest.mark.options("cache_timeout=600")
def test_someone_else_pauses_with_a_file_open(sandbox, emulator):
    with open(sandbox.files / "f", "ab", 0) as file:
        file.write(b"before ")
        emulator.pause_sandbox("box")
        file.write(b"after")
    assert sandbox.must("cat f") == "before after"
    assert "paused" in sandbox.errors()


@pytest.mark.options("cache_timeout=600")
def test_pending_writes_wait_for_a_sandbox_that_is_known_to_be_paused(sandbox, emulator):
    os.listdir(sandbox.files)
    rule = sandbox.faults.add("502", "exec")
    (sandbox.files / "f").write_text("pending")
    emulator.pause_sandbox("box")
    sandbox.pool.ctl("refresh")
    sandbox.wait_status("paused")
    time.sleep(0.2)  # for a request that was already on its way
    sandbox.faults.remove(rule)
    time.sleep(1.5)
    assert emulator.find("box").state == "STATE_PAUSED"
    with fails_with(errno.EHOSTDOWN):
        (sandbox.files / "f").read_text()
    sandbox.ctl("resume")
    assert sandbox.must("cat f") == "pending"


@pytest.mark.both_modes
@pytest.mark.options("retry_timeout=2", "cache_timeout=0.1")
def test_a_sandbox_that_is_running_but_dead(sandbox, emulator):
    sandbox.sh("echo x >f; sync f")
    emulator.find("box").dead = True
    time.sleep(0.2)
    for action in [lambda: os.listdir(sandbox.files), (sandbox.files / "other").stat,
                   lambda: sandbox.ctl("exec true")]:
        with fails_with(errno.EIO):
            action()
    assert sandbox.errors()
    sandbox.delete()
    assert emulator.sandboxes() == []


@pytest.mark.options("retry_timeout=1", "cache_timeout=600")
def test_pending_changes_outlast_retry_timeout(sandbox, emulator):
    os.listdir(sandbox.files)
    with emulator.outage():
        (sandbox.files / "f").write_text("patient")
        assert sandbox.sh("sync f", check=False).returncode == 1
        with fails_with(errno.EIO):
            sandbox.ctl("exec touch ran")
    wait_for((sandbox.root / "f").exists, 60)
    assert sandbox.must("ls; cat f") == "f\npatient"


@pytest.mark.options("retry_timeout=2", "cache_timeout=600")
@pytest.mark.parametrize("ending", ["unmount", "terminate"])
@pytest.mark.parametrize("stalled", [False, True], ids=["refused", "stalled"])
def test_ending_during_an_outage_leaves_the_rest_in_the_journal(sandbox, emulator, ending, stalled):
    os.listdir(sandbox.files)
    if stalled:
        emulator.faults.add(Fault.STALLED)
    else:
        emulator.begin_outage()
    (sandbox.files / "f").write_text("kept")
    assert getattr(sandbox.mount, ending)(timeout=30) == 1
    emulator.heal()
    assert sandbox.remote_tree() == {}
    sandbox.mount.start()
    assert sandbox.must("cat f") == "kept"


@pytest.mark.options("cache_timeout=600")
def test_unmount_sends_what_is_pending_once_the_outage_ends(sandbox, emulator):
    os.listdir(sandbox.files)
    with emulator.outage():
        (sandbox.files / "f").write_text("sent")
        sandbox.mount.detach()
        time.sleep(0.5)
    assert sandbox.mount.wait() == 0
    assert sandbox.remote("cat f") == "sent"


@pytest.mark.both_modes
@pytest.mark.options("cache_timeout=600")
@pytest.mark.parametrize("command", ["cat f", "dd if=/dev/zero of=g count=1 conv=fsync"],
                         ids=["read", "write"])
def test_ctrl_c_ends_a_wait(sandbox, command):
    sandbox.must("seq 500000 >f")
    os.listdir(sandbox.files)
    sandbox.faults.add(Fault.STALLED)
    assert sandbox.sh(f"timeout -s INT 0.5 {command}", check=False, timeout=20).returncode == 124
