"""Jobs that have a name: start, wait, kill and jobs/."""

import errno
import os
import select
import signal
import subprocess

import pytest

from emulators.faults import Fault
from harness import fails_with, program, sh, wait_for
from harness.setups import GVISOR, OTHER_BACKENDS, one_setup_of_each_server, run_on

MIB = 1 << 20
UNTIL_GO = "until [ -e go ]; do sleep 0.2; done"
on_gcp = pytest.mark.backends("gcp")


def read(job, name):
    return (job / name).read_text()


def facts(job):
    return read(job, "status"), read(job, "exit_code")


@run_on([("local", "writeback", "gnu"), ("gcp", "writeback", "gnu"), ("gcp", "sync", "busybox"),
         *OTHER_BACKENDS, *one_setup_of_each_server(0), *GVISOR])
def test_life_of_a_job(sandbox):
    (sandbox.files / "input").write_text("pending\n")
    sandbox.ctl("exec echo last exec")
    command = f"cat input; echo oops >&2; {UNTIL_GO}; echo made >result; exit 3"
    sandbox.ctl(f"start build {command}")
    job = sandbox.path / "jobs/build"
    assert os.listdir(job.parent) == ["build"]
    assert sorted(os.listdir(job)) == ["command", "exit_code", "status", "stderr", "stdout"]
    assert read(job, "command") == command + "\n"
    assert facts(job) == ("running\n", "")
    wait_for(lambda: (read(job, "stdout"), read(job, "stderr")) == ("pending\n", "oops\n"))
    with fails_with(errno.EEXIST):
        sandbox.ctl("start build touch twice")

    (sandbox.files / "go").touch()
    assert sandbox.ask("wait build") == {"ok": True, "name": "build", "status": "exited",
                                         "exit_code": 3, "timed_out": False}
    assert sorted(os.listdir(sandbox.files)) == ["go", "input", "result"]
    assert facts(job) == ("exited\n", "3\n")
    assert sandbox.read("stdout") == "last exec\n"
    job.rmdir()
    assert os.listdir(job.parent) == []
    wait_for(lambda: not sandbox.job_processes())


@pytest.mark.parametrize("ending", ["kill", "rmdir"])
def test_ending_a_job_ends_all_its_processes(sandbox, ending):
    job = sandbox.start("server", "sleep 600 & setsid sleep 601 & echo up; wait")
    wait_for(lambda: read(job, "stdout"))
    if ending == "kill":
        sandbox.ctl("kill server")
        assert facts(job) == ("killed\n", "143\n")
        assert read(job, "stdout") == "up\n"
    else:
        job.rmdir()
        assert not job.exists()
    wait_for(lambda: not sandbox.job_processes())


def test_members_of_exec(sandbox):
    (sandbox.files / "sub").mkdir()
    job = sandbox.start("a", 'cat; echo " $V ${PWD##*/}"; sleep 600', cwd="sub", env={"V": "x y"},
                        stdin="in", timeout=3)
    reply = sandbox.ask({"op": "wait", "name": "a"})
    assert (reply["status"], reply["exit_code"], reply["timed_out"]) == ("killed", 124, True)
    assert read(job, "stdout") == "in x y sub\n"


@pytest.mark.parametrize("line,number", [
    ("start", errno.EINVAL), ("start name", errno.EINVAL), ("start ../x true", errno.EINVAL),
    ("wait", errno.EINVAL), ("wait nothing", errno.ENOENT), ("kill nothing", errno.ENOENT)])
@pytest.mark.backends("local")
def test_bad_lines(sandbox, line, number):
    with fails_with(number):
        sandbox.ctl(line)
    assert os.listdir(sandbox.path / "jobs") == []


def test_ten_outlive_the_daemon_and_show_in_a_second_mount(sandbox, mount, make_mount, backend):
    for number in range(10):
        sandbox.start(f"j{number}", f"echo before {number}; {UNTIL_GO}; echo after; exit {number}")
    mount.remount()
    mount.kill()
    mount.start()
    other = sandbox if backend.name == "local" else make_mount(backend).pool().sandbox("box")
    jobs = [other.path / f"jobs/j{number}" for number in range(10)]
    assert [read(job, "status") for job in jobs] == ["running\n"] * 10
    sandbox.must("touch go")
    for number, job in enumerate(jobs):
        assert other.ask(f"wait {job.name}")["exit_code"] == number
        assert read(job, "stdout") == f"before {number}\nafter\n"


def test_interrupt_ends_a_wait_and_not_the_job(sandbox):
    job = sandbox.start("long", "sleep 600")
    with subprocess.Popen(["env", "--default-signal", "sh", "-c", "echo; echo wait long >ctl"],
                          cwd=sandbox.path, stdout=subprocess.PIPE) as waiter:
        waiter.stdout.readline()
        with pytest.raises(subprocess.TimeoutExpired):
            waiter.wait(1)
        waiter.send_signal(signal.SIGINT)
        assert waiter.wait(30) == -signal.SIGINT
    assert read(job, "status") == "running\n"


def test_tail_follows(sandbox):
    job = sandbox.start("log", f"echo one; {UNTIL_GO}; echo two; sleep 600")
    with subprocess.Popen(["tail", "-f", job / "stdout"], stdout=subprocess.PIPE) as tail:
        try:
            assert tail.stdout.readline() == b"one\n"
            sandbox.remote("touch go")
            assert select.select([tail.stdout], [], [], 30)[0]
            assert tail.stdout.readline() == b"two\n"
        finally:
            tail.kill()


def test_long_output_is_read_whole(sandbox):
    job = sandbox.start("count", "seq 3000000")
    sandbox.ctl("wait count")
    sh(f"seq 3000000 | cmp - {job}/stdout")


@on_gcp
def test_a_long_tail_comes_in_few_requests(sandbox):
    job = sandbox.start("count", "seq 3000000")
    sandbox.ctl("wait count")
    with sandbox.counting() as used:
        sh(f"tail -n 500000 {job}/stdout | cmp - <(seq 2500001 3000000)")
    assert used.requests <= 25


@on_gcp
@pytest.mark.slow
@pytest.mark.unsanitized
def test_huge_log_keeps_its_end_and_is_tailed_cheaply(sandbox):
    kept = sandbox.pool.info()["limits"]["kept_log_bytes"]
    job = sandbox.start("big", f"yes {'x' * 99} | head -c {kept + 100 * MIB}; echo; echo the end")
    assert sandbox.ask("wait big")["truncated"]
    with sandbox.counting() as used:
        assert sh(f"tail -n 1 {job}/stdout").stdout == "the end\n"
    assert used.requests <= 4 and used.received < MIB
    assert kept <= (job / "stdout").stat().st_size <= kept + 48 * MIB
    assert int(sandbox.remote('du -sm "$TMPDIR"').split()[0]) * MIB <= kept + 50 * MIB


def test_a_job_does_not_bar_a_pause_or_rm_rf(sandbox):
    job = sandbox.start("server", "echo up; sleep 600")
    wait_for(lambda: read(job, "stdout"))
    sandbox.ctl("pause")
    with fails_with(errno.EHOSTDOWN):
        sandbox.ctl("wait server")
    sandbox.ctl("resume")
    assert read(job, "stdout") == "up\n"
    sh(f"rm -rf {sandbox.path}")
    assert sandbox.pool.names() == []


@on_gcp
@pytest.mark.parametrize("fault", [Fault.LOST, Fault.CUT, Fault.LATE])
def test_a_lost_reply_starts_it_once(sandbox, fault):
    sandbox.must("true")
    rule = sandbox.faults.add(fault, "exec", nth=1)
    sandbox.start("once", "echo ran >>count")
    sandbox.ctl("wait once")
    assert rule.hits == 1
    assert sandbox.remote("cat count") == "ran\n"


@on_gcp
@pytest.mark.no_quota
@pytest.mark.slow
def test_slow_reader_holds_a_streamed_exec_back(sandbox):
    command = [program("differently"), "exec", "--", "sh", "-c",
               f"head -c {2000 * MIB} /dev/zero; touch ended"]
    with subprocess.Popen(command, cwd=sandbox.files, env=sandbox.mount.env,
                          stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as reader:
        try:
            assert reader.stdout.read(1) == b"\0"
            with pytest.raises(subprocess.TimeoutExpired):
                reader.wait(6)
            assert not (sandbox.root / "ended").exists()
            assert int(sandbox.remote('du -sm "$TMPDIR"').split()[0]) < 48
            assert len(reader.stdout.read(80 * MIB)) == 80 * MIB
            assert int(sandbox.remote('du -sm "$TMPDIR"').split()[0]) < 48
        finally:
            reader.kill()
    wait_for(lambda: not sandbox.job_processes())


def test_both_outputs_in_one_file_keep_their_order(sandbox, workdir):
    script = "for n in $(seq 200); do echo out $n; echo err $n >&2; done"
    sh(f"differently exec -- sh -c '{script}' >{workdir}/log 2>&1", sandbox.files,
       sandbox.mount.env)
    assert (workdir / "log").read_text() == "".join(f"out {n}\nerr {n}\n" for n in range(1, 201))
