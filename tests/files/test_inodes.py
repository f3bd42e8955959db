"""Some sandboxes give the same file a new inode. That must not pass for someone else's doing."""

import os

import pytest

from harness import tree
from harness.setups import run_on

pytestmark = [run_on([("gcp", "writeback", "gnu"), ("gcp", "sync", "gnu")]),
              pytest.mark.options("cache_timeout=3600"), pytest.mark.no_quota]

# As on an overlay, for a directory that came with the image.
COPYING_MV = """[ -d "$2" ] || exec "$real" "$@"; cp -a "$2" "$3" && rm -r "$2" """
COPYING_CHMOD = """[ ! -f "$2" ] || { cp -p "$2" "$2~" && mv "$2~" "$2"; }; exec "$real" "$@" """


def test_a_folder_that_mv_copies_stays_the_same_folder(sandbox):
    sandbox.must("mkdir -p d/sub; echo 1 >d/log; echo 1 >d/later; echo 1 >d/sub/gone")
    tree(sandbox.files)
    sandbox.guest.replace_program("mv", COPYING_MV)
    sandbox.sh("exec 3>>d/later; mv d e; echo 2 >>e/log; sync e; echo 2 >&3; rm -r e/sub")
    assert sandbox.must("ls e; cat e/log e/later") == "later\nlog\n1\n2\n1\n2\n"


def test_an_open_file_outlives_being_copied_at_its_first_change(sandbox):
    sandbox.must("echo 1 >log")
    sandbox.guest.replace_program("chmod", COPYING_CHMOD)
    with open(sandbox.files / "log", "ab", 0) as log:
        os.fchmod(log.fileno(), 0o600)
        sandbox.must("true")
        os.listdir(sandbox.files)
        log.write(b"2\n")
    assert sandbox.must("cat log") == "1\n2\n"


def test_open_files_and_folders_outlive_a_resume_that_copies_them(sandbox):
    sandbox.must("mkdir d")
    folder = os.open(sandbox.files / "d", os.O_DIRECTORY)
    with open(sandbox.files / "d/log", "ab", 0) as log:
        log.write(b"1\n")
        sandbox.ctl("pause")
        sandbox.remote("cp -a d copy; rm -r d; mv copy d")
        sandbox.ctl("resume")
        log.write(b"2\n")
        os.mkdir("sub", dir_fd=folder)
    os.close(folder)
    assert sandbox.must("ls d; cat d/log") == "log\nsub\n1\n2\n"
