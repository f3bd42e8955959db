"""Which hosts and gateways a sandbox has, and what `info` says of its network."""

import errno
import json

import pytest

from harness import fails_with


def standing(sandbox):
    info = sandbox.info()
    return info["network"], info["allowed_hosts"], info["gateways"]


def put_secret(mount, name):
    mount.cli("admin", "secret", "put", name, "--from-file", "-", input="sk-real-0123456789")


def refusal(mount, *arguments):
    done = mount.cli(*arguments, check=False)
    assert done.returncode != 0
    return done.stderr


@pytest.mark.backends("without_server", "docker", "ssh")
@pytest.mark.variant(with_node=True)
def test_info_tells_the_network_and_a_list_goes_by_it(sandbox, backend):
    network = {"local": "open", "e2b": "open", "daytona": "open", "ssh": "unknown"}.get(
        backend.name, "none")
    assert standing(sandbox) == (network, [], [])
    reply = sandbox.ask("allow Example.INVALID.")
    if network == "open":
        assert not reply["ok"] and "no effect" in sandbox.errors()
        assert standing(sandbox) == (network, [], [])
        return
    assert standing(sandbox) == (network.replace("none", "listed"), ["example.invalid"], []), reply
    assert ("may reach more" in sandbox.errors()) == (network == "unknown")


@pytest.mark.backends("e2b", "daytona")
def test_a_list_at_creation_closes_the_network_for_good(make_mount, backend, emulator):
    def closed():
        return [box.spec.get("networkBlockAll") or box.spec.get("allow_internet_access") is False
                for box in emulator.sandboxes()]

    mount = make_mount(backend, pools={"list": {**backend.pool_config(), "allowHosts": "a.test"}})
    mount.cli("create", f"{backend.name}/box", "--allow-host", "a.test")
    box = mount.pool().sandbox("box")
    assert standing(box) == ("listed", ["a.test"], [])
    for line in "disallow a.test", "snapshot saved", "restore saved", "fork copy":
        box.ctl(line)
    mount.pool("list").create("third")
    assert closed() == [True] * 3
    assert standing(box) == standing(mount.pool().sandbox("copy")) == ("none", [], [])
    assert standing(mount.pool().create("fresh", "from=saved")) == ("open", [], [])
    assert closed().count(False) == 1

    # Another machine has no record, and asks the provider.
    other = make_mount(backend).pool()
    assert [standing(other.sandbox(name))[0] for name in ("box", "fresh")] == ["none", "open"]


@pytest.mark.backends("gcp")
def test_on_agent_platform_the_template_decides(make_mount, backend, emulator):
    emulator.template.fields["egressControlConfig"] = {"internetAccess": True}
    mount = make_mount(backend)
    assert "template is open" in refusal(mount, "create", "gcp/a", "--allow-host", "a.test")
    assert emulator.sandboxes() == []
    box = mount.pool().create("box")
    assert standing(box)[0] == "open"
    before = emulator.count("get_template")
    box.info()
    assert emulator.count("get_template") == before
    box.ctl("snapshot saved")
    assert "is open" in refusal(mount, "run", "--pool", "gcp", "--from", "saved", "--allow-host",
                                "a.test", "--", "true")
    assert len(emulator.sandboxes()) == 1


@pytest.mark.backends("bubblewrap")
@pytest.mark.pool(allowHosts="a.test, *.b.test", gateways="openai")
def test_what_a_restore_a_fork_a_snapshot_and_a_reload_keep(mount, backend):
    put_secret(mount, "anthropic")
    put_secret(mount, "openai")
    pool = mount.pool()
    box = pool.create("box", "allow_hosts=c.test:81,a.test", "gateways=anthropic")
    box.ctl("snapshot saved")
    box.ctl("disallow A.test")
    mount.cli("ctl", "bubblewrap/box", "allow", "::1")
    with fails_with(errno.EINVAL):
        box.ctl("disallow x.b.test")
    own = ("listed", ["*.b.test", "c.test:81", "[::1]"], ["openai", "anthropic"])
    box.ctl("restore saved")
    box.ctl("fork copy")
    assert standing(box) == standing(pool.sandbox("copy")) == own
    assert standing(pool.create("fresh", "from=saved")) == (
        "listed", ["a.test", "*.b.test"], ["openai"])

    assert mount.reload({"bubblewrap": {**backend.pool_config(), "allowHosts": "a.test,d.test"}})
    assert standing(box) == ("listed", ["d.test", "c.test:81", "[::1]"], ["anthropic"])
    box.ctl("allow a.test")
    assert standing(box)[1][0] == "a.test"
    box.delete()
    assert standing(pool.create("box")) == ("listed", ["a.test", "d.test"], [])

    events = map(json.loads, mount.cli("audit", "bubblewrap/box", "--json").stdout.splitlines())
    assert [(each["event"], each["hosts"]) for each in events if "hosts" in each] == [
        ("create", "c.test:81,a.test"), ("disallow", "a.test"), ("allow", "::1"),
        ("allow", "a.test")]


@pytest.mark.backends("bubblewrap")
def test_bubblewrap_hides_a_gateways_key_file(make_mount, backend, workdir):
    (workdir / "key").write_text("sk-real-0123456789")
    (workdir / "other").write_text("shown")
    mount = make_mount(backend, keys={"workingDir": workdir}, start=False)
    with open(mount.config_file, "a") as config:
        config.write(f"[gateway openai]\ncredentials.file={workdir}/key\n")
    assert mount.start().pool().create().exec("cat key other")["stdout"] == "shown"


def test_mistakes_are_named_before_anything_is_made(make_mount):
    jail = {"adapter": "local", "isolation": "bubblewrap"}
    user = make_mount(pools={"jail": jail, "wide": {**jail, "allowEgress": "true"}}, start=False)
    for words, wanted in [
        ("create jail/a --allow-host https://a.test/", "no scheme or path"),
        ("create jail/a --allow-host=,", "is not a host"),
        ("create jail/a --gateway other", "anthropic, openai, gemini"),
        ("create jail/a --gateway gemini", "secret put gemini"),
        ("mcp --pool jail --gateway gemini", "secret put gemini"),
        ("admin pool set jail allowHosts=a/b", "is not a host"),
        ("admin pool add new --adapter local --config allowHosts=a.test", "isolation=bubblewrap"),
        ("run --pool wide --allow-host a.test true", "allowEgress=true"),
        ("run --pool local --allow-host a.test true", "isolation=bubblewrap"),
    ]:
        assert wanted in refusal(user, *words.split()), words
    assert list(user.state_dir.glob("local/*/*/*/work")) == []
    user.config_file.write_text("[gateway mine]\nurl=https://a.test\n")
    user.cli(*"admin pool add new --adapter local --config gateways=mine".split())

    for text, wanted in [
        ("allowHosts=a.test, *", "line 4, pool jail, key allowHosts: '*' is not a host"),
        ("allowHosts=a.test\nallowEgress=true", "key allowHosts"),
        ("gateways=other", "key gateways: There is no gateway 'other'"),
        ("[gateway g]", "line 4, gateway g, key url: it is missing"),
        ("[gateway g]\nurl=http://a.test", "unencrypted"),
        ("[gateway g]\nurl=https://a.test/?key=sk-real", "has a query"),
        ("[gateway openai]\nheader=Authorization: Bearer sk-real", "without the key"),
        ("[gateway openai]\nkey=sk-real", "line 5, gateway openai, key key: unknown key"),
        ("[gateway openai]\n[gateway openai]", "defined twice"),
    ]:
        user.config_file.write_text(f"[pool jail]\nadapter=local\nisolation=bubblewrap\n{text}\n")
        message = refusal(user, "ls", "jail")
        assert wanted in message and "sk-real" not in message


@pytest.mark.parametrize("gateways", ["[{name: models, url: 'https://a.test'}]",
                                      "{models: {url: 'https://a.test'}}"], ids=["list", "map"])
def test_yaml_has_gateways_and_lists(make_mount, gateways):
    user = make_mount(config=False, start=False)
    user.config_file.with_suffix(".yaml").write_text(f"""
        pools:
          - {{name: jail, adapter: local, isolation: bubblewrap, gateways: [models],
              allowHosts: [a.test, "*.b.test:81"]}}
          - {{name: bare, adapter: local, allowHosts: []}}
        gateways: {gateways}
        """)
    put_secret(user, "models")
    assert standing(user.start().pool("jail").create()) == (
        "listed", ["a.test", "*.b.test:81"], ["models"])
