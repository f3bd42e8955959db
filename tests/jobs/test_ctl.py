"""The protocol of ctl and .ctl: lines, results, streams and signals."""

import base64
import contextlib
import errno
import json
import os
import select
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.tools import fails_with, sh, wait_for

pytestmark = pytest.mark.backends("local")
both = pytest.mark.backends("local", "gcp")

MIB = 1 << 20
UNTIL_GO = "until [ -e go ]; do sleep 0.05; done"
# Its heartbeat shows whether it lives.
LONG_JOB = "while :; do echo >> beat; sleep 0.05; done"


class Ctl:
    def __init__(self, sandbox, flags=os.O_RDWR):
        self.fd = os.open(sandbox.path / "ctl", flags)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        os.close(self.fd)

    def write(self, data):
        assert os.pwrite(self.fd, data, 0) == len(data)

    def send(self, **fields):
        self.write(json.dumps(fields).encode() + b"\n")

    def receive(self):
        """Returns None at the end of the file."""
        line = b""
        while not line.endswith(b"\n") and (part := os.pread(self.fd, MIB, 0)):
            line += part
        return json.loads(line) if line else None

    def receive_all(self):
        return list(iter(self.receive, None))


def output_of(lines, name="stdout"):
    return b"".join(line.get(name, "").encode() + base64.b64decode(line.get(f"{name}_base64", ""))
                    for line in lines)


def wait_for_beat(sandbox):
    wait_for((sandbox.root / "beat").exists, what="the job to start")


def assert_job_ends(sandbox):
    wait_for(lambda: sandbox.info()["jobs"] == [], what="the job to end")
    assert sandbox.remote("rm beat; sleep 0.3; ls beat", check=False) == ""


def test_usage(pool, sandbox):
    assert all(f"\n  {verb}" in sandbox.read("ctl") for verb in
               "exec must kill pause resume snapshot fork sync refresh discard ttl".split())
    assert "create NAME" in sh("cat .ctl", pool.path).stdout


@both
def test_exec_and_must(sandbox):
    sandbox.ctl("exec echo out; echo err >&2; exit 3")
    assert [sandbox.read(name) for name in ("stdout", "stderr", "exit_code")] == [
        "out\n", "err\n", "3\n"]
    assert os.path.getsize(sandbox.path / "stdout") == 4
    sandbox.ctl("must true")
    with fails_with(errno.EREMOTEIO):
        sandbox.ctl("must exit 4")
    assert sandbox.read("exit_code") == "4\n"
    assert "exit code 4" in sandbox.errors()


def test_where_a_line_ends(sandbox):
    padding = "x" * 9000
    sh(f"""set -e
        echo -n 'exec echo 1 >> log' > ctl
        printf '\\r\\n\\n  exec echo 2 >> log\\r\\nexec echo 3 >> log\\n' >> ctl
        echo 'exec echo 4 >> log # {padding}' | tee ctl""", sandbox.path)
    with Ctl(sandbox) as ctl:
        ctl.write(f"exec : {padding}".encode())
        # A child's close is not the writer's.
        subprocess.run("true")
        ctl.write(b"; echo 5 >> log")
        ctl.write(f"exec echo 6 >> log # {padding}".encode())
        assert sandbox.must("cat log").split() == list("12345")
    assert sandbox.must("cat log").split() == list("123456")


@pytest.mark.parametrize("end, runs", [("os.kill(os.getpid(), 9)", False), ("os._exit(0)", True)],
                         ids=["killed", "exits"])
def test_an_unfinished_line_runs_at_exit_unless_its_writer_is_killed(sandbox, end, runs):
    subprocess.run([sys.executable, "-c", f"""if True:
        import os, threading
        threading.Thread(target=threading.Event().wait).start()
        os.write(os.open("ctl", os.O_WRONLY), b"exec touch ran" + b" " * 2000)
        {end}"""], cwd=sandbox.path)
    assert (sandbox.root / "ran").exists() == runs


def test_a_bad_line_stops_its_whole_write_and_its_descriptor(sandbox):
    with Ctl(sandbox) as ctl:
        with fails_with(errno.EINVAL):
            ctl.write(b"exec touch before\nbogus\nexec touch after\n")
        with fails_with(errno.EINVAL):
            ctl.write(b"exec touch later\n")
        [result] = ctl.receive_all()
    assert (result["ok"], result["error"]) == (False, "invalid_request")
    assert "bogus" in result["message"]
    assert sandbox.must("ls") == ""


def test_a_buffered_writer_does_not_repeat_a_failed_command(sandbox):
    with fails_with(errno.EREMOTEIO), open(sandbox.path / "ctl", "w") as ctl:
        print("must echo ran >> log; false", file=ctl, flush=True)
    assert sandbox.must("cat log") == "ran\n"


def test_json_failures(sandbox):
    with Ctl(sandbox) as ctl:
        with fails_with(errno.EINVAL):
            ctl.send(op="exec")
        ctl.send(op="kill", id="0" * 16)
        ctl.send(op="exec", command="true")
        with fails_with(errno.EREMOTEIO):
            ctl.send(op="must", command="echo why; exit 2")
        bad, failed, good, must = ctl.receive_all()
    assert (bad["error"], failed["error"], good["ok"]) == ("invalid_request", "not_found", True)
    assert (must["ok"], must["exit_code"], must["stdout"]) == (False, 2, "why\n")
    # With no reader, only the write can tell.
    with fails_with(errno.ENOENT):
        sandbox.ctl(json.dumps({"op": "kill", "id": "0" * 16}))


@both
def test_json_exec(sandbox):
    (sandbox.files / "src").mkdir()
    result = sandbox.exec('wc -c; basename "$PWD"; echo "$A" >&2', stdin="hi", cwd="src",
                          env={"A": "'1' $b"}, timeout=30)
    assert result.pop("id")
    assert result == {"ok": True, "exit_code": 0, "stdout": "2\nsrc\n", "stderr": "'1' $b\n",
                      "timed_out": False}
    assert sandbox.must("cat", stdin="é\0🙂") == "é\0🙂"
    binary = base64.b64encode(bytes(range(256))).decode()
    assert sandbox.exec("cat", stdin_base64=binary)["stdout_base64"] == binary
    result = sandbox.exec("sleep 60", timeout=0.2)
    assert (result["exit_code"], result["timed_out"]) == (124, True)


def test_results_suit_a_shell_and_python(sandbox):
    done = sh("""exec 3<>ctl; echo 'exec echo a' >&3; echo 'exec echo b' >&3
                 read -r first <&3; read -r second <&3; printf '%s\\n' "$second" "$first"
                 cat <&3""", sandbox.path)
    assert [json.loads(line)["stdout"] for line in done.stdout.splitlines()] == ["b\n", "a\n"]
    with open(sandbox.path / "ctl", "r+") as ctl:
        for word in ("c", "d"):
            print("exec echo", word, file=ctl, flush=True)
            assert json.loads(ctl.readline())["stdout"] == f"{word}\n"


def test_line_limit(sandbox):
    assert sandbox.must("wc -c", stdin="x" * (3 * MIB)) == f"{3 * MIB}\n"
    with Ctl(sandbox) as ctl:
        with fails_with(errno.EINVAL):
            for _ in range(33):
                ctl.write(b"exec touch no; " + b" " * (MIB // 2))
        with fails_with(errno.EINVAL):
            ctl.write(b"exec touch tail\n")
        assert "16 MiB" in ctl.receive()["message"]
    assert sandbox.must("ls") == ""


@both
def test_forty_execs_on_one_ctl_run_at_once(sandbox):
    count = 40
    os.mkfifo(sandbox.root / "gate", 0o666)
    os.chmod(sandbox.root / "gate", 0o666)
    gate = os.open(sandbox.root / "gate", os.O_RDWR)
    with ThreadPoolExecutor(count) as threads:
        try:
            results = [threads.submit(sandbox.must, f"touch up{i}; read -r < gate; echo {i}")
                       for i in range(count)]
            wait_for(lambda: len(os.listdir(sandbox.root)) > count, 60, "all to run")
            assert "ctl" in sh("ls -l", sandbox.path).stdout
        finally:
            os.write(gate, b"\n" * count)
    os.close(gate)
    assert [int(result.result()) for result in results] == list(range(count))


@both
def test_stream_with_input(sandbox):
    with Ctl(sandbox) as ctl:
        ctl.send(op="exec", command="cat; echo done >&2; exit 5", stream=True, stdin=True)
        ctl.send(stdin="first\n")
        assert ctl.receive() == {"stdout": "first\n"}
        ctl.send(stdin_base64="/w==")
        ctl.send(stdin=None)
        *lines, result = ctl.receive_all()
        assert (output_of(lines), output_of(lines, "stderr")) == (b"\xff", b"done\n")
        assert (result["ok"], result["exit_code"]) == (True, 5)
        ctl.send(stdin="late")
        assert "No job takes input" in ctl.receive()["message"]
        ctl.send(op="exec", command="echo next")
        assert ctl.receive()["stdout"] == "next\n"


def test_stream_keeps_characters_whole_and_can_be_polled(sandbox):
    with Ctl(sandbox, os.O_RDWR | os.O_NONBLOCK) as ctl:
        ctl.send(op="exec", command=rf"printf 'a\303'; {UNTIL_GO}; printf '\251'", stream=True)
        assert select.select([ctl.fd], [], [], 30)[0]
        assert ctl.receive() == {"stdout": "a"}
        assert not select.select([ctl.fd], [], [], 0)[0]
        with fails_with(errno.EAGAIN):
            ctl.receive()
        ctl.send(op="sync")
        assert ctl.receive()["error"] == "invalid_state"
        (sandbox.files / "go").touch()
        assert select.select([ctl.fd], [], [], 30)[0]
        assert ctl.receive() == {"stdout": "é"}


@pytest.mark.unsanitized
def test_a_stream_waits_for_its_reader(sandbox):
    size = 48 * MIB
    with Ctl(sandbox) as ctl:
        ctl.send(op="exec", command=f"yes abcdefg | head -c {size}", stream=True)
        wait_for(lambda: os.path.getsize(sandbox.path / "stdout") > 12 * MIB, 60)
        time.sleep(1)
        # 16 MiB unread, the reply that passed that limit, and the one that waits.
        assert os.path.getsize(sandbox.path / "stdout") <= 32 * MIB
        assert output_of(ctl.receive_all()) == b"abcdefg\n" * (size // 8)


def test_closing_ends_a_stream_only_if_it_has_a_reader(sandbox):
    with Ctl(sandbox) as ctl:
        ctl.send(op="exec", command=LONG_JOB, stream=True)
        wait_for_beat(sandbox)
    assert_job_ends(sandbox)
    with Ctl(sandbox, os.O_WRONLY) as ctl:
        ctl.send(op="exec", command=f"cat; {UNTIL_GO}", stream=True, stdin=True)
        ctl.send(stdin="ran on")
    (sandbox.files / "go").touch()
    wait_for(lambda: sandbox.read("exit_code") == "0\n")
    assert sandbox.read("stdout") == "ran on"


CATCHER = """
import os, signal, sys
for name in "INT", "TERM", "CHLD", "ALRM", "WINCH", "USR1":
    signal.signal(getattr(signal, "SIG" + name), lambda *_: None)
signal.signal(signal.SIGHUP, signal.SIG_IGN)
try:
    os.write(os.open("ctl", os.O_WRONLY), sys.argv[1].encode())
except OSError as error:
    sys.exit(error.errno)
"""


@contextlib.contextmanager
def writer(sandbox, *command):
    with subprocess.Popen(command, cwd=sandbox.path, stderr=subprocess.DEVNULL) as process:
        try:
            wait_for_beat(sandbox)
            yield process
        finally:
            process.kill()


@both
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL], ids=["INT", "KILL"])
def test_a_signal_ends_a_shells_echo_and_its_job(sandbox, number):
    with writer(sandbox, "env", "--default-signal=INT", "bash", "-c",
                f"echo 'exec {LONG_JOB}' > ctl") as shell:
        shell.send_signal(number)
        assert shell.wait(30) != 0
    assert_job_ends(sandbox)


def test_ctrl_c_at_an_interactive_shell(sandbox):
    terminal, its_side = os.openpty()
    with subprocess.Popen(["setsid", "--ctty", "env", "--default-signal=INT", "bash", "--norc"],
                          cwd=sandbox.path, env={"PATH": os.defpath, "HISTFILE": ""},
                          stdin=its_side, stdout=its_side, stderr=its_side) as shell:
        try:
            os.write(terminal, f"echo 'exec {LONG_JOB}' > ctl\n".encode())
            wait_for_beat(sandbox)
            os.write(terminal, b"\x03")
            assert_job_ends(sandbox)
            os.write(terminal, b"exit 7\n")
            assert shell.wait(30) == 7
        finally:
            shell.kill()
    os.close(terminal)
    os.close(its_side)


def send_stray_signals(process):
    for name in ("CHLD", "ALRM", "WINCH", "USR1", "HUP"):
        process.send_signal(getattr(signal, f"SIG{name}"))
    with pytest.raises(subprocess.TimeoutExpired):
        process.wait(0.5)


def test_stray_signals_end_nothing(sandbox):
    line = f"must touch beat; {UNTIL_GO}"
    with writer(sandbox, sys.executable, "-c", CATCHER, line) as process:
        send_stray_signals(process)
        (sandbox.files / "go").touch()
        assert process.wait(30) == 0


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=["INT", "TERM"])
def test_a_caught_signal_after_stray_ones_ends_the_job_for_good(sandbox, number):
    with writer(sandbox, sys.executable, "-c", CATCHER, f"exec {LONG_JOB}") as process:
        send_stray_signals(process)
        process.send_signal(number)
        # Python writes again after EINTR, and is refused.
        assert process.wait(30) == errno.ECANCELED
    assert_job_ends(sandbox)


def test_a_signal_to_a_streams_reader_ends_the_job(sandbox):
    with Ctl(sandbox) as ctl:
        ctl.send(op="exec", command=LONG_JOB, stream=True)
        with subprocess.Popen("cat", stdin=ctl.fd) as reader:
            wait_for_beat(sandbox)
            wait_for(lambda: "request_wait" in sh(f"cat /proc/{reader.pid}/wchan").stdout)
            reader.terminate()
        assert ctl.receive()["error"] == "interrupted"
    assert_job_ends(sandbox)


def test_commands_inherit_no_blocked_signal_and_no_descriptor(sandbox):
    assert int(sandbox.must("sed -n 's/^SigBlk://p' /proc/self/status"), 16) == 0
    descriptors = sandbox.must("ls -l /proc/self/fd")
    assert "/dev/fuse" not in descriptors and "mount.lock" not in descriptors


@both
def test_lifecycle_lines(pool):
    assert pool.ask("create one 'env.A=a b' ttl=3600") == {"ok": True, "name": "one"}
    one = pool.sandbox("one")
    assert one.info()["expires"]
    assert one.ask({"op": "fork", "name": "two"}) == {"ok": True, "name": "two"}
    assert pool.sandbox("two").must('echo "$A"') == "a b\n"
    for line in ("sync", "refresh", "discard"):
        assert one.ask(line) == {"ok": True}
    for action in (lambda: pool.create("one"), lambda: one.ctl("fork two")):
        with fails_with(errno.EEXIST):
            action()
    if not pool.info()["capabilities"]["move_ttl"]:
        with fails_with(errno.ENOTSUP):
            one.ctl("ttl 60")


def test_pause_is_busy_until_the_job_is_killed(sandbox):
    with Ctl(sandbox) as ctl:
        ctl.send(op="exec", command=LONG_JOB, stream=True)
        wait_for_beat(sandbox)
        with fails_with(errno.EBUSY):
            sandbox.ctl("pause")
        [job] = sandbox.info()["jobs"]
        sandbox.ctl(f"kill {job['id']}")
        assert ctl.receive_all()[-1]["exit_code"] > 128
    sandbox.ctl("pause")
