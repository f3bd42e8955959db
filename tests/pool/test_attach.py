"""attach, detach and ls --all, on sandboxes that something else made at a cloud provider."""

import datetime
import errno
import json
import os
import shutil
import subprocess
import time

import pytest

from emulators.server import Response
from harness import SOURCE_DIR, fails_with, program, sh, wait_for
from mcp_clients import WireClient

pytestmark = pytest.mark.backends("gcp", "e2b", "daytona")
# For what the pool does by itself, whatever its adapter.
one_backend = pytest.mark.backends("e2b")
# So that a write to a folder that was listed needs no answer from the sandbox.
long_cache = pytest.mark.options("cache_timeout=3600")

LOOKS_AND_COMMANDS = {"token", "list", "get", "address", "exec", "upload", "download",
                      "list_snapshots"}


class Foreign:
    """A sandbox that no mount made, as its provider has it."""

    def __init__(self, emulator, sandbox_id):
        self.emulator, self.id = emulator, sandbox_id
        self.root = emulator.find_guest(sandbox_id).workspace

    def run(self, command):
        assert self.emulator.find_guest(self.id).run(command).returncode == 0

    def attach(self, pool, name="web", *words):
        pool.ctl(" ".join(["attach", name, self.id, *words]))
        return pool.sandbox(name)

    def assert_left_alone(self):
        """It lives, and no request has paused it, resumed it, moved its end or relabelled it."""
        assert self.id in [box.id for box in self.emulator.sandboxes()]
        assert {request.kind for request in self.emulator.requests()
                if self.id in request.path} <= LOOKS_AND_COMMANDS


def make_foreign(emulator, **options):
    return Foreign(emulator, emulator.add_foreign(**options).id)


@pytest.fixture
def foreign(emulator):
    return make_foreign(emulator)


def listed(user, *options):
    rows = json.loads(user.cli("ls", "--json", *options).stdout)
    return {row["id"]: (row["kind"], row["name"]) for row in rows}


def names_now(pool):
    pool.ctl("refresh")
    return pool.names()


def rescued(mount):
    return [path.read_bytes() for path in (mount.state_dir / "refused").rglob("*")
            if path.is_file()]


def test_it_becomes_a_directory_and_rmdir_only_forgets_it(pool, foreign):
    foreign.run("echo theirs >note")
    assert pool.names() == [] and pool.info()["capabilities"]["attach"]
    assert pool.ask({"op": "attach", "name": "web", "id": foreign.id}) == {
        "ok": True, "name": "web", "id": foreign.id}
    web, own = pool.sandbox("web"), pool.create("own")
    assert names_now(pool) == ["own", "web"] and web.status() == "running"
    info = web.info()
    assert info["attached"] is True and own.info()["attached"] is False
    assert (info["name"], info["id"]) == ("web", foreign.id)
    assert info["isolation"] != own.info()["isolation"]
    lifetime = (datetime.datetime.fromisoformat(info["expires"])
                - datetime.datetime.fromisoformat(info["created"]))
    assert abs(lifetime.total_seconds() - 3600) <= 2

    web.sh("sed -i s/theirs/ours/ note")
    assert web.must("cat note") == "ours\n"
    (web.files / "last").write_text("written just before the rmdir")
    web.delete()
    assert (foreign.root / "last").read_text() == "written just before the rmdir"
    pool.mount.remount()
    assert pool.names() == ["own"]

    assert sorted(os.listdir(foreign.attach(pool, "again").files)) == ["last", "note"]
    sh("rm -rf again", pool.path)
    assert names_now(pool) == ["own"] and sorted(os.listdir(foreign.root)) == ["last", "note"]
    foreign.assert_left_alone()


@pytest.mark.unsanitized
@pytest.mark.backends("e2b", "daytona")
def test_one_that_the_makers_own_client_made(pool, emulator, backend, workdir):
    env = {"E2B_API_KEY": emulator.key, "E2B_API_URL": emulator.url,
           "E2B_SANDBOX_URL": emulator.url, "DAYTONA_API_KEY": emulator.key,
           "DAYTONA_API_URL": f"{emulator.url}/api", "DAYTONA_TARGET": "us"}
    made = subprocess.check_output(
        [shutil.which("node"), SOURCE_DIR / "tests/support/node/make.mjs", backend.name],
        env=env, cwd=workdir, text=True, timeout=120)
    foreign = Foreign(emulator, made.strip())
    assert listed(pool.mount, "--all")[foreign.id][0] == "foreign"
    web = foreign.attach(pool)
    (web.files / "note").write_text("ours")
    web.delete()
    assert (foreign.root / "note").read_text() == "ours"
    foreign.assert_left_alone()


@long_cache
@pytest.mark.pool(root="of-the-pool")
def test_it_keeps_its_root_and_pending_writes_over_a_crash(pool, foreign, emulator):
    foreign.run("mkdir 'my app' && touch 'my app/inside' outside")
    web = foreign.attach(pool, "web", "'root=my app'")
    assert web.must("pwd") == web.info()["root"] + "\n" == f"{foreign.root}/my app\n"
    assert os.listdir(web.files) == ["inside"]
    with emulator.outage():
        (web.files / "inside").write_text("pending")
        pool.mount.kill()
    assert (foreign.root / "my app/inside").read_text() == ""

    pool.mount.start()
    wait_for(lambda: (foreign.root / "my app/inside").read_text() == "pending")
    assert pool.names() == ["web"] and web.info()["attached"]
    assert os.listdir(web.files) == ["inside"]
    web.delete()
    assert foreign.attach(pool).must("pwd") == f"{foreign.root}/of-the-pool\n"
    foreign.assert_left_alone()


@pytest.mark.pool(ttl=1, maxConcurrency=1)
def test_nothing_that_we_do_ends_it(pool, foreign, emulator):
    mount = pool.mount
    web = foreign.attach(pool, "run-web")
    with fails_with(errno.ENOTSUP):
        web.ctl("ttl 1")
    assert "not ours to change" in web.errors()

    # It takes no place under maxConcurrency, and outlives one that the pool's ttl ends.
    pool.ask("create own")
    assert emulator.count("create") == 1
    wait_for(lambda: names_now(pool) == ["run-web"])

    mount.cli("run", "--pool", pool.name, "--ttl", "600", "true")
    with WireClient([program("differently"), "mcp", "--pool", pool.name, "--sandbox", "run-web",
                     "--ttl", "1"], mount.env) as agent:
        hello = agent.ask("initialize", protocolVersion="2025-06-18", capabilities={},
                          clientInfo={"name": "test", "version": "1"})
        assert "Something else made this sandbox" in hello["result"]["instructions"]
        agent.must("echo agent >note")
    assert (foreign.root / "note").read_text() == "agent\n"

    config = pool.backend.pool_config()
    assert mount.reload({"renamed": config}) and mount.pool("renamed").names() == []
    assert mount.reload({pool.name: config}) and pool.names() == ["run-web"]
    mount.cli("unmount", mount.path)
    assert mount.wait() == 0
    foreign.assert_left_alone()


@pytest.mark.backends("e2b")
def test_one_of_another_installation_is_not_ended_at_its_ttl(make_mount, backend, emulator):
    """The state directory remembers that TTL, and E2B itself would only pause the sandbox."""
    maker = make_mount(backend, installation="other")
    made = maker.pool().create("box")
    foreign = Foreign(emulator, made.info()["id"])
    made.ctl("ttl 3600")
    maker.unmount()
    [note] = maker.state_dir.glob("notes/sandboxes/e2b/other/e2b/box.json")
    note.write_text(json.dumps({**json.loads(note.read_text()), "ttl_end": int(time.time()) - 5}))
    emulator.reset_log()

    def overdue(request):
        return Response.json({"sandboxID": foreign.id, "state": "running",
                              "endAt": "2020-01-01T00:00:00Z"})

    pool = make_mount(backend, state_dir=maker.state_dir).pool()
    web = foreign.attach(pool)
    emulator.faults.add(overdue, "get", when=lambda request: foreign.id in request.path)
    assert names_now(pool) == ["web"] and web.info()["expires"].startswith("2020")
    pool.create("own").ctl("ttl 1")
    wait_for(lambda: names_now(pool) == ["web"])
    foreign.assert_left_alone()


def test_one_that_its_maker_pauses_is_neither_woken_nor_taken_for_ours(pool, foreign, emulator):
    web = foreign.attach(pool)
    emulator.pause_sandbox(foreign.id)
    if pool.name == "gcp":
        pool.ctl("refresh")  # any command wakes a sandbox there
    with fails_with(errno.EHOSTDOWN):
        web.ctl("exec true")
    assert names_now(pool) == ["web"] and web.status() == "paused"
    web.delete()
    assert names_now(pool) == [] and listed(pool.mount) == {}
    assert foreign.attach(pool).status() == "paused"
    foreign.assert_left_alone()


def test_pause_snapshot_and_fork_at_a_users_wish(pool, emulator):
    foreign = make_foreign(emulator, **{"autoPause": True} if pool.name == "e2b" else {})
    web = foreign.attach(pool)
    (web.files / "note").write_text("kept")
    web.ctl("pause")
    assert names_now(pool) == ["web"] and web.status() == "paused"
    web.ctl("resume")
    web.ctl("snapshot saved")
    assert json.loads((pool.path / ".snapshots/saved").read_text())["source"] in ("web", foreign.id)
    web.ctl("fork copy")
    for copy in (pool.sandbox("copy"), pool.create("restored", "from=saved")):
        assert (copy.files / "note").read_text() == "kept" and not copy.info()["attached"]
        copy.delete()
    assert names_now(pool) == ["web"] and web.must("cat note") == "kept"
    assert [box.id for box in emulator.sandboxes()] == [foreign.id]


@pytest.mark.backends("e2b", "daytona")
def test_a_pause_that_would_change_its_end_is_refused(pool, emulator):
    foreign = make_foreign(emulator, **{"autoDeleteInterval": 0} if pool.name == "daytona" else {})
    web = foreign.attach(pool)
    with fails_with(errno.ENOTSUP):
        web.ctl("pause")
    assert "attached sandbox" in web.errors()
    assert web.status() == "running" and web.must("echo alive") == "alive\n"
    if pool.name == "e2b":
        emulator.pause_sandbox(foreign.id)
        pool.ctl("refresh")
        with fails_with(errno.ENOTSUP):
            web.ctl("resume")
    foreign.assert_left_alone()


@long_cache
def test_one_that_vanishes_is_forgotten_and_its_changes_are_kept(pool, foreign, emulator):
    mount, unseen = pool.mount, make_foreign(emulator)
    web = foreign.attach(pool)
    unseen.attach(pool, "unseen")
    os.listdir(web.files)
    with emulator.outage():
        (web.files / "note").write_text("never landed")
        emulator.delete_sandbox(foreign.id)
    wait_for(lambda: b"never landed" in rescued(mount))
    assert names_now(pool) == ["unseen"] and "has gone, and is forgotten" in mount.errors()

    mount.unmount()
    emulator.delete_sandbox(unseen.id)
    mount.start()
    assert pool.names() == [] and unseen.id in mount.errors()
    assert not pool.create("web").info()["attached"]


@one_backend
@pytest.mark.options("retry_timeout=1")
def test_trouble_at_the_provider_does_not_forget_it(pool, foreign, emulator):
    web = foreign.attach(pool)
    with emulator.outage(), fails_with(errno.EIO):
        pool.ctl("refresh")
    emulator.faults.add(lambda request: Response.json({"message": "not your team's"}, 403), "get")
    assert names_now(pool) == ["web"] and web.status() == "error"
    assert "not your team's" in web.info()["reason"]
    emulator.heal()
    assert names_now(pool) == ["web"] and web.must("echo back") == "back\n"


def test_bad_ids_attach_nothing(pool, foreign, emulator):
    own = pool.create("own")
    foreign.run("touch file")
    for given in ("missing", ".", "..", "-x", "a b", "é", f"{foreign.id}?x=1", f"{foreign.id}#x",
                  f"{foreign.id}:pause", f"{foreign.id}/pause", f"x/../{foreign.id}", "x" * 4000):
        reply = pool.ask({"op": "attach", "name": "web", "id": given})
        assert reply["error"] in ("not_found", "invalid_request"), (given, reply)
        assert given[:200] in reply["message"], reply
    with fails_with(errno.ENOENT):
        pool.ctl("attach web missing")
    assert "differently ls --all" in pool.mount.errors()
    assert "cannot enter the root" in pool.ask(f"attach web {foreign.id} root=file")["message"]
    assert "own, named own" in pool.ask(f"attach web {own.info()['id']}")["message"]
    assert names_now(pool) == ["own"] and emulator.count("unknown") == 0
    foreign.assert_left_alone()


@one_backend
def test_bad_lines_and_taken_names(pool, foreign, emulator):
    for line in ("attach", "attach web", f"attach a/b {foreign.id}", f"attach web {foreign.id} x",
                 f"attach web {foreign.id} ttl=5", f"attach web {foreign.id} root=",
                 "attach web ''", "attach web \udcff", f"attach web {foreign.id} root=\udcff",
                 '{"op":"attach","name":"web","id":5}', '{"op":"attach","id":"x"}'):
        with fails_with(errno.EINVAL):
            pool.ctl(line)
    own = pool.create("own")
    with fails_with(errno.EINVAL):
        own.ctl(f"attach web {foreign.id}")
    assert "attach NAME ID [root=DIR]" in (pool.path / ".ctl").read_text()

    pool.ctl(f"attach web {foreign.id}\r")
    other = make_foreign(emulator)
    for line in (f"attach own {other.id}", f"attach web {other.id}", f"attach twin {foreign.id}",
                 "create web"):
        with fails_with(errno.EEXIST):
            pool.ctl(line)
    with fails_with(errno.EEXIST):
        own.ctl("fork web")
    assert "already attached as web" in pool.mount.errors()
    assert names_now(pool) == ["own", "web"] and emulator.count("create") == 1


@pytest.mark.backends("gcp", "daytona")
def test_the_other_spelling_of_an_id(pool, emulator):
    """Google's SDK prints a full name, and a sandbox at Daytona may have a name."""
    box = emulator.add_foreign(**{"name": "their box\x1b"} if pool.name == "daytona" else {})
    table = pool.mount.cli("ls", "--all").stdout
    assert box.id in table and "\x1b" not in table
    assert pool.ask({"op": "attach", "name": "web", "id": box.name})["id"] == box.id
    with fails_with(errno.EEXIST):
        pool.ctl(f"attach twin {box.id}")
    if pool.name == "gcp":
        with fails_with(errno.EINVAL):
            pool.ctl(f"attach twin {box.name.replace(emulator.engine.id, '1')}")


@pytest.mark.backends("local", "cloud_run")
def test_an_adapter_that_cannot_attach(pool):
    own = pool.create("own").info()["id"]
    assert pool.info()["capabilities"]["attach"] is False
    with fails_with(errno.ENOTSUP):
        pool.ctl("attach web anything")
    done = pool.mount.cli("attach", f"{pool.name}/web", "anything", check=False)
    assert done.returncode == 1 and "attach a sandbox" in done.stderr
    assert listed(pool.mount, "--all") == {own: ("own", "own")}


def test_the_command_lists_attaches_and_detaches(make_mount, backend, foreign, emulator):
    user = make_mount(backend, start=False)
    pool, target = user.pool(), f"{backend.name}/web"
    own = emulator.add_sandbox("own").id
    others = [emulator.add_sandbox("own", "other").id,
              *(emulator.add_foreign().id for _ in range(205))]
    expected = {own: "own", **dict.fromkeys([foreign.id, *others], "foreign")}
    assert {key: kind for key, (kind, _) in listed(user, "--all").items()} == expected
    assert emulator.count("get") == 0

    foreign.run("mkdir app && touch app/inside")
    user.cli("attach", target, foreign.id, "--root", foreign.root / "app")
    assert listed(user) == {own: ("own", "own")}
    rows = [line.split() for line in user.cli("ls", "--all").stdout.splitlines()]
    assert [(row[1], row[-2]) for row in rows if row[-1] == foreign.id] == [("web", "attached")]
    user.start()
    assert os.listdir(pool.sandbox("web").files) == ["inside"]

    for words, cause in ((["detach", f"{backend.name}/own"], "not an attached one"),
                         (["detach", f"{backend.name}/none"], "no sandbox 'none'"),
                         (["attach", "nowhere/web", foreign.id], "nowhere"),
                         (["attach", target, others[0]], "has a sandbox named web")):
        done = user.cli(*words, check=False)
        assert done.returncode == 1 and cause in done.stderr, done.stderr
    user.cli("detach", target)
    assert pool.names() == ["own"]
    user.cli("attach", target, others[0])
    assert names_now(pool) == ["own", "web"] and pool.sandbox("web").info()["id"] == others[0]
    assert emulator.count("delete") == 0
    foreign.assert_left_alone()


@pytest.mark.options("cache_timeout=3600", "retry_timeout=3")
def test_a_detach_loses_no_pending_change(pool, foreign, emulator):
    mount = pool.mount

    def write_and_detach(text, then):
        web = foreign.attach(pool)
        os.listdir(web.files)
        emulator.faults.add("refused", "exec")
        (web.files / "note").write_text(text)
        assert "pending changes" in mount.cli("detach", f"{pool.name}/web").stderr
        then()
        emulator.heal()

    write_and_detach("lands", lambda: pool.ctl("refresh"))
    wait_for(lambda: names_now(pool) == [])
    assert (foreign.root / "note").read_text() == "lands"

    write_and_detach("is kept", mount.kill)
    if pool.name == "daytona":
        emulator.find(foreign.id).history.clear()  # its list may lack a sandbox that lives
    mount.start()
    wait_for(lambda: b"is kept" in rescued(mount))
    assert pool.names() == []
    foreign.assert_left_alone()
    mount.remount()
    assert not list((mount.state_dir / "notes/sandboxes").rglob("web.json"))


@long_cache
def test_changes_for_our_own_sandbox_wait_out_a_wrong_installation(make_mount, sandbox, emulator):
    """To that mount the sandbox looks foreign, as one that was detached does."""
    mount, sandbox_id = sandbox.mount, sandbox.info()["id"]
    os.listdir(sandbox.files)
    with emulator.outage():
        (sandbox.files / "note").write_text("pending")
        mount.kill()
    emulator.reset_log()
    wrong = make_mount(sandbox.backend, installation="wrong", state_dir=mount.state_dir,
                       options=["retry_timeout=1"])
    wait_for(lambda: rescued(mount)
             or sum(sandbox_id in request.path for request in emulator.requests("get")) >= 3)
    assert wrong.pool().names() == [] and rescued(mount) == []
    assert wrong.unmount() == 1
    mount.start()
    sandbox.sync()
    assert (sandbox.root / "note").read_text() == "pending"
