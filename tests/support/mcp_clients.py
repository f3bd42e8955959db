"""Clients of `differently mcp`: one that shows the wire, and the official ones from npm."""

import itertools
import json
import queue
import shutil
import subprocess
import threading

from harness.mount import SOURCE_DIR

DEADLINE = 60


class Peer:
    """A process that speaks in lines of JSON."""

    def __init__(self, command, env):
        self.process = subprocess.Popen(list(map(str, command)), env=env, stdin=subprocess.PIPE,
                                        stdout=subprocess.PIPE)
        self._lines = queue.Queue()
        threading.Thread(target=self._read, daemon=True).start()

    def _read(self):
        with self.process.stdout as lines:
            for line in lines:
                self._lines.put(line)
        self._lines.put(b"null")

    def send(self, message):
        line = message if isinstance(message, bytes) else json.dumps(message).encode()
        self.process.stdin.write(line + b"\n")
        self.process.stdin.flush()

    def receive(self):
        """Gives None at the end."""
        return json.loads(self._lines.get(timeout=DEADLINE))

    def close(self):
        self.process.stdin.close()
        return self.process.wait(DEADLINE)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        try:
            self.close()
        finally:
            self.process.kill()


def outcome(result):
    """A tool's own result, which must be the same for those who read only the text."""
    told = json.loads(result["content"][0]["text"])
    # Some clients drop an image that comes beside structuredContent.
    assert result.get("structuredContent") == (told if len(result["content"]) == 1 else None)
    assert result["isError"] == (told["status"] == "error")
    return told


class WireClient(Peer):
    def __init__(self, command, env):
        super().__init__(command, env)
        self._ids = itertools.count()

    def request(self, method, **params):
        number = next(self._ids)
        self.send({"jsonrpc": "2.0", "id": number, "method": method, "params": params})
        return number

    def ask(self, method, **params):
        number = self.request(method, **params)
        reply = self.receive()
        assert reply["id"] == number
        return reply

    def start(self, tool, **arguments):
        return self.request("tools/call", name=tool, arguments=arguments)

    def call(self, tool, **arguments):
        return outcome(self.ask("tools/call", name=tool, arguments=arguments)["result"])

    def must(self, command):
        result = self.call("Execute", command=command)
        assert result["status"] == "ok", result
        return result["stdout"]


class OfficialClient(Peer):
    def __init__(self, kind, command, env):
        script = SOURCE_DIR / "tests/support/node/mcp-client.mjs"
        super().__init__([shutil.which("node"), script, kind, *command], env)
        self.tools = self.receive()["tools"]

    def start(self, tool, **arguments):
        self.send({"name": tool, "arguments": arguments})

    def call(self, tool, **arguments):
        self.start(tool, **arguments)
        return outcome(self.receive())
