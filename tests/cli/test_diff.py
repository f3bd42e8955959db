"""differently diff."""

import json
import os
import shutil

import pytest

from harness import make_source_tree, sh, tree
from harness.setups import OTHER_BACKENDS, one_setup_of_each_server, run_on

on_gcp = pytest.mark.backends("gcp")
BEFORE = r"""seq 20 >text; echo x >gone; echo x >mode; : >empty; printf 'a\r\nb' >unended
    echo x >retyped; ln -s text link; mkdir d; echo x >d/inner; echo x >'with space'
    mkdir .git; echo x >.git/index; echo x >same"""
TEXT_CHANGES = r"""sed -i s/^7/seven/ text; rm gone empty; chmod +x mode; printf 'a\r\nc' >unended
    rm link; ln -s same link; echo y >>'with space'; : >new-empty; echo y >d/new; echo y >.git/index
    for name in 'q"uote' 'back\slash' "$(printf 'a\tb')" "$(printf 'b\377d')" -dash é; do
        echo odd >"./$name"
    done"""
# From 2.8, patch refuses to make a name that has a newline.
MORE_CHANGES = r"""echo odd >"$(printf 'new\nline')"
    rm retyped; ln -s text retyped; rm -r d; echo file >d
    head -c 3000 /dev/urandom >binary; printf '\0' >>binary; printf '\0' >>same"""


def diff(sandbox, *words, code=1):
    done = sandbox.mount.cli("diff", *words, check=False)
    assert done.returncode == code, done.stderr
    return done.stdout


def without_git(root):
    return {path: facts for path, facts in tree(root).items() if not path.startswith(".git")}


@run_on([("local", "writeback", "gnu"), ("gcp", "writeback", "gnu"),
         ("gcp", "writeback", "busybox"), *OTHER_BACKENDS, *one_setup_of_each_server(0)])
def test_git_apply_and_patch_take_it(sandbox, workdir):
    pool = sandbox.pool.name
    sandbox.must(BEFORE)
    sandbox.ctl("snapshot base")
    shutil.copytree(sandbox.root, workdir / "copy", symlinks=True)
    shutil.rmtree(workdir / "copy/.git")
    assert diff(sandbox, workdir / "copy", f"{pool}/box", code=0) == ""

    def apply(command, old):
        patch = sandbox.mount.cli("diff", old, f"{pool}/box", check=False, text=False)
        assert patch.returncode == 1, patch.stderr
        (workdir / "patch").write_bytes(patch.stdout)
        sh(f"{command} <../patch", workdir / "copy")
        assert without_git(workdir / "copy") == without_git(sandbox.root)

    sandbox.must(TEXT_CHANGES)
    apply("patch -fp1", f"{pool}/@base")
    sandbox.must(MORE_CHANGES)
    apply("git apply", workdir / "copy")
    assert [one["name"] for one in json.loads(sandbox.mount.cli("ls", "--json").stdout)] == ["box"]


def test_name_status_and_exclude(sandbox, workdir):
    sh("mkdir -p src build; echo 1 | tee src/a src/gone src/x.log link build/out", workdir)
    sandbox.must("mkdir -p src/build node_modules; echo 2 | tee src/a src/build/b node_modules/m "
                 "'a b'; ln -s src link")
    assert diff(sandbox, "--name-status", "--exclude", "node_modules/", "-x", "*.log", "-x",
                "./build", workdir, f"{sandbox.pool.name}/box").splitlines() == [
        'A\t"a b"', "T\tlink", "M\tsrc/a", "A\tsrc/build/b", "D\tsrc/gone"]


@on_gcp
def test_large_trees_take_ten_requests(sandbox, pool):
    make_source_tree(sandbox.root, 5000, 200, 400)
    other = pool.create("other")
    shutil.copytree(sandbox.root, other.root, dirs_exist_ok=True)
    for path in sorted(other.root.rglob("*.h"))[::2000]:
        path.write_text("changed\n")
    with sandbox.counting() as used:
        assert diff(sandbox, "gcp/box", "gcp/other").count("+changed") == 3
    assert used.requests <= 10 and used.received < 1 << 20


@on_gcp
@pytest.mark.parametrize("name", ["./../out", "/etc/out", "./a/../../out", "./a//b", "./link/out",
                                  "./.git/hooks/pre-commit", "./.GIT/config", "./"])
def test_a_forged_name_gives_no_patch(sandbox, workdir, name):
    sandbox.must("echo >file; ln -s /tmp link")
    sandbox.guest.replace_program(
        "md5sum", f'[ "$1" = ./file ] || exec "$real" "$@"; printf "%032d  %s\\n" 0 {name}')
    done = sandbox.mount.cli("diff", workdir, "gcp/box", check=False)
    assert (done.returncode, done.stdout) == (2, "") and "no folder can have" in done.stderr


@on_gcp
def test_trouble_is_named_and_gives_two(sandbox, workdir):
    sandbox.must("echo >secret; chmod 0 secret")
    for word, cause in [("gcp/box", "secret"), ("gcp/none", "no sandbox"),
                        ("gcp/@no", "no snapshot"), ("nopool/box", "nopool"),
                        (workdir / "missing", "or a folder")]:
        done = sandbox.mount.cli("diff", workdir, word, check=False)
        assert (done.returncode, done.stdout) == (2, "") and cause in done.stderr
    assert os.listdir(workdir) == []


@on_gcp
def test_a_snapshots_sandbox_has_an_expiry(sandbox):
    sandbox.ctl("snapshot base")
    diff(sandbox, "gcp/@base", "gcp/box", code=0)
    assert json.loads(sandbox.backend.emulator.requests("create")[-1].body)["ttl"]
