"""Real mounts for tests. doc/testing.md shows how to write a test on them."""

from .mount import BUILD_DIR, SOURCE_DIR, Mount, MountFailed, program
from .sandbox import Pool, Sandbox
from .tools import fails_with, make_source_tree, sh, tree, wait_for

__all__ = ["BUILD_DIR", "SOURCE_DIR", "Mount", "MountFailed", "Pool", "Sandbox", "fails_with",
           "make_source_tree", "program", "sh", "tree", "wait_for"]
