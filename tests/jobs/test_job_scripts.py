"""The scripts of src/job/ as the build assembles them, under each shell and with no daemon."""

import functools
import os
import secrets
import shlex
import signal
import subprocess
from pathlib import Path

import pytest

from emulators.guest import Guest
from emulators.variant import Variant
from harness import wait_for

pytestmark = pytest.mark.unsanitized

TOP = Path(__file__).resolve().parents[2]
ID = secrets.token_hex(8)  # a kill finds processes by it, also those of other workers
EXEC, STARTED, LINK = f"j.tag.{ID}", f"k.tag.{ID}", "n.tag.dev"
PLAIN_PUMP, LOG_PUMP = (0, 0, 1 << 20, 0, 0), (0, 1000, 2000, 1, 1)
# Prints its pid once SIGTERM cannot end it, and ignores that signal.
STUBBORN = "setsid env -i /bin/sh -c 'trap \"\" TERM; echo $$; exec /bin/sleep 600' & wait"


@functools.cache
def assembled(name):
    return subprocess.check_output([TOP / "build-aux/assemble", TOP / "src" / name], text=True)


def call(*words):
    return shlex.join(map(str, words)) + "\n"


class Scripts:
    """Calls the scripts as a transport does."""

    def __init__(self, shell):
        self.guest = Guest(Variant(busybox=shell == "busybox"))
        self.shell = self.guest.which("sh" if shell == "busybox" else shell)
        # The supervisor's shell is found by this name.
        if shell != "busybox":
            (self.guest.base / "bin/sh").symlink_to(self.shell)
        self.spools = self.guest.tmp
        self.guest.run('mkdir "$TMPDIR/s.1"')

    def run(self, script, *body):
        text = (assembled("shell/transport/common.sh")
                + "dfs_scratch=$TMPDIR dfs_spools=$TMPDIR dfs_session=$TMPDIR/s.1 dfs_mark=m\n"
                + assembled(f"job/{script}.sh") + "dfs_main() {\n" + "".join(body)
                + "}\n(dfs_main) 2>/dev/null; :")
        return self.guest.run([self.shell, "-c", text], timeout=60).stdout.decode()

    def start(self, command, name=EXEC, timeout=0, fifo="", wait=3000):
        cwd, named = self.guest.workspace, name == STARTED
        supervisor = assembled("job/plain-job.sh") + call(
            "dfs_supervise", cwd, self.spools, timeout, 0, *(LOG_PUMP if named else PLAIN_PUMP))
        return self.run(
            "start", "dfs_job_unpack() { :; }\n",
            call("dfs_job_define", supervisor, "dfs_stored_variables", command, cwd, "1 5 eA==",
                 fifo, LINK if named else "", "check", "" if named else "request"),
            call("dfs_job_start", name, wait, wait, 0, 0, 9999, 9999, 0))

    def poll(self, name=EXEC, linger=3000, limit=9999):
        def ask():
            reply = self.run("poll", call("dfs_job_poll", name, linger, 3000, 0, 0, limit, 9999, 0))
            return reply != "claimed\n" and reply
        return wait_for(ask)

    def control(self, *words):
        return self.run("control", call(*words))

    def wait_until_empty(self):
        wait_for(lambda: not self.guest.processes(), what="all processes to end")


@pytest.fixture(params=["dash", "bash", "busybox"])
def scripts(request):
    scripts = Scripts(request.param)
    yield scripts
    scripts.guest.destroy()


def test_a_job_runs_once_and_its_result_can_be_fetched_again(scripts):
    command = "echo 1 >>runs; printf out; printf error >/dev/stderr; exit 3"
    result = "ended 3 - 3 5 3 5\nouterror"
    assert [scripts.start(command), scripts.start(command), scripts.poll()] == [result] * 3
    scripts.run("control", call("dfs_job_spend", EXEC), call("dfs_job_remove", EXEC))
    assert (scripts.start(command), scripts.poll()) == ("spent\n", "gone\n")
    assert (scripts.guest.workspace / "runs").read_text() == "1\n"
    scripts.wait_until_empty()


def test_input_arrives_in_order_and_goes_with_the_command(scripts):
    assert scripts.start("cat /dev/stdin", fifo="more", wait=0).startswith("running")
    for number, text, last in (2, "b", 0), (1, "a", 0), (1, "again", 0), (3, "c", 1):
        assert scripts.run("feed", f'dfs_unpack() {{ printf {text} >"$1"; }}\n',
                           call("dfs_job_feed", EXEC, number, last)) in ("ok\n", "busy\n")
    assert scripts.poll() == "ended 0 - 3 0 3 0\nabc"
    scripts.wait_until_empty()
    assert list((scripts.spools / EXEC).glob("in.*")) == []


def test_a_started_job_is_listed_read_and_removed(scripts):
    scripts.start("for n in 1 2 3 4 5 6; do printf %01000d $n; sleep 0.05; done; printf e >&2",
                  STARTED, wait=0)
    assert scripts.poll(STARTED, limit=0).startswith("ended 0 - 6000 1 ")
    job, *sizes = scripts.control("dfs_job_list", "tag").splitlines()
    name, id_, status, code, cut, first, base, *rest = job.split()
    assert (name, id_, status, code, cut, rest) == ("dev", ID, "exited", "0", "0",
                                                    ["0", "0", "1", "5", "eA=="])
    assert int(first) <= 4000
    assert int(base) + sum(int(size.split()[1]) for size in sizes) == 6001
    assert scripts.control("dfs_job_read", STARTED, "out", 5998, 9) == "5998\n06"
    scripts.control("dfs_job_discard", STARTED, LINK)
    assert [path.name for path in scripts.spools.iterdir()] == ["s.1"]


def test_a_job_that_is_removed_before_it_begins_does_not_run(scripts):
    scripts.run("plain-job", 'mkdir "$TMPDIR/spool" && cd "$TMPDIR/spool" && rmdir "$PWD"\n',
                f"dfs_timeout=0 dfs_setup=: dfs_command='touch ran' dfs_cwd={scripts.spools}\n",
                "dfs_run 3>&1 4>&1 5>&1\n")
    assert not (scripts.spools / "ran").exists()


def test_a_link_in_the_shared_folder_is_not_a_spool(scripts):
    scripts.guest.run(f'cd "$TMPDIR" && mkdir mine && touch mine/exit.0 && ln -s mine shm~{LINK} '
                      f"&& ln -s mine shm~{STARTED}")
    assert scripts.run("control", "dfs_fallback=$TMPDIR/shm~\n", call("dfs_job_list", "tag"),
                       call("dfs_job_discard", STARTED)) == "\n"
    assert (scripts.spools / "mine/exit.0").exists()


@pytest.mark.parametrize("name", ["INT", "QUIT"])
def test_a_signal_reaches_the_session_and_spares_a_daemon(scripts, name):
    scripts.start(f"trap 'echo got it; exit 7' {name}; ulimit -c 0; "
                  "setsid sh -c 'echo $$; exec sleep 600 >&- 2>&-' & "
                  "while :; do sleep 0.1; done 2>&-", timeout=600, wait=0)
    daemon = int(scripts.poll(linger=0).split()[-1])
    assert scripts.control("dfs_job_list", "tag").startswith(f"- {ID} running")
    assert scripts.control("dfs_job_signal", name, *EXEC.split(".")[1:], "once") == "ok\n"
    result = scripts.poll()
    assert result.startswith("ended 7 ") and result.endswith("got it\n")
    wait_for(lambda: scripts.guest.processes() == {daemon})


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().split()[2] != "Z"
    except OSError:
        return False


@pytest.mark.parametrize("how,grace", [("END", 10), ("KILL", 0)])
def test_sigkill_comes_after_ten_seconds_or_at_once(scripts, how, grace):
    scripts.start(STUBBORN, wait=0)
    stubborn = int(scripts.poll(linger=0).split()[-1])
    reply = scripts.run("control", 'sleep() { echo "$1"; [ "$1" != 0.05 ] || /bin/sleep "$1"; }\n',
                        call("dfs_job_signal", how, *EXEC.split(".")[1:])).split()
    assert reply.pop() == "ok"
    assert grace * 0.98 <= sum(map(float, reply)) < grace + 5
    wait_for(lambda: not is_running(stubborn))
    ending = signal.SIGTERM if grace else signal.SIGKILL
    assert scripts.poll().startswith(f"ended {128 + ending} ")
    scripts.wait_until_empty()


def test_a_timeout_waits_for_a_child_that_saves(scripts):
    child = "trap 'sleep 0.3; echo saved; exit' TERM; while :; do sleep 0.1; done"
    result = scripts.start(f"timeout 600 sh -c {shlex.quote(child)} 2>&-; echo done", timeout=2)
    assert result == "ended 143 -t 6 0 6 0\nsaved\n"
    scripts.wait_until_empty()


def test_variables_are_stored_used_and_dropped(scripts):
    assert scripts.run("store", 'dfs_unpack() { echo "export A=1" >"$1"; }\n',
                       call("dfs_store_variables")) == "ok\n"
    assert scripts.run("store", call("dfs_print_variables")) == "okZXhwb3J0IEE9MQo=\n"
    assert scripts.start("printf $A").endswith("\n1")
    scripts.run("store", call("dfs_drop_variables", ""), call("dfs_drop_output", "other"))
    assert scripts.run("store", call("dfs_print_variables")) == "ok\n"
    assert scripts.poll() == "gone\n"


def start_named_shell(scripts, holder, command):
    """The pump keeps 2,000 bytes, and looks for a client after every fourth read."""
    guest, spools = scripts.guest, scripts.spools
    if not guest.which(holder):
        (guest.base / "bin" / holder).symlink_to(f"/usr/bin/{holder}")
    inside = assembled("job/inside.sh") + call(
        "dfs_run_inside", command, "", guest.workspace, spools, 24, 80)
    guest.write_file(spools / f"u.{ID}.sh", inside.encode())
    hold = (assembled("job/terminal.sh") + call("dfs_tied_begin", ID, spools, spools)
            + call("dfs_hold", ID, LINK, holder, assembled("job/hold.py")))
    supervisor = assembled("job/tap.sh") + call(
        "dfs_supervise", guest.workspace, spools, 0, 0, 0, 1000, 2000, 4, 4)
    scripts.run("start", "dfs_job_unpack() { :; }\n",
                call("dfs_job_define", supervisor, ":", hold, guest.workspace, "1 5 eA==", "keys",
                     LINK, "check", ""), call("dfs_job_start", STARTED, 0, 0, 0, 0, 0, 9999, 0))


class Client:
    """One that has entered the named shell."""

    def __init__(self, scripts):
        id_ = secrets.token_hex(8)  # a takeover hangs up on all that have it, in any worker
        self.id, self.file = id_, scripts.guest.workspace / id_
        self.process = scripts.guest.spawn([scripts.shell, "-c", (
            f"exec >{id_}\n" + assembled("job/enter.sh")
            + call("dfs_tied_begin", id_, scripts.spools, scripts.spools)
            + call("dfs_enter_shell", LINK, 30, 100, "<reset>") + "echo code $?")], stdin=True)
        self.offset = int(self.wait_for("\n").split()[1])

    def wait_for(self, text):
        wait_for(lambda: self.file.exists() and text.encode() in self.file.read_bytes(), what=text)
        return self.file.read_bytes().decode()

    def echo(self, words):
        for word in words:
            os.write(self.process.stdin.fileno(), f"{word} ".encode())
            self.wait_for(f"{word} ")


@pytest.mark.parametrize("holder", ["python3", "script"])
def test_a_named_shell_is_handed_over_with_no_byte_lost_or_repeated(scripts, holder):
    start_named_shell(scripts, holder,
                      "stty raw -echo; echo ready; dd bs=1 count=60 2>/dev/null; stty size; exit 3")
    wait_for(lambda: "ready" in (scripts.spools / STARTED / "out").read_text())
    keys = [f"k{number}" for number in range(10)]
    first = Client(scripts)
    first.echo(keys)
    second = Client(scripts)
    assert first.wait_for("code").startswith(f"{first.id} 6\n{' '.join(keys)} <reset>")
    second.echo(keys)
    assert second.wait_for("code") == f"{second.id} 36\n{' '.join(keys)} 30 100\n<reset>code 3\n"
    scripts.wait_until_empty()


@pytest.mark.parametrize("scripts", ["dash", "bash"], indirect=True)
def test_a_client_that_is_slow_to_open_its_fifo_stays_in_the_shell(scripts):
    start_named_shell(scripts, "python3", "while :; do printf t; sleep 0.02; done")
    wait_for(lambda: "t" in (scripts.spools / STARTED / "out").read_text())
    # The pump ends several passes between the client's mkfifo and its next command.
    scripts.guest.replace_program("mkfifo", '"$real" "$@"; sleep 1')
    client = Client(scripts)
    client.wait_for("tt")
    os.write(client.process.stdin.fileno(), b"Z")
    assert "code" not in client.wait_for("Z")


def test_a_named_shell_keeps_its_modes_and_a_checkpoint(scripts):
    start_named_shell(scripts, "python3", r"""
        more() { for _ in 1 2 3 4 5 6 7 8; do printf %0999d 0; sleep 0.02; done; }
        printf '\033[2Jtitle'; more; printf '\033[?1h\033[?25l\033[6n\033[?1l\033[?1h'; more; more
        touch done; exec sleep 600""")
    wait_for((scripts.guest.workspace / "done").exists)
    end = Client(scripts).offset
    header, output = scripts.run("screen/replay", call("dfs_replay", LINK, end)).split("\n\n")
    start, *sizes = header.splitlines()
    assert sizes[0] == "0 24 80" and sizes[1].endswith(" 30 100")
    assert output.startswith("\033[2Jtitle0")
    assert output.endswith("\033[?25l\033[?1l\033[?1h" + "0" * (end + int(start)))

    scripts.run("screen/replay", f"dfs_unpack() {{ printf '1 {end - 2}\\nscreen' >\"$1\"; }}\n",
                call("dfs_store_checkpoint", LINK))
    scripts.run("prepare", call("dfs_resize", ID, LINK, 10, 20))
    reply = scripts.run("screen/replay", call("dfs_replay", LINK, end))
    assert reply.startswith(f"{end - 2}\n") and reply.endswith(" 10 20\n\nscreen00")


@pytest.mark.parametrize("scripts", ["dash"], indirect=True)
def test_output_that_misses_a_named_shells_log_is_reported(scripts):
    scripts.guest.replace_program("tee", '{ head -c 3; cat >/dev/null; } | "$real" "$@"')
    start_named_shell(scripts, "python3", "echo more than three bytes")
    assert scripts.poll(STARTED, limit=0).startswith("ended 0 -o 3 ")


def test_a_repeated_request_sends_no_second_signal(scripts):
    scripts.start("trap 'echo saving' INT; trap 'exit 7' HUP; echo ready; "
                  "while :; do sleep 0.1; done 2>&-", timeout=600, wait=0)
    scripts.poll(linger=0)
    for _ in range(2):
        assert scripts.control("dfs_job_signal", "INT", "tag", ID, "first") == "ok\n"
        wait_for(lambda: "saving" in scripts.poll(linger=0))
    scripts.control("dfs_job_signal", "HUP", "tag", ID, "second")
    result = scripts.poll()
    assert result.startswith("ended 7 ") and result.count("saving") == 1
