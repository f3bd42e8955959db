"""The cloud-run adapter on the stand-in for its binary."""

import subprocess
from pathlib import Path

import emulators
from emulators.variant import SYSTEM_PATH, Variant

from . import Backend

WORK = "differently/work"


class CloudRun(Backend):
    def __init__(self, directory, variant=Variant()):
        super().__init__(directory, variant)
        self.binary = self.directory / "sandbox"
        self.binary.symlink_to(Path(emulators.__file__).resolve().with_name("cloud-run-sandbox"))

    def pool_config(self):
        return {"adapter": "cloud-run", "trust": "private", "binary": self.binary}

    def call(self, *arguments):
        return subprocess.run([self.binary, *arguments], stdin=subprocess.DEVNULL,
                              capture_output=True, timeout=120)

    def guests(self):
        return sorted(path.name for path in self.directory.glob("sandboxes/*"))

    def guest_id(self, sandbox):
        return "dly-" + sandbox.info()["id"].rpartition("-")[2]

    def logged_arguments(self):
        return (self.directory / "sandbox.log").read_text()

    def root(self, sandbox):
        return self.directory / "sandboxes" / self.guest_id(sandbox) / "root" / WORK

    def remote(self, sandbox, command):
        return self.call("exec", self.guest_id(sandbox), "-w", f"/{WORK}", "-e",
                         f"PATH={SYSTEM_PATH}", "--", "/bin/bash", "-c", command)

    def heal(self):
        (self.directory / "hang-on-delete").unlink(missing_ok=True)

    def close(self):
        for guest in self.guests():
            self.call("delete", guest, "--force")


BACKEND = CloudRun
