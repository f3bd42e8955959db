"""The whole job in one command: a real agent works inside a sandbox, and its fix comes home."""

import contextlib
import hashlib
import io
import json
import shlex
import shutil
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from agent_programs import QUIET_CLAUDE
from emulators.variant import SYSTEM_PATH
from harness.tools import sh
from scripted_model import LAST_WORDS, Call, ScriptedModel
from servers.images import claude_program

KEY = "the-real-key-0123456789"
AGENT = ["claude", "-p", "fix the sum", "--allowedTools", "Bash"]
STEPS = ["create", "push", "exec", "pull", "delete"]


def pack(files):
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w:gz") as archive:
        for name, text in files.items():
            entry = tarfile.TarInfo(f"package/{name}")
            entry.size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))
    return data.getvalue()


class Registry(ThreadingHTTPServer):
    """An npm registry with one package. NO_PROXY would keep 127.0.0.1 from the proxy."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.server.asked.append(self.path)
            body = self.server.files.get(self.path, b"")
            self.send_response(200 if body else 404)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    def __init__(self, address):
        super().__init__((address, 0), self.Handler)
        self.address, self.host, self.asked = address, f"{address}:{self.server_port}", []
        manifest = {"name": "adder", "version": "1.0.0"}
        tarball = pack({"package.json": json.dumps(manifest),
                        "index.js": "module.exports = (a, b) => a + b;"})
        dist = {"tarball": f"http://{self.host}/adder.tgz",
                "shasum": hashlib.sha1(tarball).hexdigest()}
        self.files = {"/adder.tgz": tarball, "/adder": json.dumps({
            "name": "adder", "dist-tags": {"latest": "1.0.0"},
            "versions": {"1.0.0": {**manifest, "dist": dist}}}).encode()}
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


@pytest.fixture
def user(make_mount, backend, workdir):
    """Its pool's sandboxes have Node, npm and Claude Code."""
    if backend.name == "docker":
        keys = {"image": backend.engine.image("claude")}
    else:
        shutil.copy(claude_program(), workdir)
        keys = {"env.PATH": f"{workdir}:{SYSTEM_PATH}"}
    quiet = {**QUIET_CLAUDE, "npm_config_update_notifier": "false", "npm_config_audit": "false"}
    keys.update({f"env.{name}": value for name, value in quiet.items()})
    return make_mount(backend, keys=keys, start=False)


@pytest.mark.slow
@pytest.mark.servers
@pytest.mark.unsanitized
@pytest.mark.backends("docker", "gcp")
def test_an_agent_fixes_a_project_with_one_host_and_no_key(user, backend, rig):
    project = rig.new_directory("project")
    sh("""git init -q -b main && git config user.name User && git config user.email u@example.com
          echo '{"name": "app"}' >package.json; echo node_modules >.gitignore
          echo 'console.log(6 - 4)' >sum.js; git add .; git commit -qm Start""", project, user.env)

    with contextlib.ExitStack() as stack:
        allowed, other = (stack.enter_context(Registry(f"127.0.0.{n}")) for n in (2, 3))
        model = stack.enter_context(ScriptedModel([Call("Bash", {"command": line}) for line in [
            f"npm install --registry http://{other.host} adder",
            f"npm install --registry http://{allowed.host} adder",
            """echo 'console.log(require("adder")(6, 4))' >sum.js; echo "sum=$(node sum.js)" """,
            "env"]]))
        with open(user.config_file, "a") as config:
            config.write(f"\n[gateway anthropic]\nurl={model.url}\n")
        user.cli("admin", "secret", "put", "anthropic", "--from-file", "-", input=KEY)
        done = user.cli("run", "--pool", backend.name, "--push", ".", "--pull", "agent/fix",
                        "--gateway", "anthropic", "--allow-host", allowed.host, "--", *AGENT,
                        cwd=project, timeout=170)

    assert LAST_WORDS in done.stdout
    refused, installed, fixed, variables = model.results
    assert "403" in refused and other.asked == []
    assert "added 1 package" in installed and "/adder.tgz" in allowed.asked
    assert "sum=10" in fixed
    assert "ANTHROPIC_BASE_URL=http://127.0.0.1:" in variables and model.url not in variables
    assert {headers["x-api-key"] for headers, _ in model.requests} == {KEY}
    assert not [body for _, body in model.requests if KEY in body]

    def git(words):
        return sh(f"git {words}", project, user.env).stdout

    assert git("diff --name-only main...agent/fix").split() == [
        "package-lock.json", "package.json", "sum.js"]
    assert "adder" in git("show agent/fix:sum.js") and git("status --short --branch") == "## main\n"

    assert json.loads(user.cli("ls", "--json").stdout) == []
    log = user.cli("audit", backend.name, "--since", "1h", "--json").stdout
    events = [json.loads(line) for line in log.splitlines()]
    assert KEY not in log + done.stdout + done.stderr

    def logged(kind, *members):
        return {tuple(map(event.get, members)) for event in events if event["event"] == kind}

    assert [event["event"] for event in events if event["event"] in STEPS] == STEPS
    [(command, exit_code)] = logged("exec", "command", "exit_code")
    assert (shlex.split(command), exit_code) == (AGENT, 0)
    assert logged("connect", "host", "allowed") == {(allowed.address, True), (other.address, False)}
    assert ("anthropic", "/v1/messages", 200) in logged("gateway", "gateway", "path", "status")
    assert logged("pull", "branch") == {("agent/fix",)}
