"""`errors` tells of a sandbox that has gone, once, unless this machine deleted it."""

import pytest

pytestmark = pytest.mark.backends("e2b")


def reported_gone(mount):
    """The names, after a new list."""
    mount.pool().ctl("refresh")
    lines = [line.split("\t") for line in mount.errors().splitlines()]
    return sorted(line[1].split("/")[1] for line in lines if "has gone" in line[3])


def test_a_sandbox_that_goes_under_a_mount_is_reported(make_mount, mount, pool, backend):
    elsewhere = make_mount(backend).pool()
    elsewhere.create("theirs")
    for name in "ours", "by-rmdir", "by-command":
        pool.create(name)
    pool.ctl("refresh")
    pool.sandbox("theirs").must("true")
    assert reported_gone(mount) == []

    pool.sandbox("by-rmdir").delete()
    mount.cli("rm", f"{backend.name}/by-command")
    elsewhere.ctl("refresh")
    for name in "ours", "theirs":
        elsewhere.sandbox(name).delete()
    assert reported_gone(mount) == ["ours", "theirs"] and pool.names() == []


def test_one_that_went_with_nothing_mounted_is_reported_once(make_mount, mount, pool, backend):
    for name in "reused", "listed", "unseen", "by-command":
        pool.create(name)
    assert mount.unmount() == 0
    elsewhere = make_mount(backend).pool()
    elsewhere.sandbox("reused").delete()
    mount.cli("create", f"{backend.name}/reused")
    elsewhere.sandbox("listed").delete()
    mount.cli("rm", f"{backend.name}/by-command")
    mount.cli("ls")
    elsewhere.sandbox("unseen").delete()

    mount.start()
    assert reported_gone(mount) == ["listed", "reused", "unseen"]
    mount.remount()
    assert reported_gone(mount) == [] and pool.names() == ["reused"]
