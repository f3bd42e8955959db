"""The other figures: requests of everyday actions, scaling, memory and idleness."""

import os
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from emulators.gcp import Timing
from harness import wait_for

from .results import Figure
from .subjects import linked_backend, measure, mounted, new_sandbox, ours, scratch
from .workloads import GREP, WORKLOADS, Source, give_to_guest, require, shell

MIB = 1 << 20
SETTLE_SECONDS = 3
IDLE_SECONDS = 5


def everyday(source: Source) -> Iterator[Figure]:
    with new_sandbox("gcp") as box:
        source.put("tree", box.root)
        shell(GREP, box.files)
        with box.counting() as used:
            shell("echo saved | dd of=tree/.new conv=fsync status=none && mv tree/.new tree/saved",
                  box.files)
            box.sync()
        require((box.root / "tree/saved").read_text() == "saved\n", "the save is lost")
        yield Figure("An editor's save: write, fsync, rename", used.requests, "requests", 2)

        with box.counting() as used:
            box.must("echo abracadabra >>tree/lib0/h0.h")
        yield Figure("A short `exec`", used.requests, "requests", 1)

        with box.counting() as used:
            require(b"abracadabra" in shell(GREP, box.files), "the change is not seen")
        title = "`grep -r` again after an `exec` changed one file"
        yield Figure(title, used.requests, "requests", 4)
        yield Figure(f"{title}: received", used.received / 1024, "KiB", 64)


def patch(source: Source) -> Iterator[Figure]:
    with new_sandbox("gcp") as box:
        box.remote(f"head -c {100 * MIB} /dev/zero >big")
        with box.counting() as used:
            shell(f"printf x | dd of=big bs=1 seek={50 * MIB} conv=notrunc status=none", box.files)
            box.sync()
        require((box.root / "big").read_bytes().find(b"x") == 50 * MIB, "the byte is lost")
        yield Figure("One byte changed in a 100 MiB file", used.requests, "requests", 3)


def scaling(source: Source) -> Iterator[Figure]:
    with scratch() as folder:
        large = Source(folder, scale=10)
        for workload in (WORKLOADS[name] for name in ("find", "grep", "cp", "rm")):
            times = []
            for tree in (source, large):
                with ours("gcp") as subject:
                    run = measure(subject, workload, tree, 60)
                require(not run.capped, f"{workload.title} took over a minute")
                times.append(run.seconds)
            yield Figure(f"`{workload.title}` on ten times the tree", times[1] / times[0],
                         "times as long", 12)


def walk(source: Source) -> Iterator[Figure]:
    with new_sandbox("gcp") as box:
        for number in range(1000):
            folder = box.root / f"top{number % 20}" / f"part{number}"
            folder.mkdir(parents=True)
            for file in range(100):
                (folder / f"header{file}.h").touch()
        give_to_guest(box.root)
        require(shell("find . -type f -ls", box.files).count(b"\n") == 100_000, "files are missing")
        yield Figure("Peak memory to walk 100,000 files", box.mount.memory_mib("VmHWM"), "MiB", 150)


def listing(source: Source) -> Iterator[Figure]:
    with linked_backend("gcp") as backend, mounted(backend) as pool:
        for number in range(1000):
            backend.emulator.add_sandbox(f"box{number}")
        time.sleep(5.5)  # the mount may have listed the empty pool, and keeps that for 5 s
        for title, limit in (("`ls` of a pool of 1,000 sandboxes", 10), ("The same `ls` again", 0)):
            with pool.counting() as used:
                require(len(shell("ls", pool.path).split()) == 1000, "sandboxes are missing")
            yield Figure(title, used.requests, "requests", limit)


def mkdirs(source: Source) -> Iterator[Figure]:
    with linked_backend("gcp", timing=Timing(create=3)) as backend, mounted(backend) as pool:
        started = time.monotonic()
        shell("mkdir box{1..50}", pool.path)
        wait_for(lambda: shell("cat box*/status", pool.path) == b"running\n" * 50, 120)
        yield Figure("`mkdir` of 50 sandboxes that take 3 s each, until all run",
                     time.monotonic() - started, "s", 10)


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def idle(source: Source) -> Iterator[Figure]:
    with new_sandbox("gcp") as box:
        shell('cp -r "$SOURCE/tree" .', box.files, source.path)
        box.must("true")
        time.sleep(SETTLE_SECONDS)
        before = cpu_seconds(box.mount.pid)
        with box.counting() as used:
            time.sleep(IDLE_SECONDS)
        title = f"A mount that is idle for {IDLE_SECONDS} s"
        yield Figure(title, used.requests, "requests", 0)
        yield Figure(f"{title}: CPU", cpu_seconds(box.mount.pid) - before, "s", 0)


EXTRAS: dict[str, Callable[[Source], Iterator[Figure]]] = {
    each.__name__: each for each in (everyday, patch, scaling, walk, listing, mkdirs, idle)}
