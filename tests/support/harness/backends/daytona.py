"""The daytona adapter on the Daytona emulator."""

from emulators.daytona import Daytona

from . import EmulatedBackend


class DaytonaBackend(EmulatedBackend):
    emulator_class = Daytona

    def __init__(self, *arguments, list_lag=0, **options):
        """The list lags only where a test asks, so that no other test depends on its own speed."""
        super().__init__(*arguments, list_lag=list_lag, **options)


BACKEND = DaytonaBackend
