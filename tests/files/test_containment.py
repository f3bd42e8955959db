"""A sandbox reaches nothing on this machine, and nobody else reaches the sandbox."""

import errno
import os
import subprocess
from pathlib import Path

import pytest

from emulators import launcher
from emulators.guest import Guest
from harness import fails_with, sh

PREFIX = "/dev/null/sandbox:"


@pytest.fixture
def private(workdir):
    (workdir / "private").write_text("the host's own")
    return workdir / "private"


@pytest.mark.both_modes
def test_links_that_leave_files_never_resolve(sandbox, private):
    root = sandbox.root
    outside = [str(private), "../../ctl", "../.././ctl", "x/../../../ctl", "up/..", "./../../ctl",
               f"{root}/../home", f"{root}-sibling/f", f"{root}/d/up/../ctl", "/"]
    inside = {"../f": "../f", "x/y": "x/y", "..": "..", ".": ".", f"{root}/f": "../f",
              "..name": "..name"}
    targets = [*outside, *inside]
    sandbox.must("mkdir d; echo inside >f; ln -s .. d/up;" + ";".join(
        f"ln -s '{target}' d/{number}" for number, target in enumerate(targets)))
    for number, target in enumerate(targets):
        link = sandbox.files / "d" / str(number)
        shown = os.readlink(link)
        assert shown == inside.get(target, PREFIX + target)
        assert link.lstat().st_size == len(shown)
        if target in outside:
            with fails_with(errno.ENOTDIR):
                link.write_text("exec touch ran\n")
    assert private.read_text() == "the host's own"
    assert (sandbox.files / "d" / str(targets.index(f"{root}/f"))).read_text() == "inside\n"


def test_a_link_is_judged_where_it_is_now(sandbox):
    sandbox.sh("mkdir -p a/b; ln -s ../../ctl a/b/link; readlink a/b/link; mv a/b b")
    assert os.readlink(sandbox.files / "b/link") == PREFIX + "../../ctl"
    sandbox.sh("mv b a/b")
    assert os.readlink(sandbox.files / "a/b/link") == "../../ctl"
    sandbox.must("mv a/b b")
    assert os.readlink(sandbox.files / "b/link") == PREFIX + "../../ctl"


@pytest.mark.parametrize("through_mount", [True, False])
def test_a_hard_link_to_a_symlink_is_judged_at_each_name(sandbox, through_mount):
    script = "mkdir d; ln -s ../ctl d/link; ln -P d/link shallow"
    (sandbox.sh if through_mount else sandbox.must)(script)
    for _ in range(2):
        os.readlink(sandbox.files / "d/link")
        assert os.readlink(sandbox.files / "shallow") == PREFIX + "../ctl"


@pytest.mark.both_modes
def test_a_copy_between_sandboxes_keeps_outside_links(sandbox):
    other = sandbox.pool.create("other")
    sandbox.must("mkdir venv; ln -s /usr/bin/python3 venv/python; ln -s python venv/python3")
    sandbox.sh(f"ls -l venv && cp -a venv {other.files}/cp && rsync -a venv/ {other.files}/rsync")
    assert other.must("readlink cp/python rsync/python rsync/python3") == (
        "/usr/bin/python3\n/usr/bin/python3\npython\n")


@pytest.mark.options("symlinks=raw")
def test_raw_symlinks(sandbox, private):
    sandbox.must(f"ln -s {private} link")
    assert (sandbox.files / "link").read_text() == "the host's own"


@pytest.mark.both_modes
def test_values_stay_data(pool):
    value = "'\"; touch ran; $(touch ran) `touch ran` \\ %s\nEOF\n"
    assert pool.ask({"op": "create", "name": "box", "env": {"KEPT": value}})["ok"]
    sandbox = pool.sandbox("box")
    (sandbox.files / value).mkdir()
    (sandbox.files / value / "link").symlink_to(value)
    assert sandbox.must('printf %s "$KEPT$GIVEN"; cat; readlink link', env={"GIVEN": value},
                        stdin=value, cwd=value) == value * 4 + "\n"
    assert sorted(sandbox.remote_tree()) == [value, f"{value}/link"]


def test_set_id_bits_and_devices_have_no_effect(mount):
    [line] = [line for line in Path("/proc/self/mountinfo").read_text().splitlines()
              if f" {mount.path} " in line]
    assert {"nosuid", "nodev"} <= set(line.split()[5].split(","))
    assert "allow_other" not in line


def test_another_user_gets_nowhere(sandbox, rig):
    mount = sandbox.mount
    sandbox.sh("echo private >f; echo 'must cat f' >../ctl")
    assert mount.state_dir.stat().st_mode & 0o077 == 0
    if launcher.UID == os.geteuid():
        return  # Only root can be someone else. The test above shows that the kernel checks.
    stranger = Guest()
    rig.cleanups.append(stranger.destroy)
    for command in [f"ls {mount.path}", f"cat {sandbox.files}/f", f"cat {sandbox.path}/stdout",
                    f"echo 'exec touch ran' >{sandbox.path}/ctl", f"ls {mount.state_dir}"]:
        assert b"Permission denied" in stranger.run(command).stderr, command


@pytest.mark.backends("emulated")
def test_no_key_reaches_a_log_the_tree_or_a_sandbox(make_mount, make_backend, backend, emulator):
    variables = {"E2B_API_KEY": "key-from-the-environment", "DAYTONA_API_KEY": "and-another-key"}
    mount = make_mount(backend, make_backend("local"), env=variables, options=["debug"])
    shown = []
    for nth, fault in enumerate(("502", "429"), 2):
        emulator.faults.add(fault, "exec", nth=nth)
    for pool in (mount.pool(), mount.pool("local")):
        sandbox = pool.create()
        sandbox.sh("echo x >f")
        sandbox.ask("exec true")
        sandbox.ask("snapshot saved")
        shown += [sandbox.must("env; cat /proc/$$/cmdline /proc/$PPID/cmdline"),
                  sh("cat .info .snapshots/* box/{info,status,errors,stdout}", pool.path).stdout]
    shown += [mount.errors(), str(mount.stats()), mount.log(), *emulator.commands,
              subprocess.check_output(["ps", "-o", "args", "-s", str(mount.pid)], text=True)]
    stored = [mount.state_dir, emulator.find_guest("box").base]
    shown += [path.read_text(errors="replace") for top in stored for path in top.rglob("*")
              if path.is_file()]
    assert len(mount.log()) > 0
    for secret in [*emulator.secrets(), *variables.values()]:
        assert not [text for text in shown if secret in str(text)]
