"""The daemon's memory stays bounded, however big the tree or the file."""

import subprocess
import time

import pytest

from harness import wait_for

pytestmark = [pytest.mark.backends("local"), pytest.mark.unsanitized, pytest.mark.deadline(400)]

MIB = 1 << 20


@pytest.mark.slow
def test_walking_100000_files(sandbox):
    sandbox.remote("for d in $(seq 200); do mkdir d$d; (cd d$d; touch source-file-{1..500}.c) done")
    sandbox.ctl("refresh")
    assert sandbox.sh("find -type f -size 0 | wc -l", timeout=300).stdout == "100000\n"
    assert sandbox.mount.memory_mib("VmHWM") < 150


@pytest.mark.slow
def test_streaming_1_gib_in_and_out(sandbox):
    stream = "openssl enc -aes-128-ctr -K 0 -iv 0 </dev/zero 2>/dev/null | head -c 1G"
    sandbox.sh(f"{stream} >f; sync f", timeout=300)
    assert (sandbox.root / "f").stat().st_size == 1024 * MIB
    sandbox.ctl("refresh")
    sandbox.sh(f"{stream} | cmp - f", timeout=300)
    # Less than the cache's size: a file that does not fit in there leaves it to the others.
    assert sandbox.mount.memory_mib("VmHWM") < 128


@pytest.mark.options("cache_size=8")
@pytest.mark.slow
def test_cache_size_bounds_the_cache(sandbox):
    sandbox.must("head -c 160000000 /dev/zero | split -b 4000000")
    assert sandbox.sh("cat x* | wc -c").stdout == "160000000\n"
    assert sandbox.mount.memory_mib() < 100


@pytest.mark.backends("gcp")
@pytest.mark.options("cache_timeout=600")
def test_writers_wait_when_the_backlog_is_full(sandbox, emulator):
    def stopped_growing():
        before = sandbox.info()["pending_bytes"]
        time.sleep(1.5)
        return before > 0 and sandbox.info()["pending_bytes"] == before

    sandbox.sh("ls")
    script = "for n in $(seq 400); do head -c 10M /dev/zero >f$n || exit; done"
    with emulator.outage(), subprocess.Popen(["sh", "-c", script], cwd=sandbox.files) as writer:
        wait_for(stopped_growing, 50)
        assert writer.poll() is None
        assert sandbox.mount.memory_mib("VmHWM") < 256
        sandbox.mount.kill()
