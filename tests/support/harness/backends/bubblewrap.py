"""The local pool, isolated by bubblewrap."""

import os
import re
import signal
from pathlib import Path

from emulators.guest import signal_all

from . import Backend


class Bubblewrap(Backend):
    def pool_config(self):
        return {"adapter": "local", "isolation": "bubblewrap"}

    def root(self, sandbox):
        folder = re.sub(r"\.[0-9a-f]{12}$", "", sandbox.info()["id"])  # less a restore's generation
        [work] = sandbox.mount.state_dir.glob(f"local/*/{sandbox.pool.name}/{folder}/work")
        return work

    def close(self):
        """A sandbox's keeper outlives the mount. Its namespace ends with its first process."""
        def find():
            found = set()
            for pid in filter(str.isdigit, os.listdir("/proc")):
                try:
                    arguments = Path(f"/proc/{pid}/cmdline").read_bytes()
                except OSError:
                    continue
                if (arguments.partition(b"\0")[0].endswith(b"/bwrap")
                        and os.fsencode(f"\0--bind\0{self.directory.parent}/") in arguments):
                    found.add(int(pid))
            return found

        signal_all(find, signal.SIGKILL)


BACKEND = Bubblewrap
