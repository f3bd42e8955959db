"""The things that are measured. Each gives a cold mount, and the folder on its far side."""

import contextlib
import dataclasses
import getpass
import os
import subprocess
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from emulators.disk import public_directory, remove_tree
from harness import Mount, backends, wait_for

from .relay import relay
from .results import Run
from .workloads import Source, Workload, holds, require, shell

POLL_SECONDS = 0.005
SFTP_SERVER = "/usr/lib/openssh/sftp-server"


@dataclasses.dataclass
class Subject:
    far: Path
    run: Callable[[Workload, Source, float], bytes]  # the last argument is the cap
    requests: Callable[[], int | None] = lambda: None  # so far, once nothing is pending


def through(mount: Path) -> Callable[[Workload, Source, float], bytes]:
    return lambda workload, source, cap: shell(f"exec {workload.command}", mount, source.path, cap)


@contextlib.contextmanager
def scratch() -> Iterator[Path]:
    directory = public_directory("dfs-bench-")
    try:
        yield directory
    finally:
        remove_tree(directory)


@contextlib.contextmanager
def linked_backend(name: str, **options: object) -> Iterator[Any]:
    """A backend whose emulator, if it has one, is reached only through a relay."""
    with scratch() as directory, contextlib.ExitStack() as stack:
        backend = backends.load(name)(directory, **options)
        stack.callback(backend.close)
        if emulator := backend.emulator:
            emulator.url = f"http://127.0.0.1:{stack.enter_context(relay(emulator.port))}"
            if name == "gcp":
                emulator.key_file = emulator.write_credentials(emulator.service_account())
            elif name == "daytona":
                emulator.toolbox_url = f"{emulator.url}/toolbox"
        yield backend


@contextlib.contextmanager
def mounted(backend: Any, build: Path | None = None) -> Iterator[Any]:
    """Gives the backend's pool on a new mount."""
    with scratch() as directory:
        mount = Mount(directory, {backend.name: backend.pool_config()},
                      backends={backend.name: backend})
        mount.build = build
        for tracing in ("G_SLICE", "G_DEBUG"):
            mount.env.pop(tracing, None)
        try:
            yield mount.start().pool()
        finally:
            problems = mount.close()
        require(not problems, "; ".join(problems))


@contextlib.contextmanager
def new_sandbox(name: str, build: Path | None = None) -> Iterator[Any]:
    with linked_backend(name) as backend, mounted(backend, build) as pool:
        yield pool.create("box")


@contextlib.contextmanager
def ours(name: str) -> Iterator[Subject]:
    with new_sandbox(name) as sandbox:
        def requests() -> int:
            sandbox.sync()
            return sandbox.pool.traffic().requests

        yield Subject(sandbox.root, through(sandbox.files), requests)


def start_sshd(folder: Path) -> contextlib.AbstractContextManager[int]:
    """A server for each connection, which lets in only the key that is made here."""
    for key in ("host", "user"):
        subprocess.run(["ssh-keygen", "-qt", "ed25519", "-N", "", "-f", folder / key], check=True)
    (folder / "sshd_config").write_text(
        f"HostKey {folder}/host\nAuthorizedKeysFile {folder}/user.pub\nStrictModes no\n"
        "UsePAM no\nAuthenticationMethods publickey\nLogLevel QUIET\n"
        f"Subsystem sftp {SFTP_SERVER}\n")
    if os.geteuid() == 0:
        os.makedirs("/run/sshd", exist_ok=True)
    return relay("/usr/sbin/sshd", "-i", "-f", folder / "sshd_config")


def sshfs_command(folder: Path, port: int) -> list[str]:
    return ["sshfs", "-f", "-F", "/dev/null", "-p", str(port), "-o",
            f"IdentityFile={folder}/user,IdentitiesOnly=yes,BatchMode=yes,LogLevel=ERROR,"
            f"StrictHostKeyChecking=accept-new,UserKnownHostsFile={folder}/known",
            f"127.0.0.1:{folder}/far", f"{folder}/mnt"]


def rclone_command(folder: Path, port: int) -> list[str]:
    return ["rclone", "mount", "--config", "", "--cache-dir", f"{folder}/cache",
            "--vfs-cache-mode", "full", "--vfs-write-back", "100ms",
            "--transfers", "16", "--sftp-host", "127.0.0.1", "--sftp-port", str(port),
            "--sftp-user", getpass.getuser(), "--sftp-key-file", f"{folder}/user",
            "--sftp-disable-hashcheck", "--sftp-shell-type", "unix",
            f":sftp:{folder}/far", f"{folder}/mnt"]


@contextlib.contextmanager
def peer(name: str) -> Iterator[Subject]:
    with scratch() as folder, start_sshd(folder) as port:
        far, mount = folder / "far", folder / "mnt"
        far.mkdir()
        mount.mkdir()
        command = (sshfs_command if name == "sshfs" else rclone_command)(folder, port)
        with open(folder / "log", "ab") as log, subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stderr=log) as process:
            try:
                wait_for(lambda: f" {mount} " in Path("/proc/self/mounts").read_text()
                         or process.poll() is not None, 60, name)
                require(process.poll() is None, f"{name}: {(folder / 'log').read_text()}")
                yield Subject(far, through(mount))
            finally:
                process.kill()
                subprocess.run(["fusermount3", "-uzq", mount])


def await_result(far: Path, workload: Workload, wanted: dict[Path, bytes], deadline: float) -> None:
    """Returns as soon as the far side has every byte, and nothing that was to go."""
    def wait_until(condition: Callable[[], bool]) -> None:
        while not condition():
            if time.monotonic() > deadline:
                raise TimeoutError
            time.sleep(POLL_SECONDS)

    if not workload.after:
        wait_until(lambda: not (far / workload.before).exists())
    elif not workload.before:
        for path, data in wanted.items():
            wait_until(lambda: holds(far / path, data))


def measure(subject: Subject, workload: Workload, source: Source, cap: float) -> Run:
    source.put(workload.before, subject.far)
    wanted = source.files(workload.after)
    before = subject.requests()
    started = time.monotonic()
    try:
        output = subject.run(workload, source, cap)
        await_result(subject.far, workload, wanted, started + cap)
    except (subprocess.TimeoutExpired, TimeoutError):
        return Run(cap, capped=True)
    seconds = time.monotonic() - started
    after = subject.requests()

    source.check_output(workload, output)
    found = {path.relative_to(subject.far): path.read_bytes()
             for path in subject.far.rglob("*") if path.is_file()}
    require(found == wanted, "the far side holds the wrong files")
    return Run(seconds, None if before is None or after is None else after - before)
