"""`differently check POOL --live`."""

import dataclasses
import itertools
import json
import re
import signal
import subprocess
import threading
from urllib.parse import unquote

import pytest

from emulators.server import Response
from harness.mount import program

STEPS = ["connect", "create", "list", "exec", "stdin", "tunnel", "refused-host", "write-tree",
         "read-tree", "write-5mb", "read-5mb", "ttl", "snapshot", "restore", "fork", "pause",
         "resume", "delete"]
OPEN = ["refused-host"]
NOT_OFFERED = {"gcp": ["ttl"], "cloud_run": ["ttl", "pause", "resume"],
               "kubernetes": ["ttl", "pause", "resume"], "ssh": ["pause", "resume"],
               "local": OPEN, "e2b": OPEN, "daytona": OPEN}

on_e2b = pytest.mark.backends("e2b")


@pytest.fixture
def user(make_mount, backend):
    """A configuration and a home, with nothing mounted."""
    return make_mount(backend, start=False)


def check(user, pool):
    done = user.cli("check", pool, "--live", "--json", check=False)
    report = json.loads(done.stdout)
    own = ["network"] if report["adapter"] == "kubernetes" else []
    assert [each["step"] for each in report["steps"]] == STEPS[:5] + own + STEPS[5:]
    assert done.returncode == (0 if report["ok"] else 1), done.stderr
    return report


def steps_that(result, report):
    return [each["step"] for each in report["steps"] if each["result"] == result]


def assert_nothing_is_left(user, emulator):
    assert (emulator.sandboxes(), emulator.snapshots()) == ([], [])
    assert list((user.directory / "tmp").iterdir()) == []


def refusal(emulator, status=403, message="injected"):
    return lambda request: emulator.error(request, status, message).response


@pytest.mark.backends("all")
def test_every_pool_passes_and_keeps_nothing(user, backend):
    report = check(user, backend.name)
    assert steps_that("failed", report) == [], report
    no_relay = ["tunnel", "refused-host"] * backend.real_server  # Their images have no interpreter.
    assert steps_that("skipped", report) == no_relay + NOT_OFFERED.get(backend.name, [])
    assert report["ok"]
    if backend.emulator:
        assert_nothing_is_left(user, backend.emulator)
    pool = user.start().pool()
    assert pool.names() == list((pool.path / ".snapshots").iterdir()) == []
    if backend.name == "kubernetes":  # Only a check that passed makes a pod's network known.
        box = pool.create()
        assert box.info()["network"] == "none"
        next(user.state_dir.glob("notes/*/*/network-verdict.json")).unlink()
        assert box.info()["network"] == "unknown"


@pytest.mark.backends("gcp")
@pytest.mark.variant(busybox=True, noisy=True)
@pytest.mark.pool(maxConcurrency=1)
def test_the_text_has_a_line_for_each_step_after_a_word_on_the_bill(user):
    done = user.cli("check", "gcp", "--live")
    *lines, summary = done.stdout.splitlines()
    rows = [re.match(r"(\S+) +(\w+) +\d+\.\d\d s", line).groups() for line in lines]
    skipped = ("tunnel", "refused-host", "ttl", "restore", "fork")
    assert rows == [(step, "skipped" if step in skipped else "ok") for step in STEPS]
    assert summary.startswith("Passed: pool gcp, adapter gcp-sandboxes, differently ")
    assert "will bill you" in done.stderr


@pytest.mark.backends("local")
def test_a_root_that_outlives_the_sandbox_is_left_as_it_was(make_mount, backend, workdir):
    (workdir / "mine").touch()
    assert check(make_mount(backend, keys={"root": workdir}, start=False), "local")["ok"]
    assert [each.name for each in workdir.iterdir()] == ["mine"]


@pytest.mark.backends("local")
def test_it_takes_exactly_one_pool(user):
    for names in [], ["local", "local"]:
        assert user.cli("check", *names, "--live", check=False).returncode == 2
    report = check(user, "nowhere")
    assert steps_that("failed", report) == ["connect"] and steps_that("ok", report) == []


@on_e2b
@pytest.mark.parametrize("kind, nth, failed, skipped", [
    ("list", None, ["connect"], STEPS[1:]),
    ("create", 1, ["create"], STEPS[2:-1]),
    ("create", 2, ["restore"], OPEN),
    ("create", 3, ["fork"], OPEN),
    ("snapshot", 1, ["snapshot"], [*OPEN, "restore"]),
    ("resume", 1, ["resume"], OPEN),
], ids=lambda value: str(value)[:12])
def test_a_refusal_fails_its_own_step(user, emulator, kind, nth, failed, skipped):
    emulator.faults.add(refusal(emulator), kind, nth=nth)
    report = check(user, "e2b")
    assert (steps_that("failed", report), steps_that("skipped", report)) == (failed, skipped)
    assert "injected" in report["steps"][STEPS.index(failed[0])]["message"]
    assert_nothing_is_left(user, emulator)


@pytest.mark.parametrize("backend_name, kind, failed", [
    ("gcp", "snapshot", ["snapshot", "fork"]), ("gcp", "pause", ["pause"]),
    ("daytona", "upload", ["stdin", "write-5mb"]), ("daytona", "ttl", ["ttl"])], ids=str)
def test_a_lasting_refusal_fails_each_step_that_meets_it(user, backend, emulator, kind, failed):
    emulator.faults.add(lambda request: Response.json({}, 403), kind)
    assert steps_that("failed", check(user, backend.name)) == failed
    assert_nothing_is_left(user, emulator)


@pytest.mark.backends("cloud_run")
@pytest.mark.slow
def test_a_guest_that_dies_at_once_fails_the_create(user, backend):
    (backend.directory / "die-at-start").touch()
    report = check(user, "cloud_run")
    assert steps_that("failed", report) == ["create"] and steps_that("ok", report)[-1] == "delete"
    assert backend.guests() == user.start().pool().names() == []


@on_e2b
def test_a_reader_that_goes_away_leaves_nothing(user, emulator):
    with subprocess.Popen([program("differently"), "check", "e2b", "--live"], env=user.env,
                          stdout=subprocess.PIPE, text=True) as process:
        assert any(line.startswith("create") for line in process.stdout)
        process.stdout.close()
    assert_nothing_is_left(user, emulator)


@on_e2b
def test_a_success_that_did_nothing_fails_its_step(user, emulator):
    def lose_the_files(request):
        return emulator.create(dataclasses.replace(
            request, body=json.dumps({**request.json(), "templateID": "base"}).encode()))

    def set_another_time(request):
        emulator.sandboxes()[0].end += 3000
        return Response(204)

    emulator.faults.add(set_another_time, "ttl")
    emulator.faults.add(lambda request: Response(204), "pause")
    emulator.faults.add(lose_the_files, "create")
    assert steps_that("failed", check(user, "e2b")) == ["ttl", "restore", "fork", "pause"]
    assert_nothing_is_left(user, emulator)


@on_e2b
def test_changed_data_and_lost_processes_fail_their_steps(user, emulator):
    def resume_afresh(request):
        box, = emulator.sandboxes()
        box.guest.kill_processes()
        return emulator.connect(request, sandbox_id=box.id)

    def create_with_a_wrong_checksum(request):
        reply = emulator.create(request)
        emulator.sandboxes()[0].guest.replace_program("sha256sum", "echo 0  -")
        return reply

    emulator.faults.add(create_with_a_wrong_checksum, "create", nth=1)
    emulator.faults.add(resume_afresh, "resume")
    assert steps_that("failed", check(user, "e2b")) == ["write-5mb", "read-5mb", "resume"]


@on_e2b
def test_what_a_refused_request_made_is_deleted_too(user, emulator):
    def make_and_refuse(request):
        emulator.create(request)
        return refusal(emulator)(request)

    emulator.faults.add(make_and_refuse, "create")
    assert steps_that("failed", check(user, "e2b")) == ["create"]
    assert_nothing_is_left(user, emulator)


@on_e2b
@pytest.mark.pool(maxConcurrency=1)
def test_what_is_not_deleted_is_named_and_expires(user, emulator):
    emulator.faults.add(lambda request: Response(204), "delete")
    emulator.faults.add(refusal(emulator), "delete_snapshot")
    report = check(user, "e2b")
    assert steps_that("failed", report) == ["delete"]
    name = report["sandbox"]
    assert f"the sandbox {name}, the snapshot {name}" in report["steps"][-1]["message"]
    emulator.age(name, 1801)
    assert emulator.sandboxes() == []


@pytest.mark.backends("daytona")
@pytest.mark.slow
def test_a_copy_that_outlives_its_deletion_is_named(user, emulator):
    emulator.faults.add(lambda request: Response.json({}), "delete", nth=1)
    report = check(user, "daytona")
    assert steps_that("failed", report) == ["delete"] and len(emulator.sandboxes()) == 1
    message = report["steps"][-1]["message"]
    assert message.endswith(f"left: the sandbox {report['sandbox']}-restored")


def is_about_a_hidden_snapshot(emulator):
    return lambda request: any("_1fork" in each.name and each.id in unquote(request.path)
                               for each in emulator.snapshots())


@pytest.mark.backends("e2b", "daytona")
def test_a_forks_hidden_snapshot_that_stays_fails_the_last_step(user, backend, emulator):
    emulator.faults.add(refusal(emulator), "delete_snapshot",
                        when=is_about_a_hidden_snapshot(emulator))
    report = check(user, backend.name)
    assert steps_that("failed", report) == ["delete"]
    message = report["steps"][-1]["message"]
    assert message.endswith(f"left: the hidden snapshot of {report['sandbox']}-fork")
    assert (len(emulator.sandboxes()), len(emulator.snapshots())) == (0, 1)


@on_e2b
def test_a_hidden_snapshot_that_still_counts_as_used_is_waited_for(user, emulator):
    emulator.faults.add(refusal(emulator, 400, "there are running sandboxes using it"),
                        "delete_snapshot", times=6, when=is_about_a_hidden_snapshot(emulator))
    assert check(user, "e2b")["ok"]
    assert_nothing_is_left(user, emulator)


@pytest.mark.parametrize("backend_name, kind, nth, number", [
    ("e2b", "create", 1, signal.SIGINT), ("e2b", "upload", 1, signal.SIGHUP),
    ("e2b", "snapshot", 2, signal.SIGTERM), ("daytona", "snapshot", 1, signal.SIGINT),
    ("daytona", "pause", 1, signal.SIGTERM), ("gcp", "create", 3, signal.SIGINT)], ids=str)
def test_a_signal_in_the_middle_of_a_request_leaves_nothing(user, backend, emulator, kind, nth,
                                                            number):
    arrived, noticed, count = threading.Event(), threading.Event(), itertools.count(1)

    def hold_back(request):
        if next(count) == nth:
            arrived.set()
            noticed.wait(60)
        return False

    emulator.faults.add("refused", kind, when=hold_back)
    with subprocess.Popen([program("differently"), "check", backend.name, "--live", "--json"],
                          env=user.env, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True,
                          preexec_fn=lambda: signal.signal(number, signal.SIG_DFL)) as process:
        assert arrived.wait(60)
        process.send_signal(number)
        assert any("Interrupted" in line for line in process.stderr)
        noticed.set()
        report = json.loads(process.stdout.read())
    assert process.returncode == -number and not report["ok"]
    assert steps_that("failed", report) == [] and steps_that("ok", report)[-1] == "delete"
    assert_nothing_is_left(user, emulator)


@pytest.mark.backends("emulated")
@pytest.mark.pool({"env.TOKEN": "the-users-own-secret"})
@pytest.mark.parametrize("kind", ["create", "exec"])
def test_no_secret_is_shown_even_if_the_provider_echoes_it(user, backend, emulator, kind):
    secrets = {"the-users-own-secret"}

    def echo(request):
        sent = [request.headers[name].removeprefix("Bearer ") for name in
                ("Authorization", "X-API-Key", "X-Access-Token") if name in request.headers]
        secrets.update(sent)
        message = f"echo of the-users-own-secret {' '.join(sent)}"
        return Response.json({"message": message, "error": {"message": message}}, 403)

    emulator.faults.add(echo, kind)
    for form in [], ["--json"]:
        done = user.cli("check", backend.name, "--live", *form, check=False)
        assert done.returncode == 1 and "echo of" in done.stdout and len(secrets) > 1
        assert [each for each in secrets if each in done.stdout + done.stderr] == []
