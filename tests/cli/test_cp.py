"""differently cp."""

import io
import json
import os
import pty
import re
import shutil
import signal
import subprocess
import tarfile

import pytest

from emulators.variant import Variant
from harness import sh, tree, wait_for
from harness.mount import program
from harness.setups import OTHER_BACKENDS, SERVERS, run_on

on_gcp = pytest.mark.backends("gcp")
on_local = pytest.mark.backends("local")
TREE = r"""mkdir -p src/d/empty src/locked "src/$(printf 'long%.0s' $(seq 40))"; cd src
    seq 100000 >text; head -c 300000 /dev/urandom >d/binary; : >empty; ln text d/hard
    echo x >run; chmod 777 run; chmod 400 empty; chmod 750 d; mkfifo fifo; echo x >locked/in
    ln -s text link; ln -s /nowhere/at/all d/dangling; ln -s "$(printf '../up%.0s' $(seq 40))" far
    for name in 'a b' -dash 'back\nslash' "$(printf 'new\nline')" "$(printf 'b\377d')" \
        "$(printf 'e\314\201')" long*/"$(printf 'é%.0s' $(seq 60))"; do
        echo odd >"./${name/long\*/$(echo long*)}"
    done
    touch -d @1000000000.5 text d"""


def cp(mount, *words, code=0, **options):
    done = mount.cli("cp", *words, check=False, errors="replace", **options)
    assert done.returncode == code, done.stderr
    return done.stderr


def names(folder):
    return sorted(os.listdir(folder))


@run_on([("local", "writeback", "gnu"), ("local", "writeback", "busybox"),
         ("gcp", "writeback", "gnu"), ("gcp", "writeback", "busybox"), *OTHER_BACKENDS, *SERVERS])
def test_a_tree_goes_in_and_comes_back_the_same(sandbox, workdir, variant):
    box, exact = f"{sandbox.pool.name}/box", not variant.busybox
    sh(TREE + "; chmod 555 locked" * exact, workdir)
    for _ in "new", "merged":
        assert cp(sandbox.mount, workdir / "src", f"{box}:") == ""
        assert names(sandbox.root) == ["src"]
        assert tree(sandbox.root / "src", exact) == tree(workdir / "src", exact)
        assert cp(sandbox.mount, f"{box}:src/.", workdir / "back") == ""
        assert tree(workdir / "back", exact) == tree(workdir / "src", exact)
        assert int((workdir / "back/text").stat().st_mtime) == 1000000000
        assert not exact or (workdir / "back/d").stat().st_mtime == 1000000000.5
        sh("echo more >>src/d/binary; rm src/link; echo file >src/link", workdir)
    assert names(workdir) == ["back", "src"]


@pytest.mark.backends("ssh")
def test_a_distant_stream_takes_zstd_if_it_is_there(sandbox, backend, workdir):
    zstd = shutil.which("zstd")
    for path in re.findall(r"=> (/\S+)", sh(f"ldd {zstd}").stdout):
        if not backend.host.path(path).exists():
            shutil.copy(path, backend.host.path(path))
    shutil.copy(zstd, backend.host.path("/usr/bin/real"))
    sh("""echo '#!/bin/sh\necho $1 >>/tmp/used; exec real "$@"' >zstd; chmod +x zstd""",
       backend.host.path("/usr/bin"))
    sh("seq 500000 >f; head -c 2000000 /dev/urandom >>f", workdir)
    cp(sandbox.mount, workdir / "f", "ssh/box:")
    cp(sandbox.mount, "ssh/box:f", workdir / "back")
    sh("cmp f back", workdir)
    assert backend.host.path("/tmp/used").read_text().split().count("-d") == 2


@on_local
def test_names_follow_cp(sandbox, workdir):
    """Each case runs with the real cp too, from and to a sandbox."""
    start = "mkdir -p d/sub to; echo 1 >f; echo 2 >d/g; echo 3 >old; ln -s d link"
    for case in ["f new", "f old", "f to", "f to/", "f new/", "f no/new", "d new", "d new/", "d to",
                 "d/ to", "d/. to", "d/. new", "d old", "link to", "link/ to", "f d to", "f d new",
                 "missing to"]:
        *sources, dest = case.split()
        here, model = workdir / "here", workdir / "model"
        sh(f"rm -rf *; mkdir here model; cd here; {start}; cd ../model; {start}", workdir)
        sandbox.remote(f"rm -rf ./*; {start}")
        code = sh(f"cp -a {case}", model, check=False).returncode
        cp(sandbox.mount, *[f"local/box:{one}" for one in sources], dest, cwd=here, code=code)
        assert tree(here) == tree(model), case
        sh(f"rm -rf ./*; {start}", here)
        cp(sandbox.mount, *sources, f"local/box:{dest}", cwd=here, code=code)
        assert tree(sandbox.root) == tree(model), case
    assert "with the colon" in cp(sandbox.mount, "f", "local/box", cwd=here, code=2)
    assert "is not POOL/NAME" in cp(sandbox.mount, "f", "local/@s:", cwd=here, code=2)
    assert "no sandbox" in cp(sandbox.mount, "f", "local/none:", cwd=here, code=1)


def test_across_providers_beside_a_mount(make_backend, make_mount, workdir):
    mount = make_mount(make_backend("local"), make_backend("gcp"))
    near, far = mount.pool("local").create("a"), mount.pool("gcp").create("b")
    sh(TREE.replace("mkfifo fifo", ":"), near.files)
    assert names(far.files) == []
    cp(mount, "local/a:src", "gcp/b:copy")
    assert names(far.files) == ["copy"]
    assert tree(far.root / "copy", True) == tree(near.root / "src", True)

    far.ctl("snapshot base")
    far.must("rm -r copy; truncate -s 20M holes; echo x >>holes")
    cp(mount, "gcp/@base:copy/text", "gcp/b:holes", workdir)
    assert (workdir / "text").read_bytes() == (near.root / "src/text").read_bytes()
    assert (workdir / "holes").stat().st_blocks < 100
    assert (workdir / "holes").read_bytes() == bytes(20 << 20) + b"x\n"
    assert mount.pool("gcp").names() == ["b"]
    events = [json.loads(line) for line in mount.cli("audit", "--json").stdout.splitlines()]
    assert [(one["sandbox"], one["files"]) for one in events
            if one.get("to") == "gcp/b:copy" and one["event"] == "cp"] == [("a", 16), ("b", 16)]
    assert not [one for one in events if "dfs_" in one.get("command", "")]


@on_gcp
def test_what_cannot_be_read_is_named_and_the_rest_is_copied(sandbox, workdir):
    sandbox.must("mkdir d; echo 1 >d/open; echo 2 >d/secret; chmod 0 d/secret")
    assert "secret" in cp(sandbox.mount, "gcp/box:d", workdir, code=1)
    assert names(workdir / "d") == ["open"]
    sh("python3 -c 'import socket; socket.socket(socket.AF_UNIX).bind(\"d/socket\")'", workdir)
    assert "socket" in cp(sandbox.mount, workdir / "d", "gcp/box:e", code=1)
    assert names(sandbox.root / "e") == ["open"]


def member(name, kind=tarfile.REGTYPE, target="", mode=0o644):
    info = tarfile.TarInfo(name)
    info.type, info.linkname, info.mode = kind, target, mode
    return info


def archive(*members):
    with tarfile.open(fileobj=(out := io.BytesIO()), mode="w") as tar:
        for info in members:
            info.size = 2000 * info.isreg()
            tar.addfile(info, io.BytesIO(b"x" * info.size))
    return out.getvalue()


@on_gcp
def test_a_forged_archive_changes_nothing(sandbox, workdir):
    sh("mkdir to outside; echo mine >outside/file; ln -s ../outside to/old", workdir)
    before, outside = tree(workdir), str(workdir / "outside")
    top, link = member(".", tarfile.DIRTYPE), member("l", tarfile.SYMTYPE, outside)
    sandbox.guest.replace_program("tar", f'[ "$1" = --version ] || cat {sandbox.root}/forged')

    def copy(forged, source=".", code=1):
        (sandbox.root / "forged").write_bytes(forged)
        return cp(sandbox.mount, f"gcp/box:{source}", workdir / "to", code=code)

    whole = archive(top, member("a"), member("b"))
    for forged, cause in [
            (archive(top, member("a"), member("../outside/x")), "'../outside/x', which leads out"),
            (archive(top, member(f"{outside}/x")), "leads out"),
            (archive(top, link, member("l/x")), "through a symlink"),
            (archive(top, link, member("h", tarfile.LNKTYPE, "l/file")), "through a symlink"),
            (archive(top, member("h", tarfile.LNKTYPE, f"{outside}/file")), "leads out"),
            (archive(top, member("h", tarfile.LNKTYPE, "old/file")), "did not send"),
            (archive(top, member("old/x")), "Not a directory"),
            (archive(top, member("null", tarfile.CHRTYPE)), "device"),
            (whole[:2000], "cut or damaged"), (whole[:3072], "cut or damaged"),
            (whole[:3072] + b"garbage" + whole[3079:], "cut or damaged")]:
        assert cause in copy(forged)
        assert tree(workdir) == before
    assert "no part of" in copy(archive(member("forged"), member(".profile")), "forged")
    assert tree(workdir) == before

    copy(archive(member(".profile", mode=0o6755)), "forged", code=0)
    assert tree(workdir / "to")["forged"][0] == "-rwxr-xr-x"
    copy(archive(member(".", tarfile.DIRTYPE, mode=0o777), member("old")), code=0)
    assert names(workdir / "to") == ["forged", "old"] and not (workdir / "to/old").is_symlink()
    assert (workdir / "to").stat().st_mode & 0o777 == 0o755
    assert tree(outside) == {"file": before["outside/file"]}


@on_gcp
def test_git_on_the_host_runs_nothing_from_a_copy(sandbox, workdir):
    def copy(script, source="r", code=1):
        sandbox.remote(f"rm -rf r; git init -q r; cd r; {script}")
        return cp(sandbox.mount, f"gcp/box:{source}", workdir, code=code)

    harmful = "git config core.fsmonitor ./run"
    for script, cause in [
            (harmful, "r/.git/config could make git or Mercurial do harm on this machine: it sets "
                      "core.fsmonitor"),
            (f"{harmful}; mv .git bare", "bare/config"),
            (f"{harmful}; mv .git/config c; ln -s ../c .git/config", "not checked"),
            ("git config core.worktree ../../other", "core.worktree"),
            ("ln -s /etc up; git config core.worktree ../up", "core.worktree"),
            ("rm -rf .git; echo gitdir: ../other/.git >.git", "out of the copy"),
            ("rm -rf .git; ln -s /etc up; echo gitdir: up >.git", "out of the copy"),
            ("mkdir .hg; printf '[hooks]\\nx=y\\n' >.hg/hgrc", "hgrc")]:
        said = copy(script)
        assert cause in said and "differently ctl gcp/box trust-git" in said
        assert names(workdir) == []

    # A configuration alone is an ordinary file, until the rest of a repository follows it.
    copy(harmful, "r/.git/config", code=0)
    assert "core.fsmonitor" in copy("rm .git/config", "r/.git/.")
    (workdir / "config").unlink()

    hooks = ("printf '#!/bin/sh\\ntouch ran\\n' >run; chmod +x run; cp run .git/hooks/pre-commit; "
             "ln -s ../../run .git/hooks/post-commit")
    commit = "git -c user.name=a -c user.email=a@example.com commit -q --allow-empty -m x; ls"
    assert "Left out" in copy(hooks, code=0)
    assert sh(commit, workdir / "r").stdout == "run\n" and os.access(workdir / "r/run", os.X_OK)
    sandbox.ctl("trust-git")
    assert copy(f"{hooks}; git config core.editor vi", code=0) == ""
    assert sh(commit, workdir / "r").stdout == "ran\nrun\n"


@pytest.mark.parametrize("inward,variant", [(True, Variant()), (False, Variant(busybox=True))],
                         ids=["in", "out"])  # GNU's tar would skip the hole
def test_an_interrupted_copy_leaves_the_old_file(sandbox, workdir, inward):
    here, there = workdir / "f", f"{sandbox.pool.name}/box:f"
    source, folder = (here, sandbox.root) if inward else (sandbox.root / "f", workdir)
    (folder / "f").write_text("old")
    sh(f"truncate -s 9G {source}")
    words = [here, there] if inward else [there, here]
    with subprocess.Popen([program("differently"), "cp", *words], env=sandbox.mount.env) as copying:
        wait_for(lambda: any(path.stat().st_size for path in folder.glob(".differently*/f")))
        pause = sandbox.mount.cli("ctl", f"{sandbox.pool.name}/box", "pause", check=False)
        copying.send_signal(signal.SIGINT)
    assert copying.returncode == -signal.SIGINT and "while a job runs" in pause.stderr
    wait_for(lambda: names(folder) == ["f"])
    assert (folder / "f").read_text() == "old"


@on_local
@pytest.mark.variant(busybox=True)
def test_a_sandbox_that_is_deleted_meanwhile(sandbox, workdir):
    sh("truncate -s 9G f", sandbox.root)
    with subprocess.Popen([program("differently"), "cp", "local/box:f", workdir], text=True,
                          env=sandbox.mount.env, stderr=subprocess.PIPE) as copying:
        wait_for(lambda: any(workdir.glob(".differently*/f")))
        sandbox.delete()
        assert "connection to the sandbox box was lost" in copying.stderr.read()
    assert copying.returncode == 1 and names(workdir) == []


@on_gcp
def test_the_sandbox_notices_a_cut_between_files(sandbox, workdir):
    sh("touch a b", workdir)
    sandbox.guest.replace_program(
        "tar", '[ "$1" != --version ] || exec "$real" "$1"; head -c 1536 | "$real" "$@"')
    assert "cut short" in cp(sandbox.mount, workdir / "a", workdir / "b", "gcp/box:", code=1)
    assert names(sandbox.root) == []


@pytest.mark.slow
@pytest.mark.unsanitized
@pytest.mark.no_quota
@pytest.mark.parametrize("backend_name,mib", [("local", 200), ("e2b", 100)])
def test_memory_does_not_grow_and_a_terminal_shows_progress(sandbox, workdir, mib):
    sh(f"truncate -s {mib}M f", workdir)
    for words in [["f", f"{sandbox.pool.name}/box:"], [f"{sandbox.pool.name}/box:f", "back"]]:
        screen, terminal = pty.openpty()
        timed = ["/usr/bin/time", "-o", "peak", "-f", "%M", program("differently"), "cp", *words]
        subprocess.run(timed, env=sandbox.mount.env, cwd=workdir, stderr=terminal, check=True)
        os.close(terminal)
        assert f"1 file, {mib * 1.048576:.1f}" in os.read(screen, 65536).decode()
        os.close(screen)
        assert int((workdir / "peak").read_text()) < 80 << 10
    sh("cmp f back", workdir)


@on_gcp
def test_without_tar_cp_says_so_and_diff_still_works(make_backend, make_mount, workdir):
    mount = make_mount(make_backend("gcp", Variant(missing=("tar",))))
    mount.pool().create("box").must("echo one >'a b'; echo two >\"$(printf 'new\\nline')\"")
    assert "lacks the program tar" in cp(mount, "gcp/box:", workdir, code=1)
    assert "lacks the program tar" in cp(mount, workdir, "gcp/box:", code=1)
    patch = mount.cli("diff", workdir, "gcp/box", check=False).stdout
    assert "+one\n" in patch and "+two\n" in patch
