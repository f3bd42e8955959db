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
from emulators.variant import Variant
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
def unmounted(backend: Any) -> Iterator[Any]:
    """Gives a mount that is not started, which is a user who has the backend's pool."""
    with scratch() as directory:
        mount = Mount(directory, {backend.name: backend.pool_config()},
                      backends={backend.name: backend})
        for tracing in ("G_SLICE", "G_DEBUG"):
            mount.env.pop(tracing, None)
        try:
            yield mount
        finally:
            problems = mount.close()
        require(not problems, "; ".join(problems))


@contextlib.contextmanager
def mounted(backend: Any) -> Iterator[Any]:
    """Gives the backend's pool on a new mount."""
    with unmounted(backend) as mount:
        yield mount.start().pool()


@contextlib.contextmanager
def new_sandbox(name: str) -> Iterator[Any]:
    with linked_backend(name) as backend, mounted(backend) as pool:
        yield pool.create("box")


@contextlib.contextmanager
def ours(name: str) -> Iterator[Subject]:
    with new_sandbox(name) as sandbox:
        def requests() -> int:
            sandbox.sync()
            return sandbox.pool.traffic().requests

        yield Subject(sandbox.root, through(sandbox.files), requests)


@dataclasses.dataclass
class Host:
    """An OpenSSH server behind a relay, which the tests' harness can use as a backend."""

    folder: Path
    port: int
    name = "ssh"
    emulator = None

    @property
    def far(self) -> Path:
        return self.folder / "far"

    @property
    def config(self) -> Path:
        """Of a client, which knows the host as `far`."""
        return self.folder / "ssh_config"

    def pool_config(self) -> dict[str, object]:
        return {"adapter": "ssh", "trust": "private", "host": "far", "sshConfig": self.config,
                "directory": self.far}

    def root(self, sandbox: Any) -> Path:
        return next(self.far.glob(f"*/*/sandboxes/{sandbox.name}/*/work"))


@contextlib.contextmanager
def ssh_host(zstd: bool = True) -> Iterator[Host]:
    """A server for each connection, which lets in only the key that is made here."""
    with scratch() as folder:
        for key in ("host", "user"):
            subprocess.run(["ssh-keygen", "-qt", "ed25519", "-N", "", "-f", folder / key],
                           check=True)
        # With the user's own $HOME, each login would run the shell's start-up files.
        path = Variant(broken=() if zstd else ("zstd",)).environment()["PATH"]
        (folder / "sshd_config").write_text(
            f"HostKey {folder}/host\nAuthorizedKeysFile {folder}/user.pub\nStrictModes no\n"
            f"UsePAM no\nAuthenticationMethods publickey\nLogLevel QUIET\n"
            f"SetEnv HOME={folder} PATH={path}\nSubsystem sftp {SFTP_SERVER}\n")
        if os.geteuid() == 0:
            os.makedirs("/run/sshd", exist_ok=True)
        with relay("/usr/sbin/sshd", "-i", "-f", folder / "sshd_config") as port:
            host = Host(folder, port)
            host.far.mkdir()
            (folder / "known").write_text(f"[127.0.0.1]:{port} {(folder / 'host.pub').read_text()}")
            host.config.write_text(
                f"Host far\nHostName 127.0.0.1\nPort {port}\nIdentityFile {folder}/user\n"
                f"IdentitiesOnly yes\nBatchMode yes\nUserKnownHostsFile {folder}/known\n")
            yield host


@contextlib.contextmanager
def new_ssh_sandbox(zstd: bool = True) -> Iterator[Any]:
    with ssh_host(zstd) as host, mounted(host) as pool:
        yield pool.create("box")


def sshfs_command(host: Host) -> list[str]:
    return ["sshfs", "-f", "-F", str(host.config), f"far:{host.far}", f"{host.folder}/mnt"]


def rclone_command(host: Host) -> list[str]:
    folder, port = host.folder, host.port
    return ["rclone", "mount", "--config", "", "--cache-dir", f"{folder}/cache",
            "--vfs-cache-mode", "full", "--vfs-write-back", "100ms",
            "--transfers", "16", "--sftp-host", "127.0.0.1", "--sftp-port", str(port),
            "--sftp-user", getpass.getuser(), "--sftp-key-file", f"{folder}/user",
            "--sftp-disable-hashcheck", "--sftp-shell-type", "unix",
            f":sftp:{folder}/far", f"{folder}/mnt"]


@contextlib.contextmanager
def foreign_mount(command: list[str], folder: Path) -> Iterator[None]:
    """`command` stays in the foreground, and mounts on `mnt` in the folder."""
    mount, name = folder / "mnt", command[0]
    mount.mkdir()
    with open(folder / "log", "ab") as log, subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stderr=log) as process:
        try:
            wait_for(lambda: f" {mount} " in Path("/proc/self/mounts").read_text()
                     or process.poll() is not None, 60, name)
            require(process.poll() is None, f"{name}: {(folder / 'log').read_text()}")
            yield
        finally:
            process.kill()
            subprocess.run(["fusermount3", "-uzq", mount])


@contextlib.contextmanager
def peer(name: str) -> Iterator[Subject]:
    make_command = sshfs_command if name == "sshfs" else rclone_command
    with ssh_host() as host, foreign_mount(make_command(host), host.folder):
        yield Subject(host.far, through(host.folder / "mnt"))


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
