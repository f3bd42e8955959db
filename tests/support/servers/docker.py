"""A real dockerd, which also has gVisor as a runtime."""

import json
import os
import shlex
import subprocess

from . import LIBRARIES, PROGRAMS, ServerError, shared
from .images import root_archive


class Engine:
    """A container engine in a box. Its client runs outside, and knows only this socket."""

    program = None

    def __init__(self, box):
        self.box = box
        self.socket = box.directory / "api.sock"
        self.host = f"unix://{self.socket}"
        self.binary = box.directory / "client" / self.program

    @classmethod
    def shared(cls):
        """One for each worker, so that a test has it to itself and can empty it afterwards."""
        worker = os.environ.get("PYTEST_XDIST_WORKER", "main")
        return cls(shared(f"{cls.program}-{worker}", lambda box: cls(box).set_up()))

    def set_up(self):
        write_program(self.binary, f"LD_LIBRARY_PATH={LIBRARIES}",
                      PROGRAMS / "usr/bin" / self.program)
        self.configure()
        self.start()
        return self

    def configure(self):
        raise NotImplementedError

    def server_command(self):
        raise NotImplementedError

    def start(self):
        pid = self.box.spawn(self.program, *self.server_command())
        (self.box.directory / "server.pid").write_text(str(pid))
        self.box.wait_until(lambda: self.run("ps") is not None, f"{self.program} to answer")

    def stop(self, signal):
        pid = (self.box.directory / "server.pid").read_text()
        self.box.run("sh", "-c", f"kill -{signal} {pid}")
        self.box.wait_until(lambda: not os.path.exists(f"/proc/{self.box.pid}/root/proc/{pid}"),
                            f"{self.program} to end")

    def attempt(self, *words):
        """Returns a CompletedProcess of bytes."""
        env = {"DOCKER_HOST": self.host, "CONTAINER_HOST": self.host, "PATH": "/usr/bin:/bin",
               "HOME": self.binary.parent, "XDG_RUNTIME_DIR": self.binary.parent}
        return subprocess.run([self.binary, *words], env=env, stdin=subprocess.DEVNULL,
                              capture_output=True, timeout=120)

    def run(self, *words):
        done = self.attempt(*words)
        if done.returncode != 0:
            raise ServerError(f"{self.program} {words}: {os.fsdecode(done.stderr)}")
        return os.fsdecode(done.stdout).strip()

    def inspect(self, container):
        return json.loads(self.run("container", "inspect", container))[0]

    def containers(self):
        return self.run("ps", "--all", "--quiet", "--no-trunc").split()

    def image(self, kind, *changes, name=None):
        """The name of an image of a kind in images.py, with these lines of a Dockerfile."""
        image = f"localhost/test/{name or kind}:1"
        imported = self.box.directory / f"{name or kind}.imported"
        if not imported.exists():
            self.run("import", *(f"--change={line}" for line in ("ENV PATH=/usr/bin", *changes)),
                     root_archive(kind), image)
            imported.touch()
        return image

    def own_images(self):
        """The names of those that the adapter made."""
        names = self.run("images", "--format={{.Repository}}:{{.Tag}}").split()
        return sorted(name for name in set(names) if not name.startswith("localhost/test/"))

    def empty(self):
        if containers := self.containers():
            self.attempt("rm", "--force", "--volumes", *containers)
            self.box.wait_until(lambda: not self.containers(), "the containers to go")
        if images := [name for name in self.own_images() if "<none>" not in name]:
            self.run("rmi", *images)
            self.run("image", "prune", "--force")


def write_program(path, *argv):
    """A script that runs `argv` with its own arguments. Variables may come first."""
    path.parent.mkdir(exist_ok=True)
    path.write_text(f'#!/bin/sh\nexec env {shlex.join(map(str, argv))} "$@"\n')
    path.chmod(0o755)


class Docker(Engine):
    program = "docker"

    def configure(self):
        def gvisor(*options):
            return {"path": f"{PROGRAMS}/usr/bin/runsc",
                    "runtimeArgs": ["--network=none", *options]}

        (self.box.directory / "daemon.json").write_text(json.dumps({"runtimes": {
            "runsc": gvisor(),
            "runsc-shared": gvisor("--file-access=shared"),  # sees what a test changes from outside
            "runsc-overlay": gvisor("--overlay"),  # keeps changes to itself, as newer releases do
        }}))

    def server_command(self):
        folder = self.box.directory
        return ["dockerd", f"--config-file={folder}/daemon.json", f"--host={self.host}",
                f"--data-root={folder}/data", "--exec-root=/run/docker", "--group=root",
                "--bridge=none", "--iptables=false", "--ip-forward=false", "--ip-masq=false",
                "--oom-score-adjust=0"]
