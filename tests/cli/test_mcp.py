"""`differently mcp`: the protocol, the tools, and the life of its sandbox."""

import contextlib
import json
import signal
import time

import pytest
from emulators.gcp.model import Timing
from emulators.variant import Variant
from harness.mount import program
from harness.tools import wait_for
from mcp_clients import OfficialClient, WireClient, outcome

META = "io.modelcontextprotocol/"
STATELESS = {META + "protocolVersion": "2026-07-28", META + "clientCapabilities": {}}

local_only = pytest.mark.backends("local")
gcp_only = pytest.mark.backends("gcp")


@pytest.fixture
def user(make_mount, backend):
    """A configuration and a home, with nothing mounted."""
    return make_mount(backend, start=False)


@pytest.fixture
def connect(user, backend):
    with contextlib.ExitStack() as stack:
        yield lambda *args: stack.enter_context(
            WireClient([program("differently"), "mcp", "--pool", backend.name, *args], user.env))


@pytest.fixture
def agent(connect):
    return connect()


def sandboxes(user):
    return json.loads(user.cli("ls", "--json").stdout)


@local_only
def test_handshake_revisions(agent, user):
    for offered in ("2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05", "2024-10-07"):
        result = agent.ask("initialize", protocolVersion=offered)["result"]
        assert (result["protocolVersion"], result["capabilities"]) == (offered, {"tools": {}})
    result = agent.ask("initialize", protocolVersion="1999-01-01")["result"]
    assert result["protocolVersion"] == "2025-11-25"
    agent.send({"jsonrpc": "2.0", "method": "notifications/initialized"})
    agent.send({"jsonrpc": "2.0", "id": "text", "method": "tools/list"})
    reply = agent.receive()
    assert reply["id"] == "text" and set(reply) == {"jsonrpc", "id", "result"}
    assert [tool["name"] for tool in reply["result"]["tools"]] == [
        "Execute", "ReadFile", "EditFile", "WriteFile", "Job"]
    assert sandboxes(user) == []


@local_only
def test_stateless_revision(agent):
    for method in ("server/discover", "tools/list"):
        result = agent.ask(method, _meta=STATELESS)["result"]
        assert (result["resultType"], result["ttlMs"], result["cacheScope"]) == (
            "complete", 0, "private")
        assert result["_meta"][META + "serverInfo"]["name"] == "differently"
    error = agent.ask("tools/list", _meta={**STATELESS, META + "protocolVersion": "2099"})["error"]
    assert (error["code"], error["data"]) == (
        -32022, {"supported": ["2026-07-28"], "requested": "2099"})
    for key, value in STATELESS.items():
        assert agent.ask("tools/list", _meta={key: value})["error"]["code"] == -32602
    assert agent.ask("server/discover")["error"]["code"] == -32602


@local_only
def test_bad_messages_are_refused_and_the_server_goes_on(agent):
    for line, code in [
        (b"{", -32700), (b'{"a":"\xff"}', -32700), (b"[" * 5000, -32700), (b"[]", -32600),
        (b'{"jsonrpc":"2.0","id":null,"method":"ping"}', -32600), (b" " * (65 << 20), -32600),
        (b'{"id":1,"method":"ping"}', -32600), (b'{"jsonrpc":"2.0","id":1,"method":"x"}', -32601),
        (b'{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"X"}}', -32602),
    ]:
        agent.send(line)
        reply = agent.receive()
        assert reply["error"]["code"] == code, line[:80]
        assert reply.get("id", "absent") == (1 if b'"id":1' in line else "absent"), line[:80]
    for silent in (b"", b"\r", b'{"jsonrpc":"2.0","method":"x"}', b'{"id":1,"result":{}}'):
        agent.send(silent)
    assert agent.ask("ping")["result"] == {}


@local_only
def test_batch(agent):
    call = {"name": "Execute", "arguments": {"command": "echo hi"}}
    agent.send([{"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call},
                {"jsonrpc": "2.0", "method": "notifications/initialized"},
                {"jsonrpc": "2.0", "id": 2, "method": "ping"}])
    results = {reply["id"]: reply["result"] for reply in agent.receive()}
    assert outcome(results.pop(1))["stdout"] == "hi\n" and results == {2: {}}


@pytest.mark.pool(maxOutputChars=5, execTimeout=2)
def test_execute(agent):
    assert agent.call("Execute", command="true") == {
        "status": "ok", "stdout": "", "stderr": "", "exit_code": 0, "timed_out": False}
    assert agent.call("Execute", command=r"printf 'é\377\0'; seq 99999 >&2; cat; exit 3") == {
        "status": "error", "stdout": "é\ufffd\0", "exit_code": 3, "timed_out": False,
        "stderr": "1\n2\n...\n9\n\n... (truncated, 588888 total chars)"}
    assert agent.call("Execute", command="echo hi; sleep 600") == {
        "status": "error", "stdout": "hi\n", "stderr": "", "exit_code": 124, "timed_out": True,
        "error": "Command timed out after 2s."}


@local_only
def test_bad_arguments_are_results_and_make_no_sandbox(agent, user):
    for tool, arguments, cause in [
        ("Execute", {}, "`command`"), ("Execute", {"command": "a\0b"}, "NUL"),
        ("ReadFile", {"path": ""}, "`path`"), ("ReadFile", {"path": "a" * 5000}, "4095"),
        *[("ReadFile", {"path": "a", "end_line": bad}, "integer")
          for bad in ("one", 1.5, True, "nan")],
        ("Execute", {"command": "true", "workdir": "a"}, "takes `command`, `cwd`, `timeout`"),
        ("WriteFile", {"path": "a", "contents": "b"}, "Did you mean `content`?"),
        ("WriteFile", {"path": "a"}, "`content` is required"),
        ("EditFile", {"path": "a", "old_string": "a", "new_string": None}, "`new_string` is req"),
        ("Job", {"job": "a", "wait": True}, "no argument `wait`"),
        ("WriteFile", {"path": "a", "content": {}}, "`content`"),
        ("WriteFile", {"path": "a", "content": "\ud800"}, "surrogate"),
        ("EditFile", {"path": "a", "old_string": "", "new_string": "b"}, "`old_string`"),
    ]:
        result = agent.call(tool, **arguments)
        assert result["status"] == "error" and cause in result["error"]
        assert tool != "Execute" or {"stdout", "stderr", "exit_code", "timed_out"} < set(result)
    result = outcome(agent.ask("tools/call", name="Job", arguments="a")["result"])
    assert "JSON object" in result["error"]
    assert sandboxes(user) == []


@local_only
def test_arguments_as_models_write_them(agent):
    agent.must(r"printf 'a\nb\na\n' >f; : >empty")
    for first, last in [("2", "2"), (2.0, 2.0), (" 2.0", -2), (-2, "-2")]:
        assert agent.call("ReadFile", path="f", start_line=first, end_line=last) == {
            "status": "ok", "content": "     2\tb\n", "total_lines": 3}
    for last in (-1, "", None, 1e30):
        assert agent.call("ReadFile", path="f", start_line=3, end_line=last)["content"] == (
            "     3\ta\n")
    assert agent.call("ReadFile", path="empty", end_line=-1) == {"status": "ok", "content": ""}
    for no in ("false", "False", 0, ""):
        assert agent.call("Execute", command="echo now", background=no, timeout="",
                          cwd="")["stdout"] == "now\n"
    assert agent.call("EditFile", path="f", old_string="a", new_string="",
                      replace_all="true")["replacements"] == 2
    job = agent.call("Execute", command="exit 3", background="true")["job"]
    assert agent.call("Job", job=job, action="Wait", timeout=" 60 ")["exit_code"] == 3


@local_only
def test_commands_get_cwd_and_the_variables_of_env(connect, user):
    user.env["MINE"] = "passed on"
    agent = connect("--env", "MINE", "--env", "GIVEN=a b")
    root = agent.must("mkdir sub; pwd").strip()
    command, wanted = 'echo "$PWD $MINE $GIVEN"', f"{root}/sub passed on a b\n"
    assert agent.call("Execute", command=command, cwd="sub")["stdout"] == wanted
    job = agent.call("Execute", command=command, cwd=f"{root}/sub", background=True)["job"]
    assert agent.call("Job", job=job, action="wait")["stdout"] == wanted
    result = agent.call("Execute", command="touch ran", cwd="nowhere")
    assert (result["exit_code"], agent.must("ls")) == (-1, "sub\n")
    assert "nowhere" in result["error"]


@local_only
def test_an_unknown_tool_or_job_gets_the_list(agent):
    assert agent.ask("tools/call", name="Bash")["error"]["message"].endswith(
        "Execute, ReadFile, EditFile, WriteFile, Job")
    assert "Execute with `background`" in agent.call("Job", job="1")["error"]
    job = agent.call("Execute", command="sleep 600", background=True)["job"]
    assert agent.call("Job", job="1")["error"].endswith(f"The jobs are: {job} (running).")


@local_only
def test_a_sandbox_that_exists_does_not_need_its_snapshot(connect, user):
    user.cli("create", "local/job1")
    assert connect("--sandbox", "job1", "--from", "gone").must("echo here") == "here\n"
    done = user.cli("mcp", "--pool", "local", "--sandbox", "job2", "--from", "gone", check=False)
    assert done.returncode == 1 and "gone" in done.stderr


@local_only
def test_the_audit_log_has_commands_and_paths_but_no_content(connect, user):
    agent = connect("--env", "TOKEN=private")
    agent.call("WriteFile", path="f", content="private one")
    agent.call("EditFile", path="./f", old_string="private one", new_string="private two")
    agent.call("ReadFile", path="f")
    agent.call("ReadFile", path="none")
    agent.call("Execute", command="cat 'f'; exit 3", cwd=".")
    agent.call("Execute", command="echo $TOKEN", background=True)
    assert agent.close() == 0
    log = user.cli("audit", "--json").stdout
    events = [json.loads(line) for line in log.splitlines()]
    assert [(event["event"], event.get("path") or event.get("command"), "error" in event)
            for event in events] == [
        ("create", None, False), ("write", "f", False), ("edit", "./f", False),
        ("read", "f", False), ("read", "none", True), ("exec", "cat 'f'; exit 3", False),
        ("start", "echo $TOKEN", False), ("delete", None, False)]
    assert {event["via"] for event in events} == {"mcp"} and "private" not in log


@local_only
def test_read_ranges(agent):
    agent.must(r"printf 'a\r\nb\nc' > f; : > empty; mkfifo pipe; truncate -s 1G huge")

    def read(path="f", **lines):
        return agent.call("ReadFile", path=path, **lines)

    whole = {"status": "ok", "content": "     1\ta\r\n     2\tb\n     3\tc"}
    assert read() == read(start_line=-4, end_line=0) == read(start_line=None, end_line=9) == whole
    assert read(start_line=2, end_line=2) == {
        "status": "ok", "content": "     2\tb\n", "total_lines": 3}
    for lines in ({"start_line": 4}, {"start_line": 3, "end_line": 2}, {"end_line": -4}):
        result = read(**lines)
        assert (result["status"], result["total_lines"]) == ("error", 3)
    assert read("empty") == {"status": "ok", "content": ""}
    assert read("none") == {"status": "error", "error": "File not found: none"}
    for path, cause in ((".", "directory"), ("pipe", "regular"), ("huge", "Execute")):
        assert cause in read(path)["error"]


@pytest.mark.parametrize("backend_name, variant", [
    ("local", Variant()), ("gcp", Variant(noisy=True)), ("gcp", Variant(busybox=True))])
def test_write_and_edit(agent):
    name = "-d/new $(x) 'dir'/é\n.sh"
    text = "one\r\ntwo two\r\n\0😀\\ud800\r\n"
    assert agent.call("WriteFile", path=name, content=text) == {
        "status": "ok", "message": f"Wrote {name}"}
    agent.must(r"ln -s ./-d/*/* link; chmod 750 link; printf '\377' >> link")

    def edit(old, new, path="link"):
        return agent.call("EditFile", path=path, old_string=old, new_string=new)

    assert "2 times" in edit("two", "2")["error"] and "is not in" in edit("three", "3")["error"]
    assert edit("a", "b", "none/f")["error"] == "File not found: none/f"
    assert edit("one\ntwo", "1\n1.5\n2") == {"status": "ok", "message": "Edited link"}
    assert agent.call("ReadFile", path=name)["content"] == (
        "     1\t1\r\n     2\t1.5\r\n     3\t2 two\r\n     4\t\0😀\\ud800\r\n     5\t\ufffd")
    agent.must(r"""test -L link && test "$(stat -Lc %a link)" = 750 && test ! -e none &&
                   test "$(tail -c1 link)" = "$(printf '\377')" &&
                   test -z "$(find . -name '.differently-*')" """)

    big = "".join(f"line {number}\n" for number in range(100_000))
    agent.must("echo old > one; ln one other")
    assert agent.call("WriteFile", path="one", content=big)["status"] == "ok"
    assert agent.call("ReadFile", path="other", start_line=100_000)["content"] == (
        "100000\tline 99999\n")


@local_only
def test_a_write_leaves_only_its_file(agent):
    for path in ("new", "new", "folder/inner"):
        assert agent.call("WriteFile", path=path, content="text")["status"] == "ok"
    assert agent.must("find . -type f | sort") == "./folder/inner\n./new\n"


@gcp_only
@pytest.mark.variant(disk_mib=4)
def test_a_write_that_fails_keeps_the_old_bytes(agent):
    agent.must("echo old > f; echo old > locked; chmod 444 locked")
    assert "Permission denied" in agent.call("WriteFile", path="locked", content="new")["error"]
    assert agent.call("WriteFile", path="f", content="x" * (3 << 20))["status"] == "error"
    assert agent.must("cat f locked; ls -A | grep -c differently-; true") == "old\nold\n0\n"


@local_only
def test_file_tools_stay_in_a_sandbox_that_is_not_isolated(agent, workdir):
    (workdir / "mine").write_text("mine")
    root = agent.must(f"ln -s {workdir} out; pwd").strip()
    for path in (f"{workdir}/mine", "out/mine", "out/new/file", "new/../../file"):
        assert "outside" in agent.call("WriteFile", path=path, content="x")["error"]
        assert "outside" in agent.call("ReadFile", path=path)["error"]
    assert [path.read_text() for path in workdir.iterdir()] == ["mine"]
    assert agent.call("WriteFile", path=f"{root}/inside", content="x")["status"] == "ok"
    assert agent.must("cat inside") == "x"


def test_agents_that_edit_one_file_lose_no_edit(connect):
    agents = [connect("--sandbox", "team") for _ in range(2)]
    for agent in agents:
        agent.start("Execute", command="true")
    assert [outcome(agent.receive()["result"])["status"] for agent in agents] == ["ok", "ok"]
    agents[0].call("WriteFile", path="f", content="".join(f"<{n}>" for n in range(8)))
    for n in range(8):
        agents[n % 2].start("EditFile", path="f", old_string=f"<{n}>", new_string=f"[{n}]")
    assert all(outcome(agents[n % 2].receive()["result"])["status"] == "ok" for n in range(8))
    assert agents[1].must("cat f") == "".join(f"[{n}]" for n in range(8))


def test_calls_run_side_by_side_and_can_be_cancelled(agent, user):
    slow = agent.start("Execute", command="echo $$ > tmp; mv tmp pid; exec sleep 600")
    agent.must("until [ -e pid ]; do sleep 0.05; done")
    assert agent.ask("ping")["result"] == {} and len(sandboxes(user)) == 1
    agent.send({"jsonrpc": "2.0", "method": "notifications/cancelled",
                "params": {"requestId": slow}})
    agent.must("while grep -qs '(sleep) [^Z]' /proc/$(cat pid)/stat; do sleep 0.05; done")
    assert agent.close() == 0 and agent.receive() is None


@local_only
def test_progress(agent):
    agent.request("tools/call", name="Execute", arguments={"command": "sleep 600"},
                  _meta={"progressToken": "t"})
    note = agent.receive()
    assert (note["method"], note["params"]["progressToken"]) == ("notifications/progress", "t")


@pytest.mark.backends("all")
def test_each_client_has_its_own_sandbox_until_it_closes(connect, user):
    first, second = connect(), connect()
    first.call("WriteFile", path="dir/f", content="mine")
    assert first.must("cat dir/f") == "mine"
    assert second.call("ReadFile", path="dir/f")["error"] == "File not found: dir/f"
    assert [bool(sandbox["expires"]) for sandbox in sandboxes(user)] == [True, True]
    first.start("Execute", command="sleep 600")
    second.process.terminate()
    assert (first.close(), second.process.wait(60)) == (0, -signal.SIGTERM)
    assert sandboxes(user) == []


@gcp_only
@pytest.mark.emulator(timing=Timing(create=2))
def test_closing_while_the_sandbox_starts_leaves_none(agent, emulator):
    agent.start("Execute", command="true")
    wait_for(emulator.sandboxes)
    assert agent.close() == 0
    wait_for(lambda: not emulator.sandboxes())


@gcp_only
def test_a_client_that_kills_the_server_as_it_closes_leaves_none(agent, emulator):
    agent.must("true")
    rule = emulator.faults.add("stalled", "delete", nth=1)
    agent.process.send_signal(signal.SIGTERM)
    wait_for(lambda: rule.hits)
    agent.process.kill()
    wait_for(lambda: not emulator.sandboxes())


def test_a_named_sandbox_is_shared_with_the_mount_and_stays(connect, user):
    box = user.start().pool().create("team")
    (box.files / "note").write_text("from a person\n")
    box.sync()
    agent = connect("--sandbox", "team")
    agent.call("EditFile", path="note", old_string="a person", new_string="an agent")
    assert agent.close() == 0
    wait_for(lambda: (box.files / "note").read_text() == "from an agent\n")


def test_an_expired_sandbox_is_reported_and_not_replaced(connect, user):
    agent = connect("--ttl", "3")
    agent.must("true")
    names = [sandbox["name"] for sandbox in sandboxes(user)]
    time.sleep(3)
    wait_for(lambda: "expired" in agent.call("Execute", command="true").get("error", ""))
    assert "expired" in agent.call("WriteFile", path="f", content="")["error"]
    assert {sandbox["name"] for sandbox in sandboxes(user)} <= set(names)


@gcp_only
def test_a_deleted_sandbox_is_reported_and_no_key_shows(connect, emulator):
    agent = connect("--sandbox", "team")
    results = [agent.must("env")]
    emulator.delete_sandbox("team")
    results += [agent.call("ReadFile", path="f")["error"] for _ in range(2)]
    assert all("was deleted" in text for text in results[1:]) and not emulator.sandboxes()
    assert not [secret for secret in emulator.secrets() if secret in "".join(results)]


@gcp_only
def test_bad_credentials_fail_at_start(make_mount, backend, workdir):
    (workdir / "wrong").write_text(json.dumps(backend.emulator.service_account("wrong")))
    for key in ("missing", "wrong"):
        user = make_mount(backend, keys={"credentials.file": workdir / key}, start=False)
        done = user.cli("mcp", "--pool", "gcp", check=False)
        assert (done.returncode, done.stdout) == (1, "") and "credentials" in done.stderr


@gcp_only
@pytest.mark.parametrize("kind", ["sdk1", "sdk2", "sdk2-auto", "sdk2-stateless"])
def test_official_clients(user, kind):
    with OfficialClient(kind, [program("differently"), "mcp", "--pool", "gcp"], user.env) as client:
        assert len(client.tools) == 5
        client.call("WriteFile", path="bin/job", content="echo one; exit 3\n")
        client.call("EditFile", path="bin/job", old_string="one", new_string="two")
        assert client.call("ReadFile", path="bin/job")["content"] == "     1\techo two; exit 3\n"
        result = client.call("Execute", command="sh bin/job")
        assert (result["stdout"], result["exit_code"]) == ("two\n", 3)
        client.call("WriteFile", path="image", content="GIF89a")
        assert client.call("ReadFile", path="image")["mime_type"] == "image/gif"
        assert client.call("ReadFile", path="none")["status"] == "error"
        assert client.close() == 0
    assert sandboxes(user) == []


@pytest.mark.pool(maxOutputChars=100, execTimeout=600)
def test_execute_takes_a_timeout_and_keeps_the_end(agent):
    result = agent.call("Execute", command="echo start; seq 99999; echo the érror; sleep 600",
                        timeout=2)
    assert result["error"] == "Command timed out after 2s."
    assert result["stdout"].startswith("start\n1\n")
    assert result["stdout"].endswith("the érror\n\n... (truncated, 588904 total chars)")
    assert agent.must("printf %0100d 1") == "0" * 99 + "1"
    for bad in ({"timeout": -1}, {"timeout": "soon"}, {"background": "yes"}):
        assert f"`{next(iter(bad))}`" in agent.call("Execute", command="true", **bad)["error"]


@pytest.mark.pool(maxOutputChars=100)
def test_background_jobs(connect, user, backend):
    agent = connect("--sandbox", "team")
    name = agent.call("Execute", background=True, command="echo one; until [ -e go ]; do "
                      "sleep 0.1; done; seq 999999; echo two >&2; exit 3")["job"]
    assert agent.call("Job", job=name, action="wait", timeout=1) == {
        "status": "ok", "state": "running", "stdout": "one\n", "stderr": ""}
    assert agent.call("Job", job=name)["stdout"] == ""
    agent.must("touch go")
    result = agent.call("Job", job=name, action="wait")
    assert (result["state"], result["exit_code"], result["stderr"]) == ("exited", 3, "two\n")
    assert result["stdout"].startswith("1\n2\n") and "999999\n\n... (trunc" in result["stdout"]

    sandbox = user.start().pool().sandbox("team")
    assert (sandbox.path / "jobs" / name / "exit_code").read_text() == "3\n"
    sandbox.start("server", "sleep 600")
    assert agent.call("Job", job="server", action="kill")["state"] == "killed"
    assert "no job" in agent.call("Job", job="none")["error"]
    assert "`action`" in agent.call("Job", job=name, action="stop")["error"]


@local_only
def test_replace_all(agent):
    agent.must(r"printf 'a b\r\naa\nb a' >f")
    assert "replace_all" in agent.call("EditFile", path="f", old_string="a", new_string="")["error"]
    assert agent.call("EditFile", path="f", old_string="a", new_string="1\na",
                      replace_all=True)["replacements"] == 4
    assert agent.must("cat f") == "1\r\na b\r\n1\na1\na\nb 1\na"
    assert "32 MiB" in agent.call("EditFile", path="f", old_string="a", new_string="x" * (9 << 20),
                                  replace_all=True)["error"]


@local_only
def test_images_and_other_binary_files(agent):
    for kind, start in [("png", r"\211PNG\r\n\032\n"), ("jpeg", r"\377\330\377"), ("gif", "GIF89a"),
                        ("webp", r"RIFF\0\0\0\0WEBP")]:
        data = agent.must(f"printf '{start}\\0rest' >f; base64 f").strip()
        result = agent.ask("tools/call", name="ReadFile", arguments={"path": "f"})["result"]
        assert outcome(result)["mime_type"] == f"image/{kind}"
        assert result["content"][1] == {"type": "image", "mimeType": f"image/{kind}", "data": data}
    agent.must(r"truncate -s 4M f; printf 'ELF\0\1' >program")
    assert "4194304 bytes" in agent.call("ReadFile", path="f")["error"]
    assert "5 bytes. Look at it with Execute" in agent.call("ReadFile", path="program")["error"]
