"""Google's error replies."""

import json

from ..server import HttpError, Response

HTTP_STATUS = {
    "INVALID_ARGUMENT": 400, "FAILED_PRECONDITION": 400, "OUT_OF_RANGE": 400,
    "UNAUTHENTICATED": 401, "PERMISSION_DENIED": 403, "NOT_FOUND": 404, "ALREADY_EXISTS": 409,
    "ABORTED": 409, "RESOURCE_EXHAUSTED": 429, "CANCELLED": 499, "INTERNAL": 500,
    "UNIMPLEMENTED": 501, "UNAVAILABLE": 503, "DEADLINE_EXCEEDED": 504,
}


def api_error(status, message, retry_delay=None):
    error = {"code": HTTP_STATUS[status], "message": message, "status": status}
    if retry_delay is not None:
        error["details"] = [{"@type": "type.googleapis.com/google.rpc.RetryInfo",
                             "retryDelay": f"{retry_delay:.3f}s"}]
    return HttpError(Response.json({"error": error}, error["code"]))


def refuse_with(status, message="injected fault", retry_delay=None):
    """A fault for FaultPlan.add() that gives this error, and has no other effect."""
    return lambda request: api_error(status, message, retry_delay).response


def invalid(message):
    return api_error("INVALID_ARGUMENT", message)


def precondition(message="Precondition check failed."):
    return api_error("FAILED_PRECONDITION", message)


def oauth_error(error, description, status=400):
    return HttpError(Response.json({"error": error, "error_description": description}, status))


def proxy_error(code, details=""):
    return precondition(f"Execution Failed. Error: {code} on URL `https://sandbox.invalid/exec`. "
                        f"Error Details: {details}")


def guest_error(code, detail):
    return proxy_error(code, json.dumps({"detail": detail}, separators=(",", ":")))


def timed_out(seconds=30):
    return guest_error("DEADLINE_EXCEEDED", f"command exceeded {seconds}s and was killed")


def unreachable():
    return proxy_error("INTERNAL", "Bad Gateway: Unable to reach the sandbox environment.")


def paused():
    return api_error("UNAVAILABLE", "Sandbox environment is paused; resume has been initiated. "
                                    "Please retry the request.")


def no_answer():
    return proxy_error("DEADLINE_EXCEEDED")


def reply_too_big(size=2_016_214):
    return proxy_error("INTERNAL", f"Response size too large. Received at least {size} bytes")


def request_too_big():
    return precondition("Execution Failed. Error: UNAVAILABLE")


def bad_command(detail="[Errno 7] Argument list too long"):
    return guest_error("INTERNAL", detail)


# Each way in which :execute fails, as a fault for FaultPlan.add(). None of these runs the command.
EXECUTE_FAILURES = {
    make.__name__: lambda request, make=make: make().response
    for make in (timed_out, unreachable, paused, no_answer, reply_too_big, request_too_big,
                 precondition, bad_command)
}
