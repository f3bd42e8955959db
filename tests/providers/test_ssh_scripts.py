"""The ssh adapter's restore script, killed before each of its renames. It needs no sshd."""

import itertools
import os
import shutil
import subprocess
import uuid

import pytest

from harness import SOURCE_DIR

SCRIPTS = SOURCE_DIR / "src/provider/adapters/ssh"
# Kills the script as a crash of the host would, once the file "renames" has no line left.
CRASHING_MV = """mv() {
  [ -s "$dfs_directory/renames" ] || kill -KILL 0
  sed -i 1d "$dfs_directory/renames"; command mv "$@"
}
"""


class Host:
    def __init__(self, directory, shell):
        self.directory, self.shell = directory, shell
        self.library = "".join((SCRIPTS / name).read_text()
                               for name in ("common.sh", "enter.sh", "store.sh"))
        self.library += f"dfs_use_store {directory} pool\n"

    def attempt(self, call):
        return subprocess.run([*self.shell, "-c", self.library + call], text=True,
                              capture_output=True, start_new_session=True, timeout=60)

    def run(self, call):
        done = self.attempt(f"{call}\nexit 0")
        assert done.returncode == 0, done.stderr
        return done.stdout

    def only_sandbox(self):
        [line] = self.run("dfs_list sandboxes").splitlines()
        return "sandboxes/{}/{}".format(*line.split())

    def restore(self, entry, generation):
        return f"dfs_restore {entry} {generation} '2 1 0 -' snapshots/s/{'0' * 12}"


def serial():
    return uuid.uuid4().hex[:12]


@pytest.fixture
def host(request, workdir):
    if request.param == "busybox" and not shutil.which("busybox"):
        pytest.skip("busybox is not installed")
    made = Host(workdir, ["sh"] if request.param == "sh" else ["busybox", "sh"])
    made.run(f"dfs_make sandboxes a.b {serial()} '1 1 0 -' ''")
    entry = made.only_sandbox()
    made.run(f"dfs_enter {entry}; echo saved | tee w >~/h")
    made.run(f"dfs_make snapshots s {'0' * 12} '1 1 0 a.b' {entry}")
    return made


@pytest.mark.parametrize(
    "host, next_call", [("sh", "list"), ("busybox", "enter"), ("sh", "repeat")], indirect=["host"])
def test_a_killed_restore_leaves_one_whole_sandbox(host, next_call):
    paths = host.run(f"dfs_enter {host.only_sandbox()}; pwd -P; echo ~")
    outcomes = []
    for renames in itertools.count():
        old, generation = host.only_sandbox(), serial()
        change = f"dfs_enter {old}; echo new | tee w >~/h; echo ready; exec cat"
        with subprocess.Popen([*host.shell, "-c", host.library + change], stdin=subprocess.PIPE,
                              stdout=subprocess.PIPE) as job:
            assert job.stdout.readline() == b"ready\n"
            (host.directory / "renames").write_text("\n" * renames)
            killed = host.attempt(CRASHING_MV + host.restore(old, generation)).returncode < 0
            if next_call == "repeat":
                host.run(host.restore(old, generation))
            elif next_call == "enter":
                refused = "refusal gone" in host.attempt(f"dfs_enter {old}").stderr
                assert refused == (renames > 0)
            now = host.only_sandbox()
        assert now == old or now.endswith(f".{generation}")
        assert job.returncode == (0 if now == old else -9)
        assert host.run(f"dfs_enter {now}; pwd -P; echo ~; cat w ~/h") == paths + 2 * (
            "new\n" if now == old else "saved\n")
        assert len(os.listdir(host.directory / "pool/sandboxes/a.b")) == 1
        outcomes.append(now != old)
        if not killed:
            break
    assert outcomes == [next_call == "repeat", True, True, True, True]


@pytest.mark.parametrize("host", ["sh", "busybox"], indirect=True)
def test_a_restore_keeps_the_own_variables(host):
    file, entry = "~/.differently~env", host.only_sandbox()
    host.run(f"dfs_enter {entry}; echo theirs >{file}")
    host.run(f"dfs_remove snapshots/s/{'0' * 12}")
    host.run(f"dfs_make snapshots s {'0' * 12} '1 1 0 a.b' {entry}")
    for change, expected in (f"echo own >{file}", "own\n"), (f"rm {file}", ""):
        host.run(f"dfs_enter {entry}; {change}")
        host.run(host.restore(entry, serial()))
        entry = host.only_sandbox()
        assert host.run(f"dfs_enter {entry}; cat {file}") == expected


@pytest.mark.parametrize("host", ["busybox"], indirect=True)
def test_a_restore_that_cannot_be_finished_can_be_deleted(host):
    old, generation = host.only_sandbox(), serial()
    (host.directory / "renames").write_text("\n\n")
    host.attempt(CRASHING_MV + host.restore(old, generation))
    (host.directory / "pool" / old / "home").mkdir(parents=True)  # as by an unmarked process
    new = f"{old}.{generation}"
    assert "refusal failed" in host.attempt(f"dfs_enter {new}").stderr
    host.run(f"dfs_remove {old}")
    assert f".{generation} " in host.run("dfs_list sandboxes")
    host.run(f"dfs_remove {new}")
    assert os.listdir(host.directory / "pool/sandboxes") == []
