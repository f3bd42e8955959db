"""Everyday programs on files/, judged by the files that the sandbox ends up with."""

import os
import pty
import select
import subprocess

import pytest

from emulators.variant import SYSTEM_PATH
from harness import make_source_tree, sh, tree, wait_for
from harness.setups import MAIN, OTHER_BACKENDS, SERVERS, run_on

pytestmark = [run_on(MAIN + OTHER_BACKENDS + SERVERS), pytest.mark.no_quota]

GIT = {"GIT_AUTHOR_NAME": "t", "GIT_AUTHOR_EMAIL": "t@example.invalid", "GIT_TEMPLATE_DIR": "",
       "GIT_COMMITTER_NAME": "t", "GIT_COMMITTER_EMAIL": "t@example.invalid"}


@pytest.fixture
def source(workdir):
    """A small tree with one of everything that a copy can get wrong."""
    top = make_source_tree(workdir / "source", files=6, folders=3)
    sh("""mkdir empty; touch zero; head -c 150000 /dev/urandom >blob; echo true >run; chmod 751 run
          echo fixed >lib0/fixed; chmod 444 lib0/fixed; ln run lib1/same; ln -s ../run lib2/link
          find . -exec touch -h -d @1500000000 {} +""", top)
    return top


def landed(sandbox, folder=".", times=False):
    sandbox.sync()
    return tree(sandbox.root / folder, times)


def contents(sandbox):
    return {path: facts[-1] for path, facts in landed(sandbox).items()}


def test_vim_and_sed(sandbox):
    sandbox.sh("""set -e; echo 0 >f; chmod 640 f
        for way in yes no auto; do
          vim -Nu NONE -i NONE -es -c "set backupskip= backup backupcopy=$way updatecount=1" \
            -c 'set swapfile directory=.' -c 'e f' -c "normal o$way" -c preserve \
            -c 'if !filereadable(".f.swp") | cquit | endif' -c wq
        done
        sed -i s/0/sed/ f""")
    assert contents(sandbox) == {"f": b"sed\nyes\nno\nauto\n", "f~": b"0\nyes\nno\n"}
    assert landed(sandbox)["f"][0] == "-rw-r-----"


def test_emacs(sandbox):
    done = sandbox.sh("""echo old >f; emacs -Q --batch --eval '(progn
        (setq make-backup-files t temporary-file-directory "/nonexistent/"
              backup-enable-predicate (lambda (_) t))
        (find-file "f") (insert "one ") (princ (and (file-symlink-p ".#f") "locked"))
        (save-buffer) (insert "two ") (save-buffer))'""")
    assert done.stdout == "locked"
    assert contents(sandbox) == {"f": b"one two old\n", "f~": b"old\n"}


def test_nano(sandbox):
    (sandbox.files / "f").write_text("old\n")
    terminal, theirs = pty.openpty()
    with subprocess.Popen(["nano", "--ignorercfiles", "--locking", "--backup", "f"],
                          stdin=theirs, stdout=theirs, stderr=theirs, cwd=sandbox.files,
                          env={"TERM": "vt100", "PATH": SYSTEM_PATH, "HOME": sandbox.mount.home},
                          start_new_session=True) as nano:
        try:
            for prompt, keys in [(b"Exit", b"new \x13"), (b"Wrote", b"\x18")]:  # ^S, then ^X
                screen = b""
                while prompt not in screen:
                    assert select.select([terminal], [], [], 60)[0], screen
                    screen += os.read(terminal, 4096)
                os.write(terminal, keys)
            assert nano.wait(60) == 0
        finally:
            nano.kill()
            os.close(terminal)
            os.close(theirs)
    assert contents(sandbox) == {"f": b"new old\n", "f~": b"old\n"}


def test_rsync_in_and_out(sandbox, source, workdir):
    def rsync(options):
        return sandbox.sh(f"rsync -aHi {options} {source}/ copy/").stdout

    rsync("")
    assert landed(sandbox, "copy", times=True) == tree(source, times=True)
    assert rsync("") == rsync("-c") == ""

    sh("printf changed | dd of=blob bs=1 seek=70000 conv=notrunc; touch -d @1600000000 blob;"
       "rm -r lib0", source)
    rsync("--inplace --no-whole-file --delete")
    assert landed(sandbox, "copy", times=True) == tree(source, times=True)

    sandbox.ctl("refresh")
    sandbox.sh(f"rsync -aH copy/ {workdir}/back/")
    assert tree(workdir / "back", times=True) == tree(source, times=True)
    assert sandbox.sh(f"rsync -aHci copy/ {workdir}/back/").stdout == ""


def test_git(sandbox, source, workdir):
    sh("git init -q -b main && git add -A && git commit -qm first", source, GIT)
    done = sandbox.sh(f"""set -e; git clone -q {source} repo; cd repo
        git checkout -qb topic; echo more >>run; git rm -qr lib0; git commit -qam second
        git checkout -q main; test -f lib0/fixed; git merge -q topic
        git gc -q; git fsck --strict; git status -s""", GIT)
    assert done.stdout == ""
    sandbox.sync()
    done = sh(f"set -e; cp -r {sandbox.root}/repo copy; cd copy; git fsck --strict; git status -s;"
              "git log --format=%s", workdir, GIT)
    assert done.stdout == "second\nfirst\n"


def test_tar(sandbox, source, workdir):
    done = sandbox.sh(f"mkdir in && tar -C {source} -cf - . | tar -C in -xpf -")
    assert done.stderr == ""
    assert landed(sandbox, "in", times=True) == tree(source, times=True)
    done = sandbox.sh("tar -czf in.tgz in")
    assert done.stderr == ""
    sandbox.sync()
    sh(f"tar -xpf {sandbox.root}/in.tgz", workdir)
    assert tree(workdir / "in", times=True) == tree(source, times=True)


def test_cp_and_mv_between_sandboxes(sandbox, source):
    other = sandbox.pool.create("other")
    done = sandbox.sh(f"cp -a {source} a && cp -a a {other.files}/copied")
    assert landed(sandbox, "a", times=True) == tree(source, times=True)
    assert done.stderr + sandbox.sh(f"mv a {other.files}/moved").stderr == ""
    assert landed(sandbox) == {}
    for folder in ("copied", "moved"):
        assert landed(other, folder, times=True) == tree(source, times=True)


def test_install_and_chmod_give_exactly_their_modes(sandbox, workdir):
    def play(script):
        sh(f"set -e; {script}", workdir)
        sandbox.sh(f"set -e; {script}")
        assert landed(sandbox) == tree(workdir)

    play("""echo x >x; for n in 1 2 3; do echo old >old$n; done
            for mode in 666 777 4755 2775; do install -m $mode x f$mode; done
            for mode in 777 1777 2775; do mkdir -m $mode d$mode; done""")
    play("for n in 1 2 3; do echo new >old$n; chmod 75$n old$n; done")


def test_a_c_build(sandbox):
    (sandbox.files / "main.c").write_text("int answer (void);\nint main () { return answer (); }")
    (sandbox.files / "Makefile").write_text("main: main.o lib.a(answer.o)\n"
                                            "\t$(CC) -o $@ $< lib.a\nARFLAGS = rcU\n")
    compiler = "cc -static" if sandbox.backend.real_server else "cc"  # an image may have no libc
    for answer in (41, 42):
        (sandbox.files / "answer.c").write_text(f"int answer (void) {{ return {answer}; }}\n")
        assert sandbox.sh("make -sB && ./main", {"CC": compiler}, check=False).returncode == answer
        assert sandbox.exec("./main")["exit_code"] == answer


def test_sqlite(sandbox, workdir):
    for journal in ("delete", "wal"):
        done = sandbox.sh(f"sqlite3 -bail {journal}.db", stdin=f"""
            pragma journal_mode={journal}; create table t(n integer primary key, b);
            insert into t select value, randomblob(900) from generate_series(1, 300);
            begin; delete from t; rollback;
            delete from t where n > 200; vacuum;""")
        assert done.stdout == f"{journal}\n"
        sandbox.sync()
        done = sh(f"cp {sandbox.root}/{journal}.db . && sqlite3 {journal}.db", workdir,
                  stdin="pragma integrity_check; select count(*) from t;")
        assert done.stdout == "ok\n200\n"
    assert sorted(landed(sandbox)) == ["delete.db", "wal.db"]


@pytest.mark.options("cache_timeout=0.2")
def test_tail_follows_a_running_exec(sandbox, workdir):
    sandbox.must("touch log")
    seen = workdir / "seen"
    job = "for n in 1 2; do echo $n >>log; until [ -e go$n ]; do sleep 0.1; done; done"
    with open(seen, "w") as output, subprocess.Popen(
            ["tail", "-f", "-s", "0.1", sandbox.files / "log"], stdout=output) as tail:
        try:
            with subprocess.Popen(["sh", "-c", 'echo "must $0" >ctl', job],
                                  cwd=sandbox.path) as writer:
                for step, text in [("go1", "1\n"), ("go2", "1\n2\n")]:
                    wait_for(lambda: seen.read_text() == text)
                    (sandbox.files / step).touch()
            assert writer.returncode == 0
        finally:
            tail.kill()


def test_df(sandbox):
    real = os.statvfs(sandbox.root)
    size = int(sandbox.sh("df -B1 --output=size .").stdout.split()[1])
    assert size == pytest.approx(real.f_blocks * real.f_frsize, rel=0.001)


def test_fio_verifies_random_writes(sandbox, workdir):
    job = ("fio --name=j --size=2m --rw=randwrite --bsrange=4k-96k --verify=crc32c --randseed=7 "
           "--verify_state_save=0 --fallocate=none --clocksource=clock_gettime")
    sandbox.sh(f"{job} --filename=data --fsync=16 --end_fsync=1")
    sandbox.sync()
    sh(f"cp {sandbox.root}/data . && {job} --filename=data --verify_only", workdir)
