"""The process in which emulators run, so that they answer whatever pytest's own process is doing.

Each pytest worker starts one when it first needs it, and all its tests use that one.
"""

import atexit
import socket
import subprocess
import sys
import threading
from pathlib import Path

from . import proxy

_lock = threading.Lock()
_process = None


def start_emulator(emulator_class, **options):
    """Returns a proxy of a running emulator, which is used as the emulator itself would be."""
    with _lock:
        if _process is None:
            _start_process()
    return proxy.call(_make, emulator_class, options)


def forget_emulators():
    """Frees the emulators, which must have been stopped, and all that they were given."""
    if _process is not None:
        proxy.call(proxy.forget)
        proxy.forget()


def _make(emulator_class, options):
    return emulator_class(**options).start()


def _start_process():
    global _process
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with theirs:
        # In a session of its own, it outlives a Ctrl-C for as long as the tests need to clean up.
        _process = subprocess.Popen(
            [sys.executable, "-c", f"import {__name__}; {__name__}.main()"], stdin=theirs,
            cwd=Path(__file__).resolve().parent.parent, start_new_session=True)
    # A Timing or Limits that a test makes is copied. One that an emulator has must not be.
    proxy.connect(ours, copies_dataclasses=True)
    threading.Thread(target=proxy.serve, daemon=True).start()
    atexit.register(_process.wait)
    atexit.register(ours.shutdown, socket.SHUT_RDWR)


def main():
    proxy.connect(socket.socket(fileno=sys.stdin.fileno()))
    proxy.serve()
