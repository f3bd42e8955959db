"""A small image registry on the loopback of an engine's box. Run as a program, it is the server.

It has test/busybox:1. test/stalled:1 never sends its layer, and test/private:1 is refused.
"""

import gzip
import hashlib
import http.server
import json
import os
import sys
import threading
from pathlib import Path

ADDRESS = "127.0.0.1:5000"
MANIFEST_TYPE = "application/vnd.docker.distribution.manifest.v2+json"
ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}


class Registry:
    def __init__(self, box, archive):
        """`archive` is a tar file of the image's root. The server ends with the box."""
        self.log = box.directory / "registry.log"
        if not self.log.exists():
            box.spawn("registry", sys.executable, "-IS", __file__, archive)
        box.wait_until(lambda: "ready" in self.log.read_text(), "the registry")

    def image(self, name):
        return f"{ADDRESS}/test/{name}:1"

    def requests(self):
        return self.log.read_text()


def digest(data):
    return "sha256:" + hashlib.sha256(data).hexdigest()


def make_image(tar):
    """Returns the manifest, the configuration and the layer."""
    machine = os.uname().machine
    layer = gzip.compress(tar, 1)
    config = json.dumps({"architecture": ARCHITECTURES.get(machine, machine), "os": "linux",
                         "config": {"Env": ["PATH=/usr/bin", "PULLED=yes"]},
                         "rootfs": {"type": "layers", "diff_ids": [digest(tar)]}}).encode()

    def describe(kind, data):
        return {"mediaType": f"application/vnd.docker.{kind}", "size": len(data),
                "digest": digest(data)}

    manifest = {"schemaVersion": 2, "mediaType": MANIFEST_TYPE,
                "config": describe("container.image.v1+json", config),
                "layers": [describe("image.rootfs.diff.tar.gzip", layer)]}
    return json.dumps(manifest).encode(), config, layer


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        print(self.command, self.path, flush=True)
        if self.path == "/v2/":
            return self.reply(200, b"{}")
        name, kind, wanted = self.path.split("/")[-3:]
        if name not in self.server.images:
            status, code = (403, "DENIED") if name == "private" else (404, "MANIFEST_UNKNOWN")
            error = {"code": code, "message": code.lower().replace("_", " ")}
            return self.reply(status, json.dumps({"errors": [error]}).encode())
        manifest, config, layer = self.server.images[name]
        if kind == "manifests":
            return self.reply(200, manifest, MANIFEST_TYPE)
        if name == "stalled" and wanted == digest(layer):
            print("stalling", flush=True)
            threading.Event().wait()
        self.reply(200, layer if wanted == digest(layer) else config, "application/octet-stream")

    do_HEAD = do_GET

    def reply(self, status, body, content_type="application/json"):
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Docker-Content-Digest", digest(body))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def log_message(self, *_):
        pass


def serve(archive):
    host, port = ADDRESS.split(":")
    server = http.server.ThreadingHTTPServer((host, int(port)), Handler)
    # Padding gives each a layer that the engine does not have yet.
    tar = Path(archive).read_bytes()
    server.images = {"busybox": make_image(tar + bytes(10240)),
                     "stalled": make_image(tar + bytes(20480))}
    print("ready", flush=True)
    server.serve_forever()


if __name__ == "__main__":
    serve(sys.argv[1])
