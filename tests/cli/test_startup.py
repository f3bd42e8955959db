"""What a command with no mount costs, and that it never acts on a stale record."""

import json
import shutil

import pytest

from harness.mount import config_text
from servers.docker import write_program

on_gcp = pytest.mark.backends("gcp")
REPORT = "echo ran >>~/runs; pwd; cat"


def run(user, box, script=REPORT, **options):
    return user.cli("exec", "--sandbox", box, "--", "sh", "-c", script, **options)


def configure(user, backend, **keys):
    user.config_file.write_text(config_text({backend.name: {**backend.pool_config(), **keys}}))


@pytest.fixture
def user(make_mount, backend):
    user = make_mount(backend, start=False)
    user.cli("create", f"{backend.name}/box")
    return user


def requests_of_true(user, emulator):
    emulator.reset_log()
    user.cli("exec", "--sandbox", "gcp/box", "--", "true")
    return {kind: count for kind, count in emulator.counts().items() if kind != "token"}


@on_gcp
def test_an_exec_is_a_list_a_start_and_the_clean_up(user, backend, emulator):
    guest = emulator.find_guest("box")
    [record] = user.state_dir.rglob("sandboxes/**/box*")

    def damage_record():
        record.write_text(json.dumps(
            {**json.loads(record.read_text()), "probe": {"reply": "?", "session": "../.."}}))

    def move_scratch():
        (guest.home / "tmp").mkdir()
        guest.own(guest.home / "tmp")
        guest.env["TMPDIR"] = str(guest.home / "tmp")

    def remove_sessions():
        for session in guest.tmp.glob(".differently~*/s.*"):
            shutil.rmtree(session)

    changes = [remove_sessions, guest.wipe_scratch, move_scratch, damage_record,
               lambda: guest.replace_program("touch", "exit 1"),
               lambda: configure(user, backend, root=guest.workspace / "other")]
    assert requests_of_true(user, emulator) == {"list": 1, "exec": 2}
    for count, change in enumerate(changes, 1):
        change()
        before = record.read_text()
        folder, text = run(user, "gcp/box", input="é").stdout.splitlines()
        assert (guest.home / "runs").read_text() == "ran\n" * count and text == "é"
        assert record.read_text() != before
        assert requests_of_true(user, emulator) == {"list": 1, "exec": 2}
    assert folder.endswith("/other")

    guest.replace_program("stat", "exit 1")
    done = run(user, "gcp/box", check=False)
    assert done.returncode == 125 and "lacks these programs: stat" in done.stderr
    assert (guest.home / "runs").read_text() == "ran\n" * len(changes)


@on_gcp
def test_a_command_that_outdates_the_probe_runs_once_if_its_reply_is_lost(user, emulator):
    guest = emulator.find_guest("box")
    emulator.faults.add("lost", "exec", nth=1)
    script = "echo ran >>~/runs; cd ~/../bin; echo 'exit 1' >touch; chmod +x touch; echo done"
    assert run(user, "gcp/box", script).stdout == "done\n"
    assert (guest.home / "runs").read_text() == "ran\n"


@pytest.mark.backends("gcp", "docker")
@pytest.mark.variant(busybox=True, as_root=True)
def test_it_follows_what_another_machine_did(user, make_mount, backend):
    other, box = make_mount(backend, start=False), f"{backend.name}/box"
    run(user, box, "echo saved >file")
    other.cli("ctl", box, "snapshot", "saved")
    other.cli("ctl", box, "pause")
    done = run(user, box, "true", check=False)
    assert done.returncode == 125 and "paused" in done.stderr
    assert json.loads(other.cli("info", box, "--json").stdout)["state"] == "paused"
    other.cli("ctl", box, "resume")
    run(user, box, "echo later >file")
    other.cli("ctl", box, "restore", "saved")
    assert run(user, box, "cat file").stdout == "saved\n"
    other.cli("rm", box)
    other.cli("create", box)
    assert run(user, box, "ls").stdout == ""
    other.cli("rm", box)
    done = run(user, box, "true", check=False)
    assert done.returncode == 125 and "has no sandbox 'box'" in done.stderr


@pytest.mark.backends("ssh")
def test_streams_that_were_opened_to_a_replaced_sandbox_carry_nothing(user, make_mount, backend):
    other = make_mount(backend, start=False)
    run(user, "ssh/box", "echo saved >file")
    other.cli("ctl", "ssh/box", "snapshot", "saved")
    for steps in ([("ctl", "ssh/box", "restore", "saved")],
                  [("rm", "ssh/box"), ("create", "ssh/box", "--from", "saved")]):
        for step in steps:
            other.cli(*step)
        user.cli("cp", user.config_file, "ssh/box:sent")
        assert run(other, "ssh/box", "ls").stdout == "file\nsent\n"


@pytest.mark.backends("docker")
@pytest.mark.variant(busybox=True, as_root=True)
def test_on_docker_it_is_one_inspect_and_one_exec(make_mount, backend, workdir):
    engine, log = backend.engine, workdir / "calls"
    # The test's engine becomes that of the default context.
    script = f'echo "$1" >>{log}; DOCKER_HOST={engine.host} exec "$0" "$@"'
    write_program(workdir / "docker", "sh", "-c", script, engine.binary)
    keys = {"binary": workdir / "docker", "host": None}
    user = make_mount(backend, keys=keys, start=False)
    user.cli("create", "docker/box")
    log.write_text("")
    user.cli("exec", "--sandbox", "docker/box", "--", "true")
    assert sorted(log.read_text().split()) == ["container", "exec"]
    log.write_text("")
    user.cli("cp", user.config_file, "docker/box:")
    assert sorted(log.read_text().split()) == ["container", "exec", "exec"]
    log.write_text("")
    user.cli("run", "--pool", "docker", "--", "true")
    # One exec is for its folders, and one for the command.
    assert log.read_text().split() == "create container start exec exec container rm".split()

    engine.run("stop", *engine.containers())
    assert run(user, "docker/box", "echo again").stdout == "again\n"
    for change, cause in (({"runtime": "absent"}, "runtime absent"), ({"image": None}, "image")):
        configure(user, backend, **keys, **change)
        done = run(user, "docker/box", "true", check=False)
        assert done.returncode == 125 and cause in done.stderr
