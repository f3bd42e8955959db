"""create, rm, ctl and the other commands that need no mount."""

import json
import signal
import socket
import subprocess

import pytest

from harness import program, sh

local_only = pytest.mark.backends("local")


@pytest.fixture
def user(make_mount, backend):
    return make_mount(backend, start=False)


def listed(user, *words):
    return {one["name"]: one for one in json.loads(user.cli("ls", "--json", *words).stdout)}


def ctl(user, *words, code=0):
    done = user.cli("ctl", *words, check=False)
    assert done.returncode == code, done.stderr
    return json.loads(done.stdout)


def test_a_whole_life_with_no_mount(user, backend):
    pool = backend.name
    user.cli("create", f"{pool}/base", "--ttl", "2h", "--env", "A=1", "--env", "B",
             env={**user.env, "B": "mine"})
    assert listed(user, pool)["base"]["expires"] and listed(user)["base"]["idle"] < 30
    assert ctl(user, f"{pool}/base", "exec", "echo $A $B", "| tee", "a")["stdout"] == "1 mine\n"
    assert ctl(user, f"{pool}/base", "snapshot", "ready") == {"ok": True, "name": "ready"}
    assert user.cli("run", "--pool", pool, "--from", "ready", "cat", "a").stdout == "1 mine\n"
    ctl(user, pool, "create", "copy", "from=ready", "ttl=15m", "env.C=two words")
    ctl(user, f"{pool}/copy", "start", "job", "rm a; echo $C >c")
    assert ctl(user, f"{pool}/copy", '{"op":"wait","name":"job"}')["exit_code"] == 0
    assert user.cli("exec", "--sandbox", f"{pool}/copy", "cat", "c").stdout == "two words\n"
    ctl(user, f"{pool}/copy", "restore", "ready")
    assert ctl(user, f"{pool}/copy", "must", "ls; exit 3", code=1)["stdout"] == "a\n"
    assert ctl(user, f"{pool}/copy", "frobnicate", code=2)["error"] == "invalid_request"

    done = user.cli("rm", f"{pool}/@ready", f"{pool}/none", f"{pool}/base", f"{pool}/copy",
                    check=False)
    assert done.returncode == 1 and "'none'" in done.stderr
    assert listed(user) == {}
    assert "no snapshot" in user.cli("mcp", "--pool", pool, "--from", "ready", check=False).stderr


def test_forward_stays_in_the_foreground(user, backend):
    user.cli("create", f"{backend.name}/box")
    with socket.create_server(("127.0.0.1", 0)) as server, subprocess.Popen(
            [program("differently"), "ctl", f"{backend.name}/box", "forward",
             str(server.getsockname()[1]), "0"], env=user.env, stdout=subprocess.PIPE) as client:
        local = json.loads(client.stdout.readline())["local"]
        with socket.create_connection(("127.0.0.1", local), 30) as near, server.accept()[0] as far:
            far.sendall(b"hi")
            assert near.recv(2) == b"hi"
        client.send_signal(signal.SIGTERM)
        assert client.wait(30) == -signal.SIGTERM


@local_only
@pytest.mark.parametrize("line,cause", [
    ("create box", "POOL/NAME"), ("create local/a --ttl soon", "15m"), ("rm local", "POOL/@NAME"),
    ("create local/a --from s --template t", "either"), ("create local/a --env UNSET", "export"),
    ("creat local/a", "'create'"), ("dif a b", "'diff'"), ("admin pool lsit", "'admin pool list'")])
def test_a_wrong_command_line(user, line, cause):
    done = user.cli(*line.split(), check=False)
    assert done.returncode == 2 and cause in done.stderr
    assert listed(user) == {}


@local_only
def test_pool_list_and_remove(user):
    user.config_file.write_bytes(b"# mine\r\n[pool a]\r\nadapter=local\r\nenv.X=1\r\n# of b\r\n"
                                 b"[pool b]\r\nadapter=local\r\n")
    user.cli("admin", "pool", "remove", "a")
    assert user.config_file.read_bytes() == b"# mine\r\n# of b\r\n[pool b]\r\nadapter=local\r\n"
    assert [line.split()[0] for line in user.cli("admin", "pool", "list").stdout.splitlines()] == [
        "POOL", "b", "local"]
    for line in ("admin pool remove a", "admin pool remove local", "ls a"):
        assert user.cli(*line.split(), check=False).returncode == 1


@local_only
def test_check_gives_an_unused_adapter_one_line(user):
    lines = user.cli("check").stdout.splitlines()
    first = next(number for number, line in enumerate(lines) if "unconfigured" in line)
    assert len(lines[first:]) == 7 and all("unconfigured" in line for line in lines[first:])
    assert "remedy" in user.cli("check", "e2b", check=False).stdout


@local_only
def test_cp_of_a_sandbox_points_to_fork(sandbox):
    assert sh("cp -r box copy", sandbox.pool.path, check=False).returncode == 1
    assert "'fork NAME'" in sandbox.mount.errors()
