"""Runs an emulator until Ctrl-C, and prints a configuration that uses it."""

import argparse
import importlib
import signal
import sys
from pathlib import Path

sys.path[0] = str(Path(__file__).resolve().parent.parent)

from emulators.server import Emulator  # noqa: E402
from emulators.variant import Variant  # noqa: E402


def find_emulator(name):
    module = importlib.import_module(f"emulators.{name}")
    return next(value for value in vars(module).values()
                if isinstance(value, type) and issubclass(value, Emulator) and value != Emulator)


def main():
    parser = argparse.ArgumentParser(prog="python3 tests/support/emulators", description=__doc__)
    parser.add_argument("provider", choices=["gcp", "e2b", "daytona"])
    parser.add_argument("--port", type=int, default=0, help="on 127.0.0.1 (default: any)")
    parser.add_argument("--latency", type=float, default=0, metavar="SECONDS")
    parser.add_argument("--busybox", action="store_true", help="sandboxes have only BusyBox")
    args = parser.parse_args()

    endings = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP}
    signal.pthread_sigmask(signal.SIG_BLOCK, endings)
    with find_emulator(args.provider)(port=args.port, latency=args.latency,
                                      variant=Variant(busybox=args.busybox)) as emulator:
        config = f"[pool {args.provider}]\n" + "".join(
            f"{key}={value}\n" for key, value in emulator.pool_config().items())
        file = emulator.directory / "pools.conf"
        file.write_text(config)
        print(f"# Commands run on this machine, with no isolation. Ctrl-C deletes every sandbox.\n"
              f"# Mount it with: differentlyfs -o config={file} MOUNTPOINT\n{config}", flush=True)
        signal.sigwait(endings)


main()
