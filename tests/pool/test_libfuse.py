"""scripts/test --all mounts with two versions of libfuse."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from harness import BUILD_DIR, sh


def version_at_build_time():
    folders = re.search(r"(?m)^PKG_CONFIG_PATH = ?(.*)", (BUILD_DIR / "Makefile").read_text())[1]
    return subprocess.check_output(["pkg-config", "--modversion", "fuse3"], text=True,
                                   env={**os.environ, "PKG_CONFIG_PATH": folders}).strip()


@pytest.mark.backends("local")
def test_the_daemon_has_loaded_the_libfuse_that_was_meant(mount):
    maps = Path(f"/proc/{mount.pid}/maps").read_text()
    [loaded] = set(re.findall(r"/libfuse3\.so\.(\d+\.\d+)", maps))
    assert version_at_build_time().startswith(f"{loaded}.")
    assert loaded == os.environ.get("DFS_LIBFUSE", loaded)


@pytest.mark.backends("local")
@pytest.mark.deadline(30)
def test_a_request_for_a_birth_time_is_answered(mount):
    assert sh("stat -c '%F %W' pools", mount.path).stdout == "directory 0\n"
