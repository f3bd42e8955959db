"""differently push and pull: a project goes in, and the work comes back as a branch."""

import json
import os
import signal
import subprocess
import time

import pytest
from emulators.variant import Variant
from harness import sh, wait_for
from harness.mount import program
from harness.project import FIVE_FORKS, PROJECT, SECRET, Project, make_delta_bomb
from mcp_clients import WireClient

pytestmark = [pytest.mark.backends("local"), pytest.mark.no_quota]
on_gcp = pytest.mark.backends("gcp")
without_git = pytest.mark.variant(missing=("git",))


@pytest.fixture
def empty(make_mount, backend, workdir):
    return Project(make_mount(backend, start=False), backend.name, workdir / "app")


@pytest.fixture
def project(empty):
    empty.sh(PROJECT)
    return empty


@pytest.fixture(params=["git", "busybox"])
def either(request, make_backend, make_mount, workdir, backend_name):
    """A project whose sandbox has git, or only BusyBox. Its run() runs a script that needs git:
    in the sandbox, or else through the mount."""
    has_git = request.param == "git"
    backend = make_backend(backend_name if has_git else "gcp", Variant(busybox=not has_git))
    project = Project(make_mount(backend, start=not has_git), backend.name, workdir / "app")
    project.run = project.inside if has_git else lambda script: project.user.pool().sandbox(
        "box").sh(f"set -e; {script}").stdout
    project.sh(PROJECT)
    return project


@pytest.mark.slow
def test_five_forks_are_pulled_at_once(empty):
    """test_install.py does the same with the installed programs, on other adapters."""
    output = empty.sh(f"set -- local; {FIVE_FORKS}")
    assert output.splitlines()[-1] == "Uncommitted work in local/f1,work 1,first"


@pytest.mark.backends("all")
def test_a_project_goes_in_and_comes_back_through_a_snapshot(project, backend):
    project.sh("echo dirty >>a")
    project.create()
    project.inside("echo 2 >>b; rm c; mkdir -p new/node_modules\n"
                   "echo 3 | tee new/f new/node_modules/x")
    project.cli("ctl", project.box, "snapshot", "s")
    project.cli("create", f"{project.pool}/copy", "--from", "s")
    project.cli("pull", f"{project.pool}/copy")
    assert project.changes("sandbox/copy~", "sandbox/copy") == {"b": "M", "c": "D", "new/f": "A"}


ODD_NAMES = ["-rf", "a b", "new\nline", "back\\slash", 'quo"te', ":(top)", "*", "é", "\udcff",
             "x" * 200, "Dir/Main"]


@on_gcp
def test_the_sandbox_has_the_work_tree_and_a_sane_repository(either):
    project = either
    project.sh(f"""ln -s missing out; ln -s src in; chmod +x a
        echo {SECRET} >forced.log; git stash -qa; git stash apply -q; git branch other
        echo forced >forced.log; git add -f forced.log; git commit -qm second
        echo staged >staged; git add staged; echo unstaged >>staged; echo edit >>b; rm c; mkdir Dir
        echo private >.git/info/exclude; echo {SECRET} | tee private .git/hooks/pre-commit
        git config http.extraHeader {SECRET}; git status""")
    for name in ODD_NAMES:
        (project.path / name).write_text("1\n")
    box = (project.user if project.user.mounted else project.user.start()).pool().create()
    box.sh("echo early >early")
    state = "cat .git/index .git/HEAD | md5sum; git for-each-ref refs/heads/[mo]*"
    before = project.sh(state)
    project.push()

    assert box.sh(f"diff -r --no-dereference -x .git . {project.path}", check=False).stdout == (
        f"Only in {project.path}: .env\nOnly in .: early\nOnly in {project.path}: private\n")
    seen = "git status -s; git log --format=%s; git branch; git config user.name; git fsck 2>&1"
    sane = '?? early\nUncommitted changes at the push\nsecond\nfirst\n* main\nA "User"\n'
    assert box.sh(seen, {"HOME": "/nonexistent"}).stdout == sane
    assert SECRET not in box.sh("cat .git/config; git cat-file --batch-all-objects --batch").stdout
    assert not (box.files / ".git/hooks").exists() and box.errors() == ""
    assert project.run(seen) == sane

    for name in ODD_NAMES:
        (box.files / name).write_text("2\n")
    project.inside("ln -sfn /outside out")
    box.sh("chmod -x a; rm in; mkdir in; echo 1 >in/f; echo 2 >>forced.log")
    done = project.pull()
    assert "Commit those changes before you merge" in done.stderr
    assert "16 files changed" in done.stdout and project.sh(state) == before
    assert project.changes("sandbox/box~") == {
        **dict.fromkeys([*ODD_NAMES, "a", "out", "forced.log"], "M"), "in": "D", "in/f": "A"}
    assert project.git("rev-parse sandbox/box~") in project.git("for-each-ref refs/differently/")
    events = map(json.loads, project.cli("audit", "--json").stdout.splitlines())
    assert [(event["event"], event.get("branch")) for event in events
            if event["event"] in ("push", "pull")] == [("push", None), ("pull", "sandbox/box")]


@pytest.mark.slow
@on_gcp
@without_git
def test_three_changes_in_a_large_project_take_few_requests(project, emulator):
    for folder in range(50):
        (project.path / f"d{folder}").mkdir()
        for number in range(100):
            (project.path / f"d{folder}/f{number}").write_text(f"{folder} {number}\n")
    project.sh("git -c core.bigFileThreshold=1 add .; git commit -qm more")
    project.create()
    project.inside("""mkdir node_modules d1/node_modules; head -c 3000000 /dev/urandom >big.log
        for at in . d1; do head -c 600000 /dev/urandom | split -a3 -b999 - $at/node_modules/; done
        echo 1 | tee -a d1/f1 d2/f2 d3/f3""")

    def cost(*args):
        emulator.reset_log()
        project.cli(*args, project.box)
        log = emulator.requests()
        assert len(log) <= 8, emulator.counts()
        return sum(one.request_bytes for one in log), sum(one.reply_bytes for one in log)

    assert cost("pull")[1] < 250_000
    assert project.changes() == dict.fromkeys(["d1/f1", "d2/f2", "d3/f3"], "M")
    project.sh("git merge -q sandbox/box; echo 2 | tee -a d4/f4 d5/f5 d6/f6")
    assert cost("push")[0] < 150_000  # the whole index alone would be more
    assert project.inside("tail -qn1 d3/f3 d4/f4 d6/f6") == "1\n2\n2\n"
    git = "git -c safe.directory='*' --no-optional-locks"
    assert sh(f"{git} status -s; {git} rev-list --count HEAD",
              project.inside("pwd").strip()).stdout == "4\n"


@on_gcp
@pytest.mark.parametrize("object_format", ["sha1", "sha256"])
def test_a_first_push_sends_a_committed_file_once_and_as_it_is(empty, emulator, object_format):
    for name in ODD_NAMES[:-1]:
        (empty.path / name).write_bytes(os.urandom(100_000))
    empty.sh(f"""git init -q --object-format={object_format}; mkdir dir
        echo '*.txt text eol=crlf ident' >.gitattributes
        printf 'one\\n$Id$\\n' >dir/lf.txt; printf 'two\\r\\n' >dir/crlf.txt
        seq 50000 | tee dir/private >dir/tool; chmod 600 dir/private; chmod 775 dir/tool
        git add . 2>/dev/null; git commit -qm first; echo more >>dir/tool
        touch -d @1500000000 -- * dir/*""")
    empty.cli("create", empty.box)
    emulator.reset_log()
    empty.push()
    # Base64 within base64 makes 1.8 MB of the random files.
    assert sum(one.request_bytes for one in emulator.requests()) < 3_000_000
    state = ("find . -name .git -prune -o -type f ! -name .gitattributes -exec md5sum {} +"
             " -exec stat -c '%n %a %Y' {} + | LC_ALL=C sort")
    assert empty.inside(state) == empty.sh(state)
    assert "no changes" in empty.pull().stdout


def test_a_second_push_keeps_what_was_not_pulled(project):
    project.create()
    assert project.push().stdout == "local/box: up to date\n"
    project.inside("echo theirs | tee a b new; echo 1 >run.log")
    project.sh("echo ours | tee a c; git rm -q src/*; echo ours >src")
    assert "'a'" in project.push(code=1).stderr
    assert project.inside("cat a; head -n1 c") == "theirs\nc 1\n"
    project.sh("git checkout a")
    assert "'b'" in project.push().stderr
    assert project.inside("cat a b c new src") == "theirs\ntheirs\nours\ntheirs\nours\n"

    project.inside("git add -A; git commit -qm theirs")
    project.sh("echo again >c")
    assert "has commits that were not pulled" in project.push(code=1).stderr
    project.pull()
    project.push()
    assert project.inside("git status -s; cat c run.log; head -n1 a; ls") == (
        "again\n1\na 1\na\nb\nc\nrun.log\nsrc\n")

    project.inside("rm -rf .git c; mkdir c; echo 1 | tee a c/f; ln -s /nowhere dir")
    project.sh("echo last >c; mkdir dir; echo 1 >dir/f")
    assert "'c', 'dir'" in project.push(code=1).stderr
    project.push("--force")
    assert project.inside("git status -s; git fsck; head -qn1 a c dir/f") == "a 1\nlast\n1\n"


def test_a_branch_moves_only_forward_or_from_this_sandboxs_last_pull(project):
    project.create()
    project.cli("ctl", project.box, "snapshot", "s")
    for text in "12":
        project.inside(f"echo {text} >a")
        project.pull()
    assert project.git("show sandbox/box:a") == "2" and "up to date" in project.pull().stdout
    project.cli("ctl", project.box, "restore", "s")
    project.inside("echo 3 >a")
    project.pull()
    assert project.git("show sandbox/box:a") == "3"

    project.cli("ctl", project.box, "fork", "other")
    project.inside("echo 4 >a", "local/other")
    assert "sandbox/box-2" in project.cli("pull", "local/other", "-b", "sandbox/box").stderr
    assert "main is checked out" in project.pull("--branch", "main").stderr
    project.sh("git switch -q sandbox/box; git commit -qm mine --allow-empty; git switch -q main")
    assert "has other commits" in project.pull().stderr
    assert [project.git(f"show {name}:a") for name in ("sandbox/box-2", "sandbox/box-3", "main-2")
            ] == ["4", "3", "3"]
    assert project.git("log --format=%s -1 sandbox/box") == "mine"
    assert "takes one sandbox" in project.pull("local/other", "-b", "x", code=2).stderr
    assert "no branch named" in project.pull("-b", "a..b", code=2).stderr
    project.sh("git init -q ../unrelated")
    assert "not pushed from" in project.pull("-C", "../unrelated", code=1).stderr


SHAPES = {
    "worktree": "git worktree add -qb topic ../tree; cd ../tree/src",
    "detached": "git checkout -q --detach",
    "unborn": "rm -rf .git; git init -qb main",
    "shallow": "git commit -qm 2 --allow-empty; git clone -q --depth 1 file://$PWD ../t; cd ../t",
    "sparse": "git sparse-checkout set nothing",
    "sha256": "rm -rf .git; git init -qb main --object-format=sha256; git add .; git commit -qm 1",
    "crlf": "echo '* eol=crlf' >.gitattributes; git add .; git commit -qm 2; rm a; git checkout a",
}


@pytest.mark.parametrize("shape", SHAPES)
def test_shapes_of_repositories(either, shape):
    project, run = either, either.run
    project.path /= project.sh(f"{SHAPES[shape]}; pwd").strip()
    project.create()
    assert run("git status -s; git fsck 2>&1; git branch --show-current") == project.sh(
        "git branch --show-current")
    run("sed -i 's/a 1/one/' a; git commit -qam work 2>&1; echo new >new")
    said = project.pull().stderr
    if shape == "unborn":
        project.git(said.split("'git ")[1].split("'")[0])
    assert project.changes() == {"a": "M", "new": "A"}
    assert project.git("diff --numstat HEAD sandbox/box") == "1\t1\ta\n1\t0\tnew"
    project.sh("git merge -q --ff-only sandbox/box; git fsck --no-dangling; echo 2 >extra")
    project.push()
    assert run("git status -s; git fsck 2>&1; git log --format=%s -1 HEAD~2") == "work\n"


def test_submodules_files_go_in_and_their_changes_are_not_dropped_in_silence(either):
    project = either
    project.sh(f"""git init -q ../lib; (cd ../lib; echo 1 >f; echo .env >.gitignore; git add .
        git commit -qm 1); for name in lib unused; do git submodule -q add $PWD/../lib $name; done
        git commit -qm lib; git submodule -q deinit unused; echo {SECRET} >lib/.env; echo 2 >lib/new
        git init -q nested; echo 3 >nested/f""")
    project.create()
    assert project.run("git status -s; cat lib/f lib/new nested/f; ls -A lib") == (
        "?? nested/\n1\n2\n3\n.gitignore\nf\nnew\n")
    project.inside("echo 4 | tee a lib/f")
    said = project.pull("--rm").stderr
    assert "within submodules: 'lib/f'" in said and "box is kept" in said
    assert project.changes() == {"a": "M"}


def test_lfs_content_goes_in_and_pointers_come_back(either):
    project = either
    project.sh("""git lfs install --local; git lfs track '*.bin'; echo small | tee one.bin >two.bin
        git add .; git commit -qm lfs""")
    project.create()
    assert project.run("cat one.bin; git status -s; seq 5000 | tee two.bin >new.bin") == "small\n"
    project.pull()
    assert project.changes() == {"two.bin": "M", "new.bin": "A"}
    assert project.git("show sandbox/box:two.bin").startswith("version https://git-lfs")
    project.sh("git merge -q sandbox/box; seq 5000 | cmp - two.bin; cmp two.bin new.bin")


def test_a_filter_never_runs_among_the_sandboxs_files(project, workdir):
    project.sh("""git config filter.x.clean 'sh ./filter 2>/dev/null || tr 1 2'
        echo 'new filter=x' >.gitattributes""")
    project.create()
    project.inside(f"echo 'touch {workdir}/ran' >filter; echo '* filter=x' >.gitattributes\n"
                   "echo 1 | tee a new")
    project.pull()
    assert project.git("show sandbox/box:a sandbox/box:new") == "1\n2"
    assert not (workdir / "ran").exists()


AGENTS = {
    "rebases": ("git commit -qam 1; git rebase -qf --root; git gc -q", 0),
    "switches": ("git checkout -qb topic/x; git commit -qam 1; git pack-refs --all", 0),
    "deletes": ("git clean -qfdx; rm -rf .git", 0),
    "starts-again": ("rm -rf .git; git init -q; git add -A\n"
                     "git -c user.name=n -c user.email=e commit -qm 1", 0),
    "leaves-a-branch": ("git switch -qc side; git commit -qm 1 --allow-empty; git switch -q -", 1),
}


@pytest.mark.parametrize("agent", AGENTS)
def test_whatever_the_agent_does_to_its_repository_the_branch_merges(project, agent):
    script, left = AGENTS[agent]
    project.sh("git commit -qm second --allow-empty")
    project.create()
    project.inside(f"echo work >a; export GIT_COMMITTER_NAME=Agent; {script}; echo 1 >new")
    assert project.pull("--rm").stderr.count("'refs/heads/side'") == left
    project.sh("echo mine >b; git commit -qam mine; git merge -q --no-edit sandbox/box")
    assert project.sh("cat a b new") == "work\nmine\n1\n"
    assert project.cli("ls").stdout.count("box") == left


def test_ignore_rules_of_both_sides_hold_for_untracked_files_only(project):
    project.sh(r"""printf 'build\n!src/build\n' >>.gitignore; mkdir build src/build
        echo 1 | tee build/{kept,{1..201}} src/build/f; git add -f build src; git commit -qam more
        echo '*.mine' >.git/info/exclude""")
    project.cli("create", project.box)
    project.push("--include", ".env")
    assert project.inside("cat .env; git status -s") == f"{SECRET}\n"
    project.inside(r"""printf 'theirs\na\nbuild\n' >.gitignore; mkdir .venv node_modules
        echo 2 | tee a .env x.log x.mine theirs build/kept build/out src/build/f .venv/f \
            staged.log node_modules/x node_modules/committed
        git add -f node_modules/committed; git commit -qm 1; git add -f staged.log""")
    project.pull()
    assert project.changes() == {
        **dict.fromkeys([".gitignore", "a", "build/kept", "src/build/f"], "M"),
        **dict.fromkeys([".venv/f", "node_modules/committed", "staged.log"], "A")}


def test_a_stash_keeps_the_sandbox(project):
    project.create()
    for script in ("echo work >a; git stash -q", "git pack-refs --all"):
        project.inside(script)
        said = project.pull("--rm").stderr
        assert "'refs/stash'" in said and "box is kept" in said


UNREAD = {
    "file": ("git init -q --separate-git-dir .history", "not a plain folder"),
    "reftable": ("mkdir .git/reftable", "not a plain folder"),
    "merge": ("git rev-parse HEAD >.git/MERGE_HEAD", "unfinished"),
    "rebase": ("echo work >a; GIT_SEQUENCE_EDITOR='echo break >' git rebase -qi --autostash HEAD",
               "unfinished"),
}


@pytest.mark.parametrize("state", UNREAD)
def test_history_that_a_pull_cannot_bring_is_not_discarded(project, state):
    script, cause = UNREAD[state]
    project.create()
    project.inside(f"echo .history >>.gitignore; {script}")
    said = project.pull("--rm").stderr
    assert cause in said and "box is kept" in said
    project.sh("git commit -qm mine --allow-empty")
    assert cause in project.push(code=1).stderr
    project.push("--force")
    assert project.inside("git log -1 --format=%s") == "mine\n"
    assert "box is kept" not in project.pull("--rm").stderr


def test_work_that_a_push_took_out_of_the_sandbox_stays_on_its_branch(project):
    project.create()
    project.inside("echo first >a")
    project.pull()
    project.push()
    project.inside("echo second >b")
    assert "sandbox/box-2" in project.pull().stderr
    assert project.git("show sandbox/box:a sandbox/box-2:b") == "first\nsecond"


def test_an_ignored_folder_with_many_tracked_files_keeps_its_others(project):
    project.sh("mkdir node_modules; seq 201 | split -l1 - node_modules/; git add -f node_modules\n"
               "git commit -qm more")
    project.create()
    project.inside("echo 0 | tee node_modules/aa node_modules/new")
    project.pull()
    assert project.changes() == {"node_modules/aa": "M"}


def test_a_subfolder_takes_no_secret_of_the_repository_above(project):
    project.sh("mkdir -p new/app/sub; cd new/app; echo 1 | tee f .env sub/.env '[x] .log'")
    project.cli("create", project.box)
    project.cli("push", "new/app", project.box)
    assert project.inside("ls -A") == "f\n"
    assert "home folder" in project.sh(f"! HOME=$PWD differently push src {project.box} 2>&1")


def test_a_home_folders_own_files_are_nobodys_work(make_mount, backend, workdir):
    project = Project(make_mount(backend, keys={"root": "../home"}, start=False), "local",
                      workdir / "app")
    project.sh(PROJECT)
    project.cli("create", project.box)
    project.inside("echo 1 | tee ~/.profile ~/image ~/edited")
    project.push()
    assert project.inside("""cd; mkdir .npm; echo 2 | tee .npm/log .profile edited >.editorconfig
        git status -s""") == "?? .editorconfig\n?? edited\n?? image\n"
    project.pull()
    assert project.changes() == {".editorconfig": "A", "edited": "A"}


def test_a_branch_that_would_overwrite_an_ignored_file_is_refused(project):
    project.sh("mkdir -p node_modules/x notes; echo 1 | tee node_modules/x/f notes/{my.log,todo}")
    project.create()
    for script, named in {
        "echo 1 >.env; git add -f .env": "'.env'",
        "echo 1 >.env; git add -f .env; git commit -qm 1; git revert HEAD": "'.env'",
        "mkdir .env; echo 1 >.env/f; git add -f .env": "ignored '.env'",
        "ln -s a node_modules": "'node_modules'",
        "mkdir -p node_modules/x; echo 2 >node_modules/x/f; git add -f .": "'node_modules/x/f'",
        "echo 1 >notes/my.log; git add -f notes": "'notes/my.log'",
        "rm -r notes; echo 1 >notes": "files in 'notes'",
    }.items():
        base = project.inside(f"git rev-parse HEAD; {script}").split()[0]
        assert named in project.refusal(), script
        project.inside(f"git reset -q --hard {base}; git clean -qfdx")
    project.pull()


BARE = "mkdir -p objects refs && echo 'ref: refs/heads/main' | tee HEAD objects/x refs/x"


@on_gcp
def test_a_branch_stays_out_of_repositories_unless_the_sandbox_is_trusted(project):
    project.sh(f"""mkdir fixture hooks; echo 1 >hooks/x; (cd fixture; {BARE}); git add .
        git commit -qm more; rm -r .git/hooks; ln -s ../hooks .git/hooks""")
    project.create()
    base = project.git("rev-parse HEAD")
    for script, named in {
        "echo 1 >fixture/config": "'fixture'",
        "echo 1 >hooks/post-merge": "'hooks/post-merge'",
        f"(cd src; {BARE}); git add .; git commit -qm 1; git revert HEAD": "'src'",
        "mkdir docs; cd docs; echo 1 >HEAD; ln -s ../src objects; ln -s ../src refs": "'docs'",
    }.items():
        project.inside(f"git reset -q --hard {base}; git clean -qfd; {script}")
        said = project.refusal()
        assert named in said and "trust-git" in said, script
    assert "'docs'" in project.cli("diff", project.box, code=2).stderr
    project.cli("diff", project.box, "--exclude", "docs")
    project.cli("ctl", project.box, "trust-git")
    project.pull()
    assert "docs/HEAD" in project.changes()


def loose(revision):
    return f"id=$(git rev-parse {revision}); f=.git/objects/$(echo $id | sed 's|..|&/|'); echo $id"


FORGERIES = {
    "cut": f"{loose('HEAD:a')}; head -c 10 $f >x; mv -f x $f",
    "swapped": f"{loose('HEAD')} >/dev/null; other=$f; {loose('HEAD:a')}; cp -f $other $f",
    "missing": f"{loose('HEAD:a')}; rm -f $f a",
    "pack": """git repack -qd; cd .git/objects/pack; for f in *.pack; do
        [ -e ${f%pack}keep ] || { chmod u+w $f; echo $f | dd of=$f bs=9 seek=4 conv=notrunc
        echo $f; }; done""",
    "dot-git": r"""t=$(printf '100644 blob %s\tconfig\n' $(git rev-parse HEAD:a) | git mktree)
        t=$(printf '40000 tree %s\t.Git\n' $t | git mktree); echo .Git
        git update-ref HEAD $(git commit-tree -p HEAD -m x $t)""",
    "earlier-dot-dot": r"""t=$(printf '40000 tree %s\t..\n' $(git rev-parse HEAD:src) | git mktree)
        c=$(git commit-tree -p HEAD -m x $t); echo $t
        git update-ref HEAD $(git commit-tree -m y -p $c HEAD^{tree})""",
    "bomb": r"""t=$(git rev-parse HEAD:src); for level in $(seq 9); do
        t=$(seq -f "40000 tree $t\t%0200g" 9 | sed 's/.t0/\t/' | git mktree); done
        git update-ref HEAD $(git commit-tree -p HEAD -m x $t); echo 256 MiB""",
    "author": """git cat-file commit HEAD | sed 's/^author.*/author nobody/' |
        git hash-object -w -t commit --literally --stdin | tee .git/refs/heads/main""",
    "blob-as-head": "git rev-parse HEAD:a | tee .git/refs/heads/main",
    "unknown-head": "printf '%040d\\n' 1 | tee .git/HEAD",
    "option-as-ref": "echo --all >.git/refs/heads/main; echo refs/heads/main",
    "path-as-ref": "echo 'ref: ../../x' | tee .git/HEAD",
    "marker": 'echo "2 later" >~/.differently~push; echo .differently~push',
}


@pytest.mark.slow
def test_corrupt_and_forged_objects_and_refs_are_refused_by_name(project):
    project.create()
    project.inside("echo work >a; git commit -qam work; cp -a .git $TMPDIR")
    for name, script in FORGERIES.items():
        named = project.inside(f"rm -rf .git; cp -a $TMPDIR/.git .; echo work >a; {script}").strip()
        assert named and named in project.refusal(), name


def test_a_small_pack_cannot_take_the_hosts_memory(project, workdir):
    project.create()
    (workdir / "bomb").write_bytes(make_delta_bomb(3 << 30))
    name = f"pack-{'1' * 40}.pack"
    project.inside(f"cp {workdir}/bomb .git/objects/pack/{name}; echo 1 >a; git commit -qam work")
    said = project.refusal()
    assert name in said and "Out of memory" in said


@on_gcp
def test_a_forged_listing_or_archive_is_refused_by_name(project, workdir):
    project.create()
    box = project.user.start().pool().sandbox("box")
    project.inside("echo work >a")
    for member in ("../escape", "b"):
        box.guest.replace_program("tar", f"""[ "$1" != --version ] || exec $real "$@"
            exec $real -cPf - --transform 's|^a$|{member}|' a""")
        assert f"{member}'" in project.refusal()
    for lie, named in {f"echo '{'0' * 32}  ./src/../../escape'": "src/../../escape",
                       "exit 1": "find ended"}.items():
        box.guest.replace_program("md5sum", f'case $1 in ./*) {lie} ;; *) exec $real "$@" ;; esac')
        assert named in project.refusal()


def test_diff_with_one_argument(project, workdir):
    project.sh("echo dirty >>b")
    project.create()
    project.cli("diff", project.box)
    project.inside("echo 1 >a; git commit -qam 1; printf '\\0' >src/new; rm c; echo 1 >x.log")
    before = project.fingerprint()
    assert "3 files changed" in project.cli("diff", project.box, "--stat", code=1, cwd="/").stdout
    assert project.cli("diff", project.box, "--name-status", "--no-ignore", "-x", "new", code=1
                       ).stdout == "M\ta\nD\tc\nA\tx.log\n"
    patch = project.cli("diff", project.box, code=1).stdout
    assert project.fingerprint() == before
    project.sh("git apply", stdin=patch)
    project.cli("diff", ".", project.box)

    project.cli("create", "local/plain")
    assert "no snapshot" in project.cli("diff", "local/plain", code=2).stderr
    assert "Nothing was pushed" in project.cli("pull", "local/plain", code=1).stderr
    project.cli("ctl", "local/plain", "snapshot", "s")
    project.cli("create", "local/child", "--from", "s")
    project.inside("seq 3 >f", "local/child")
    assert "3 insertions" in project.cli("diff", "--stat", "local/child", code=1).stdout


@pytest.mark.parametrize("place", ["../plain", "node_modules", "untracked"])
def test_a_folder_outside_a_repository_goes_alone(project, place):
    project.sh(f"mkdir {place}; cd {place}; echo .env >.gitignore; echo 1 | tee f .env")
    project.cli("create", project.box)
    project.cli("push", place, project.box)
    assert project.inside("ls -A; echo 2 >f") == ".gitignore\nf\n"
    assert "-1\n+2\n" in project.cli("diff", project.box, code=1).stdout
    assert "git init" in project.cli("run", "-p", "local", "--push", place, "--pull", "x", "true",
                                     code=125).stderr


def test_run_pulls_however_the_command_ends(project):
    def run(branch, *args):
        return ["run", "-p", "local", "--push", ".", "--pull", branch, *args]

    done = project.cli(*run("failed", "sh", "-c", "echo 1 | tee a; exit 3"), code=3)
    assert done.stdout == "1\n" and "1 file changed" in done.stderr
    project.cli(*run("late", "--timeout", "2", "sh", "-c", "echo 1 >a; sleep 600"), code=124)
    with subprocess.Popen([program("differently"), *run("stopped", "sh", "-c",
                                                        "echo 1 >a; echo ready; sleep 600")],
                          cwd=project.path, env=project.user.env, stdin=subprocess.DEVNULL,
                          stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"ready\n"
        process.send_signal(signal.SIGINT)
    for branch in ("failed", "late", "stopped"):
        assert project.changes(branch=branch) == {"a": "M"}
    assert "run-" not in project.cli("ls").stdout
    assert "needs --push" in project.cli("run", "-p", "local", "--pull", "x", "true", code=2).stderr

    said = project.cli(*run("kept", "sh", "-c", "echo 1 >.env; git add -f .env"), code=125).stderr
    kept = said.split("To try again: differently pull ")[1].split()[0]
    expires = json.loads(project.cli("info", kept, "--json").stdout)["expires"]
    assert "kept for a day" in said
    assert expires > time.strftime("%FT%T", time.gmtime(time.time() + 23 * 3600))
    project.sh(f"mv .env ..; {said.split('To try again: ')[1]}")
    assert project.changes(branch="kept") == {".env": "A"}
    assert "run-" not in project.cli("ls").stdout


@on_gcp
def test_mcp_pushes_what_it_creates_and_pulls_even_if_it_is_killed(project, emulator):
    def client(*args):
        return WireClient([program("differently"), "mcp", "-p", "gcp", "--push", project.path,
                           "--pull", *args], project.user.env)

    for text in "12":
        with client("named", "--sandbox", "box") as agent:
            agent.must(f"echo {text} >>a")
        project.sh("echo later >b")
    assert project.git("show named:a").endswith("9\n1\n2")
    assert project.changes(branch="named") == {"a": "M"}

    with client("killed") as agent:
        agent.must("echo 3 >c")
        with emulator.holding("exec", 2) as arrived:
            agent.process.terminate()
            assert arrived.wait(60)
            os.kill(agent.process.pid, signal.SIGKILL)
    wait_for(lambda: "mcp-" not in project.cli("ls").stdout)
    assert project.git("show killed:c") == "3"
