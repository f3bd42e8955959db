"""A mount and the `differently` command that share a state directory agree at once."""

import json
import os
import signal
import subprocess

import pytest
from harness.mount import program
from harness.tools import wait_for
from mcp_clients import WireClient

pytestmark = pytest.mark.backends("local", "gcp")
local_only = pytest.mark.backends("local")
gcp_only = pytest.mark.backends("gcp")


@pytest.fixture
def mount(make_mount, backend):
    """Nothing that it has cached runs out during a test."""
    return make_mount(backend, options=["cache_timeout=600"])


@pytest.fixture
def target(pool, sandbox):
    return f"{pool.name}/box"


@pytest.fixture
def agent(mount, pool, sandbox):
    command = [program("differently"), "mcp", "--pool", pool.name, "--sandbox", "box"]
    with WireClient(command, mount.env) as client:
        yield client


def spawn(mount, *args):
    return subprocess.Popen([program("differently"), *args], env=mount.env, text=True,
                            stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                            stderr=subprocess.PIPE)


def connections(mount):
    """How many commands wait for the mount. The listening socket is not counted."""
    folder = f"/proc/{mount.pid}/fd"
    with open("/proc/net/unix") as table:
        sockets = {f"socket:[{line.split()[6]}]" for line in table if "/mount.sock" in line}
    links = subprocess.run(["find", folder, "-printf", "%l\n"], capture_output=True, text=True)
    return len(sockets & set(links.stdout.split())) - 1


def test_the_mount_sees_what_the_command_creates_and_deletes(mount, pool):
    assert pool.names() == []
    mount.cli("create", f"{pool.name}/b")
    assert (pool.path / "b").is_dir()
    assert os.listdir(pool.path / ".snapshots") == []
    mount.cli("ctl", f"{pool.name}/b", "snapshot", "s")
    assert os.listdir(pool.path / ".snapshots") == ["s"]
    mount.cli("ctl", f"{pool.name}/b", "fork", "c")
    assert pool.names() == ["b", "c"]
    mount.cli("rm", f"{pool.name}/b", f"{pool.name}/c", f"{pool.name}/@s")
    assert not (pool.path / "b").exists()
    assert pool.names() == os.listdir(pool.path / ".snapshots") == []


def test_a_snapshot_name_passes_between_them(mount, pool, sandbox, target):
    snapshots = pool.path / ".snapshots"
    sandbox.ctl("snapshot s")
    mount.cli("rm", f"{pool.name}/@s")
    assert os.listdir(snapshots) == []
    mount.cli("ctl", target, "snapshot", "s")
    assert json.loads((snapshots / "s").read_text())["name"] == "s"
    (snapshots / "s").unlink()
    mount.cli("ctl", target, "snapshot", "s")
    assert os.listdir(snapshots) == ["s"]


def test_the_mount_sees_a_pause_a_resume_and_a_ttl(mount, sandbox, target):
    before = sandbox.info()["expires"]
    for verb, state in [("pause", "paused"), ("resume", "running")]:
        mount.cli("ctl", target, verb)
        assert sandbox.status() == state
    assert os.listdir(sandbox.files) == []
    if sandbox.pool.name == "local":
        mount.cli("ctl", target, "ttl", "2h")
        assert sandbox.info()["expires"] != before


def test_the_mount_sees_what_a_command_or_an_agent_changes(mount, sandbox, target, agent):
    sandbox.must("echo old >f")
    assert (sandbox.files / "f").read_text() == "old\n"
    mount.cli("exec", "--sandbox", target, "--", "sh", "-c", "echo newer >f")
    assert (sandbox.files / "f").read_text() == "newer\n"
    assert agent.call("WriteFile", path="g", content="agent")["status"] == "ok"
    assert (sandbox.files / "g").read_text() == "agent"
    assert os.listdir(sandbox.path / "jobs") == []
    mount.cli("ctl", target, "start", "job", "true")
    assert os.listdir(sandbox.path / "jobs") == ["job"]


def test_the_mount_follows_a_restore(mount, sandbox, target):
    sandbox.must("echo good >f")
    sandbox.ctl("snapshot good")
    (sandbox.files / "f").write_text("bad\n")
    folder = os.open(sandbox.files, os.O_RDONLY)
    try:
        mount.cli("ctl", target, "restore", "good")
        with open(os.open("f", os.O_RDONLY, dir_fd=folder)) as file:
            assert file.read() == "good\n"
    finally:
        os.close(folder)
    assert sandbox.info()["from"] == "good" and mount.errors() == ""


@pytest.mark.parametrize("by", ["mount", "command"])
def test_an_agent_is_told_once_of_a_restore(mount, sandbox, target, agent, by):
    agent.must("echo good >f")
    sandbox.ctl("snapshot good")
    agent.must("echo bad >f")
    if by == "mount":
        sandbox.ctl("restore good")
    else:
        mount.cli("ctl", target, "restore", "good")
    told = agent.call("Execute", command="touch ran")
    assert told["status"] == "error" and "restored" in told["error"] and told.get("exit_code") != 0
    assert agent.must("cat f; ls") == "good\nf\n"

    sandbox.delete()
    sandbox.pool.create("box")
    for _ in range(2):
        gone = agent.call("Execute", command="true")
        assert "was deleted" in gone["error"] and gone["exit_code"] != 0


def test_exec_waits_for_a_large_copy(mount, sandbox, target):
    (sandbox.files / "large").write_bytes(os.urandom(20 << 20))
    (sandbox.files / "f").write_text("text")
    assert mount.cli("exec", "--sandbox", target, "--", "cat", "f").stdout == "text"


@local_only
def test_every_barrier_sends_an_open_rewrite(mount, sandbox, target, agent, workdir):
    """Only a barrier or its close sends the rewrite of a file that had content."""
    def diff():
        return mount.cli("diff", workdir, target, check=False).stdout

    def fork():
        mount.cli("ctl", target, "fork", "copy")
        return mount.cli("exec", "--sandbox", "local/copy", "cat", "f").stdout

    sandbox.must("echo old >f")
    for number, read in enumerate([lambda: agent.must("cat f"), diff, fork,
                                   lambda: mount.cli("ctl", target, "exec", "cat f").stdout]):
        with open(sandbox.files / "f", "wb", 0) as file:
            file.write(f"version {number}".encode())
            assert f"version {number}" in read()


@gcp_only
@pytest.mark.parametrize("event", ["reload", "unmount", "crash"])
def test_a_command_that_waits_for_the_mount(mount, sandbox, target, event):
    assert os.listdir(sandbox.files) == []
    rule = sandbox.faults.add("502", "exec")
    (sandbox.files / "f").write_text("text")
    if event == "unmount":
        mount.detach()
    with spawn(mount, "exec", "--sandbox", target, "cat", "f") as command:
        wait_for(lambda: connections(mount) > 0)
        if event == "crash":
            mount.kill()
        elif event == "reload":
            mount.config_file.write_text(mount.config_file.read_text() + "execTimeout=99\n")
            mount.process.send_signal(signal.SIGHUP)
        sandbox.faults.remove(rule)
        out, err = command.communicate(timeout=60)
    if event == "crash":
        assert (command.returncode, out) == (125, "") and "Mount again" in err
        assert mount.cli("exec", "--sandbox", target, "echo", "on").stdout == "on\n"
        mount.start()
        out = mount.cli("exec", "--sandbox", target, "cat", "f").stdout
    elif event == "unmount":
        assert mount.wait() == 0
    else:
        wait_for(lambda: "Reloaded the" in mount.log())
    assert out == "text", err


@local_only
def test_a_stopped_mount_holds_no_command_for_ever(mount, pool, target):
    mount.process.send_signal(signal.SIGSTOP)
    try:
        with spawn(mount, "exec", "--sandbox", target, "touch", "ran") as barrier, \
                spawn(mount, "create", "local/b") as create:
            errors = [command.communicate(timeout=60)[1] for command in (barrier, create)]
    finally:
        mount.process.send_signal(signal.SIGCONT)
    assert (barrier.returncode, create.returncode) == (125, 0)
    assert all("does not answer" in text for text in errors)
    assert os.listdir(pool.path / "box/files") == []
    wait_for(lambda: pool.names() == ["b", "box"])


@local_only
def test_the_command_keeps_its_own_configuration(mount, sandbox, target, workdir):
    config = workdir / "other.conf"
    config.write_text(mount.config_file.read_text().replace("installation=test", "installation=b"))
    mount.cli("--config", config, "create", target)
    [other] = json.loads(mount.cli("--config", config, "ls", "--json").stdout)
    assert other["id"] != sandbox.info()["id"]
    mount.cli("--config", config, "rm", target)
    assert sandbox.must("echo here") == "here\n"
