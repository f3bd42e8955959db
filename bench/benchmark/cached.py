"""Reading what is cached, against bindfs: a FUSE file system with only a local disk behind it."""

import contextlib
import statistics
import subprocess
from collections.abc import Iterator
from pathlib import Path

from . import trees
from .results import Figure
from .subjects import foreign_mount, new_sandbox, scratch
from .workloads import give_to_guest, require, shell, timed

COMMANDS = {"`grep -r`": "grep -rc function . | sort", "`find`": "find . -size +8k -type f | sort",
            "`git status`": "git -c safe.directory='*' status --short"}
ROUNDS = 9


@contextlib.contextmanager
def bound(folder: Path) -> Iterator[Path]:
    with scratch() as place, foreign_mount(["bindfs", "-f", str(folder), f"{place}/mnt"], place):
        yield place / "mnt"


def measure() -> Iterator[Figure]:
    with scratch() as folder, new_sandbox("gcp") as box:
        trees.make_wide(folder / "tree")
        shell(trees.COMMIT + " && git -c gc.autoDetach=false gc -q", folder / "tree")
        subprocess.run(["cp", "-a", folder / "tree", box.root], check=True)
        give_to_guest(box.root)
        with bound(folder) as theirs:
            places = box.files / "tree", theirs / "tree"
            for title, command in COMMANDS.items():
                wanted = shell(command, folder / "tree")
                times: list[list[float]] = [[], []]
                for _ in range(2 + ROUNDS):
                    for place, seen in zip(places, times):
                        seconds, output = timed(lambda: shell(command, place))
                        require(output == wanted, f"{title} prints something else in {place}")
                        seen.append(seconds)
                ours, reference = (statistics.median(seen[2:]) for seen in times)
                yield Figure(title, ours, "s", 1, group="The wide tree, all cached", subject="gcp",
                             reference=reference, reference_name="bindfs")
