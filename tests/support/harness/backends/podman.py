"""The docker adapter on a real Podman, through its service."""

from servers.podman import Podman

from .docker import DockerBackend


class PodmanBackend(DockerBackend):
    engine_class = Podman


BACKEND = PodmanBackend
