"""The gcp-sandboxes adapter on the Agent Platform emulator."""

from emulators.gcp import AgentPlatform

from . import EmulatedBackend


class Gcp(EmulatedBackend):
    emulator_class = AgentPlatform

    def lift_quota(self):
        self.emulator.limits.executes = 0

    def pool_config(self):
        lifted = {} if self.emulator.limits.executes else {"requestsPerMinute": 100000}
        return {**super().pool_config(), **lifted}


BACKEND = Gcp
