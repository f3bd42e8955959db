"""How many processes ordinary work starts in the sandbox. Under gVisor each takes 25 ms.

A slow machine spreads changes over more batches, so the bounds grow with unusually many requests.
"""

import contextlib
import os

import pytest

from harness import make_source_tree, tree
from harness.tools import wait_for_clock_tick

pytestmark = [pytest.mark.backends("gcp"), pytest.mark.options("cache_timeout=600"),
              pytest.mark.variant(census=True), pytest.mark.no_quota]

PER_REQUEST = 40
GIT = "git -c user.name=t -c user.email=t@example.invalid -c safe.directory='*'"


@pytest.fixture
def source(workdir):
    return make_source_tree(workdir / "source", size=1000)


@pytest.fixture
def paths(sandbox, source):
    """The files of a tree that is in the sandbox, and that the mount has read."""
    sandbox.remote(f"cp -r {source}/. .")
    sandbox.ctl("refresh")
    sandbox.sh("grep -r needle .", check=False)
    return sorted(path.relative_to(source) for path in source.rglob("*.h"))


@contextlib.contextmanager
def starts_at_most(sandbox, processes, usual_requests):
    with sandbox.guest.census() as counts, sandbox.counting() as used:
        yield
        sandbox.sync()
    print(sum(counts.values()), counts, used)
    late = max(used.requests - usual_requests, 0)
    assert 0 < sum(counts.values()) <= processes + late * PER_REQUEST, counts


def test_git_add_and_commit(sandbox, paths):
    sandbox.sh("git init -q --template= && sync .")
    with starts_at_most(sandbox, 400, 10):
        sandbox.sh(f"{GIT} add -A && {GIT} commit -qm first")
    assert sandbox.remote("git fsck --strict && git status -s && git ls-files | wc -l") == "500\n"
    assert sandbox.remote("find .git -name 'tmp_*' -o -type f -links +1") == ""


def test_chmod_of_a_tree(sandbox, paths):
    with starts_at_most(sandbox, 100, 2):
        sandbox.sh("chmod -R go-rwx lib*")
    assert sandbox.remote("find lib* -printf '%y %m\\n' | sort -u") == "d 700\nf 600\n"


def test_a_symlink_each(sandbox, paths):
    with starts_at_most(sandbox, 100, 2):
        for path in paths:
            (sandbox.files / path.with_suffix(".link")).symlink_to(f"../{path.parent}/{path.name}")
    assert all(os.readlink(sandbox.root / path.with_suffix(".link")) == f"../{path}"
               for path in paths)


def test_a_rename_each(sandbox, source, paths):
    with starts_at_most(sandbox, 600, 2):
        for path in paths:
            for root in (sandbox.files, source):
                (root / path).rename(root / path.with_suffix(".c"))
    assert sandbox.remote_tree() == tree(source)


def test_a_rewrite_each(sandbox, paths):
    with starts_at_most(sandbox, 300, 6):
        for path in paths:
            (sandbox.files / path).write_text(path.name)
    assert all((sandbox.root / path).read_text() == path.name for path in paths)


@pytest.mark.slow
def test_a_checkout_that_replaces_each(sandbox, source, paths):
    sandbox.must(f"git init -q --template= && {GIT} add -A && {GIT} commit -qm first && "
                 f"find lib* -type f | xargs sed -i s/^/x/ && {GIT} commit -qam second")
    sandbox.sh(f"{GIT} status -s && sync .")
    with starts_at_most(sandbox, 900, 10):
        sandbox.sh(f"{GIT} checkout -q HEAD~")
    assert all((sandbox.root / path).read_text() == (source / path).read_text() for path in paths)
    assert sandbox.remote("git status -s") == ""


def test_copying_a_tree_with_its_times(sandbox, workdir):
    source = make_source_tree(workdir / "source", folders=250, size=100)
    os.listdir(sandbox.files)
    with starts_at_most(sandbox, 200, 4):
        sandbox.sh(f"cp -a {source} copy")
    assert tree(sandbox.root / "copy", times=True) == tree(source, times=True)
    assert all(path.stat().st_mtime_ns
               == (sandbox.root / "copy" / path.relative_to(source)).stat().st_mtime_ns
               for path in source.rglob("*"))


def test_filling_folders_that_exist_and_setting_their_modes(sandbox):
    folders = [sandbox.files / f"d{number}" for number in range(100)]
    sandbox.sh(f"mkdir -m 700 {' '.join(folder.name for folder in folders)} && sync .")
    with starts_at_most(sandbox, 100, 2):
        for folder in folders:
            (folder / "file").write_text("text")
            folder.chmod(0o750)
    assert sandbox.remote("stat -c %a d* | uniq && cat d*/file | wc -c") == "750\n400\n"


def test_filling_a_folder_that_was_just_opened(sandbox):
    sandbox.sh("mkdir -m 555 locked && sync .")
    with starts_at_most(sandbox, 100, 2):
        (sandbox.files / "locked").chmod(0o755)
        for number in range(200):
            (sandbox.files / "locked" / str(number)).write_text("text")
    assert sandbox.remote("cat locked/* | wc -c") == "800\n"


def test_appends_that_alternate(sandbox):
    sandbox.sh("echo first | tee a >b; sync .")
    with starts_at_most(sandbox, 150, 2):
        for number in range(800):
            with open(sandbox.files / "ab"[number % 2], "a") as log:
                log.write(f"line {number} 100%\\n\n")
    for start, name in enumerate("ab"):
        assert (sandbox.root / name).read_text() == "first\n" + "".join(
            f"line {number} 100%\\n\n" for number in range(start, 800, 2))
        assert (sandbox.root / name).stat().st_mtime_ns == (sandbox.files / name).stat().st_mtime_ns


@pytest.mark.parametrize("change, each", [("touch", 1), ("touch -d @1500000000.5", 1),
                                          ("echo more | tee -a", 2)])
def test_a_touch_or_an_append_each(sandbox, paths, change, each):
    """A series of 32 files takes three more processes, and each request its own."""
    with starts_at_most(sandbox, int((each + 3 / 32) * len(paths)) + 3, 0):
        sandbox.sh(f"{change} {' '.join(map(str, paths))}")
    for path in paths:
        here, there = sandbox.files / path, sandbox.root / path
        assert here.stat().st_mtime_ns == there.stat().st_mtime_ns
        assert here.read_bytes() == there.read_bytes()


def test_appends_to_many_files_meet_a_jobs_changes_as_single_ones_do(sandbox):
    sandbox.must("for name in a b c d e; do echo old >$name; done")
    sandbox.sh("cat *")
    sandbox.remote("echo job >>b; echo new >x; mv x d")
    wait_for_clock_tick()
    sandbox.sh("echo ours | tee -a a b c d e; sync .")
    expected = "old ours old job ours old ours new ours old ours".split()
    assert sandbox.remote("cat *").split() == sandbox.sh("cat *").stdout.split() == expected


def test_one_exec(sandbox):
    sandbox.must("true")
    with starts_at_most(sandbox, 18, 1):
        sandbox.ctl("exec true")
