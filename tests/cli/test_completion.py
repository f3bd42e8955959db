"""Bash completion, typed into a real shell."""

import os
import pty
import re
import select
import shlex
import subprocess

import pytest
from harness.mount import SOURCE_DIR

SETUP = f"""
    PS1= PS2=
    . /usr/share/bash-completion/bash_completion
    . {shlex.quote(str(SOURCE_DIR / "contrib/completion/differently"))}
    timeout() {{ "${{@:4}}"; }}   # a loaded machine may be slower than a user would wait
    bind -x '"\\C-t": echo "<$READLINE_LINE>"; READLINE_LINE='
"""


@pytest.fixture
def user(make_mount):
    return make_mount(config="[pool work]\nadapter=local\n# [pool old]\n", start=False)


@pytest.fixture
def press_tab(user):
    """Returns the line as it is after one Tab."""
    (user.home / "rc").write_text(SETUP)
    ours, theirs = pty.openpty()
    shell = subprocess.Popen(["bash", "--noprofile", "--rcfile", "rc", "-i"], cwd=user.home,
                             env={**user.env, "TERM": "dumb"}, stdin=theirs, stdout=theirs,
                             stderr=theirs, start_new_session=True)

    def press(line):
        os.write(ours, f"{line}\t\x14".encode())
        seen = ""
        while not (found := re.search(r"<([^<>]*)>", seen)):
            assert select.select([ours], [], [], 60)[0], seen
            seen += os.read(ours, 4096).decode()
        assert "bash:" not in seen.rpartition("job control")[2]
        return found[1]

    # Until the shell edits lines, the terminal itself would take the keys.
    os.write(ours, b"\n")
    assert select.select([ours], [], [], 60)[0]
    yield press
    shell.kill()
    shell.wait()
    os.close(ours)
    os.close(theirs)


@pytest.mark.slow
@pytest.mark.unsanitized
def test_it_completes_commands_options_and_names(user, press_tab):
    user.cli("create", "work/box")
    user.cli("ctl", "work/box", "snapshot", "good")
    user.cli("ctl", "work/box", "start", "dev", "true")
    (user.home / "other.conf").write_text("[pool elsewhere]\nadapter=local\n")
    # What follows | is what Tab adds.
    for case in (
        "unm|ount ", "--state-dir x admin g|cp ", "admin pool s|et ", "admin pool set w|ork ",
        "admin pool add p --ad|apter ", "admin pool add p --adapter ku|bernetes ",
        "admin pool add p --trust=e|xternal ", "check work --l|ive ", "check local w|ork ",
        "--config ~/other.conf ls e|lsewhere ", "ls --config oth|er.conf ", "run -p w|ork ",
        "info w|ork/", "info work/b|ox ", "info work/@|good ", "jobs work/|box ",
        "rm work/box work/@g|ood ", "rm work/box/|jobs/dev ", "logs -f work/box |dev ",
        "exec --sandbox work/|box ", "exec --sandbox=work/b|ox ", "mcp -p work --sandbox |box ",
        "create work/new --from g|ood ", "run --from work/|@good ", "diff . work/@g|ood ",
        "ctl work/box trust|-git ", "ctl work/box restore |good ", "ctl work/box kill |dev ",
        "cp work/b|ox:", "cp oth|er.conf ", "audit work/|box ", "run --allow-h|ost ",
        "mcp --print-config g|emini ",
        "push work/b|ox ", "push . work/b|ox ", "pull work/b|ox ",
        "ctl work/box fork |", "detach work/box |", "run --ttl |", "run -p work -- printen|v ",
    ):
        typed, _, added = f"differently {case}".partition("|")
        assert press_tab(typed) == typed + added
