"""The e2b adapter on the E2B emulator."""

from emulators.e2b import E2b

from . import EmulatedBackend


class E2bBackend(EmulatedBackend):
    emulator_class = E2b


BACKEND = E2bBackend
