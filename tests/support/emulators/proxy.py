"""Lets two processes use each other's objects: pytest's and the emulators'.

Plain data crosses as a copy. Anything else stays where it is and crosses as a Proxy, so a test can
hold a guest or a rule, and an emulator can call a test's function. A list or dict that is an
attribute is also a Proxy, so that a change to it reaches its owner.

Each thread has a connection of its own, served by one thread of the other process, and calls in
both directions nest on it. So a callback that blocks holds up nothing else, and may call back into
a lock that its caller holds. multiprocessing.managers has no callbacks, and RPyC runs them on
whichever thread is waiting.
"""

import collections
import contextlib
import dataclasses
import enum
import io
import itertools
import operator
import os
import pickle
import socket
import threading
import traceback
import types
from multiprocessing.connection import Connection

from .guest import Result
from .variant import Variant
from .wire import Request, Response

CONTAINERS = (list, dict, set, collections.deque)
COPIED = (*CONTAINERS, type, enum.Enum, BaseException, Request, Response, Result, Variant)
VIEWS = {type(view({})): view for view in (dict.keys, dict.values, dict.items)}
COPIED_MODULES = ("pathlib", "datetime", "http", "email")

_control = None  # carries new connections to the other process
_copies_dataclasses = False
_thread = threading.local()
_lock = threading.Lock()
_counter = itertools.count()
_numbers, _exported = {}, {}  # our objects that the other process knows: by id(), and by number
_proxies = {}  # its objects, by number


class RemoteTraceback(Exception):
    """The cause of an exception that was raised in the other process."""


def connect(control, copies_dataclasses=False):
    """Pairs this process with the one at the other end of a SOCK_SEQPACKET socket."""
    global _control, _copies_dataclasses
    _control, _copies_dataclasses = control, copies_dataclasses


def serve():
    """Answers the other process until it ends."""
    while fds := socket.recv_fds(_control, 1, 1)[1]:
        os.set_inheritable(fds[0], False)
        threading.Thread(target=_serve_connection, args=(Connection(fds[0]),), daemon=True).start()


def forget():
    """Frees the objects that were kept for the other process. Its proxies of them stop working."""
    with _lock:
        for table in (_numbers, _exported, _proxies):
            table.clear()


def call(function, *arguments):
    """Runs a class, or a function of this package or of Python's, in the other process."""
    if getattr(_thread, "connection", None) is None:
        ours, theirs = socket.socketpair()
        with theirs:
            socket.send_fds(_control, [b"."], [theirs.fileno()])
        _thread.connection = Connection(ours.detach())
    connection, message = _thread.connection, _encode(("call", _ByName(function), arguments))
    try:
        connection.send_bytes(message)
        outcome, value, trace = _answer_calls(connection)
    except BaseException:
        _thread.connection = None  # its reply may yet come, and would be taken for the next call's
        raise
    if outcome == "raised":
        raise value from RemoteTraceback(trace)
    return value


def _serve_connection(connection):
    _thread.connection = connection
    with connection, contextlib.suppress(EOFError, OSError):
        _answer_calls(connection)


def _answer_calls(connection):
    """Returns the first message that is a reply."""
    while (message := pickle.loads(connection.recv_bytes()))[0] == "call":
        try:
            reply = _encode(("returned", message[1](*message[2]), None))
        except BaseException as error:
            reply = _encode_failure(error, traceback.format_exc())
        connection.send_bytes(reply)
    return message


def _encode_failure(error, trace):
    try:
        pickle.loads(pickle.dumps(error))
    except Exception:
        error = RuntimeError(repr(error))
    return _encode(("raised", error, trace))


# What crosses as a copy, and what as a proxy.


@dataclasses.dataclass
class _ByName:
    function: object

    def __call__(self, *arguments):
        return self.function(*arguments)


@dataclasses.dataclass
class _ByProxy:
    container: object


class _Pickler(pickle.Pickler):
    def reducer_override(self, value):
        """Is not asked about None, numbers, strings, bytes and the built-in containers."""
        kind = type(value)
        if kind is Proxy:
            return _find_exported, (value._proxy_number,)
        if kind is _ByName:
            return pickle.loads, (pickle.dumps(value.function),)
        if kind is _ByProxy:
            return _find_proxy, (_export(value.container), type(value.container))
        if kind in VIEWS:
            return _ByName(VIEWS[kind]), (dict(value.mapping),)
        if _is_copied(value):
            return NotImplemented
        return _find_proxy, (_export(value), Proxy)


def _is_copied(value):
    if isinstance(value, types.BuiltinFunctionType):
        return isinstance(value.__self__, types.ModuleType)
    package = type(value).__module__.partition(".")[0]
    return (value is _find_exported or value is _find_proxy or isinstance(value, COPIED)
            or package in COPIED_MODULES
            or (_copies_dataclasses and package == __package__ and dataclasses.is_dataclass(value)))


def _encode(message):
    buffer = io.BytesIO()
    _Pickler(buffer).dump(message)
    return buffer.getvalue()


def _export(value):
    with _lock:
        number = _numbers.setdefault(id(value), next(_counter))
        _exported[number] = value
        return number


def _find_exported(number):
    return _exported.get(number, _Forgotten())


def _find_proxy(number, kind):
    with _lock:
        return _proxies.setdefault(number, Proxy(number, kind))


class _Forgotten:
    def __getattr__(self, name):
        raise ReferenceError("this object belongs to a test that has ended")


# What a proxy asks of the process that has the object.


def _share(function, *arguments):
    value = function(*arguments)
    return _ByProxy(value) if isinstance(value, CONTAINERS) else value


def _invoke(function, arguments, keywords):
    """Also returns the fields that `function` set in its copies of requests, by position."""
    before = {place: dict(vars(value)) for place, value in enumerate(arguments)
              if isinstance(value, Request)}
    result = function(*arguments, **keywords)
    return result, [(place, name, value) for place, fields in before.items()
                    for name, value in vars(arguments[place]).items()
                    if value is not fields.get(name)]


def _same(container):
    """A container that a call returns crosses as a copy."""
    return container


def _iterate(value):
    """An iterator is read as it goes, and anything else at once."""
    return value if iter(value) is value else list(value)


def _forward(function):
    return lambda self, *arguments: call(function, self, *arguments)


def _forward_and_share(function):
    return lambda self, *arguments: call(_share, _ByName(function), self, *arguments)


def _on_copies(function):
    """For containers' operators. Other proxies are equal only to themselves."""
    def apply(self, other):
        if self._proxy_kind is Proxy:
            return NotImplemented
        return function(*(call(_same, value) if type(value) is Proxy
                          and value._proxy_kind is not Proxy else value for value in (self, other)))
    return apply


class Proxy:
    """Stands for an object of the other process. One object has one proxy, so `is` works."""

    __slots__ = ("_proxy_number", "_proxy_kind")

    def __init__(self, number, kind):
        object.__setattr__(self, "_proxy_number", number)
        object.__setattr__(self, "_proxy_kind", kind)

    @property
    def __class__(self):
        """Makes isinstance() see a container's own type."""
        return self._proxy_kind

    def __call__(self, *arguments, **keywords):
        result, changes = call(_invoke, self, arguments, keywords)
        for place, name, value in changes:
            setattr(arguments[place], name, value)
        return result

    def __deepcopy__(self, _):
        return self if self._proxy_kind is Proxy else call(_same, self)

    def __iter__(self):
        items = call(_iterate, self)
        return self if items is self else iter(items)

    def __exit__(self, *_):
        """An exception stays in this process, and the other side ends the block as usual."""
        call(operator.methodcaller("__exit__", None, None, None), self)

    __enter__ = _forward_and_share(operator.methodcaller("__enter__"))
    __getattr__ = _forward_and_share(getattr)
    __getitem__ = _forward_and_share(operator.getitem)
    __setattr__ = _forward(setattr)
    __delattr__ = _forward(delattr)
    __setitem__ = _forward(operator.setitem)
    __delitem__ = _forward(operator.delitem)
    __contains__ = _forward(operator.contains)
    __len__ = _forward(len)
    __bool__ = _forward(bool)
    __next__ = _forward(next)
    __repr__ = _forward(repr)
    __eq__ = _on_copies(operator.eq)
    __le__ = _on_copies(operator.le)
    __ge__ = _on_copies(operator.ge)
    __lt__ = _on_copies(operator.lt)
    __gt__ = _on_copies(operator.gt)
    __or__ = _on_copies(operator.or_)
    __and__ = _on_copies(operator.and_)
    __add__ = _on_copies(operator.add)
    __sub__ = _on_copies(operator.sub)
    __hash__ = object.__hash__
