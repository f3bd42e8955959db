"""The local pool, with no isolation."""

from emulators.variant import Variant

from . import Backend


class Local(Backend):
    def pool_config(self):
        variables = self.variant.environment() if self.variant != Variant() else {}
        return {"adapter": "local", **{f"env.{name}": value for name, value in variables.items()}}


BACKEND = Local
