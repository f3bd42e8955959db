"""Every request ends, and slow work that is alive is not taken for a stall."""

import errno
import itertools
import os
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from emulators.wire import Response
from harness import fails_with, wait_for

# Silence counts as a stall after 2 s, and a call gives up after 6 s.
pytestmark = pytest.mark.options("retry_timeout=6", "cache_timeout=600")


def slow_down(sandbox, workdir, program, pattern):
    """Makes the program take 5 s when its arguments match. Returns the file that counts that."""
    runs = workdir / "runs"
    runs.touch()
    runs.chmod(0o666)
    sandbox.guest.replace_program(program, f"""
        case "$*" in {pattern}) echo >>{runs}; sleep 5; esac
        exec "$real" "$@" """)
    return runs


@pytest.mark.backends("emulated")
def test_a_slow_listing_succeeds_and_runs_once(sandbox, workdir):
    sandbox.must("touch f")
    runs = slow_down(sandbox, workdir, "find", "*'-mindepth 1 -maxdepth 1 -printf'*")
    assert os.listdir(sandbox.files) == ["f"]
    assert runs.read_text() == "\n" and sandbox.errors() == ""


@pytest.mark.backends("gcp")
def test_a_slow_batch_lands_with_no_retry(sandbox, workdir):
    os.listdir(sandbox.files)
    runs = slow_down(sandbox, workdir, "ln", "*slow*")
    sandbox.sh("echo x >f; sync f; ln f slow; sync .")
    assert sandbox.remote("cat slow") == "x\n"
    assert runs.read_text() == "\n" and sandbox.pool.stats()["retries"] == 0


@pytest.mark.backends("gcp")
def test_a_lost_request_is_not_taken_for_slow_work(sandbox, emulator):
    # Or a job would keep the request that started it alive.
    assert sandbox.must("echo ${DFS_CALL-none}") == "none\n"
    emulator.faults.add("stalled", "exec", nth=1)
    assert os.listdir(sandbox.files) == []
    assert sandbox.pool.stats()["retries"] == 1


def drip(request):
    return Response(body=(time.sleep(0.5) or b" " for _ in itertools.count()))


@pytest.mark.backends("gcp")
@pytest.mark.deadline(60)
def test_a_reply_that_drips_holds_up_no_change(sandbox, emulator):
    sandbox.must("echo old >f")
    with open(sandbox.files / "new", "wb", 0) as file, ThreadPoolExecutor() as threads:
        os.fsync(file.fileno())
        sandbox.ctl("refresh")
        rule = emulator.faults.add(drip, "exec", times=1)
        listing = threads.submit(os.listdir, sandbox.files)
        wait_for(lambda: rule.hits)
        file.write(b"landed")
        os.fsync(file.fileno())
        assert sorted(listing.result()) == ["f", "new"]
    assert (sandbox.root / "new").read_text() == "landed"


@pytest.mark.backends("emulated")
@pytest.mark.deadline(90)
@pytest.mark.slow
def test_a_list_of_sandboxes_that_drips_is_given_up(pool, emulator):
    emulator.faults.add(drip, "list")
    assert "too slowly" in pool.ask("refresh")["message"]


@pytest.mark.backends("gcp")
@pytest.mark.deadline(60)
@pytest.mark.slow
def test_a_reply_that_drips_is_given_up(sandbox, emulator):
    sandbox.must("touch f")
    rule = emulator.faults.add(drip, "exec")
    with fails_with(errno.EIO):
        os.stat(sandbox.files / "f")
    assert "too slowly" in sandbox.errors()
    emulator.faults.remove(rule)


@pytest.mark.backends("gcp")
@pytest.mark.options("retry_timeout=3", "cache_timeout=600")
def test_throttled_and_garbled_replies_share_one_retry_timeout(sandbox, emulator):
    sandbox.must("touch f")
    garbled = []
    emulator.rewrite_stdout = lambda command, stdout: garbled.append(command) or b"garbled"
    turns = itertools.cycle([False, True])
    throttled = emulator.faults.add(lambda request: Response.json({}, 429, {"Retry-After": 2}),
                                    "exec", when=lambda request: next(turns))
    with fails_with(errno.EDQUOT, errno.EIO):
        os.stat(sandbox.files / "f")
    assert 1 <= len(garbled) <= 2, "there is time to wait out only one 429"
    emulator.faults.remove(throttled)
    emulator.rewrite_stdout = None
