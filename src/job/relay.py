# Joins stdin and stdout to a TCP port. Its arguments are the address, the port and the job's id.
import os
import socket
import sys
import threading

try:
    peer = socket.create_connection((sys.argv[1], int(sys.argv[2])))
except OSError:
    sys.exit(1)
peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)


def receive() -> None:
    try:
        for data in iter(lambda: peer.recv(262144), b""):
            sys.stdout.buffer.write(data)
            sys.stdout.buffer.flush()
        os.write(1, b"\xff" + sys.argv[3].encode() + b"closed\n")
    except OSError:
        os._exit(1)


receiver = threading.Thread(target=receive, daemon=True)
receiver.start()
try:
    for data in iter(lambda: os.read(0, 262144), b""):
        peer.sendall(data)
    peer.shutdown(socket.SHUT_WR)
except OSError:
    pass
receiver.join(600)
os._exit(0)
