"""An environment for ADK for Python, whose commands and files are in a sandbox.

It drives the `differently` command. It has been run only against a stand-in for ADK's base class.
"""

from __future__ import annotations

import asyncio
import base64
import contextlib
import errno
import json
import os
import uuid
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from google.adk.environment import BaseEnvironment, ExecutionResult

THROW_AWAY_TTL = "12h"  # in case this program dies before close()

# Each gets the path as $1, and exits with a code of FILE_ERRORS where one fits.
READ = """[ -e "$1" ] || exit 3; [ ! -d "$1" ] || exit 4; [ -r "$1" ] || exit 5
[ -f "$1" ] || exit 6; cat <"$1" """
WRITE = """[ ! -d "$1" ] || exit 4; [ ! -e "$1" ] || [ -w "$1" ] || exit 5
[ ! -e "$1" ] || [ -f "$1" ] || exit 6; mkdir -p -- "$(dirname -- "$1")" && cat >"$1" """
FILE_ERRORS = {3: errno.ENOENT, 4: errno.EISDIR, 5: errno.EACCES, 6: errno.EINVAL}


async def _differently(*args: str, stdin: bytes = b"") -> bytes:
    """Returns its output. A failure that printed none is raised."""
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec("differently", *args, stdin=pipe, stdout=pipe,
                                                   stderr=pipe)
    assert process.stdin is not None
    if not stdin:
        process.stdin.close()  # before Python 3.12, communicate() would leave it open
    try:
        stdout, stderr = await process.communicate(stdin or None)
    except asyncio.CancelledError:
        with contextlib.suppress(ProcessLookupError):
            process.terminate()
        raise
    if process.returncode != 0 and not stdout:
        raise RuntimeError(stderr.decode(errors="replace").strip())
    return stdout


def _stream(result: dict[str, Any], name: str) -> bytes:
    return base64.b64decode(result.get(f"{name}_base64", "")) or result.get(name, "").encode()


def _text(result: dict[str, Any], name: str) -> str:
    return _stream(result, name).decode(errors="replace")


class DifferentlyEnvironment(BaseEnvironment):
    """`target` is "POOL" for a new sandbox that close() deletes, or "POOL/NAME" for one that stays.

    `create_args` are more options for `differently create`, such as ["--push", "."].
    """

    def __init__(self, target: str, create_args: Sequence[str] = ()) -> None:
        super().__init__()
        self._is_throw_away = "/" not in target
        self._name = f"{target}/agent-{uuid.uuid4().hex[:12]}" if self._is_throw_away else target
        self._create_args = [*(["--ttl", THROW_AWAY_TTL] if self._is_throw_away else []),
                             *create_args]
        self._working_dir: Path | None = None

    @property
    def working_dir(self) -> Path | None:
        return self._working_dir

    async def initialize(self, *, ctx: object = None) -> None:
        if self._working_dir is None:
            await _differently("create", self._name, "--if-missing", *self._create_args)
            self._working_dir = Path(_text(await self._run(["pwd"]), "stdout")[:-1])
            self.is_initialized = True

    async def close(self) -> None:
        was_open, self._working_dir = self._working_dir is not None, None
        self.is_initialized = False
        if was_open and self._is_throw_away:
            await _differently("rm", self._name)

    async def execute(self, command: str, *, timeout: float | None = None,
                      ctx: object = None) -> ExecutionResult:
        result = await self._run(["eval", command], timeout)
        return ExecutionResult(exit_code=result["exit_code"], stdout=_text(result, "stdout"),
                               stderr=_text(result, "stderr"),
                               timed_out=result.get("timed_out", False))

    async def read_file(self, path: Path, *, ctx: object = None) -> bytes:
        """The limit is 64 MiB."""
        return await self._run_on_file(READ, path, b"")

    async def write_file(self, path: Path, content: str | bytes, *, ctx: object = None) -> None:
        data = content.encode() if isinstance(content, str) else content
        await self._run_on_file(WRITE, path, data)

    async def _run(self, words: Sequence[str], timeout: float | None = None,
                   stdin: bytes = b"") -> dict[str, Any]:
        limit = [] if timeout is None else ["--timeout", f"{timeout:f}"]
        result: dict[str, Any] = json.loads(await _differently(
            "exec", "--sandbox", self._name, "--json", *limit, "--", *words, stdin=stdin))
        if "exit_code" not in result:
            raise RuntimeError(result["message"])
        return result

    async def _run_on_file(self, script: str, path: Path, stdin: bytes) -> bytes:
        result = await self._run(["sh", "-c", script, "sh", str(path)], stdin=stdin)
        if result["exit_code"] == 0 and not result.get("truncated"):
            return _stream(result, "stdout")
        number = (errno.EFBIG if result.get("truncated")
                  else FILE_ERRORS.get(result["exit_code"], errno.EIO))
        raise OSError(number, _text(result, "stderr").strip() or os.strerror(number), str(path))
