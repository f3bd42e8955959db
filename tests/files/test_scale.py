"""Large and deep trees cost requests in proportion to their size, also once they are cached."""

import contextlib
import os
import subprocess

import pytest

from harness import wait_for

pytestmark = [pytest.mark.backends("gcp"), pytest.mark.options("cache_timeout=600"),
              pytest.mark.no_quota]

DEPTH = 1500


def make_folders(root, folders, files):
    """The names sort in another order than the inode numbers."""
    for number in range(folders):
        folder = root / f"d{number * 7919 % 10007}"
        folder.mkdir(parents=True)
        for name in range(files):
            os.mknod(f"{folder}/{name}")


def count_walk(sandbox, command, output):
    """Counts the requests for listings. That leaves out find's statfs, and the batches of changes,
    whose number depends on the machine's speed."""
    before = sandbox.pool.stats()["cache_misses"]
    assert sandbox.sh(command).stdout == output
    return sandbox.pool.stats()["cache_misses"] - before


# With BusyBox one request checks a fifth as many entries, so a small tree shows the same.
@pytest.mark.slow
@pytest.mark.variant(busybox=True)
@pytest.mark.parametrize("walk", ["find . -name 0", "ls d*/0"], ids=["readdir", "by_name"])
def test_a_second_walk_takes_no_more_requests(sandbox, walk):
    make_folders(sandbox.root, 120, 100)
    sandbox.sh("find . >/dev/null")
    sandbox.must("true")  # makes every listing stale
    assert count_walk(sandbox, f"{walk} | wc -l", "120\n") == 2


@pytest.mark.slow
@pytest.mark.variant(busybox=True)
def test_a_large_parent_leaves_room_for_its_folders(sandbox):
    make_folders(sandbox.root, 50, 1)
    sandbox.remote("seq 8000 | xargs touch")
    sandbox.sh("ls d*/0")
    sandbox.must("true")
    assert count_walk(sandbox, "ls d*/0 | wc -l", "50\n") == 1


def test_long_paths_are_checked_in_one_request(sandbox):
    top = "/".join(["it's a $long `name` " * 10] * 5)
    make_folders(sandbox.root / top, 200, 1)
    sandbox.sh("find . >/dev/null")
    sandbox.must("true")
    for folder in (sandbox.root / top).iterdir():
        (folder / "0").write_text("changed")
    assert count_walk(sandbox, "find . -name 0 -size 7c | wc -l", "200\n") == 1


@pytest.fixture
def chain(sandbox):
    """The path of DEPTH nested folders. Python cannot remove those without running out of stack."""
    root = sandbox.root
    yield "d/" * DEPTH
    subprocess.run(["rm", "-rf", root / "d"], check=True)


@pytest.mark.slow
def test_a_chain_of_folders(sandbox, chain):
    sandbox.remote(f"mkdir -p {chain}")
    assert count_walk(sandbox, "find d | wc -l", f"{DEPTH}\n") <= 5
    sandbox.must(f"touch {chain}new")
    assert count_walk(sandbox, "rm -rf d && sync .", "") == 1
    assert os.listdir(sandbox.root) == []


@pytest.mark.parametrize("variant_name", ["gnu", pytest.param(
    "busybox", marks=pytest.mark.variant(busybox=True))])
def test_a_deep_tree_with_branches_is_listed_whole(sandbox, variant_name):
    sandbox.remote("for n in $(seq 70); do "
                   "mkdir d side$n; touch f$n side$n/g; ln -s f$n l; cd d; done")
    walk = "find . | sort"
    assert count_walk(sandbox, walk, sandbox.remote(walk)) == 1


def test_paths_past_the_limit_spoil_no_listing(sandbox):
    sandbox.remote("mkdir -p " + "d/" * 40 + ("n" * 250 + "/") * 80)
    try:
        assert sandbox.sh("ls d").stdout == "d\n"
    finally:
        sandbox.remote("rm -rf d")


@contextlib.contextmanager
def appending(sandbox, path):
    """Gives a function that appends, lets the previous batch end, and holds the next one."""
    home, numbers = sandbox.guest.home, []
    # Each batch starts by renaming its turn.
    sandbox.guest.replace_program("mv", """case $2 in */turn.*)
    touch "$HOME/began.${2##*.}"
    until [ -e "$HOME/go.${2##*.}" ]; do sleep 0.05; done
esac; exec "$real" "$@" """)
    with open(path, "ab", buffering=0) as log:
        def append():
            numbers.append(len(numbers) + 1)
            log.write(b"ours\n")
            os.close(os.dup(log.fileno()))  # queues it
            (home / f"go.{numbers[-1] - 1}").touch()
            wait_for((home / f"began.{numbers[-1]}").exists)

        try:
            yield append
        finally:
            for number in numbers:
                (home / f"go.{number}").touch()


@pytest.mark.parametrize("case", ["found_by_our_append", "refresh", "refresh_and_walk"])
def test_a_jobs_append_shows_while_we_keep_appending(sandbox, case):
    sandbox.must("mkdir logs other; echo old >logs/log; touch other/f")
    sandbox.sh("ls logs other")
    expected = "old\ntheirs\nours\n"
    with appending(sandbox, sandbox.files / "logs/log") as append:
        sandbox.remote("echo theirs >>logs/log")
        append()
        if case == "found_by_our_append":
            append()
            expected += "ours\n"
        else:
            sandbox.ctl("refresh")
        if case == "refresh_and_walk":
            sandbox.sh("ls other")
        reader = subprocess.Popen(["stat", "-c", "%s", sandbox.files / "logs/log"],
                                  stdout=subprocess.PIPE)
        with contextlib.suppress(subprocess.TimeoutExpired):
            reader.wait(1)  # an answer from before the batch ends must be right too
    assert int(reader.communicate()[0]) == len(expected)
    assert (sandbox.files / "logs/log").read_text() == expected
