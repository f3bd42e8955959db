"""Pods in a real one-node cluster, with a namespace for each test."""

import os
import shlex
import uuid
from pathlib import Path

from emulators.variant import Variant
from servers import kubernetes

from . import Backend


class Kubernetes(Backend):
    real_server = True

    def __init__(self, directory, variant=Variant()):
        super().__init__(directory, variant)
        self.cluster = kubernetes.cluster()
        self.namespace = f"test-{uuid.uuid4().hex[:12]}"
        self.cluster.add_namespace(self.namespace)
        self.image = kubernetes.image_name(
            "busybox" if variant.busybox else "node" if variant.with_node else "gnu",
            variant.as_root)
        self.binary = self.directory / "kubectl"
        self.wrap_kubectl("")

    def wrap_kubectl(self, script):
        """From now on `script` runs first in each of the daemon's calls. It may call `real`."""
        program = shlex.join(self.cluster.program)
        draft = self.binary.with_suffix(".new")
        draft.write_text(f'#!/bin/sh\nreal() {{ {program} "$@"; }}\n{script}\n'
                         f'exec {program} "$@"\n')
        draft.chmod(0o755)
        draft.replace(self.binary)

    def pool_config(self):
        return {"adapter": "kubernetes", "trust": "private", "binary": self.binary,
                "image": self.image, "kubeconfig": self.cluster.kubeconfig(),
                "namespace": self.namespace}

    def kubectl(self, *words, **options):
        return self.cluster.kubectl(f"--namespace={self.namespace}", *words, **options)

    def pods(self):
        return self.cluster.get(f"/api/v1/namespaces/{self.namespace}/pods")["items"]

    def pod(self, sandbox):
        name = sandbox.info()["id"].split(":")[0]
        return self.cluster.get(f"/api/v1/namespaces/{self.namespace}/pods/{name}")

    def _inner_root(self, sandbox):
        if not sandbox.info().get("root"):
            os.listdir(sandbox.files)
        return Path(sandbox.info()["root"])

    def first_process(self, sandbox):
        """The container's process 1, as a folder of this machine's /proc."""
        container = sandbox.info()["id"].split(":")[1]
        [runtime_id] = [status["containerID"].partition("://")[2]
                        for status in self.pod(sandbox)["status"]["containerStatuses"]
                        if status["name"] == container]
        for process in Path("/proc").glob("[0-9]*"):
            try:
                if runtime_id in (process / "cgroup").read_text() and any(
                        line.startswith("NSpid:") and line.endswith("\t1")
                        for line in (process / "status").read_text().splitlines()):
                    return process
            except OSError:
                continue
        raise LookupError(f"{sandbox.name} has no process")

    def root(self, sandbox):
        root = self._inner_root(sandbox)
        if not root.is_relative_to("/differently"):
            return self.first_process(sandbox) / "root" / root.relative_to("/")
        uid = sandbox.info()["id"].split(":")[2]
        return (self.cluster.box.directory / "kubelet/pods" / uid
                / "volumes/kubernetes.io~empty-dir" / root.relative_to("/"))

    def remote(self, sandbox, command):
        pod, container, _ = sandbox.info()["id"].split(":")
        enter = ('HOME=${DIFFERENTLY_HOME:-$HOME}; '
                 'cd "$1" && exec "$(command -v bash || echo sh)" -c "$2"')
        return self.kubectl("exec", pod, f"--container={container}", "--", "sh", "-c", enter, "sh",
                            self._inner_root(sandbox), command, check=False)

    def heal(self):
        self.wrap_kubectl("")

    def close(self):
        self.cluster.delete_pods(self.namespace)


BACKEND = Kubernetes
