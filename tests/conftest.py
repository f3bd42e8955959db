"""Fixtures and marks. doc/testing.md lists them."""

import itertools
import os
import shutil
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest

sys.path.insert(0, str(Path(__file__).with_name("support")))
pytest.register_assert_rewrite("harness")

import servers  # noqa: E402
from emulators.disk import public_directory, remove_tree  # noqa: E402
from emulators.process import forget_emulators  # noqa: E402
from emulators.variant import Variant  # noqa: E402
from harness import Mount, backends, selection  # noqa: E402
from harness.window import Window  # noqa: E402

DEFAULT_BACKENDS = ("local", "gcp")
DEFAULT_DEADLINE = 180
MARKS = [
    "backends(*names): run on these; 'all', 'without_server' and 'emulated' name groups",
    "both_modes: run with write-back and with -o sync",
    "options(*options): the mount's -o options",
    "pool(keys): more keys for the pool, as a dict or as keywords",
    "variant(**fields): what kind of sandbox it is; see emulators/variant.py",
    "no_quota: lift the provider's limit on requests a minute",
    "emulator(**options): arguments for the backend's emulator",
    f"deadline(seconds): when the daemon is killed and the test fails ({DEFAULT_DEADLINE})",
    "slow: takes more than about 8 s, so plain scripts/test leaves it out",
    "packaging: compiles the whole project, so scripts/test --all runs it alone",
    "servers: starts a real server, so it runs only with --servers",
    "unsanitized: measures memory or CPU, or is too slow, so the sanitizer runs leave it out",
]


def pytest_addoption(parser):
    parser.addoption("--part", choices=selection.PARTS,
                     help="run only the cases of this step of scripts/test")
    parser.addoption("--servers", action="store_true",
                     help="also run what needs a real Docker, Podman, Kubernetes or sshd, and root")


def pytest_itemcollected(item):
    name = item.callspec.params.get("backend_name") if hasattr(item, "callspec") else None
    if name and backends.load(name).real_server:
        item.add_marker("servers")


def pytest_collection_modifyitems(config, items):
    cases = [case for case in items
             if config.getoption("servers") or not selection.needs_server(case)]
    if part := config.getoption("part"):
        chosen = selection.PARTS[part](cases)
        cases = [case for case in cases if case in chosen]
    config.hook.pytest_deselected(items=list(set(items) - set(cases)))
    items[:] = selection.in_running_order(cases)


def pytest_configure(config):
    for mark in MARKS:
        config.addinivalue_line("markers", mark)
    # Before Python 3.11.5, vfork holds the GIL until the child has entered its directory. On a
    # mount, that can wait for a test's own callback, such as a fault's `when`.
    subprocess._USE_VFORK = False
    os.umask(0o022)
    # A run in the background or under nohup ignores these, and so would its children.
    for number in signal.SIGINT, signal.SIGQUIT, signal.SIGHUP:
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, signal.SIG_DFL)
    if config.getoption("servers") and not hasattr(config, "workerinput"):
        servers.begin_run()
        config.add_cleanup(servers.end_run)


def encodable(value):
    if isinstance(value, str):
        return value.encode(errors="backslashreplace").decode()
    if isinstance(value, dict):
        return {key: encodable(item) for key, item in value.items()}
    return type(value)(map(encodable, value)) if type(value) in (list, tuple) else value


@pytest.hookimpl(hookwrapper=True)
def pytest_report_to_serializable():
    """A failure that quotes a file name which is not UTF-8 would crash xdist, and end the run."""
    outcome = yield
    outcome.force_result(encodable(outcome.get_result()))


def expand_backends(wanted):
    for name in wanted:
        if name == "all":
            # gVisor is Docker's adapter again, for the tests that ask for it.
            yield from (other for other in backends.names() if other != "gvisor")
        elif name == "without_server":
            yield from backends.names_without_server()
        elif name == "emulated":
            yield from (other for other in backends.names()
                        if issubclass(backends.load(other), backends.EmulatedBackend))
        else:
            yield name


def pytest_generate_tests(metafunc):
    given = {name.strip() for mark in metafunc.definition.iter_markers("parametrize")
             for name in (mark.args[0].split(",") if isinstance(mark.args[0], str)
                          else mark.args[0])}
    open_names = set(metafunc.fixturenames) - given
    if "backend_name" in open_names:
        mark = metafunc.definition.get_closest_marker("backends")
        names = expand_backends(mark.args if mark else DEFAULT_BACKENDS)
        metafunc.parametrize("backend_name", list(dict.fromkeys(names)))
    if "mode" in open_names and metafunc.definition.get_closest_marker("both_modes"):
        metafunc.parametrize("mode", ["writeback", "sync"])


def mark_keywords(request, name):
    keywords = {}
    for mark in reversed(list(request.node.iter_markers(name))):
        keywords.update(*mark.args, **mark.kwargs)
    return keywords


@pytest.fixture(scope="session")
def fuse():
    if not shutil.which("fusermount3"):
        pytest.exit("fusermount3 is missing: install the fuse3 package", 1)
    try:
        os.close(os.open("/dev/fuse", os.O_RDWR))
    except OSError as error:
        pytest.exit(f"these tests need FUSE, but /dev/fuse does not open: {error.strerror}. Load "
                    "the fuse module; give a container --device /dev/fuse --cap-add SYS_ADMIN", 1)


class Rig:
    """Everything that one test starts, ended in the right order."""

    def __init__(self):
        self.directory = public_directory("dfs-test-")
        self.mounts, self.backends, self.cleanups = [], [], []
        self.users = []  # each ends something that uses a mount
        self._numbers = itertools.count(1)

    def new_directory(self, prefix):
        path = self.directory / f"{prefix}{next(self._numbers)}"
        path.mkdir()
        return path

    def abort(self):
        for mount in self.mounts:
            mount.abort("the test passed its deadline")

    def close(self):
        for end in reversed(self.users):
            end()
        for backend in self.backends:
            backend.heal()
        problems = [problem for mount in reversed(self.mounts) for problem in mount.close()]
        for mount in self.mounts:
            print(f"--- log of {mount.path}\n{mount.log()[-8000:]}")
        problems += [problem for backend in self.backends for problem in backend.close() or ()]
        backends.end_processes_in(self.directory)
        for cleanup in reversed(self.cleanups):
            cleanup()
        forget_emulators()
        remove_tree(self.directory)
        return problems


@pytest.fixture
def rig(request):
    mark = request.node.get_closest_marker("deadline")
    rig = Rig()
    watchdog = threading.Timer(mark.args[0] if mark else DEFAULT_DEADLINE, rig.abort)
    watchdog.daemon = True
    watchdog.start()
    yield rig
    watchdog.cancel()
    if problems := rig.close():
        pytest.fail("\n".join(problems), pytrace=False)


@pytest.fixture
def workdir(rig):
    """An empty directory that, unlike tmp_path, a guest's user can enter."""
    return rig.new_directory("work")


@pytest.fixture
def mode():
    return "writeback"


@pytest.fixture
def variant(request):
    return Variant(**mark_keywords(request, "variant"))


@pytest.fixture
def make_backend(request, rig, variant):
    """make_backend(name, variant=..., **emulator_options)"""
    def make(name, variant=variant, **options):
        made = backends.load(name)(rig.new_directory(name), variant, **options)
        rig.backends.append(made)
        if request.node.get_closest_marker("no_quota"):
            made.lift_quota()
        return made
    return make


@pytest.fixture
def backend(request, make_backend, backend_name):
    emulated = issubclass(backends.load(backend_name), backends.EmulatedBackend)
    return make_backend(backend_name, **mark_keywords(request, "emulator") if emulated else {})


@pytest.fixture
def emulator(backend):
    return backend.emulator


@pytest.fixture
def make_mount(request, fuse, rig, mode):
    """make_mount(*backends, keys={...}, start=True, **arguments of Mount)

    Each backend becomes a pool of its name, with `keys` added; a key set to None is left out.
    """
    def make(*used, keys=None, pools=None, options=(), env=None, start=True, **arguments):
        keys = {**mark_keywords(request, "pool"), **(keys or {})}
        pools = {**{one.name: {**one.pool_config(), **keys} for one in used}, **(pools or {})}
        env = {**{k: v for one in used for k, v in one.environment().items()}, **(env or {})}
        marked = [option for mark in reversed(list(request.node.iter_markers("options")))
                  for option in mark.args]
        mount = Mount(rig.new_directory("mount"), pools,
                      [*["sync"] * (mode == "sync"), *marked, *options], env,
                      backends={one.name: one for one in used}, **arguments)
        rig.mounts.append(mount)
        return mount.start() if start else mount
    return make


@pytest.fixture
def mount(make_mount, backend):
    return make_mount(backend)


@pytest.fixture
def pool(mount):
    return mount.pool()


@pytest.fixture
def sandbox(pool):
    """A running sandbox named "box"."""
    return pool.create("box")


@pytest.fixture
def open_window(rig):
    """open_window(mount, folder) gives a terminal window with a shell of this machine in it."""
    def open_one(mount, folder):
        window = Window(rig.new_directory("tmux"), mount.env, folder)
        rig.users.append(window.close)
        return window
    return open_one
