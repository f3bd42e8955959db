"""Looking at a sandbox's repositories runs nothing on the host."""

import collections
import errno
import itertools
import os
import random
import subprocess
import threading

import pytest

from harness import BUILD_DIR, fails_with, sh

pytestmark = [pytest.mark.backends("gcp"), pytest.mark.no_quota]

GIT = "git -c user.name=A -c user.email=a@example.com -c protocol.file.allow=always"
# Each layout is made in a folder of its own. $RUN leaves a mark, and only on the host.
PRELUDE = f"""set -e
repo() {{ git init -q "$1"; (cd "$1"; echo 1 >f; git add f; {GIT} commit -qm 1; echo 2 >f); }}
hook() {{ mkdir -p "${{1%/*}}"; printf '#!/bin/sh\\n%s\\n' "$RUN" >"$1"; chmod +x "$1"; }}
harm() {{ git config -f "$1" core.fsmonitor "$RUN; false"; }}
unchanged() {{ echo 1 >f; }}
"""
LAYOUTS = {
    "fsmonitor": "repo .; harm .git/config",
    "filter": 'repo .; echo "f filter=x" >.gitattributes; git config filter.x.clean "$RUN; cat"',
    "textconv": 'repo .; echo "f diff=x" >.gitattributes; git config diff.x.textconv "$RUN; cat"',
    "spelling": r"""repo .; printf '[CoRe] FsMonitor = "%s\\\n; false"\n' "$RUN" >>.git/config""",
    "include": "repo .; harm other; git config include.path ../other",
    "hook": "repo .; unchanged; hook .git/hooks/post-index-change",
    "hooks_path": "repo .; unchanged; hook h/post-index-change; "
                  "git config core.hooksPath h",
    "git_file": "repo .; mv .git real; echo 'gitdir: real' >.git; harm real/config",
    "commondir": "repo .; mv .git real; mkdir .git; mv real/HEAD real/index .git; "
                 "echo ../real >.git/commondir; harm real/config",
    "worktree_config": "repo .; git config core.repositoryFormatVersion 1; "
                       "git config extensions.worktreeConfig true; harm .git/config.worktree",
    "submodule": f"repo .; repo src; {GIT} submodule -q add ./src sub; "
                 "harm .git/modules/sub/config",
    "bare": "repo x; mv x/.git/* .; git config -f config core.worktree .; harm config",
    "config_symlink": "repo .; harm .git/config; mv .git/config text; ln -s ../text .git/config",
    "config_hard_link": "repo .; harm .git/config; ln .git/config a; ln .git/config z",
    "hook_symlink": "repo .; unchanged; hook ./s; ln -s s t; "
                    "ln -s ../../t .git/hooks/post-index-change",
    "hook_hard_link": "repo .; unchanged; hook ./s; ln s .git/hooks/post-index-change",
    "hooks_symlink": "repo .; unchanged; hook h/post-index-change; rm -r .git/hooks; "
                     "ln -s ../h .git/hooks",
    "git_symlink": "repo .; mv .git real; ln -s real .git; harm real/config",
}
# A new time makes git write its index, which runs a hook.
LOOK = "touch -d @$((RANDOM * 32768 + RANDOM)) f; git status; git diff; git log -p; true"


def make(sandbox, layouts):
    sandbox.remote(PRELUDE + "\n".join(
        f"(mkdir {name}; cd {name}; RUN='touch ${{MARKS:-/dev/null}}/{name}'; {LAYOUTS[name]})"
        for name in layouts))
    sandbox.ctl("refresh")


def look(sandbox, marks, layouts):
    """Returns the layouts whose command ran."""
    for name in layouts:
        sandbox.sh(f"cd {name}; {LOOK}", env={"MARKS": marks})
    ran = set(os.listdir(marks))
    for name in ran:
        (marks / name).unlink()
    return ran


@pytest.mark.slow
def test_no_layout_runs_a_command_until_the_sandbox_is_trusted(sandbox, workdir):
    make(sandbox, LAYOUTS)
    assert look(sandbox, workdir, LAYOUTS) == set()
    line = next(line for line in sandbox.errors().splitlines() if "./filter/.git/config" in line)
    assert "filter.x.clean" in line and "trust-git" in line
    sandbox.ctl("trust-git")
    assert look(sandbox, workdir, LAYOUTS) == set(LAYOUTS)


def test_trust_is_remembered_for_that_sandbox_alone(sandbox, pool, workdir):
    make(sandbox, ["hook", "fsmonitor"])
    sandbox.ctl("trust-git")
    sandbox.ctl("snapshot s")
    sandbox.ctl("fork copy")
    sandbox.ctl("restore s")
    sandbox.mount.remount()
    assert look(sandbox, workdir, ["hook", "fsmonitor"]) == {"hook", "fsmonitor"}
    assert look(pool.sandbox("copy"), workdir, ["hook", "fsmonitor"]) == set()
    assert sandbox.info()["trust_git"] and not pool.sandbox("copy").info()["trust_git"]
    sandbox.ctl("trust-git off")
    assert look(sandbox, workdir, ["hook", "fsmonitor"]) == set()
    with fails_with(errno.EINVAL):
        sandbox.ctl("trust-git no")


@pytest.mark.parametrize("backend_name,keys,ran", [
    ("local", {}, {"fsmonitor"}), ("bubblewrap", {}, set()),
    ("bubblewrap", {"trustGit": "true"}, {"fsmonitor"})])
def test_which_pools_are_guarded(make_mount, backend, workdir, keys, ran):
    sandbox = make_mount(backend, keys=keys).pool().create()
    make(sandbox, ["fsmonitor"])
    assert look(sandbox, workdir, ["fsmonitor"]) == ran


def test_a_hook_keeps_its_mode_and_its_text_but_cannot_be_run(sandbox):
    sandbox.must("mkdir -p d/update; echo '#!/bin/sh' >tool; chmod 755 tool; cp -p tool pre-push; "
                 "ln -s tool update")
    for name in ("pre-push", "update"):
        hook = sandbox.files / name
        assert (hook.stat().st_mode & 0o777, hook.read_text()) == (0o755, "#!/bin/sh\n")
        assert not os.access(hook, os.X_OK)
        with fails_with(errno.EACCES):
            subprocess.run([hook])
    assert os.readlink(sandbox.files / "update") == "tool"
    sandbox.sh("./tool; cd d/update")


@pytest.mark.parametrize("setup", [
    "git config core.worktree ../..",
    "git config core.worktree /etc",
    "ln -s . here; git config core.worktree ../here/..",
    "git config core.hooksPath ../hooks",
    "git config core.hooksPath '~/hooks'",
    "git config remote.origin.promisor true",
    "git config submodule.a.update '!true'",
    r"printf '[core \"fsmonitor\\0\"]\nbare=x\n' >>.git/config",
    "yes '# padding' | head -c 300000 >>.git/config",
], ids=range(9))
def test_a_value_that_leads_to_the_host_is_refused(sandbox, setup):
    sandbox.must(f"git init -q; {setup}")
    with fails_with(errno.EACCES):
        (sandbox.files / ".git/config").read_text()


def test_a_pointer_must_stay_inside(sandbox):
    pointers = {"a/.git": "gitdir: /etc", "b/.git": "gitdir: ../..", "c/.git": "gitdir: x/../y",
                "d/.git/commondir": "/etc", "e/.git/commondir": "deeper/than/this"}
    for path, text in pointers.items():
        sandbox.remote(f"mkdir -p $(dirname {path}); echo '{text}' >{path}")
    sandbox.ctl("refresh")
    for path in pointers:
        with fails_with(errno.EACCES):
            (sandbox.files / path).read_text()
        assert path in sandbox.errors()


def test_only_a_folder_that_has_looked_like_a_repository_is_judged(sandbox):
    text = "[core]\nfsmonitor = x\n"
    sandbox.must(f"mkdir .aws r; printf '{text}' | tee .aws/config >r/config; touch r/HEAD")
    assert (sandbox.files / ".aws/config").read_text() == text
    assert (sandbox.files / "r/HEAD").exists()
    sandbox.must("mv r old")
    assert not (sandbox.files / "r").exists()
    sandbox.must("cp -r .aws r")
    with fails_with(errno.EACCES):
        (sandbox.files / "r/config").read_text()


def test_a_repository_cannot_become_a_link_to_an_unjudged_folder(sandbox):
    sandbox.must("mkdir -p a/r b/r; touch a/r/HEAD; printf '[core]\\nfsmonitor=x' >b/r/config")
    (sandbox.files / "a/r/HEAD").read_text()
    sandbox.must("rm -r a; ln -s b a")
    with fails_with(errno.EACCES):
        (sandbox.files / "a/r/config").read_text()


def test_mercurial(sandbox):
    harmless = "# note\n[paths]\ndefault = https://example.com/r\n[ui]\nusername = A\n"
    harmful = ["[hooks]\npre-status = x\n", "%include other\n", "[ui]\rpager = x\n",
               "[paths] [hooks]\nx = y\n", "[extensions]\nx = x.py\n"]
    for number, text in enumerate([harmless, *harmful]):
        (sandbox.root / f"{number}/.hg").mkdir(parents=True)
        (sandbox.root / f"{number}/.hg/hgrc").write_text(text)
    sandbox.ctl("refresh")
    assert (sandbox.files / "0/.hg/hgrc").read_text() == harmless
    for number in range(1, 1 + len(harmful)):
        with fails_with(errno.EACCES):
            (sandbox.files / f"{number}/.hg/hgrc").read_text()


@pytest.mark.options("cache_timeout=0")
@pytest.mark.backends("bubblewrap")
@pytest.mark.slow
def test_a_job_that_swaps_the_configuration_never_gets_it_read(sandbox, workdir):
    make(sandbox, ["fsmonitor"])
    config = sandbox.root / "fsmonitor/.git/config"
    harmful = config.read_bytes()
    harmless = harmful.replace(b"\tfsmonitor", b"#fsmonitor")
    done = threading.Event()

    def swap():
        for text in itertools.cycle([harmless, harmful]):
            if done.is_set():
                break
            with open(config, "r+b") as file:
                file.write(text)

    swapper = threading.Thread(target=swap)
    swapper.start()
    outcomes = collections.Counter()
    try:
        sandbox.sh("cd fsmonitor; git status; true", env={"MARKS": workdir})
        while outcomes.total() < 20 or not (outcomes["read"] and outcomes[errno.EACCES]):
            try:
                assert (sandbox.files / "fsmonitor/.git/config").read_bytes() == harmless
                outcomes["read"] += 1
            except OSError as error:
                outcomes[error.errno] += 1
            assert outcomes.total() < 200, outcomes
    finally:
        done.set()
        swapper.join()
    assert os.listdir(workdir) == []


def test_ordinary_repositories_work_from_the_host(sandbox):
    sandbox.remote(f"""{PRELUDE}
        repo lib; repo origin; (cd origin; {GIT} submodule -q add ../lib lib; {GIT} commit -qm lib)
        git clone -q origin app; cd app; {GIT} submodule -q update --init
        git config user.name A; git config user.email a@example.com
        RUN=false; hook .husky/_/pre-commit; git config core.hooksPath .husky/_
        git worktree add -q ../second; git worktree add -q inner""")
    sandbox.ctl("refresh")
    done = sandbox.sh("cd app; echo 3 >f; echo 3 >lib/f; git status -s; git commit -qm 3 f; "
                      "git config pull.rebase true; git log --format=%s; "
                      "git -C lib log --format=%s")
    assert done.stdout == " M f\n m lib\n?? .husky/\n?? inner/\n3\nlib\n1\n1\n"
    assert sandbox.sh("cd app; git worktree add -q ../third; git -C ../third log -1 --format=%s"
                      ).stdout == "3\n"
    assert "config" not in sandbox.errors()


def test_the_users_own_settings_are_exempt(sandbox, workdir):
    sh("git init -q r; git -C r config alias.copied '!echo copied'", workdir)
    sandbox.sh(f"cp -a {workdir}/r a; rsync -a {workdir}/r/ b; mv b moved; cd a; "
               r"git config alias.set '!echo set'; printf '[alias]\nadded=!echo added\n' "
               ">>.git/config")
    sandbox.must("git -C a config user.name Agent")
    sandbox.mount.remount()
    assert sandbox.sh("git -C moved copied; cd a; git copied; git set; git added").stdout.split() \
        == ["copied", "copied", "set", "added"]

    for change, folder in [("git -C a config alias.set '!echo theirs'", "a"),
                           ("cp -r moved c", "c")]:
        sandbox.must(change)
        with fails_with(errno.EACCES):
            (sandbox.files / folder / ".git/config").read_text()


@pytest.mark.parametrize("theirs,ours,path", [
    ("", r"git config include.path ../x", ".git/config"),
    ("git config core.fsmonitor x", r"printf '[user]\nname=A\n' >>.git/config", ".git/config"),
    (r"printf '[core]\nfsmonitor=x' >text", "mv text .git/config", ".git/config"),
    ("mkdir -p bare/objects", r"printf '[alias]\nx=!y' >bare/config", "bare/config"),
], ids=["include", "append", "rename", "bare"])
def test_what_the_user_did_not_write_there_is_not_exempt(sandbox, theirs, ours, path):
    sandbox.must(f"git init -q; {theirs}")
    sandbox.sh(ours)
    with fails_with(errno.EACCES):
        (sandbox.files / path).read_text()


@pytest.mark.parametrize("theirs,ours,path", [
    (f'{GIT} commit -q --amend -F text; ln -sf config .git/COMMIT_EDITMSG',
     f"{GIT} commit -q --amend --no-edit", ".git/config"),
    ("ln -s config .git/notes", "cat text >.git/notes", ".git/config"),
    ("ln .git/config .git/notes", "cat text >.git/config", ".git/config"),
    (f"mv text config; git add config; {GIT} commit -qm 2; mkdir -p .git/w/refs; "
     "git config core.worktree w", "git checkout -q HEAD config", ".git/w/config"),
], ids=["message", "symlink", "hard_link", "checkout"])
def test_a_program_that_is_led_to_write_the_sandboxs_text_exempts_nothing(sandbox, theirs, ours,
                                                                          path):
    sandbox.remote(f"{PRELUDE}\nrepo .; printf '[core]\\nfsmonitor=x\\n' >text; {theirs}")
    sandbox.ctl("refresh")
    sandbox.sh(ours, check=False)
    sandbox.sync()
    assert "fsmonitor" in (sandbox.root / path).read_text()
    with fails_with(errno.EACCES):
        (sandbox.files / path).read_text()


def test_what_git_copied_while_the_sandbox_was_trusted_is_not_exempt(sandbox):
    sandbox.must("git init -q; git config core.pager x")
    sandbox.ctl("trust-git")
    sandbox.sh("git config user.name A")
    sandbox.ctl("trust-git off")
    with fails_with(errno.EACCES):
        (sandbox.files / ".git/config").read_text()


def test_the_parser_reads_what_git_reads(workdir):
    rng = random.Random(1)
    pieces = ["[core]", "[A.b]", '[s "X y"]', '[s  "q\\"\\z"]', "\n", "\n", "\n", "\r\n", "\r",
              "key", "Key-2", "\nk=", "\nk = ", " ", "\t", "=", '"', '" "', "\\\n", "\\\r\n", "\\n",
              "\\\\", '\\"', "#", ";", "x", "é", "[", "]", "\\", "\f"]
    files = [workdir / str(number) for number in range(600)]
    for file in files:
        start = rng.choice(["", "\ufeff[a]\n", "[a]k=", "[a]\n"])
        file.write_bytes((start + "".join(rng.choices(pieces, k=rng.randint(1, 9)))).encode())
    subprocess.run([BUILD_DIR / "tests/unit/list-settings", *files], check=True)
    sh('for f in *[0-9]; do git config -f $f --list -z >$f.git 2>&- || rm $f.git; done', workdir)

    def listed(path):
        """Since git 2.45, blanks within a value stay as they are."""
        return path.read_bytes().translate(bytes.maketrans(b"\t\r", b"  ")) \
            if path.exists() else None

    understood = 0
    for file in files:
        theirs = listed(file.with_suffix(".git"))
        assert listed(file.with_suffix(".ours")) == theirs, file.read_bytes()
        understood += bool(theirs)
    assert 100 < understood < 500
