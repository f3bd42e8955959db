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
    "gnu_root": Variant(as_root=True),
    "busybox_root": Variant(busybox=True, as_root=True),
    "node": Variant(with_node=True),
    "no_python": Variant(missing=("python3",)),
    "no_archivers": Variant(missing=("gzip", "gunzip", "zcat", "tar")),
}
MAIN = list(itertools.product(["local", "gcp"], ["writeback", "sync"],
                              ["gnu", "busybox", "no_archivers"]))
if not THOROUGH:
    MAIN = [("local", "writeback", "gnu"), ("gcp", "writeback", "gnu"), ("gcp", "sync", "gnu"),
            ("gcp", "writeback", "busybox"), ("local", "sync", "no_archivers")]
OTHER_BACKENDS = [(name, mode, "gnu") for name in backends.names_without_server()
                  if name not in ("local", "gcp") for mode in ["writeback"] + ["sync"] * THOROUGH]
# Each adapter meets BusyBox and GNU, root and another user.
SERVERS = [("docker", "writeback", "busybox_root"), ("docker", "writeback", "gnu"),
           ("podman", "writeback", "gnu_root"),
           ("kubernetes", "writeback", "busybox"), ("kubernetes", "writeback", "gnu_root"),
           ("ssh", "writeback", "busybox_root"), ("ssh", "writeback", "gnu")]
if THOROUGH:
    SERVERS = list(itertools.product(["docker", "podman", "kubernetes", "ssh"],
                                     ["writeback", "sync"],
                                     ["gnu", "gnu_root", "busybox", "busybox_root"]))
GVISOR = [("gvisor", "writeback", "busybox_root")]


def sample(default, rest):
    """Parameters, of which `rest` run only with DFS_THOROUGH=1."""
    return [*default, *rest] if THOROUGH else list(default)


def one_setup_of_each_server(turn):
    """For tests that are long or many. Successive turns go through all of SERVERS."""
    groups = [list(group) for _, group in itertools.groupby(SERVERS, lambda setup: setup[0])]
    return SERVERS if THOROUGH else [group[turn % len(group)] for group in groups]


def run_on(setups):
    return pytest.mark.parametrize("backend_name,mode,variant", [
        pytest.param(name, mode, VARIANTS[variant], id=f"{name}-{mode}-{variant}")
        for name, mode, variant in setups if name in backends.names()])
