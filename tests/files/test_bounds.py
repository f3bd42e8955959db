"""At each documented limit and just past it, the answer is clear and memory stays in proportion."""

import concurrent.futures
import errno
import json
import os
import re
import resource
import subprocess
from pathlib import Path

import pytest

from emulators.wire import Response
from harness import fails_with, wait_for
from harness.mount import MountFailed, program
from mcp_clients import WireClient, outcome
from test_hostile import forge_listings

# The sanitizers reserve terabytes of address space.
pytestmark = [pytest.mark.backends("local"), pytest.mark.unsanitized]

MIB = 1 << 20
LINE = 16 * MIB
CAPPED = ["prlimit", "--as=1000000000"]


@pytest.fixture
def mount(make_mount, backend):
    mount = make_mount(backend, start=False)
    mount.wrapper = CAPPED
    return mount.start()


def fill(head, unit, tail="", size=LINE):
    return head + unit * ((size - len(head) - len(tail)) // len(unit)) + tail


@pytest.mark.parametrize("head, unit, tail, complaint", [
    ("ttl", " a", "", "more than 50000 words"),
    ("ttl", " ''", "", "more than 50000 words"),
    ("ttl 'a", " a", "'", "whole number"),
    ('{"op":"sync","x":[', "{},", "0]}", "more than 50000 JSON values"),
    ('{"op":"sync",\'"\':[', "{},", "0]}", "more than 50000 JSON values"),
    ('{"op":"sync","x":', "[", "", "more than 50000 JSON values"),
    ('{"op":"exec","command":"true","cwd":"', "a", '"}', "more than 4095 bytes"),
    ("kill ", "a", "", "no job"),
])
def test_a_bad_line_of_the_longest_length(sandbox, head, unit, tail, complaint):
    assert complaint in sandbox.ask(fill(head, unit, tail))["message"]
    assert sandbox.mount.memory_mib("VmHWM") < 160


@pytest.mark.parametrize("head, unit, tail, stdout", [
    ("exec echo ran #", "'", "", "ran\n"),
    ('{"op":"exec","command":"tr -d {,","stdin":"', "{,", 'end"}', "end"),
    ('{"op":"exec","command":"tr -d A","stdin_base64":"', "QUFB", 'Qg=="}', "B"),
])
def test_a_good_line_of_the_longest_length(sandbox, head, unit, tail, stdout):
    assert sandbox.ask(fill(head, unit, tail))["stdout"] == stdout
    assert "longer than 16 MiB" in sandbox.ask(fill(head, unit, tail, LINE + 4))["message"]
    assert sandbox.mount.memory_mib("VmHWM") < 160


@pytest.mark.parametrize("head, unit, tail, most", [("ttl", " a", "", 50_000),
                                                    ('{"op":"sync","x":[0', ",0", "]}", 49_997)])
def test_the_most_words_and_values(sandbox, head, unit, tail, most):
    assert "50000" not in sandbox.ask(head + unit * most + tail)["message"]
    assert "50000" in sandbox.ask(head + unit * (most + 1) + tail)["message"]
    with fails_with(errno.EINVAL):
        sandbox.ctl(fill(head, unit, tail))


@pytest.mark.slow
def test_65_mib_of_nuls(sandbox):
    with open(sandbox.path / "ctl", "r+b", 0) as ctl:
        ctl.write(b'{"op":"exec","command":"head -c 65M /dev/zero"}\n')
        start = ctl.read(1000)
        size = len(start) + sum(map(len, iter(lambda: ctl.read(MIB), b"")))
    head = start[:start.index(b"\\u0000")]
    assert json.loads(head + b'"}')["truncated"]
    assert size == len(head) + 64 * MIB * len("\\u0000") + len('","stderr":""}\n')
    assert sandbox.mount.memory_mib("VmHWM") < 64


@pytest.mark.deadline(400)
@pytest.mark.slow
def test_the_most_output_in_many_sandboxes(pool):
    for n in range(8):
        box = pool.create(f"box{n}")
        box.ctl(f"must head -c {64 * MIB + n} /dev/zero; head -c {64 * MIB - n} /dev/zero >&2")
        assert os.path.getsize(box.path / "stdout") == 64 * MIB
        assert os.path.getsize(box.path / "stderr") == 64 * MIB - n
    assert pool.mount.memory_mib("VmHWM") < 96


@pytest.mark.parametrize("extra", [0, 1])
@pytest.mark.slow
def test_output_is_truncated_only_past_the_limit(sandbox, extra):
    reply = sandbox.exec(f"yes abcdefg | head -c {64 * MIB + extra}")
    assert reply.get("truncated", False) == bool(extra)
    assert (len(reply["stdout"]), reply["stdout"].count("abcdefg\n")) == (64 * MIB, 8 * MIB)


def test_a_stream_gets_what_is_not_kept(sandbox):
    done = sandbox.mount.cli("exec", "--", "sh", "-c", f"yes abcdefg | head -c {64 * MIB + 8}",
                             cwd=sandbox.path)
    assert (len(done.stdout), done.stdout.count("abcdefg\n")) == (64 * MIB + 8, 8 * MIB + 1)
    assert os.path.getsize(sandbox.path / "stdout") == 64 * MIB
    assert sandbox.mount.memory_mib("VmHWM") < 100


def test_an_unread_stream_of_nuls(sandbox):
    with open(sandbox.path / "ctl", "r+b", 0) as ctl:
        ctl.write(b'{"op":"exec","command":"head -c 40M /dev/zero","stream":true}\n')
        wait_for(lambda: os.path.getsize(sandbox.path / "stdout") >= 16 * MIB)
        assert sandbox.mount.memory_mib("VmHWM") < 100


@pytest.mark.parametrize("lines, most", [(b"exec head -c 60M /dev/zero\n", 6),
                                         (b"refresh\n" * 100_000, 12)], ids=["long", "many"])
@pytest.mark.slow
def test_unread_results(sandbox, lines, most):
    with open(sandbox.path / "ctl", "r+b", 0) as ctl, fails_with(errno.EDQUOT):
        for _ in range(most):
            ctl.write(lines)
    assert sandbox.mount.memory_mib("VmHWM") < 400


@pytest.mark.backends("gcp")
def test_a_provider_reply_of_nothing_but_objects(pool, emulator):
    body = fill("[", "{},", "0]", 15 * MIB).encode()
    emulator.faults.add(lambda request: Response(body=body), nth=1)
    pool.ask("refresh")
    assert pool.mount.memory_mib("VmHWM") < 128


def forge_a_directory(sandbox, count, name_bytes):
    os.listdir(sandbox.files)
    forge_listings(sandbox, f"seq -f 'E f 644 1 8 1 7 1 0 0 1 1 ./%0{name_bytes}.0f@' {count}"
                            " | awk '{ $7 = NR + 100 } 1' | tr '@\\n' '\\0\\0'")


@pytest.mark.backends("gcp")
@pytest.mark.no_quota
@pytest.mark.options("cache_timeout=600")
@pytest.mark.parametrize("count, name_bytes, complaint", [
    (500_000, 100, None), (500_001, 100, "limit of 500000 entries"),
    (240_000, 255, None), (250_000, 255, "exceeds its limit")])
def test_the_largest_directory(sandbox, count, name_bytes, complaint):
    forge_a_directory(sandbox, count, name_bytes)
    if complaint:
        with fails_with(errno.EIO):
            os.listdir(sandbox.files)
        assert complaint in sandbox.errors()
    else:
        assert len(os.listdir(sandbox.files)) == count
    assert sandbox.mount.memory_mib("VmHWM") < 600


@pytest.mark.backends("gcp")
@pytest.mark.no_quota
@pytest.mark.options("cache_timeout=3600")
@pytest.mark.deadline(400)
@pytest.mark.slow
def test_the_largest_directory_in_several_sandboxes(pool, mount):
    for sandbox in [pool.create(f"box{number}") for number in range(3)]:
        forge_a_directory(sandbox, 500_000, 100)
        assert len(os.listdir(sandbox.files)) == 500_000
    assert mount.memory_mib("VmHWM") < 600


@pytest.mark.backends("gcp")
@pytest.mark.no_quota
@pytest.mark.options("cache_timeout=3600")
@pytest.mark.deadline(400)
@pytest.mark.slow
def test_listing_more_files_than_may_be_in_use(sandbox):
    sandbox.must("mkdir 1 2 3 4")
    sandbox.guest.replace_program("find", r"""
        case "$*" in
          ./?' -mindepth 1 -maxdepth 1 -printf'*) seq 340000 | awk -v n="${1#./}" '{ print \
            "E f 644 1 8 1", n * 1000000 + $1, "1 0 0 1 1 ./" n "/source-file-" $1 ".c@" }' |
            tr '@\n' '\0\0' ;;
          *-xdev* | './'*-mindepth*) exit 1 ;; # so that no guess finds them empty
          *) exec "$real" "$@" ;;
        esac""")
    assert [len(os.listdir(sandbox.files / name)) for name in "1234"] == [340_000] * 4
    assert sandbox.mount.memory_mib("VmHWM") < 600


def test_the_longest_working_directory_and_timeout(sandbox):
    year = 366 * 24 * 3600
    assert sandbox.must("pwd", cwd="/" * 4092 + "tmp", timeout=year) == "/tmp\n"
    for past, complaint in (({"cwd": "/" * 4093 + "tmp"}, "more than 4095 bytes"),
                            ({"timeout": year + 1}, "timeout")):
        reply = sandbox.ask({"op": "exec", "command": "true", **past})
        assert reply["error"] == "invalid_request" and complaint in reply["message"]


@pytest.mark.deadline(400)
@pytest.mark.slow
def test_more_jobs_than_may_wait_at_once(sandbox):
    sandbox.must("mkfifo gate")
    with concurrent.futures.ThreadPoolExecutor(260) as threads, \
            open(sandbox.root / "gate", "r+b", 0) as gate:
        jobs = [threads.submit(sandbox.must, f"exec 3<gate; : >up.{n}; read -r x <&3; echo {n}")
                for n in range(260)]
        try:
            wait_for(lambda: len(list(sandbox.root.glob("up.*"))) == 260, 300)
        finally:
            gate.write(b"\n" * 260)
        assert [job.result() for job in jobs] == [f"{n}\n" for n in range(260)]
    assert sandbox.mount.memory_mib("VmHWM") < 128


@pytest.mark.slow
def test_the_longest_path(sandbox):
    folder = os.open(sandbox.files, os.O_RDONLY)
    try:
        for _ in range(2000):
            os.mkdir("d", dir_fd=folder)
            parent, folder = folder, os.open("d", os.O_RDONLY, dir_fd=folder)
            os.close(parent)
        name = "n" * (4030 - 2000 * len("d/"))
        with fails_with(errno.ENAMETOOLONG):
            os.mkdir(name + "n", dir_fd=folder)
        for text in (b"first", b"second"):
            file = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, dir_fd=folder)
            os.write(file, text)
            os.close(file)
            assert sandbox.must(f"cat {'d/' * 2000}{name}") == text.decode()
    finally:
        os.close(folder)
        sandbox.remote("rm -rf d")
    assert sandbox.mount.memory_mib("VmHWM") < 128


@pytest.mark.backends("gcp")
@pytest.mark.options("cache_timeout=600")
def test_the_largest_file(sandbox, emulator):
    os.listdir(sandbox.files)
    with emulator.outage(), open(sandbox.files / "f", "wb", 0) as file:
        file.truncate(1 << 50)
        os.pwrite(file.fileno(), b"x", (1 << 50) - 1)
        with fails_with(errno.EFBIG):
            file.truncate((1 << 50) + 1)
        with fails_with(errno.EFBIG):
            os.pwrite(file.fileno(), b"x", 1 << 50)
        assert os.fstat(file.fileno()).st_size == 1 << 50
        file.truncate(0)
    assert sandbox.mount.memory_mib("VmHWM") < 64


@pytest.mark.backends("gcp")
@pytest.mark.options("cache_timeout=600", "retry_timeout=600")
@pytest.mark.slow
def test_the_longest_backlog(sandbox, emulator):
    def pending():
        return sandbox.pool.stats()["pending_changes"]

    os.listdir(sandbox.files)
    script = "seq -f %0200.0f 20010 | xargs mkdir"
    with emulator.outage(), subprocess.Popen(["sh", "-c", script], cwd=sandbox.files) as writer:
        try:
            wait_for(lambda: pending() >= 20_000, 120)
            with pytest.raises(subprocess.TimeoutExpired):
                writer.wait(1)
            assert pending() == 20_000
            assert sandbox.mount.memory_mib("VmHWM") < 128
        finally:
            sandbox.mount.kill()


def test_the_most_errors(sandbox):
    for n in range(1001):
        with fails_with(errno.EINVAL):
            sandbox.ctl(f"verb{n}-" + "\1" * 10_000)
    lines = sandbox.mount.errors().splitlines()
    assert len(lines) == 1000 and "verb1-" in lines[0] and "verb1000-" in lines[-1]
    assert sandbox.mount.memory_mib("VmHWM") < 64


@pytest.mark.slow
def test_42_sandboxes_in_500_mb(make_mount, backend):
    mount = make_mount(backend, start=False)
    mount.wrapper = ["prlimit", f"--as={500_000 * 1024}"]
    mount.start()
    boxes = [mount.pool().create(f"box{n}") for n in range(42)]
    for box in boxes:
        (box.files / "f").write_text(box.name)
    assert [box.must("cat f") for box in boxes] == [box.name for box in boxes]


def test_running_out_of_threads_is_an_error(sandbox):
    mount = sandbox.mount
    sandbox.must("true")
    room = int(mount.memory_mib("VmSize") + 48) * MIB
    resource.prlimit(mount.pid, resource.RLIMIT_AS, (room, 1_000_000_000))
    refusals = []

    def wait_in_sandbox():
        try:
            sandbox.ctl("exec until [ -e go ]; do sleep .2; done")
        except OSError as error:
            refusals.append(error.errno)

    with concurrent.futures.ThreadPoolExecutor(150) as threads:
        for _ in range(150):
            threads.submit(wait_in_sandbox)
        try:
            wait_for(lambda: refusals)
        finally:
            (sandbox.root / "go").touch()
    assert set(refusals) == {errno.EDQUOT} and "another thread" in mount.errors()
    assert sandbox.must("echo well") == "well\n"


@pytest.mark.slow
def test_the_longest_configuration(make_mount):
    def start(config):
        mount = make_mount(config=config, start=False)
        mount.wrapper = CAPPED
        return mount.start()

    assert start(fill("", "#\n", size=MIB)).memory_mib("VmHWM") < 100
    with pytest.raises(MountFailed, match="1 MiB"):
        start(fill("", "#\n", size=MIB + 2))
    with pytest.raises(MountFailed, match="another thread"):
        start("".join(f"[pool p{n}]\nadapter=local\n" for n in range(30_000)))


@pytest.fixture
def agent(make_mount, backend):
    user = make_mount(backend, start=False)
    with WireClient([*CAPPED, program("differently"), "mcp", "--pool", "local", "--timeout", "120"],
                    user.env) as agent:
        yield agent


def peak_mib(agent):
    status = Path(f"/proc/{agent.process.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) / 1024


@pytest.mark.slow
def test_the_longest_mcp_messages(agent):
    agent.send(fill("[", "{},", "0]", 64 * MIB).encode())
    assert "10000 JSON values" in agent.receive()["error"]["message"]
    agent.send(b"[" + b" " * (64 * MIB - 1) + b"]")
    assert "64 MiB" in agent.receive()["error"]["message"]
    agent.send(b"[" + b"0," * 10_000 + b"0]")
    assert "10000 JSON values" in agent.receive()["error"]["message"]
    agent.send(b"[" + b"0," * 9999 + b"0]")
    assert len(agent.receive()) == 10000
    size = 64 * MIB - 200
    assert agent.call("WriteFile", path="f", content="x" * size)["status"] == "ok"
    assert agent.must("wc -c <f") == f"{size}\n"
    assert peak_mib(agent) < 320


@pytest.mark.slow
def test_the_most_mcp_calls_of_the_longest_messages(agent):
    for _ in range(3):
        last = agent.request("tools/call", name="Execute", arguments={"command": "sleep 100"},
                             _meta={"unused": "x" * (60 * MIB)})
    reply = agent.receive()
    assert reply["id"] == last and "Too many calls" in outcome(reply["result"])["error"]
    for _ in range(255):
        last = agent.start("Execute", command="sleep 100")
    reply = agent.receive()
    assert reply["id"] == last and "Too many calls" in outcome(reply["result"])["error"]


@pytest.mark.slow
def test_many_mcp_reads_of_the_largest_file(agent):
    agent.must("yes $(printf %0999d 0) | head -c 32M >f; cp f g; echo >>g")
    assert "error" in agent.call("ReadFile", path="g")
    for _ in range(18):
        agent.start("ReadFile", path="f")
    assert [outcome(agent.receive()["result"])["status"] for _ in range(18)] == ["ok"] * 18
    assert peak_mib(agent) < 512
