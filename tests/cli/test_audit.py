"""The audit log, as the mount and the command write and show it."""

import concurrent.futures
import json
import stat
import subprocess

import pytest

from emulators.disk import SmallDisk
from harness import program, wait_for


def events(mount, *words):
    return [json.loads(line) for line in mount.cli("audit", "--json", *words).stdout.splitlines()]


def test_it_has_what_every_program_did_and_outlives_the_sandbox(pool):
    mount, name = pool.mount, f"{pool.name}/box"
    box = pool.create("box", "env.TOKEN=value-one")
    pool.create("box2").must("echo other")
    box.exec("cat; echo $A; exit 3", env={"A": "value-two"}, stdin="value-three")
    box.ctl("start dev sleep 600")
    box.ctl("snapshot good")
    mount.cli("exec", "--sandbox", name, "--env", "B=value-four", "--", "printenv", "B")
    box.ctl("restore good")
    assert (box.path / "audit").read_text() == mount.cli("audit", name).stdout
    assert (box.path / "audit").stat().st_size == len((box.path / "audit").read_bytes())
    mount.cli("rm", name)
    mount.unmount()

    found = events(mount, name)
    assert [(event["event"], event["via"]) for event in found] == [
        ("create", "mount"), ("exec", "mount"), ("start", "mount"), ("snapshot", "mount"),
        ("exec", "cli"), ("restore", "mount"), ("delete", "cli")]
    assert {(event["pool"], event["sandbox"]) for event in found} == {(pool.name, "box")}
    assert (found[1]["command"], found[1]["exit_code"]) == ("cat; echo $A; exit 3", 3)
    assert found[1]["duration_ms"] > 0 and found[5]["name"] == "good"
    assert len(events(mount)) == len(events(mount, pool.name, "--since", "1h")) == len(found) + 2
    assert events(mount, "--since", "0") == []

    stored = list((mount.state_dir / "audit").rglob("*"))
    assert not any(stat.S_IMODE(path.stat().st_mode) & 0o77 for path in stored)
    text = "".join(path.read_text() for path in stored if path.is_file())
    assert "printenv" in text and "value-" not in text


@pytest.mark.backends("local")
def test_several_processes_write_while_one_follows(sandbox, workdir):
    mount, name = sandbox.mount, f"{sandbox.pool.name}/{sandbox.name}"
    followed = workdir / "followed"
    with open(followed, "w") as out:
        follower = subprocess.Popen([program("differently"), "audit", "-f", name], env=mount.env,
                                    stdout=out)
    try:
        def run(number):
            if number % 2:
                return sandbox.must(f"true {number}")
            return mount.cli("exec", "--sandbox", name, "--", "true", number)

        with concurrent.futures.ThreadPoolExecutor(6) as threads:
            list(threads.map(run, range(24)))
        sandbox.must("true '\x1b[2J\n2026-01-01T00:00:00Z\tforged' #" + "x" * 5000)
        wait_for(lambda: followed.read_text().count("\texec\t") == 25)
    finally:
        follower.terminate()
        follower.wait()

    *others, odd = [event for event in events(mount, name) if event["event"] == "exec"]
    assert sorted(int(event["command"].split()[1]) for event in others) == [*range(24)]
    assert odd["truncated"] and len(odd["command"]) == 4096
    lines = followed.read_text().splitlines()
    assert all(line.split("\t")[1] == name and "\x1b" not in line for line in lines)


@pytest.mark.backends("local")
def test_a_command_is_on_record_when_its_program_is_killed(sandbox):
    mount = sandbox.mount
    command = subprocess.Popen(
        [program("differently"), "exec", "--sandbox", f"{sandbox.pool.name}/{sandbox.name}", "--",
         "sh", "-c", "echo running; sleep 600"],
        env=mount.env, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE)
    with command:
        assert command.stdout.readline() == b"running\n"
        command.kill()
    last = events(mount)[-1]
    assert last["event"] == "begin" and last["command"] == "sh -c 'echo running; sleep 600'"


@pytest.mark.backends("local")
def test_a_full_disk_is_reported_and_stops_no_command(mount):
    folder = mount.state_dir / "audit"
    folder.mkdir()
    disk = SmallDisk(folder, 4)
    try:
        box = mount.pool().create()
        disk.fill()
        for _ in range(2):
            assert box.must("echo ran #" + "x" * 4000) == "ran\n"
        assert "audit log is missing events" in mount.errors()
        done = mount.cli("exec", "--sandbox", f"{box.pool.name}/box", "--", "echo", "x" * 4000)
        assert len(done.stdout) == 4001 and done.stderr.count("audit log is missing events") == 1

        disk.free()
        box.must("echo afterwards")
        assert events(mount)[-1]["command"] == "echo afterwards"
    finally:
        disk.close()
