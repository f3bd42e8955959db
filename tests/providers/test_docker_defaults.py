"""With default settings, Docker and Podman leak nothing into a sandbox and lose nothing of it."""

import json
import os
import socket
import subprocess

import pytest

from harness import SOURCE_DIR, sh, wait_for
from servers.docker import write_program

pytestmark = pytest.mark.variant(busybox=True, as_root=True)

both = pytest.mark.backends("docker", "podman")
on_docker = pytest.mark.backends("docker")

PROXY = "http://me:hush@127.0.0.1:9"


@pytest.fixture
def engine(backend):
    return backend.engine


def wrap(workdir, engine, script):
    """The engine's client, behind a script that may change its arguments."""
    path = workdir / engine.program
    write_program(path, "sh", "-c", f'{script}\nexec "$0" "$@"', engine.binary)
    return path


@both
def test_the_hosts_proxy_stays_out_of_sandboxes_and_snapshots(make_mount, backend, engine, workdir):
    # With no service, Podman runs in its box, where it has only these variables of its caller's.
    write_program(workdir / "podman", *engine.box.prefix, f"http_proxy={PROXY}",
                  f"HTTPS_PROXY={PROXY}", "podman")
    keys = {"binary": workdir / "podman", "host": None} if backend.name == "podman" else {}
    mount = make_mount(backend, keys={**keys, "env.no_proxy": "wanted"}, start=False)
    (mount.home / ".docker").mkdir()
    (mount.home / ".docker/config.json").write_text(json.dumps({"proxies": {"default": {
        f"{kind}Proxy": PROXY for kind in ("http", "https", "ftp", "all", "no")}}}))
    sandbox = mount.start().pool().create()
    sandbox.ctl("snapshot saved")
    seen = sandbox.must("env; cat /proc/1/environ")
    assert "hush" not in seen and "no_proxy=wanted" in seen
    assert "hush" not in engine.run("image", "inspect", *engine.own_images())


@on_docker
@pytest.mark.options("retry_timeout=2")
def test_a_change_of_context_hides_no_sandbox(make_mount, backend, engine, workdir):
    def context(*words):
        subprocess.run([engine.binary, "context", *words], env=mount.env, check=True,
                       capture_output=True)

    mount = make_mount(backend, keys={"host": None}, start=False)
    context("create", "first", "--docker", f"host={engine.host}")
    context("create", "second", "--docker", f"host=unix://{workdir}/absent.sock")
    context("use", "first")
    pool = mount.start().pool()
    pool.create("box")
    for note in (mount.state_dir / "notes/docker").rglob("*.json"):  # 0.1.0 wrote none of this
        if "context" in note.read_text():
            note.unlink()
    pool.ctl("refresh")
    context("use", "second")
    pool.ctl("refresh")
    assert pool.names() == ["box"] and "box" in mount.cli("ls").stdout
    mount.remount()
    pool.sandbox("box").delete()
    assert engine.containers() == []


@pytest.mark.backends("podman")
@pytest.mark.options("retry_timeout=2")
def test_a_change_of_connection_hides_no_sandbox(make_mount, backend, engine, workdir):
    def connection(*words):
        subprocess.run([engine.binary, "system", "connection", *words], env=mount.env, check=True,
                       capture_output=True)

    (workdir / "conf").write_text("[engine]\nremote = true\n")
    mount = make_mount(backend, keys={"host": None}, start=False)
    mount.env["CONTAINERS_CONF"] = str(workdir / "conf")  # or root's Podman writes to /etc
    connection("add", "--default", "first", engine.host)
    connection("add", "second", f"unix://{workdir}/absent.sock")
    pool = mount.start().pool()
    pool.create("box")
    connection("default", "second")
    pool.ctl("refresh")
    assert pool.names() == ["box"] and "box" in mount.cli("ls").stdout
    mount.remount()
    assert pool.sandbox("box").must("echo here") == "here\n"

    connection("add", "--default", "third", engine.host)
    connection("remove", "first")
    mount.cli("rm", "podman/box")
    assert engine.containers() == []


@pytest.mark.backends("podman")
def test_a_local_podman_is_not_sent_to_its_default_connection(make_mount, backend, engine, workdir):
    write_program(workdir / "podman", *engine.box.prefix, f"CONTAINERS_CONF={workdir}/conf",
                  "podman")
    path = workdir / "outer/podman"
    write_program(path, "sh", "-c", '[ -z "$CONTAINER_CONNECTION" ] && exec "$0" "$@"',
                  workdir / "podman")
    (workdir / "conf").write_text(
        engine.box.run("sed", r's/\[engine\]/&\nactive_service = "far"/',
                       "/etc/containers/containers.conf").stdout
        + f'\n[engine.service_destinations.far]\nuri = "unix://{workdir}/absent.sock"\n')
    assert "far" in sh(f"{path} system connection list").stdout
    mount = make_mount(backend, keys={"binary": path, "host": None})
    assert mount.pool().create().must("echo here") == "here\n"


@on_docker
@pytest.mark.options("cache_timeout=3600", "retry_timeout=2")
def test_a_detached_container_never_becomes_the_pools_own(mount, pool, backend, engine):
    engine.run("run", "--detach", "--name=web", "--workdir=/work", "--stop-signal=KILL",
               backend.image, "sleep", "600")
    pool.ctl("attach web web")
    web = pool.sandbox("web")
    os.listdir(web.files)
    engine.run("pause", "web")
    (web.files / "note").write_text("pending")
    assert "pending changes" in mount.cli("detach", "docker/web").stderr
    web.ctl("trust-git")  # a late write to its record
    engine.run("unpause", "web")
    assert "web" not in mount.cli("ls", "docker").stdout
    wait_for(lambda: pool.ctl("refresh") or pool.names() == [])


@both
@pytest.mark.variant(as_root=False)
def test_a_user_can_write_to_files_and_home_or_the_create_says_why(pool, engine):
    for name, home in ("homeless", "/nonexistent"), ("system", "/usr/bin"):
        image = engine.image("busybox", "WORKDIR /var", f"ENV HOME={home}", name=name)
        sandbox = pool.create(name, f"template={image}")
        (sandbox.files / "f").write_text("here\n")
        assert sandbox.must("cp /var/f ~/g; cat ~/g; stat -c %u /usr/bin") == "here\n0\n"
    image = engine.image("busybox", "ENV HOME=/root/private", name="locked-out")
    reply = pool.ask(f"create locked template={image}")
    assert not reply["ok"] and "cannot write to /root/private" in reply["message"]


@both
def test_only_podman_is_told_to_pause_for_a_commit(make_mount, backend, engine, workdir):
    binary = wrap(workdir, engine, f'[ "$1" != commit ] || echo "$@" >{workdir}/commit')
    make_mount(backend, keys={"binary": binary}).pool().create().ctl("snapshot saved")
    assert ("--pause" in (workdir / "commit").read_text()) == (backend.name == "podman")


@both
def test_a_limit_that_the_engine_discards_fails_the_create(make_mount, backend, engine, workdir):
    binary = wrap(workdir, engine, """for word; do shift
        case $word in --memory*|--cpus=*|--pids-limit=*) ;; *) set -- "$@" "$word" ;; esac; done""")
    limits = {"memory": "64m", "cpus": "1"}
    mount = make_mount(pools={key: {**backend.pool_config(), "binary": binary, key: value}
                              for key, value in limits.items()})
    for key in limits:
        reply = mount.pool(key).ask("create box")
        assert not reply["ok"] and f"cannot enforce the pool's {key}" in reply["message"]
    assert engine.containers() == []


@both
def test_processes_are_limited(make_mount, backend):
    mount = make_mount(backend)
    read = "cd /sys/fs/cgroup; cat pids.max || cat pids/pids.max"
    assert int(mount.pool().create().must(read)) == {"docker": 8192, "podman": 2048}[backend.name]
    assert mount.reload({backend.name: {**backend.pool_config(), "pids": "300"}})
    assert mount.pool().create("few").must(read) == "300\n"


@both
def test_a_snapshot_survives_a_prune_of_images(mount, pool, sandbox, engine):
    sandbox.must("echo kept >f")
    sandbox.ctl("snapshot saved")
    sandbox.delete()
    # The filter spares the images of the other tests.
    engine.run("image", "prune", "--all", "--force", "--filter=label=dly.snapshot")
    pool.ctl("refresh")
    assert "keeps" not in mount.cli("ls", "--all").stdout
    assert pool.create("copy", "from=saved").must("cat f") == "kept\n"


@both
def test_a_sandbox_with_a_ttl_survives_a_stop_and_tells_of_it(mount, pool, backend, engine):
    sandbox = pool.create("box", "ttl=2h")
    sandbox.must("echo kept >f")
    assert sandbox.info().get("last_stop") is None
    if backend.name == "docker":
        engine.stop("TERM")
        engine.start()
    else:
        engine.run("stop", sandbox.info()["id"])
    assert sandbox.must("cat f") == "kept\n"
    assert sandbox.errors().count("processes from before are gone") == 1
    mount.remount()
    assert "stopped" in sandbox.info()["last_stop"]["message"] and sandbox.errors() == ""


@both
def test_a_stop_with_nothing_mounted_is_told_before_any_use(mount, pool, sandbox, engine):
    restarted = pool.create("restarted")
    stopped_id, restarted_id = sandbox.info()["id"], restarted.info()["id"]
    assert mount.unmount() == 0
    engine.run("stop", stopped_id)
    engine.run("restart", restarted_id)
    mount.start()
    for one in sandbox, restarted:
        assert "processes from before are gone" in one.info()["last_stop"]["message"]
        assert one.errors().count("The sandbox stopped") == 1


@on_docker
def test_only_a_throw_away_sandbox_goes_when_it_stops(make_mount, backend, engine, workdir):
    binary = wrap(workdir, engine, f'[ "$1" != create ] || echo "$@" >{workdir}/create')
    user = make_mount(backend, keys={"binary": binary}, start=False)
    user.cli("run", "--pool", backend.name, "--", "true")
    assert "--rm" in (workdir / "create").read_text().split()
    user.cli("create", f"{backend.name}/box", "--ttl", "2h")
    assert "--rm" not in (workdir / "create").read_text().split()


@both
def test_no_copy_leaves_out_a_volume_and_no_restore_deletes_one(pool, engine):
    pool.create("plain").ctl("snapshot lacking")
    image = engine.image("busybox", "VOLUME /data", name="volume")
    sandbox = pool.create("box", f"template={image}")
    sandbox.must("echo kept >/data/f")
    for line in "snapshot saved", "fork twin", "restore lacking":
        reply = sandbox.ask(line)
        assert not reply["ok"] and "volume /data" in reply["message"]
    assert sandbox.must("cat /data/f") == "kept\n"


@both
@pytest.mark.options("retry_timeout=2")
def test_a_server_that_is_down_does_not_stop_the_mount(make_mount, backend, workdir):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        mount = make_mount(backend, pools={
            "down": {**backend.pool_config(), "host": f"unix://{workdir}/absent.sock"},
            "ssh": {"adapter": "ssh", "trust": "private", "sshConfig": "/dev/null",
                    "host": f"ssh://me@127.0.0.1:{closed.getsockname()[1]}"}})
    assert mount.pool().create().must("echo fine") == "fine\n"
    rows = json.loads(mount.cli("check", "--json", "down", check=False).stdout)
    assert rows[0]["status"] == "unreachable" and "Start the engine" in json.dumps(rows)
    reply = mount.pool("down").ask("create box")
    assert reply["error"] == "provider_unavailable" and "absent.sock" in reply["message"]


@both
def test_what_the_first_release_made_still_opens(make_mount, backend, engine):
    """The fixture has its calls for `create box` and `snapshot saved`."""
    *making, commit = json.loads(
        (SOURCE_DIR / "tests/support/fixtures/v1/docker/calls.json").read_text())
    for words in making:
        engine.run(*words)
    engine.run("exec", commit[-2], "sh", "-c", "echo old >/workspace/f")
    engine.run(*commit)

    pool = make_mount(pools={"old": backend.pool_config()}).pool("old")
    box = pool.sandbox("box")
    assert (box.files / "f").read_text() == "old\n"
    box.must("echo new >f")
    box.ctl("restore saved")
    assert box.must("cat f") == "old\n" and pool.mount.errors() == ""
    (pool.path / ".snapshots/saved").unlink()
    box.delete()
    assert engine.containers() == engine.own_images() == []
