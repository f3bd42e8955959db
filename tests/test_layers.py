"""No include points upward, and only the FUSE layer knows FUSE."""

import re
from pathlib import Path

SOURCE = Path(__file__).resolve().parent.parent / "src"
HEIGHT = {"base": 0, "provider": 1, "shell": 2, "cache": 3, "pool": 4, "fs": 5, "cli": 5}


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
