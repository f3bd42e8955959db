"""Real OpenSSH hosts. Each has its own sshd, keys, processes and root file system."""

import contextlib
import itertools
import os
import shlex
import signal
import subprocess
from pathlib import Path

from . import shared
from .images import root_archive

FIRST_PORT = 2200
# sshd wants a chroot below folders that only root may write to.
CHROOT = "/run/host"
ACCOUNTS = """root:*:0:0::/root:{shell}
user:*:1000:1000::/home/user:{shell}
sshd:*:100:65534::/run/sshd:/bin/false
"""
# Where the file has no line for root, systemd's NSS module reports a locked account.
SHADOW = "root:*:::::::\nuser:*:::::::\n"
START = f"""mount --bind "$0/root" {CHROOT} && mount --rbind /dev {CHROOT}/dev &&
mount -t tmpfs tmpfs {CHROOT}/dev/shm && mount -t proc proc {CHROOT}/proc &&
mount --bind "$0/passwd" /etc/passwd && mount --bind "$0/shadow" /etc/shadow &&
exec tini-static -- "$(command -v sshd)" -D -f "$0/sshd_config" -E "$0/sshd.log"
"""


def _prepare(box):
    box.run("mkdir", "-m", "755", "/run/sshd", CHROOT)
    for kind in ("busybox", "gnu", "node"):
        (box.directory / kind).mkdir()
        box.run("tar", "-xpf", root_archive(kind), "--numeric-owner", "-C", kind)


def make_key(path, passphrase=""):
    """Returns the public key."""
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", passphrase, "-C", "", "-f", path],
                   stdin=subprocess.DEVNULL, check=True)
    return Path(f"{path}.pub").read_text()


def _lines(settings):
    return "".join(f"{name} {value}\n" for name, value in settings.items() if value is not None)


class Host:
    """All hosts share one loopback network, which `client`, an ssh, enters."""

    def __init__(self, kind="gnu", user="user", shell="/bin/sh", **settings):
        self.box, self.user = shared("ssh", _prepare), user
        self.port = next(port for port in itertools.count(FIRST_PORT) if self._claim(port))
        self.directory = self.box.directory / str(self.port)
        self.root = self.directory / "root"
        self.home = "/root" if user == "root" else f"/home/{user}"
        self.key, self.known_hosts = self.directory / "key", self.directory / "known_hosts"
        self.client = self.directory / "ssh"

        subprocess.run(["cp", "-al", self.box.directory / kind, self.root], check=True)
        make_key(self.key)
        self.known_hosts.write_text(
            f"[127.0.0.1]:{self.port} {make_key(self.directory / 'host_key')}")
        (self.directory / "passwd").write_text(ACCOUNTS.format(shell=shell))
        (self.directory / "shadow").write_text(SHADOW)
        (self.directory / "sshd_config").write_text(_lines({
            "ListenAddress": f"127.0.0.1:{self.port}", "HostKey": self.directory / "host_key",
            "AuthorizedKeysFile": f"{self.key}.pub", "ChrootDirectory": CHROOT, "PidFile": "none",
            "StrictModes": "no", "UsePAM": "no", "PasswordAuthentication": "no",
            "KbdInteractiveAuthentication": "no", **settings}))
        self.client.write_text(f'#!/bin/sh\nexec {shlex.join(self.box.network_prefix)} ssh "$@"\n')
        self.client.chmod(0o755)

        unshare = self.box.spawn(f"{self.port}", "unshare", "--pid", "--mount", "--fork",
                                 "--kill-child", "sh", "-c", START, self.directory)
        self.box.wait_until(lambda: "Server listening" in self.log(), "sshd", 60)
        self._namespace = self.box.run("readlink", f"/proc/{unshare}/ns/pid_for_children").stdout
        self._init, self._listener = (
            next(pid for pid, name in self.processes().items() if name == wanted)
            for wanted in ("tini-static", "sshd"))
        # While this is open, no later namespace gets the number by which processes() knows ours.
        self._held = os.open(f"/proc/{self._init}/ns/pid", os.O_RDONLY)

    def _claim(self, port):
        with contextlib.suppress(FileExistsError):
            (self.box.directory / str(port)).mkdir()
            return True

    def client_config(self, alias, **settings):
        """A block of ssh_config that takes nothing from this machine. None omits a setting."""
        return f"Host {alias}\n" + _lines({
            "HostName": "127.0.0.1", "Port": self.port, "User": self.user,
            "IdentityFile": self.key, "IdentityAgent": "none", "KexAlgorithms": "curve25519-sha256",
            "UserKnownHostsFile": self.known_hosts, "GlobalKnownHostsFile": "/dev/null",
            **settings})

    def path(self, inside):
        """Where this machine keeps a path of the host's."""
        return self.root / str(inside).lstrip("/")

    def run(self, command, cwd=None):
        """Runs a command as the user, with no ssh. Returns a CompletedProcess of bytes."""
        number = 0 if self.user == "root" else 1000
        shell = "bash" if self.path("/usr/bin/bash").exists() else "sh"
        return subprocess.run(
            ["nsenter", "-t", str(self._init), "-m", "-p", "-n", "chroot",
             f"--userspec={number}:{number}", f"--groups={number}", CHROOT, "/bin/sh", "-c",
             f'cd "$0" && PATH=/usr/bin exec {shell} -c "$1"', cwd or self.home, command],
            env={"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "HOME": self.home},
            stdin=subprocess.DEVNULL, capture_output=True, timeout=120)

    def log(self):
        return (self.directory / "sshd.log").read_text(errors="replace")

    def logins(self):
        return self.log().count("Accepted publickey")

    def processes(self):
        """Maps the id that each has on this machine to its name."""
        found = {}
        for pid in filter(str.isdigit, os.listdir("/proc")):
            with contextlib.suppress(OSError):
                if (os.readlink(f"/proc/{pid}/ns/pid") == self._namespace.strip()
                        and Path(f"/proc/{pid}/cmdline").read_bytes()):
                    found[int(pid)] = Path(f"/proc/{pid}/comm").read_text().strip()
        return found

    def connections(self):
        """The processes of sshd's that serve any."""
        return [pid for pid, name in self.processes().items()
                if name.startswith("sshd") and pid != self._listener]

    def signal_connections(self, number=signal.SIGKILL):
        for pid in self.connections():
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, number)

    def stop(self):
        """Ends every process, as a power cut would."""
        if self._init in self.processes():
            os.kill(self._init, signal.SIGKILL)
        self.box.wait_until(lambda: not self.processes(), "the host to end", 60)

    def close(self):
        self.stop()
        os.close(self._held)
        subprocess.run(["rm", "-rf", "--one-file-system", self.root], check=True)
