"""What is particular to the docker adapter, on a real dockerd and a real Podman."""

import errno
import json
import os
import random
import signal
import socket
import subprocess

import pytest

from harness import MountFailed, fails_with, make_source_tree, sh, tree, wait_for
from servers.docker import write_program

pytestmark = pytest.mark.variant(busybox=True, as_root=True)

both = pytest.mark.backends("docker", "podman")
on_docker = pytest.mark.backends("docker")
on_podman = pytest.mark.backends("podman")


@pytest.fixture
def engine(backend):
    return backend.engine


def inspect(sandbox):
    return sandbox.backend.engine.inspect(sandbox.info()["id"])


def state(engine, container):
    return engine.inspect(container)["State"]["Status"]


def listed(mount, *options):
    return {row["name"]: row for row in json.loads(mount.cli("ls", "--json", *options).stdout)
            if row["pool"] != "local"}


# Limits.

@both
@pytest.mark.pool(cpus="0.5", memory="64m")
def test_limits_hold_and_the_sandbox_outlives_what_its_commands_do(sandbox):
    limits = sandbox.must("""cd /sys/fs/cgroup
        cat cpu.max memory.max || cat cpu*/cpu.cfs_quota_us cpu*/cpu.cfs_period_us \
          memory/memory.limit_in_bytes""").split()
    assert (limits[0], limits[-2], limits[-1]) == ("50000", "100000", str(64 << 20))
    assert inspect(sandbox)["HostConfig"]["NetworkMode"] == "none"
    started = inspect(sandbox)["State"]["StartedAt"]

    (sandbox.files / "f").write_text("kept")
    assert sandbox.exec("dd if=/dev/zero of=/dev/null bs=200M count=1")["exit_code"] == 137
    sandbox.must("kill 1; kill -9 1; (true &)")
    sandbox.remote("kill -9 -1", check=False)
    assert sandbox.must("cat f") == "kept"
    wait_for(lambda: "Z" not in sandbox.remote("ps -o stat"), what="orphans to be reaped")
    assert inspect(sandbox)["State"]["StartedAt"] == started


@on_podman
def test_there_is_no_network_unless_allow_egress(make_mount, backend, engine):
    """This Podman's default network is that of its box, where the test listens."""
    mount = make_mount(backend, pools={"open": {**backend.pool_config(), "allowEgress": "true"}})
    busybox = backend.root(mount.pool().create()).parent / "usr/bin/busybox"
    listener = subprocess.Popen([*engine.box.network_prefix, busybox, "nc", "-ll", "-p", "7007",
                                 "-e", "echo", "reached"])
    try:
        connected = mount.pool("open").create()
        wait_for(lambda: connected.exec("nc 127.0.0.1 7007")["stdout"] == "reached\n")
        assert "refused" in mount.pool().sandbox("box").exec("nc 127.0.0.1 7007")["stderr"]
    finally:
        listener.kill()
        listener.wait()


@on_docker
def test_gvisor_runs_the_sandbox_and_a_copy_never_lacks_its_files(make_mount, backend, engine):
    hiding = {**backend.pool_config(), "runtime": "runsc-overlay"}
    mount = make_mount(backend, keys={"runtime": "runsc", "user": "user"}, pools={"hiding": hiding})
    sandbox = mount.pool().create()
    (sandbox.files / "f").write_text("kept")
    assert "gVisor" in sandbox.must("dmesg")
    sandbox.ctl("pause")
    sandbox.ctl("fork twin")
    assert inspect(sandbox)["State"]["Status"] == "paused"
    sandbox.ctl("resume")
    twin = mount.pool().sandbox("twin").must("cat f; dmesg")
    assert twin.startswith("kept") and "gVisor" in twin

    reply = mount.pool("hiding").create().ask("snapshot empty")
    assert reply["error"] == "unsupported" and "overlay" in reply["message"]
    assert not [image for image in engine.own_images() if "snapshots" in image]


# Pause, copies and expiry.

@both
@pytest.mark.variant(as_root=False)
def test_pause_keeps_processes_and_copies_keep_the_whole_disk(pool, sandbox, engine):
    server = sandbox.must("echo w >w; echo h >~/h; echo t >/var/tmp/t; sleep 600 & echo $!").strip()
    sandbox.ctl("pause")
    sandbox.ctl("snapshot saved")
    assert inspect(sandbox)["State"]["Status"] == "paused"
    sandbox.ctl("resume")
    sandbox.must(f"kill {server}")

    engine.run("pause", sandbox.info()["id"])
    pool.ctl("refresh")
    assert sandbox.status() == "paused"
    sandbox.ctl("resume")

    restored = pool.create("restored", "from=saved")
    (pool.path / ".snapshots/saved").unlink()
    restored.ctl("fork twin")
    twin = pool.sandbox("twin")
    sandbox.delete()
    restored.delete()
    assert twin.must("cat w ~/h /var/tmp/t; id -u") == "w\nh\nt\n1000\n"
    assert twin.ask("snapshot brief ttl=60")["error"] == "unsupported"
    twin.delete()
    pool.ctl("refresh")
    assert os.listdir(pool.path / ".snapshots") == engine.containers() == []
    assert engine.own_images() == []


@both
def test_an_images_own_settings_are_followed(pool, engine):
    image = engine.image("busybox", "WORKDIR /work", "USER user", "VOLUME /work", "ENV A=image",
                         'ENTRYPOINT ["false"]', name="settings")
    sandbox = pool.create("box", f"template={image}")
    (sandbox.files / "f").write_text("here ")
    assert sandbox.must('cat /work/f; echo "$PWD $A $(id -un)"') == "here /work image user\n"
    assert sandbox.info()["template"] == image
    reply = sandbox.ask("fork twin")
    assert reply["error"] == "unsupported" and "volume /work" in reply["message"]
    sandbox.delete()
    assert engine.run("volume", "ls", "--quiet") == ""


@pytest.mark.servers
@pytest.mark.slow
def test_a_ttl_holds_with_nothing_mounted(make_backend, make_mount):
    def running(backend):
        return backend.engine.run("ps", "--filter=status=running", "--format={{.Names}}")

    docker, podman = make_backend("docker"), make_backend("podman")
    mount = make_mount(docker, podman)
    lasting = mount.pool("docker").create("lasting", "ttl=600")
    lasting.ctl("ttl 1200")
    kept = lasting.info()["id"]
    paused = mount.pool("docker").create("paused", "ttl=600")
    paused.ctl("pause")
    shortened = mount.pool("podman").create("shortened", "ttl=600")
    endless = mount.pool("podman").create("endless")
    for sandbox in (paused, shortened, endless):
        sandbox.ctl("ttl 5")
    mount.kill()
    other = make_mount(docker, installation="other")
    other.pool().create("unmoved", "ttl=5")
    other.kill()

    wait_for(lambda: "unmoved" not in running(docker) and not running(podman), 90,
             "the containers to stop")
    assert "lasting" in running(docker)
    wait_for(lambda: listed(mount).keys() == {"lasting"}, what="a listing to remove the rest")
    assert listed(other) == {}
    assert docker.engine.containers() + podman.engine.containers() == [kept]


# What is missing, and what is not valid.

def lacks(mount, *pools):
    """What `check` finds lacking in each pool, with the remedies."""
    done = mount.cli("check", "--json", *pools, check=False)
    assert done.returncode != 0
    return {row["pool"]: " ".join(f"{one['what']}: {one['detail']}: {one['remedy']}"
                                  for one in row["requirements"] if not one["met"])
            for row in json.loads(done.stdout)}


@both
def test_what_is_missing_is_named_with_its_remedy(make_mount, backend, engine, workdir):
    locked = socket.socket(socket.AF_UNIX)
    locked.bind(str(workdir / "locked.sock"))
    (workdir / "locked.sock").chmod(0)
    write_program(workdir / engine.program, "setpriv", "--bounding-set=-dac_override",
                  engine.binary)
    cases = {
        "program": ({"binary": workdir / "absent"}, "no program", "Install Docker or Podman"),
        "key": ({"image": None}, "key image", "such as debian:12"),
        "permission": ({"host": f"unix://{workdir}/locked.sock",
                        "binary": workdir / engine.program}, "permission denied", "group docker"),
    }
    if backend.name == "docker":
        cases["runtime"] = ({"runtime": "absent"}, "runtime absent", "daemon.json")
    with locked:
        mount = make_mount(backend, start=False, pools={
            name: {**backend.pool_config(), **keys} for name, (keys, *_) in cases.items()})
        with pytest.raises(MountFailed) as failure:
            mount.start()
        found = lacks(mount, backend.name, *cases)
    assert found.pop(backend.name) == ""
    for name, (_, *phrases) in cases.items():
        assert f"pool {name}" in str(failure.value)
        for phrase in phrases:
            assert phrase in found[name] and phrase in str(failure.value)


@both
def test_a_sandbox_that_cannot_start_says_why(make_mount, backend, engine):
    cases = {"user": ({"user": "absent"}, "", "Set the pool's user"),
             "memory": ({"memory": "1k"}, "", "Correct the pool's cpus or memory"),
             "image": ({}, "template=localhost/absent:1", "pull"),
             "shell": ({}, "template=" + engine.image("busybox", "ENV PATH=/none", name="no-sh"),
                       "image that has sh")}
    if backend.name == "podman":
        cases["runtime"] = ({"runtime": "runsc"}, "", "containers.conf")
    mount = make_mount(pools={name: {**backend.pool_config(), **keys}
                              for name, (keys, *_) in cases.items()})
    for name, (_, words, phrase) in cases.items():
        pool = mount.pool(name)
        reply = pool.ask(f"create box {words}")
        assert not reply["ok"] and phrase in reply["message"], reply
        assert pool.stats()["retries"] == 0
        if pool.names():
            assert pool.sandbox("box").status() == "error"
            pool.sandbox("box").delete()
    assert engine.containers() == []


@pytest.mark.parametrize("key", ["image", "template", "host", "runtime", "user", "cpus", "memory",
                                 "pids"])
def test_a_value_that_looks_like_an_option_is_refused(make_mount, workdir, key):
    write_program(workdir / "docker", "sh", "-c", f": >{workdir}/ran")
    keys = {"adapter": "docker", "trust": "private", "binary": workdir / "docker"}
    with pytest.raises(MountFailed) as failure:
        make_mount(pools={"bad": {**keys, key: "--help"}})
    assert key in str(failure.value) and "'--help' is not" in str(failure.value)
    assert not (workdir / "ran").exists()


@on_docker
def test_names_never_become_options_nor_variables_arguments(make_mount, backend, engine, workdir):
    write_program(workdir / "docker", "sh", "-c", f'echo "$@" >>{workdir}/calls; exec "$0" "$@"',
                  engine.binary)
    pool = make_mount(backend, keys={"binary": workdir / "docker", "env.KEY": "hush"}).pool()
    for request in ({"op": "create", "name": "--help"}, {"op": "create", "name": "a", "from": "-h"},
                    {"op": "create", "name": "b", "template": "--help"},
                    {"op": "attach", "name": "c", "id": "--help"}):
        assert pool.ask(request)["error"] in ("invalid_request", "not_found")
    sandbox = pool.create("box", "env.OWN=--help")
    assert sandbox.must('echo "$KEY $OWN"') == "hush --help\n"
    calls = (workdir / "calls").read_text()
    assert "hush" not in calls + json.dumps(inspect(sandbox)) and "--help" not in calls

    for number in range(20):
        (sandbox.files / str(number)).write_text("x")
        sandbox.must("true")
    assert (workdir / "calls").read_text().count("exec --interactive") <= 4


# Streams.

@on_podman
@pytest.mark.parametrize("service", [True, False], ids=["service", "no-service"])
def test_podmans_detach_keys_are_data(make_mount, backend, engine, service):
    keys = {} if service else {"binary": engine.serverless_binary, "host": None}
    sandbox = make_mount(backend, keys=keys).pool().create()
    keystrokes = [b"\x10", b"\x11", b"\x1e", b"\x1d", b"\x1f", b"\x10\x11"]
    data = b"".join(keystrokes) * 50_000 + random.Random(1).randbytes(2_000_000) + b"\x1e"
    (sandbox.files / "bulk").write_bytes(data)
    with open(sandbox.files / "keys", "wb", 0) as file:
        for keystroke in keystrokes:
            file.write(keystroke)
            os.fsync(file.fileno())
    sandbox.must("cp bulk copy")
    assert (sandbox.root / "bulk").read_bytes() == data == (sandbox.files / "copy").read_bytes()
    assert (sandbox.root / "keys").read_bytes() == b"".join(keystrokes)
    assert sandbox.pool.stats()["retries"] == 0 and sandbox.errors() == ""


def rsync_through(sandbox, workdir, *mishaps):
    """Each mishap comes when more files have landed, and rsync has more to write."""
    source = make_source_tree(workdir / "source", files=60, folders=6)
    for number in range(6):
        (source / f"lib{number}/blob").write_bytes(random.Random(number).randbytes(1_500_000))
    sh("find . -exec touch -d @1500000000 {} +", source)  # BusyBox sets whole seconds
    copy = sandbox.files / "copy"

    def landed():
        return int(sandbox.remote("find . -type f | wc -l", check=False) or 0)

    with subprocess.Popen(["rsync", "-a", "--fsync", "--bwlimit=3m", f"{source}/", copy]) as rsync:
        count = 0
        for mishap in mishaps:
            wait_for(lambda: landed() > count, 90, "more files to land")
            count = landed()
            assert rsync.poll() is None
            mishap()
    assert rsync.returncode == 0
    sandbox.sync()
    assert tree(sandbox.backend.root(sandbox) / "copy", True) == tree(source, True)
    assert sandbox.pool.stats()["refused_changes"] == 0


@both
@pytest.mark.slow
def test_killing_the_engine_and_the_container_under_rsync_loses_nothing(sandbox, engine, workdir):
    def kill_engine():
        engine.stop("KILL")
        engine.start()

    container = sandbox.info()["id"]
    rsync_through(sandbox, workdir, lambda: engine.run("kill", container), kill_engine)
    assert (sandbox.status(), sandbox.info()["id"]) == ("running", container)


# Stops for good before it puts a staged file in its place, once /armed is there.
STALLING_MV = """#!/bin/sh
case $2 in ./.differently~*) ! rm /armed 2>/dev/null || { : >/stalled; sleep 600; } ;; esac
exec /usr/bin/real-mv "$@"
"""


@on_docker
@pytest.mark.variant(busybox=False)
def test_a_batch_that_dies_with_its_container_leaves_nothing_behind(mount, sandbox, engine):
    """The restarted container has the same scratch files, and hands out the same pids again."""
    container, top = sandbox.info()["id"], sandbox.root.parent
    (top / "usr/bin/mv").rename(top / "usr/bin/real-mv")
    (top / "usr/bin/mv").write_text(STALLING_MV)
    (top / "usr/bin/mv").chmod(0o755)
    sandbox.must("for n in $(seq 50); do /bin/true; done; echo old | tee a >b")
    for change in ("echo new >c", "for f in a b; do echo new >t; mv t $f; done"):
        os.listdir(sandbox.files)
        (top / "armed").touch()
        sandbox.sh(change)
        wait_for((top / "stalled").exists)
        (top / "stalled").unlink()
        record = max(top.glob("tmp/.differently~*/*/batch.*.pid.*"), key=os.path.getmtime)
        pid = record.suffix[1:]
        mount.process.send_signal(signal.SIGSTOP)
        try:
            engine.run("restart", container)
            engine.run("exec", container, "sh", "-c",
                       f"until kill -0 {pid}; do sleep 600 & done >/dev/null 2>&1")
        finally:
            mount.process.send_signal(signal.SIGCONT)
        wait_for(lambda: sandbox.pool.stats()["pending_changes"] == 0, 60)
    assert {path.name: path.read_text() for path in sandbox.root.iterdir()} == dict.fromkeys(
        "abc", "new\n")


@on_docker
def test_a_large_file_reaches_the_volume_of_a_read_only_container(pool, backend, engine, workdir):
    """Its only scratch space is /dev/shm, of 64 MiB."""
    engine.run("run", "--detach", "--name=sealed", "--read-only", "--volume=/data",
               "--workdir=/data", "--stop-signal=KILL", backend.image, "sleep", "600")
    pool.ctl("attach sealed sealed")
    sealed = pool.sandbox("sealed")
    for _ in "create", "rewrite":
        checksum = sh("head -c 100M /dev/urandom | tee big | md5sum", workdir).stdout
        sealed.sh(f"cp {workdir}/big big")
        assert sealed.must("md5sum <big; ls -A") == f"{checksum}big\n"


@on_docker
@pytest.mark.options("retry_timeout=2", "cache_timeout=600")  # the engine may be slow to stop
def test_changes_wait_for_an_engine_that_is_down_and_a_removal_is_seen(pool, sandbox, engine):
    container = sandbox.info()["id"]
    with open(sandbox.files / "f", "w") as file:
        sandbox.sync()
        engine.stop("TERM")
        file.write("pending")
    try:
        reply = sandbox.ask("exec true")
        assert reply["error"] == "provider_unavailable" and "Cannot connect" in reply["message"]
    finally:
        engine.start()
    wait_for(lambda: sandbox.ask("exec cat f").get("stdout") == "pending", 90)

    engine.run("rm", "--force", container)
    assert sandbox.ask("exec true")["error"] == "not_found"
    assert pool.names() == []


# Containers that something else made.

@both
def test_a_plain_container_is_attached_edited_and_left_running(mount, pool, backend, engine):
    container = engine.run("run", "--detach", "--name=web", "--workdir=/work", "--stop-signal=KILL",
                           backend.image, "sleep", "600")
    engine.run("exec", "web", "sh", "-c", "echo old >f")
    started = engine.inspect("web")["State"]["StartedAt"]
    assert pool.names() == [] and listed(mount) == {}
    row = listed(mount, "--all")["web"]
    assert (row["kind"], row["id"], row["status"]) == ("foreign", container, "running")
    with fails_with(errno.ENOENT):
        pool.ctl("attach site absent")

    pool.ctl("attach site web")
    site = pool.sandbox("site")
    assert site.info()["attached"] and site.info()["id"] == container
    assert {name: row["kind"] for name, row in listed(mount, "--all").items()} == {
        "site": "attached"}
    site.sh("vim -Nu NONE -i NONE -es -c 'normal onew' -c wq f")
    site.ctl("fork copy")
    assert pool.sandbox("copy").must("pwd; cat f") == "/work\nold\nnew\n"
    assert not pool.ask(f"attach again {pool.sandbox('copy').info()['id']}")["ok"]
    site.delete()
    assert pool.names() == ["copy"]

    pool.ctl(f"attach etc {container[:12]} root=/etc")
    mount.remount()
    assert "user:x:1000" in (pool.sandbox("etc").files / "passwd").read_text()
    assert mount.unmount() == 0
    assert engine.run("exec", "web", "cat", "f") == "old\nnew"
    assert engine.inspect("web")["State"]["StartedAt"] == started

    engine.run("stop", "web")
    mount.start()
    assert not pool.sandbox("etc").ask("exec true")["ok"]
    assert "not running" in pool.sandbox("etc").info()["reason"]
    assert state(engine, "web") == "exited"
    engine.run("start", "web")
    pool.ctl("refresh")
    assert pool.sandbox("etc").must("echo back") == "back\n"


@on_docker
def test_only_a_pools_own_containers_are_sandboxes(make_mount, pool, sandbox, backend, engine):
    engine.run("commit", sandbox.info()["id"], "localhost/mine:1")
    engine.run("run", "--detach", "--name=heir", "localhost/mine:1")
    stranger = make_mount(backend, installation="other").pool()
    assert stranger.names() == []

    sandbox.ctl("ttl 600")
    with fails_with(errno.EEXIST):
        make_mount(backend).pool().ctl("create box")
    sandbox.delete()
    pool.ctl("refresh")
    assert pool.names() == [] and state(engine, "heir") == "running"
