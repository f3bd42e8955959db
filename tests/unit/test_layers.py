"""No include points upward, no parts of a folder form a circle, and only fs/ knows FUSE."""

import collections
import graphlib
import re
import subprocess
from pathlib import Path

import pytest

from harness import BUILD_DIR

SOURCE = Path(__file__).resolve().parents[2] / "src"
HEIGHT = {"base": 0, "provider": 1, "gate": 2, "shell": 3, "job": 4, "cache": 5, "network": 6,
          "pool": 7, "ctl": 8, "fs": 9, "cli": 9}


def includes():
    found = [(path.relative_to(SOURCE), name) for path in SOURCE.glob("*/**/*.[ch]")
             for name in re.findall(r'^#include [<"](.*)[>"]', path.read_text(), re.M)]
    assert len(found) > 100
    return found


def test_no_include_points_upward():
    def allowed(layer, other):
        return other == layer or HEIGHT.get(other, -1) < HEIGHT[layer]

    assert [(path, name) for path, name in includes()
            if not allowed(path.parts[0], name.split("/")[0])] == []


def test_only_one_layer_includes_fuse():
    assert {path.parts[0] for path, name in includes() if name.startswith("fuse")} == {"fs"}


def object_of(source):
    """Automake puts a program's name before some."""
    folder = BUILD_DIR / "src" / source.parent
    objects = [*folder.glob(f"{source.stem}.o"), *folder.glob(f"differently*-{source.stem}.o")]
    assert objects, f"{source} is not built"
    return str(objects[0])


def symbols(*options):
    """Each source with each name in its object file."""
    sources = [path.relative_to(SOURCE) for path in SOURCE.glob("*/**/*.c")]
    by_object = {object_of(source): source for source in sources}
    listing = subprocess.check_output(
        ["nm", "--portability", "--print-file-name", *options, *by_object], text=True)
    rows = (line.rpartition(": ") for line in listing.splitlines())
    return [(by_object[path], facts.split()[0]) for path, _, facts in rows]


def uses():
    """Each pair of sources of which the first uses a symbol of the second."""
    homes = {name: source for source, name in symbols("--defined-only", "--extern-only")}
    return {(source, homes[name]) for source, name in symbols("--undefined-only") if name in homes}


def circles(pairs):
    """One circle for each folder whose parts, its files and subfolders, form any."""
    folders = collections.defaultdict(graphlib.TopologicalSorter)
    for user, used in pairs:
        depth = next(i for i, (a, b) in enumerate(zip(user.parts, used.parts)) if a != b)
        folders["/".join(user.parts[:depth])].add(user.parts[depth], used.parts[depth])
    found = {}
    for folder, graph in folders.items():
        try:
            graph.prepare()
        except graphlib.CycleError as error:
            found[folder] = error.args[1]
    return found


@pytest.mark.unsanitized
def test_the_parts_of_a_folder_form_no_circle():
    pairs = uses()
    assert circles(pairs) == {}
    upward = (Path("cache/tree/node.c"), Path("cache/writeback/queue.c"))
    assert list(circles(pairs | {upward})) == ["cache"]


def test_no_adapter_includes_from_another():
    found = {(path.parts[2], name.split("/")[2]) for path, name in includes()
             if path.parts[:2] == ("provider", "adapters")
             and name.startswith("provider/adapters/")}
    assert len(found) >= 8
    assert {(user, used) for user, used in found if user != used} == set()


def test_one_file_calls_the_lifecycle_functions_of_adapters():
    """Below provider/, an adapter may build one of its functions from its others."""
    header = (SOURCE / "provider/provider.h").read_text()
    members = {"create", "destroy", "pause", "resume", "set_ttl", "snapshot", "fork", "restore"}
    assert all(f"(*{member}) (" in header for member in members)
    use = re.compile(rf"adapter\s*(?:->|\.)\s*({'|'.join(members)})\b(?!\s*[!=]= NULL)")
    found = collections.defaultdict(set)
    for path in SOURCE.glob("**/*.[ch]"):
        for member in use.findall(path.read_text()):
            if path.relative_to(SOURCE).parts[0] != "provider":
                found[str(path.relative_to(SOURCE))].add(member)
    assert found == {"pool/operations/operation.c": members}
