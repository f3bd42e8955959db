"""At each documented limit and just past it, the answer is clear and memory stays in proportion."""

import base64
import concurrent.futures
import errno
import json
import os
import re
import resource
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


def test_65_mib_of_nuls(sandbox):
    with open(sandbox.path / "ctl", "r+b", 0) as ctl:
        ctl.write(b'{"op":"exec","command":"head -c 65M /dev/zero"}\n')
        start = ctl.read(1000)
        size = len(start) + sum(map(len, iter(lambda: ctl.read(MIB), b"")))
    head = start[:start.index(b"\\u0000")]
    assert json.loads(head + b'"}')["truncated"]
    assert size == len(head) + 64 * MIB * len("\\u0000") + len('","stderr":""}\n')
    assert sandbox.mount.memory_mib("VmHWM") < 128


def test_long_output_is_encoded_whole(sandbox):
    text, noise = 'é"\0€\\\n' * 40_000, b"\xff" + os.urandom(200_000)
    (sandbox.files / "text").write_text(text)
    (sandbox.files / "noise").write_bytes(noise)
    reply = sandbox.exec("cat text; cat noise >&2")
    assert reply["stdout"] == text and base64.b64decode(reply["stderr_base64"]) == noise


def test_an_unread_stream_of_nuls(sandbox):
    with open(sandbox.path / "ctl", "r+b", 0) as ctl:
        ctl.write(b'{"op":"exec","command":"head -c 40M /dev/zero","stream":true}\n')
        wait_for(lambda: os.path.getsize(sandbox.path / "stdout") >= 16 * MIB)
        assert sandbox.mount.memory_mib("VmHWM") < 100


@pytest.mark.parametrize("lines, most", [(b"exec head -c 60M /dev/zero\n", 6),
                                         (b"refresh\n" * 100_000, 12)], ids=["long", "many"])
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


@pytest.mark.backends("gcp")
@pytest.mark.no_quota
@pytest.mark.options("cache_timeout=600")
def test_the_largest_directory(sandbox):
    os.listdir(sandbox.files)
    forge_listings(sandbox, "seq -f 'E f 644 1 1 7 1 0 0 1 1 ./%0100.0f@' 500000"
                            " | awk '{ $6 = NR + 100 } 1' | tr '@\\n' '\\0\\0'")
    assert len(os.listdir(sandbox.files)) == 500_000
    assert sandbox.mount.memory_mib("VmHWM") < 600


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


def test_the_longest_mcp_messages(agent):
    agent.send(fill("[", "{},", "0]", 64 * MIB).encode())
    assert "10000 JSON values" in agent.receive()["error"]["message"]
    agent.send(b"[" + b"0," * 9999 + b"0]")
    assert len(agent.receive()) == 10000
    size = 64 * MIB - 200
    assert agent.call("WriteFile", path="f", content="x" * size)["status"] == "ok"
    assert agent.must("wc -c <f") == f"{size}\n"
    assert peak_mib(agent) < 320


def test_the_most_mcp_calls_of_the_longest_messages(agent):
    for _ in range(3):
        last = agent.start("Execute", command="sleep 100", unused="x" * (60 * MIB))
    reply = agent.receive()
    assert reply["id"] == last and "Too many calls" in outcome(reply["result"])["error"]
    for _ in range(255):
        last = agent.start("Execute", command="sleep 100")
    reply = agent.receive()
    assert reply["id"] == last and "Too many calls" in outcome(reply["result"])["error"]


def test_many_mcp_reads_of_the_largest_file(agent):
    agent.must("yes $(printf %0999d 0) | head -c 32M >f; cp f g; echo >>g")
    assert "error" in agent.call("ReadFile", path="g")
    for _ in range(18):
        agent.start("ReadFile", path="f")
    assert [outcome(agent.receive()["result"])["status"] for _ in range(18)] == ["ok"] * 18
    assert peak_mib(agent) < 512
