"""What the command does with no mount: info, jobs, logs, snapshots, and its remedies."""

import errno
import json
import os
import select
import subprocess

import pytest
from harness import fails_with, sh, wait_for
from harness.mount import program

local_only = pytest.mark.backends("local")


@pytest.fixture
def user(make_mount, backend):
    return make_mount(backend, start=False)


@pytest.fixture
def box(user, backend):
    user.cli("create", f"{backend.name}/box")
    return f"{backend.name}/box"


def printed(user, *args):
    return json.loads(user.cli(*args).stdout)


def refusal(user, *args, code=1):
    done = user.cli(*args, check=False)
    assert done.returncode == code, done.stderr
    return done.stderr


@pytest.mark.backends("local", "gcp")
def test_it_shows_what_the_tree_does(user, backend, box):
    pool = backend.name
    user.cli("ctl", box, "snapshot", f"{pool}/@good")
    user.cli("ctl", box, "start", "done", r"printf 'out\377'; echo err >&2; exit 3")
    user.cli("ctl", box, "start", "busy", "sleep 600")
    user.cli("ctl", box, "wait", "done")
    jobs = {job["name"]: job for job in printed(user, "jobs", box, "--json")}
    assert {name: (job["status"], job["exit_code"]) for name, job in jobs.items()} == {
        "done": ("exited", 3), "busy": ("running", None)}
    assert "sleep 600" in user.cli("jobs", box).stdout
    logs = user.cli("logs", box, "done", text=False)
    assert (logs.stdout, logs.stderr) == (b"out\xff", b"err\n")
    assert ["state", "running"] in map(str.split, user.cli("info", box).stdout.splitlines())
    assert "good" in user.cli("ls", f"{pool}/", "--snapshots").stdout

    mounted = user.start().pool().sandbox("box")
    assert sorted(os.listdir(mounted.path / "jobs")) == ["busy", "done"]
    of_mount = dict.fromkeys(["pending_bytes", "pending_changes", "refused_changes", "forwards"])
    os.listdir(mounted.files)
    assert printed(user, "info", box, "--json") == {**mounted.info(), **of_mount}
    assert printed(user, "info", pool, "--json") == mounted.pool.info()
    snapshot = json.loads((mounted.pool.path / ".snapshots/good").read_text())
    assert printed(user, "info", f"{pool}/@good", "--json") == snapshot
    assert printed(user, "ls", "--snapshots", "--json") == [{**snapshot, "pool": pool}]

    user.cli("rm", f"{box}/jobs/busy")
    assert os.listdir(mounted.path / "jobs") == ["done"]
    for line in (["logs", box, "busy"], ["rm", f"{box}/jobs/busy"]):
        assert "Use one of: done." in refusal(user, *line)
    for word in (f"{box}/jobs", f"{box}/jobs/", f"{box}/jobs/a/b", f"{box}/files/done"):
        refusal(user, "rm", word, code=2)
    assert mounted.status() == "running"


@pytest.mark.backends("local", "gcp")
def test_exec_takes_a_folder_and_prints_the_result_of_ctl(user, box):
    sandbox = user.start().pool().sandbox("box")
    sandbox.must("mkdir -p a/b")
    script = r"basename $PWD; cat; printf '\377' >&2; exit 124"
    wanted = sandbox.ask(json.dumps({"op": "exec", "command": script, "cwd": "a/b", "stdin": "in"}))
    for place, folder in ((["--sandbox", box], "a/b"), (["-C", sandbox.files / "a"], "b")):
        def run(*words):
            done = user.cli("exec", *place, "--json", *words, input="in", check=False)
            return done.returncode, json.loads(done.stdout)

        code, result = run("--cwd", folder, "sh", "-c", script)
        assert (code, result) == (124, {**wanted, "id": result["id"]})
        assert (result["timed_out"], result["stdout"]) == (False, "b\nin")
        code, result = run("--timeout", "200ms", "sleep", "600")
        assert (code, result["timed_out"]) == (124, True)
        code, result = run("--cwd", "absent", "true")
        assert (code, result) == (125, sandbox.ask(json.dumps(
            {"op": "exec", "command": "true", "cwd": "a/absent" if folder == "b" else "absent"})))
        assert user.cli("exec", *place, "--cwd", "/", "pwd").stdout == "/\n"
    done = user.cli("exec", "--json", "--sandbox", f"{box}x", "true", check=False)
    assert (done.returncode, json.loads(done.stdout)["error"]) == (125, "not_found")


@pytest.mark.backends("local", "gcp")
def test_logs_follows_a_job_to_its_end(user, box):
    user.cli("ctl", box, "start", "j",
             "echo first; until [ -e go ]; do sleep 0.1; done; seq 100000; echo last >&2")
    with subprocess.Popen([program("differently"), "logs", "-f", f"{box}/jobs/j"], env=user.env,
                          stdout=subprocess.PIPE, stderr=subprocess.PIPE, bufsize=0) as follower:
        assert select.select([follower.stdout], [], [], 60)[0]
        assert follower.stdout.read(6) == b"first\n" and follower.poll() is None
        user.cli("exec", "--sandbox", box, "touch", "go")
        output, errors = follower.communicate(timeout=60)
    assert output.decode() == sh("seq 100000").stdout
    assert (errors, follower.returncode) == (b"last\n", 0)


@local_only
@pytest.mark.parametrize("event", ["ctl local/box restore good", "rm local/box/jobs/j"])
def test_logs_stops_following_a_job_that_has_gone(user, box, event):
    user.cli("ctl", box, "snapshot", "good")
    user.cli("ctl", box, "start", "j", "echo first; sleep 600")
    with subprocess.Popen([program("differently"), "logs", "-f", box, "j"], env=user.env,
                          stdout=subprocess.PIPE) as follower:
        assert follower.stdout.readline() == b"first\n"
        user.cli(*event.split())
        assert follower.wait(60) in (0, 1)


@pytest.mark.backends("local", "gcp", "docker")
@pytest.mark.pool(maxConcurrency=1)
def test_creates_at_once_make_one_sandbox_and_all_wait_for_it(user, backend, workdir):
    (workdir / "project").mkdir()
    (workdir / "project/f").write_text("pushed")
    box = f"{backend.name}/box"
    line = (f"differently create {box} --if-missing --env WHO=$n --push {workdir}/project && "
            f"differently exec --sandbox {box} -- sh -c 'echo $WHO$(cat f)' </dev/null")
    done = sh(f"for n in 1 2 3; do ({line} || echo failed) & done; wait", env=user.env)
    seen = done.stdout.split()
    assert seen in [[f"{n}pushed"] * 3 for n in (1, 2, 3)], done.stderr
    assert [row["name"] for row in printed(user, "ls", "--json")] == ["box"]

    user.cli("ctl", box, "pause")
    user.cli("create", box, "--if-missing", "--from", "gone")
    assert printed(user, "info", box, "--json")["state"] == "paused"
    refusal(user, "create", box)
    assert "maxConcurrency" in refusal(user, "create", f"{backend.name}/other", "--if-missing")


@pytest.mark.backends("gcp")
def test_if_missing_waits_for_the_create_of_another_process(user, emulator):
    def create(*words):
        return subprocess.Popen([program("differently"), "create", "gcp/box", *words], env=user.env)

    with emulator.holding("exec", 1) as arrived:
        first = create("--env", "A=1")
        assert arrived.wait(60)
        lists = emulator.count("list")
        second = create("--if-missing")
        wait_for(lambda: emulator.count("list") > lists)
        with pytest.raises(subprocess.TimeoutExpired):
            second.wait(1)
    assert (second.wait(60), first.wait(60), emulator.count("create")) == (0, 0, 1)


@local_only
def test_pool_and_name_work_wherever_one_is_named(user, box):
    user.cli("exec", "--sandbox", box, "--", "sh", "-c", "echo kept >f")
    user.cli("ctl", box, "snapshot", "local/@good")
    user.cli("ctl", box, "restore", "local/@good")
    user.cli("ctl", box, "restore", "@good")
    user.cli("ctl", box, "fork", "local/forked")
    user.cli("ctl", "local", "create", "local/made", "from=local/@good")
    user.cli("create", "local/created", "--from", "local/@good")
    assert user.cli("run", "--from", "local/@good", "cat", "f").stdout == "kept\n"
    user.cli("mcp", "--sandbox", box, "--from", "local/@good")
    assert [row["name"] for row in printed(user, "ls", "--json")] == [
        "box", "created", "forked", "made"]
    for line in ("create local/x --from other/@good", "run --pool local --from other/@good true",
                 "mcp --pool local --sandbox other/box", "ctl local/box fork other/x"):
        assert "is not in the pool local" in refusal(user, *line.split(), code=2)


@local_only
def test_a_remedy_names_a_command_unless_the_tree_was_used(user, box):
    user.cli("ctl", box, "start", "j", "sleep 600")
    for line, remedy in {
        "ctl local/box start j true": "'differently rm local/box/jobs/JOB'",
        "ctl local/box kill nothing": "Use one of: j",
        "ctl local/box restore nothing": "'differently ls --snapshots local'",
        "ctl local/box unforward 1": "'differently info local/box'",
        "ctl local/box frob": "'differently ctl local/box'",
    }.items():
        assert remedy in user.cli(*line.split(), check=False).stderr, line
    user.cli("ctl", box, "pause")
    for line in ("exec --sandbox local/box true", "jobs local/box", "logs local/box j"):
        assert "Run 'differently ctl local/box resume'." in user.cli(*line.split(),
                                                                     check=False).stderr
    reply = user.start().pool().sandbox("box").ask("exec true")
    assert reply["message"].endswith("Write 'resume' to the sandbox's ctl.")


@local_only
def test_reload_tells_its_outcome(make_mount):
    user = make_mount(config="[pool a]\nadapter=local\n[pool b]\nadapter=local\n")
    sandbox = user.pool("a").create()
    (sandbox.files / "f").write_text("kept")
    assert "no pool has changed" in user.cli("reload", user.path).stdout
    user.cli("admin", "pool", "set", "a", "ttl=1h30m")
    user.cli("admin", "pool", "remove", "b")
    user.cli("admin", "pool", "add", "c", "--adapter", "local")
    outcome = user.cli("reload", user.path).stdout.splitlines()[1:]
    assert [line.strip() for line in outcome] == ["changed a", "removed b", "added c"]
    assert user.pool("a").info()["limits"]["ttl"] == 5400
    assert (sandbox.files / "f").read_text() == "kept"

    user.config_file.write_text("[pool a]\nadapter=local\nttl=soon\n")
    assert "old configuration stays" in (text := refusal(user, "reload", user.path))
    assert "line 3" in text and sorted(os.listdir(user.path / "pools")) == ["a", "c", "local"]
    assert "not a mount point" in refusal(user, "reload", user.home)


@pytest.mark.backends("local", "docker")
def test_a_failed_must_names_its_command_and_a_missing_network(mount, backend, sandbox):
    closed = backend.name != "local"
    with fails_with(errno.EREMOTEIO):
        sandbox.ctl("must KEY=secret ./absent install --token secret")
    line = mount.errors()
    assert "'./absent install ...' ended with exit code 127" in line and "secret" not in line
    assert ("has no network" in line, "write 'allow HOST'" in line) == (closed, closed)
    text = refusal(mount, "ctl", f"{backend.name}/box", "must", "false")
    assert "'false' ended" in text
    assert (f"'differently ctl {backend.name}/box allow HOST'" in text) == closed
