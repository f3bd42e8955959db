"""What is particular to the cloud-run adapter."""

import errno
import socket

import pytest

from harness import MountFailed, fails_with, wait_for

pytestmark = pytest.mark.backends("cloud_run")


@pytest.mark.pool({"env.FROM_POOL": "hush-pool", "adapter": "cloud_run"})
def test_arguments_hold_nothing_of_the_users(pool, backend):
    box = pool.create("box", "env.FROM_CREATE=hush-create")
    (box.files / "hush-name").write_text("hush-data")
    assert box.must("cat hush-name -; echo $FROM_POOL $FROM_CREATE $A", stdin="hush-stdin",
                    env={"A": "hush-exec"}).count("hush") == 5
    for arguments in backend.logged_arguments().splitlines():
        assert "hush" not in arguments and len(arguments) < 300


def test_exit_code_and_stderr_are_the_commands_own(sandbox):
    reply = sandbox.exec("echo trouble >&2; exit 3")
    assert (reply["exit_code"], reply["stderr"]) == (3, "trouble\n")


@pytest.mark.parametrize("allowed", [False, True])
def test_egress(make_mount, backend, allowed):
    box = make_mount(backend, keys={"allowEgress": allowed}).pool().create()
    with socket.create_server(("127.0.0.1", 0)) as server:
        reply = box.exec(f"true </dev/tcp/127.0.0.1/{server.getsockname()[1]}")
    assert (reply["exit_code"] == 0) == allowed


@pytest.mark.slow
def test_delete_gives_up_on_a_binary_that_hangs(pool, sandbox, backend):
    (backend.directory / "hang-on-delete").touch()
    sandbox.delete()
    assert pool.names() == [] and backend.guests() == []


def test_a_guest_that_the_binary_fails_to_delete_stays_listed(pool, sandbox, backend):
    (backend.directory / "fail-on-delete").touch()
    with fails_with(errno.EIO):
        sandbox.delete()
    assert pool.names() == ["box"] and "still runs" in sandbox.errors()
    (backend.directory / "fail-on-delete").unlink()
    sandbox.delete()
    assert pool.names() == [] and backend.guests() == []


@pytest.mark.options("retry_timeout=1")
def test_guest_that_dies_at_once_is_an_error_until_rmdir(mount, pool, backend):
    (backend.directory / "die-at-start").touch()
    assert "is not running" in pool.ask("create box")["message"]
    mount.remount()
    assert pool.sandbox("box").status() == "error"
    pool.sandbox("box").delete()
    assert pool.names() == [] and backend.guests() == []


def test_guest_that_has_ended_leaves_the_list(pool, sandbox, backend):
    backend.call("delete", backend.guest_id(sandbox), "--force")
    with fails_with(errno.ENOENT, errno.ESTALE):
        sandbox.ctl("exec true")
    pool.ctl("refresh")
    assert pool.names() == []


@pytest.mark.slow
def test_guest_ends_at_its_ttl_with_no_mount(mount, pool, backend):
    guest = backend.guest_id(pool.create("box", "ttl=4"))
    mount.kill()
    assert backend.call("exec", guest, "--", "/bin/true").returncode == 0
    wait_for(lambda: b"is not running" in backend.call("exec", guest, "--", "/bin/true").stderr)


def test_missing_binary_stops_the_mount(make_mount, backend):
    with pytest.raises(MountFailed, match="--sandbox-launcher"):
        make_mount(backend, keys={"binary": "/nonexistent/sandbox"})
