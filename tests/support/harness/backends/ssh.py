"""The ssh adapter on a real sshd of its own."""

from emulators.variant import Variant
from servers.sshd import Host

from . import Backend


class Ssh(Backend):
    real_server = True

    def __init__(self, directory, variant=Variant(), **options):
        super().__init__(directory, variant)
        self.host = Host("busybox" if variant.busybox else "node" if variant.with_node else "gnu",
                         "root" if variant.as_root else "user", **options)
        for name in variant.missing:
            self.host.path(f"/usr/bin/{name}").unlink(missing_ok=True)
        self.config = self.directory / "ssh_config"
        self.configure()

    def configure(self, more="", **settings):
        """Writes the user's ssh_config. `more` is other hosts' blocks."""
        self.config.write_text(self.host.client_config("there", **settings) + more)

    def pool_config(self):
        return {"adapter": "ssh", "trust": "private", "host": "there", "sshConfig": self.config,
                "binary": self.host.client}

    def root(self, sandbox):
        return self.host.path(super().root(sandbox))

    def remote(self, sandbox, command):
        return self.host.run(command, f"/{sandbox.root.relative_to(self.host.root)}")

    def close(self):
        self.host.close()


BACKEND = Ssh
