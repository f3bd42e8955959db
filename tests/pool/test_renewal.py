"""A throw-away sandbox lives for as long as its command, although it always has an expiry."""

import subprocess
import time

import pytest

from harness import wait_for
from harness.mount import program

HOUR = 3600
SECONDS_LEFT = 8


@pytest.fixture
def run(make_mount, backend):
    """Starts `differently run`, whose command prints a file of its own once its input ends."""
    def start():
        started.append(subprocess.Popen(
            [program("differently"), "run", "--pool", backend.name, "--",
             "sh", "-c", "echo kept >a; echo started; cat; cat a"],
            env=make_mount(backend, start=False).env, stdin=subprocess.PIPE,
            stdout=subprocess.PIPE, text=True))
        assert started[-1].stdout.readline() == "started\n"
        return started[-1]

    started = []
    yield start
    for process in started:
        with process:
            process.kill()


def assert_ends_well(process, emulator):
    assert (process.communicate(timeout=60)[0], process.returncode) == ("kept\n", 0)
    assert emulator.sandboxes() == []


@pytest.mark.backends("e2b")
@pytest.mark.emulator(longest_run=HOUR)
def test_a_renewal_takes_a_sandbox_past_the_plans_limit(run, emulator):
    def create_almost_an_hour_ago(request):
        reply = emulator.create(request)
        emulator.age(request.json()["metadata"]["dly.name"], HOUR - SECONDS_LEFT)
        return reply

    emulator.faults.add(create_almost_an_hour_ago, "create")
    process = run()
    box, = emulator.sandboxes()
    wait_for(lambda: box.end > time.time() + HOUR - 60)
    assert_ends_well(process, emulator)
    assert emulator.count("ttl") == emulator.count("pause") == 1


@pytest.mark.backends("daytona")
def test_a_renewal_that_fails_is_repeated_in_time(run, emulator):
    def create_almost_an_hour_ago(request):
        reply = emulator.create(request)
        box, = emulator.sandboxes()
        box.deadline = time.time() + SECONDS_LEFT
        return {**reply, **box.view()}

    emulator.faults.add(create_almost_an_hour_ago, "create")
    emulator.faults.add(lambda request: emulator.error(request, 403, "no").response, "ttl", nth=1)
    process = run()
    box, = emulator.sandboxes()
    wait_for(lambda: box.deadline > time.time() + HOUR - 60)
    assert_ends_well(process, emulator)
    assert [each.status for each in emulator.requests("ttl")] == [403, 200]
