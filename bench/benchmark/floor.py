"""The workloads as hand-batched commands to Agent Platform, with no file system."""

import base64
import contextlib
import gzip
import http.client
import json
import queue
import subprocess
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from emulators.gcp.execute import CHUNK_TYPES

from .subjects import Subject, linked_backend, scratch
from .workloads import BULK_BYTES, GREP, Source, Workload, require, shell

CONNECTIONS = 16
UPLOAD_PIECE = 98_000  # as base64, it nearly fills a command
DOWNLOAD_PIECE = 1 << 20


class Floor:
    def __init__(self, emulator: Any) -> None:
        self._target = f"/v1/{emulator.add_sandbox('box').name}:execute"
        self._headers = {"Authorization": f"Bearer {emulator.issue_token()}",
                         "Content-Type": "application/json", "Accept-Encoding": "gzip"}
        self._idle: queue.LifoQueue[http.client.HTTPConnection] = queue.LifoQueue()
        for _ in range(CONNECTIONS):
            self._idle.put(http.client.HTTPConnection(emulator.url.removeprefix("http://")))

    def close(self) -> None:
        while not self._idle.empty():
            self._idle.get().close()

    def execute(self, command: str) -> bytes:
        """Returns what the command printed, which must be base64."""
        chunks = [b"/exec", b"8080", json.dumps({"command": command}).encode()]
        body = json.dumps({"inputs": [{"mimeType": kind, "data": base64.b64encode(data).decode()}
                                      for kind, data in zip(CHUNK_TYPES, chunks)]})
        connection = self._idle.get()
        try:
            connection.request("POST", self._target, body.encode(), self._headers)
            response = connection.getresponse()
            text = response.read()
        finally:
            self._idle.put(connection)
        require(response.status == 200, f"HTTP status {response.status}")
        if response.getheader("Content-Encoding") == "gzip":
            text = gzip.decompress(text)
        reply = json.loads(base64.b64decode(json.loads(text)["outputs"][0]["data"]))
        require(reply["returncode"] == 0, reply["stderr"])
        return base64.b64decode(reply["stdout"])

    def execute_all(self, commands: list[str]) -> bytes:
        with ThreadPoolExecutor(CONNECTIONS) as threads:
            return b"".join(threads.map(self.execute, commands))

    def upload(self, data: bytes, name: str) -> None:
        self.execute_all([
            f"printf %s {base64.b64encode(data[start:start + UPLOAD_PIECE]).decode()} | base64 -d"
            f" | dd of={name} bs={UPLOAD_PIECE} seek={start // UPLOAD_PIECE} conv=notrunc"
            for start in range(0, len(data), UPLOAD_PIECE)])

    def grep(self) -> bytes:
        archive = self.execute("tar -c tree | gzip -1 | base64 -w0")
        with scratch() as folder:
            subprocess.run(["tar", "-C", folder, "-xz"], input=archive, check=True)
            return shell(GREP, folder)

    def run(self, workload: Workload, source: Source, cap: float) -> bytes:
        if workload.name == "grep":
            return self.grep()
        if workload.name == "read":
            return self.execute_all([
                f"dd if=blob bs={DOWNLOAD_PIECE} skip={index} count=1 | base64 -w0"
                for index in range(BULK_BYTES // DOWNLOAD_PIECE)])
        if workload.before:
            return self.execute(f"{workload.command} | base64 -w0")
        if workload.name == "write":
            self.upload((source.path / "blob").read_bytes(), "blob")
            return b""
        self.upload(shell("tar -c tree | gzip -1", source.path), "tree.tgz")
        return self.execute("tar -xzf tree.tgz && rm tree.tgz")


@contextlib.contextmanager
def floor(name: str) -> Iterator[Subject]:
    with linked_backend("gcp") as backend, contextlib.closing(Floor(backend.emulator)) as client:
        client.execute("true")
        yield Subject(backend.emulator.find_guest("box").workspace, client.run,
                      backend.emulator.count)
