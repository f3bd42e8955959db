"""What files/ promises about when each side sees the other's changes."""

import errno
import os
from pathlib import Path

import pytest

from harness import fails_with, sh, tree, wait_for
from harness.recovery import kept_files

LONG_CACHE = "cache_timeout=3600"
gcp_only = pytest.mark.backends("gcp")


@pytest.mark.both_modes
@pytest.mark.options(LONG_CACHE)
def test_an_exec_is_a_barrier_both_ways(sandbox):
    sandbox.sh("mkdir d; echo one >d/f; echo x >gone")
    with open(sandbox.files / "open", "w") as unclosed, open(sandbox.files / "d/f", "rb") as held:
        assert held.read() == b"one\n" and not (sandbox.files / "new").exists()
        unclosed.write("unclosed\n")
        unclosed.flush()
        assert sandbox.must("cat d/f open; echo two >d/f; rm gone; touch new") == "one\nunclosed\n"
        assert os.pread(held.fileno(), 99, 0) == b"two\n"
    assert tree(sandbox.files) == sandbox.remote_tree()
    assert sorted(os.listdir(sandbox.files)) == ["d", "new", "open"]


@pytest.mark.parametrize("busybox", [False, True], ids=["gnu", "busybox"])
@pytest.mark.slow
def test_changes_within_one_clock_tick_are_seen(make_backend, make_mount, variant, busybox):
    sandbox = make_mount(make_backend("gcp", type(variant)(busybox=busybox))).pool().create()
    for number in range(10, 30):
        sandbox.must(f"printf {number} >f; touch -t 200101010000 f")
        assert (sandbox.files / "f").read_text() == str(number)


def test_a_shell_keeps_its_directory_over_an_exec(sandbox):
    done = sandbox.sh("mkdir -p a/b; cd a/b; echo 'must touch a/b/f' >../../../ctl; /bin/pwd; ls")
    assert done.stdout == f"{sandbox.files}/a/b\nf\n"


@pytest.mark.both_modes
@pytest.mark.options("cache_timeout=1")
def test_anyone_elses_changes_show_up(sandbox):
    sandbox.sh("mkdir -p d/e; echo old >d/e/f; echo x >gone; echo y >mode; echo z >d/moved")
    sandbox.sync()
    tree(sandbox.files)
    sandbox.remote("echo new >d/e/f; rm gone; chmod 600 mode; mv d/e other; mv d/moved d/e")
    wait_for(lambda: not (sandbox.files / "gone").exists(), 10)
    wait_for(lambda: (sandbox.files / "d/e").is_file(), 10)
    wait_for(lambda: tree(sandbox.files) == sandbox.remote_tree(), 10)


@pytest.mark.options(LONG_CACHE)
def test_refresh_forgets_the_cache(sandbox):
    assert os.listdir(sandbox.files) == []
    sandbox.remote("touch f")
    assert os.listdir(sandbox.files) == []
    sandbox.ctl("refresh")
    assert os.listdir(sandbox.files) == ["f"]


def test_sending_starts_by_itself(sandbox):
    (sandbox.files / "f").write_text("x")
    wait_for((sandbox.root / "f").exists, 10)
    wait_for(lambda: sandbox.info()["pending_bytes"] == 0)


@gcp_only
@pytest.mark.emulator(latency=0.05)
def test_fsync_waits_for_a_file_or_a_directory(sandbox):
    sandbox.sh("mkdir -p d/e; echo x >d/e/f; sync d/e/f")
    assert (sandbox.root / "d/e/f").read_text() == "x\n"
    sandbox.sh("echo y >d/e/g; rm d/e/f; sync d")
    assert os.listdir(sandbox.root / "d/e") == ["g"]


@gcp_only
@pytest.mark.options("sync")
@pytest.mark.emulator(latency=0.03)
def test_sync_mode_waits_for_every_change(sandbox):
    top = sandbox.files
    for change in [(top / "d").mkdir, lambda: (top / "d/f").write_text("x"),
                   lambda: (top / "d/f").chmod(0o600), lambda: (top / "d/f").rename(top / "g"),
                   lambda: os.truncate(top / "g", 9), lambda: (top / "l").symlink_to("g"),
                   (top / "g").unlink, (top / "d").rmdir]:
        before = sandbox.remote_tree()
        change()
        assert before != sandbox.remote_tree() == tree(top)


def test_our_own_uploads_move_no_inode_or_time(sandbox):
    def identity():
        return [(info.st_ino, info.st_mtime_ns, info.st_ctime_ns)
                for info in map(os.lstat, sorted(sandbox.files.rglob("[fl]*")))]

    sandbox.sh("mkdir d; echo 1 >d/f1; echo 2 >f2; sync f2; echo 3 >>f2; ln -s f2 link")
    before = identity()
    sandbox.must("touch other")
    assert identity() == before


def test_snapshots_and_forks_hold_pending_changes(sandbox):
    (sandbox.files / "a").write_text("a")
    sandbox.ctl("snapshot first")
    (sandbox.files / "b").write_text("b")
    sandbox.ctl("fork twin")
    assert os.listdir(sandbox.pool.create("old", "from=first").files) == ["a"]
    assert tree(sandbox.pool.sandbox("twin").files) == tree(sandbox.files)


@pytest.mark.both_modes
def test_a_big_binary_file_goes_in_and_out(sandbox):
    data = os.urandom(20_000_000)
    (sandbox.files / "f").write_bytes(data)
    sandbox.mount.remount()
    assert (sandbox.root / "f").read_bytes() == data
    assert (sandbox.files / "f").read_bytes() == data


@gcp_only
def test_a_save_by_rename_is_never_seen_half_done(sandbox):
    versions = [bytes([number]) + os.urandom(400_000) for number in range(4)]
    (sandbox.files / "f").write_bytes(versions[0])
    sandbox.sync()
    for version in versions[1:]:
        (sandbox.files / "f.tmp").write_bytes(version)
        (sandbox.files / "f.tmp").rename(sandbox.files / "f")
        seen = None
        while seen != version:
            seen = (sandbox.root / "f").read_bytes()
            assert seen in versions and os.listdir(sandbox.files) == ["f"]
    assert sandbox.must("ls -A") == "f\n"


@pytest.mark.options(LONG_CACHE)
def test_the_last_rewrite_wins(sandbox):
    sandbox.sh("echo first >f; sync f")
    sandbox.remote("echo theirs >f")
    sandbox.sh("echo ours >f; sync f")
    assert sandbox.remote("cat f") == "ours\n"


@pytest.mark.options(LONG_CACHE)
def test_a_change_to_part_of_a_changed_file_is_refused(sandbox):
    sandbox.sh("seq 99999 >f; sync f")
    sandbox.remote("seq 2 200000 >f")
    done = sandbox.sh("printf PATCH | dd of=f bs=1 seek=70000 conv=notrunc,fsync", check=False)
    assert done.returncode == 1
    assert sandbox.remote("seq 2 200000 | cmp - f") == ""
    assert any(b"PATCH" in data for data in kept_files(sandbox.mount))
    sandbox.sh("seq 2 200000 | cmp - f")


@pytest.fixture
def refusing(sandbox):
    """A sandbox that has refused locked/f, since someone else locked that folder meanwhile."""
    sandbox.sh("mkdir locked; sync .; ls -R")
    sandbox.remote("chmod 555 locked")
    sandbox.sh("echo before >a; echo precious >locked/f; chmod 600 locked/f; echo after >z")
    assert not sandbox.ask("sync")["ok"]
    return sandbox


@gcp_only
@pytest.mark.options(LONG_CACHE)
def test_a_refused_change_is_kept_and_the_rest_go_on(refusing):
    assert sorted(refusing.remote_tree()) == ["a", "locked", "z"]
    assert os.listdir(refusing.files / "locked") == []
    assert "locked/f" in refusing.errors()
    assert b"precious\n" in kept_files(refusing.mount)
    assert not refusing.ask("exec touch ran")["ok"]
    assert not (refusing.root / "ran").exists()
    refusing.ctl("discard")
    refusing.must("true")


@gcp_only
@pytest.mark.options(LONG_CACHE)
def test_writing_the_path_again_lets_barriers_pass(refusing):
    refusing.remote("chmod 755 locked")
    refusing.ctl("refresh")
    (refusing.files / "locked/f").write_text("again")
    assert refusing.must("cat locked/f") == "again"


@gcp_only
@pytest.mark.options(LONG_CACHE, "sync")
def test_sync_mode_reports_a_refusal_to_the_caller(sandbox):
    sandbox.sh("mkdir locked; ls -R")
    sandbox.remote("chmod 555 locked")
    with fails_with(errno.EACCES):
        (sandbox.files / "locked/f").write_text("x")
    assert os.listdir(sandbox.files / "locked") == []


@gcp_only
@pytest.mark.both_modes
def test_the_sandboxs_permissions_hold(sandbox):
    sandbox.must("mkdir closed fixed; touch closed/f secret; echo x >fixed/f; echo y >open;"
                 "chmod 0 closed secret; chmod 444 fixed/f; chmod 555 fixed")
    for action in [lambda: os.listdir(sandbox.files / "closed"),
                   (sandbox.files / "closed/f").stat, (sandbox.files / "fixed/f").unlink,
                   (sandbox.files / "secret").read_bytes, (sandbox.files / "fixed/new").touch,
                   lambda: (sandbox.files / "fixed/f").write_text("no")]:
        with fails_with(errno.EACCES):
            action()
    assert (sandbox.files / "open").read_text() == "y\n"
    (sandbox.files / "closed").chmod(0o700)
    assert os.listdir(sandbox.files / "closed") == ["f"]


@pytest.mark.both_modes
def test_two_mounts_share_a_sandbox(make_mount, backend, workdir):
    # A local sandbox belongs to a state directory, so two mounts share a workingDir instead.
    keys = {"workingDir": workdir} if backend.name == "local" else {}
    pools = [make_mount(backend, keys=keys, options=["cache_timeout=1"]).pool() for _ in range(2)]
    one = pools[0].create()
    pools[1].ctl("refresh")
    two = pools[1].create() if keys else pools[1].sandbox("box")
    one.sh("touch log; sync log")
    wait_for((two.files / "log").exists)
    sh("""for top in "$ONE" "$TWO"; do
            n=$((n + 1))
            for i in $(seq 10); do echo $n.$i >>"$top/log"; echo $i >"$top/own$n"; done &
          done; wait""", env={"ONE": one.files, "TWO": two.files})
    one.sync()
    two.sync()
    assert sorted(Path(one.root, "log").read_text().split()) == sorted(
        f"{writer}.{line}" for writer in (1, 2) for line in range(1, 11))
    wait_for(lambda: tree(one.files) == tree(two.files) == one.remote_tree(), 10)


@pytest.mark.both_modes
def test_opening_for_append_makes_an_empty_file(sandbox):
    sandbox.sh(": >>f; sync f")
    assert sandbox.remote("stat -c '%s %a' f") == "0 644\n"


def test_a_rewrite_in_place_keeps_a_mode_that_is_set_meanwhile(sandbox):
    sandbox.must("mkdir d; echo old >d/f; chmod 555 d")
    with open(sandbox.files / "d/f", "w") as file:
        os.fchmod(file.fileno(), 0o600)
        file.write("new\n")
    assert sandbox.must("chmod 755 d; stat -c %a d/f; cat d/f") == "600\nnew\n"


def test_a_new_directory_keeps_the_time_that_it_showed(sandbox):
    sandbox.sh("mkdir d; echo x >d/f")
    shown = (sandbox.files / "d").stat().st_mtime_ns
    sandbox.sync()
    assert (sandbox.root / "d").stat().st_mtime_ns == shown
