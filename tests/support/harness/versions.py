"""A reader's oracle: a job changes files while programs read them through the mount.

Each line of a file names its version, that version's full length and its own offset. The job notes
every state that it gives a file, and when. A read that succeeds must give one of those states,
unless a change in place ran beside it, where a plain directory promises less too.
"""

import collections
import dataclasses
import functools
import os
import random
import re
import shutil
import subprocess
import sys
import tarfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor

LINE = 32
PAGE = 4096  # a write becomes visible page by page
KINDS = ("replaced", "rewritten", "grown", "shrunk")
# The most lines: within a page, within a chunk, in one request, and in several.
SCALES = (100, 100, 1500, 1500, 9000, 25000)

MAP = """
import mmap, os, sys
for name in sys.argv[2:]:
    if os.fork() == 0:
        with open(name, "rb") as file:
            data = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)[:]
        open(f"{sys.argv[1]}/{name}", "wb").write(data)
        os._exit(0)
    if os.wait()[1]:
        print(name, file=sys.stderr)
"""
NODE = """
const fs = require("fs");
for (const name of process.argv.slice(2))
  try { fs.writeFileSync(`${process.argv[1]}/${name}`, fs.readFileSync(name)); }
  catch (error) { console.error(name, error.code); }
"""
EACH = 'for f; do %s || echo "$f" >&2; done'
# Each copies the named files into a folder, and names on stderr those that it could not read.
READERS = {
    "cat": lambda out: ["sh", "-c", EACH % 'cat "$f" >"$0/$f"', out],
    "cp": lambda out: ["cp", "-t", out],
    "rsync": lambda out: ["sh", "-c", 'rsync "$@" "$0"', out],
    "tar": lambda out: ["tar", "-cf", f"{out}/archive"],
    "sed": lambda out: ["sh", "-c", EACH % 'sed -i "w $0/$f" "$f"', out],
    "node": lambda out: ["node", "-e", NODE, out],
    "mmap": lambda out: [sys.executable, "-ISc", MAP, out],
}


@functools.lru_cache(64)
def text_of(version, length):
    line = b"%08d %08d %%08d ....\n" % (version, length)
    return b"".join([line % offset for offset in range(0, length, LINE)])


@dataclasses.dataclass
class State:
    version: int
    length: int  # of the whole version
    size: int  # how much of that the file has
    in_place: bool
    start: float
    end: float = float("inf")

    @property
    def text(self):
        return text_of(self.version, self.length)[:self.size]


class File:
    def __init__(self, path, kind, scale, rng):
        self.path, self.kind, self.scale, self.rng = path, kind, scale, rng
        self.states = []
        self.change()

    def size_between(self, low, high):
        """Never that of whole pages, so that a cut at an old size is told from half a write."""
        size = self.rng.randint(low // LINE, high // LINE) * LINE
        return size - LINE if size % PAGE == 0 else size

    def next_state(self):
        last = self.states[-1] if self.states else None
        if last and self.kind == "grown" and last.size < last.length - 2 * LINE:
            size = self.size_between(last.size + 2 * LINE, last.length)
            return last.version, last.length, size, True
        if last and self.kind == "shrunk" and last.size > max(last.length // 8, 2 * LINE):
            return last.version, last.length, self.size_between(LINE, last.size - LINE), True
        length = self.size_between(self.scale * LINE // 10, self.scale * LINE)
        size = self.size_between(LINE, length // 4) if self.kind == "grown" else length
        return len(self.states), length, size, bool(last) and self.kind == "rewritten"

    def change(self):
        version, length, size, in_place = self.next_state()
        text = text_of(version, length)[:size]
        self.states.append(state := State(version, length, size, in_place, time.monotonic()))
        if not in_place:
            new = self.path.with_name(".new")
            new.write_bytes(text)
            new.chmod(0o666)
            new.rename(self.path)
        elif self.kind == "rewritten":
            self.path.write_bytes(text)
        elif self.kind == "grown":
            with open(self.path, "ab", 0) as log:
                log.write(text[self.states[-2].size:])
        else:
            os.truncate(self.path, size)
        state.end = time.monotonic()

    def allows(self, data, start, end, mapped):
        states = list(self.states)
        version = int(data[:8]) if data[:8].isdigit() else None
        own = [state for state in states if state.version == version]
        is_prefix = bool(own) and text_of(version, own[0].length).startswith(data)
        if is_prefix and any(state.size == len(data) for state in own):
            return True
        if self.kind in ("rewritten", "grown") and len(data) % PAGE == 0 \
                and (is_prefix or not data and self.kind == "rewritten"):
            return True
        if not any(state.in_place and state.start < end and state.end > start for state in states):
            return False
        if self.kind == "grown":
            return is_prefix
        # A page that is cut while it is mapped reads as zeros.
        lines = [(offset, data[offset:offset + LINE]) for offset in range(0, len(data), LINE)]
        return all(line[18:26] == b"%08d" % offset
                   and (self.kind == "rewritten" or line[:8] == data[:8])
                   or mapped and not line.strip(b"\0") for offset, line in lines)


def describe(data):
    versions = dict.fromkeys(re.findall(rb"(?m)^(\d{8}) (\d{8})", data))
    return (f"{len(data)} bytes, {data.count(0)} NULs, of "
            + ", ".join(f"version {int(v)} ({int(n)} bytes)" for v, n in list(versions)[:4]))


class Oracle:
    """Two readers share each folder, so that each meets listings of every age."""

    def __init__(self, sandbox, workdir, seed, folders=2):
        self.sandbox, self.workdir, self.seed = sandbox, workdir, seed
        self.passed, self.failed = collections.Counter(), collections.Counter()
        self.wrong = []
        self.done = threading.Event()
        rng = random.Random(seed)
        self.folders = {f"d{number}": {} for number in range(folders)}
        for folder, files in self.folders.items():
            (sandbox.root / folder).mkdir()
            (sandbox.root / folder).chmod(0o777)
            for kind in KINDS:
                for number, scale in enumerate(SCALES):
                    name = f"{kind}{number}"
                    files[name] = File(sandbox.root / folder / name, kind, scale, rng)
        sandbox.ctl("refresh")

    def keep_changing(self):
        rng = random.Random(self.seed)
        files = [file for files in self.folders.values() for file in files.values()]
        while not self.done.wait(rng.uniform(0, 0.06)):
            rng.choice(files).change()

    def read(self, program, folder, names, out):
        shutil.rmtree(out, ignore_errors=True)
        out.mkdir()
        start = time.monotonic()
        done = subprocess.run([*READERS[program](str(out)), *names], capture_output=True,
                              cwd=self.sandbox.files / folder, text=True, timeout=150)
        end = time.monotonic()
        if program == "tar":
            with tarfile.open(out / "archive") as archive:
                for member in archive:
                    (out / member.name).write_bytes(archive.extractfile(member).read())
        named = {name for name in names if name in done.stderr}
        if program == "rsync" and done.returncode == 11:
            named = set(names)  # it gives up on all when an fstat fails
        assert named or done.returncode == 0, done
        self.failed[program] += len(named)
        for name in set(names) - named:
            data = (out / name).read_bytes()
            if self.folders[folder][name].allows(data, start, end, program == "mmap"):
                self.passed[program] += 1
            else:
                self.wrong.append(f"{program} {folder}/{name}: {describe(data)}")

    def keep_reading(self, number, folder, reads):
        rng = random.Random(f"{self.seed} {number}")
        out = self.workdir / f"reader{number}"
        while not self.done.wait(rng.choice([0, 0, 0.1, 0.5]) * rng.random()):
            program = rng.choice(list(READERS))
            # sed writes back, and a change in place would then have another version to start from.
            names = [name for name, file in self.folders[folder].items()
                     if program != "sed" or file.kind == "replaced"]
            if rng.random() < 0.5:
                subprocess.run(["ls", "-l", self.sandbox.files / folder], capture_output=True)
                self.done.wait(rng.choice([0, 0.2, 1.2]) * rng.random())
            self.read(program, folder, rng.sample(names, len(names)), out)
            if self.wrong or (self.passed.total() >= reads and len(+self.passed) == len(READERS)):
                self.done.set()

    def run(self, reads):
        """Goes on until that many have succeeded, or one is wrong."""
        with ThreadPoolExecutor(1 + 2 * len(self.folders)) as threads:
            running = [threads.submit(self.keep_changing)]
            running += [threads.submit(self.keep_reading, number, folder, reads)
                        for number, folder in enumerate(2 * list(self.folders))]
            for thread in running:
                thread.add_done_callback(lambda _: self.done.set())
            for thread in running:
                thread.result()
