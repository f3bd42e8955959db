"""How jobs end, and what they leave behind, beside what `docker` or a plain command does."""

import base64
import concurrent.futures
import hashlib
import json
import secrets
import shlex
import signal
import subprocess
import time
from pathlib import Path

import pytest

from emulators.variant import Variant
from harness import program, wait_for

OLD_SUPERVISOR = Path(__file__).parents[1] / "support/fixtures/v1/jobs/supervisor-101f8e7"
LIST_PROCESSES = "cat /proc/[0-9]*/stat; true"
# Stands in for a process 1 that reaps nothing, and counts the orphans that a request leaves it.
ORPHANAGE = """#!/usr/bin/python3 -IS
import ctypes, os, subprocess, sys
ctypes.CDLL(None).prctl(36, 1)
code = subprocess.call([%r] + sys.argv[1:])
try:
    os.waitpid(-1, os.WNOHANG)
    print("orphan", file=open(os.environ["HOME"] + "/orphans", "a"))
except ChildProcessError:
    pass
sys.exit(code)
"""

on_both = pytest.mark.backends("gcp", "docker")


def saver(name):
    """A script that needs 2 s after SIGTERM, which it may get more than once."""
    return (f"trap 'trap \"\" TERM; sleep 2; touch {name}.saved; exit' TERM; touch {name}.up; "
            "while :; do sleep 0.2; done")


def family(name):
    """Has one saver in a process group of its own, and an orphan in another session."""
    return f"(setsid sleep 601 &); timeout 600 sh -c {shlex.quote(saver(name))}; echo done"


def name_of(sandbox):
    return f"{sandbox.pool.name}/{sandbox.name}"


def write_in_background(sandbox, line):
    return subprocess.Popen(["env", "--default-signal", "sh", "-c", 'echo "$0" >ctl', line],
                            cwd=sandbox.path)


@on_both
@pytest.mark.slow
def test_every_ending_reaches_all_descendants_and_lets_them_save(sandbox):
    root, names = sandbox.root, ["killed", "removed", "interrupted", "timed"]
    sandbox.must("setsid sleep 602 >/dev/null 2>&1 &")
    jobs = [sandbox.start(name, family(name)) for name in names[:2]]
    with concurrent.futures.ThreadPoolExecutor(4) as threads, \
            write_in_background(sandbox, f"exec {family('interrupted')}") as writer:
        timed = threads.submit(sandbox.exec, family("timed"), timeout=3)
        wait_for(lambda: all((root / f"{name}.up").exists() for name in names[:3]))
        began = time.monotonic()
        writer.send_signal(signal.SIGINT)
        for ending in [threads.submit(sandbox.ctl, "kill killed"), threads.submit(jobs[1].rmdir)]:
            ending.result()
        assert time.monotonic() - began < 10
        assert (root / "killed.saved").exists() and (root / "removed.saved").exists()
        assert timed.result()["exit_code"] == 124 and (root / "timed.saved").exists()
    wait_for((root / "interrupted.saved").exists)
    wait_for(lambda: sandbox.job_processes() == {"sleep 602"})

    assert sandbox.ask("wait killed")["exit_code"] == 143
    lines = sandbox.mount.cli("audit", "--json", name_of(sandbox)).stdout.splitlines()
    events = {(event["event"], event.get("name"), event.get("exit_code"))
              for event in map(json.loads, lines)}
    assert {("kill", "killed", None), ("kill", "removed", None), ("exit", "killed", 143)} <= events

    if sandbox.backend.real_server:
        engine = sandbox.backend.engine
        engine.run("run", "--detach", "--name=plain", "--workdir=/work", sandbox.backend.image,
                   "sh", "-c", saver("plain"))
        wait_for(lambda: "plain.up" in engine.run("diff", "plain"))
        engine.run("stop", "plain")
        assert "plain.saved" in engine.run("diff", "plain")


def run_short_commands(sandbox):
    """Commands that end within their first request."""
    sandbox.must("true")
    sandbox.must("cat", stdin="text", timeout=600)
    sandbox.must("echo early; sleep 0.2; seq 1000 >&2")


@pytest.mark.backends("docker")
@pytest.mark.parametrize("variant", [Variant(), Variant(busybox=True)], ids=["dash", "busybox"])
def test_no_zombie_where_process_1_reaps_nothing(mount, pool, backend):
    def states():
        """Of all processes, with process 1 and the shell that lists them."""
        lines = backend.engine.run("exec", "web", "sh", "-c", LIST_PROCESSES).splitlines()
        return [line.rpartition(") ")[2][0] for line in lines]

    backend.engine.run("run", "--detach", "--name=web", "--workdir=/work", "--stop-signal=KILL",
                       backend.image, "sleep", "600")
    assert backend.engine.run("exec", "web", "sh", "-c", "echo plain | cat") == "plain"
    plain = len(states())

    pool.ctl("attach box web")
    box = pool.sandbox("box")
    run_short_commands(box)
    slow = ["--", "sh", "-c", "echo early; cat; sleep 0.5; echo late"]
    with concurrent.futures.ThreadPoolExecutor(4) as threads:
        runs = [threads.submit(mount.cli, "exec", *slow, input="in\n", cwd=box.files)
                for _ in range(3)]
        runs.append(threads.submit(mount.cli, "exec", "--sandbox", name_of(box), *slow,
                                   input="in\n"))
        assert {run.result().stdout for run in runs} == {"early\nin\nlate\n"}
    assert mount.unmount() == 0
    wait_for(lambda: sum(state != "Z" for state in states()) == plain, what="the shells to end")
    assert len(states()) == plain


@pytest.mark.backends("gcp")
@pytest.mark.parametrize("variant", [Variant(), Variant(missing=("bash",))], ids=["bash", "dash"])
def test_a_short_command_leaves_no_orphan(sandbox):
    guest = sandbox.guest
    guest.write_file(guest.base / "orphanage", (ORPHANAGE % guest.shell).encode(), 0o755)
    guest.shell = str(guest.base / "orphanage")
    sandbox.remote("echo plain | cat")
    run_short_commands(sandbox)
    assert not (guest.home / "orphans").exists()
    sandbox.remote("sleep 1 >&- 2>&- &")
    assert (guest.home / "orphans").read_text() == "orphan\n"


@on_both
def test_no_input_or_output_is_left(sandbox):
    def left():
        places = '"${TMPDIR:-/tmp}"' + " /var/tmp" * sandbox.backend.real_server
        return sandbox.remote(f"find {places} -name 'j.*'; "
                              f"find {places} -type f -exec grep -l secret {{}} +; true")

    sandbox.remote("cat </dev/null")
    assert left() == ""
    for _ in range(2):
        done = sandbox.mount.cli("exec", "--sandbox", name_of(sandbox), "--", "cat", input="secret")
        assert done.stdout == "secret"
    assert left() == ""

    sandbox.start("reader", "cat >/dev/null", stdin="secret")
    sandbox.ctl("wait reader")
    assert sandbox.must("cat", stdin="secret") == "secret"
    assert "/in." not in left()
    assert not (sandbox.files / "any request").exists()
    assert left() == ""
    sandbox.must("echo secret")
    sandbox.mount.remount()
    assert left() == ""


@pytest.mark.backends("gcp", "docker", "bubblewrap")
def test_a_job_survives_a_cleaner_that_empties_tmp(pool):
    sandbox = pool.create()
    if sandbox.backend.emulator:
        # An emulated sandbox has no /var/tmp of its own until it is given one.
        sandbox.remote("cd && mkdir -p t/tmp t/var/tmp")
        sandbox.guest.env["TMPDIR"] = f"{sandbox.guest.home}/t/tmp"
        sandbox.mount.remount()
    job = sandbox.start("server", "until [ -e go ]; do sleep 0.1; done; echo after; sleep 600")
    assert sandbox.must('find "${TMPDIR:-/tmp}" -mindepth 1 -delete; touch go; echo ok') == "ok\n"
    wait_for(lambda: (job / "stdout").read_text() == "after\n")
    assert sandbox.must("echo next") == "next\n"
    sandbox.ctl("kill server")
    assert (job / "exit_code").read_text() == "143\n"
    wait_for(lambda: not sandbox.job_processes())


def count_processes(sandbox):
    if sandbox.backend.emulator:
        return len(sandbox.guest.processes())
    return len(sandbox.remote(LIST_PROCESSES).splitlines())


@on_both
@pytest.mark.slow
def test_started_jobs_take_few_processes_and_interrupted_waits_none(sandbox):
    for number in range(10):
        sandbox.start(f"j{number}", "echo up; exec sleep 600")
    wait_for(lambda: all((sandbox.path / f"jobs/j{n}/stdout").read_text() for n in range(10)))
    sandbox.mount.remount()
    wait_for(lambda: count_processes(sandbox) <= 10 * 6 + 4, what="six processes for each job")

    before = count_processes(sandbox)
    waiters = [write_in_background(sandbox, "wait j0") for _ in range(8)]
    wait_for(lambda: count_processes(sandbox) >= before + 8 * 4)
    for waiter in waiters:
        waiter.send_signal(signal.SIGINT)
        assert waiter.wait(30) == -signal.SIGINT
    sandbox.mount.remount()
    # A wait that was not dismissed would go on for 20 s.
    wait_for(lambda: count_processes(sandbox) <= before, 12, "the waits to end")


@pytest.mark.backends("gcp")
@pytest.mark.variant(census=True)
def test_ending_a_job_costs_no_more_among_many(sandbox):
    def cost_of_ending(first, others):
        jobs = [sandbox.start(f"j{first + n}", "echo up; sleep 600") for n in range(others + 2)]
        wait_for(lambda: all((job / "stdout").read_text() for job in jobs))
        sandbox.ctl("refresh")
        with sandbox.guest.census() as counts:
            sandbox.ctl(f"kill {jobs[0].name}")
            jobs[1].rmdir()
        return counts["grep"] + counts["stat"]

    few = cost_of_ending(0, 1)
    assert 0 < cost_of_ending(100, 15) < few + 12


@on_both
def test_a_job_of_an_earlier_release_is_listed_read_and_killed(sandbox):
    """The fixture is the supervisor as 0.1 sent it; later ones before 0.2 differ only in names."""
    tag = hashlib.sha256(sandbox.info()["id"].encode()).hexdigest()[:8]
    id_ = secrets.token_hex(8)
    command = "echo old; timeout 600 sleep 600; echo done"
    sandbox.must("true")
    sandbox.remote(f"""
        export dfs_supervisor={shlex.quote(OLD_SUPERVISOR.read_text())} dfs_setup=: \
            dfs_command='{command}'
        cd "${{TMPDIR:-/tmp}}"/.differently~v1.* && mkdir -m 700 k.{tag}.{id_} &&
        ln -s "$PWD/k.{tag}.{id_}" n.{tag}.old && cd -P n.{tag}.old && mkfifo bell &&
        echo 1 1700000000 {base64.b64encode(command.encode()).decode()} >meta &&
        setsid -f sh -c 'eval "$dfs_supervisor"' job {id_} 0 131073 / /none \
            >/dev/null 2>&1 5<>bell 6>>out 7>>err""")
    job = sandbox.path / "jobs/old"
    wait_for(lambda: job.exists() and (job / "stdout").read_text() == "old\n")
    assert [(job / name).read_text() for name in ("status", "command")] == ["running\n",
                                                                            command + "\n"]
    assert not sandbox.ask("start old true")["ok"]
    sandbox.ctl("kill old")
    assert (job / "exit_code").read_text() == "143\n"
    wait_for(lambda: not sandbox.job_processes())
    job.rmdir()
    assert sandbox.remote('find "${TMPDIR:-/tmp}" -name "[kn].*"') == ""


@pytest.mark.backends("gcp")
def test_a_key_that_cannot_be_stored_gets_enospc(sandbox):
    """Output goes on, so that the key is sent with a poll."""
    command = [program("differently"), "exec", "-t", "--sandbox", name_of(sandbox), "--",
               "sh", "-c", "while :; do echo tick; sleep 0.02; done"]
    with subprocess.Popen(command, env=sandbox.mount.env, stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE, stderr=subprocess.PIPE) as terminal:
        try:
            assert {terminal.stdout.readline() for _ in range(50)} == {b"tick\r\n"}
            sandbox.guest.replace_program("ln", "exit 1")
            terminal.stdin.write(b"k")
            terminal.stdin.flush()
            terminal.wait(60)
        finally:
            terminal.kill()
        assert b"No space left" in terminal.stderr.read()
