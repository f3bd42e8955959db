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
BOMB = "x-0: &a0 {k: v}\n" + "".join(
    f"x-{n + 1}: &a{n + 1} {{<<: [{', '.join([f'*a{n}'] * 9)}]}}\n" for n in range(30))


@pytest.fixture
def user(make_mount):
    user = make_mount(config=False, start=False)
    user.yaml = user.config_file.with_name("pools.yaml")
    return user


@pytest.mark.parametrize("encode", [
    str.encode, lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    lambda text: text.encode("utf-16"), lambda text: f"---\n{text}...\n".encode()])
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
    (POOLS + "  - {name: two, adapter: e2b}\n", ["line 14", "key trust"]),
    (POOLS.replace("    env", "\tenv"), ["line 10", "spaces"]),
    (POOLS + "---\npools: []\n", ["second document"]),
    ("pools: {name: one}", ["line 1", "list"]), ("[pool one]\nadapter=local\n", ["line"]),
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


def test_it_is_never_rewritten(user):
    user.yaml.write_text(POOLS)
    lines = user.cli("admin", "pool", "add", "no", "--adapter", "local", "--config",
                     'env.A=x: "y" \\ #z').stdout
    assert "line 7" in user.cli("admin", "pool", "remove", "one", check=False).stderr
    assert user.yaml.read_text() == POOLS and not user.config_file.exists()
    user.yaml.write_text(POOLS + lines)
    assert sh("differently run --pool no -- printenv A", env=user.env).stdout == 'x: "y" \\ #z\n'
