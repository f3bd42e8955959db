"""One process of the load test: mixed work in a folder of its own, mirrored in a plain one."""

import json
import os
import random
import sys
import time
import zlib
from pathlib import Path

# With it, sixteen workers use most of Agent Platform's quota.
PAUSE_SECONDS = 0.6


class Worker:
    def __init__(self, sandbox, name, mirror, seed):
        self.sandbox, self.name, self.mirror = sandbox, name, mirror
        self.top = sandbox / "files" / name
        self.sides = (self.top, mirror)
        self.rng = random.Random(f"{seed} {name}")
        for side in self.sides:
            side.mkdir()
            (side / "f0").write_text(name)

    def old(self):
        return self.rng.choice(sorted(os.listdir(self.mirror)))

    def write(self):
        name, mode = self.rng.choice([(f"f{self.rng.randrange(6)}", "wb"), (self.old(), "ab"),
                                      (self.old(), "r+b")])
        data = self.rng.randbytes(self.rng.choice([10, 3000, 100_000]))
        durable = self.rng.random() < 0.2
        for side in self.sides:
            with open(side / name, mode, 0) as file:
                file.write(data)
                if durable and side == self.top:
                    os.fsync(file.fileno())

    def rename(self):
        old, new = self.old(), f"f{self.rng.randrange(6)}"
        for side in self.sides:
            os.rename(side / old, side / new)

    def read(self):
        assert sorted(os.listdir(self.top)) == sorted(os.listdir(self.mirror))
        name = self.old()
        assert (self.top / name).read_bytes() == (self.mirror / name).read_bytes(), self.top / name

    def execute(self):
        name = self.old()
        command = f"gzip <{name} | tail -c 8 | od -An -N4 -tu4; echo ran >>{name}"
        with open(self.sandbox / "ctl", "r+b", 0) as ctl:
            ctl.write(json.dumps({"op": "exec", "command": command, "cwd": self.name}).encode())
            reply = json.loads(ctl.read(65536))
        assert int(reply["stdout"]) == zlib.crc32((self.mirror / name).read_bytes()), reply
        with open(self.mirror / name, "a") as file:
            file.write("ran\n")

    def look_around(self):
        assert self.sandbox.name in os.listdir(self.sandbox.parent)
        assert json.loads((self.sandbox / "info").read_text())["state"] == "running"
        assert json.loads((self.sandbox.parents[2] / "stats").read_text())

    def run(self, seconds):
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            for _ in range(2):
                self.rng.choice([self.write, self.write, self.rename, self.read, self.read,
                                 self.execute, self.look_around])()
            time.sleep(self.rng.random() * 2 * PAUSE_SECONDS)
        self.read()


if __name__ == "__main__":
    sandbox, name, mirror, seconds, seed = sys.argv[1:]
    Worker(Path(sandbox), name, Path(mirror), seed).run(int(seconds))
