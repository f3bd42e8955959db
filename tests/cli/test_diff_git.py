"""differently diff leaves out what git ignores, and keeps its patch out of repositories."""

import os

import pytest

from harness import sh
from harness.setups import run_on

pytestmark = pytest.mark.backends("local")
on_gcp = pytest.mark.backends("gcp")
with_both_toolsets = run_on([("gcp", "writeback", "gnu"), ("gcp", "writeback", "busybox")])

COMMIT = "git -c user.name=n -c user.email=n@example.com commit -qm m"
PROJECT = r"""git init -q . && mkdir sub build
    printf '.env\n*.log\nbuild/\n__pycache__/\n' >.gitignore
    printf '*.tmp\n!keep.log\n' >sub/.gitignore; echo private >>.git/info/exclude
    echo 1 | tee app .env private tracked.log build/tracked build/out sub/app sub/.env >/dev/null
    git add . && git add -f tracked.log build/tracked"""
WORK = r"""rm .env private build/out sub/.env; mkdir __pycache__; echo hidden >>.gitignore
    echo 2 | tee app tracked.log build/tracked hidden new.log __pycache__/x sub/app sub/x.tmp \
        sub/keep.log ':(odd' >/dev/null"""
CHANGES = ["M\t.gitignore", "A\t:(odd", "M\tapp", "M\tbuild/tracked", "A\thidden", "M\tsub/app",
           "A\tsub/keep.log", "M\ttracked.log"]
BARE = "mkdir -p objects refs && echo 'ref: refs/heads/main' | tee HEAD objects/x refs/x"


def diff(mount, *words, code=1, **options):
    done = mount.cli("diff", *words, check=False, **options)
    assert done.returncode == code, done.stderr
    return done.stdout


def names(mount, *words, **options):
    return diff(mount, "--name-status", *words, **options).splitlines()


def refusal(mount, *words):
    done = mount.cli("diff", *words, check=False)
    assert (done.returncode, done.stdout) == (2, ""), done.stderr
    return done.stderr


@pytest.fixture
def project(workdir):
    """A checkout in a/, and in b/ a copy with no repository that was worked in."""
    sh(f"mkdir a; cd a; {PROJECT}\ncd ..; cp -a a b; cd b; rm -rf .git; {WORK}", workdir)
    return workdir


def test_the_patch_has_only_the_work(sandbox, project):
    sh(f"cp -a b/. {sandbox.files}", project)
    a, box = project / "a", f"{sandbox.pool.name}/box"
    sh("git apply", a, stdin=diff(sandbox.mount, ".", box, cwd=a))
    assert (a / ".env").exists() and not (a / "__pycache__").exists()
    assert [(a / name).read_text() for name in ("app", "tracked.log", "hidden")] == ["2\n"] * 3
    diff(sandbox.mount, a, box, code=0)
    assert {"D\t.env", "A\t__pycache__/x"} < set(names(sandbox.mount, "--no-ignore", a, box))


@with_both_toolsets
def test_a_sandboxs_rules_are_only_data(sandbox, project):
    mount = sandbox.mount
    sh(f"git config core.fsmonitor 'touch {project}/ran'; cp -a . {sandbox.root}", project / "a")
    sandbox.ctl("refresh")
    sandbox.ctl("snapshot base")
    for old in ("gcp/box", "gcp/@base", sandbox.files, project / "a"):
        assert names(mount, old, project / "b") == CHANGES, old
    assert names(mount, sandbox.files / "sub", project / "b/sub") == ["M\tapp", "A\tkeep.log"]
    assert not (project / "ran").exists()


def test_a_subfolders_patch_applies_there(mount, project):
    sub = project / "a/sub"
    assert names(mount, ".", "../../b/sub", cwd=sub) == ["M\tapp", "A\tkeep.log"]
    sh("git apply", sub, stdin=diff(mount, ".", "../../b/sub", cwd=sub))
    assert (sub / "app").read_text() == "2\n" and (sub / ".env").exists()


def test_an_ignored_folder_counts_as_outside_the_repository(mount, project):
    sh("mkdir -p a/build/in c; echo own >a/build/in/.gitignore; cp a/build/in/.gitignore c;"
       "touch c/own c/new.log", project)
    inner = project / "a/build/in"
    assert names(mount, inner, project / "c") == ["A\tnew.log"]
    sh("git apply", inner, stdin=diff(mount, inner, project / "c"))
    assert (inner / "new.log").exists()


def test_each_kind_of_index_tells_what_is_tracked(mount, workdir):
    fill = "echo '*.log' >.gitignore; mkdir far; touch far/x a.log b.log; git add -f .gitignore " \
           f"far a.log; {COMMIT}"
    sh("mkdir b; echo 2 | tee b/a.log b/b.log", workdir)
    for number, script in enumerate([
            f"git init -q --object-format=sha256; {fill}",
            f"git init -q; {fill}; git update-index --split-index --index-version 4",
            f"git init -q; {fill}; git sparse-checkout set --cone --sparse-index near",
            f"git init -q ../main; (cd ../main; {fill}; git worktree add -q $OLDPWD)"]):
        sh(f"set -e; mkdir {number}; cd {number}; {script}", workdir)
        assert names(mount, "-x", "far", "-x", ".gitignore", workdir / str(number),
                     workdir / "b") == ["M\ta.log"], script


def test_a_nested_repository_has_its_own_rules(mount, workdir):
    sh("""git init -q a; cd a; printf '*.log\\nvendor\\n' >.gitignore
        git init -q lib; echo '*.o' >lib/.gitignore; touch lib/t.o; git -C lib add -f t.o
        git init -q vendor; ln -s lib link; cp -a . ../b; cd ../b; rm link; mkdir link
        echo 2 | tee lib/x.log lib/x.o lib/t.o vendor/x link/x link/x.log""", workdir)
    assert names(mount, workdir / "a", workdir / "b") == [
        "M\tlib/t.o", "A\tlib/x.log", "D\tlink", "A\tlink/x"]


def test_the_users_own_list_counts_and_no_scratch_is_left(mount, project):
    sh("mkdir tmp; echo app >list; git -C a config core.excludesFile $PWD/list; touch b/build/app;"
       "mkdir b/new; touch b/new/app", project)
    env = {**mount.env, "TMPDIR": str(project / "tmp")}
    assert names(mount, project / "a", project / "b", env=env) == CHANGES
    assert os.listdir(project / "tmp") == []


@on_gcp
def test_an_ignored_folder_is_not_read(sandbox, workdir):
    sh("echo data/ >.gitignore", workdir)
    sandbox.must("echo data/ >.gitignore; mkdir -p db/data; touch db/data/x; chmod 0 db/data/x")
    diff(sandbox.mount, workdir, "gcp/box", code=0)


def test_a_damaged_index_is_an_error(mount, project):
    (project / "a/.git/index").write_text("damaged")
    assert "--no-ignore" in refusal(mount, project / "a", project / "b")


# What side A has, what the sandbox makes, and the folder that the refusal names.
LAYOUTS = [
    ("", f"mkdir docs; cd docs; {BARE}", "docs"),
    ("", BARE, "."),
    ("", "mkdir d; touch d/HEAD d/commondir", "d"),
    ("", "mkdir d; touch d/head d/Objects; ln -s .. d/refs", "d"),
    ("mkdir -p d/objects d/refs", "mkdir d; touch d/HEAD", "d"),
    ("mkdir -p d/objects; echo HEAD >.gitignore; touch d/HEAD", "mkdir d; ln -s . d/refs", "d"),
    (f"mkdir d; cd d; {BARE}", f"mkdir d; cd d; {BARE}; touch config", "d"),
    ("mkdir d; echo 'gitdir: ../store' >d/.git", "mkdir store; touch store/config", "d/.git"),
    ("mkdir d; ln -s ../store d/.git", "mkdir store; touch store/config", "d/.git"),
    ("mkdir d; touch d/HEAD; echo ../store >d/commondir",
     "mkdir d store; touch d/HEAD store/config; echo ../store >d/commondir", "d"),
    ("mkdir .git; ln -s ../one .git/hooks; ln -s two one",
     "mkdir two; touch two/pre-commit; ln -s two one", ".git"),
    ("mkdir .git; ln -s ../way/hooks .git/hooks", "ln -s elsewhere way", ".git"),
    ("mkdir .git; ln -s .git link; printf 'link\\n!link/\\n' >.gitignore",
     "mkdir link; touch link/config", ".git"),
]


@with_both_toolsets
def test_a_patch_stays_out_of_repositories(sandbox, pool, workdir):
    other = pool.create("other")
    other.must("true")
    for number, (old, new, folder) in enumerate(LAYOUTS):
        # Side A takes turns, since a folder and a sandbox are searched by different programs.
        in_sandbox = number % 2 == int(sandbox.must("find . -prune -printf 1 2>&- || echo 0"))
        root = other.root if in_sandbox else workdir
        for place, script in ((root, old), (sandbox.root, new)):
            sh(f"find . -mindepth 1 -delete; {script}", place)
        said = refusal(sandbox.mount, "gcp/other" if in_sandbox else workdir, "gcp/box")
        assert f"folder '{folder}'" in said and "trust-git" in said, (old, new)


@on_gcp
def test_ordinary_work_beside_repositories_gives_a_patch(sandbox, workdir):
    fixture = f"mkdir fixture; (cd fixture; {BARE})"
    sh(f"""git init -q main; cd main; {fixture}; git add .; {COMMIT}
        git clone -q --bare . ../bare; git -C ../bare worktree add -q tree""", workdir)
    sandbox.must(f"{fixture}; mkdir -p src/objects src/refs src/head; touch src/objects/a "
                 "src/refs/a src/head/a src/config")
    for old in ("main", "bare/tree"):
        assert diff(sandbox.mount, workdir / old, "gcp/box").count("new file") == 4


@on_gcp
def test_trust_git_lifts_the_refusal(sandbox, workdir):
    mount = sandbox.mount
    sandbox.must(f"mkdir docs; cd docs; {BARE}")
    sandbox.ctl("snapshot base")
    assert "A\tdocs/HEAD" in names(mount, workdir, "gcp/box")
    diff(mount, "--exclude", "docs", workdir, "gcp/box", code=0)
    for new in ("gcp/box", "gcp/@base", sandbox.files):
        assert "'docs'" in refusal(mount, "--no-ignore", workdir, new)
    sandbox.ctl("trust-git")
    for new in ("gcp/box", sandbox.files):
        assert "b/docs/HEAD" in diff(mount, workdir, new)
    sandbox.ctl("trust-git off")
    refusal(mount, workdir, "gcp/box")


def test_a_pool_may_trust_git(make_mount, workdir):
    mount = make_mount(pools={"plain": {"adapter": "local"},
                              "wary": {"adapter": "local", "trustGit": "false"}})
    for name in ("plain", "wary"):
        mount.pool(name).create("box").must(BARE)
    assert "b/HEAD" in diff(mount, workdir, "plain/box")
    assert "'.'" in refusal(mount, workdir, "wary/box")
