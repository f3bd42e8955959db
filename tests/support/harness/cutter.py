"""Stands between the daemon and ssh, and cuts a stream at a chosen byte.

Run as `cutter.py ORDERS SSH ARGUMENT...`. The file ORDERS holds two counts of bytes that may
still pass, to the sandbox and from it, over all streams. At 0 the stream is cut, and the count
becomes negative, as it is when no cut is wanted. It goes on falling, which measures the traffic.
"""

import fcntl
import os
import struct
import sys
import threading

TO_SANDBOX, FROM_SANDBOX = 0, 1
COUNT = struct.Struct("q")


class Orders:
    def __init__(self, path):
        self.fd = os.open(path, os.O_RDWR | os.O_CREAT)

    def get(self, direction):
        return COUNT.unpack(os.pread(self.fd, COUNT.size, direction * COUNT.size))[0]

    def set(self, direction, count):
        os.pwrite(self.fd, COUNT.pack(count), direction * COUNT.size)

    def spend(self, direction, size):
        """Returns how many of `size` bytes may pass before a cut, or None if there is none."""
        fcntl.flock(self.fd, fcntl.LOCK_EX)
        left = self.get(direction)
        self.set(direction, left - size)
        fcntl.flock(self.fd, fcntl.LOCK_UN)
        return left if 0 <= left < size else None

    def close(self):
        os.close(self.fd)


def relay(orders, direction, source, sink):
    try:
        while data := os.read(source, 65536):
            allowed = orders.spend(direction, len(data))
            data = data[:allowed]
            while data:
                data = data[os.write(sink, data):]
            if allowed is not None:
                break
    finally:
        # The program passes on what it was given, and then finds both of its streams closed.
        os._exit(1)


def main(orders, *argv):
    if "-S" not in argv:  # no session, but a question such as ssh -V
        os.execv(argv[0], argv)
    (its_input, to_it), (from_it, its_output) = os.pipe(), os.pipe()
    os.posix_spawn(argv[0], argv, os.environ, file_actions=[
        (os.POSIX_SPAWN_DUP2, its_input, 0), (os.POSIX_SPAWN_DUP2, its_output, 1)])
    os.close(its_input)
    os.close(its_output)
    threading.Thread(target=relay, args=(Orders(orders), TO_SANDBOX, 0, to_it)).start()
    relay(Orders(orders), FROM_SANDBOX, from_it, 1)


if __name__ == "__main__":
    main(*sys.argv[1:])
