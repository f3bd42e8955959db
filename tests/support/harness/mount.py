"""One daemon on one mount point, with a configuration and a home of its own."""

import contextlib
import json
import os
import re
import shutil
import signal
import subprocess
import time
from pathlib import Path

from emulators.variant import SYSTEM_PATH

from .sandbox import Pool
from .tools import wait_for

SOURCE_DIR = Path(__file__).resolve().parents[3]
BUILD_DIR = Path(os.environ.get("DFS_BUILD_DIR", SOURCE_DIR / "build")).resolve()

ALARM = re.compile(r"(?:ERROR|WARNING|FATAL): \w+Sanitizer|runtime error:|-CRITICAL|-ERROR \*\*"
                   r"|GLib[\w-]*-WARNING|assertion .*failed")
# Port 9 of loopback: nothing that a test starts may look for a real metadata server.
NO_METADATA = "127.0.0.1:9"


def program(name):
    path = BUILD_DIR / name
    assert path.exists(), f"{path} is not built; run scripts/test, or set DFS_BUILD_DIR"
    return str(path)


def config_text(pools, installation="test"):
    sections = {"differently": {"installation": installation}}
    sections.update((f"pool {name}", keys) for name, keys in pools.items())
    return "\n".join(f"[{title}]\n" + "".join(f"{key}={value}\n" for key, value in keys.items()
                                              if value is not None)
                     for title, keys in sections.items())


class MountFailed(Exception):
    """The daemon ended instead of mounting. The text is what it printed."""

    def __init__(self, returncode, output):
        super().__init__(output)
        self.returncode = returncode


class Mount:
    """`pools` maps a name to its keys. `config` replaces the file's text, and False omits it."""

    def __init__(self, directory, pools=None, options=(), env=None, installation="test",
                 config=None, backends=None, state_dir=None):
        self.directory = Path(directory)
        self.path = self.directory / "mnt"
        self.home = self.directory / "home"
        self.config_file = self.home / ".config/differently/pools.conf"
        self.state_dir = Path(state_dir or self.home / ".local/state/differently")
        self.options = list(options) + [f"state_dir={state_dir}"] * bool(state_dir)
        self.backends = dict(backends or {})  # by pool name
        self.process = None
        self.wrapper = []  # a command that the daemon runs under
        self._log = self.directory / "daemon.log"
        self._problems = []
        for folder in (self.path, self.config_file.parent, self.directory / "tmp",
                       self.directory / "run"):
            folder.mkdir(parents=True, exist_ok=True)
        self._log.touch()
        self.env = {**self._clean_environment(), **(env or {})}
        if config is not False:
            text = config_text(pools or {}, installation) if config is None else config
            self.config_file.write_bytes(text if isinstance(text, bytes) else text.encode())

    def _clean_environment(self):
        reports = f"log_path={self.directory}/sanitizer"
        return {
            "PATH": f"{BUILD_DIR}:{SYSTEM_PATH}", "LANG": "C.UTF-8", "HOME": str(self.home),
            "XDG_CONFIG_HOME": f"{self.home}/.config", "XDG_CACHE_HOME": f"{self.home}/.cache",
            "XDG_STATE_HOME": f"{self.home}/.local/state", "TMPDIR": f"{self.directory}/tmp",
            "XDG_RUNTIME_DIR": f"{self.directory}/run",
            "GCE_METADATA_HOST": NO_METADATA, "GCE_METADATA_IP": NO_METADATA,
            "G_DEBUG": "fatal-criticals", "G_SLICE": "always-malloc",
            "ASAN_OPTIONS": f"{reports}:quarantine_size_mb=32",
            "UBSAN_OPTIONS": f"{reports}:print_stacktrace=1",
            "TSAN_OPTIONS": f"{reports}:suppressions={Path(__file__).with_name('tsan.supp')}",
        }

    # The daemon's life.

    def start(self):
        """Returns once the mount is usable. Raises MountFailed."""
        options = ["-o", ",".join(self.options)] if self.options else []
        logged = len(self.log())
        with open(self._log, "ab") as log:
            self.process = subprocess.Popen(
                [*self.wrapper, program("differentlyfs"), "-f", *options, self.path],
                env=self.env, cwd=self.directory, stdin=subprocess.DEVNULL, stdout=log, stderr=log,
                start_new_session=True)
        wait_for(lambda: self.mounted or self.process.poll() is not None, 90, "the mount")
        if self.process.poll() is not None:
            raise MountFailed(self._reap(), self.log()[logged:])
        return self

    @property
    def pid(self):
        return self.process.pid

    @property
    def mounted(self):
        escaped = re.sub(r"[ \t\n\\]", lambda match: f"\\{ord(match[0]):03o}", str(self.path))
        return os.fsencode(f" {escaped} ") in Path("/proc/self/mountinfo").read_bytes()

    def detach(self):
        """Unmounts, lazily, and does not wait for the daemon."""
        if self.mounted:
            subprocess.run(["fusermount3", "-uz", self.path], stderr=subprocess.DEVNULL)

    def wait(self, timeout=90):
        """Waits for the daemon to end, and returns its exit code."""
        try:
            self.process.wait(timeout)
        except subprocess.TimeoutExpired:
            self.abort(f"the daemon did not end within {timeout} s")
            self.process.wait()
        return self._reap()

    def _reap(self):
        code = self.process.returncode
        if code < 0 and code != -signal.SIGKILL:
            self._problems.append(f"the daemon died of {signal.Signals(-code).name}")
        self.process = None
        self.detach()
        return code

    def unmount(self, timeout=90):
        """Every file on the mount must be closed. Returns the daemon's exit code."""
        self.detach()
        return self.wait(timeout)

    def terminate(self, timeout=90):
        self.process.terminate()
        return self.wait(timeout)

    def kill(self):
        """kill -9"""
        self.process.kill()
        self.wait()

    def remount(self):
        if self.process:
            self.unmount()
        return self.start()

    def reload(self, pools):
        """Gives it these pools with SIGHUP. Returns whether it took them."""
        logged = len(self.log())
        self.config_file.write_text(config_text(pools))
        self.process.send_signal(signal.SIGHUP)
        verdict = re.compile("(Reloaded the|Keeping the old) configuration")
        found = wait_for(lambda: verdict.search(self.log(), logged), 90, "the reload")
        return found[1] == "Reloaded the"

    def abort(self, reason):
        """Fails the test, and frees whatever is stuck on the mount. Safe from any thread."""
        process = self.process
        if process is None or process.poll() is not None:
            return
        if shutil.which("gdb"):
            with contextlib.suppress(subprocess.TimeoutExpired):
                reason += "\n" + subprocess.run(
                    ["gdb", "-nx", "-batch", "-p", str(process.pid), "-ex", "thread apply all bt"],
                    capture_output=True, text=True, errors="replace", timeout=20).stdout[-20000:]
        self._problems.append(reason)
        process.kill()

    def close(self):
        """Ends the daemon whatever its state, and returns what went wrong in its life."""
        if self.process:
            if self.process.poll() is not None:
                self._problems.append(f"the daemon ended by itself: {self.process.returncode}")
            self.terminate()
        self.detach()
        self._problems += [report.read_text(errors="replace")
                           for report in self.directory.glob("sanitizer.*")]
        self._problems += [line for line in self.log().splitlines() if ALARM.search(line)]
        return self._problems

    # What it shows.

    def pool(self, name=None):
        """With no name, the pool of the first backend, or else "local"."""
        name = name or next(iter(self.backends), "local")
        return Pool(self, name, self.backends.get(name))

    def stats(self):
        return json.loads((self.path / "stats").read_text())

    def errors(self):
        return (self.path / "errors").read_text(errors="replace")

    def log(self):
        return self._log.read_text(errors="replace")

    def cli(self, *args, check=True, timeout=120, **options):
        """Runs `differently` as this mount's user. Returns a CompletedProcess of text."""
        options = {"text": True, "env": self.env, **options}
        if "input" not in options:
            options.setdefault("stdin", subprocess.DEVNULL)
        done = subprocess.run([program("differently"), *map(str, args)], capture_output=True,
                              timeout=timeout, **options)
        assert not check or done.returncode == 0, f"{args}: {done.returncode}\n{done.stderr}"
        return done

    # What it costs.

    def memory_mib(self, field="VmRSS"):
        """VmHWM is the peak."""
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(re.search(rf"{field}:\s*(\d+)", status)[1]) / 1024

    def descriptors(self):
        return len(os.listdir(f"/proc/{self.pid}/fd"))

    def wakeups(self, seconds):
        """How often the daemon's threads ran in the next `seconds`."""
        def switches():
            counts = {}
            for task in Path(f"/proc/{self.pid}/task").iterdir():
                with contextlib.suppress(OSError):
                    found = re.findall(r"ctxt_switches:\s*(\d+)", (task / "status").read_text())
                    counts[task.name] = sum(map(int, found))
            return counts

        before = switches()
        time.sleep(seconds)
        return sum(count - before.get(task, 0) for task, count in switches().items())
