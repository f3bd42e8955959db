"""Real servers for the tests, each in a box of its own. doc/testing.md describes them."""

import fcntl
import json
import os
import shutil
import tempfile
import traceback
from pathlib import Path

from .box import LIBRARIES, PATH, PROGRAMS, Box, ServerError

__all__ = ["LIBRARIES", "PATH", "PROGRAMS", "Box", "ServerError", "begin_run", "end_run", "shared"]

# The run's process and its folder of records. Workers inherit it.
_RUN = "DFS_SERVERS_RUN"


def begin_run():
    """Makes this process the owner of the shared boxes, which end when it does."""
    os.environ[_RUN] = f"{os.getpid()}:{tempfile.mkdtemp(prefix='dfs-servers-')}"


def end_run():
    records = Path(os.environ.pop(_RUN).partition(":")[2])
    for path in records.iterdir():
        record = json.loads(path.read_text() or "{}")
        if "box" in record:
            Box.from_record(record["box"]).close()
    shutil.rmtree(records)


def shared(name, start):
    """The run's one box of this name. The first caller makes it, and calls start(box)."""
    if _RUN not in os.environ:
        raise ServerError("this needs a real server: run pytest with --servers")
    owner, _, records = os.environ[_RUN].partition(":")
    with open(Path(records, name), "a+") as file:
        fcntl.lockf(file, fcntl.LOCK_EX)
        file.seek(0)
        if text := file.read():
            record = json.loads(text)
        else:
            record = _start(name, start, int(owner))
            json.dump(record, file)
    if "failure" in record:
        raise ServerError(f"{name} did not start:\n{record['failure']}")
    return Box.from_record(record["box"])


def _start(name, start, owner):
    """A failure is recorded too, so that the other tests do not each wait for it again."""
    box = None
    try:
        box = Box(name, owner)
        start(box)
        return {"box": box.record()}
    except Exception:
        if box:
            box.close()
        return {"failure": traceback.format_exc()}
