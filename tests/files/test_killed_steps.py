"""A sandbox's processes die in the middle of a change."""

import concurrent.futures
import errno
import itertools
import time

import pytest

from harness import fails_with, make_source_tree, sh, tree, wait_for
from harness.recovery import kept_files, refused_changes

pytestmark = [pytest.mark.backends("gcp"), pytest.mark.options("cache_timeout=600")]

START = "echo 1 >source; echo 2 >old-target; mkdir folder; echo 3 >folder/inner"
SHOW = "grep -r '' . | sort"
# Our command, the program that does it there with its arguments, and what it gains and loses.
CHANGES = {
    "rename": ("mv source target", "mv", "*target", "./target:1", "./source:1"),
    "replace": ("mv source old-target", "mv", "*target", "./old-target:1",
                "./source:1 ./old-target:2"),
    "folder": ("mv folder target", "mv", "*target", "./target/inner:3", "./folder/inner:3"),
    "link": ("ln source target", "ln", "*target", "./target:1", ""),
    "append": ("echo 4 >>source", "dd", "*count=2", "./source:4", ""),
}
CUT_AND_GROW = ("perl -e 'open F, q(+<source); truncate F, 1; truncate F, 7'", "dd", "*seek=1")
PATCH = "printf {} | dd of={} bs=1 seek={} conv=notrunc status=none".format
WHOLE = '"$real" "$@"'


def stall_in(sandbox, change, first):
    command, program, arguments = {**CHANGES, "cut-and-grow": CUT_AND_GROW}[change][:3]
    stall_command(sandbox, f"{command}; echo 5 >later; mv later last", program, arguments, first)


def stall_command(sandbox, command, program, arguments, first):
    """Makes the change, and returns when its program has done `first` instead, and hangs."""
    sandbox.must(START)
    sandbox.sh(SHOW)
    stalled = sandbox.guest.home / "stalled"
    sandbox.guest.replace_program(program, f"""
        case "$*" in {arguments}) [ -e {stalled} ] || {{ {first}; : >{stalled}; sleep 600; }}; esac
        exec {WHOLE}""")
    sandbox.sh(command)
    wait_for(stalled.exists)


def assert_made_once(sandbox, change):
    gained, lost = CHANGES[change][3:]
    lines = {"./source:1", "./old-target:2", "./folder/inner:3", "./last:5", gained}
    expected = sorted(lines - set(lost.split()))
    sandbox.sync()
    assert sandbox.remote(SHOW).split() == sandbox.sh(SHOW).stdout.split() == expected
    assert refused_changes(sandbox.mount) == []


@pytest.mark.parametrize("first", [":", WHOLE], ids=["before", "after"])
@pytest.mark.parametrize("change", CHANGES)
def test_the_files_show_whether_it_was_made(sandbox, change, first):
    stall_in(sandbox, change, first)
    sandbox.guest.kill_processes()
    assert_made_once(sandbox, change)


@pytest.mark.variant(busybox=True)
@pytest.mark.parametrize("first", [":", WHOLE], ids=["before", "after"])
@pytest.mark.parametrize("change", ["replace", "link"])
def test_they_show_it_to_the_next_mount_too(mount, sandbox, change, first):
    stall_in(sandbox, change, first)
    mount.kill()
    sandbox.guest.kill_processes()
    mount.start()
    assert_made_once(sandbox, change)


@pytest.mark.parametrize("command, name, expected", [
    ("echo 4 >new", "new", "x\n"),
    ("echo 44 >source", "source", "x4\n"),
    (PATCH(4, "source", 1), "source", "x4"),
    ("echo 4 >>source", "source", "x\n4\n"),
], ids=["create", "rewrite", "patch", "append"])
def test_the_next_change_knows_a_killed_write_for_ours(sandbox, command, name, expected):
    stall_command(sandbox, command, "touch", f"*{name}", ":")
    sandbox.sh(PATCH("x", name, 0))
    sandbox.guest.kill_processes()
    sandbox.sync()
    assert (sandbox.root / name).read_text() == (sandbox.files / name).read_text() == expected


@pytest.mark.parametrize("change, first, left, kept", [
    ("rename", f"{WHOLE}; echo theirs >source", {"source": "theirs\n", "target": "1\n"}, []),
    ("append", "printf 4", {"source": "1\n4"}, [b"4\n"]),
    ("append", "echo 6", {"source": "1\n6\n"}, [b"4\n"]),
    ("cut-and-grow", "echo theirs >source", {"source": "theirs\n"}, []),
], ids=["name-used-again", "half-appended", "their-append", "their-file-of-our-size"])
def test_where_they_do_not_it_is_refused_and_harms_nothing(sandbox, change, first, left, kept):
    stall_in(sandbox, change, first)
    sandbox.guest.kill_processes()
    with fails_with(errno.ESTALE if change == "cut-and-grow" else errno.EIO):
        sandbox.sync()
    assert refused_changes(sandbox.mount)
    assert {name: (sandbox.root / name).read_text() for name in left} == left
    assert set(kept) <= set(kept_files(sandbox.mount))


def test_a_short_spell_in_which_no_command_answers_is_waited_out(sandbox):
    sandbox.must(START)
    sandbox.sh(SHOW)
    replies = []

    def lose_at_first(command, output):
        replies.append(time.monotonic())
        return output[:0] if replies[-1] - replies[0] < 0.45 else output

    sandbox.backend.emulator.rewrite_stdout = lose_at_first
    sandbox.sh("echo 4 >>source; echo 5 >last")
    assert_made_once(sandbox, "append")
    assert len(replies) > 1


WORKLOADS = {
    "rsync": "rsync -a --fsync $SOURCE/ copy; sync .; rsync -aI $SOURCE/ copy",
    "edits": """cp -a $SOURCE copy; seq 9000 >big; echo a >log; sync big
        printf xx | dd of=big bs=1 seek=7 conv=notrunc,fsync; echo b >>log; sync log; echo c >log
        truncate -s 100 big; ln -s big symlink; ln big link; chmod 600 big; mv copy moved; sync .
        rm -r moved/lib0; mkdir new; (set -C; echo d >new/exclusive)""",
}
CHANGING_PROGRAMS = "mv ln dd tar chmod touch mkdir rm rmdir".split()


def stall_at(guest, moment):
    """Each start and each end of a program is a moment. Returns the file that says it has come."""
    for program in CHANGING_PROGRAMS:
        guest.replace_program(program, f"""
            tick() {{
                echo >>{guest.home}/ticks
                [ $(wc -l <{guest.home}/ticks) -ge {moment} ] &&
                    (set -C; : >{guest.home}/stalled) 2>/dev/null && sleep 600
            }}
            tick; {WHOLE}; status=$?; tick; exit $status""")
    return guest.home / "stalled"


@pytest.mark.slow
@pytest.mark.no_quota
@pytest.mark.unsanitized
@pytest.mark.deadline(400)
@pytest.mark.parametrize("workload", WORKLOADS)
def test_a_kill_at_each_moment_refuses_nothing(pool, workdir, workload):
    source = make_source_tree(workdir / "source", files=2, folders=2, size=500)
    script = f"set -e; SOURCE={source}; {WORKLOADS[workload]}"
    (workdir / "expected").mkdir()
    sh(script, workdir / "expected")
    for moment in itertools.count(1):
        sandbox = pool.create(f"box{moment}")
        sandbox.sh("ls")
        stalled = stall_at(sandbox.guest, moment)
        with concurrent.futures.ThreadPoolExecutor() as threads:
            work = threads.submit(sandbox.sh, f"{script}; echo sync >../ctl")
            wait_for(lambda: stalled.exists() or work.done())
            if not stalled.exists():
                break
            sandbox.guest.kill_processes()
        work.result()
        assert sandbox.remote_tree() == tree(workdir / "expected"), f"moment {moment}"
        sandbox.delete()
    work.result()
    assert moment > 30 and refused_changes(pool.mount) == []
