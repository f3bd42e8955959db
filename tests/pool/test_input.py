"""Settings as people write them, and the commands that change them."""

import json
import subprocess

import pytest
from harness import sh
from harness.mount import program

INI = """\
# mine
[pool one]   # the first
adapter = local
TTL = 1h   # why
env.A='x # y' ; quoted
root=sub

; the other
[pool two]
adapter=local
ttl=1h
"""
YAML = """\
# mine
x-shared: &shared {adapter: local}
x-hour: &hour 1h
pools:
  - name: one   # the first, café
    <<: *shared
    config:
      TTL: *hour   # why
      root: sub
    env:
      - A=x   # a list
      - B=y
  - {name: two, adapter: local, env: {A: é}, ttl: 1h}
"""


@pytest.fixture
def user(make_mount):
    return make_mount(config=False, start=False)


def set_keys(user, *words, check=True):
    return user.cli("admin", "pool", "set", *words, check=check)


@pytest.mark.backends("local", "e2b", "docker")
@pytest.mark.pool(**{"env.PATH": "/opt/it's/bin:$TOOLS:$PATH", "env.TOOLS": "/tools",
                     "env.MY_PATH": "~/lib:${HOME}x:$(id):a~", "env.WORD": "pa$HOME"})
def test_a_search_path_extends_the_sandboxs_own(mount, pool):
    sandbox = pool.create()
    (sandbox.files / "f").write_text("works")
    home, path, mine, word = sandbox.must("printf '%s\\n' $HOME $PATH $MY_PATH $WORD").split()
    assert path.startswith("/opt/it's/bin:/tools:/") and path.count("/tools") == 1
    assert (mine, word) == (f"{home}/lib:{home}x:$(id):a~", "pa$HOME")
    assert pool.ask("create own env.PATH=/own:$PATH")["ok"]
    assert pool.sandbox("own").must("echo $PATH").startswith("/own:/opt/it's/bin:")
    checked = mount.cli("check", pool.name).stdout
    assert "key env.WORD" in checked and "pa$" not in checked and "env.PATH" not in checked


def test_check_names_a_path_without_the_common_tools(user):
    user.config_file.write_text("[pool p]\nadapter=local\nenv.PATH=/opt/tool/bin\n")
    done = user.cli("check", "p", check=False)
    assert done.returncode == 1 and "env.PATH" in done.stdout and ":$PATH" in done.stdout


def test_a_duration_is_read_alike_everywhere(make_mount):
    user = make_mount(config="[pool p]\nadapter=local\nttl=1h30m\nexecTimeout=2 minutes 30 s\n",
                      options=["cache_timeout=1s500ms", "retry_timeout=1m30s"])
    pool = user.pool("p")
    limits = pool.info()["limits"]
    assert (limits["ttl"], limits["exec_timeout"]) == (5400, 150)
    assert pool.stats()["cache_timeout"] == 1.5
    user.cli("create", "p/box", "--ttl", "1d12h30m")
    assert "(in 1d12h)" in user.cli("ls").stdout
    pool.sandbox("box").ctl("ttl 1w2d1h30m")
    assert "(in 9d1h)" in user.cli("ls").stdout
    assert user.cli("exec", "--sandbox", "p/box", "--timeout", "0m200ms", "sleep", "600",
                    check=False).returncode == 124


@pytest.mark.parametrize("name,before,changes", [
    ("pools.conf", INI, [("TTL = 1h ", "TTL = 1h30m "), ("'x # y'", '"a #b"'),
                         ("root=sub\n", "execTimeout=9\n"), ("ttl=1h\n", "ttl=2h\nenv.B=1\n")]),
    ("pools.yaml", YAML, [("TTL: *hour", "TTL: 1h30m"), ("A=x ", '"A=a #b" '),
                          ("      root: sub\n", ""), ("café\n", "café\n    execTimeout: 9\n"),
                          ("two, ", "two, env.B: 1, "), ("ttl: 1h}", "ttl: 2h}")]),
], ids=["ini", "yaml"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"], ids=["lf", "crlf"])
def test_pool_set_changes_only_those_keys(user, name, before, changes, newline):
    file = user.home / name
    file.write_text(before, newline=newline)
    file.chmod(0o640)
    user.config_file.with_name(name).symlink_to(file)
    for words in ("one ttl=soon", "one colour=red", "one ttl=2h adapter=x", "three ttl=1h",
                  "local ttl=1h", "one --unset adapter", "one --unset colour", "one", "one ttl"):
        assert set_keys(user, *words.split(), check=False).returncode in (1, 2), words
    assert file.read_text() == before

    set_keys(user, "one", "ttl=1h30m", "env.A=a #b", "execTimeout=9", "--unset", "root")
    set_keys(user, "two", "ttl=2h", "env.B=1")
    for old, new in changes:
        assert before.count(old) == 1
        before = before.replace(old, new)
    assert file.read_bytes().decode() == before.replace("\n", newline)
    assert file.stat().st_mode & 0o777 == 0o640
    assert user.cli("run", "--pool", "one", "printenv", "A").stdout == "a #b\n"


def test_pool_set_repairs_a_file_and_spares_what_an_anchor_shares(user):
    file = user.config_file.with_name("pools.yaml")
    file.write_text("pools:\n- name: a\n  adapter: local\n  ttl:\n  config: &c {root: x}\n"
                    "- {name: b, adapter: local, config: *c}\n")
    set_keys(user, "a", "ttl=1m")
    before = file.read_text()
    assert "  ttl: 1m\n" in before
    assert "with an editor" in set_keys(user, "b", "root=y", check=False).stderr
    assert file.read_text() == before


def test_pool_set_changes_yaml_lists_and_keeps_the_comments_after_them(user):
    file = user.config_file.with_name("pools.yaml")
    text = ("pools:\n- name: a\n  adapter: local\n  isolation: bubblewrap\n"
            "  allowHosts:{}\n  # variables\n  env:\n  - name: A\n    value: {}\n  - B: {}\n")
    file.write_text(text.format("\n  - a.example.com\n  - b.example.com", 1, 1))
    set_keys(user, "a", "allowHosts=c.example.com", "env.A=2", "env.B=3")
    assert file.read_text() == text.format(" c.example.com", 2, 3)


def test_changes_at_once_are_all_kept(user):
    user.config_file.write_text("[pool p]\nadapter=local")
    sh("for n in 1 2 3 4 5; do differently admin pool set p env.V$n=$n & done; wait", env=user.env)
    assert sorted(user.config_file.read_text().split("\n")[2:]) == [
        f"env.V{n}={n}" for n in range(1, 6)]


@pytest.mark.parametrize("adapter,key,value", [
    ("docker", "image", "debian:12"), ("kubernetes", "image", "debian:12"),
    ("ssh", "host", "127.0.0.1")])
def test_a_pool_without_a_required_key_is_not_saved(user, workdir, adapter, key, value):
    add = ["admin", "pool", "add", "p", "--adapter", adapter, "--trust", "private",
           "--config", f"binary={workdir}/missing"]
    done = user.cli(*add, check=False)
    assert done.returncode == 1 and f"--config {key}=" in done.stderr
    assert not user.config_file.exists()
    user.cli(*add, "--config", f"{key}={value}")
    assert "admin pool set" in user.cli(*add, "--config", f"{key}={value}", check=False).stderr
    assert f"needs the key {key}" in set_keys(user, "p", "--unset", key, check=False).stderr


@pytest.mark.parametrize("hide,cause", [
    ([], None), (["--dev", "/dev"], "No such file"),
    (["--ro-bind", "/dev/null", "/dev/fuse"], "Permission denied")])
def test_check_says_if_the_user_cannot_mount(user, hide, cause):
    done = subprocess.run(["bwrap", "--dev-bind", "/", "/", *hide, program("differently"), "check",
                           "local", "--json"], env=user.env, capture_output=True, text=True)
    assert done.returncode == 0 and json.loads(done.stdout)[0]["ready"]
    assert f"cannot open /dev/fuse: {cause}" in done.stderr if cause else done.stderr == ""
