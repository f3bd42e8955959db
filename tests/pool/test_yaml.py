"""Pools as YAML."""

import json

import pytest

from harness import sh

POOLS = """\
installation: test
x-shared: &shared
  adapter: local
  ttl: 2h
  maxConcurrency: 9
pools:
  - name: one   # a comment
    <<: *shared
    maxConcurrency: 2
    env: {GREETING: "no: #1"}
    config:
      isolation: none
      execTimeout: 1m
"""
ENV = 'env: {GREETING: "no: #1"}'
BOMB = "x-0: &a0 {k: v}\n" + "".join(
    f"x-{n + 1}: &a{n + 1} {{<<: [{', '.join([f'*a{n}'] * 9)}]}}\n" for n in range(30))


@pytest.fixture
def user(make_mount):
    user = make_mount(config=False, start=False)
    user.yaml = user.config_file.with_name("pools.yaml")
    return user


@pytest.mark.parametrize("encode", [
    str.encode, lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    lambda text: text.encode("utf-16"), lambda text: f"---\n{text}...\n".encode(),
    lambda text: text.replace(ENV, 'env:\n      - "GREETING=no: #1"\n      - B=').encode(),
    lambda text: text.replace(ENV, 'env: [{name: GREETING, value: "no: #1"}, B: 1]').encode(),
    lambda text: text.replace("2h", "“1h 60m”").replace("local", "local\xa0").encode()])
def test_it_gives_the_same_pools(user, encode):
    user.yaml.write_bytes(encode(POOLS))
    pool = user.start().pool("one")
    limits = pool.info()["limits"]
    assert (limits["ttl"], limits["max_concurrency"], limits["exec_timeout"]) == (7200, 2, 60)
    assert pool.info()["installation"] == "test"
    assert pool.create().must("echo $GREETING") == "no: #1\n"


@pytest.mark.parametrize("text,facts", [
    (POOLS.replace("1m", "soon"), ["line 13", "key execTimeout"]),
    (POOLS.replace("isolation", "isolaton"), ["line 12", "key isolaton", "'isolation'"]),
    (POOLS.replace("none", "[a]"), ["line 12", "key isolation"]),
    (POOLS.replace("pools:", "pool:"), ["line 6", "key pool"]),
    (POOLS.replace("name: one", "trust: private"), ["line 7", "key name"]),
    (POOLS + "    maxconcurrency: 3\n", ["lines 9 and 14"]),
    (POOLS + "  - {name: one, adapter: local}\n", ["duplicate pool one"]),
    (POOLS + "  - {name: two, adapter: e2b}\n", ["line 14", "key trust", "'trust: external'"]),
    (POOLS.replace("    env", "\tenv"), ["line 10", "a tab indents"]),
    (POOLS.replace("      exec", "    \texec"), ["line 13", "a tab indents"]),
    (POOLS.replace("      isol", "    \xa0\xa0isol"), ["line 12", "no-break"]),
    (POOLS.replace("ttl: ", "ttl:\xa0"), ["line 4", "no-break"]),
    (f"```yaml\n{POOLS}```\n", ["line 1", "fence"]), (POOLS + "```\n", ["line 14", "fence"]),
    (POOLS.replace("env:", "environment:"), ["line 10", "key environment", "Write 'env'"]),
    (POOLS.replace("config:", "confg:"), ["line 11", "Write 'config'"]),
    (POOLS.replace(ENV, "env: [HOME]"), ["line 10", "NAME=VALUE"]),
    (POOLS.replace(": test", ": my laptop"), ["line 1, key installation", "not a valid name"]),
    (POOLS.replace("ttl: ", "ttl:"), ["line 4", "no space after"]),
    (POOLS.replace("ttl: ", "ttl="), ["line 4", "'='"]),
    (POOLS.replace("  - name", "  – name"), ["line 7", "dash"]),
    (POOLS.replace("none", "'none"), ["line 12", "quote is not closed"]),
    (POOLS.replace("none", "a: b"), ["line 12", "': '"]),
    (POOLS.replace("none", "*.example.org"), ["line 12", "in quotes"]),
    (POOLS + "---\npools: []\n", ["second document"]),
    ("pools: {name: one}", ["line 1", "list"]),
    ("[pool one]\nadapter=local\n", ["line 1", "INI"]),
    ("pools: " + "[" * 100000, ["nested"]), ("x-a: &a {<<: *a}\npools: [*a]", ["without end"]),
    (BOMB + "pools: [*a30]", ["without end"]),
    ("x-a: &a b\nx-b: [" + "*a, " * 2000 + "]", ["aliases"]),
    ("#" * (2 << 20), ["1 MiB"]),
], ids=lambda value: value[-1] if isinstance(value, list) else "")
def test_an_error_gives_the_line_and_the_key(user, text, facts):
    user.yaml.write_text(text)
    done = user.cli("ls", check=False)
    assert done.returncode == 1 and [fact for fact in facts if fact not in done.stderr] == []


def test_with_both_files_it_says_which_was_read(user):
    user.yaml.write_text(POOLS)
    user.config_file.write_text("[pool ini]\nadapter=local\n")
    done = user.cli("admin", "pool", "list", "--json")
    assert [pool["name"] for pool in json.loads(done.stdout)] == ["ini", "local"]
    assert "Only pools.conf was read" in done.stderr
    named = user.yaml.rename(user.home / "other.YML")
    assert "one" in user.cli("--config", named, "admin", "pool", "list").stdout


def test_add_and_remove_leave_it_alone(user):
    user.yaml.write_text(POOLS)
    lines = user.cli("admin", "pool", "add", "no", "--adapter", "local", "--config",
                     'env.A=x: "y" \\ #z').stdout
    assert "line 7" in user.cli("admin", "pool", "remove", "one", check=False).stderr
    assert user.yaml.read_text() == POOLS and not user.config_file.exists()
    user.yaml.write_text(POOLS + lines)
    assert sh("differently run --pool no -- printenv A", env=user.env).stdout == 'x: "y" \\ #z\n'
