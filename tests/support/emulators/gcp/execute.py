"""The proxy behind :execute, and the server in the sandbox that it calls."""

import base64
import json
import time

from ..server import HttpError, Response
from . import errors
from .model import EXECUTE, parse_body

CHUNK_TYPES = ["application/x.sandbox-request-uri", "application/x.sandbox-request-port",
               "application/json"]
DEFAULT_TIMEOUT = 30
WORKSPACE = "/workspace"


def parse_call(request, limits):
    """Returns the JSON that the proxy would hand to the sandbox."""
    inputs = parse_body(request, EXECUTE).get("inputs", [])
    if [chunk.get("mimeType") for chunk in inputs] != CHUNK_TYPES:
        raise errors.invalid("The inputs must be the request's URI, its port and its JSON body.")
    try:
        uri, port, body = (base64.b64decode(chunk.get("data", ""), validate=True)
                           for chunk in inputs)
    except ValueError:
        raise errors.invalid("Invalid value at 'inputs.data': Base64 decoding failed") from None
    if len(body) > limits.request_bytes:
        raise errors.request_too_big()
    if port != b"8080":
        raise errors.unreachable()
    if uri != b"/exec":
        raise errors.guest_error("NOT_FOUND", "Not Found")
    try:
        call = {"cwd": WORKSPACE, "timeout": DEFAULT_TIMEOUT, **json.loads(body.decode())}
    except (ValueError, TypeError):
        raise errors.guest_error("INVALID_ARGUMENT", "JSON decode error") from None
    if {key: type(value) for key, value in call.items()} != dict(command=str, cwd=str, timeout=int):
        raise errors.guest_error("INVALID_ARGUMENT", "the fields are command, cwd and timeout")
    return call


def _as_text(output):
    return output.replace(b"\r\n", b"\n").replace(b"\r", b"\n").decode(errors="replace")


def run_call(guest, call, limits, filter_output):
    cwd = call["cwd"]
    if f"{cwd}/".startswith(f"{WORKSPACE}/"):
        cwd = f"{guest.workspace}{cwd[len(WORKSPACE):]}"
    started = time.monotonic()
    try:
        result = guest.run(call["command"], cwd, timeout=call["timeout"],
                           patience=limits.proxy_seconds)
    except TimeoutError:
        raise HttpError(Response.html(502, "Server Error")) from None
    except OSError as error:
        raise errors.bad_command(str(error)) from None
    if guest.destroyed:
        raise errors.precondition()
    if result.timed_out:
        raise errors.timed_out(call["timeout"])
    reply = json.dumps({
        "stdout": _as_text(filter_output(call["command"], result.stdout)),
        "stderr": _as_text(result.stderr), "returncode": result.returncode,
        "duration_ms": int((time.monotonic() - started) * 1000),
    }, separators=(",", ":")).encode()
    if len(reply) > limits.reply_bytes:
        raise errors.reply_too_big(len(reply))
    data = base64.b64encode(reply)
    return Response(200, b'{"outputs":[{"mimeType":"application/json","data":"%b"}]}' % data,
                    "application/json")
