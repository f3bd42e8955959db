"""The Agent Platform emulator is strict, or the tests that stand on it would prove little."""

import base64
import json
import subprocess
import sys
import urllib.error
import urllib.request

import pytest

from emulators.gcp import AgentPlatform, Limits
from emulators.gcp.execute import CHUNK_TYPES
from emulators.variant import Variant
from harness import SOURCE_DIR, wait_for

NO_PROXY = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class Client:
    def __init__(self, emulator):
        self.emulator, self.token = emulator, emulator.issue_token()

    def call(self, method, name, body=None):
        request = urllib.request.Request(
            f"{self.emulator.url}/v1/{name}", None if body is None else json.dumps(body).encode(),
            {"Authorization": f"Bearer {self.token}", "Content-Type": "application/json"},
            method=method)
        try:
            with NO_PROXY.open(request) as reply:
                return json.load(reply)
        except urllib.error.HTTPError as error:
            text = error.read()
            return json.loads(text) if text.startswith(b"{") else {"html": error.code}

    def finish(self, method, name, body=None):
        return self.call("GET", self.call(method, name, body)["name"])["response"].get("name")

    def create(self, **fields):
        fields = fields or {"sandboxEnvironmentTemplate": self.emulator.template.name}
        parent = self.emulator.engine.name.replace("123456789012", self.emulator.project)
        return self.finish("POST", f"{parent}/sandboxEnvironments", {"displayName": "a", **fields})

    def run(self, sandbox, command, timeout=20):
        parts = ["/exec", "8080", json.dumps({"command": command, "timeout": timeout})]
        reply = self.call("POST", f"{sandbox}:execute", {"inputs": [
            {"mimeType": kind, "data": base64.b64encode(part.encode()).decode()}
            for kind, part in zip(CHUNK_TYPES, parts)]})
        if "outputs" in reply:
            return json.loads(base64.b64decode(reply["outputs"][0]["data"]))["stdout"]
        return reply["error"]["message"] if "error" in reply else reply


@pytest.fixture
def client():
    with AgentPlatform() as emulator:
        yield Client(emulator)
    assert not emulator.crashes


def test_commands_run_without_root_and_within_the_limits(client):
    box = client.create()
    assert box.startswith("projects/123456789012/")
    assert int(client.run(box, "id -u")) != 0
    assert client.run(box, r"printf 'a\377\0\r\n'") == "a\ufffd\0\n"
    assert client.run(box, "echo #".ljust(131071, "x")) == "\n"
    assert "too long" in client.run(box, "echo #".ljust(131072, "x"))
    assert "Response size too large" in client.run(box, "seq 400000")
    assert "exceeded 1s and was killed" in client.run(box, "sleep 60 &", timeout=1)
    client.emulator.limits = Limits(proxy_seconds=0.1)
    assert client.run(box, "sleep 0.5; touch late") == {"html": 502}
    wait_for((client.emulator.find_guest("a").workspace / "late").exists)
    client.emulator.limits = Limits(executes=3)
    assert "Quota exceeded" in client.run(box, "true")


def test_bad_requests_are_refused(client):
    sandboxes = f"{client.emulator.engine.name}/sandboxEnvironments"
    assert client.call("GET", sandboxes) == {}
    assert "Unknown name" in client.call("POST", sandboxes, {"labels": {}})["error"]["message"]
    assert "Either" in client.call("POST", sandboxes, {"displayName": "a"})["error"]["message"]
    assert client.call("POST", f"{client.create()}/:pause", {}) == {"html": 404}
    client.token = "wrong"
    assert client.call("GET", sandboxes)["error"]["code"] == 401


def test_life_of_a_sandbox(client):
    box = client.create()
    client.run(box, "echo kept >f; setsid sleep 60 >/dev/null 2>&1 &")
    guest = client.emulator.find_guest("a")
    snapshot = client.finish("POST", f"{box}:snapshot", {"displayName": "s"})
    client.finish("POST", f"{box}:pause", {})
    assert "resume has been initiated" in client.run(box, "true")
    assert client.call("GET", box)["state"] == "STATE_RUNNING"
    assert not guest.processes()
    client.run(box, "setsid sleep 60 >/dev/null 2>&1 &")
    assert guest.processes()
    client.finish("DELETE", box)
    wait_for(lambda: not guest.processes())
    assert client.run(box, "true") == "Precondition check failed."
    assert client.run(client.create(sandboxEnvironmentSnapshot=snapshot), "cat f") == "kept\n"


def test_variants_take_effect(client):
    def run_on(command, **fields):
        client.emulator.variant = Variant(**fields)
        return client.run(client.create(), command)

    assert run_on("find . -printf x || echo no", busybox=True) == "no\n"
    assert run_on("command -v gzip tar", missing=("gzip", "tar")) == ""
    assert run_on("true", noisy=True).startswith("Welcome")
    assert "No space" in run_on("seq 999999 2>&1 >f", disk_mib=2)
    stamps = "touch f; date +%s; stat -c %Y f; find f -printf %Ts"
    for skewed, true in zip(run_on(stamps, clock_skew=-5000).split(), run_on(stamps).split()):
        assert 4900 < int(true) - int(skewed) < 5100


def test_one_command_starts_it_for_a_mount(make_mount):
    with subprocess.Popen([sys.executable, SOURCE_DIR / "tests/support/emulators", "gcp"],
                          text=True,
                          stdout=subprocess.PIPE) as emulator:
        try:
            hint = [emulator.stdout.readline() for _ in range(2)][1]
            mount = make_mount(config=False, options=[hint.split()[-2]])
            assert mount.pool("gcp").create().must("echo hello") == "hello\n"
            mount.unmount()
        finally:
            emulator.terminate()
    assert emulator.returncode == 0
