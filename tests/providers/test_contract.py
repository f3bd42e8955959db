"""What every adapter must do alike. One that lacks a capability must say so, and refuse."""

import datetime
import errno
import json
import os
import random
import re
import time

import pytest

from harness import backends
from harness.mount import SOURCE_DIR
from harness.setups import SERVERS, one_setup_of_each_server, run_on
from harness.tools import fails_with, make_source_tree, sh, tree, wait_for

NO_SERVER = [(name, "writeback", "gnu") for name in backends.names_without_server()]
on_all = run_on(NO_SERVER + SERVERS)
WITH_SERVERS = [name for name in backends.names() if name != "gvisor"]


def on_each_adapter(turn):
    """For what depends little on a sandbox's tools and user."""
    return run_on(NO_SERVER + one_setup_of_each_server(turn))


def can(pool, capability):
    return pool.info()["capabilities"][capability]


def seconds_left(info):
    return datetime.datetime.fromisoformat(info["expires"].replace("Z", "+00:00")).timestamp() \
        - time.time()


def assert_unsupported(sandbox, line):
    reply = sandbox.ask(line)
    assert reply["error"] == "unsupported" and "cannot" in reply["message"]
    with fails_with(errno.ENOTSUP):
        sandbox.ctl(line)


@on_each_adapter(1)
def test_a_sandbox_is_made_used_and_deleted(pool):
    assert pool.names() == [] and pool.info()["missing"] == []
    os.mkdir(pool.path / "Box.1")
    first = pool.sandbox("Box.1")
    (first.files / "f").write_text("one")
    assert first.must("cat f") == "one"
    assert (first.status(), pool.names()) == ("running", ["Box.1"])
    with fails_with(errno.EEXIST):
        pool.ctl("create Box.1")
    with fails_with(errno.EINVAL):
        pool.ctl("create .box")
    old_id = first.info()["id"]

    first.delete()
    pool.ctl("refresh")
    assert pool.names() == []
    second = pool.create("Box.1")
    assert second.info()["id"] != old_id
    assert not (second.files / "f").exists()


@on_all
def test_exec(sandbox):
    reply = sandbox.exec(r"cat; printf '\377\0' >&2; exit 42", stdin="in\r\n")
    assert (reply["stdout"], reply["stderr_base64"], reply["exit_code"]) == ("in\r\n", "/wA=", 42)
    (sandbox.files / "a b").mkdir()
    assert sandbox.must('echo "${PWD##*/}$A"', cwd="a b", env={"A": " '$x"}) == "a b '$x\n"
    assert sandbox.must("seq 400000").split() == [str(n) for n in range(1, 400001)]
    assert sandbox.exec("sleep 600", timeout=0.5)["exit_code"] == 124
    server = sandbox.must("sleep 600 & echo $!").strip()
    sandbox.must(f"kill {server}")


@on_all
def test_files(sandbox):
    data = random.Random(1).randbytes(3_000_000)
    name = os.fsdecode(b"odd \xff\n'name")
    (sandbox.files / name).write_bytes(data)
    sandbox.must("cp odd* copy && chmod 751 copy && ln -s copy link")
    assert (sandbox.root / name).read_bytes() == data
    assert (sandbox.files / "link").read_bytes() == data
    assert tree(sandbox.files) == sandbox.remote_tree()
    with fails_with(errno.ENOENT):
        (sandbox.files / "absent").read_bytes()


@on_each_adapter(0)
def test_pause_and_resume(pool, sandbox):
    if not can(pool, "pause"):
        assert pool.info()["pause_keeps"] is None
        assert_unsupported(sandbox, "pause")
        assert_unsupported(sandbox, "resume")
        return
    (sandbox.files / "f").write_text("kept")
    sandbox.ctl("pause")
    sandbox.ctl("pause")
    sandbox.mount.remount()
    assert sandbox.status() == sandbox.info()["state"] == "paused"
    with fails_with(errno.EHOSTDOWN):
        (sandbox.files / "f").read_text()
    with fails_with(errno.EHOSTDOWN):
        sandbox.ctl("exec true")
    pool.ctl("refresh")
    assert sandbox.status() == "paused"
    sandbox.ctl("resume")
    sandbox.ctl("resume")
    assert (sandbox.status(), sandbox.must("cat f")) == ("running", "kept")


@on_all
@pytest.mark.pool({"env.A": "pool", "env.B": "pool"})
def test_files_and_variables_survive_remount_fork_and_snapshot(pool):
    show = 'echo "$(cat f) $A $B $C"'
    source = pool.create("source", "env.B=own", "'env.C=a $b'")
    (source.files / "f").write_text("1")
    source.ctl("snapshot snap")
    with fails_with(errno.EEXIST):
        source.ctl("snapshot snap")
    (source.files / "f").write_text("2")
    source.ctl("fork twin")
    source.must("echo 3 >f")
    pool.mount.remount()

    assert pool.names() == ["source", "twin"]
    assert source.must(show) == "3 pool own a $b\n"
    source.delete()
    assert pool.sandbox("twin").must(show) == "2 pool own a $b\n"
    restored = pool.create("restored", "from=snap", "env.C=new")
    assert restored.must(show) == "1 pool pool new\n"
    assert os.listdir(restored.files) == ["f"]

    snapshot = pool.path / ".snapshots/snap"
    assert json.loads(snapshot.read_text())["kind"] == pool.info()["snapshot_kind"]
    if pool.name == "e2b":  # which keeps a snapshot while a sandbox that came from it lives
        restored.delete()
    snapshot.unlink()
    pool.ctl("refresh")
    assert os.listdir(snapshot.parent) == []
    with fails_with(errno.ENOENT):
        pool.ctl("create late from=snap")


@on_each_adapter(1)
def test_ttl(pool):
    # A TTL counts from the create, and a real server may take longer than this one to start.
    failure = pool.ask("create brief ttl=3").get("error")
    assert failure is None or (pool.backend.real_server and failure == "not_found")
    lasting = pool.create("lasting", "ttl=600")
    assert 540 < seconds_left(lasting.info()) <= 602
    if can(pool, "move_ttl"):
        lasting.ctl("ttl 1200")
        assert 1140 < seconds_left(lasting.info()) <= 1202
    else:
        assert_unsupported(lasting, "ttl 1200")
    wait_for(lambda: re.search("/brief\tnot_found\t.*TTL", pool.mount.errors()))
    assert re.search("/brief\t.*expires at", pool.mount.errors())
    pool.mount.remount()
    assert pool.names() == ["lasting"]


@on_each_adapter(0)
@pytest.mark.pool(maxConcurrency=1)
def test_max_concurrency_counts_across_mounts(pool, sandbox):
    pool.mount.remount()
    with fails_with(errno.EDQUOT):
        os.mkdir(pool.path / "second")
    assert "maxConcurrency" in pool.mount.errors()
    sandbox.delete()
    pool.create("second")


@pytest.mark.backends("emulated")
def test_two_mounts_share_sandboxes(pool, make_mount, backend):
    other = make_mount(backend).pool()
    assert other.names() == []
    sandbox = pool.create("box")
    with fails_with(errno.EEXIST):
        other.ctl("create box")
    other.sandbox("box").must("echo theirs >f")
    assert sandbox.must("cat f") == "theirs\n"

    other.sandbox("box").delete()
    assert sandbox.ask("exec true")["error"] == "not_found"
    assert pool.names() == []


@pytest.mark.backends("emulated")
@pytest.mark.options("retry_timeout=1")
def test_an_outage_is_an_error_and_its_end_is_seen_at_once(pool, sandbox, emulator):
    with emulator.outage():
        assert sandbox.ask("exec true")["error"] == "provider_unavailable"
        with fails_with(errno.EIO):
            pool.ctl("refresh")
        with fails_with(errno.EIO):
            pool.names()
        assert sandbox.info()["stale"]
        retries = pool.stats()["retries"]
        with fails_with(errno.EIO):
            sandbox.ctl("exec true")
        assert pool.stats()["retries"] == retries
    assert sandbox.must("echo back") == "back\n"
    assert pool.names() == ["box"]


@pytest.fixture
def everything(make_backend, make_mount, names):
    return make_mount(*map(make_backend, names))


@pytest.mark.parametrize("names", [
    pytest.param(backends.names_without_server(), id="without-server"),
    pytest.param(["docker", "podman", "kubernetes", "ssh", "gcp"], id="servers",
                 marks=pytest.mark.servers)])
def test_a_tree_passes_through_every_adapter(everything, names, workdir):
    source = make_source_tree(workdir / "source", files=60, folders=8)
    (source / "random").write_bytes(random.Random(1).randbytes(700_000))
    sh("chmod 444 random; ln random hard; ln -s lib0 near; ln -s ../../far far; mkdir empty",
       source)
    previous = source
    for name in names:
        sandbox = everything.pool(name).create("box")
        done = sh(f"cp -a {previous} {sandbox.files}/tree")
        assert done.stderr == ""
        sandbox.sync()
        sandbox.ctl("refresh")
        previous = sandbox.files / "tree"
        copied, expected = tree(sandbox.root / "tree", True), tree(source, True)
        assert copied == expected, name
    assert tree(previous, True).keys() == tree(source, True).keys()
    assert everything.errors() == ""


@pytest.mark.parametrize("names", [
    pytest.param(backends.names_without_server(), id="without-server"),
    pytest.param(WITH_SERVERS, id="servers", marks=pytest.mark.servers)])
def test_the_documented_capabilities_are_those_of_info(everything, names):
    text = (SOURCE_DIR / "doc/providers/README.md").read_text().partition("## Capabilities")[2]
    rows = [[cell.strip(" `") for cell in line.split("|")[1:-1]]
            for line in text.partition("\n## ")[0].splitlines() if line.startswith("|")]
    words = {True: "yes", False: "no", None: "-"}
    documented = {title: {row[0]: row[column] for row in rows[2:]}
                  for column, title in enumerate(rows[0])
                  if column >= 2 and title not in set(WITH_SERVERS) - set(names)}
    titles = set()
    for name in names:
        info = everything.pool(name).info()
        facts = {**info["capabilities"], **{k: info[k] for k in ("pause_keeps", "snapshot_kind")}}
        title = name if name == "bubblewrap" else info["adapter"]
        assert {key: words.get(value, value) for key, value in facts.items()} == documented[title]
        titles.add(title)
    assert titles == documented.keys()
