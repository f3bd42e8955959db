"""What every emulator shares: routes, the request log, latency, faults and guests."""

import collections
import contextlib
import re
import threading
import time
import traceback
import urllib.parse

from . import launcher
from .disk import public_directory, remove_tree
from .faults import Fault, FaultPlan
from .guest import Guest
from .variant import Variant
from .wire import HttpError, Listener, Request, Response

__all__ = ["Emulator", "Fault", "HttpError", "Request", "Response", "route", "OUTPUT_CAP"]

OUTPUT_CAP = 256_000
LARGEST_KEPT_BODY = 8192
LATE_SECONDS = 0.3


def route(method, pattern, kind):
    """Marks a method as the handler of a path; named groups become its arguments.

    It returns a Response or a JSON value, or raises HttpError. Commands have the kind "exec", and
    a provider's own transfers "upload" and "download".
    """
    def mark(handler):
        handler.routes = [*getattr(handler, "routes", []), (method, re.compile(pattern), kind)]
        return handler
    return mark


class Emulator:
    """A subclass adds routes, pool_config() and find_guest(), and calls filter_output()."""

    def __init__(self, port=0, latency=0.0, variant=Variant()):
        launcher.start()
        self.latency = latency  # seconds added to each request
        self.variant = variant  # of the guests made from now on
        self.faults = FaultPlan()
        self.output_cap = None  # only this many last bytes of a command's stdout come back
        self.rewrite_stdout = None  # a function of the command and its stdout
        self.keep_bodies = False  # whether the log keeps large request bodies too
        self.log = []  # of Request
        self.crashes = []  # tracebacks of handlers, which are the emulator's own bugs
        self.directory = public_directory("dfs-emulator-")
        self.stopped = threading.Event()
        self._guests = []
        self._routes = [(*entry, getattr(self, name)) for name in dir(type(self))
                        for entry in getattr(getattr(type(self), name), "routes", [])]
        self._listener = Listener(port, self._serve)
        self.port = self._listener.port
        self.url = f"http://127.0.0.1:{self.port}"

    # For subclasses.

    def pool_config(self):
        """The keys of a pool that uses this emulator."""
        raise NotImplementedError

    def find_guest(self, name):
        """The Guest of the live sandbox that a mount calls `name`."""
        raise NotImplementedError

    def refusal(self, request, status):
        """The provider's own form of an injected 401 or 429."""
        return Response.json({"code": status, "message": "injected fault"}, status)

    def no_route(self, request):
        return Response.html(404, "Not Found")

    def new_guest(self, source=None, env=None):
        """A fresh guest, or a copy of `source`, which lasts at most until stop()."""
        guest = source.copy(env) if source else Guest(self.variant, env)
        self._guests.append(guest)
        if self.stopped.is_set():
            guest.destroy()
        return guest

    def filter_output(self, command, stdout):
        """Applies rewrite_stdout and output_cap."""
        if self.rewrite_stdout:
            stdout = self.rewrite_stdout(command, stdout)
        return stdout[-self.output_cap:] if self.output_cap else stdout

    # For tests.

    def start(self):
        self._listener.open()
        return self

    def stop(self):
        self.stopped.set()
        self._listener.close()
        for guest in list(self._guests):
            guest.destroy()
        remove_tree(self.directory)

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()

    def begin_outage(self):
        """Drops every connection and refuses new ones. Commands that have started run on."""
        self._listener.shut()

    def end_outage(self):
        self._listener.open()

    @contextlib.contextmanager
    def outage(self):
        self.begin_outage()
        try:
            yield
        finally:
            self.end_outage()

    def heal(self):
        """Ends every fault."""
        self.faults.clear()
        self.output_cap = self.rewrite_stdout = None
        self.end_outage()

    @property
    def connections(self):
        return self._listener.accepted

    def requests(self, *kinds):
        return [request for request in list(self.log) if not kinds or request.kind in kinds]

    def count(self, *kinds):
        return len(self.requests(*kinds))

    def counts(self):
        return collections.Counter(request.kind for request in self.requests())

    def reset_log(self):
        self.log.clear()

    # Serving.

    def _serve(self, connection):
        with contextlib.suppress(OSError, ValueError):
            while request := connection.read_request():
                try:
                    if not self._answer(connection, request):
                        return
                finally:
                    if len(request.body) > LARGEST_KEPT_BODY and not self.keep_bodies:
                        request.body = b""

    def _find_handler(self, request):
        for method, pattern, kind, handler in self._routes:
            if method == request.method and (match := pattern.fullmatch(request.path)):
                request.kind = kind
                groups = {name: value and urllib.parse.unquote(value)
                          for name, value in match.groupdict().items()}
                return lambda request: handler(request, **groups)
        return self.no_route

    @contextlib.contextmanager
    def holding(self, kind, nth=1):
        """Delays one request until the block ends. Gives an Event that is set when it arrives."""
        arrived, released = threading.Event(), threading.Event()

        def hold(request):
            arrived.set()
            released.wait()
            return self._find_handler(request)(request)

        rule = self.faults.add(hold, kind, nth=nth)
        try:
            yield arrived
        finally:
            self.faults.remove(rule)
            released.set()

    def _call(self, handler, request):
        try:
            reply = handler(request)
        except HttpError as error:
            return error.response
        except Exception:
            if not self.stopped.is_set():
                self.crashes.append(traceback.format_exc())
                traceback.print_exc()
            return Response.html(500, "Emulator Bug")
        return reply if isinstance(reply, Response) else Response.json(reply)

    def _answer(self, connection, request):
        """Returns whether the connection stays open."""
        handler = self._find_handler(request)
        self.log.append(request)
        rule = self.faults.match(request)
        fault = request.fault = rule and rule.fault
        if self.latency:
            time.sleep(self.latency)

        if fault is Fault.STALLED:
            while rule in self.faults and not connection.client_left(0.1):
                pass
            return False
        if fault in (Fault.REFUSED, Fault.LATE):
            connection.close(reset=True)
            if fault is Fault.REFUSED or self.stopped.wait(LATE_SECONDS):
                return False

        if fault in (Fault.THROTTLED, Fault.UNAUTHORIZED):
            response = self.refusal(request, int(fault.value))
        elif fault is Fault.BAD_GATEWAY:
            response = Response.html(502, "Server Error")
        else:
            response = self._call(fault if callable(fault) else handler, request)

        if fault in (Fault.LOST, Fault.LATE):
            if not isinstance(response.body, bytes):
                collections.deque(response.body, maxlen=0)
            connection.close(reset=fault is Fault.LOST)
            return False
        connection.send(request, response, cut=fault is Fault.CUT)
        return fault is not Fault.CUT and request.headers.get("Connection") != "close"
