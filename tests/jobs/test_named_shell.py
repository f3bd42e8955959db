"""Coming back to a named shell. The reference is a tmux pane that runs the same program itself."""

import hashlib
import re
import secrets
import shlex

import pytest

from harness import SOURCE_DIR, wait_for
from harness.setups import run_on

POLLED_AND_DOCKER = [("gcp", "writeback", "gnu"), ("docker", "writeback", "node")]
POOL_PATH = "/opt/tool/bin:/usr/bin:/bin"
MODES = ("alternate_on cursor_flag insert_flag keypad_cursor_flag keypad_flag mouse_all_flag "
         "mouse_button_flag mouse_standard_flag mouse_sgr_flag origin_flag wrap_flag "
         "scroll_region_upper scroll_region_lower").split()

# It does not redraw after a resize. Each file is printed once the test has made it.
PROGRAM = """stty raw -echo opost; tty >tty
for part in first second; do
  until [ -e $part ]; do sleep 0.1; done; cat $part; touch $part.done
done
head -c 15 >typed; cat last; exec sleep 600
"""
SHELL_SCREEN = ("\033[H\033[2J" + "".join(f"\033[3{n % 8}mline {n}\033[m\n" for n in range(40))
                + "long " * 50 + "\n\033[1;2mfaint\033[m grüß 世界\n$ edit")
FULL_SCREEN = ("\033[?1049h\033[?1h\033=\033[?2004h\033[?1002;1006h\033[?25l\033[H\033[2J"
               "\033[7m header \033[m\033[30;1H\033[48;5;20;38;2;1;2;3m footer \033[m\033[3;28r")
QUERIES = "\033[6n\033[c\033[>c\033]11;?\a"
LEAVING = "\033[r\033[?25h\033[?1002;1006;2004;1l\033>\033[?1049l\nended"


def updates(mebibytes):
    frame = "".join(f"\033[{5 + n % 9};9H\033[1;3{n % 7}mcount {n:6}\033[m" for n in range(1000))
    return frame * (1 + (mebibytes << 20) // len(frame)) + "\033[20;7H\033[4;32mend"


def state(window, names=(*MODES, "cursor_x", "cursor_y")):
    values = window.tmux("display", "-p", " ".join(f"#{{{name}}}" for name in names)).split()
    return dict(zip(names, values, strict=True))


def assert_shows_the_same(window, reference):
    def look(which):
        return which.tmux("capture-pane", "-p", "-e").splitlines(), state(which)

    try:
        wait_for(lambda: look(window) == look(reference), 60)
    except AssertionError:
        assert look(window) == look(reference)


class Pair:
    """PROGRAM in the named shell "work", whose window has closed, and in tmux."""

    def __init__(self, sandbox, open_window, workdir):
        self.sandbox, self.open_window = sandbox, open_window
        self.folders = sandbox.root, workdir
        self.put("program", PROGRAM)
        self.reference = open_window(sandbox.mount, workdir)
        self.reference.enter("sh program")
        window = open_window(sandbox.mount, sandbox.files)
        window.enter_sandbox("differently shell --name work")
        window.enter("sh program")
        self.show("first", SHELL_SCREEN)
        window.close()

    def put(self, name, text, reference_text=None):
        for folder, content in zip(self.folders, (text, reference_text or text)):
            (folder / "new").write_text(content)
            (folder / "new").chmod(0o644)
            (folder / "new").rename(folder / name)

    def show(self, name, text, reference_text=None):
        self.put(name, text, reference_text)
        wait_for(lambda: all((folder / f"{name}.done").exists() for folder in self.folders), 120)

    def come_back(self, options="", size=None):
        window = self.open_window(self.sandbox.mount, self.sandbox.files)
        if size:
            window.resize(*size)
            self.reference.resize(*size)
            wait_for(lambda: window.ask("stty size") == "{} {}".format(*size))
        window.enter(f"differently shell --name work {options}")
        assert_shows_the_same(window, self.reference)
        return window


@pytest.fixture
def pair(sandbox, open_window, workdir):
    return Pair(sandbox, open_window, workdir)


@pytest.mark.slow
@run_on(POLLED_AND_DOCKER)
def test_the_screen_and_its_modes_come_back_and_nothing_is_typed(pair, sandbox):
    # tmux would answer the queries at once, and we have nobody to answer them.
    pair.show("second", FULL_SCREEN + updates(2) + QUERIES, FULL_SCREEN + updates(0))
    sandbox.mount.remount()
    replaced = pair.come_back(f"--sandbox {sandbox.pool.name}/box")
    with sandbox.counting() as used:
        window = pair.come_back()
    assert used.received < 40000, "the first entry should have left a checkpoint"
    replaced.expect("entered from elsewhere")
    assert state(replaced, MODES) == state(pair.open_window(sandbox.mount, "/"), MODES)

    pair.put("last", LEAVING)
    for each in window, pair.reference:
        each.tmux("set-buffer", "abc")
        each.tmux("paste-buffer", "-p")
        each.expect("ended")
    assert [(folder / "typed").read_text() for folder in pair.folders] == [
        "\033[200~abc\033[201~"] * 2
    assert_shows_the_same(window, pair.reference)
    assert "line 0\n" in window.tmux("capture-pane", "-p", "-S", "-")


@pytest.mark.slow
@pytest.mark.backends("local")
def test_the_screen_comes_back_after_more_output_than_is_kept(pair, sandbox):
    late_mode = "\033[?1003h"
    pair.show("second", FULL_SCREEN + updates(2) + late_mode + updates(18),
              FULL_SCREEN + late_mode + updates(0))
    assert "header" not in (sandbox.path / "jobs/work/stdout").read_text()
    pair.come_back()


@pytest.mark.backends("local")
def test_lines_are_rewrapped_for_each_window(pair):
    window = pair.come_back(size=(20, 60))
    for each in window, pair.reference:
        each.resize(24, 70)
    assert_shows_the_same(window, pair.reference)
    wait_for(lambda: pair.sandbox.remote("stty -F $(cat tty) size") == "24 70\n")
    pair.show("second", "\033[999Gedge\nof the window")
    pair.come_back(size=(35, 110))


@run_on(POLLED_AND_DOCKER)
def test_vim_leaves_no_junk_at_the_prompt(sandbox, open_window, workdir):
    def run_vim(window):
        window.enter("TERM=xterm-256color vim -u NONE -N")
        window.expect(r"^~ *$")
        window.enter(":q")
        window.expect(r"box> *\n*\Z")

    def last_lines(window):
        window.expect(r"box> *\n*\Z")
        window.enter("echo $((6 * 7))")
        return window.expect(r"^(.*echo \$\(\(6 \* 7\)\)) *\n(.+)$").groups()

    window = open_window(sandbox.mount, sandbox.files)
    window.enter_sandbox("differently shell --name work")
    run_vim(window)
    assert b"\033[6n" in (sandbox.path / "jobs/work/stdout").read_bytes()
    window.close()
    reference = open_window(sandbox.mount, workdir)
    reference.enter("PS1='box''> '")
    run_vim(reference)

    window = open_window(sandbox.mount, sandbox.files)
    window.enter("differently shell --name work")
    assert last_lines(window) == last_lines(reference) == ("box> echo $((6 * 7))", "42")


@pytest.mark.pool(**{"env.PATH": POOL_PATH})
@run_on(POLLED_AND_DOCKER)
def test_a_shell_reads_the_profile_and_has_the_path_of_an_exec(sandbox, open_window):
    sandbox.must("echo 'export PROFILE=read PATH=/usr/bin:/bin' >~/.profile")
    path = sandbox.must("echo $PATH").strip()
    assert path.startswith("/opt/tool/bin:")
    if sandbox.backend.real_server:
        assert path == sandbox.backend.engine.run(
            "exec", f"--env=PATH={POOL_PATH}", sandbox.info()["id"], "printenv", "PATH")
    window = open_window(sandbox.mount, sandbox.files)
    window.enter_sandbox()
    assert window.ask("echo $PROFILE $PATH") == f"read {path}"
    piped = sandbox.mount.cli("shell", "-C", sandbox.files, input="echo $PROFILE $PATH\n")
    assert piped.stdout == f"read {path}\n"


@pytest.mark.backends("gcp")
@pytest.mark.variant(disk_mib=8)
def test_a_key_on_a_full_disk_says_that_there_is_no_space(sandbox, open_window):
    window = open_window(sandbox.mount, sandbox.files)
    window.enter_sandbox()
    sandbox.guest.disk.fill()
    # Keys that come this fast are sent with a poll.
    wait_for(lambda: window.type("x") or "left with" in window.text())
    window.expect("No space left on device(?s:.*)left with 125")


def start_shell_of_release_0_1(sandbox, name):
    """With the scripts that commit da2dde9 sent, in the spool that it made."""
    old = SOURCE_DIR / "tests/support/fixtures/v1/named-shell"
    tag = hashlib.sha256(sandbox.info()["id"].encode()).hexdigest()[:8]
    job = secrets.token_hex(8)
    sandbox.must("true")
    scratch, = sandbox.guest.tmp.glob(".differently~v1.*")
    spool, link = scratch / f"k.{tag}.{job}", scratch / f"n.{tag}.{name}"
    sandbox.guest.write_file(scratch / "u.sh", f"""stty sane rows 30 cols 100
        echo "$$ $PPID $(tty) $$" >{link}/terminal; PS1='box> ' exec bash --norc""".encode())
    holder = (f"exec 2>/dev/null; export DIFFERENTLY_JOB={job}\n"
              f"dfs_file={scratch}/u.sh dfs_record={link}/terminal\n{(old / 'holder').read_text()}")
    sandbox.remote(f"""mkdir {spool}; ln -s {spool} {link}; cd {spool}; mkfifo bell keys
        echo '1 5 eA==' >meta
        dfs_supervisor={shlex.quote((old / 'supervisor').read_text())} dfs_setup=: \
        dfs_command={shlex.quote(holder)} setsid -f sh -c 'eval "$dfs_supervisor"' \
        job {job} 0 131073 {sandbox.root} none >/dev/null 2>&1 </dev/null 5<>bell 6>>out 7>>err""")
    wait_for(lambda: "box>" in (spool / "out").read_text())
    return spool


@pytest.mark.backends("gcp")
def test_a_shell_that_release_0_1_left_running_is_entered(sandbox, open_window):
    spool = start_shell_of_release_0_1(sandbox, "old")
    (spool / "keys").write_text("kept=yes; echo before $((6 * 7))\n")
    wait_for(lambda: "before 42" in (spool / "out").read_text())
    for rows in 30, 20:
        window = open_window(sandbox.mount, sandbox.files)
        window.resize(rows, 100)
        window.enter("differently shell --name old; echo left with $?")
        window.expect("^before 42")
        window.asked = rows
        assert window.ask("echo $kept; stty size") == f"yes {rows} 100"
    window.enter("seq 100000 | tail -n 150; exit 3")
    window.expect("left with 3")
    assert re.search(r"^100000\nexit", window.text(), re.M)
    wait_for(lambda: not sandbox.job_processes(), what=sandbox.job_processes)


@run_on(POLLED_AND_DOCKER[1:])
def test_terminals_leave_no_zombie_where_process_1_reaps_nothing(pool, backend, open_window):
    backend.engine.run("run", "--detach", "--name=web", "--workdir=/work", "--stop-signal=KILL",
                       backend.image, "sleep", "600")
    pool.ctl("attach box web")
    box = pool.sandbox("box")

    def states():
        return backend.engine.run("exec", "web", "ps", "-eo", "stat=,args=").splitlines()

    # A detached job's supervisor is the one process that has no parent of ours.
    for options, zombies in ("", 0), ("--name work", 1):
        window = open_window(box.mount, box.files)
        window.enter_sandbox(f"differently shell {options}")
        window.close()
        window = open_window(box.mount, box.files)
        window.enter(f"differently shell {options}; echo left with $?")
        window.expect("(#|box>) *$")
        window.enter("exit")
        window.expect("left with 0")
        wait_for(lambda: not any(re.search(r"\b(script|cat|dd) ", line) for line in states()))
        assert sum(line.startswith("Z") for line in states()) <= zombies, states()
