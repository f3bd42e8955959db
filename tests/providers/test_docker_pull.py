"""An image that the engine lacks is pulled."""

import contextlib
import os
import pty
import signal
import subprocess

import pytest
from harness import wait_for
from harness.mount import program
from servers.images import root_archive
from servers.registry import Registry

pytestmark = pytest.mark.backends("docker", "podman")


@pytest.fixture
def registry(backend):
    return Registry(backend.engine.box, root_archive("busybox"))


@pytest.fixture
def user(make_mount, backend, registry):
    return make_mount(backend, start=False, keys={"image": registry.image("busybox")})


@contextlib.contextmanager
def on_terminal(user, *args):
    """Only stderr is the terminal. Yields the process, and a function that reads all of that."""
    ours, theirs = pty.openpty()

    def read_all():
        text = b""
        with contextlib.suppress(OSError):
            while part := os.read(ours, 65536):
                text += part
        return text.decode()

    with subprocess.Popen([program("differently"), *args], env={**user.env, "TERM": "xterm"},
                          stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=theirs,
                          preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)) as child:
        os.close(theirs)
        try:
            yield child, read_all
        finally:
            child.kill()
            os.close(ours)


def test_the_first_sandbox_pulls_the_image(user, backend, registry):
    run = ["run", "--pool", backend.name, "sh", "-c", "echo $PULLED"]
    before = registry.requests()
    assert "will pull it" in user.cli("check", backend.name).stdout
    assert registry.requests() == before
    with on_terminal(user, *run) as (child, read_all):
        progress = read_all()
        assert (child.stdout.read(), child.wait()) == (b"yes\n", 0), progress
    assert "Pull complete" in progress or "Copying blob" in progress

    before = registry.requests()
    assert user.cli(*run).stdout == "yes\n" and registry.requests() == before

    backend.engine.run("rmi", registry.image("busybox"))
    assert user.start().pool().create().must("echo $PULLED") == "yes\n"


def test_a_pull_that_fails_or_is_interrupted_leaves_nothing(user, backend, registry):
    create = ["create", f"{backend.name}/box", "--template"]
    for name, cause in (("absent", "manifest unknown"), ("private", "denied")):
        done = user.cli(*create, registry.image(name), check=False)
        assert done.returncode == 1 and cause in done.stderr and " login'" in done.stderr
    with on_terminal(user, *create, registry.image("absent")) as (child, read_all):
        text = read_all()
        assert child.wait() == 1 and "manifest unknown" in text and "Cannot pull" in text

    with on_terminal(user, *create, registry.image("stalled")) as (child, _):
        wait_for(lambda: "stalling" in registry.requests())
        child.send_signal(signal.SIGINT)
        assert child.wait(8) == -signal.SIGINT
    assert backend.engine.containers() == []
    assert user.cli("ls", backend.name, "--json").stdout == "[]\n"
