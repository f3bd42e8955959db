"""inotify on the mount, for what changes in the sandbox."""

import ctypes
import os
import select
import subprocess
import threading
import time

import pytest

from harness import SOURCE_DIR, wait_for
from harness.setups import OTHER_BACKENDS, one_setup_of_each_server, run_on

INOTIFYWAIT = ["inotifywait", "-mr", "--format", "%e %w%f",
               "-e", "create,modify,close_write,delete,attrib,move", "."]
WATCH_SCRIPT = SOURCE_DIR / "tests/support/node/watch.mjs"
on_gcp = pytest.mark.backends("gcp")


class Watcher:
    def __init__(self, command, folder):
        self.lines = []
        self.process = subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE,
                                        stderr=subprocess.STDOUT, text=True)
        self.reader = threading.Thread(target=self.read, daemon=True)
        self.reader.start()

    def read(self):
        for line in self.process.stdout:
            self.lines.append(line.strip())

    def expect(self, *lines, timeout=30):
        """Returns all that has come, and forgets it."""
        try:
            wait_for(lambda: set(lines) <= set(self.lines), timeout)
        except AssertionError:
            raise AssertionError(f"{set(lines) - set(self.lines)} not in {self.lines}") from None
        seen, self.lines = self.lines, []
        return seen

    def close(self):
        self.process.kill()
        self.process.wait()


@pytest.fixture
def watch(rig, sandbox):
    def start(kind=None):
        watcher = Watcher(["node", WATCH_SCRIPT, kind] if kind else INOTIFYWAIT, sandbox.files)
        rig.users.append(watcher.close)
        watcher.expect("ready" if kind else "Watches established.")
        return watcher
    return start


@run_on([("local", "writeback", "gnu"), ("gcp", "writeback", "gnu"), ("gcp", "sync", "busybox"),
         *OTHER_BACKENDS, *one_setup_of_each_server(1)])
def test_inotifywait(sandbox, watch):
    sandbox.must("mkdir -p src/deep; echo old >src/deep/a; echo same >untouched")
    watcher = watch()
    seen = []
    for command, *events in [
        ("echo new >src/b", "CREATE ./src/b", "MODIFY ./src/b", "CLOSE_WRITE,CLOSE ./src/b"),
        ("echo more >>src/deep/a", "MODIFY ./src/deep/a", "CLOSE_WRITE,CLOSE ./src/deep/a"),
        ("mv src/b c", "DELETE ./src/b", "CREATE ./c"),
        ("chmod 600 c", "ATTRIB ./c"),
        ("ln -s c link", "CREATE ./link"),
        ("mkdir new; echo x >new/inner", "CREATE,ISDIR ./new", "CREATE ./new/inner"),
        ("rm -r src", "DELETE ./src/deep/a", "DELETE,ISDIR ./src/deep", "DELETE,ISDIR ./src"),
    ]:
        sandbox.must(command)
        seen += watcher.expect(*events)
    assert not [line for line in seen if "untouched" in line]
    assert sorted(os.listdir(sandbox.files)) == ["c", "link", "new", "untouched"]


@pytest.mark.parametrize("kind,steps", [
    ("node", [["rename a"], ["change a"], ["rename a", "rename b"], ["rename b"]]),
    ("chokidar", [["add a"], ["change a"], ["unlink a", "add b"], ["unlink b"]])])
def test_watchers_of_node_see_a_job(sandbox, watch, kind, steps):
    watcher = watch(kind)
    commands = ["echo 1 >a", "echo 2 >>a", "mv a b", "rm b"]
    sandbox.start("work", "".join(f'until [ -e "$HOME/go{n}" ]; do sleep 0.1; done; {command}\n'
                                  for n, command in enumerate(commands)))
    for number, events in enumerate(steps):
        go = sandbox.guest.home if sandbox.backend.emulator else sandbox.root.with_name("home")
        (go / f"go{number}").touch()
        watcher.expect(*events)


@pytest.mark.backends("local")
@pytest.mark.slow
def test_a_watcher_that_is_slow_to_walk_a_new_tree_misses_nothing(sandbox):
    libc = ctypes.CDLL(None)
    with open(libc.inotify_init1(os.O_CLOEXEC), "rb", buffering=0) as events:
        def watch_for_new_names(folder):
            in_create = 0x100
            assert libc.inotify_add_watch(events.fileno(), bytes(folder), in_create) > 0

        def has_come(name):
            return select.select([events], [], [], 0)[0] and name + b"\0" in events.read(65536)

        watch_for_new_names(sandbox.files)
        sandbox.must("for n in 1 2 3 4; do mkdir -p tree/$n/lib; done")
        wait_for(lambda: has_come(b"tree"))
        # Like inotifywait, it lists a folder first and watches it last.
        walk = list((sandbox.files / "tree").iterdir())
        sandbox.must("mkdir tree/late")
        for folder in walk:
            watch_for_new_names(folder / "lib")
            time.sleep(3)
        watch_for_new_names(sandbox.files / "tree")
        wait_for(lambda: has_come(b"late"))


def test_our_own_changes_are_told_once(sandbox, watch):
    watcher = watch()
    (sandbox.files / "mine").write_text("text")
    sandbox.must("touch marker")
    seen = watcher.expect("CREATE ./marker")
    assert [line for line in seen if "mine" in line] == [
        "CREATE ./mine", "MODIFY ./mine", "CLOSE_WRITE,CLOSE ./mine"]


def test_raising_events_changes_nothing(sandbox, watch):
    listing = "find . -printf '%p %i %m %s %T@ %C@\\n' | sort"
    sandbox.must("echo 1 >kept; echo 1 >gone; echo 1 >replaced; mkdir retyped")
    watcher = watch()
    before = sandbox.must("echo 2 >>kept; rm gone; echo 2 >new; mv new replaced; rmdir retyped; "
                          f"echo 2 >retyped; echo 2 >made; chmod 444 made; {listing}")
    watcher.expect("MODIFY ./kept", "DELETE ./gone", "CLOSE_WRITE,CLOSE ./replaced",
                   "DELETE,ISDIR ./retyped", "CREATE ./retyped", "CLOSE_WRITE,CLOSE ./made")
    assert sandbox.must(listing) == before
    assert sandbox.sh("cat kept replaced retyped made").stdout == "1\n2\n2\n2\n2\n"
    assert sandbox.mount.errors() == ""


@pytest.mark.parametrize("ending", ["terminate", "kill"])
@pytest.mark.backends("local")
def test_lookups_and_the_end_of_the_mount_under_a_storm(sandbox, watch, ending):
    watcher = watch()
    sandbox.start("storm", "while :; do mkdir d; for n in $(seq 50); do echo >f$n; echo >d/$n; "
                           "done; sleep 0.2; rm -r d f*; sleep 0.1; done")
    for _ in range(10):
        sandbox.sh("ls -lR >/dev/null 2>&1; echo >mine; mv mine ours; rm ours")
        sandbox.must("true")
    wait_for(lambda: len(watcher.lines) > 200)
    getattr(sandbox.mount, ending)()
    assert sandbox.mount.close() == []


@on_gcp
@pytest.mark.slow
@pytest.mark.unsanitized
@pytest.mark.deadline(300)
def test_large_install_stays_within_bounds(sandbox, watch):
    watcher = watch()
    began = time.monotonic()
    with sandbox.counting() as used:
        # So many events overflow the kernel's queue, and must not take a folder's with them.
        sandbox.must("mkdir -p $(seq -f node_modules/%g 300); for p in node_modules/*; do "
                     "for f in $(seq 100); do echo $f >$p/$f.js; done; done")
        watcher.expect("CREATE,ISDIR ./node_modules")

        def sees_the_last_folder():
            sandbox.must("echo >>node_modules/300/last; sleep 2")
            return "MODIFY ./node_modules/300/last" in watcher.lines

        wait_for(sees_the_last_folder, 200)
    assert used.requests < 100 + 2 * (time.monotonic() - began)
    assert sandbox.mount.memory_mib("VmHWM") < 100


@on_gcp
@pytest.mark.slow
@pytest.mark.options("cache_timeout=1")
def test_it_looks_seldom_when_all_is_quiet_and_never_without_a_watcher(sandbox, watch):
    watcher = watch()
    time.sleep(32)
    with sandbox.counting() as used:
        time.sleep(10)
    assert used.requests <= 2
    sandbox.remote("touch late")
    watcher.expect("CREATE ./late")

    watcher.close()
    time.sleep(5)
    with sandbox.counting() as used:
        assert sandbox.mount.wakeups(3) == 0
    assert used.requests == 0
