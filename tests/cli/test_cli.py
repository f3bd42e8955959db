"""`differently`: every command but mcp."""

import json
import os
import random
import re
import shlex
import signal
import subprocess
from pathlib import Path

import pytest
from emulators.gcp.model import Timing
from harness.mount import program
from harness.tools import sh, wait_for

COMMANDS = ["check", "ls", "attach", "detach", "exec", "unmount", "run", "mcp", "admin secret put",
            "admin pool add", "admin gcp setup"]
UNCONFIGURED = ["e2b", "daytona", "cloud-run", "docker", "kubernetes", "ssh"]

local_only = pytest.mark.backends("local")
gcp_only = pytest.mark.backends("gcp")


@pytest.fixture
def user(make_mount, backend):
    """A configuration and a home, with nothing mounted."""
    return make_mount(backend, start=False)


@pytest.fixture
def newcomer(make_mount):
    return make_mount(config=False, start=False)


@pytest.fixture(params=["exec", "run"])
def prefix(request, user, backend):
    """The start of a command line that runs something in a sandbox."""
    if request.param == "run":
        yield ["run", "--pool", backend.name]
        assert listed(user) == []
    else:
        yield ["exec", "-C", str(user.start().pool().create("box").files)]


def listed(user):
    return json.loads(user.cli("ls", "--json").stdout)


def spawn(user, *args):
    return subprocess.Popen([program("differently"), *args], env=user.env, bufsize=0,
                            stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))


def test_help_version_and_misuse(newcomer):
    assert re.fullmatch(r"differently \d+\.\d+\.\d+\n", newcomer.cli("--version").stdout)
    overview = newcomer.cli("--help").stdout
    for command in COMMANDS:
        text = newcomer.cli(*command.split(), "--help").stdout
        assert f"  {command} " in overview
        assert all(word in text for word in ("Examples:", "--config", "--state-dir"))
    for line in ("", "frob", "admin", "--frob", "ls a b", "ls --frob", "exec", "run true", "mcp",
                 "exec --env 1=2 true", "exec --timeout nan true", "mcp --pool local --sandbox .",
                 "unmount", "admin secret put k", "admin pool add p", "admin gcp setup",
                 "attach p/n", "attach n id", "attach /n id", "attach p/a/b id", "detach p/"):
        done = newcomer.cli(*line.split(), check=False)
        assert (done.returncode, done.stdout) == (2, "") and "--help" in done.stderr, line


def test_it_needs_no_libfuse():
    libraries = sh(f"ldd {program('differently')}").stdout
    assert "libcurl" in libraries and "libfuse" not in libraries


def test_arguments_variables_streams_and_exit_code(user, prefix):
    words = ["a b", "", "$HOME `x` 'q' \"", "--env", "--", "line\nline\n", os.fsdecode(b"\xff*")]
    script = r'printf "[%s]" "$@" "$V"; printf "\377e" >&2; exit 7'
    done = user.cli(*prefix, "--env", f"V=x={words[-1]}", "--", "sh", "-c", script, "sh", *words,
                    check=False, text=False)
    assert done.stdout == os.fsencode("".join(f"[{word}]" for word in [*words, f"x={words[-1]}"]))
    assert (done.stderr, done.returncode) == (b"\xffe", 7)
    assert user.cli(*prefix, "A=1", check=False).returncode == 127
    assert user.cli(*prefix, "--timeout", "0.5", "sleep", "600", check=False).returncode == 124


def test_binary_data_goes_through_a_pipeline(user, prefix):
    data = random.Random(1).randbytes(3 << 20)
    assert user.cli(*prefix, "cat", input=data, text=False).stdout == data
    line = shlex.join(["differently", *prefix])
    done = sh(f"yes | {line} head -n 1; {line} yes | head -n 1; echo ${{PIPESTATUS[0]}}",
              env=user.env)
    assert (done.stdout, done.stderr) == ("y\ny\n141\n", "")


def test_output_comes_live_and_ctrl_c_ends_the_command(user, prefix):
    mark = f"600.{random.randrange(10 ** 9)}"
    script = f'read word; echo "got $word"; sleep {mark}; echo not reached'
    with spawn(user, *prefix, "sh", "-c", script) as process:
        process.stdin.write(b"this\n")
        assert process.stdout.readline() == b"got this\n"
        running = f"pgrep -fx 'sleep {mark}'"
        wait_for(lambda: sh(running, check=False).stdout)
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == -signal.SIGINT
    wait_for(lambda: not sh(running, check=False).stdout)


@pytest.mark.backends("without_server")  # the servers' images have no Python
def test_runs_share_no_state(user, backend):
    code = "import os; print(os.path.exists('mark')); open('mark', 'w')"
    for _ in range(2):
        assert user.cli("run", "--pool", backend.name, "--", "python3", input=code).stdout == (
            "False\n")
    assert listed(user) == []


@local_only
def test_what_a_killed_run_leaves_expires(user):
    with spawn(user, "run", "--pool", "local", "--ttl", "3", "sh", "-c", "echo; cat") as process:
        process.stdout.readline()
        process.kill()
    assert listed(user)[0]["expires"]
    wait_for(lambda: user.cli("run", "--pool", "local", "true") and not listed(user))


@local_only
def test_exec_finds_its_folder_and_explains_failures(sandbox, mount, workdir):
    folder = sandbox.files / "a b/c"
    folder.mkdir(parents=True)
    (folder / "f").write_text("pending")
    (workdir / "link").symlink_to(folder)
    assert mount.cli("exec", "cat", "f", cwd=folder).stdout == "pending"
    assert mount.cli("exec", "-C", workdir / "link", "cat", "f").stdout == "pending"
    assert mount.cli("exec", "-C", sandbox.path, "ls").stdout == "a b\n"
    sandbox.ctl("pause")
    for place, cause in ((workdir, "not a directory of a mounted sandbox"),
                         (sandbox.pool.path, "not a directory of a mounted sandbox"),
                         (workdir / "none", "No such file"), (sandbox.path, "resume")):
        done = mount.cli("exec", "-C", place, "true", check=False)
        assert done.returncode == 125 and cause in done.stderr
    done = mount.cli("run", "--pool", "none", "true", check=False)
    assert done.returncode == 125 and "local" in done.stderr


@gcp_only
def test_a_short_exec_is_one_request(sandbox, mount):
    sandbox.must("true")
    before = sandbox.backend.emulator.count("exec")
    assert mount.cli("exec", "-C", sandbox.path, "echo", "hi").stdout == "hi\n"
    assert sandbox.backend.emulator.count("exec") == before + 1


@gcp_only
def test_unmount_waits_for_what_is_pending(sandbox, mount, emulator):
    os.listdir(sandbox.files)
    root = sandbox.root
    rule = emulator.faults.add("502", kind="exec")
    (sandbox.files / "f").write_text("kept")
    with subprocess.Popen([program("differently"), "unmount", f"{mount.path}/"], env=mount.env,
                          stderr=subprocess.PIPE, text=True) as process:
        assert "to send" in process.stderr.readline() and mount.mounted
        emulator.faults.remove(rule)
        assert process.wait(60) == 0
    assert not mount.mounted and (root / "f").read_text() == "kept" and mount.wait() == 0


@local_only
def test_unmount_ends_a_daemon_whose_mount_another_namespace_holds(sandbox, mount):
    (sandbox.files / "f").write_text("kept")
    with subprocess.Popen(["unshare", "--map-root-user", "--mount", "sh", "-c", "echo; exec cat"],
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline() == b"\n"
        assert str(mount.path) in Path(f"/proc/{holder.pid}/mountinfo").read_text()
        mount.cli("unmount", mount.path)
        assert mount.wait(5) == 0
        mount.start()
        assert (sandbox.files / "f").read_text() == "kept"


@local_only
def test_ending_a_daemon_leaves_the_mount_beneath_it(make_mount):
    user = make_mount(start=False)
    script = """set -e
        mount -t tmpfs none mnt; touch mnt/beneath
        differentlyfs mnt
        mkdir copy; mount --bind mnt copy
        differently unmount mnt
        flock -w 5 "$XDG_STATE_HOME/differently/mount.lock" ls mnt"""
    done = sh('unshare --map-root-user --mount --pid --fork --mount-proc bash -c "$SCRIPT"',
              user.directory, {**user.env, "SCRIPT": script})
    assert done.stdout == "beneath\n"


@gcp_only
def test_unmount_right_after_a_bare_truncation(sandbox, mount):
    sandbox.must("echo old > f")
    root = sandbox.root
    sh(f": > {sandbox.files}/f; differently unmount {mount.path}", env=mount.env)
    assert (root / "f").read_text() == "" and mount.wait() == 0


@gcp_only
@pytest.mark.options("retry_timeout=1", "cache_timeout=600")
@pytest.mark.parametrize("trouble", ["outage", "refusal", "deletion"])
def test_unmount_fails_if_anything_is_left(sandbox, mount, emulator, trouble):
    os.listdir(sandbox.files)
    if trouble == "outage":
        emulator.begin_outage()
    elif trouble == "refusal":
        sandbox.remote("chmod 555 .")
    else:
        emulator.delete_sandbox("box")
    (sandbox.files / "f").write_text("left")
    if trouble == "deletion":
        wait_for(lambda: "never reached" in mount.errors())
    done = mount.cli("unmount", mount.path, check=False)
    assert not mount.mounted
    mount.wait()
    assert done.returncode == 1 and "Not all changes have landed" in done.stderr


@local_only
def test_unmount_of_a_busy_a_dead_and_no_mount(mount, workdir):
    def failure(path):
        done = mount.cli("unmount", path, check=False)
        assert done.returncode == 1
        return done.stderr

    for path in (workdir, mount.path / "pools"):
        assert "not a mount point" in failure(path)
    with open(mount.path / "stats"):
        assert "Close its files" in failure(mount.path) and mount.mounted
    mount.process.kill()
    mount.process.wait()
    assert "Cannot tell" in failure(mount.path) and not mount.mounted
    mount.wait()


@gcp_only
def test_ls(make_mount, backend):
    broken = {**backend.pool_config(), "credentials.file": "/nonexistent"}
    user = make_mount(backend, pools={"broken": broken}, options=["nocheck"])
    user.pool("local").create("here")
    user.pool("gcp").create("there", "ttl=7200").ctl("pause")
    done = user.cli("ls", check=False)
    assert done.returncode == 1 and "Cannot list pool broken" in done.stderr
    assert re.search(r"(?m)^local +here +running +\d+s +\d+s +never$", done.stdout)
    assert re.search(r"(?m)^gcp +there +paused +\d+s +\d+s +\S+Z \(in [12]h\d+m\)$", done.stdout)
    rows = json.loads(user.cli("ls", "--json", check=False).stdout)
    assert {(row["pool"], row["name"], row["status"], bool(row["expires"])) for row in rows} == {
        ("local", "here", "running", False), ("gcp", "there", "paused", True)}


@gcp_only
def test_check_tries_the_credentials_of_configured_pools(make_mount, backend, workdir):
    good = backend.pool_config()
    (workdir / "wrong").write_text(json.dumps(backend.emulator.service_account("wrong")))
    user = make_mount(backend, start=False, pools={
        "wrong": {**good, "credentials.file": workdir / "wrong"},
        "partial": {**good, "template": None}, "typo": {**good, "projct": "p"}})
    done = user.cli("check", "--json", check=False)
    rows = {row["pool"] or row["adapter"]: row for row in json.loads(done.stdout)}
    assert done.returncode == 1 and {name: row["status"] for name, row in rows.items()} == {
        "local": "ready", "gcp": "ready", "wrong": "lacking", "partial": "lacking",
        "typo": "lacking", **dict.fromkeys(UNCONFIGURED, "unconfigured")}
    table = user.cli("check", check=False).stdout + user.cli("check", "e2b", check=False).stdout
    for name in ("wrong", "partial", "typo", "e2b"):
        remedies = [one["remedy"] for one in rows[name]["requirements"] if not one["met"]]
        assert remedies and all(remedy in table for remedy in remedies)
    assert not [secret for secret in backend.emulator.secrets() if secret in table]
    codes = [user.cli("check", *names.split(), check=False).returncode
             for names in ("gcp local", "gcp wrong", "e2b", "none")]
    assert codes == [0, 1, 1, 1]


@gcp_only
def test_check_uses_no_network_for_what_is_not_configured(make_mount, emulator):
    user = make_mount(start=False, env={
        "GOOGLE_APPLICATION_CREDENTIALS": str(emulator.key_file), "DAYTONA_API_KEY": "key",
        "DAYTONA_API_URL": emulator.url, "GCE_METADATA_HOST": emulator.url.partition("//")[2]})
    assert user.cli("check").stdout.count("unconfigured") == len(["gcp", *UNCONFIGURED])
    assert emulator.requests() == []


def test_check_runs_no_program_for_what_is_not_configured(make_mount, workdir):
    programs = {"docker": "docker", "kubernetes": "kubectl", "ssh": "ssh"}
    for name in programs.values():
        (workdir / name).write_text(f"#!/bin/sh\necho {name} >>{workdir}/ran\n")
        (workdir / name).chmod(0o755)
    user = make_mount(start=False, env={"PATH": str(workdir)})
    rows = {row["adapter"]: row for row in json.loads(user.cli("check", "--json").stdout)}
    for adapter, name in programs.items():
        assert str(workdir / name) in [one["detail"] for one in rows[adapter]["requirements"]]
    assert not (workdir / "ran").exists()


@pytest.mark.parametrize("adapter, key", [("docker", "image=debian:12"), ("ssh", "host=127.0.0.1"),
                                          ("kubernetes", "image=debian:12")])
def test_pool_add_and_check_name_a_missing_program(newcomer, workdir, adapter, key):
    add = ["admin", "pool", "add", "p", "--adapter", adapter, "--trust", "private"]
    assert f" {adapter}" in newcomer.cli(*add, "--help").stdout.partition("One of:")[2]
    assert newcomer.cli(*add, "--config", "colour=red", check=False).returncode == 1
    done = newcomer.cli(*add, "--config", key, "--config", f"binary={workdir}/missing")
    assert "The pool still lacks: program" in done.stderr

    done = newcomer.cli("check", "p", "--json", check=False)
    [row] = json.loads(done.stdout)
    [lack] = [one for one in row["requirements"] if not one["met"]]
    assert (done.returncode, row["adapter"], row["status"]) == (1, adapter, "lacking")
    assert "missing" in lack["what"] + lack["detail"] and lack["remedy"]


def test_secret_put(newcomer, workdir):
    stored = newcomer.config_file.parent / "secrets/key"
    (workdir / "key").write_text("first\n")
    newcomer.cli("admin", "secret", "put", "key", "--from-file", workdir / "key")
    assert (stored.read_text(), stored.stat().st_mode & 0o777) == ("first\n", 0o600)
    done = newcomer.cli("admin", "secret", "put", "key", "--from-file", "-", input="sk-123")
    assert "sk-123" not in done.stdout + done.stderr
    for name, source in (("../key", workdir / "key"), ("key", "/dev/null"), ("key", "/dev/zero"),
                         ("key", workdir), ("key", "sk-456")):
        done = newcomer.cli("admin", "secret", "put", name, "--from-file", source, check=False)
        assert done.returncode == 1 and "sk-456" not in done.stderr
    assert stored.read_text() == "sk-123"


def test_pool_add_keeps_the_file_and_a_mount_takes_it_up(make_mount, workdir):
    before = "# mine\n[pool old]\nadapter = local # note\n"
    user = make_mount(config=before)
    add = ["admin", "pool", "add"]
    for line in ("old --adapter local", "a/b --adapter local", "p --adapter x --trust private",
                 "p --adapter local --trust maybe", "p --adapter local --config colour=red",
                 "p --adapter local --max-concurrency many", "p --adapter local --config ttl"):
        assert user.cli(*add, *line.split(), check=False).returncode in (1, 2), line
    assert user.config_file.read_text() == before

    user.cli(*add, "new", "--adapter", "local", "--trust", "private", "--max-concurrency", "2",
             "--config", "env.V= a/b # c")
    assert user.config_file.read_text().startswith(before)
    user.process.send_signal(signal.SIGHUP)
    wait_for((user.path / "pools/new").exists)
    assert user.pool("new").create().must('printf %s "$V"') == " a/b # c"

    other = ["--config", workdir / "other.conf", "--state-dir", workdir / "state"]
    user.cli(*add, "elsewhere", "--adapter", "local", *other)
    assert user.cli(*other, "run", "--pool", "elsewhere", "pwd").stdout.startswith(str(workdir))


@gcp_only
@pytest.mark.emulator(empty=True, timing=Timing(template=1))
def test_gcp_setup_is_safe_to_repeat(newcomer, emulator):
    keys = emulator.pool_config()
    newcomer.cli("admin", "secret", "put", "key", "--from-file", emulator.key_file)
    setup = ["admin", "gcp", "setup", "--project", keys["project"], "--location", keys["region"],
             "--api-url", emulator.url]
    assert "secret put" in newcomer.cli(*setup, "--secret", "none", check=False).stderr
    first = newcomer.cli(*setup, "--secret", "key")
    made = set(emulator.resources)
    assert "template" in first.stderr and len(made) == 2
    assert newcomer.cli(*setup, "--secret", "key").stdout == first.stdout
    assert set(emulator.resources) == made
    assert newcomer.cli(*setup, "--secret", "key", "--internet").stdout != first.stdout
    sh(first.stdout, env=newcomer.env)
    assert newcomer.cli("run", "--pool", "gcp", "echo", "hi").stdout == "hi\n"
