"""A box: private namespaces and cgroups for a server, with no network but loopback."""

import contextlib
import json
import os
import select
import signal
import subprocess
import sys
import sysconfig
import time
from pathlib import Path

PROGRAMS = (Path(__file__).resolve().parents[3] / "build-servers").resolve()
PATH = ":".join([*(str(PROGRAMS / folder) for folder in ("kubernetes/bin", "usr/bin", "usr/sbin")),
                 "/usr/sbin", "/usr/bin", "/sbin", "/bin"])
LIBRARIES = str(PROGRAMS / "usr/lib" / sysconfig.get_config_var("MULTIARCH"))

_JOIN = 'for group in $0; do echo $$ >"$group/cgroup.procs" || exit; done; exec "$@"'


class ServerError(Exception):
    pass


class Box:
    """It ends, with all that runs in it, on close() or when the process `owner` does."""

    def __init__(self, name, owner=None):
        if os.geteuid() != 0:
            raise ServerError("the real servers need root")
        if not (PROGRAMS / "engines.list").exists():
            raise ServerError("the real servers are missing; scripts/test --all unpacks them")
        keeper = subprocess.run(
            [sys.executable, "-IS", Path(__file__).with_name("keeper.py"), "keep", name,
             str(owner or os.getpid()), PROGRAMS],
            env={"PATH": PATH}, cwd="/", stdin=subprocess.DEVNULL, capture_output=True, text=True)
        if not keeper.stdout:
            raise ServerError(f"cannot make a box for {name}: {keeper.stderr}")
        self._adopt(json.loads(keeper.stdout))

    @classmethod
    def from_record(cls, record):
        box = cls.__new__(cls)
        box._adopt(record)
        return box

    def _adopt(self, record):
        self._record = record
        self.name, self.pid = record["name"], record["pid"]
        self.directory = Path(record["directory"])
        self.network_prefix = ["nsenter", f"--net=/proc/{self.pid}/ns/net"]

    def record(self):
        """What another process needs for from_record()."""
        return self._record

    @property
    def prefix(self):
        """The arguments that run a program inside, in `directory`, which is also its $HOME."""
        return ["sh", "-c", _JOIN, " ".join(self._record["cgroups"]),
                "nsenter", "-t", str(self.pid), "-m", "-n", "-p", "-u", "-i", "-C",
                "env", "-i", "--default-signal", "-C", str(self.directory), f"PATH={PATH}",
                f"LD_LIBRARY_PATH={LIBRARIES}", f"HOME={self.directory}"]

    def run(self, *argv, input=None, check=True, timeout=300):
        stdin = {"stdin": subprocess.DEVNULL} if input is None else {"input": input}
        done = subprocess.run([*self.prefix, *map(str, argv)], capture_output=True, text=True,
                              errors="surrogateescape", timeout=timeout, **stdin)
        if check and done.returncode != 0:
            raise ServerError(f"{argv} ended with {done.returncode} in {self.name}:\n"
                              f"{done.stdout}{done.stderr}")
        return done

    def spawn(self, log_name, *argv):
        """Starts a server that writes to directory/LOG_NAME.log. Returns its pid inside."""
        log = self.directory / f"{log_name.removesuffix('.log')}.log"
        return int(self.run("setsid", "-f", "sh", "-c", 'echo $$; exec "$@" >>"$0" 2>&1', log,
                            *argv).stdout)

    def wait_until(self, check, what, seconds=60):
        """Returns the first true result. A check may also fail, as run() does, or on a socket."""
        deadline, error = time.monotonic() + seconds, ""
        while True:
            try:
                if result := check():
                    return result
            except (ServerError, OSError) as raised:
                error = raised
            if time.monotonic() > deadline:
                raise ServerError(f"waited {seconds} s for {what}. {error}\n{self.logs()}")
            time.sleep(0.1)

    def logs(self):
        return "".join(f"--- {path.name}\n{path.read_text(errors='replace')[-3000:]}\n"
                       for path in sorted(self.directory.glob("*.log")))

    def close(self):
        with contextlib.suppress(ProcessLookupError), contextlib.ExitStack() as stack:
            keeper = os.pidfd_open(self._record["keeper"])
            stack.callback(os.close, keeper)
            # The keeper removes the folder last. Without it, the pid may be another's by now.
            if self.directory.exists():
                signal.pidfd_send_signal(keeper, signal.SIGTERM)
                ended = select.poll()
                ended.register(keeper, select.POLLIN)
                if not ended.poll(120_000):
                    raise ServerError(f"the box in {self.directory} does not end")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()
