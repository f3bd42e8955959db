"""Work on whole trees: what is fetched ahead, what the kernel keeps, and what does not wait."""

import errno
import os
import random
import re
import shutil
import time
from pathlib import Path

import pytest

from harness import make_source_tree, tree, wait_for
from harness.tools import fails_with

pytestmark = [pytest.mark.backends("gcp"), pytest.mark.options("cache_timeout=600"),
              pytest.mark.no_quota]

MIB = 1 << 20


def make_deep_tree(root, folders, files):
    rng, paths = random.Random(1), [root]
    for number in range(folders):
        paths.append(rng.choice(paths[-40:]) / f"d{number}")
        paths[-1].mkdir()
    for number in range(files):
        (rng.choice(paths) / f"file{number}.js").touch()


@pytest.mark.slow
def test_du_of_a_deep_tree(sandbox):
    make_deep_tree(sandbox.root, 650, 4600)
    with sandbox.counting() as used:
        assert sandbox.sh("du -a | wc -l").stdout == "5251\n"
    assert used.requests <= 5


@pytest.mark.slow
def test_rsync_finds_a_deep_tree_unchanged(sandbox, workdir):
    make_deep_tree(workdir, 650, 4600)
    shutil.copytree(workdir, sandbox.root / "tree")
    with sandbox.counting() as used:
        assert sandbox.sh(f"rsync -ain --no-o --no-g {workdir}/ tree").stdout == ""
    assert used.requests <= 6


@pytest.mark.slow
def test_a_walk_that_stops_leaves_the_rest_unlisted(sandbox):
    sandbox.remote("seq -f 'a%g' 8 | xargs mkdir; for a in a*; do mkdir $a/b; done; "
                   "for b in a*/b; do mkdir $b/c && (cd $b/c && seq 5000 | xargs touch); done")
    with sandbox.counting() as used:
        sandbox.sh("ls . a1 a2 a3")
        time.sleep(1)
    assert used.requests <= 2


@pytest.mark.slow
@pytest.mark.parametrize("reader", ["cp -a tree {}", "rsync -a tree {}", "tar c tree | tar xC {}"],
                         ids=["cp", "rsync", "tar"])
def test_reading_a_tree_out(sandbox, workdir, reader):
    source = make_source_tree(sandbox.root / "tree", files=2000, folders=300)
    (source / "lib1/large").write_bytes(b"".join(map(Path.read_bytes, source.glob("lib2/*/*"))))
    with sandbox.counting() as used:
        sandbox.sh(reader.format(workdir))
    assert used.requests <= 25 and used.received < 8 * MIB
    assert tree(workdir / "tree") == tree(source)


@pytest.mark.slow
@pytest.mark.backends("local")
@pytest.mark.options("cache_timeout=1")
def test_reading_a_tree_that_is_listed_and_renewed_in_the_background(sandbox, workdir):
    source = make_source_tree(sandbox.root / "tree", files=3500, folders=300)
    sandbox.sh(f"cp -a tree {workdir}")
    assert tree(workdir / "tree") == tree(source)


@pytest.mark.slow
@pytest.mark.options("cache_size=8")
@pytest.mark.parametrize("first", ["cp -a {}/tree . && sync .", "tar c tree | wc -c", "true"],
                         ids=["written", "read", "cold"])
def test_reading_a_tree_that_the_cache_could_not_keep(sandbox, workdir, first):
    source = make_source_tree(workdir / "tree", files=2000, folders=100)
    if "cp" not in first:
        shutil.copytree(source, sandbox.root / "tree")
    sandbox.sh(first.format(workdir))
    with sandbox.counting() as used:
        sandbox.sh(f"cp -a tree {workdir}/again")
    # About 20 as a rule. The disk's inode numbers set cp's order, and may mislead the guesses.
    assert used.requests <= 300
    assert tree(workdir / "again") == tree(source)


@pytest.mark.slow
@pytest.mark.options("cache_size=8")
def test_wrong_guesses_do_not_push_each_other_out_of_a_small_cache(sandbox):
    source = make_source_tree(sandbox.root / "tree", files=2000, folders=100)
    folders = sorted({path.parent for path in source.rglob("*.h")})
    random.Random(1).shuffle(folders)
    paths = [path for folder in folders for path in sorted(folder.glob("*.h"))]
    with sandbox.counting() as used:
        read = [(sandbox.files / path.relative_to(sandbox.root)).read_bytes() for path in paths]
    assert read == [path.read_bytes() for path in paths]
    # The text shrinks to a third, so this lets each file come three times.
    assert used.requests <= 1.5 * len(folders) and used.received < sum(map(len, read))


# The largest is too long for one reply, and opening it between its two must ask nothing.
@pytest.mark.parametrize("size, most", [(400_000, 16), (1_000_000, 30), (1_500_000, 50)])
def test_reading_a_folder_of_larger_files(sandbox, workdir, size, most):
    for folder in ("photos", "others"):
        (sandbox.root / folder).mkdir()
        for number in range(24):
            (sandbox.root / folder / f"{number}.jpg").write_bytes(b"%9d\n" % number * (size // 10))
    with sandbox.counting() as used:
        sandbox.sh("head -qn1 others/*")
    assert used.requests <= 24 + 3  # whoever reads only the starts gets no more than those
    with sandbox.counting() as used:
        sandbox.sh(f"cp -r photos {workdir}")
    assert used.requests <= most
    assert sandbox.sh(f"diff -r {sandbox.root}/photos {workdir}/photos").stdout == ""


def test_reading_a_log_from_its_end(sandbox):
    sandbox.remote("seq 3000000 >log")
    with sandbox.counting() as used:
        assert sandbox.sh("tail -n 1 log").stdout == "3000000\n"
    assert used.received < 200_000
    with sandbox.counting() as used:
        assert sandbox.sh("tail -n 500000 log | md5sum").stdout == sandbox.remote(
            "seq 2500001 3000000 | md5sum")
    assert used.requests <= 12 and used.received < 4 * MIB


@pytest.mark.slow
def test_a_reader_that_stops_has_fetched_a_bounded_amount(sandbox):
    sandbox.remote(f"for d in $(seq 20); do mkdir $d && head -c {2 * MIB} /dev/urandom | "
                   "split -b 100000 - $d/; done")
    with sandbox.counting() as used:
        sandbox.sh("cat 1/aa 2/aa 3/aa | wc -c")
        time.sleep(2)
    assert used.received < 16 * MIB


@pytest.mark.slow
def test_our_changes_do_not_list_a_large_directory_again(sandbox):
    sandbox.remote("seq 5000 | xargs touch")
    assert len(os.listdir(sandbox.files)) == 5000
    time.sleep(2.5)  # a file counts as changed until the sandbox's clock has moved on
    sandbox.must("true")
    os.listdir(sandbox.files)
    sandbox.sh("touch new && rm 1 && mv 2 moved")
    sandbox.must("touch theirs")
    with sandbox.counting() as used:
        (sandbox.files / "pending").touch()
        (sandbox.files / "3").unlink()
        names = set(os.listdir(sandbox.files))
    assert used.received < 10_000
    assert names == {*map(str, range(4, 5001)), "new", "moved", "theirs", "pending"}

    for change in ("rm 10", "rm 11 && touch other", "mv 12 13"):
        sandbox.must(change)
        assert sorted(os.listdir(sandbox.files)) == sorted(os.listdir(sandbox.root))


def test_a_long_batch_holds_up_nothing_elsewhere(sandbox):
    sandbox.remote("mkdir here there && echo old >here/log && echo text >there/f")
    sandbox.ctl("refresh")
    sandbox.guest.replace_program("mkfifo", """touch "$HOME/began"
until [ -e "$HOME/go" ]; do sleep 0.05; done; exec "$real" "$@" """)
    try:
        sandbox.sh("echo new >>here/log; mkfifo here/fifo")
        wait_for((sandbox.guest.home / "began").exists)
        sandbox.remote("touch there/theirs")
        sandbox.ctl("refresh")
        assert sandbox.sh("ls there here; cat there/f", timeout=15).stdout == (
            "here:\nfifo\nlog\n\nthere:\nf\ntheirs\ntext\n")
        assert (sandbox.files / "here/log").stat().st_size == 8
    finally:
        (sandbox.guest.home / "go").touch()
    sandbox.sync()
    assert (sandbox.files / "here/log").read_text() == "old\nnew\n"


def calls_served(mount):
    return int(re.search(r"syscr: (\d+)", Path(f"/proc/{mount.pid}/io").read_text())[1])


def kernel_can_expire_names(mount):
    kernel = tuple(map(int, re.findall(r"\d+", os.uname().release)[:2]))
    program = Path(f"/proc/{mount.pid}/exe").read_bytes()
    return kernel >= (6, 2) and b"notify_expire_entry" in program


@pytest.mark.backends("local")
def test_the_kernel_answers_what_is_cached(sandbox):
    if not kernel_can_expire_names(sandbox.mount):
        pytest.skip("this needs Linux 6.2 and libfuse 3.14")
    sandbox.must("mkdir -p a/b/c && cd a/b/c && seq 200 | xargs touch")
    stat_all = "stat -c %s $(seq -f a/b/c/%g 200)"
    sandbox.sh(stat_all)
    before = calls_served(sandbox.mount)
    sandbox.sh(stat_all)
    assert calls_served(sandbox.mount) - before < 100


@pytest.mark.backends("local", "gcp")
@pytest.mark.parametrize("change", [
    "echo longer >>d/f", "chmod 600 d/f", "rm d/f", "rm d/f && mkdir d/f && touch d/f/g",
    "mv d e", "mv d e && ln -s e d", "mv d e && touch d", "echo other >n && mv n d/f", "ln d/f g"])
def test_an_exec_ends_what_the_kernel_keeps(sandbox, change):
    look = "stat -c '%n %F %a %h %s' d/f d/f/g; stat -c %F d; cat d/f; true"
    sandbox.must("mkdir d && echo text >d/f")
    with open(sandbox.files / "d/f"):
        sandbox.sh(look)
        sandbox.must(change)
        shown = sandbox.sh(look).stdout
    wanted = sandbox.remote(look)
    assert re.sub(r"(directory \d+).*", "", shown) == re.sub(r"(directory \d+).*", "", wanted)


@pytest.mark.backends("local")
def test_a_shell_keeps_its_place_over_an_exec(sandbox):
    sandbox.must("mkdir -p a/b")
    done = sandbox.sh("cd a/b && echo 'must touch a/b/f' >../../../ctl && /bin/pwd -P && ls")
    assert done.stdout == f"{sandbox.files}/a/b\nf\n"


def test_a_refusal_ends_what_the_kernel_keeps(sandbox):
    os.listdir(sandbox.files)
    sandbox.remote("echo theirs >d")
    sandbox.sh("mkdir d && stat d d/. && sync d", check=False)
    assert (sandbox.files / "d").is_file()
    sandbox.ctl("discard")


@pytest.mark.options("sync")
@pytest.mark.parametrize("change", ["rmdir d", "mv -T d e"])
def test_a_change_that_fails_at_once_ends_what_the_kernel_keeps(sandbox, change):
    sandbox.must("mkdir d")
    sandbox.sh("stat d d")
    sandbox.remote("rmdir d && echo theirs >d && mkdir -p e/theirs")
    assert sandbox.sh(change, check=False).returncode != 0
    wait_for((sandbox.files / "d").is_file, 10)


@pytest.mark.backends("local")
def test_a_pause_ends_what_the_kernel_keeps(sandbox):
    sandbox.must("touch f")
    for _ in range(2):
        (sandbox.files / "f").stat()
    sandbox.ctl("pause")
    with fails_with(errno.EHOSTDOWN):
        (sandbox.files / "f").stat()


def test_git_reads_nothing_again_after_a_remount(sandbox, workdir):
    source = make_source_tree(workdir / "source", files=100)
    git = "git -c safe.directory='*'"
    sandbox.remote(f"cp -rp {source}/. . && touch -d 2020-01-01 */*.h */*/*.h && "
                   "ln lib0/h0.h twin && git init -q")
    facts = "find . -mindepth 1 -name .git -prune -o -printf '%i %C@ %p\\n' | sort"
    before = sandbox.sh(f"{git} add -A && {facts}").stdout
    assert len({line.split()[0] for line in before.splitlines()}) == before.count("\n") - 1
    sandbox.sync()
    sandbox.mount.remount()
    sandbox.wait_status("running")
    assert sandbox.sh(facts).stdout == before
    assert sandbox.sh(f"{git} diff-files --name-only").stdout == ""


def test_a_number_that_the_sandbox_reuses_is_not_shown_twice(sandbox):
    sandbox.must("touch a")
    first = (sandbox.files / "a").stat().st_ino
    sandbox.must("touch new && mv a b && mv new a")
    assert (sandbox.files / "a").stat().st_ino == first != (sandbox.files / "b").stat().st_ino
