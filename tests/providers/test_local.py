"""What is particular to the local pool, with and without bubblewrap."""

import errno
import json
import os
import re
import socket
import subprocess
import uuid
from pathlib import Path

import pytest

from harness import MountFailed, fails_with, wait_for

both = pytest.mark.backends("local", "bubblewrap")
isolated = pytest.mark.backends("bubblewrap")


def folder_of(sandbox):
    [folder] = sandbox.mount.state_dir.glob(f"local/*/*/{sandbox.info()['id']}")
    return folder


class Daemon:
    """A job that sheds its session, its variables and its descriptors."""

    def __init__(self, sandbox):
        self.arguments = ["sleep", f"600.{uuid.uuid4().int % 10**12}"]
        sandbox.must(f"setsid -f env -i {' '.join(self.arguments)} <&- >&- 2>&-")
        self.pid = wait_for(self._find)

    def _find(self):
        found = subprocess.run(["pgrep", "-xf", " ".join(self.arguments)], capture_output=True)
        return found.stdout.decode().strip()

    def state(self):
        try:
            state = Path(f"/proc/{self.pid}/stat").read_text().rpartition(")")[2].split()[0]
        except OSError:
            return "gone"
        return {"Z": "gone", "T": "stopped"}.get(state, "running")


@both
def test_pause_and_delete_reach_every_process_and_no_other(mount, pool):
    box, other = pool.create("box"), pool.create("other")
    mine, theirs = Daemon(box), Daemon(other)
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, cwd=box.root) as visitor:
        box.ctl("pause")
        wait_for(lambda: mine.state() == "stopped")
        mount.remount()
        assert (box.status(), mine.state(), theirs.state()) == ("paused", "stopped", "running")
        box.ctl("resume")
        assert mine.state() == "running"
        box.ctl("pause")
        box.delete()
        wait_for(lambda: mine.state() == "gone")
        assert theirs.state() == "running" and visitor.poll() is None


@both
def test_commands_inherit_nothing(make_mount, backend):
    mount = make_mount(backend, env={"E2B_API_KEY": "hush"}, keys={"env.MINE": "it's $1"})
    box = mount.pool().create()
    assert "hush" not in box.must("env")
    assert box.must('echo "$MINE"') == "it's $1\n"
    assert "fuse" not in box.must("ls -l /proc/$$/fd")
    assert box.must("echo $HOME").strip() != str(mount.home)


@both
def test_delete_opens_up_directories_and_follows_no_link(sandbox, workdir):
    (workdir / "keep").write_text("kept")
    workdir.chmod(0o555)
    folder = folder_of(sandbox)
    sandbox.must(f"mkdir -p a/b/c && ln -s {workdir} a/b/out && ln -s {workdir} ~/out"
                 " && chmod 0 a/b/c && chmod 500 a/b a")
    sandbox.delete()
    wait_for(lambda: not list(folder.parent.glob("**/box-*")))
    assert (workdir / "keep").read_text() == "kept" and workdir.stat().st_mode & 0o777 == 0o555


@both
def test_a_delete_frees_the_name_whatever_runs_meanwhile(pool):
    for _ in range(5):
        box = pool.create("box")
        folder = folder_of(box)
        box.must("for i in 1 2; do while :; do mkdir -p ~/a; done >/dev/null 2>&1 & done")
        box.delete()
        assert not folder.exists()
    for _ in range(30):
        box.path.mkdir()
        with subprocess.Popen(["ls", box.files], stderr=subprocess.DEVNULL):
            box.delete()
    pool.ctl("refresh")
    assert pool.names() == []


@pytest.mark.backends("local")
def test_a_folder_that_comes_back_after_an_interrupted_delete_is_no_sandbox(mount, pool, sandbox):
    folder = folder_of(sandbox)
    mount.unmount()
    folder.rename(folder.parent / ".limbo" / folder.name)
    (folder / "tmp").mkdir(parents=True)
    mount.start()
    assert pool.names() == []
    pool.create("box").delete()
    assert not list(folder.parent.glob("**/box-*"))


@both
def test_copies_carry_work_and_home_but_not_tmp(pool, sandbox):
    sandbox.must("echo w >w && ln w link && echo h >~/h && echo t >$TMPDIR/t")
    sandbox.ctl("snapshot saved")
    sandbox.ctl("fork twin")
    sandbox.delete()
    for copy in (pool.sandbox("twin"), pool.create("later", "from=saved")):
        assert copy.must("cat w ~/h; stat -c %h link; test ! -e $TMPDIR/t") == "w\nh\n2\n"


@both
def test_working_dir_is_never_deleted_or_overwritten(make_mount, backend, workdir):
    pool = make_mount(backend, keys={"workingDir": workdir}).pool()
    box = pool.create()
    box.must("echo old >file")
    box.ctl("snapshot saved")
    box.must("echo new >file")
    assert pool.create("copy", "from=saved").must("cat file") == "old\n"
    box.delete()
    assert (workdir / "file").read_text() == "new\n"


@pytest.mark.backends("local")
def test_newer_record_is_left_alone_and_a_damaged_one_can_go(mount, pool):
    newer, damaged = pool.create("newer"), pool.create("damaged")
    record = folder_of(newer) / "record.json"
    record.write_text(json.dumps({**json.loads(record.read_text()), "version": 3}))
    (folder_of(damaged) / "record.json").write_text("{")
    mount.remount()
    assert (newer.status(), damaged.status()) == ("error", "error")
    with fails_with(errno.ENOTSUP):
        newer.delete()
    damaged.delete()
    assert record.exists() and pool.names() == ["newer"] and "newer release" in mount.errors()


@pytest.mark.backends("local")
@pytest.mark.parametrize("keys, message", [
    ({"isolation": "docker"}, "key isolation.*none or bubblewrap"),
    ({"allowEgress": "false"}, "key allowEgress.*isolation=bubblewrap"),
    ({"workingDir": "/no/such/app"}, "/no/such/app is not a folder"),
    ({"workingDirr": "/"}, "unknown key.*'workingDir'"),
])
def test_bad_keys_stop_the_mount(make_mount, backend, keys, message):
    with pytest.raises(MountFailed, match=re.compile(message, re.DOTALL)):
        make_mount(backend, keys=keys)


@isolated
def test_the_host_is_read_only_or_out_of_sight(mount, sandbox):
    for path in (mount.home, mount.state_dir, mount.path, mount.config_file, Path.home()):
        assert sandbox.exec(f"test -e {path}")["exit_code"] == 1, path
    for path in ("/", "/usr", "/etc", "/run/differently"):
        assert sandbox.exec(f"test -w {path}")["exit_code"] == 1, path
    assert "differentlyfs" not in sandbox.must("cat /proc/mounts /proc/[0-9]*/comm; true").split()
    assert sandbox.must("grep CapEff /proc/self/status").split()[1] == "0" * 16


@isolated
def test_private_folders_inside_the_working_dir_are_covered(make_mount, backend, rig):
    mount = make_mount(backend, keys={"workingDir": rig.directory})
    box = mount.pool().create()
    inside = mount.directory.relative_to(rig.directory)
    assert box.must(f"cd {inside} && find mnt home") == "mnt\nhome\n"


@isolated
def test_commands_share_tmp_and_processes_across_a_remount(mount, pool, sandbox):
    sandbox.must("sleep 600 & echo $! >/tmp/pid")
    mount.remount()
    assert sandbox.must("cat /proc/$(cat /tmp/pid)/comm") == "sleep\n"
    assert pool.create("other").exec("test -e /tmp/pid")["exit_code"] == 1


@isolated
def test_network_follows_allow_egress(make_mount, backend):
    mount = make_mount(backend, keys={"allowEgress": "true"})
    box = mount.pool().create()
    with socket.create_server(("127.0.0.1", 0)) as server:
        connect = f"true </dev/tcp/127.0.0.1/{server.getsockname()[1]}"
        box.must(connect)
        mount.config_file.write_text(mount.config_file.read_text().replace("allowEgress=true", ""))
        mount.remount()
        assert box.exec(connect)["exit_code"] == 1
    assert "allowEgress changed" in box.errors()


@isolated
def test_never_falls_back_to_no_isolation(make_mount, backend, workdir):
    (workdir / "bwrap").write_text("#!/bin/sh\necho 'bwrap: No permissions' >&2; exit 1\n")
    (workdir / "bwrap").chmod(0o755)
    env = {"PATH": f"{workdir}:{os.defpath}"}
    with pytest.raises(MountFailed, match="No permissions"):
        make_mount(backend, env=env)

    mount = make_mount(backend)
    box = mount.pool().create()
    backend.close()
    mount.env.update(env)
    mount.options.append("nocheck")
    mount.remount()
    assert "No permissions" in json.dumps(box.pool.info())
    assert "No permissions" in box.pool.ask("create other")["message"]
    assert "No permissions" in box.ask("exec touch ran")["message"]
    assert not (box.root / "ran").exists()
