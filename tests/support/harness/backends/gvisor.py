"""The docker adapter on a real dockerd, with gVisor as the runtime."""

from .docker import DockerBackend


class Gvisor(DockerBackend):
    def is_busybox(self):
        """Debian's gVisor refuses the statx of GNU stat and ls."""
        return True

    def pool_config(self):
        return {**super().pool_config(), "runtime": "runsc-shared"}


BACKEND = Gvisor
