"""Signals to `differently exec` and `run`, beside the same command run on this machine."""

import contextlib
import json
import os
import signal
import subprocess
from pathlib import Path

import pytest
from harness.mount import program
from harness.tools import wait_for

SIGNALS = [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT]
# It takes $1 seconds to save, and reads no input.
SAVER = """
save() { echo "got $1"; sleep "$2"; echo saved; exit 7; }
for name in INT TERM HUP QUIT; do trap "save $name $1" $name; done
echo ready; while :; do sleep 0.1; done 2>/dev/null
"""
STUBBORN = "trap 'echo no' INT TERM; setsid sleep 611 & echo ready; while :; do sleep 0.1; done"


def default_signals():
    for number in SIGNALS:
        signal.signal(number, signal.SIG_DFL)


@contextlib.contextmanager
def running(sandbox, *command, stdin=subprocess.DEVNULL):
    with subprocess.Popen(command, env=sandbox.mount.env, cwd=sandbox.mount.home, bufsize=0,
                          stdin=stdin, stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
                          preexec_fn=default_signals) as process:
        try:
            yield process
        finally:
            process.kill()


def ways(sandbox):
    """Through the mount, with none, and in a new sandbox."""
    return [[program("differently"), *words, "--"] for words in (
        ["exec", "-C", sandbox.files], ["exec", "--sandbox", f"{sandbox.pool.name}/box"],
        ["run", "--pool", sandbox.pool.name])]


def outcome(sandbox, prefix, number, seconds):
    with running(sandbox, *prefix, "sh", "-c", SAVER, "sh", str(seconds)) as process:
        assert process.stdout.readline() == b"ready\n"
        process.send_signal(number)
        return process.stdout.read(), process.wait(60)


def sandbox_names(sandbox):
    return [entry["name"] for entry in json.loads(sandbox.mount.cli("ls", "--json").stdout)]


@pytest.mark.slow
@pytest.mark.backends("gcp", "docker")
def test_the_command_gets_the_signal_and_ends_in_its_own_time(sandbox):
    mounted, direct, throw_away = ways(sandbox)
    for prefix, number, seconds in [
            (mounted, signal.SIGINT, 2), (mounted, signal.SIGQUIT, 0), (direct, signal.SIGTERM, 0),
            (direct, signal.SIGHUP, 0), (throw_away, signal.SIGINT, 0)]:
        here = outcome(sandbox, [], number, 0)
        assert here == (f"got {number.name[3:]}\nsaved\n".encode(), 7)
        assert outcome(sandbox, prefix, number, seconds) == here, prefix
    assert sandbox_names(sandbox) == ["box"]


@pytest.mark.backends("ssh")
def test_ctrl_c_in_a_window_does_what_it_does_with_ssh(sandbox, backend, open_window):
    (sandbox.files / "saver").write_text(SAVER)
    script = sandbox.must("echo $PWD/saver").strip()
    for prefix in f"{backend.host.client} -qtF {backend.config} there exec", "differently exec --":
        window = open_window(sandbox.mount, sandbox.files)
        window.enter(f"clear; {prefix} sh {script} 0.2; echo left with $?")
        window.expect(r"\Aready")
        window.press("C-c")
        window.expect(r"\Aready\n\^Cgot INT\nsaved\nleft with 7")


@pytest.mark.backends("gcp", "docker")
def test_a_second_ctrl_c_kills(sandbox):
    for prefix in ways(sandbox):
        with running(sandbox, *prefix, "sh", "-c", STUBBORN) as process:
            assert process.stdout.readline() == b"ready\n"
            process.send_signal(signal.SIGINT)
            assert process.stdout.readline() == b"no\n"
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == -signal.SIGINT
            assert b"no" not in process.stdout.read(), "it got SIGTERM, and time to handle it"
        wait_for(lambda: not sandbox.job_processes(), what=sandbox.job_processes)
    assert sandbox_names(sandbox) == ["box"]


@pytest.mark.backends("local")
def test_a_signal_passes_unread_input_and_outlasts_the_reader(sandbox):
    mounted = ways(sandbox)[0]
    with subprocess.Popen("yes", stdout=subprocess.PIPE) as endless:
        # Long enough for the input to fill every queue.
        with running(sandbox, *mounted, "sh", "-c", f"sleep 1; {SAVER}", "sh", "0",
                     stdin=endless.stdout) as process:
            assert process.stdout.readline() == b"ready\n"
            process.stdout.close()  # as Ctrl-C does to `| tee log`
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == 7
        endless.kill()


@pytest.mark.backends("gcp")
def test_ctrl_c_while_the_sandbox_does_not_answer(sandbox):
    mounted = ways(sandbox)[0]
    pending = open(sandbox.files / "pending", "w")
    with sandbox.backend.emulator.holding("exec", 1):
        pending.close()  # which holds the command back
        with running(sandbox, *mounted, "touch", "ran") as process:
            wait_for(lambda: len(os.listdir(f"/proc/{process.pid}/task")) > 1
                     and "request_wait" in Path(f"/proc/{process.pid}/wchan").read_text())
            process.send_signal(signal.SIGINT)
            assert process.wait(30) == -signal.SIGINT
    assert sandbox.must("ls") == "pending\n"

    with running(sandbox, *mounted, "sh", "-c", STUBBORN) as process:
        assert process.stdout.readline() == b"ready\n"
        with sandbox.backend.emulator.outage():
            wait_for(lambda: process.send_signal(signal.SIGINT) or process.poll() is not None)
        assert process.returncode == -signal.SIGINT
    wait_for(lambda: not sandbox.job_processes(), 60, what=sandbox.job_processes)


@pytest.mark.backends("local")
def test_kill_sends_a_started_job_the_signal_that_it_names(sandbox):
    job = sandbox.start("train", f"set -- 0; {SAVER}")
    wait_for(lambda: (job / "stdout").read_text())
    assert "INT, TERM" in sandbox.ask("kill train signal=STOP")["message"]
    sandbox.ctl("kill train signal=sigquit")
    assert sandbox.ask("wait train")["exit_code"] == 7
    assert (job / "stdout").read_text().startswith("ready\ngot QUIT\n")
