"""The docker adapter on a real dockerd."""

from pathlib import Path

from emulators.variant import Variant
from servers.docker import Docker

from . import Backend

WORKDIR = "/workspace"


class DockerBackend(Backend):
    real_server = True
    engine_class = Docker

    def __init__(self, directory, variant=Variant(), engine=None):
        """`engine` is for a test that has one of its own."""
        super().__init__(directory, variant)
        self.engine = engine or self.engine_class.shared()
        self.owns_engine = engine is not None
        self.image = self.engine.image(
            "busybox" if self.is_busybox() else "node" if variant.with_node
            else "git" if variant.with_git else "gnu")

    def is_busybox(self):
        return self.variant.busybox

    def pool_config(self):
        return {"adapter": "docker", "trust": "private",
                "binary": self.engine.binary, "host": self.engine.host,
                "image": self.image, "user": None if self.variant.as_root else "user"}

    def root(self, sandbox):
        merged = self.engine.inspect(sandbox.info()["id"])["GraphDriver"]["Data"]["MergedDir"]
        return Path(f"/proc/{self.engine.box.pid}/root{merged}{WORKDIR}")

    def remote(self, sandbox, command):
        return self.engine.attempt("exec", f"--workdir={WORKDIR}", sandbox.info()["id"],
                                   "sh" if self.is_busybox() else "bash", "-c", command)

    def close(self):
        if not self.owns_engine:
            self.engine.empty()


BACKEND = DockerBackend
