"""A real Podman, both as a service and with none."""

from . import LIBRARIES, PATH, PROGRAMS, registry
from .docker import Engine, write_program


class Podman(Engine):
    program = "podman"

    @property
    def serverless_binary(self):
        """Podman as most people run it: it works on the same containers, with no socket."""
        return self.box.directory / "serverless/podman"

    def configure(self):
        folder = self.box.directory
        # Podman clears the environment of its runtime, which needs the unpacked libraries.
        write_program(folder / "crun", f"LD_LIBRARY_PATH={LIBRARIES}", PROGRAMS / "usr/bin/crun")
        write_program(self.serverless_binary, *self.box.prefix, "podman")
        files = {
            "policy.json": '{"default": [{"type": "insecureAcceptAnything"}]}',
            "registries.conf": f"""
                unqualified-search-registries = []
                [[registry]]
                location = "{registry.ADDRESS}"
                insecure = true
            """,
            "storage.conf": f"""
                [storage]
                driver = "overlay"
                graphroot = "{folder}/data"
                runroot = "/run/containers/storage"
            """,
            "containers.conf": f"""
                [containers]
                netns = "host" # the box's, which has only loopback
                default_ulimits = ["nofile=4096:4096", "nproc=4096:4096"]
                [engine]
                cgroup_manager = "cgroupfs"
                events_logger = "file"
                lock_type = "file"
                runtime = "crun"
                conmon_path = ["{PROGRAMS}/usr/bin/conmon"]
                conmon_env_vars = ["PATH={PATH}", "LD_LIBRARY_PATH={LIBRARIES}"]
                [engine.runtimes]
                crun = ["{folder}/crun"]
                [network]
                network_backend = "cni"
                cni_plugin_dirs = ["{PROGRAMS}/usr/lib/cni"]
            """}
        self.box.run("mkdir", "-p", "/etc/containers")
        for name, text in files.items():
            self.box.run("tee", f"/etc/containers/{name}", input=text + "\n")

    def server_command(self):
        return ["podman", "system", "service", "--time=0", self.host]
