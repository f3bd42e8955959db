"""Real programs in a sandbox, through the tunnel, the proxy and the gateways."""

import json
import os
import shlex
import subprocess
import threading

import pytest

from harness import program, sh, wait_for
from harness.nginx import Authority
from harness.origin import Origin

KEY = "sk-real-0123456789abcdef"
jailed = pytest.mark.backends("bubblewrap")


@pytest.fixture
def origin(rig, workdir):
    made = Origin(workdir)
    rig.cleanups.append(made.close)
    made.routes["/hello"] = lambda call: call.reply(b"hello")
    made.routes["/v1/key"] = lambda call: call.reply(
        f"got {call.headers['x-api-key']}".encode(), 200 if call.headers["x-api-key"] else 401)
    return made


@pytest.fixture
def user(make_mount, backend, origin):
    """Nothing is mounted yet. The built-in gateway `anthropic` leads to the origin."""
    made = make_mount(backend, start=False)
    with open(made.config_file, "a") as config:
        config.write(f"[gateway anthropic]\nurl={origin.url}\n")
    made.cli("admin", "secret", "put", "anthropic", "--from-file", "-", input=KEY)
    return made


def ask_gateway(key="$ANTHROPIC_API_KEY", header="x-api-key:", options=""):
    return f'curl -sS {options} -H "{header} {key}" "$ANTHROPIC_BASE_URL/v1/key?q=private"'


def network_events(user):
    events = map(json.loads, user.cli("audit", "--json").stdout.splitlines())
    return [each for each in events if each["event"] in ("connect", "gateway")]


@pytest.mark.backends("bubblewrap", "gcp", "ssh", "docker")
@pytest.mark.variant(with_node=True)
def test_run_reaches_what_it_was_given_and_nothing_else(user, backend, origin):
    """In Node, since not every image has curl."""
    script = r"""
        const proxy = new URL(process.env.https_proxy), origin = process.argv[2];
        const login = "Proxy-Authorization: Basic " + btoa(`${proxy.username}:${proxy.password}`);
        async function ask(start, header) {
          const socket = require("net").connect(proxy.port, proxy.hostname);
          socket.write(`${start} HTTP/1.0\r\n${header}\r\n\r\n`);
          let reply = "";
          for await (const piece of socket) reply += piece;
          console.log(reply.slice(9, 12), reply.split("\r\n\r\n")[1].trim());
        }
        (async () => {
          await ask(`GET ${origin}/hello?q=private`, login);
          await ask("CONNECT refused.invalid:443", login);
          await ask("GET /anthropic/v1/key?q=1", `x-api-key: ${process.env.ANTHROPIC_API_KEY}`);
          await ask(`GET ${origin}/hello`, "X: no password");
        })();
    """
    done = user.cli("run", "--pool", backend.name, "--allow-host", origin.host, "--gateway",
                    "anthropic", "--", "node", "-", origin.url, input=script)
    passed, refused, keyed, anonymous = done.stdout.splitlines()
    assert (passed, keyed) == ("200 hello", "200 got [redacted]")
    assert refused.startswith("403") and "--allow-host refused.invalid" in refused
    assert "The host refused.invalid is not allowed" in done.stderr
    assert anonymous.startswith("407" if backend.name == "ssh" else "200")
    assert origin.seen[1].headers["x-api-key"] == KEY
    assert [(each.get("host") or each["gateway"], each["allowed"], each["status"], each.get("path"))
            for each in network_events(user)[:3]] == [
        ("127.0.0.2", True, 200, "/hello"), ("refused.invalid", False, 403, None),
        ("anthropic", True, 200, "/v1/key")]


def publish(folder, urls):
    """A git repository, a Debian repository, and an npm package under each of `urls`."""
    sh("""set -e; mkdir -p source package deb/DEBIAN debian
        git init -q source; echo from git >source/f; git -C source add f
        git -C source -c user.name=T -c user.email=t@example.com commit -qm f
        git clone -q --bare source repo.git; git -C repo.git update-server-info
        echo '{"name": "tiny", "version": "1.0.0"}' >package/package.json
        echo 'console.log("from npm")' >package/index.js; tar -czf tiny.tgz package
        printf '%s: %s\\n' Package tiny Version 1 Architecture all Maintainer T Description t \\
          >deb/DEBIAN/control
        echo from apt >deb/f; dpkg-deb -b deb debian/tiny.deb; cd debian
        dpkg-scanpackages . >Packages""", folder)
    for scheme, url in urls.items():
        (folder / scheme).mkdir()
        (folder / scheme / "tiny").write_text(json.dumps({
            "name": "tiny", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": {
                "name": "tiny", "version": "1.0.0", "dist": {"tarball": f"{url}/tiny.tgz"}}}}))


@jailed
@pytest.mark.slow
@pytest.mark.unsanitized
def test_curl_git_npm_and_apt_work_over_http_and_https(pool, rig, workdir, origin):
    authority = Authority()
    secure = Origin(workdir, authority, "localhost")  # npm cannot verify an address behind a proxy.
    rig.cleanups.append(secure.close)
    urls = {"http": origin.url, "https": secure.url}
    publish(workdir, urls)
    box = pool.create("box", f"allow_hosts={origin.host},{secure.host},127.0.0.1:{secure.port}")
    (box.files / "ca.pem").write_bytes(authority.pem)
    (box.files / "fetch").write_text("""set -e; ca=$PWD/ca.pem; mkdir $1; cd $1
        [ $1 = http ] || unset no_proxy NO_PROXY
        mkdir -p apt/lists/partial apt/none
        cat >apt/conf <<END
            Dir::Etc::parts "$PWD/apt/none"; Dir::Etc::sourceparts "$PWD/apt/none";
            Dir::Etc::sourcelist "$PWD/apt/list"; Dir::State "$PWD/apt"; Dir::Cache "$PWD/apt";
            Dir::State::status "/dev/null"; Acquire::https::CaInfo "$ca"; APT::Sandbox::User "";
END
        echo "deb [trusted=yes] $2/debian ./" >apt/list; export APT_CONFIG=$PWD/apt/conf
        curl -fsS --cacert "$ca" $2/package/index.js | cut -d '"' -f 2 | sed s/npm/curl/
        GIT_SSL_CAINFO=$ca git clone -q $2/repo.git; cat repo/f
        npm install --prefix . --no-audit --no-fund --no-update-notifier --cafile "$ca" \
          --cache npm --userconfig /dev/null --registry $2/$1/ --replace-registry-host never \
          --fetch-retries 0 tiny >&2
        node node_modules/tiny
        apt-get update >&2; apt-get download tiny >&2; dpkg-deb -x tiny*.deb deb; cat deb/f""")
    for scheme, url in urls.items():
        assert box.must(f"sh fetch {scheme} {url}") == "from curl\nfrom git\nfrom npm\nfrom apt\n"
    assert box.errors() == ""

    box.ctl(f"disallow {secure.host}")
    reply = box.exec(f"no_proxy= NO_PROXY= git ls-remote {secure.url}/repo.git; "
                     f"curl --noproxy '*' {origin.url}/hello")
    assert "403" in reply["stderr"] and reply["exit_code"] == 7
    assert f"The host {secure.host} is not allowed" in box.errors()


@jailed
def test_a_placeholder_belongs_to_one_sandbox_and_the_key_stays_out(user, origin):
    pool = user.start().pool()
    box = pool.create("box", "gateways=anthropic")
    variables = dict(line.split("=", 1) for line in box.must("env").splitlines() if "=" in line)
    placeholder = variables["ANTHROPIC_API_KEY"]
    assert "HTTPS_PROXY" not in variables
    assert box.must(ask_gateway(header="Authorization: Bearer")) == "got [redacted]"
    assert origin.seen[-1].headers["Authorization"] is None
    box.ctl("snapshot saved")
    box.ctl("restore saved")
    assert box.must(ask_gateway(placeholder)) == "got [redacted]"
    box.ctl("fork copy")
    copy = pool.sandbox("copy")
    assert "lacks this sandbox's placeholder" in copy.must(ask_gateway(placeholder))
    through_proxy = "--noproxy '' --proxytunnel --proxy ${ANTHROPIC_BASE_URL%/*}"
    assert copy.must(ask_gateway(options=through_proxy)) == "got [redacted]"
    assert "has no gateway 'openai'" in copy.must("curl -s ${ANTHROPIC_BASE_URL%/*}/openai/")
    assert "ANTHROPIC" not in pool.create("fresh", "from=saved").must("env")

    assert KEY not in box.must("cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline || true")
    assert KEY not in user.errors() + user.log()
    assert sh(f"grep -rlF {KEY} .", user.state_dir, check=False).stdout == ""
    assert "private" not in json.dumps(network_events(user))

    user.cli("admin", "secret", "put", "anthropic", "--from-file", "-", input="another-key")
    box.must(ask_gateway())
    assert origin.seen[-1].headers["x-api-key"] == "another-key"
    (user.config_file.parent / "secrets/anthropic").unlink()
    assert "secret put anthropic" in json.loads(box.must(ask_gateway()))["error"]["message"]


@jailed
def test_disallow_closes_what_another_process_serves(user, rig, origin):
    released = threading.Event()
    rig.users.append(released.set)

    def trickle(call):
        call.reply()
        call.chunk(b"begun\n")
        released.wait()

    origin.routes["/slow"] = trickle
    user.cli("create", "bubblewrap/box", "--allow-host", origin.host)
    script = f"curl -sN {origin.url}/slow & curl -sNp {origin.url}/slow; wait"
    with subprocess.Popen([program("differently"), "exec", "--sandbox", "bubblewrap/box", "--",
                           "sh", "-c", script], env=user.env, stdin=subprocess.DEVNULL,
                          stdout=subprocess.PIPE) as other:
        rig.users.append(other.kill)
        assert other.stdout.read(12) == b"begun\n" * 2
        user.cli("ctl", "bubblewrap/box", "disallow", origin.host)
        assert other.wait(60) == 0


@pytest.mark.backends("bubblewrap", "gcp")
def test_the_proxy_and_a_gateway_work_after_a_pause_a_restore_and_a_crash(user, backend, origin):
    user.cli("create", f"{backend.name}/box", "--allow-host", origin.host, "--gateway", "anthropic")
    box = user.start().pool().sandbox("box")
    box.ctl("snapshot saved")
    script = (f"curl -sSf --noproxy '' {origin.url}/hello; "
              f"{ask_gateway(options='-o /dev/null -w %{http_code}')}")
    for events in ([], ["pause", "resume"], ["restore saved"], ["crash"]):
        for event in events:
            if event == "crash":
                user.kill()
                user.start()
            else:
                box.ctl(event)
        assert box.must(script) == "hello200", events
    kinds = [each["event"] for each in network_events(user)]
    assert kinds.count("gateway") == 4 and "connect" in kinds


@jailed
def test_a_started_job_follows_the_list_across_a_reload_and_a_remount(make_mount, backend, origin):
    def next_status():
        os.write(turns, b"\n")
        seen.append(wait_for(lambda: (job / "stdout").read_text().split()[len(seen):])[0])
        return seen[-1]

    mount = make_mount(backend, keys={"allowHosts": "a.test"})
    box = mount.pool().create("box")
    box.must("mkfifo turns")
    curl = f"curl -so /dev/null -w '%{{http_code}}\\n' {shlex.quote(origin.url)}/hello"
    job = box.start("poll", f"while read -r _; do until {curl} >got; do sleep 0.1; done; cat got; "
                            "done <>turns")
    turns, seen = os.open(box.root / "turns", os.O_RDWR), []
    assert next_status() == "403"
    assert mount.reload({"bubblewrap": {**backend.pool_config(), "allowHosts": origin.host}})
    assert next_status() == "200"
    mount.remount()
    assert next_status() == "200"
    os.close(turns)
    assert box.must("echo $https_proxy $NO_PROXY $NODE_USE_ENV_PROXY",
                    env={"https_proxy": "mine"}) == "mine localhost,127.0.0.1,::1 1\n"


@jailed
def test_a_flood_of_refusals_leaves_room_in_errors(pool):
    box = pool.create("box", "allow_hosts=a.test")
    box.must("curl -s 'http://host[1-50].invalid/'")
    assert len(box.errors().splitlines()) == 20
    assert len(network_events(pool.mount)) == 50
