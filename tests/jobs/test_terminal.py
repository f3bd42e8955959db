"""differently shell, exec -t and run -t, in tmux."""

import contextlib
import os
import random
import re
import signal
import time

import pytest

from emulators.faults import Fault
from emulators.variant import OLD_UUTILS_DD
from harness import sh, wait_for
from harness.backends import processes_in
from harness.setups import GVISOR, OTHER_BACKENDS, one_setup_of_each_server, run_on
from harness.tools import command_line
from harness.window import PROMPT

# What holds the terminal: Python, script, or the adapter.
HOLDERS = [("local", "writeback", "gnu"), ("gcp", "writeback", "gnu"),
           ("gcp", "writeback", "no_python"), ("docker", "writeback", "node")]
ADAPTERS_OWN = one_setup_of_each_server(0)
on_gcp = pytest.mark.backends("gcp")


@pytest.fixture
def window(open_window, sandbox):
    return open_window(sandbox.mount, sandbox.files)


@pytest.fixture
def shell(window):
    window.enter_sandbox()
    return window


def children(pid):
    return set(map(int, sh(f"pgrep -P {pid}", check=False).stdout.split()))


def kill_clients(mount, program, number):
    pids = [pid for pid in processes_in(mount.directory) | children(mount.pid)
            if re.match(program, command_line(pid))]
    assert pids
    for pid in pids:
        os.kill(pid, number)


@run_on([*HOLDERS, *ADAPTERS_OWN, *OTHER_BACKENDS, *GVISOR])
def test_size_job_control_and_exit_code(window, sandbox):
    (sandbox.files / "here").write_text("pending")
    modes = window.ask("stty -g | cksum")
    window.enter_sandbox()
    assert window.ask("cat here") == "pending"
    assert window.ask("stty size") == "30 100"
    window.resize(40, 120)
    wait_for(lambda: window.ask("stty size") == "40 120")

    window.enter("sh -c 'echo $((6 * 7)); exec sleep 600'")
    window.expect("^42$")
    window.press("C-z")
    window.expect("Stopped")
    window.enter("clear; echo back; fg")
    window.expect(r"^back\s+sh -c")
    time.sleep(0.5)  # fg prints the job before it hands over the terminal
    window.press("C-c")
    window.expect(r"\^C\s+box>")
    assert window.ask("echo $?") == "130"

    window.enter("exit 7")
    window.expect("^left with 7")
    assert window.ask("stty -g | cksum") == modes
    wait_for(lambda: not sandbox.job_processes())


def test_vim_the_python_repl_and_top(shell, sandbox):
    shell.enter("vim -u NONE -N note.txt")
    shell.expect(r"^~ *$")
    shell.type("igrüß dich\x1b")
    shell.expect("grüß dich")
    shell.enter(":wq")
    shell.expect(r"box> *\n*\Z")
    wait_for(lambda: (sandbox.files / "note.txt").exists())
    assert (sandbox.files / "note.txt").read_text() == "grüß dich\n"

    shell.enter("python3 -q")
    shell.expect("^>>>")
    shell.enter("print(6 * 7, flush=True); __import__('time').sleep(600)")
    shell.expect("^42$")
    shell.press("C-c")
    shell.expect(r"KeyboardInterrupt\s+>>>")
    shell.press("C-d")
    shell.expect(r"box> *\n*\Z")

    shell.enter("top")
    shell.expect("PID +USER")
    shell.type("q")
    shell.expect(r"box> *\n*\Z")


@run_on([*HOLDERS, ADAPTERS_OWN[0]])
def test_large_paste_and_a_flood(shell, sandbox):
    rng = random.Random(1)
    text = "".join(f"{rng.getrandbits(196):049x}\n" for _ in range(2000))
    shell.enter("echo $((6 * 7)); cat >pasted")
    shell.expect("^42$")
    shell.paste(text)
    shell.press("C-d")
    assert shell.ask("wc -c <pasted") == "100000"
    assert (sandbox.root / "pasted").read_text() == text

    shell.enter("yes flood")
    shell.expect("^flood\nflood$")
    time.sleep(1)
    with sandbox.counting() as used:
        shell.press("C-c")
        shell.expect(r"box> *\n*\Z")
    assert used.requests < 30 and used.received < 4 << 20


def test_exec_and_run_with_a_terminal(window, sandbox):
    test = "sh -c 'test -t 0 -a -t 1 -a -t 2 && exit 5'"
    for command in ("exec -t", f"exec -t --sandbox {sandbox.pool.name}/box",
                    f"run -t --pool {sandbox.pool.name}"):
        window.enter(f"clear; differently {command} -- {test}; echo left with $?")
        window.expect("^left with 5")
        window.enter("clear")
        window.expect(rf"\A{PROMPT}\s*\Z")
    window.enter("differently exec -t --timeout 1 -- sleep 600; echo left with $?")
    window.expect("left with 124")
    wait_for(lambda: not sandbox.job_processes())
    assert sandbox.pool.names() == ["box"]


def test_a_piped_script_runs_with_no_terminal(sandbox):
    done = sandbox.mount.cli("shell", "-C", sandbox.files, input="tty; exit 4\n", check=False)
    assert (done.returncode, done.stdout) == (4, "not a tty\n")


@run_on([*HOLDERS, *ADAPTERS_OWN])
def test_closing_the_window_ends_all(shell, sandbox):
    shell.enter("sleep 600 & sleep 601")
    wait_for(lambda: {"sleep 600", "sleep 601"} <= sandbox.job_processes())
    shell.close()
    wait_for(lambda: not sandbox.job_processes(), what=sandbox.job_processes)


@pytest.mark.parametrize("ending", ["signal", "daemon"])
def test_local_terminal_is_restored_however_it_ends(window, sandbox, ending):
    modes = window.ask("stty -g | cksum")
    window.enter("cd /")
    window.enter_sandbox(f"differently shell -C {sandbox.files}")
    if ending == "signal":
        kill_clients(sandbox.mount, "differently shell", signal.SIGTERM)
    else:
        sandbox.mount.kill()
    window.expect("left with 1[24]")
    assert window.ask("stty -g | cksum") == modes


@pytest.mark.slow
@pytest.mark.options("retry_timeout=2")
def test_nothing_outlives_a_daemon_that_is_killed(shell, sandbox):
    shell.enter("sleep 600")
    wait_for(lambda: "sleep 600" in sandbox.job_processes())
    sandbox.mount.kill()
    wait_for(lambda: not sandbox.job_processes(), 90)


@on_gcp
def test_lost_requests_lose_and_repeat_no_key(shell, sandbox):
    rules = [sandbox.faults.add(fault, "exec", nth=2 + 3 * place)
             for place, fault in enumerate([Fault.LOST, Fault.REFUSED, Fault.CUT, Fault.LATE])]
    shell.type("echo ")
    for letter in "abcdefghijklmnop":
        shell.type(letter)
        time.sleep(0.2)
    shell.enter("")
    shell.expect("^box> echo abcdefghijklmnop *\nabcdefghijklmnop$")
    assert all(rule.hits for rule in rules)


@run_on([("docker", "writeback", "gnu"), ("docker", "writeback", "node")])
def test_a_stream_that_drops_says_so_and_leaves_nothing(shell, sandbox):
    shell.enter("sleep 600")
    wait_for(lambda: "sleep 600" in sandbox.job_processes())
    kill_clients(sandbox.mount, r"\S*/docker .*\bexec\b", signal.SIGKILL)
    shell.expect("connection to the sandbox was lost(?s:.*)left with 125")
    wait_for(lambda: not sandbox.job_processes(), what=sandbox.job_processes)


@run_on(HOLDERS)
def test_named_shell_outlives_its_window(window, open_window, sandbox):
    window.enter_sandbox("differently shell --name build")
    window.enter("kept=yes; echo begun; until [ -e go ]; do sleep 0.2; done; echo $((6 * 7)) >out; "
                 "echo built $(cat out)")
    window.expect("^begun")
    window.close()
    sandbox.mount.remount()
    assert (sandbox.path / "jobs/build/status").read_text() == "running\n"
    sandbox.remote("touch go")
    wait_for((sandbox.root / "out").exists)

    second = open_window(sandbox.mount, sandbox.files)
    second.enter("differently shell --name build; echo left with $?")
    second.expect(r"^begun\s+built 42")
    assert second.ask("echo $kept") == "yes"

    third = open_window(sandbox.mount, sandbox.files)
    third.resize(20, 90)
    third.enter("differently shell --name build; echo left with $?")
    second.expect("entered from elsewhere")
    third.expect("built 42")
    third.asked = second.asked
    assert third.ask("stty size") == "20 90"
    third.enter("exit 3")
    third.expect("^left with 3")
    assert sandbox.ask("wait build")["exit_code"] == 3
    wait_for(lambda: not sandbox.job_processes(), what=sandbox.job_processes)

    third.enter_sandbox("differently shell --name build")
    assert third.ask("echo $kept") == ""


@on_gcp
def test_a_named_shell_loses_nothing_to_a_dd_that_drops_output(window, sandbox):
    # uutils' dd writes to a regular file directly, and drops nothing there.
    sandbox.guest.replace_program("dd", f'[ -p /dev/stdout ] || exec "$real" "$@"\n{OLD_UUTILS_DD}')
    window.enter_sandbox("differently shell --name wide")
    window.enter("seq 3000; echo end $((6 * 7))")
    window.expect("^end 42")
    numbers = re.findall(r"(\d+)$", (sandbox.path / "jobs/wide/stdout").read_text(), re.M)
    assert set(map(int, numbers)) >= set(range(1, 3001))


def let_dd_run_last(mount):
    """As on a busy machine, a signal then takes a while to end the dd that passes output on."""
    for pid in processes_in(mount.directory):
        with contextlib.suppress(ProcessLookupError):
            if command_line(pid).startswith(("dd ", "python3 -ISc")):
                os.sched_setaffinity(pid, {min(os.sched_getaffinity(0))})
            if command_line(pid).startswith("dd "):
                os.sched_setscheduler(pid, os.SCHED_IDLE, os.sched_param(0))


@pytest.mark.backends("local")
def test_entering_a_named_shell_loses_none_of_its_output(window, open_window, sandbox):
    window.enter_sandbox("differently shell --name count")
    window.enter("python3 -uc 'import time\rfor n in range(10 ** 6): print(n); time.sleep(.01)'")
    window.expect(r"^\d+$")
    other = open_window(sandbox.mount, sandbox.files)
    for _ in range(30):
        let_dd_run_last(sandbox.mount)
        other.enter("clear; differently shell --name count")
        window.expect("entered from elsewhere")
        other.expect(r"\A(?!(?s:.*)elsewhere)(?s:.*)^\d+$")
        window, other = other, window
    window.press("C-c")
    window.expect("KeyboardInterrupt")
    numbers = re.findall(r"^(\d+)$", (sandbox.path / "jobs/count/stdout").read_text(), re.M)
    assert list(map(int, numbers)) == list(range(len(numbers)))


@pytest.mark.variant(missing=("bash",))
def test_removing_a_named_shell_ends_all(window, sandbox):
    window.enter_sandbox("differently shell --name debug")
    window.enter("sleep 600 & sleep 601")
    wait_for(lambda: {"sleep 600", "sleep 601"} <= sandbox.job_processes())
    (sandbox.path / "jobs/debug").rmdir()
    window.expect("left with 1")
    wait_for(lambda: not sandbox.job_processes(), what=sandbox.job_processes)


def test_a_job_keeps_its_name_from_a_shell(sandbox):
    sandbox.start("dev", "sleep 600")
    done = sandbox.mount.cli("shell", "-C", sandbox.files, "--name", "dev", check=False)
    assert done.returncode == 125 and "dev" in done.stderr


@on_gcp
@pytest.mark.variant(busybox=True)
def test_missing_programs_are_named(sandbox):
    done = sandbox.mount.cli("exec", "-t", "-C", sandbox.files, "--", "true", check=False)
    assert done.returncode == 125 and "python3" in done.stderr and "script" in done.stderr


@on_gcp
def test_fast_typing_keeps_to_six_requests_a_second(shell, sandbox):
    shell.enter("cat")
    began = time.monotonic()
    with sandbox.counting() as used:
        for _ in range(80):
            shell.type("x")
            time.sleep(0.04)
        shell.expect("x" * 80)
    assert used.requests <= 6 * (time.monotonic() - began)


@on_gcp
@pytest.mark.slow
@pytest.mark.unsanitized
def test_idle_terminal_keeps_to_six_requests_a_minute(shell, sandbox):
    time.sleep(1)
    with sandbox.counting() as used:
        time.sleep(60)
    assert used.requests <= 6
    assert shell.ask("echo alive") == "alive"


@pytest.mark.options("cache_timeout=600")
def test_output_keeps_the_file_cache(shell, sandbox):
    os.listdir(sandbox.files)
    assert shell.ask("touch unseen; seq 1000 | tail -n 1") == "1000"
    assert os.listdir(sandbox.files) == []
    shell.enter("exit")
    shell.expect("left with 0")
    assert os.listdir(sandbox.files) == ["unseen"]
