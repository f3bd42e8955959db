"""Work on a real project: through the mount, and with rsync and no mount, over the same link."""

import contextlib
import dataclasses
import shlex
import statistics
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from harness import tree

from . import trees
from .results import Figure
from .subjects import new_sandbox, new_ssh_sandbox, ssh_host
from .workloads import give_to_guest, require, shell, timed

SYNC = "echo sync >../ctl"
SHAPES: dict[str, Callable[[Path], None]] = {
    "wide": trees.make_wide, "deep": trees.make_deep, "large": trees.make_large}
SANDBOXES: dict[str, Callable[[], contextlib.AbstractContextManager[Any]]] = {
    "gcp": lambda: new_sandbox("gcp"), "ssh": new_ssh_sandbox,
    "ssh-gzip": lambda: new_ssh_sandbox(zstd=False)}


@dataclasses.dataclass(frozen=True)
class Task:
    """$SOURCE has `original/tree`, `edited/tree` and an empty `out`."""

    title: str
    shapes: tuple[str, ...]
    command: str  # runs in the mount
    rsync: str  # the arguments of the reference, in which $FAR is the far side
    starts_full: bool
    result: tuple[str, str]  # a tree, and the one in $SOURCE that it must equal
    most_times_rsync: dict[str, float]
    most_requests: int  # on Agent Platform


TREES = ("wide", "deep")
UPDATE = f'rsync -a "$SOURCE/edited/tree" . && {SYNC}', '"$SOURCE/edited/tree" "$FAR"'
TASKS = {
    "cp-in": Task("`cp -a` in", TREES, f'cp -a "$SOURCE/original/tree" . && {SYNC}',
                  '"$SOURCE/original/tree" "$FAR"', False, ("far", "original"),
                  {"gcp": 1.75, "ssh": 1.25}, 190),
    "cp-out": Task("`cp -a` out", TREES, 'cp -a tree "$SOURCE/out"', '"$FAR/tree" "$SOURCE/out"',
                   True, ("out", "original"), {"gcp": 1.4, "ssh": 1}, 50),
    "du": Task("`du -s`", TREES, "du -s --apparent-size tree", '--list-only "$FAR/tree"', True,
               ("far", "original"), {"gcp": 1.5, "ssh": 1}, 5),
    "again": Task("`rsync -a` again, five files edited", TREES, *UPDATE, True, ("far", "edited"),
                  {"gcp": 2, "ssh": 1.5}, 10),
    "delta": Task("`rsync -a` with a line inserted", ("large",), *UPDATE, True, ("far", "edited"),
                  {"gcp": 4, "ssh": 3}, 20),
    "within": Task("`cp` within the sandbox", ("large",), f"cp tree/large copy && {SYNC}", "", True,
                   ("far", "original"), {}, 4),
}
MOST_KIB_WITHIN = 100


@dataclasses.dataclass
class Outcome:
    seconds: float
    requests: int = 0
    kib: float = 0


def make_source(folder: Path, shape: str) -> Path:
    source = folder / shape
    if not source.exists():
        for name in ("original", "edited"):
            (source / name).mkdir(parents=True)
        SHAPES[shape](source / "original/tree")
        trees.make_edited(source / "original/tree", source / "edited/tree")
    return source


@contextlib.contextmanager
def checked(task: Task, source: Path, far: Path) -> Iterator[None]:
    """Sets both sides up, and afterwards compares them."""
    shell("rm -rf out && mkdir out", source)
    if task.starts_full:
        shell('cp -a "$SOURCE/original/tree" .', far, source)
        give_to_guest(far)
    shell("sync -f .", far)
    yield
    made, wanted = task.result
    place = far if made == "far" else source / made
    require(tree(place / "tree") == tree(source / wanted / "tree"), "the trees differ")


def through_mount(task: Task, source: Path, subject: str) -> Outcome:
    with SANDBOXES[subject]() as box, checked(task, source, box.root):
        with box.counting() as used:
            seconds, output = timed(lambda: shell(task.command, box.files, source))
        if output:
            require(output == shell(task.command, box.root), "the output is wrong")
        if not task.rsync:
            shell("cmp tree/large copy", box.root)
        return Outcome(seconds, used.requests, (used.sent + used.received) / 1024)


def with_rsync(task: Task, source: Path) -> Outcome:
    with ssh_host() as host, checked(task, source, host.far):
        ssh = shlex.quote(f"ssh -F {host.config}")
        command = f"FAR=far:{host.far} && rsync -az -e {ssh} {task.rsync}"
        return Outcome(timed(lambda: shell(command, source, source))[0])


def measure(task: Task, folder: Path, repeat: int) -> Iterator[Figure]:
    for shape in task.shapes:
        source = make_source(folder, shape)
        group = ("32 MiB of text" if shape == "large"
                 else f"The {shape} tree: {trees.describe(source / 'original/tree')}")
        ours: dict[str, list[Outcome]] = {subject: [] for subject in SANDBOXES}
        theirs = []
        for _ in range(repeat):
            theirs.append(with_rsync(task, source).seconds if task.rsync else 0)
            for subject, runs in ours.items():
                runs.append(through_mount(task, source, subject))
        for subject, runs in ours.items():
            run = sorted(runs, key=lambda each: each.seconds)[repeat // 2]
            require(task.rsync or run.kib < MOST_KIB_WITHIN, f"{run.kib:.0f} KiB travelled")
            limit = task.most_times_rsync.get(subject.partition("-")[0])
            figure = Figure(task.title, run.seconds, "s", limit, group=group, subject=subject,
                            reference=statistics.median(theirs), reference_name="rsync")
            if subject == "gcp":
                figure.requests, figure.most_requests = run.requests, task.most_requests
            yield figure
