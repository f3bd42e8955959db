"""What is particular to the ssh adapter, on real OpenSSH servers."""

import contextlib
import errno
import json
import os
import random
import re
import shutil
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from emulators.variant import Variant
from harness.mount import MountFailed
from harness.tools import fails_with, make_source_tree, sh, tree, wait_for
from servers.sshd import make_key

pytestmark = [pytest.mark.backends("ssh"), pytest.mark.servers]

STORE = ".local/state/differently/ssh/test/ssh"
# It stands for csh and fish, which read a quoted word as sh does only without these characters.
FUSSY_SHELL = r"""#!/bin/sh
printf 'Welcome!\nno newline'; echo 'You have mail.' >&2
case $2 in *[\\!]* | *'
'* | *\'*\'*\'*) exit 1 ;; "exec sh -c '"*\') eval "$2" ;; esac
"""


def clients(backend):
    """The command lines, by process id, of each ssh that reads the test's configuration."""
    found = {}
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError):
            line = Path(f"/proc/{pid}/cmdline").read_text(errors="replace")
            if str(backend.config) in line:
                found[int(pid)] = line.split("\0")
    return found


def sleepers(host):
    """For a moment after an exec, this may count a timer of its own."""
    return list(host.processes().values()).count("sleep")


def refusal(mount):
    """What the mount says as it fails. `differently check` must say the same."""
    with pytest.raises(MountFailed) as failure:
        mount.start()
    checked = mount.cli("check", "ssh", check=False)
    assert checked.returncode != 0
    return str(failure.value), " ".join((checked.stdout + checked.stderr).split())


def assert_refused(mount, *phrases):
    for text in refusal(mount):
        assert [phrase for phrase in phrases if phrase not in text] == [], text


@pytest.fixture
def askpass(workdir):
    """The variables of a desktop whose dialog agrees to anything. No test may open it."""
    program = workdir / "askpass"
    program.write_text(f'#!/bin/sh\necho "$1" >>{workdir}/asked; echo yes\n')
    program.chmod(0o755)
    yield {"SSH_ASKPASS": str(program), "SSH_ASKPASS_REQUIRE": "force"}
    assert not (workdir / "asked").exists(), (workdir / "asked").read_text()


@pytest.mark.parametrize("variant", [Variant(), Variant(busybox=True),
                                     Variant(busybox=True, as_root=True)],
                         ids=["gnu", "busybox", "busybox-root"])
def test_rmdir_ends_a_sandboxs_processes_and_touches_nothing_else(make_mount, backend):
    host = backend.host
    pool = make_mount(backend, keys={"directory": "/work/-a 'b' $c é\\n"}).pool()
    doomed, other = pool.create("doomed"), pool.create("other")
    folder = doomed.root.parent
    assert folder.parent == host.path("/work/-a 'b' $c é\\n/test/ssh/sandboxes/doomed")
    assert folder.stat().st_mode & 0o777 == 0o700
    assert [host.path(path) for path in doomed.must('printf "%s\\n" "$HOME" "$TMPDIR"')
            .splitlines()] == [folder / "home", folder / "tmp"]

    assert host.run("mkdir /tmp/kept && touch /tmp/kept/f && chmod 500 /tmp/kept").returncode == 0
    other.must("sleep 600 >/dev/null 2>&1 &")
    doomed.must("""exec >/dev/null 2>&1; sleep 600 & (cd / && env -i setsid sleep 600 &)
                   mkdir -p shut/in && ln -s /tmp/kept shut/in/link && chmod 0 shut/in shut &&
                   rm -r "$HOME" && ln -s /tmp/kept "$HOME" """)
    wait_for(lambda: sleepers(host) == 3)
    doomed.delete()
    wait_for(lambda: sleepers(host) == 1)
    assert not folder.parent.exists() and os.listdir(folder.parents[2] / "limbo") == []
    assert os.listdir(host.path("/tmp/kept")) == ["f"]
    assert host.path("/tmp/kept").stat().st_mode & 0o777 == 0o500
    assert other.must("echo alive") == "alive\n"


@pytest.mark.parametrize("variant", [Variant(), Variant(busybox=True)], ids=["gnu", "busybox"])
def test_a_fork_is_a_whole_copy_or_none(pool, sandbox):
    sandbox.must("""mkdir -p shut/in; echo x >shut/in/f; chmod 555 shut/in shut; echo y >open
                    chmod 666 open; ln open same; ln -s /absent link; mkfifo pipe
                    touch -d @1000000000 open shut/in/f""")
    sandbox.ctl("fork twin")
    assert pool.sandbox("twin").remote_tree(True) == sandbox.remote_tree(True)

    sandbox.must("echo z >secret; chmod 0 secret")
    assert re.search("secret.*Permission denied", sandbox.ask("fork part")["message"])
    pool.ctl("refresh")
    assert pool.names() == ["box", "twin"]
    assert os.listdir(sandbox.backend.host.path(f"/home/user/{STORE}/limbo")) == []


def test_mounts_share_the_hosts_sandboxes_and_spare_what_is_newer(pool, make_mount, backend):
    second = make_mount(backend).pool()

    def create(through):
        return through.ask("create box")["ok"]

    with ThreadPoolExecutor() as threads:
        assert sorted(threads.map(create, [pool, second])) == [False, True]
    for one in pool, second:
        one.ctl("refresh")
    pool.sandbox("box").must("echo shared >f")
    assert second.sandbox("box").must("cat f") == "shared\n"
    second.sandbox("box").delete()
    assert pool.sandbox("box").ask("exec true")["error"] == "not_found"

    newer, damaged = pool.create("newer").root.parent, pool.create("damaged").root.parent
    assert (newer / "record").read_text().startswith("1 ")
    (newer / "record").write_text("3 unheard of\n")
    (damaged / "record").write_bytes(b"\xff\0")
    pool.ctl("refresh")
    assert "later release" in pool.sandbox("newer").info()["reason"]
    assert "damaged" in pool.sandbox("damaged").info()["reason"]
    with pytest.raises(OSError):
        pool.sandbox("newer").delete()
    pool.sandbox("damaged").delete()
    assert newer.exists() and not damaged.exists()


def test_calls_share_a_connection_which_ends_with_the_daemon(make_mount, backend, workdir):
    host = backend.host
    too_long = workdir / ("long" * 25)
    too_long.mkdir()
    mount = make_mount(backend, keys={"host": f"ssh://user@there:{host.port}"},
                       env={"XDG_RUNTIME_DIR": str(too_long)})
    for name in "one", "two":
        sandbox = mount.pool().create(name)
        (sandbox.files / "f").write_text(name)
        assert sandbox.must("cat f") == name
    assert host.logins() == 1
    [socket] = {Path(line[line.index("-S") + 1]) for line in clients(backend).values()}
    assert socket.is_socket() and socket.parent.stat().st_mode & 0o777 == 0o700

    assert mount.unmount() == 0
    wait_for(lambda: not clients(backend) and not host.connections())
    assert not socket.parent.exists()

    mount.start()
    sandbox.must("sleep 600 >/dev/null 2>&1 &")
    mount.kill()
    wait_for(lambda: not clients(backend) and not host.connections())
    wait_for(lambda: sleepers(host) == 1)


@pytest.mark.parametrize("allowed, jobs", [(10, 30), (2, 4)])
def test_more_calls_at_once_than_sshd_allows_sessions(make_backend, make_mount, allowed, jobs):
    backend = make_backend("ssh", MaxSessions=allowed)
    sandbox = make_mount(backend).pool().create()
    sandbox.must("mkfifo gate")
    with ThreadPoolExecutor(jobs) as threads, open(sandbox.root / "gate", "r+b", 0) as gate:
        replies = [threads.submit(sandbox.must, f": >in.{n}; read -r _ <gate; echo {n}")
                   for n in range(jobs)]
        try:
            wait_for(lambda: len(list(sandbox.root.glob("in.*"))) == jobs, 120)
            (sandbox.files / "meanwhile").write_text("served")
            sandbox.sync()
        finally:
            gate.write(b"\n" * jobs)
        assert [reply.result() for reply in replies] == [f"{n}\n" for n in range(jobs)]
    assert (sandbox.root / "meanwhile").read_text() == "served"
    assert sandbox.mount.errors() == ""
    if allowed == 10:
        assert backend.host.logins() <= 6
    else:
        assert "no more sessions" in backend.host.log()


def test_a_configuration_and_a_login_meant_for_a_person(make_backend, make_mount, workdir):
    backend = make_backend("ssh", shell="/bin/true")
    assert_refused(make_mount(backend, start=False), "runs no sh")

    shell = backend.host.path("/usr/bin/true")
    shell.unlink()
    shell.write_text(FUSSY_SHELL)
    shell.chmod(0o755)
    backend.configure(
        RequestTTY="force", RemoteCommand="exit 3", EscapeChar="~", SessionType="none",
        StdinNull="yes", ForkAfterAuthentication="yes", ExitOnForwardFailure="yes",
        LocalForward=f"{workdir}/forward 127.0.0.1:{backend.host.port}",
        RemoteForward=f"127.0.0.1:{backend.host.port} 127.0.0.1:{backend.host.port}",
        PermitLocalCommand="yes", LocalCommand=f"touch {workdir}/ran", LogLevel="DEBUG3",
        ControlMaster="autoask", ControlPath=f"{workdir}/theirs", ControlPersist="yes")
    sandbox = make_mount(backend).pool().create()
    data = b"\n~.\r~.\n\x03\x04" + bytes(range(256)) + random.Random(1).randbytes(300_000)
    (sandbox.files / "f").write_bytes(data)
    sandbox.must("cp f g")
    assert (sandbox.root / "f").read_bytes() == (sandbox.files / "g").read_bytes() == data
    assert os.listdir(workdir) == []


def test_a_jump_host_and_an_agent_with_never_a_prompt(rig, make_backend, make_mount, backend,
                                                      workdir, askpass):
    host, jump = backend.host, make_backend("ssh").host
    socket = workdir / "agent"
    agent = subprocess.Popen(["ssh-agent", "-D", "-a", socket], stdout=subprocess.DEVNULL)
    rig.cleanups += [agent.wait, agent.terminate]
    wait_for(socket.exists)
    for one in host, jump:
        shutil.copy(one.key, workdir / str(one.port))
        sh(f"ssh-keygen -q -p -a 1 -N secret -f {one.key}")
    backend.configure(jump.client_config("jump", IdentityAgent=None), ProxyJump="jump",
                      IdentityAgent=None)
    mount = make_mount(backend, start=False, env={**askpass, "SSH_AUTH_SOCK": str(socket)})

    known = jump.known_hosts.read_text()
    jump.known_hosts.write_text("")
    assert_refused(mount, "unknown host key", "fingerprint")
    assert jump.known_hosts.read_text() == ""
    jump.known_hosts.write_text(known)
    for one in jump, host:
        assert_refused(mount, "Permission denied", "ssh-add")
        sh(f"ssh-add {workdir}/{one.port}", env={"SSH_AUTH_SOCK": socket})

    before = jump.logins()
    assert mount.start().pool().create().must("echo through") == "through\n"
    assert (jump.logins() - before, host.logins()) == (1, 1)
    mount.kill()
    wait_for(lambda: not clients(backend) and not jump.connections())


def test_what_is_missing_is_named_with_its_remedy(make_mount, backend, workdir, askpass):
    def mount_with(**keys):
        return make_mount(backend, keys=keys, env=askpass, start=False)

    host = backend.host
    assert_refused(mount_with(binary=workdir / "none"), "program none", "openssh-client")
    assert_refused(mount_with(host=None), "key host", "Set host")
    assert_refused(mount_with(host=f"-oProxyCommand=>{workdir}/ran"), "not the name of a host")
    assert_refused(mount_with(sshConfig=workdir / "none"), "sshConfig", "No such file")
    # No resolver sends a query for a name with an empty label.
    backend.configure(HostName="no..such")
    assert_refused(mount_with(), "There is no host there", "correct the key host")
    backend.configure(Colour="blue")
    assert_refused(mount_with(), "Bad configuration option: colour")

    backend.configure(LogLevel="QUIET")
    known = host.known_hosts.read_text()
    for text, phrases in [("", ["unknown host key", f"ssh -F {backend.config} there"]),
                          (f"{known.split()[0]} {make_key(workdir / 'old')}",
                           ["changed host key", "ssh-keygen -R"])]:
        host.known_hosts.write_text(text)
        assert_refused(mount_with(), *phrases)
        assert host.known_hosts.read_text() == text
    assert host.logins() == 0 and not (workdir / "ran").exists()

    host.known_hosts.write_text(known)
    assert_refused(mount_with(directory="/usr/boxes"), "/usr is not a folder that you may write",
                   "key directory")
    host.path("/usr/bin/stat").unlink()
    host.path("/usr/bin/stat").write_text("#!/bin/sh\necho 'stat: illegal option' >&2; exit 1\n")
    host.path("/usr/bin/stat").chmod(0o755)
    assert_refused(mount_with(), "no program stat with -c", "coreutils")
    host.path("/usr/bin/cp").unlink()
    assert_refused(mount_with(), "no program cp", "coreutils")


@pytest.mark.options("retry_timeout=1")
def test_a_host_that_is_down_is_named_and_does_not_stop_the_mount(make_mount, backend):
    backend.host.stop()
    mount = make_mount(backend)
    with fails_with(errno.EIO):
        mount.pool().names()
    checked = mount.cli("check", "ssh", check=False)
    assert checked.returncode != 0
    for text in mount.log(), mount.errors(), " ".join((checked.stdout + checked.stderr).split()):
        assert "Cannot reach there" in text and "Connection refused" in text, text
        assert f"'ssh -F {backend.config} there' works" in text


def test_what_a_host_cannot_do_is_refused(pool, sandbox, make_mount, backend):
    capabilities = pool.info()["capabilities"]
    assert not any(capabilities[name] for name in ("isolation", "egress", "pause", "template"))
    with fails_with(errno.ENOTSUP):
        pool.ctl("create other template=debian")
    with fails_with(errno.ENOTSUP):
        sandbox.ctl("pause")
    assert (pool.names(), sandbox.status()) == (["box"], "running")
    with pytest.raises(MountFailed, match="(?i)allowEgress: unknown key"):
        make_mount(backend, keys={"allowEgress": "false"})


def test_check_runs_no_ssh_for_a_pool_that_is_not_configured(make_mount, backend_name, workdir):
    (workdir / "ssh").write_text(f"#!/bin/sh\n: >{workdir}/ran\n")
    (workdir / "ssh").chmod(0o755)
    mount = make_mount(start=False)
    mount.env["PATH"] = f"{workdir}:{mount.env['PATH']}"
    said = mount.cli("check", backend_name, check=False).stdout
    assert f"{workdir}/ssh" in said and "key host" in said
    assert not (workdir / "ran").exists()


def test_rsync_loses_nothing_when_the_connection_is_killed(sandbox, backend, workdir):
    source = make_source_tree(workdir / "source", files=80, folders=8)
    for number in range(6):
        (source / f"big{number}").write_bytes(random.Random(number).randbytes(1_500_000))
    host, cuts = backend.host, 0
    with ThreadPoolExecutor() as threads:
        copying = threads.submit(sh, f"rsync -a --bwlimit=2m {source}/ {sandbox.files}/copy/")
        for _ in range(3):
            sent = sandbox.pool.traffic().sent
            wait_for(lambda: sandbox.pool.traffic().sent > sent + 500_000 or copying.done(), 120)
            if not copying.done():
                logins = host.logins()
                host.signal_connections()
                cuts += 1
                wait_for(lambda: host.logins() > logins or copying.done(), 120)
        assert copying.result().stderr == ""
    sandbox.sync()
    assert cuts > 0 and host.logins() > cuts
    assert tree(sandbox.root / "copy", True) == tree(source, True)
    assert sandbox.mount.errors() == ""


def test_a_job_outlives_its_connection_and_runs_once(sandbox, backend):
    host = backend.host
    job = "for n in 1 2; do echo $n | tee -a log; until [ -e go$n ]; do sleep 0.1; done; done"

    def kill_the_master():
        [master] = [pid for pid, line in clients(backend).items() if "-oControlMaster=yes" in line]
        os.kill(master, signal.SIGKILL)

    sandbox.must("touch log")
    with ThreadPoolExecutor() as threads:
        reply = threads.submit(sandbox.must, job)
        for number, cut in enumerate([host.signal_connections, kill_the_master], 1):
            wait_for(lambda: str(number) in (sandbox.root / "log").read_text(), 120)
            logins = host.logins()
            cut()
            wait_for(lambda: host.logins() > logins, 120)
            sandbox.must(f"touch go{number}")
        assert reply.result() == (sandbox.root / "log").read_text() == "1\n2\n"


@pytest.mark.options("retry_timeout=24")
def test_a_silent_connection_is_given_up_and_a_refused_one_keeps_the_writes(sandbox, backend):
    host = backend.host
    sandbox.must("echo first >log; sleep 600 >/dev/null 2>&1 &")
    assert (sandbox.files / "log").read_text() == "first\n"
    with open(sandbox.files / "log", "a") as log:
        host.signal_connections(signal.SIGSTOP)
        log.write("silent\n")
    wait_for(lambda: (sandbox.root / "log").read_text() == "first\nsilent\n", 120)
    assert host.logins() == 2
    wait_for(lambda: sleepers(host) == 1)

    authorized = Path(f"{host.key}.pub")
    key = authorized.read_text()
    with open(sandbox.files / "log", "a") as log:
        authorized.write_text("")
        host.signal_connections()
        log.write("refused\n")
    wait_for(lambda: "Permission denied" in sandbox.mount.errors(), 120)
    authorized.write_text(key)
    sandbox.pool.ctl("refresh")
    sandbox.sync()
    assert (sandbox.root / "log").read_text() == "first\nsilent\nrefused\n"


def test_a_refused_login_is_not_repeated_until_refresh(sandbox, backend):
    host = backend.host
    authorized = Path(f"{host.key}.pub")
    key = authorized.read_text()
    sandbox.must("true")
    authorized.write_text("")
    host.signal_connections()
    wait_for(lambda: not clients(backend))
    for _ in range(5):
        assert "Permission denied" in sandbox.ask("exec true")["message"]
    assert host.log().count("[preauth]") == 1
    authorized.write_text(key)
    sandbox.pool.ctl("refresh")
    assert sandbox.must("echo back") == "back\n"


def test_nothing_of_the_users_goes_along_unless_the_pool_says_so(rig, make_backend, make_mount,
                                                                 workdir):
    backend = make_backend("ssh", AcceptEnv="*")
    socket = workdir / "agent"
    agent = subprocess.Popen(["ssh-agent", "-D", "-a", socket], stdout=subprocess.DEVNULL)
    rig.cleanups += [agent.wait, agent.terminate]
    wait_for(socket.exists)
    backend.configure(IdentityAgent=None, ForwardAgent="yes", SendEnv="LC_* TOKE?",
                      SetEnv="GIVEN=planted-3", GSSAPIDelegateCredentials="yes", Tunnel="yes",
                      ForwardX11="yes")
    env = {"SSH_AUTH_SOCK": str(socket), "LC_KEY": "planted-1", "TOKEN": "planted-2"}
    mount = make_mount(backend, env=env)
    # Every process of the login, so that the connection's own session counts too.
    seen = mount.pool().create().must("cat /proc/[0-9]*/environ 2>/dev/null | tr '\\0' '\\n'")
    assert "SSH_CONNECTION=" in seen
    assert re.findall(r"planted-\d|SSH_AUTH_SOCK", seen) == []
    line = next(line for line in clients(backend).values() if "-oControlMaster=yes" in line)
    settings = subprocess.check_output([backend.host.client, "-G", *line[1:-1]], text=True)
    assert {"gssapidelegatecredentials no", "tunnel false", "forwardx11 no"} <= set(
        settings.splitlines())
    trusting = make_mount(backend, keys={"forwardAgent": "true"}, env=env)
    trusting.pool().sandbox("box").must('test -S "$SSH_AUTH_SOCK"')


def test_a_folder_is_attached_and_left_as_it_was(pool, sandbox, backend):
    host = backend.host
    host.run("mkdir 'my app' && echo old >'my app/f' && ln -s 'my app' alias").check_returncode()
    listed = json.loads(pool.mount.cli("ls", "--all", "--json").stdout)
    assert [row["id"] for row in listed] == [sandbox.info()["id"], "there:/home/user/my app"]

    for given, number in [("absent", errno.ENOENT), ("/root", errno.EACCES),
                          (sandbox.info()["root"], errno.EINVAL)]:
        with fails_with(number):
            pool.ctl(f"attach app {given}")
    pool.ctl("attach app ~/alias")
    with fails_with(errno.EEXIST):
        pool.ctl("attach again '/home/user/my app'")
    app = pool.sandbox("app")
    (app.files / "f").write_text("new\n")
    pool.mount.remount()
    assert app.info()["attached"]
    assert app.must('sleep 600 >/dev/null 2>&1 & cat f; pwd; echo "$HOME"') \
        == "new\n/home/user/my app\n/home/user\n"

    app.ctl("fork twin")
    assert pool.sandbox("twin").must('cat f; ls -A "$HOME"') == "new\n"
    pool.mount.cli("attach", "ssh/home", ".")
    pool.ctl("refresh")
    assert "would lie inside it" in pool.sandbox("home").ask("snapshot all")["message"]
    app.delete()
    assert pool.names() == ["box", "home", "twin"]
    assert os.listdir(host.path("/home/user/my app")) == ["f"]
    wait_for(lambda: sleepers(host) == 1)
    assert sorted(os.listdir(host.path(f"/home/user/{STORE}/sandboxes"))) == ["box", "twin"]
