"""Wherever the machine runs out of threads, the result is an error: no abort, hang or loss."""

import errno
import itertools
import subprocess
from pathlib import Path

import pytest

from harness.mount import MountFailed

# A sanitizer's library must be the first that is loaded.
pytestmark = [pytest.mark.unsanitized, pytest.mark.options("retry_timeout=3")]


class Shortage:
    """A process with `env` gets `granted` threads, and no more until end()."""

    def __init__(self, library, granted):
        self._refusals = library.with_name("refusals")
        self._refusals.write_text("")
        self.env = {"LD_PRELOAD": str(library), "THREADS_GRANTED": str(granted),
                    "THREADS_REFUSED": str(self._refusals)}

    @property
    def felt(self):
        return self._refusals.stat().st_size > 0

    def end(self):
        self._refusals.unlink()


@pytest.fixture
def shortages(workdir):
    """Each comes one thread later than the last."""
    library = workdir / "refuse-threads.so"
    subprocess.run(["cc", "-shared", "-fPIC", "-o", library,
                    Path(__file__).parents[1] / "support/harness/refuse-threads.c", "-ldl"],
                   check=True)
    return (Shortage(library, granted) for granted in itertools.count())


def serves(mount):
    """Starts the daemon. If that ends instead, it must have said why."""
    logged = len(mount.log())
    try:
        mount.start().stats()
        return True
    except MountFailed:
        pass
    except OSError:
        assert mount.wait() == 1
    assert "thread" in mount.log()[logged:] and "nocheck" not in mount.log()[logged:]
    return False


@pytest.mark.deadline(400)
def test_the_daemon(make_mount, backend, shortages):
    mount = make_mount(backend)
    box = mount.pool().create()
    for number, shortage in enumerate(shortages):
        assert mount.unmount() == 0
        mount.env.update(shortage.env)
        if not serves(mount):
            shortage.end()
            mount.start().stats()  # its first worker must not meet the next shortage
            continue

        written = False
        try:
            (box.files / "f").write_text(str(number))
            written = True
            box.ctl(f"must grep -x {number} f")
        except OSError as error:
            assert error.errno == errno.EDQUOT
        felt = shortage.felt
        shortage.end()
        box.sync()
        assert not written or box.must("cat f") == str(number)
        if not felt:
            break
    assert number > 3


@pytest.mark.parametrize("words", [["ls"], ["check"], ["run", "--pool", "POOL", "--", "cat"]],
                         ids=lambda words: words[0])
def test_a_command(make_mount, backend, shortages, words):
    user = make_mount(backend, start=False)
    for shortage in shortages:
        done = user.cli(*(word.replace("POOL", backend.name) for word in words), check=False,
                        input="text", env={**user.env, **shortage.env})
        if not shortage.felt:
            break
        assert done.returncode == 0 or (
            done.returncode in (1, 125) and "thread" in done.stdout + done.stderr), done
    assert done.returncode == 0


@pytest.mark.backends("local")
def test_unmount_needs_no_thread(mount, sandbox, shortages):
    (sandbox.files / "f").write_text("landed")
    root = sandbox.root
    mount.cli("unmount", mount.path, env={**mount.env, **next(shortages).env})
    assert mount.wait() == 0 and (root / "f").read_text() == "landed"
