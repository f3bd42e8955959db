"""Each module here defines BACKEND, a subclass of Backend, and gives it the module's name."""

import importlib
import os
import pkgutil
import signal
import subprocess
from pathlib import Path

from emulators.guest import signal_all
from emulators.process import start_emulator
from emulators.variant import SYSTEM_PATH, Variant


def names():
    return sorted(module.name for module in pkgutil.iter_modules(__path__))


def names_without_server():
    return [name for name in names() if not load(name).real_server]


def load(name):
    return importlib.import_module(f"{__name__}.{name}").BACKEND


class Backend:
    """What one pool needs. As it stands, it suits sandboxes that are folders on this machine."""

    emulator = None
    real_server = False  # then its tests run only with --servers

    def __init__(self, directory, variant=Variant()):
        self.name = type(self).__module__.rpartition(".")[2]
        self.directory = Path(directory)  # its own; removed after the test
        self.variant = variant

    def pool_config(self):
        raise NotImplementedError

    def environment(self):
        """Variables for the daemon."""
        return {}

    def root(self, sandbox):
        """The folder on this machine that holds what files/ shows."""
        if not sandbox.info().get("root"):
            os.listdir(sandbox.files)
        return Path(sandbox.info()["root"])

    def owner(self, sandbox):
        """The user and group, on this machine, of the files that the sandbox makes."""
        if self.real_server:
            return (0, 0) if self.variant.as_root else (1000, 1000)
        info = sandbox.root.stat()
        return info.st_uid, info.st_gid

    def remote(self, sandbox, command):
        """Returns something with stdout and stderr, in bytes, and returncode."""
        return subprocess.run(["bash", "-c", command], cwd=sandbox.root, env={"PATH": SYSTEM_PATH},
                              stdin=subprocess.DEVNULL, capture_output=True, timeout=120)

    def lift_quota(self):
        """For tests that send many requests and are not about their rate."""

    def heal(self):
        """Ends every fault, so that the daemon can end quickly."""

    def close(self):
        """Runs after the mounts have ended. Returns what went wrong, if anything."""


class EmulatedBackend(Backend):
    """A subclass only has to name its emulator_class."""

    emulator_class = None

    def __init__(self, directory, variant=Variant(), **options):
        super().__init__(directory, variant)
        self.emulator = start_emulator(self.emulator_class, variant=variant, **options)

    def pool_config(self):
        return self.emulator.pool_config()

    def root(self, sandbox):
        return sandbox.guest.workspace

    def remote(self, sandbox, command):
        return sandbox.guest.run(command, env={"BASH_ENV": ""}, timeout=120)

    def heal(self):
        self.emulator.heal()

    def close(self):
        self.emulator.stop()
        return list(self.emulator.crashes)


def processes_in(directory):
    """Those whose $HOME or working directory is under it."""
    found = set()
    for pid in filter(str.isdigit, os.listdir("/proc")):
        try:
            if (os.readlink(f"/proc/{pid}/cwd").startswith(f"{directory}/")
                    or os.fsencode(f"HOME={directory}/")
                    in Path(f"/proc/{pid}/environ").read_bytes()):
                found.add(int(pid))
        except OSError:
            continue
    return found - {os.getpid()}


def end_processes_in(directory):
    """Unmounting ends no job, so this ends those of a test."""
    signal_all(lambda: processes_in(directory), signal.SIGKILL)
