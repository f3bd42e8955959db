"""One worker reads the kernel's requests, and another takes over while it is held up."""

import os
import signal
import subprocess
from pathlib import Path

import pytest

from emulators.disk import ADMIN_PATH
from harness import sh, wait_for


@pytest.fixture
def slow_disk(workdir):
    """A folder, and the process that serves it."""
    image, folder = workdir / "image", workdir / "disk"
    folder.mkdir()
    subprocess.run(["mke2fs", "-qF", "-t", "ext4", "-O", "^has_journal", "-E",
                    f"root_owner={os.geteuid()}:{os.getegid()}", image, "32M"],
                   env=ADMIN_PATH, check=True, stdout=subprocess.DEVNULL)
    with subprocess.Popen(["fuse2fs", image, folder, "-f", "-o", "fakeroot"],
                          env=ADMIN_PATH) as server:
        try:
            wait_for(lambda: os.path.ismount(folder))
            yield folder, server
        finally:
            server.send_signal(signal.SIGCONT)
            subprocess.run(["fusermount3", "-uz", folder])
            server.terminate()


@pytest.mark.backends("gcp")
def test_the_mount_answers_while_a_write_waits_for_the_disk(slow_disk, make_mount, backend):
    folder, server = slow_disk
    mount = make_mount(backend, state_dir=folder / "state")
    box = mount.pool().create()
    script = "exec >f; printf 'one '; echo ready >&2; read -r _; printf two"
    with subprocess.Popen(["sh", "-c", script], cwd=box.files, stdin=subprocess.PIPE,
                          stderr=subprocess.PIPE) as writer:
        assert writer.stderr.readline() == b"ready\n"
        server.send_signal(signal.SIGSTOP)
        try:
            os.waitid(os.P_PID, server.pid, os.WSTOPPED)
            writer.stdin.close()
            wait_for(lambda: "request_wait" in Path(f"/proc/{writer.pid}/wchan").read_text())
            assert "pools" in sh(f"timeout -s KILL 60 ls {mount.path}").stdout
            assert writer.poll() is None
        finally:
            server.send_signal(signal.SIGCONT)
    assert writer.returncode == 0 and box.must("cat f") == "one two"
