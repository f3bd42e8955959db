"""Bulk data and short commands on real sandboxes, each timed in turn with its reference."""

import dataclasses
import os
import shlex
import statistics
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from .results import Figure
from .subjects import new_sandbox, scratch
from .workloads import require, shell, timed

MIB = 1 << 20
EXECS = 31
MOST_MEMORY_MIB = 256
GROUP = "Real sandboxes on this machine, with no link"


@dataclasses.dataclass
class Settings:
    mib: int
    repeat: int
    folder: Path  # for the trees, which several parts use

    @property
    def size(self) -> str:
        return f"{self.mib} MiB" if self.mib % 1024 else f"{self.mib // 1024} GiB"


@dataclasses.dataclass
class Transfer:
    inward: float  # seconds
    outward: float
    peak_mib: float = 0


def make_payload(folder: Path, mib: int) -> Path:
    with open(folder / "payload", "wb") as file:
        for _ in range(mib):
            file.write(os.urandom(MIB))
    return folder / "payload"


def timed_transfer(command: str, folder: Path, payload: Path) -> float:
    os.sync()  # or this one would pay for what the last one wrote
    return timed(lambda: shell(f"set -o pipefail && {command}", folder, payload))[0]


def through_mount(box: Any, payload: Path) -> Transfer:
    inward = timed_transfer('cat "$SOURCE" >big && echo sync >../ctl', box.files, payload)
    shell('cmp "$SOURCE" big', box.root, payload)
    peak = box.mount.memory_mib("VmHWM")
    box.mount.remount()
    box.wait_status("running")
    outward = timed_transfer('cat files/big | cmp "$SOURCE"', box.path, payload)
    return Transfer(inward, outward, max(peak, box.mount.memory_mib("VmHWM")))


def through_docker_exec(box: Any, payload: Path) -> Transfer:
    engine, info = box.backend.engine, box.info()
    inside = shlex.join(["env", "-i", f"HOME={engine.binary.parent}", str(engine.binary),
                         f"--host={engine.host}", "exec", "-i", f"--workdir={info['root']}",
                         info["id"]])
    inward = timed_transfer(f"""{inside} sh -c 'cat >big' <"$SOURCE" """, payload.parent, payload)
    shell('cmp "$SOURCE" big', box.root, payload)
    outward = timed_transfer(f'{inside} cat big | cmp "$SOURCE"', payload.parent, payload)
    return Transfer(inward, outward)


def in_new_sandbox(name: str, carry: Callable[[Any, Path], Transfer], payload: Path) -> Transfer:
    with new_sandbox(name) as box:
        box.must("true")
        return carry(box, payload)


def compare(title: str, ours: list[float], theirs: list[float], unit: str, reference: str,
            limit: float) -> Iterator[Figure]:
    yield Figure(title, statistics.median(ours), unit, limit if theirs else None, group=GROUP,
                 reference=statistics.median(theirs or [0]), reference_name=reference)


def compare_transfers(settings: Settings, place: str, ours: list[Transfer], theirs: list[Transfer],
                      reference: str, limit: float) -> Iterator[Figure]:
    yield from compare(f"{settings.size} into {place}", [run.inward for run in ours],
                       [run.inward for run in theirs], "s", reference, limit)
    yield from compare(f"{settings.size} out of {place}", [run.outward for run in ours],
                       [run.outward for run in theirs], "s", reference, limit)
    yield Figure(f"Peak memory for both, with {place}", max(run.peak_mib for run in ours), "MiB",
                 MOST_MEMORY_MIB, group=GROUP)


def compare_execs(box: Any, place: str, reference: str,
                  run_reference: Callable[[], object]) -> Iterator[Figure]:
    box.must("true")
    ours, theirs = [], []
    for _ in range(EXECS):
        ours.append(1000 * timed(lambda: box.ctl("exec true"))[0])
        require(box.read("exit_code") == "0\n", "exec true failed")
        theirs.append(1000 * timed(run_reference)[0])
    yield from compare(f"`exec true` on {place}", ours, theirs, "ms", reference, 0.5)


def local(settings: Settings) -> Iterator[Figure]:
    with scratch() as folder:
        payload = make_payload(folder, settings.mib)
        ours = [in_new_sandbox("local", through_mount, payload) for _ in range(settings.repeat)]
    yield from compare_transfers(settings, "the local pool", ours, [], "", 0)


def docker(settings: Settings) -> Iterator[Figure]:
    with scratch() as folder:
        payload = make_payload(folder, settings.mib)
        ours, theirs = [], []
        for _ in range(settings.repeat):
            ours.append(in_new_sandbox("docker", through_mount, payload))
            theirs.append(in_new_sandbox("docker", through_docker_exec, payload))
    yield from compare_transfers(settings, "Docker", ours, theirs, "`docker exec -i … cat`", 2)
    with new_sandbox("docker") as box:
        container = box.info()["id"]
        yield from compare_execs(box, "Docker", "`docker exec`",
                                 lambda: box.backend.engine.run("exec", container, "true"))


def kubernetes(settings: Settings) -> Iterator[Figure]:
    with new_sandbox("kubernetes") as box:
        pod, container, _ = box.info()["id"].split(":")
        yield from compare_execs(
            box, "Kubernetes", "`kubectl exec`",
            lambda: box.backend.kubectl("exec", pod, f"--container={container}", "--", "true"))


# A cluster uses CPU even when idle, so it starts last.
STREAMS: dict[str, Callable[[Settings], Iterator[Figure]]] = {
    each.__name__: each for each in (local, docker, kubernetes)}
