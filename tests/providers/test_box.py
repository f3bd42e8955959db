"""The boxes that keep the tests' real servers apart from the machine."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from harness import wait_for
from servers import Box
from servers.images import root_archive

pytestmark = [pytest.mark.servers, pytest.mark.unsanitized]


@pytest.mark.backends("local")
def test_a_box_shares_no_network_mount_or_sysctl_with_the_machine(mount):
    with Box("apart") as box:
        assert box.run("ls", "/sys/class/net").stdout.split()[0] == "lo"
        assert box.run("ip", "route").stdout == ""
        assert " fuse." not in box.run("cat", "/proc/mounts").stdout
        assert box.run("stat", "-fc%T", "/proc/sys/kernel/panic").stdout == "tmpfs\n"
        assert box.run("test", "-w", "/proc/sys/vm/swappiness", check=False).returncode == 1
        server = box.spawn("server", "sleep", "1000")
        box.wait_until(lambda: box.run("cat", f"/proc/{server}/comm").stdout == "sleep\n", "sleep")
    assert not any(map(os.path.exists, [box.directory, *box.record()["cgroups"]]))


def test_a_box_ends_with_its_owner():
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as owner:
        box = Box("orphan", owner.pid)
        owner.kill()
    wait_for(lambda: not box.directory.exists(), what="the box to end")
    assert not any(Path(group).exists() for group in box.record()["cgroups"])


@pytest.mark.parametrize("kind,maker", [("busybox", "BusyBox"), ("gnu", "GNU coreutils")])
def test_an_image_needs_nothing_from_the_machine(kind, maker):
    with Box("image") as box:
        box.run("mkdir", "root")
        box.run("tar", "-C", "root", "-xf", root_archive(kind))
        said = box.run("chroot", "--userspec=1000:1000", "root", "sh", "-c",
                       "id -un; touch /work/a /tmp/a /home/user/a && ls --help 2>&1").stdout
    assert said.startswith("user\n") and maker in said
