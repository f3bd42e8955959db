"""The gcp-sandboxes adapter on the Agent Platform emulator."""

from emulators.gcp import AgentPlatform

from . import EmulatedBackend


class Gcp(EmulatedBackend):
    emulator_class = AgentPlatform


BACKEND = Gcp
