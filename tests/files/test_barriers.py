"""No barrier, and no end of a mount, passes over a change that the sandbox does not have."""

import contextlib
import subprocess
import sys

import pytest

from harness import tree
from harness.recovery import kept_files

pytestmark = [pytest.mark.backends("gcp"), pytest.mark.options("cache_timeout=3600")]

STORE_AND_WAIT = """
import mmap, os, sys
pages = mmap.mmap(os.open(sys.argv[1], os.O_RDWR), 0)
pages[:3] = b"new"
print("stored", flush=True)
sys.stdin.read()
"""


def refuse_the_second_line(sandbox):
    sandbox.sh("echo 1 >>log; sync log")
    sandbox.remote("chmod 444 log")
    assert sandbox.sh("echo 2 >>log; sync log", check=False).returncode != 0
    sandbox.remote("chmod 644 log")
    sandbox.ctl("refresh")


def assert_barriers_fail(sandbox):
    assert not sandbox.ask("sync")["ok"]
    assert not sandbox.ask("must touch ran")["ok"] and not (sandbox.root / "ran").exists()
    assert sandbox.sh("sync .", check=False).returncode != 0


def test_a_later_append_does_not_hide_a_refused_one(sandbox, mount):
    refuse_the_second_line(sandbox)
    assert sandbox.sh("echo 3 >>log; sync log", check=False).returncode != 0
    assert sandbox.remote("cat log") == "1\n3\n" and b"2\n" in kept_files(mount)
    assert_barriers_fail(sandbox)
    assert mount.cli("unmount", mount.path, check=False).returncode == 1
    mount.wait()

    mount.start()
    assert sandbox.sh("echo 4 >>log; sync log", check=False).returncode != 0
    assert_barriers_fail(sandbox)
    sandbox.ctl("discard")
    assert sandbox.must("cat log") == "1\n3\n4\n"


@pytest.mark.parametrize("later", [
    "printf x 1<>log", "truncate -s 1 log", "gzip log", "ln log copy; rm log",
    "mv log log.1; echo 3 >log; echo 4 >>log.1"])
def test_a_change_that_builds_on_the_gap_leaves_the_refusal(sandbox, later):
    refuse_the_second_line(sandbox)
    sandbox.sh(later)
    assert_barriers_fail(sandbox)


@pytest.mark.parametrize("later", ["echo whole >log", "echo whole >new; mv new log"])
def test_replacing_the_whole_file_ends_the_refusal_after_a_remount(sandbox, mount, later):
    refuse_the_second_line(sandbox)
    mount.remount()
    sandbox.sh(later)
    assert sandbox.must("cat log") == "whole\n"


def test_a_refused_removal_ends_with_a_removal_and_not_with_an_append(sandbox, mount):
    sandbox.must("mkdir d; echo 1 >d/f")
    tree(sandbox.files)
    sandbox.remote("chmod 555 d")
    sandbox.sh("rm d/f")
    assert not sandbox.ask("sync")["ok"]
    sandbox.remote("chmod 755 d")
    mount.remount()
    sandbox.sh("echo 2 >>d/f")
    assert_barriers_fail(sandbox)
    sandbox.sh("rm d/f")
    assert sandbox.must("ls d") == ""


@contextlib.contextmanager
def a_changed_page(sandbox):
    sandbox.must("echo old >f")
    with subprocess.Popen([sys.executable, "-c", STORE_AND_WAIT, sandbox.files / "f"],
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE) as mapper:
        assert mapper.stdout.readline() == b"stored\n"
        yield sandbox.root / "f"


@pytest.mark.backends("local", "gcp")
def test_sigterm_sends_a_mapped_page(sandbox, mount):
    with a_changed_page(sandbox) as file:
        assert mount.terminate() == 0
        assert file.read_text() == "new\n"


@pytest.mark.options("retry_timeout=1")
def test_sigterm_in_an_outage_keeps_a_mapped_page(sandbox, mount, emulator):
    with a_changed_page(sandbox) as file, emulator.outage():
        assert mount.terminate() != 0
    mount.start()
    sandbox.sync()
    assert file.read_text() == "new\n"


def test_a_reload_that_replaces_the_pool_sends_a_mapped_page(sandbox, mount, backend):
    with a_changed_page(sandbox) as file:
        assert mount.reload({"gcp": {**backend.pool_config(), "maxConcurrency": 7}})
        assert file.read_text() == "new\n"
