"""On local and ssh a restore keeps every path, also for what earlier commits stored.

Each folder of fixtures/v1/sandboxes is the pool's folder that its commit left. The sandbox "box"
wrote "saved" to w and ~/h, took the snapshot "good", and then wrote "new" to both.
"""

import errno
import shutil
import subprocess

import pytest

from emulators.variant import Variant
from harness import SOURCE_DIR, fails_with, wait_for

PATHS = 'pwd -P; echo "$HOME"'


def check_restore_keeps_paths(sandbox):
    # Like a venv's programs, the script names its interpreter by an absolute path.
    sandbox.must("""mkdir venv; ln -s /bin/sh venv/sh; echo saved >~/h
                    printf '#!%s/venv/sh\\ncat %s/h\\n' "$(pwd -P)" "$HOME" >venv/tool
                    chmod +x venv/tool""")
    paths, ids = sandbox.must(PATHS), {sandbox.info()["id"]}
    sandbox.ctl("snapshot good")
    sandbox.ctl("ttl 1h")
    for _ in range(2):
        sandbox.must("rm -r venv; echo new >~/h")
        sandbox.ctl("restore good")
        assert sandbox.must(PATHS) == paths
        assert sandbox.must("venv/tool") == "saved\n"
        ids.add(sandbox.info()["id"])
    sandbox.mount.remount()
    assert len(ids) == 3 and sandbox.info()["id"] in ids and sandbox.info()["expires"]
    assert sandbox.pool.names() == ["box"]
    sandbox.ctl("fork twin")
    assert sandbox.pool.sandbox("twin").must("cat ~/h") == "saved\n"
    sandbox.delete()
    assert sandbox.pool.names() == ["twin"]


@pytest.mark.backends("local", "bubblewrap")
def test_a_restore_keeps_the_paths(sandbox):
    check_restore_keeps_paths(sandbox)


@pytest.mark.backends("ssh")
@pytest.mark.servers
@pytest.mark.parametrize("variant", [Variant(), Variant(busybox=True)], ids=["gnu", "busybox"])
def test_a_restore_keeps_the_paths_on_ssh_and_ends_the_processes(sandbox, backend):
    sandbox.must("(cd / && env -i setsid tail -f /dev/null >/dev/null 2>&1 &)")
    wait_for(lambda: "tail" in backend.host.processes().values())
    check_restore_keeps_paths(sandbox)
    assert "tail" not in backend.host.processes().values()


@pytest.mark.backends("local", "bubblewrap")
def test_a_restore_refuses_to_overwrite_a_working_dir(make_mount, backend, workdir):
    sandbox = make_mount(backend, keys={"workingDir": workdir}).pool().create()
    sandbox.ctl("snapshot good")
    sandbox.must("echo mine >file")
    before = sandbox.info()["id"]
    with fails_with(errno.ENOTSUP):
        sandbox.ctl("restore good")
    assert "Create a sandbox from the snapshot" in sandbox.errors()
    sandbox.must("echo too >>file")
    assert (workdir / "file").read_text() == "mine\ntoo\n" and sandbox.info()["id"] == before


def check_stored_sandbox(mount, work):
    sandbox = mount.pool().sandbox("box")
    assert sandbox.root == work and sandbox.must("cat w ~/h") == "new\nnew\n"
    paths = sandbox.must(PATHS)
    sandbox.ctl("restore good")
    assert sandbox.must(f"{PATHS}; cat w ~/h") == paths + "saved\nsaved\n"


@pytest.mark.backends("local")
@pytest.mark.parametrize("commit", ["7a3031f", "101f8e7"])
def test_what_an_earlier_commit_stored(make_mount, backend, commit):
    mount = make_mount(backend, start=False)
    folder = mount.state_dir / "local/test/local"
    shutil.copytree(SOURCE_DIR / f"tests/support/fixtures/v1/sandboxes/local-{commit}", folder)
    [work] = folder.glob("box-*/work")
    check_stored_sandbox(mount.start(), work)


@pytest.mark.backends("ssh")
@pytest.mark.servers
def test_what_an_earlier_commit_stored_on_ssh(make_mount, backend):
    host = backend.host
    shutil.copytree(SOURCE_DIR / "tests/support/fixtures/v1/sandboxes/ssh-101f8e7",
                    host.path("/tmp/stored"))
    subprocess.run(["chmod", "-R", "a+rX", host.path("/tmp/stored")], check=True)  # for the login
    assert host.run("mkdir -p /work/test && cp -r /tmp/stored /work/test/ssh").returncode == 0
    [work] = host.path("/work/test/ssh").glob("sandboxes/box/*/work")
    check_stored_sandbox(make_mount(backend, keys={"directory": "/work"}), work)
