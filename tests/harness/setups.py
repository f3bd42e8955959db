"""Combinations of backend, write mode and kind of sandbox that whole files of tests run on."""

import itertools
import os

import pytest

from emulators.variant import Variant

from . import backends

# Every combination and the full lengths, where the default is a sample that CI has time for.
THOROUGH = os.environ.get("DFS_THOROUGH") == "1"
SEED = int(os.environ.get("DFS_SEED", 1))

VARIANTS = {
    "gnu": Variant(),
    "busybox": Variant(busybox=True),
    "no_archivers": Variant(missing=("gzip", "gunzip", "zcat", "tar")),
}
MAIN = list(itertools.product(["local", "gcp"], ["writeback", "sync"], VARIANTS))
if not THOROUGH:
    MAIN = [("local", "writeback", "gnu"), ("gcp", "writeback", "gnu"), ("gcp", "sync", "gnu"),
            ("gcp", "writeback", "busybox"), ("local", "sync", "no_archivers")]
OTHER_BACKENDS = [(name, mode, "gnu") for name in backends.names() if name not in ("local", "gcp")
                  for mode in ["writeback"] + ["sync"] * THOROUGH]


def run_on(setups):
    return pytest.mark.parametrize("backend_name,mode,variant", [
        pytest.param(name, mode, VARIANTS[variant], id=f"{name}-{mode}-{variant}")
        for name, mode, variant in setups])
