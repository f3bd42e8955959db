"""idlePause on a mount. tests/unit/test-timers.c tests its rules."""

import json

import pytest

from harness import wait_for
from harness.setups import run_on

pytestmark = pytest.mark.pool(idlePause="1s")


@run_on([("local", "writeback", "gnu"), ("gcp", "writeback", "gnu"), ("e2b", "writeback", "gnu"),
         ("daytona", "writeback", "gnu"), ("docker", "writeback", "gnu")])
def test_each_kind_of_use_resumes_it(sandbox):
    sandbox.must("echo old >a")
    for use in (lambda: (sandbox.files / "a").read_text() == "old\n",
                lambda: (sandbox.files / "b").write_text("new") and sandbox.must("cat b") == "new",
                lambda: sandbox.start("job", "true").exists()):
        wait_for(lambda: sandbox.info()["state"] == "paused")
        assert use()
        assert sandbox.status() == "running"
    assert sandbox.mount.errors() == ""


@pytest.mark.backends("local")
def test_the_command_shows_the_idle_time_and_resumes_it(sandbox, mount):
    sandbox.must("echo here >a")
    sandbox.wait_status("paused")
    assert json.loads(mount.cli("ls", "--json", "local").stdout)[0]["idle"] >= 1
    assert mount.cli("exec", "--sandbox", "local/box", "--", "cat", "a").stdout == "here\n"
