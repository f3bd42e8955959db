"""The daemon: its command line, its start and end, its lock and its signals."""

import contextlib
import errno
import fcntl
import json
import os
import re
import signal
import socket
import subprocess
from pathlib import Path

import pytest

from harness.mount import MountFailed, config_text, program
from harness.tools import fails_with, wait_for

local = pytest.mark.backends("local")
gcp = pytest.mark.backends("gcp")


def run(mount, *arguments, command=None):
    return subprocess.run([command or program("differentlyfs"), *arguments], env=mount.env,
                          cwd=mount.directory, capture_output=True, text=True, timeout=90)


def is_locked(state_dir):
    with open(Path(state_dir, "mount.lock")) as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


@contextlib.contextmanager
def in_background(mount, *arguments, command=None):
    """Mounts as a user does. Gives the mount's source, type and options."""
    done = run(mount, *arguments, command=command)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
    state_dir = mount.stats()["state_dir"]
    try:
        [row] = [line.split() for line in Path("/proc/self/mounts").read_text().splitlines()
                 if f" {mount.path} " in line]
        yield row[0], row[2], set(row[3].split(","))
    finally:
        mount.detach()
        wait_for(lambda: not is_locked(state_dir), 90, "the daemon to end")


@pytest.fixture
def unmounted(make_mount):
    return make_mount(start=False)


def test_help_and_version(unmounted):
    assert re.fullmatch(r"differentlyfs \d+\.\d+\.\d+\n", run(unmounted, "--version").stdout)
    text = run(unmounted, "--help").stdout
    assert all(word in text for word in "Examples config= state_dir= cache_timeout= cache_size= "
               "retry_timeout= sync symlinks= trust= nocheck fstab".split())


@pytest.mark.parametrize("arguments, message", [
    ("", "Name one directory"),
    ("a b mnt", "Name one directory"),
    ("missing", "missing: No such file"),
    ("daemon.log", "not a directory"),
    ("-x mnt", "no option -x"),
    ("mnt -o", "-o"),
    ("-o cache_timout=1 mnt", "cache_timout"),
    ("-o cache_timeout=soon mnt", "cache_timeout must be seconds"),
    ("-o retry_timeout=0 mnt", "retry_timeout must be seconds above 0"),
    ("-o cache_size=-1 mnt", "cache_size must be a whole number"),
    ("-o symlinks=follow mnt", "contain or raw"),
    ("-o allow_other mnt", "every user"),
    ("-o state_dir=mnt/state mnt", "hide its own state_dir"),
    ("-o state_dir=daemon.log/state mnt", "Cannot keep state"),
    ("-o config=absent.conf mnt", "absent.conf"),
])
def test_a_bad_start_says_why(unmounted, arguments, message):
    done = run(unmounted, *arguments.split())
    assert done.returncode in (1, 2) and message in done.stderr
    assert not unmounted.mounted


def test_returns_once_usable_with_relative_paths_and_no_config(make_mount):
    mount = make_mount(config=False, start=False)
    with in_background(mount, "-o", "state_dir=state", "mnt") as (source, kind, options):
        assert (source, kind) == ("differentlyfs", "fuse.differentlyfs")
        assert {"rw", "nosuid", "nodev"} <= options and "allow_other" not in options
        assert mount.pool().create("box").must("echo hi") == "hi\n"
        pid = mount.stats()["pid"]
        assert (os.getsid(pid), os.readlink(f"/proc/{pid}/cwd")) == (pid, "/")
        assert mount.stats()["state_dir"] == f"{mount.directory}/state"


def test_as_fstab_mounts_it(unmounted):
    given = (f"rw,noauto,nofail,_netdev,user,x-systemd.automount,suid,dev,noexec,"
             f"config={unmounted.config_file}")
    with in_background(unmounted, "a,b", unmounted.path, "-t", "fuse.differentlyfs", "-o", given,
                       command="/sbin/mount.fuse3") as (source, kind, options):
        assert (source, kind) == ("a,b", "fuse.differentlyfs")
        assert {"nosuid", "nodev", "noexec"} <= options


@gcp
def test_trust_private_serves_no_external_pool(make_mount, backend):
    assert os.listdir(make_mount(backend, options=["trust=private"]).path / "pools") == ["local"]
    assert backend.emulator.count() == 0


@gcp
def test_a_missing_key_stops_the_mount_unless_nocheck(make_mount, backend):
    with pytest.raises(MountFailed, match="(?s)gcp.*template"):
        make_mount(backend, keys={"template": None})
    mount = make_mount(backend, keys={"template": None}, options=["nocheck"])
    assert "template" in json.dumps(mount.pool().info()["missing"])


def test_one_mount_at_a_time_holds_a_state_dir(make_mount):
    first = make_mount()
    with pytest.raises(MountFailed, match=f"in use by the mount on {first.path}.*state_dir=DIR"):
        make_mount(state_dir=first.state_dir)
    assert first.stats()["pid"] == first.pid


def test_a_dead_daemons_mount_is_explained(unmounted):
    with in_background(unmounted, "mnt"):
        os.kill(unmounted.stats()["pid"], signal.SIGKILL)
        wait_for(lambda: not is_locked(unmounted.state_dir))
        wait_for(lambda: not os.path.exists(unmounted.path))
        assert "fusermount3 -uz" in run(unmounted, "mnt").stderr


@gcp
def test_a_new_mount_waits_for_the_last_to_send(make_mount, backend, mount, sandbox, emulator):
    os.listdir(sandbox.files)
    emulator.faults.add("502", kind="exec")
    (sandbox.files / "f").write_text("late")
    mount.detach()
    second = make_mount(backend, state_dir=mount.state_dir, start=False)
    with subprocess.Popen([program("differentlyfs"), "-o", second.options[0], second.path],
                          env=second.env, stderr=subprocess.PIPE, text=True) as starting:
        try:
            assert f"Waiting for process {mount.pid}" in starting.stderr.readline()
            assert not second.mounted
        finally:
            emulator.faults.clear()
    assert (starting.returncode, mount.wait()) == (0, 0)
    assert (sandbox.root / "f").read_text() == "late"
    second.detach()
    wait_for(lambda: not is_locked(mount.state_dir))


@gcp
@pytest.mark.options("retry_timeout=1")
def test_what_cannot_be_sent_stays_for_the_next_mount(mount, sandbox, emulator):
    os.listdir(sandbox.files)
    emulator.faults.add("502", kind="exec")
    (sandbox.files / "f").write_text("kept")
    assert mount.terminate() == 1
    assert "Mount again" in mount.log()
    emulator.faults.clear()
    mount.start()
    assert sandbox.must("cat f") == "kept"


def test_sigterm_sends_open_files_and_leaves_jobs_running(mount, sandbox):
    root = sandbox.root
    line = "exec touch up; until [ -e go ]; do sleep 0.05; done; touch survived"
    with subprocess.Popen(["bash", "-c", f"echo '{line}' > ctl"], cwd=sandbox.path,
                          stderr=subprocess.PIPE, text=True) as writer:
        wait_for((root / "up").exists)
        fd = os.open(sandbox.files / "open", os.O_WRONLY | os.O_CREAT)
        os.write(fd, b"never closed")
        mount.process.terminate()
        assert mount.process.wait(60) == 0
        assert not mount.mounted
        assert "write error" in writer.stderr.read()
    mount.wait()
    with fails_with(errno.ENOTCONN):
        os.close(fd)
    assert (root / "open").read_text() == "never closed"
    (root / "go").touch()
    wait_for((root / "survived").exists)


@local
def test_sighup_takes_a_good_config_and_keeps_the_old_for_a_bad_one(mount, sandbox):
    def reload(pools, logged):
        before = mount.log().count(logged)
        mount.config_file.write_text(config_text({"local": {"adapter": "local"}, **pools}))
        mount.process.send_signal(signal.SIGHUP)
        wait_for(lambda: mount.log().count(logged) > before)
        return sorted(os.listdir(mount.path / "pools"))

    with open(sandbox.files / "f", "wb", 0) as held:
        assert reload({"more": {"adapter": "local"}}, "Reloaded") == ["local", "more"]
        assert mount.pool("more").create("new").must("echo hi") == "hi\n"
        assert reload({"more": {"adapter": "local", "colour": "red"}},
                      "Keeping the old") == ["local", "more"]
        assert "colour" in mount.errors()
        assert reload({}, "Reloaded") == ["local"]
        held.write(b"still open")
    assert sandbox.must("cat f") == "still open"


def test_tells_systemd(make_mount, workdir):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as listener:
        listener.bind(f"{workdir}/notify")
        listener.settimeout(30)
        mount = make_mount(env={"NOTIFY_SOCKET": f"{workdir}/notify"})
        assert listener.recv(100) == b"READY=1"
        assert mount.terminate() == 0
        assert listener.recv(100) == b"STOPPING=1"


@gcp
def test_debug_logs_each_request_and_no_secret(make_mount, backend):
    mount = make_mount(backend, start=False)
    mount.wrapper = ["sh", "-c", 'exec "$@" -d', "sh"]
    sandbox = mount.start().pool().create("box", "env.TOKEN=hunter2")
    sandbox.must("echo hunter2", env={"OTHER": "hunter2"})
    for _ in range(200):
        sandbox.files.stat()
    log = mount.log()
    assert log.count(":execute") >= backend.emulator.count("exec") > 0
    assert len(log.splitlines()) < 100
    assert not re.search("hunter2|Bearer|PRIVATE KEY", log)
