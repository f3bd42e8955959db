"""No secret of the host's reaches a sandbox, or one that is made from its snapshot."""

import json
import re
import socket
import subprocess

import pytest

from harness import wait_for
from harness.mount import program

PLANTED = "planted-[a-z-]*-secre[t]"
# Elsewhere a command can read this machine's files, so only what it is given is searched.
ISOLATED = {"bubblewrap", "docker", "gvisor", "podman", "kubernetes"}
OWN_PLACES = '. "$HOME" "${TMPDIR:-/tmp}" /proc/$$/environ /proc/$PPID/environ'
OTHER_PLACES = "/etc /home /root /run /var/run /var/tmp /proc/[0-9]*/environ /proc/[0-9]*/cmdline"


def secret(place):
    return f"planted-{place}-secret"


def plant(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


@pytest.fixture
def proxy():
    """Gives the URL, with a password, of a port of ours that takes no connection."""
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        yield lambda place: f"http://me:{secret(place)}@127.0.0.1:{port.getsockname()[1]}"


@pytest.fixture
def ssh_agent(backend):
    """Gives the variables that lead to an agent, which the user's configuration forwards."""
    if backend.name != "ssh":
        yield {}
        return
    path = backend.directory / "agent"
    backend.configure(ForwardAgent="yes", IdentityAgent=None, SendEnv="*",
                      SetEnv=f"LC_SET={secret('ssh-config')}")
    with subprocess.Popen(["ssh-agent", "-D", "-a", path], stdout=subprocess.DEVNULL) as agent:
        try:
            wait_for(path.exists)
            yield {"SSH_AUTH_SOCK": str(path)}
        finally:
            agent.terminate()


@pytest.mark.backends("all")
def test_no_secret_of_the_host_is_in_a_sandbox(make_mount, backend, proxy, ssh_agent):
    mount = make_mount(backend, start=False, env={
        "MY_TOKEN": secret("environment"), "LC_TOKEN": secret("locale"),
        "E2B_API_KEY": secret("e-key"), "DAYTONA_API_KEY": secret("daytona-key"),
        "https_proxy": proxy("proxy"), "FTP_PROXY": proxy("other-proxy"), **ssh_agent})
    plant(mount.home / ".docker/config.json", json.dumps({
        "auths": {"registry.invalid": {"identitytoken": secret("docker-login")}},
        "proxies": {"default": {"httpProxy": proxy("docker-proxy")}}}))
    plant(mount.home / ".kube/config", json.dumps({
        "apiVersion": "v1", "kind": "Config",
        "users": [{"name": "me", "user": {"token": secret("kubectl")}}]}))
    plant(mount.home / ".ssh/id_other", secret("ssh-key"))
    plant(mount.config_file.parent / "secrets/key", secret("stored"))
    keys = backend.emulator.secrets() if backend.emulator else []
    places = OWN_PLACES + f" {OTHER_PLACES} {mount.home}" * (backend.name in ISOLATED)

    def search(sandbox):
        text = sandbox.must(f"env; find {places} -type f -exec grep -aoh '{PLANTED}' {{}} +; "
                            f"find {OWN_PLACES} -type f ! -name out -exec cat {{}} + "
                            "| tr -cd '\\12\\40-\\176'")
        assert not re.search("^SSH_AUTH_SOCK=.", text, re.M)
        assert [key for key in keys if key in text] == []
        return set(re.findall(PLANTED, text))

    pool = mount.start().pool()
    sandbox = pool.create("box")
    (sandbox.files / "given").write_text(secret("given"))
    assert search(sandbox) == {secret("given")}
    sandbox.ctl("snapshot snap")
    assert search(pool.create("copy", "from=snap")) == {secret("given")}


@pytest.mark.backends("bubblewrap")
def test_bubblewrap_hides_keys_under_the_systems_folders(make_mount, backend, workdir):
    for name in ("given", "pool", "kubectl", "google", "docker/config.json"):
        plant(workdir / name, secret(name.partition("/")[0]))
    user = make_mount(
        backend, start=False,
        pools={"cloud": {"adapter": "e2b", "trust": "external", "credentials.file": "/opt/pool"}},
        env={"KUBECONFIG": "/opt/none:/opt/kubectl", "DOCKER_CONFIG": "/opt/docker",
             "GOOGLE_APPLICATION_CREDENTIALS": "/opt/google"})
    done = subprocess.run(
        ["unshare", "--map-root-user", "--mount", "sh", "-c", 'mount --bind "$0" /opt && exec "$@"',
         workdir, program("differently"), "run", "--pool", "bubblewrap",
         "grep", "-rh", ".", "/opt"],
        env=user.env, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=120)
    assert done.stdout.split() == [secret("given")], done
