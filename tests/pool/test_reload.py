"""Nothing of a reload that is refused takes effect."""

import os

import pytest

from emulators.faults import Fault
from harness import wait_for

pytestmark = pytest.mark.backends("gcp")

BROKEN_POOL = {"adapter": "local", "colour": "red"}


def quota_is_low(sandbox):
    """The cache keeps listings five times as long while little of the quota is left."""
    return sandbox.pool.stats()["cache_timeout"] == 5 * 600


@pytest.mark.options("cache_timeout=600")
def test_the_quota_changes_only_with_an_accepted_reload(mount, backend, sandbox):
    changed = {**backend.pool_config(), "requestsPerMinute": 4}
    for _ in range(4):
        sandbox.must("true")
    assert not mount.reload({"gcp": changed, "other": BROKEN_POOL})
    assert not quota_is_low(sandbox)

    assert mount.reload({"gcp": {**changed, "requestsPerMinute": 8}})
    os.listdir(sandbox.files)
    assert quota_is_low(sandbox)


@pytest.mark.options("retry_timeout=3", "cache_timeout=600")
def test_the_idle_timer_of_a_refused_reload_pauses_nothing(mount, backend, sandbox, emulator):
    # Its pending change holds up the reload for retry_timeout, and then makes it fail.
    os.listdir(sandbox.files)
    idle = mount.pool().create("idle")
    idle.must("true")
    stuck = emulator.find("box").id
    emulator.faults.add(Fault.REFUSED, "exec", when=lambda request: stuck in request.path)
    (sandbox.files / "f").write_text("pending")
    changed = {"gcp": {**backend.pool_config(), "idlePause": "1s"}}
    assert not mount.reload(changed)
    assert emulator.count("pause") == 0

    emulator.heal()
    assert mount.reload(changed)
    wait_for(lambda: emulator.find("idle").state == "STATE_PAUSED")
