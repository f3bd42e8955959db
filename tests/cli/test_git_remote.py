"""git-remote-differently, with the real git on both sides."""

import json

import pytest

from harness import sh
from harness.project import make_delta_bomb

GIT = "git -c user.name=a -c user.email=a@example.com"


def git(sandbox, folder, script, **options):
    return sh("set -e; " + script.replace("git ", f"{GIT} "), folder, sandbox.mount.env, **options)


def test_clone_push_and_pull(sandbox, workdir):
    url = f"differently::{sandbox.pool.name}/box"
    sandbox.must("git init -qb main; head -c 1000000 /dev/urandom >big; git add .; "
                 f"{GIT} commit -qm one; {GIT} commit -q --allow-empty -m two; {GIT} tag -am v v1")
    git(sandbox, workdir, f"git clone -q {url} r; cd r; echo host >file; git add .; "
                          "git commit -qm three; git push -q")
    assert (sandbox.files / "file").read_text() == "host\n"

    (sandbox.files / "file").write_text("sandbox\n")
    sandbox.must(f"{GIT} commit -qam four; git clone -q --bare . 'a b.git'")
    log = git(sandbox, workdir / "r", "git pull -q; git log --format=%s; git tag; cat file")
    assert log.stdout.split() == ["four", "three", "two", "one", "v1", "sandbox"]
    git(sandbox, workdir, f"git clone -q --depth 1 '{url}:a b.git' s")
    assert git(sandbox, workdir / "s", "git log --format=%s").stdout == "four\n"
    events = map(json.loads, sandbox.mount.cli("audit", "--json").stdout.splitlines())
    assert {(one["service"], one["path"]) for one in events if one["event"] == "git"} == {
        ("upload-pack", "."), ("receive-pack", "."), ("upload-pack", "a b.git")}


@pytest.mark.backends("local")
def test_sha256_and_a_malformed_object(sandbox, workdir):
    sandbox.must(f"git init -qb main --object-format=sha256; {GIT} commit -q --allow-empty -m one")
    git(sandbox, workdir, "git clone -q differently::local/box r")
    sandbox.must(r"""tree=$(printf '100644 blob %s\t.git\n' "$(echo | git hash-object -w --stdin)" |
        git mktree); git update-ref refs/heads/bad "$(""" + GIT + ' commit-tree -m bad "$tree")"')
    done = git(sandbox, workdir / "r", "git fetch", check=False)
    assert done.returncode != 0 and "hasDotgit" in done.stderr
    assert "bad" not in git(sandbox, workdir / "r", "git for-each-ref").stdout


@pytest.mark.backends("gcp")
@pytest.mark.variant(missing=("git",))
def test_trouble_is_named(sandbox, workdir):
    git(sandbox, workdir, "git init -q; git commit -q --allow-empty -m one")
    for command, cause in [("fetch differently::gcp/box", "there is no git"),
                           ("push differently::gcp/box HEAD", "there is no git"),
                           ("fetch differently::gcp/none", "no sandbox"),
                           ("fetch differently::box", "is not POOL/NAME")]:
        done = git(sandbox, workdir, f"git {command}", check=False)
        assert done.returncode != 0 and cause in done.stderr


@pytest.mark.backends("gcp")
def test_a_forged_list_of_refs_cannot_answer_for_the_helper(sandbox, workdir):
    """git removes the file that a helper names with "lock"."""
    git(sandbox, workdir, "git init -q; echo 1 >mine")
    answers = "ok\n" * 3 + f"lock\t{workdir}/mine\n"
    line = f"{'1' * 40} HEAD\n\r\n{answers}\r\n"
    sandbox.guest.replace_program("git", f"printf %s '{len(line) + 4:04x}{line}0000'; head -c4 >&2")
    done = git(sandbox, workdir, "git fetch differently::gcp/box", check=False)
    assert (workdir / "mine").exists()
    assert done.returncode != 0 and "corrupt or forged" in done.stderr


@pytest.mark.backends("gcp")
def test_a_small_pack_cannot_take_the_hosts_memory(sandbox, workdir):
    (workdir / "bomb").write_bytes(make_delta_bomb(3 << 30))
    ref = f"{'1' * 40} refs/heads/main\n"
    sandbox.guest.replace_program("git", f"""printf %s '{len(ref) + 4:04x}{ref}0000'
        [ "$(head -c4)" != 0000 ] || exit 0
        grep -q done; echo 0008NAK; cat {workdir}/bomb""")
    done = git(sandbox, workdir, "git init -q; git fetch differently::gcp/box main", check=False)
    assert done.returncode != 0 and "Out of memory" in done.stderr
