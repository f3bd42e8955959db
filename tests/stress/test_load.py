"""Many processes on many sandboxes at once. DFS_LOAD_SECONDS sets how long."""

import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

import pytest

from harness import tree
from harness.churn import Churn
from harness.setups import SEED, THOROUGH

SECONDS = int(os.environ.get("DFS_LOAD_SECONDS", 600 if THOROUGH else 10))
SANDBOXES = 20
PROCESSES = 32
WORKER = Path(__file__).parents[1] / "support/harness/load_worker.py"


@pytest.mark.both_modes
@pytest.mark.options("cache_size=16")
@pytest.mark.deadline(SECONDS + 300)
@pytest.mark.slow
def test_mixed_work(make_mount, make_backend, workdir):
    gcp = make_backend("gcp")
    mount = make_mount(gcp, make_backend("local"))
    sandboxes = [mount.pool(("gcp", "local")[number % 2]).create(f"box{number}")
                 for number in range(SANDBOXES)]
    plan = [(sandboxes[number % SANDBOXES], f"worker{number}") for number in range(PROCESSES)]
    workers = [subprocess.Popen([sys.executable, "-IS", WORKER, sandbox.path, name, workdir / name,
                                 str(SECONDS), str(SEED)]) for sandbox, name in plan]
    samples = []
    try:
        while any(worker.poll() is None for worker in workers):
            samples.append((mount.memory_mib(), mount.descriptors()))
            time.sleep(0.2)
    finally:
        for worker in workers:
            worker.kill()
    assert [worker.wait() for worker in workers] == [0] * PROCESSES, mount.errors()

    for sandbox, name in plan:
        sandbox.sync()
        assert tree(sandbox.root / name) == tree(workdir / name) != {}
    assert gcp.emulator.throttled == 0

    # Caches and thread pools fill first, so the second quarter is the baseline.
    quarter = len(samples) // 4
    for series, slack in zip(zip(*samples), (64, 100)):
        early, late = series[quarter:2 * quarter], series[3 * quarter:]
        assert statistics.median(late) < 1.25 * max(early) + slack


@pytest.mark.no_quota
@pytest.mark.deadline(SECONDS + 300)
@pytest.mark.slow
def test_pauses_forks_streams_and_reloads_side_by_side(make_mount, make_backend):
    mount = make_mount(make_backend("gcp"), make_backend("local"))
    sandboxes = [mount.pool(pool).create(name) for pool in ("gcp", "local") for name in "ab"]
    churn = Churn(mount, sandboxes, SEED)
    churn.run(SECONDS)

    for sandbox in sandboxes:
        sandbox.ctl("resume")
        sandbox.sync()
        churn.check_files(sandbox, sandbox.root)
    assert mount.stats()["pending_changes"] == 0
