"""`differently mcp --print-config`, with the real clients, and the back ends in contrib/agents/."""

import asyncio
import json
import os
import runpy
import shlex
import shutil
import sys
import types

import pytest
from agent_programs import SCRIPTS, make_home, make_node_project, with_only_loopback
from harness.mount import SOURCE_DIR, program
from harness.tools import sh, wait_for
from mcp_clients import WireClient
from scripted_model import LAST_WORDS, Call, ScriptedModel

CONTRIB = SOURCE_DIR / "contrib/agents"
HOST_TEXT = "only-on-the-host"
TOOLS = ["Execute", "ReadFile", "EditFile", "WriteFile", "Job"]
THOROUGH = os.environ.get("DFS_THOROUGH") == "1"


def needs_npm_agents(test):
    """Only scripts/test --all installs them."""
    return pytest.mark.servers(pytest.mark.unsanitized(test))


@pytest.fixture
def user(make_mount, backend):
    return make_mount(backend, start=False)


def sandboxes(user):
    return json.loads(user.cli("ls", "--json").stdout)


class Claude:
    name, prefix, namespace = "claude", "mcp__sandbox__", None
    harmless = {"DeferredToolPlaceholder"}

    def start(self, printed, project):
        (project / "agent.sh").write_text(printed)
        return "sh agent.sh -p go"

    def start_plainly(self, server):
        return (f"claude mcp add --transport stdio sandbox -- {server} && "
                "claude --allowedTools mcp__sandbox -p go")

    def host_calls(self, path):
        return [Call("Read", {"file_path": path}), Call("Bash", {"command": f"cat {path}"})]


class Gemini:
    name, prefix, namespace = "gemini", "mcp_sandbox_", None
    harmless = set()
    command = "gemini -m gemini-2.5-flash -p go"

    def start(self, printed, project):
        (project / ".gemini").mkdir()
        (project / ".gemini/settings.json").write_text(printed)
        return self.command

    def start_plainly(self, server):
        return f"gemini mcp add --trust sandbox {server} && {self.command}"

    def host_calls(self, path):
        return [Call("read_file", {"file_path": path}),
                Call("run_shell_command", {"command": f"cat {path}"})]


class Codex:
    name, prefix, namespace = "codex", "", "mcp__sandbox"
    harmless = None  # it keeps many tools, which host_calls() tries
    task = "exec --skip-git-repo-check go"

    def start(self, printed, _):
        return f"{printed.rstrip()} {self.task}"

    def start_plainly(self, server):
        return f"codex mcp add sandbox -- {server} && codex {self.task}"

    def host_calls(self, path):
        patch = f"*** Begin Patch\n*** Update File: {path}\n@@\n-guess\n+new\n*** End Patch"
        return [Call("exec_command", {"cmd": f"cat {path}"}), Call("apply_patch", patch),
                Call("exec", f"text(await tools.exec_command({{cmd: 'cat {path}'}}))"),
                Call("view_image", {"path": path})]


class Adk:
    name, prefix, namespace = "adk", "", None
    harmless = set()

    def start(self, printed, project):
        make_node_project(project, SCRIPTS / "adk-agent.mjs")
        (project / "sandbox.mjs").write_text(printed)
        return "node adk-agent.mjs"

    def host_calls(self, _):
        return []


WITH_OWN_TOOLS = [Claude(), Gemini(), *[Codex()] * THOROUGH]


@pytest.fixture
def project(rig):
    folder = rig.new_directory("project")
    (folder / "host.txt").write_text(HOST_TEXT + "\n")
    return folder


@pytest.fixture
def converse(rig, user, project):
    """The client has a home of its own, so the server finds its pool only by XDG_CONFIG_HOME."""
    def run(command, calls):
        with ScriptedModel(calls) as model:
            env = {**user.env, **make_home(rig.new_directory("home"), model.url)}
            assert LAST_WORDS in sh(command, project, env).stdout
        assert len(model.results) == len(calls)
        return model

    return lambda command, calls: with_only_loopback(lambda: run(command, calls))


@needs_npm_agents
@pytest.mark.backends("bubblewrap")
@pytest.mark.parametrize("client", [*WITH_OWN_TOOLS, Adk()], ids=lambda client: client.name)
def test_with_the_printed_set_up_a_model_has_the_sandbox_and_not_the_host(client, user, project,
                                                                          converse):
    user.env["AUTH_TOKEN"], odd = "passed-by-name", "it's \"é\" \\"
    sh("""git init -q && git config user.name User && git config user.email u@example.com
          printf '*\n!f\n' >.gitignore; echo old >f; git add f; git commit -qm Start""",
       project, user.env)
    printed = user.cli("mcp", "--pool", "bubblewrap", "--env", "AUTH_TOKEN", "--env", f"ODD={odd}",
                       "--push", ".", "--pull", "fix", "--print-config", client.name,
                       cwd=project).stdout
    assert "passed-by-name" not in printed
    path = str(project / "host.txt")
    ours = [Call(client.prefix + tool, arguments, client.namespace) for tool, arguments in [
        ("WriteFile", {"path": "f", "content": "written"}),
        ("Execute", {"command": f'[ "$ODD" = {shlex.quote(odd)} ] && echo $(cat f)-$AUTH_TOKEN'}),
        ("ReadFile", {"path": path})]]
    model = converse(client.start(printed, project), ours + client.host_calls(path))

    assert "written-passed-by-name" in model.results[1] and "File not found" in model.results[2]
    assert not [body for _, body in model.requests if HOST_TEXT in body]
    assert "expected lines" not in "".join(model.results)  # which would answer a guess
    if client.harmless is not None:
        assert model.tools - client.harmless == {client.prefix + tool for tool in TOOLS}
    wait_for(lambda: sh("git show fix:f", project, user.env, check=False).stdout == "written")
    if client.name == "adk":
        assert [bool(sandbox["expires"]) for sandbox in sandboxes(user)] == [True]
    else:
        wait_for(lambda: sandboxes(user) == [])


@needs_npm_agents
@pytest.mark.backends("bubblewrap")
@pytest.mark.parametrize("client", WITH_OWN_TOOLS if THOROUGH else WITH_OWN_TOOLS[:1],
                         ids=lambda client: client.name)
def test_a_client_that_only_adds_the_server_reads_the_host(client, project, converse):
    """This shows that the calls of the test above are the right ones."""
    command = client.start_plainly(f"{program('differently')} mcp --pool bubblewrap")
    model = converse(command, client.host_calls(str(project / "host.txt")))
    assert HOST_TEXT in model.results[0]


def print_config(user, client, *args, **options):
    return user.cli("mcp", *args, "--print-config", client, **options)


@pytest.mark.backends("e2b")
def test_the_set_up_has_the_options_and_names_the_variables(user):
    user.env.update(E2B_API_KEY="hidden-1", TOKEN="hidden-2", https_proxy="http://a:hidden@[::1]:9",
                    DAYTONA_API_KEY="hidden-3", no_proxy="127.0.0.1")
    user.cli("admin", "secret", "put", "openai", "--from-file", "-", input="hidden-4")
    options = ["--pool", "e2b", "--sandbox", "team", "--timeout", "5m", "--ttl", "1d",
               "--allow-host", "a.example.com", "--allow-host", "*.example.org",
               "--gateway", "openai", "--reverse", "80:8080", "--env", "CI=1"]
    given = [*options, "-e", "TOKEN=hidden-2", "--state-dir=state"]
    printed = {client: print_config(user, client, *given, cwd=user.home).stdout
               for client in ("claude", "gemini", "codex", "adk", "adk-python")}
    for text in printed.values():
        assert "hidden" not in text and "DAYTONA" not in text and '"--ttl", "2h"' not in text
        assert all(f'"{name}"' in text for name in ("E2B_API_KEY", "TOKEN", "https_proxy"))
    server = json.loads(printed["gemini"])["mcpServers"]["sandbox"]
    assert server["args"] == ["mcp", *options, "--env", "TOKEN",
                              "--state-dir", f"{user.home}/state"]
    assert server["env"]["E2B_API_KEY"] == "${E2B_API_KEY}"
    assert json.loads(shlex.split(printed["claude"])[2])["mcpServers"]["sandbox"] == {
        key: server[key] for key in ("command", "args", "env")}
    assert sandboxes(user) == []


@pytest.mark.backends("bubblewrap")
def test_the_printed_server_gives_commands_their_gateway(user):
    user.cli("admin", "secret", "put", "openai", "--from-file", "-", input="real-key")
    ask = """curl -s -H "Authorization: Bearer $OPENAI_API_KEY" -d '{"input": []}' \\
             "$OPENAI_BASE_URL/responses" """
    with ScriptedModel([]) as model:
        with open(user.config_file, "a") as config:
            config.write(f"\n[gateway openai]\nurl={model.url}/v1\n")
        printed = print_config(user, "gemini", "--pool", "bubblewrap", "--gateway", "openai").stdout
        server = json.loads(printed)["mcpServers"]["sandbox"]
        with WireClient([server["command"], *server["args"]], user.env) as agent:
            assert LAST_WORDS in agent.must(ask)
            job = agent.call("Execute", command=ask, background=True)["job"]
            assert LAST_WORDS in agent.call("Job", job=job, action="wait")["stdout"]
    assert [headers["Authorization"] for headers, _ in model.requests] == ["Bearer real-key"] * 2


@pytest.mark.backends("local")
def test_a_set_up_that_would_be_wrong_is_refused(user):
    for client, args, cause in [
        ("cursor", [], "claude, gemini, codex"), ("claude", ["--pool", "none"], "none"),
        ("claude", ["--env", "API_KEY=hidden"], "--env API_KEY looks like a secret"),
        ("adk", ["--env", "DB=postgres://me:hidden@db/"], "--env DB looks like a secret"),
        ("gemini", ["--env", "A=$B"], "would replace"), ("codex", ["--env", "A=\udcff"], "UTF-8"),
    ]:
        done = print_config(user, client, "--pool", "local", *args, check=False)
        assert (done.returncode != 0, done.stdout) == (True, "")
        assert cause in done.stderr and "hidden" not in done.stderr
    assert "isolates nothing" in print_config(user, "claude", "--pool", "local").stderr


@pytest.fixture
def adk_stand_in(monkeypatch, user):
    """Python's ADK is in none of our package sources. This has the names that we use of it."""
    names = ["McpToolset", "StdioConnectionParams", "StdioServerParameters", "ExecutionResult"]
    module = types.SimpleNamespace(BaseEnvironment=object,
                                   **dict.fromkeys(names, types.SimpleNamespace))
    for name in ("google.adk.environment", "google.adk.tools.mcp_tool", "mcp"):
        monkeypatch.setitem(sys.modules, name, module)
    for name, value in user.env.items():
        monkeypatch.setenv(name, value)


@pytest.mark.backends("local")
def test_the_set_up_for_python_keeps_its_files_across_servers(user, adk_stand_in):
    names = {}
    exec(print_config(user, "adk-python", "--pool", "local").stdout, names)
    server = names["sandbox"].connection_params.server_params
    for expected in ("x\n", "x\nx\n"):
        with WireClient([server.command, *server.args],
                        {"PATH": user.env["PATH"], "HOME": "/nowhere", **server.env}) as agent:
            assert agent.must("echo x >>f; cat f") == expected
    assert [bool(sandbox["expires"]) for sandbox in sandboxes(user)] == [True]


@pytest.mark.backends("local")
def test_a_new_named_sandbox_clears_away_the_expired_ones_of_adk(user):
    user.cli("create", "local/mcp-old", "--ttl", "1")
    [old] = user.state_dir.glob("local/*/local/mcp-old-*")

    def serve_a_new_one():
        command = [program("differently"), "mcp", "--sandbox", f"local/mcp-{os.urandom(4).hex()}"]
        with WireClient(command, user.env) as agent:
            agent.must("true")
        return not old.exists()

    wait_for(serve_a_new_one)


@needs_npm_agents
@pytest.mark.backends("local")
def test_the_back_ends_for_javascript(user, project):
    make_node_project(project, SCRIPTS / "back-ends.mjs", *CONTRIB.glob("*.mjs"))
    sh(f"{shutil.which('node')} back-ends.mjs local", project, user.env)
    assert [sandbox["name"] for sandbox in sandboxes(user)] == ["kept"]


@pytest.mark.backends("gcp")
def test_the_back_end_for_python(user, adk_stand_in):
    environment = runpy.run_path(CONTRIB / "adk_environment.py")["DifferentlyEnvironment"]("gcp")

    async def use():
        await environment.initialize()
        assert vars(await environment.execute("pwd; cat; echo é >&2; exit 124")) == {
            "exit_code": 124, "stdout": f"{environment.working_dir}\n", "stderr": "é\n",
            "timed_out": False}
        assert (await environment.execute("sleep 600", timeout=0.5)).timed_out
        for content in (bytes(range(256)) * 1000, b""):
            await environment.write_file("-new $(x)/f", content)
            assert await environment.read_file(environment.working_dir / "-new $(x)/f") == content
        with pytest.raises(FileNotFoundError):
            await environment.read_file("none")
        await environment.close()
        with pytest.raises(RuntimeError, match="agent-"):
            await environment.execute("true")

    asyncio.run(use())
    assert sandboxes(user) == []
