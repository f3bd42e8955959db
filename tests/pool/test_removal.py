"""A recursive removal of a sandbox's folder does what rmdir does."""

import os
import shutil
import subprocess
import sys
import time

import pytest

from harness import sh, tree, wait_for

pytestmark = pytest.mark.backends("local")

NODE = shutil.which("node")
# Each runs in the pool's folder.
REMOVERS = {
    "rm": "rm -rf box",
    "busybox": "busybox rm -rf box",
    "find": "find box -delete",
    "rmtree": f"{sys.executable} -c 'import shutil; shutil.rmtree(\"box\")'",
    "node": f"{NODE} -e 'fs.promises.rm(\"box\", {{recursive: true}})'",
    "glob": "rm -rf ./*",
    "pool": 'rm -rf "$PWD" || true',
    "pool-node": f"{NODE} -e 'fs.promises.rm(process.cwd(), {{recursive: true}})' || true",
    "entries": "rm -rf box/* && rmdir box",
}


@pytest.fixture
def shared(make_mount, workdir):
    """A sandbox whose files outlive it."""
    sh("mkdir -p a/b && echo x | tee a/b/c d", workdir)
    pool = make_mount(pools={"dir": {"adapter": "local", "workingDir": workdir}}).pool("dir")
    return pool.create("box")


def test_every_remover_leaves_a_working_dir(shared, workdir):
    pool, before = shared.pool, tree(workdir)
    for name, command in REMOVERS.items():
        # The kernel then has the names cached.
        sh("ls -lR box/files", pool.path)
        sh(command, pool.path)
        assert (name, pool.names(), tree(workdir)) == (name, [], before)
        pool.create("box")


def test_a_removal_by_name_still_deletes(shared, workdir):
    sh("rm -rf ctl files/a && sync .", shared.path)
    assert os.listdir(workdir) == ["d"]
    sh("rm -rf box/files box", shared.pool.path)
    assert os.listdir(workdir) == []


def test_a_removal_may_wait_at_a_prompt_and_others_see_the_files(shared, workdir):
    before = tree(workdir)
    with subprocess.Popen(["rm", "-ri", "box"], cwd=shared.pool.path, stdin=subprocess.PIPE,
                          stderr=subprocess.PIPE, bufsize=0, env={"LC_ALL": "C"}) as remover:
        remover.stdin.write(b"y\ny\n")
        asked = b""
        while asked.count(b"?") < 3:
            asked += remover.stderr.read(1) or pytest.fail(asked.decode())
        assert sorted(os.listdir(shared.files)) == ["a", "d"]
        time.sleep(2.2)  # longer than a removal lasts once it has closed the folder
        remover.communicate(b"y\n" * 50)
    assert (remover.returncode, shared.pool.names(), tree(workdir)) == (0, [], before)


def test_a_process_that_only_unlinked_a_control_file_sees_the_files_again(shared):
    os.unlink(shared.path / "status")
    wait_for(lambda: sorted(os.listdir(shared.files)) == ["a", "d"])


@pytest.mark.backends("gcp")
def test_it_sends_no_command_and_takes_a_paused_sandbox(pool, sandbox):
    sandbox.must("mkdir a; touch a/b")
    paused = pool.create("paused")
    paused.ctl("pause")
    commands = len(sandbox.backend.emulator.requests("exec"))
    # Like rm from coreutils 9.7, this one asks for the file system of files/.
    sh(f"""{sys.executable} -c 'import os; os.unlink("box/status"); os.statvfs("box/files")'""",
       pool.path)
    sh("rm -rf box paused", pool.path)
    assert pool.names() == []
    assert len(sandbox.backend.emulator.requests("exec")) == commands
