"""One mount with a pool on each kind of real server, and one on an emulated cloud."""

import os
import random

import pytest

from emulators.variant import Variant
from harness import make_source_tree, sh, tree

pytestmark = [pytest.mark.servers, pytest.mark.no_quota, pytest.mark.deadline(400)]

# Tools and users alternate, so that each copy is between unlike sides.
ROUTE = [("docker", Variant(as_root=True)), ("kubernetes", Variant(busybox=True)),
         ("ssh", Variant()), ("gcp", Variant())]
ODD_NAMES = [b"-rf", b" two  spaces ", b"line\nbreak", b"tab\tand\rreturn", b"'\"`$(x)`\\",
             b"*?[a]", b"%s%n", "é日本".encode(), b"\xff\xfe", b"...", b"n" * 255]


def make_varied_tree(top):
    make_source_tree(top, files=12, folders=8)
    for name in map(os.fsdecode, ODD_NAMES):
        (top / "odd" / name).mkdir(parents=True)
        (top / "odd" / name / name).write_bytes(os.fsencode(name))
        (top / "odd" / name / "link").symlink_to(name)
    (top / "binary").write_bytes(bytes(range(256)) + random.Random(1).randbytes(5_000_000))
    sh(r"""set -e; mkdir -p hollow shut private/in; touch empty shut/f; mkfifo pipe
        printf '\357\273\277saved\r\nwith no end' >text; truncate -s 1M zeros; echo true >run
        ln run lib0/same; ln -s lib0 folder; ln -s /no/such/file dangling; ln -s loop loop
        chmod 4751 run; chmod 400 text; chmod 666 empty; chmod 555 shut; chmod 700 private
        chmod 1777 hollow""", top)
    for number, name in enumerate(sorted(tree(top))):
        time = (1_000_000_000 + number * 86_400) * 10**9
        os.utime(top / name, ns=(time, time), follow_symlinks=False)
    return top


def facts_of(top):
    """Unlike tree(), it has the times of folders and symlinks too."""
    return {name: (*facts, os.lstat(top / name).st_mtime_ns) for name, facts in tree(top).items()}


def test_cp_carries_a_tree_from_a_container_through_a_pod_and_a_host_to_a_cloud(
        make_backend, make_mount, workdir):
    source = make_varied_tree(workdir / "source")
    expected = facts_of(source)
    mount = make_mount(*(make_backend(name, variant) for name, variant in ROUTE))
    sandboxes = [mount.pool(name).create() for name, _ in ROUTE]

    # It starts past the mount, so that the first copy has to read it from the container.
    sh(f"cp -a {source} {sandboxes[0].root}/tree")
    sandboxes[0].ctl("refresh")
    for here, there in zip(sandboxes, sandboxes[1:]):
        assert sh(f"cp -a {here.files}/tree {there.files}/").stderr == ""
        there.sync()
        assert facts_of(there.root / "tree") == expected, there.pool.name
        assert mount.errors() == ""
        # A new daemon has nothing cached, so the next copy reads what the server holds.
        mount.remount()

    assert facts_of(sandboxes[0].root / "tree") == expected
    assert sh(f"cp -a {sandboxes[-1].files}/tree {workdir}/back").stderr == ""
    # On this machine, a link that leads out of the sandbox is made to lead nowhere.
    mode, target, time = expected["dangling"]
    assert facts_of(workdir / "back") == {
        **expected, "dangling": (mode, f"/dev/null/sandbox:{target}", time)}
    assert mount.errors() == ""
