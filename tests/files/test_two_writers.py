"""What each kind of change means while something else works in the same files."""

import contextlib
import ctypes
import errno
import itertools
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from emulators.variant import Variant
from harness import fails_with, program, tree
from harness.recovery import kept_files
from harness.setups import one_setup_of_each_server, run_on
from harness.writers import state_of
from mcp_clients import WireClient

pytestmark = [pytest.mark.options("cache_timeout=3600"), pytest.mark.no_quota]

gcp_only = pytest.mark.backends("gcp")
both_tools = run_on([("gcp", "writeback", "gnu"), ("gcp", "writeback", "busybox")])
turns = itertools.count()
MIB = 1 << 20


def everywhere():
    return run_on([("local", "writeback", "gnu"), ("gcp", "writeback", "gnu"),
                   ("gcp", "sync", "gnu"), ("gcp", "writeback", "busybox"),
                   *one_setup_of_each_server(next(turns))])


def job(sandbox, command):
    """Runs it past the mount, just after the mount has listed the folder."""
    os.listdir(sandbox.files)
    sandbox.remote(command)


@everywhere()
def test_touch_keeps_what_a_job_has_just_written(sandbox):
    job(sandbox, "echo keep >a")
    sandbox.sh("touch a")
    assert sandbox.must("cat a") == (sandbox.files / "a").read_text() == "keep\n"


@everywhere()
def test_mv_n_does_not_replace_what_a_job_has_just_written(sandbox):
    sandbox.sh("echo mine >t")
    job(sandbox, "echo keep >c")
    sandbox.sh("mv -n t c", check=False)
    sandbox.ask("sync")
    assert sandbox.remote("cat c") == "keep\n"
    assert sandbox.remote("cat t", check=False) == "mine\n" or b"mine\n" in kept_files(
        sandbox.mount)


@gcp_only
@pytest.mark.parametrize("claim", ["(set -C; echo ours >lock)", "mv -n mine lock", "ln mine lock",
                                   "ln -s mine lock"], ids=["excl", "noreplace", "link", "symlink"])
def test_what_depends_on_a_lost_claim_is_refused_with_it(sandbox, emulator, claim):
    sequels = ["mv lock index", "echo more >>lock", "echo anew >lock", "chmod 600 lock", "rm lock",
               "ln lock other"]
    folders = " ".join(map(str, range(len(sequels))))
    sandbox.must(f"for d in {folders}; do mkdir $d; echo old >$d/index; echo mine >$d/mine; done")
    tree(sandbox.files)
    sandbox.remote(f"for d in {folders}; do echo theirs >$d/lock; done")

    def their_files():
        return [{line for line in state_of(sandbox.root / folder) if "mine" not in line.split()[0]}
                for folder in folders.split()]

    before = their_files()
    with emulator.outage():
        for number, sequel in enumerate(sequels):
            sandbox.sh(f"set -e; cd {number}; {claim}; {sequel}; echo x >../unrelated{number}")
    assert not sandbox.ask("sync")["ok"]
    assert their_files() == before
    assert sandbox.remote("cat unrelated*") == "x\n" * len(sequels)


@everywhere()
def test_a_descriptor_writes_to_the_link_that_was_opened(sandbox):
    sandbox.must("echo 1 >a; ln a b")
    tree(sandbox.files)
    with open(sandbox.files / "b", "ab", 0) as file:
        sandbox.must("echo 2 >n; mv n a")
        file.write(b"3\n")
    assert (sandbox.must("cat a"), sandbox.must("cat b")) == ("2\n", "1\n3\n")


@everywhere()
@pytest.mark.parametrize("ours,theirs", ["ab", "ba"])
def test_a_change_goes_to_the_name_that_it_was_made_through(sandbox, ours, theirs):
    sandbox.must("echo 1 >a; ln a b")
    tree(sandbox.files)
    sandbox.remote(f"echo 2 >n; mv n {theirs}")
    sandbox.sh(f"echo 3 >>{ours}; chmod 600 {ours}")
    assert sandbox.must(f"cat {ours} {theirs}; stat -c %a {ours} {theirs}") == "1\n3\n2\n600\n644\n"


@everywhere()
@pytest.mark.parametrize("ours", ["touch f", "chmod 600 f", "touch -d @1000000000 f", "ln f g",
                                  "mv f g; mv g f"])
def test_our_change_does_not_hide_an_edit_of_the_same_size(sandbox, ours):
    sandbox.must("echo v=1 >f")
    assert (sandbox.files / "f").read_text() == "v=1\n"
    job(sandbox, "echo v=2 1<>f")
    sandbox.sh(ours)
    sandbox.must("true")
    assert (sandbox.files / "f").read_text() == "v=2\n"


@everywhere()
def test_an_appender_sees_the_lines_of_another(sandbox):
    with open(sandbox.files / "log", "ab", 0) as log:
        log.write(b"1\n")
        sandbox.must("echo 2 >>log")
        log.write(b"3\n")
        assert (sandbox.files / "log").read_text() == "1\n2\n3\n"
    assert sandbox.must("cat log") == "1\n2\n3\n"


def make_two_versions(sandbox):
    """Of one size and one mtime, so that only their identity tells them apart."""
    sandbox.must(f"yes old | head -c {30 * MIB} >big; yes new | head -c {30 * MIB} >new;"
                 "touch -t 200101010000 big new")
    return [word * (30 * MIB // 4) for word in (b"old\n", b"new\n")]


def count_words(data):
    return {word: data.count(word) for word in (b"old\n", b"new\n")}


@both_tools
def test_a_file_that_was_replaced_before_the_open_is_read_in_one_version(sandbox, workdir):
    versions = make_two_versions(sandbox)
    sandbox.sh("head -c1 big")
    job(sandbox, "mv new big")
    sandbox.sh(f"cp big {workdir}")
    copy = (workdir / "big").read_bytes()
    is_one_version = copy in versions
    assert is_one_version, count_words(copy)


@both_tools
@pytest.mark.parametrize("noticed", [False, True], ids=["stale", "after-an-exec"])
def test_a_file_that_is_replaced_under_a_reader_goes_on_or_is_stale(sandbox, noticed):
    old, _ = make_two_versions(sandbox)
    with open(sandbox.files / "big", "rb", 0) as file:
        parts = [file.read(4096)]
        (sandbox.must if noticed else sandbox.remote)("mv new big")
        try:
            while part := file.read(MIB):
                parts.append(part)
        except OSError as error:
            assert error.errno == errno.ESTALE
            old = old[:sum(map(len, parts))]
    is_old = b"".join(parts) == old
    assert is_old, count_words(b"".join(parts))


@both_tools
def test_no_read_under_way_brings_the_file_that_took_the_name(sandbox, emulator):
    make_two_versions(sandbox)
    with open(sandbox.files / "big", "rb", 0) as file, ThreadPoolExecutor() as threads:
        file.read(4096)
        sandbox.remote("mv new big")
        emulator.latency = 0.5
        reads = [threads.submit(os.pread, file.fileno(), 4, at * MIB) for at in (10, 15, 20)]
        assert [read.exception() and read.exception().errno for read in reads] == [errno.ESTALE] * 3


@both_tools
def test_a_file_that_grows_under_a_reader_is_followed(sandbox):
    sandbox.must("seq 900000 >log")
    with open(sandbox.files / "log", "rb") as file:
        data = file.read(4096)
        sandbox.remote("echo more >>log")
        data += file.read()
        sandbox.must("echo last >>log")
        data += file.read()
    is_whole = data == (sandbox.root / "log").read_bytes()
    assert is_whole, data[-40:]


@everywhere()
def test_clearing_a_log_does_not_cut_its_job_off(sandbox):
    sandbox.must("echo first >log")
    with open(sandbox.root / "log", "ab", 0) as jobs_output:
        sandbox.sh("truncate -s0 log")
        sandbox.sync()
        jobs_output.write(b"last\n")
    assert sandbox.must("cat log") == (sandbox.files / "log").read_text() == "last\n"


@contextlib.contextmanager
def staying_the_same_file(path, content):
    """The block must give `path` that content, and change nothing else about it."""
    def identity():
        info = path.stat()
        return (info.st_ino, info.st_mode, info.st_uid, info.st_nlink,
                {name: os.getxattr(path, name) for name in os.listxattr(path)})

    path.chmod(0o640)
    with contextlib.suppress(OSError):  # not every file system has them
        os.setxattr(path, "user.colour", b"blue")
    before = identity()
    with open(path, "rb") as held:
        yield
        assert identity() == before, path.name
        assert held.read() == content, path.name


@everywhere()
@pytest.mark.parametrize("links", [1, 2])
def test_a_rewrite_or_a_truncation_keeps_the_file(sandbox, links):
    ways = {
        "redirect": ("echo new >redirect", b"new\n"),
        "copy": ("echo new >source; cp source copy", b"new\n"),
        "large": ("yes | head -c 3000000 >large", b"y\n" * 1_500_000),
        "emptied": (": >emptied", b""),
        "cleared": ("truncate -s0 cleared", b""),
        "shortened": ("truncate -s2 shortened", b"ol"),
        "extended": ("truncate -s6 extended", b"old\n\0\0"),
        "covered": ("echo new 1<>covered", b"new\n"),
        "twice": ("echo one >twice; echo two >twice; echo more >>twice", b"two\nmore\n"),
    }
    sandbox.must(f"for f in {' '.join(ways)}; do echo old >$f; {'ln $f $f.2;' * (links - 1)} done")
    with contextlib.ExitStack() as stack:
        for name, (_, content) in ways.items():
            stack.enter_context(staying_the_same_file(sandbox.root / name, content))
        sandbox.sh("set -e;" + ";".join(script for script, _ in ways.values()))
        sandbox.must("true")
    assert tree(sandbox.files) == sandbox.remote_tree()


@pytest.mark.parametrize("backend_name,variant", [
    ("local", Variant()), ("gcp", Variant()), ("gcp", Variant(busybox=True))],
    ids=["local", "gnu", "busybox"])
@pytest.mark.parametrize("tool,arguments", [
    ("WriteFile", {"content": "new\n"}), ("EditFile", {"old_string": "old", "new_string": "new"})],
    ids=["write", "edit"])
def test_the_agent_tools_keep_the_file(sandbox, tool, arguments):
    sandbox.must("echo old >f")
    command = [program("differently"), "mcp", "--pool", sandbox.pool.name, "--sandbox", "box"]
    with (WireClient(command, sandbox.mount.env) as agent,
          staying_the_same_file(sandbox.root / "f", b"new\n")):
        assert agent.call(tool, path="f", **arguments)["status"] == "ok"


@everywhere()
def test_a_save_by_rename_leaves_the_old_file_to_its_readers(sandbox):
    sandbox.must("echo old >f; ln f other")
    with open(sandbox.root / "f") as held:
        sandbox.sh("echo new >f.tmp; mv f.tmp f")
        assert sandbox.must("ls -A; cat f other") == "f\nother\nnew\nold\n"
        assert held.read() == "old\n"


@gcp_only
@pytest.mark.both_modes
@pytest.mark.parametrize("variant", [
    Variant(disk_mib=8), Variant(disk_mib=8, scratch_mib=16),
    Variant(disk_mib=8, scratch_mib=16, busybox=True)], ids=["one-disk", "two-disks", "busybox"])
def test_a_rewrite_without_room_leaves_the_old_bytes(sandbox):
    sandbox.must("echo old >f")
    sandbox.guest.disk.fill(leave=MIB)
    with staying_the_same_file(sandbox.root / "f", b"old\n"):
        assert sandbox.sh(f"yes | head -c {2 * MIB} >f && sync f", check=False).returncode != 0
    assert (sandbox.files / "f").read_text() == "old\n"
    assert b"y\n" * MIB in kept_files(sandbox.mount)


@gcp_only
@pytest.mark.options("retry_timeout=1")
def test_a_rewrite_whose_upload_is_cut_off_leaves_the_old_bytes(sandbox):
    sandbox.sh("echo old >f; sync f")
    data = os.urandom(3 * MIB)
    with staying_the_same_file(sandbox.root / "f", data):
        rule = sandbox.faults.add("502", "exec", nth=3, times=10**6)
        (sandbox.files / "f").write_bytes(data)
        assert not sandbox.ask("sync")["ok"] and rule.hits
        sandbox.mount.kill()
        assert sandbox.remote("ls -A; cat f") == "f\nold\n"
        sandbox.faults.remove(rule)
        sandbox.mount.options.remove("retry_timeout=1")
        sandbox.mount.start()
        sandbox.sync()


@gcp_only
@pytest.mark.both_modes
@pytest.mark.parametrize("variant", [Variant(clock_skew=30), Variant(clock_skew=30, busybox=True)],
                         ids=["gnu", "busybox"])
def test_an_edit_is_no_older_than_what_was_built_before_it(sandbox):
    too_old = []
    for edit in ["echo 2 >source", "echo 2 >>source", "echo 2 1<>source", "truncate -s1 source",
                 "echo 2 >new; mv new source", "rm source; echo 2 >source", "touch source"]:
        sandbox.must("echo 1 >source; sleep 0.02; cp source built")
        sandbox.sh(edit)
        sandbox.sync()
        source, built = ((sandbox.root / name).stat().st_mtime_ns for name in ("source", "built"))
        too_old += [edit] * (source < built)
    assert too_old == []


@gcp_only
@pytest.mark.variant(clock_skew=30)
def test_a_time_that_is_set_is_kept_whatever_the_clocks_say(sandbox):
    sandbox.must("echo 1 >old; echo 1 >untouched")
    wanted = f"{int(time.time()) - 1}.123456789"
    sandbox.sh(f"echo 2 >old; echo 2 >new; touch -d @{wanted} old new untouched")
    times = "stat -c %.9Y old new untouched"
    assert sandbox.must(times) == sandbox.sh(times).stdout == f"{wanted}\n" * 3


@everywhere()
def test_a_symlink_to_a_path_on_the_mount_works_on_both_sides(sandbox):
    script = 'mkdir d; echo x >f; ln -s "$PWD/f" l; ln -s "$PWD/f" d/l; ln -s "$PWD" d/top'
    read = "cat l d/l d/top/f"
    assert sandbox.sh(f"{script}; {read}").stdout == sandbox.must(read) == "x\n" * 3
    assert str(sandbox.mount.path) not in sandbox.must("readlink l; readlink d/l; readlink d/top")
    sandbox.mount.remount()
    assert sandbox.sh(read).stdout == "x\n" * 3


@everywhere()
def test_fallocate_extends_a_file_and_never_shortens_one(sandbox):
    sandbox.must("echo old >grown; echo old >kept")
    sizes = "stat -c %s new grown kept"
    done = sandbox.sh("set -e; fallocate -l 1M new; fallocate -o 4 -l 6 grown; fallocate -l 2 kept;"
                      + sizes)
    assert done.stdout == sandbox.must(sizes) == "1048576\n10\n4\n"
    assert sandbox.must("cat grown kept") == "old\n\0\0\0\0\0\0old\n"


@pytest.mark.backends("local")
def test_the_other_modes_of_fallocate_are_not_supported(sandbox):
    keep_size, punch_hole, zero_range = 1, 2, 16
    libc = ctypes.CDLL(None, use_errno=True)
    sandbox.must("echo old >f")
    with open(sandbox.files / "f", "r+b") as file:
        for mode in (keep_size, keep_size | punch_hole, zero_range):
            with fails_with(errno.EOPNOTSUPP):
                if libc.fallocate64(file.fileno(), mode, ctypes.c_int64(0), ctypes.c_int64(9)):
                    raise OSError(ctypes.get_errno(), "fallocate")
    assert sandbox.must("cat f") == "old\n"


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can make a file of another user")
@run_on([("gcp", "writeback", "gnu"), ("gcp", "sync", "gnu"), ("gcp", "writeback", "busybox")])
def test_another_users_writable_file_can_be_touched_and_written(sandbox):
    paths = [sandbox.root / name for name in ("touched", "appended", "rewritten")]
    for path in paths:
        path.write_text("old\n")
        path.chmod(0o666)
        os.utime(path, (10**9, 10**9))
    sandbox.must("true")
    sandbox.sh("set -e; touch touched; echo more >>appended; echo new >rewritten")
    assert sandbox.must("cat touched appended rewritten") == "old\nold\nmore\nnew\n"
    assert all(path.stat().st_mtime > 10**9 and path.stat().st_uid == 0 for path in paths)


@everywhere()
def test_an_exec_closes_a_file_that_is_being_rewritten(sandbox):
    """The daemon then looks at a process that is in the middle of its exec."""
    sandbox.must("echo old >f")
    script = ("import os; os.write(os.open('f', os.O_WRONLY | os.O_TRUNC), b'new'); "
              "os.execlp('true', 'true')")
    subprocess.run([sys.executable, "-c", script], cwd=sandbox.files, check=True, timeout=30)
    assert sandbox.must("cat f") == "new"
