"""Execs as jobs: what a command sees, how it ends, and that it runs at most once."""

import base64
import concurrent.futures
import errno
import hashlib
import json
import os
import random
import resource

import pytest

from emulators.faults import Fault
from emulators.variant import Variant
from harness.setups import VARIANTS
from harness.tools import fails_with, wait_for

KEPT_BYTES = 64 << 20
SHELLS = {
    "bash": Variant(),
    "dash": Variant(missing=("bash",)),
    "busybox": Variant(busybox=True),
}
WITHOUT_SETSID = {
    "bash-no-setsid": Variant(missing=("setsid",)),
    "busybox-no-setsid": Variant(busybox=True, missing=("setsid",)),
}
# Leaves a child, an orphan and one with no environment, and says when all three run.
FAMILY = ("sleep 600 & echo $! >>pids; (sleep 600 & echo $! >>pids); "
          "env -i $(command -v sleep) 600 & echo $! >>pids; touch ready; wait")

on_gcp = pytest.mark.backends("gcp")


def on_variants(variants, gvisor=True):
    cases = [pytest.param("gcp", variant, id=name) for name, variant in variants.items()]
    cases += [pytest.param("gvisor", VARIANTS["busybox_root"], id="gvisor")] * gvisor
    return pytest.mark.parametrize("backend_name,variant", cases)


on_each_shell = on_variants(SHELLS)
with_and_without_setsid = on_variants(SHELLS | WITHOUT_SETSID)


@pytest.fixture
def background(rig):
    executor = concurrent.futures.ThreadPoolExecutor(40)
    rig.cleanups.append(executor.shutdown)
    return executor.submit


def output(reply, stream="stdout"):
    if stream in reply:
        return reply[stream].encode()
    return base64.b64decode(reply[f"{stream}_base64"])


def is_alive(sandbox, pid):
    """Asked inside, since a sandbox may have pids of its own."""
    facts = sandbox.remote(f"cat /proc/{pid}/stat", check=False)
    return bool(facts) and facts.rpartition(")")[2].split()[0] != "Z"


def wait_until_family_ends(sandbox):
    pids = (sandbox.root / "pids").read_text().split()
    assert len(pids) == 3
    wait_for(lambda: not any(is_alive(sandbox, pid) for pid in pids),
             what="the job's processes to end")


def spools(sandbox):
    return list(sandbox.guest.tmp.glob(".differently~*/j.*"))


def read_lines(ctl):
    pending = b""
    while True:
        while b"\n" not in pending:
            part = ctl.read(1 << 20)
            assert part, "the stream ended with no result"
            pending += part
        line, _, pending = pending.partition(b"\n")
        yield json.loads(line)


def send(ctl, **fields):
    data = json.dumps(fields).encode() + b"\n"
    while data:
        data = data[ctl.write(data):]


@on_each_shell
def test_streams_codes_and_input(sandbox):
    reply = sandbox.exec(r"printf 'a\0\377'; echo 1 >&2; echo 2 >/dev/stderr; exit 3")
    assert (output(reply), reply["stderr"], reply["exit_code"]) == (b"a\0\xff", "1\n2\n", 3)
    assert sandbox.must("cat") == ""
    assert sandbox.must("cat", stdin="it's $HOME\n") == "it's $HOME\n"
    for command, code in ("kill -TERM $$", 143), ("kill -KILL $$", 137), ("no-such-thing", 127):
        reply = sandbox.exec(command)
        assert (reply["exit_code"], reply["timed_out"]) == (code, False)
    assert sandbox.must("yes | head -n 1") == "y\n"
    assert sandbox.must("seq 400000") == "".join(f"{n}\n" for n in range(1, 400001))


@on_variants(SHELLS, gvisor=False)
def test_the_environment_is_the_sandboxs_own(sandbox):
    names = "name dir line code id out err state cwd pid n i timeout".split()
    sandbox.guest.env.update(dict.fromkeys(names, "kept"))
    seen = dict(line.split("=", 1) for line in sandbox.must("env").splitlines())
    assert all(seen[name] == "kept" for name in names)
    assert not [name for name in seen if name.startswith("dfs_") or name == "LC_ALL"]
    assert sandbox.must("echo $PATH $A", env={"PATH": "/nowhere", "A": "'"}) == "/nowhere '\n"
    assert sandbox.must("cd /proc/$$/fd; echo [3-9]; true") in ("[3-9]\n", "3\n")


@with_and_without_setsid
def test_a_timeout_ends_the_whole_family(sandbox):
    reply = sandbox.exec(f"echo early; {FAMILY}", timeout=1.5)
    assert (reply["stdout"], reply["exit_code"], reply["timed_out"]) == ("early\n", 124, True)
    wait_until_family_ends(sandbox)


@with_and_without_setsid
def test_kill_ends_the_whole_family(sandbox, background):
    running = background(sandbox.exec, FAMILY)
    wait_for((sandbox.root / "ready").exists)
    [job] = sandbox.info()["jobs"]
    sandbox.ctl(f"kill {job['id']}")
    assert running.result(30)["exit_code"] == 143
    wait_until_family_ends(sandbox)
    assert sandbox.info()["jobs"] == []


@on_each_shell
def test_a_server_is_left_running(sandbox):
    pid = int(sandbox.must("(while sleep 0.1; do echo tick >&2; echo >>ticks; done) & echo $!"))
    sandbox.must("true")
    ticks = sandbox.root / "ticks"
    wait_for(lambda: ticks.exists() and ticks.stat().st_size > 5)
    assert is_alive(sandbox, pid) and sandbox.info()["jobs"] == []


@on_each_shell
def test_a_conversation(sandbox):
    with open(sandbox.path / "ctl", "r+b", 0) as ctl:
        send(ctl, op="exec", command="while read -r x; do echo got $x; done; exit 7",
             stream=True, stdin=True)
        lines = read_lines(ctl)
        for word in "abc":
            send(ctl, stdin=f"{word}\n")
            assert next(lines)["stdout"] == f"got {word}\n"
        send(ctl, stdin=None)
        assert next(lines)["exit_code"] == 7


def test_a_command_may_signal_its_own_group_and_catch_sigint(sandbox):
    assert sandbox.exec("trap '' TERM; kill 0; echo alive; exit 5")["exit_code"] == 5
    assert sandbox.must("trap 'echo caught' INT; kill -INT $$") == "caught\n"


def test_a_missing_directory_runs_nothing(sandbox):
    reply = sandbox.ask({"op": "exec", "command": f"touch {sandbox.root}/ran", "cwd": "nowhere"})
    assert reply["error"] == "invalid_request" and "nowhere" in reply["message"]
    assert not (sandbox.root / "ran").exists()


@pytest.mark.pool(execTimeout=1)
def test_the_pools_timeout_is_the_default(sandbox):
    assert sandbox.exec("sleep 600")["timed_out"]
    assert sandbox.must("sleep 1.5; echo done", timeout=60) == "done\n"


@on_gcp
def test_a_short_job_takes_one_request_and_leaves_nothing(sandbox):
    for command in "true", "seq 1000", "echo early; sleep 2; echo late", "sleep 600 &":
        with sandbox.counting() as used:
            sandbox.must(command)
        assert used.requests == 1, command
    wait_for(lambda: len(spools(sandbox)) == 1, what="all spools but the last to go")
    sandbox.must("seq 500000")
    assert spools(sandbox) == []


@on_gcp
def test_waiting_jobs_hold_up_neither_each_other_nor_files(sandbox, background):
    sandbox.remote("mkfifo gate; echo hello >file")
    jobs = [background(sandbox.must, f"exec 3<>gate; touch up.{n}; read -r x <&3; echo {n}")
            for n in range(40)]
    wait_for(lambda: len(list(sandbox.root.glob("up.*"))) == 40, 60)
    assert (sandbox.files / "file").read_text() == "hello\n"
    assert len(sandbox.info()["jobs"]) == 40
    (sandbox.root / "gate").write_text("\n" * 40)
    assert [job.result(60) for job in jobs] == [f"{n}\n" for n in range(40)]


@on_gcp
def test_a_job_outlasts_the_longest_request(sandbox, emulator, background):
    emulator.limits.proxy_seconds = 2
    running = background(sandbox.must, "echo 1 >>runs; sleep 5; echo done")
    assert running.result(60) == "done\n"
    assert sandbox.remote("cat runs") == "1\n"


@on_gcp
def test_a_chatty_job_spares_the_quota(sandbox):
    with sandbox.counting() as used, open(sandbox.path / "ctl", "r+b", 0) as ctl:
        send(ctl, op="exec", command="for i in $(seq 300); do echo $i; sleep 0.01; done",
             stream=True)
        text = ""
        for line in read_lines(ctl):
            if "ok" in line:
                break
            text += line["stdout"]
    assert text.split() == [str(n) for n in range(1, 301)]
    assert used.requests <= 60


@pytest.mark.backends("local", "gcp", "gvisor")
def test_large_commands_variables_and_input(sandbox):
    rng = random.Random(1)
    data, text = rng.randbytes(500_000), rng.randbytes(100_000).hex()
    reply = sandbox.exec(f"sha1sum; echo {text}; echo $BIG", env={"BIG": text[:90_000]},
                         stdin_base64=base64.b64encode(data).decode())
    assert reply["stdout"].split() == [hashlib.sha1(data).hexdigest(), "-", text, text[:90_000]]


@pytest.mark.backends("local")
def test_streamed_input_waits_for_a_slow_reader(sandbox):
    data = random.Random(2).randbytes(10 << 20)
    with open(sandbox.path / "ctl", "r+b", 0) as ctl:
        send(ctl, op="exec", command="sleep 1; sha1sum", stream=True, stdin=True)
        for at in range(0, len(data), 1 << 18):
            send(ctl, stdin_base64=base64.b64encode(data[at:at + (1 << 18)]).decode())
        send(ctl, stdin=None)
        assert next(read_lines(ctl))["stdout"].split()[0] == hashlib.sha1(data).hexdigest()


@pytest.mark.backends("local")
@pytest.mark.unsanitized
def test_output_past_the_bound_is_dropped_and_the_command_goes_on(sandbox):
    sandbox.ctl(f"must yes | head -c {KEPT_BYTES + (8 << 20)} && echo went on >&2")
    assert (sandbox.path / "stdout").stat().st_size == KEPT_BYTES
    assert sandbox.read("stderr") == "went on\n"


@pytest.mark.backends("e2b")
@pytest.mark.parametrize("room", [resource.RLIM_INFINITY, 1_500_000, 100_000])
def test_long_output_is_whole_whatever_the_hosts_disk_takes(sandbox, room):
    text, noise = 'é"\0€\\\n' * 700_000, os.urandom(2_500_000) + b"\xff"
    (sandbox.root / "text").write_text(text)
    (sandbox.root / "noise").write_bytes(noise)
    resource.prlimit(sandbox.mount.pid, resource.RLIMIT_FSIZE, (room, room))
    reply = sandbox.exec("cat text; cat noise >&2")
    assert reply["stdout"].encode() == text.encode()
    assert base64.b64decode(reply["stderr_base64"]) == noise
    assert sandbox.read("stdout").encode() == text.encode()
    assert (sandbox.path / "stderr").read_bytes() == noise
    assert not list(sandbox.mount.state_dir.glob(".output-*"))


def test_files_follow_a_running_job(sandbox, background):
    (sandbox.files / "f").write_text("old")
    running = background(sandbox.must, "printf new >f; echo written; "
                                       "until [ -e go ]; do sleep 0.1; done")
    wait_for(lambda: sandbox.read("stdout") == "written\n")
    assert (sandbox.files / "f").read_text() == "new"
    assert sandbox.read("exit_code") == ""
    (sandbox.root / "go").touch()
    running.result(30)
    assert sandbox.read("exit_code") == "0\n"


@pytest.mark.backends("local", "gcp", "gvisor")
def test_a_job_from_before_a_remount_can_be_killed(sandbox, background):
    root = sandbox.root
    running = background(sandbox.ask, {"op": "exec", "command": FAMILY})
    wait_for((root / "ready").exists)
    sandbox.mount.kill()
    running.exception(30)
    sandbox.mount.start()

    # info does not wait long for a slow sandbox, and asks it again later.
    [job] = wait_for(lambda: sandbox.info()["jobs"], 60)
    assert job["command"] == FAMILY
    sandbox.ctl(f"kill {job['id']}")
    wait_until_family_ends(sandbox)
    assert sandbox.info()["jobs"] == []
    with fails_with(errno.ENOENT):
        sandbox.ctl("kill 0123456789abcdef")


@on_gcp
@pytest.mark.options("retry_timeout=6")
@pytest.mark.parametrize("fault", Fault, ids=lambda fault: fault.value)
def test_a_job_runs_once_whatever_becomes_of_its_request(sandbox, fault):
    rule = sandbox.faults.add(fault, "exec", nth=1)
    assert sandbox.must("cat >>runs; echo ran", stdin="1") == "ran\n"
    assert rule.hits == 1
    # A late request must find the job spent although its spool has gone by then.
    assert sandbox.must("sleep 0.5; cat runs") == "1"


@on_gcp
def test_wiped_scratch_space_repeats_only_what_did_not_run(sandbox):
    sandbox.guest.wipe_scratch()
    wipe = 'echo 1 >>runs; rm -rf "$TMPDIR"/.differently*; echo wiped; exit 3'
    reply = sandbox.exec(wipe)
    assert (reply["stdout"], reply["exit_code"]) == ("wiped\n", 3)

    sandbox.must("true")
    sandbox.faults.add(Fault.LOST, "exec", nth=1)
    assert "outcome unknown" in sandbox.ask({"op": "exec", "command": wipe})["message"]
    assert sandbox.must("cat runs") == "1\n1\n"


@on_gcp
@pytest.mark.variant(disk_mib=8)
def test_a_full_disk_can_be_freed(sandbox):
    sandbox.remote("head -c 1000000 /dev/zero >big")
    sandbox.guest.disk.fill()
    assert sandbox.must("ls; rm big") == "big\n"
    assert sandbox.must("ls") == ""
    sandbox.must("seq 100000")


@on_gcp
@pytest.mark.variant(scratch_mib=4)
def test_output_that_the_spool_cannot_hold_is_not_lost_in_silence(sandbox):
    reply = sandbox.exec("yes | head -c 9000000 && touch finished")
    assert reply["exit_code"] == 0 and reply["truncated"] and "output was lost" in reply["stderr"]
    assert sandbox.must("ls") == "finished\n"


@on_gcp
def test_variables_in_a_newer_format_are_refused(pool):
    sandbox = pool.create("box", "env.A=1")
    stored = sandbox.guest.home / ".differently~env"
    assert stored.read_text() == "# variables 1\nexport A='1'\n"
    stored.write_text("# variables 2\n")
    reply = sandbox.ask("exec touch ran")
    assert reply["error"] == "unsupported" and "newer" in reply["message"]
    assert not (sandbox.root / "ran").exists()
