# The sandbox's end of the tunnel. doc/formats.md has the protocol, and relay.pl and relay.js are
# the same program. It runs in its own folder, with a request's header as its arguments, and joins
# its stdin and stdout to the one relay process, which it starts if necessary.
import errno
import os
import select
import socket
import struct
import sys
import threading
import time

DATA, OPEN, END, RESET, CREDIT, LISTEN, UNLISTEN = range(1, 8)
HEADER = struct.Struct(">BII")
MAX_DATA = FIRST_CREDIT = 256 << 10
MAX_OUTPUT = 1 << 20
MAX_WAITING = 512
REFUSED, FAILED = 1, 1 << 16
GATHER_SECONDS, GRACE_SECONDS, EXPIRY_SECONDS = 0.03, 10, 600
NETLINK_SOCK_DIAG, SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST = 4, 20, 1
now = time.monotonic

sessions: "dict[str, Session]" = {}
listeners: "dict[int, Listener]" = {}
clients: "set[Client]" = set()
connections: "set[Connection]" = set()
waiting: "list[Connection]" = []
# The kernel's tables of sockets are slow to read, so connections that came together share a copy.
tables: "dict[int, bytes]" = {}


def read(path: str) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.read()
    except OSError:
        return b""


def ask_kernel(theirs: "tuple[str, int]", ours: "tuple[str, int]") -> "tuple[int, int]":
    # A sock_diag request for one socket saves reading the tables. gVisor has no such request.
    ports = struct.pack(">HH", theirs[1], ours[1])
    request = struct.pack("=IHH8xBB2xi4s16s16s4xq", 72, SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST,
                          socket.AF_INET, socket.IPPROTO_TCP, -1, ports,
                          socket.inet_aton(theirs[0]), socket.inet_aton(ours[0]), -1)
    try:
        with socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, NETLINK_SOCK_DIAG) as kernel:
            kernel.send(request)
            kind, found, user, inode = struct.unpack_from(
                "=4xH14x4s56xII", kernel.recv(4096, socket.MSG_DONTWAIT))
    except (OSError, struct.error):
        return -1, 0
    return (user, inode) if (kind, found) == (SOCK_DIAG_BY_FAMILY, ports) and inode else (-1, 0)


def find_peer(sock: socket.socket) -> "tuple[int, int]":
    # The user and the inode of the other end. A socket that no process holds has no inode.
    try:
        ends = sock.getpeername(), sock.getsockname()
    except OSError:
        return -1, 0
    found = ask_kernel(*ends)
    if found[1]:
        return found
    theirs, ours = (b"%08X:%04X" % (*struct.unpack("=I", socket.inet_aton(address)), port)
                    for address, port in ends)
    # A table is not read at one moment, so a line can be missed.
    for look in range(6):
        if look not in tables:
            tables[look] = read("/proc/net/tcp6" if look % 2 else "/proc/net/tcp")
        for row in tables[look].split(theirs + b" ")[1:]:
            fields = row.split(None, 8)
            if fields[0].endswith(ours) and int(fields[7]):
                return int(fields[5]), int(fields[7])
    return -1, 0


def find_owner(inode: int) -> str:
    # The session whose command has made a connection.
    for pid in filter(str.isdigit, os.listdir("/proc")):
        name = (b"\0" + read("/proc/%s/environ" % pid)).partition(b"\0DIFFERENTLY_TUNNEL=")[2]
        folder = "/proc/%s/fd/" % pid
        try:
            for path in (folder + fd for fd in (os.listdir(folder) if name else ())):
                if os.path.islink(path) and os.readlink(path) == "socket:[%d]" % inode:
                    return name.partition(b"\0")[0].decode("latin-1")
        except OSError:
            pass
    return ""


class Session:
    def __init__(self, name: str, epoch: int, rank: int, guarded: int, streams: bool) -> None:
        self.name, self.epoch, self.rank, self.guarded = name, epoch, rank, guarded
        self.streams, self.seen = streams, now()
        self.ports: "set[int]" = set()
        self.connections: "dict[int, Connection]" = {}
        self.client: "Client | None" = None
        self.input, self.output = bytearray(), bytearray()
        self.received = self.acknowledged = self.slots = self.last_id = 0

    def send(self, kind: int, number: int, value: int = 0, data: bytes = b"") -> None:
        self.output += HEADER.pack(kind, number, value)
        self.output += data

    def receive(self, data: "bytes | bytearray") -> None:
        self.received += len(data)
        self.input += data
        while len(self.input) >= HEADER.size:
            kind, number, value = HEADER.unpack_from(self.input)
            end = HEADER.size + (value if kind == DATA else 0)
            if len(self.input) < end:
                return
            self.handle(kind, number, value, self.input[HEADER.size:end])
            del self.input[:end]

    def handle(self, kind: int, number: int, value: int, data: bytearray) -> None:
        if kind == LISTEN:
            self.send(LISTEN, number, self.listen(number))
        elif kind == UNLISTEN:
            self.ports.discard(number)
            if number in listeners:
                listeners.pop(number).sock.close()
            self.send(UNLISTEN, number, number)
        elif kind == OPEN:
            try:
                connection = Connection(socket.socket(), value)
            except OSError:
                return self.send(RESET, number)
            connection.join(self, number)
            connection.connect("127.0.0.1")
        elif kind == CREDIT and number == 0:
            self.slots += value
        elif number in self.connections:
            self.connections[number].handle(kind, value, data)

    def listen(self, port: int) -> int:
        if port not in listeners:
            try:
                listener = Listener(port, self.guarded)
            except OSError as error:
                return FAILED + (error.errno or 0)
            port = listener.port
            listeners[port] = listener
        self.ports.add(port)
        return port

    def close(self) -> None:
        del sessions[self.name]
        for connection in list(self.connections.values()):
            connection.close(True)
        if self.client:
            self.client.close()


class Listener:
    def __init__(self, port: int, guarded: int) -> None:
        self.sock, self.guarded, self.served, self.resting = socket.socket(), guarded, now(), 0.0
        self.sock.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self.sock.bind(("127.0.0.1", port))
        self.sock.listen(1024)
        self.sock.setblocking(False)
        self.port: int = self.sock.getsockname()[1]

    def events(self) -> int:
        return select.POLLIN if len(waiting) < MAX_WAITING and now() > self.resting else 0

    def step(self, _: int) -> None:
        try:
            while len(waiting) < MAX_WAITING:
                waiting.append(Connection(self.sock.accept()[0], self.port, self.guarded))
        except BlockingIOError:
            pass
        except OSError:
            self.resting = now() + 0.1


class Connection:
    session: Session

    def __init__(self, sock: socket.socket, port: int, guarded: int = 0) -> None:
        self.sock, self.port, self.guarded, self.began = sock, port, guarded, now()
        self.owner: "str | None" = None
        self.unsent, self.connecting = bytearray(), ""
        self.number, self.credit, self.delivered = 0, FIRST_CREDIT, 0
        self.got_end = self.got_reset = self.sent_end = self.shut = self.deaf = False

    def join(self, session: Session, number: int) -> None:
        self.session, self.number = session, number
        session.connections[number] = self
        connections.add(self)
        self.sock.setblocking(False)
        self.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def connect(self, address: str) -> None:
        self.connecting = address
        if self.sock.connect_ex((address, self.port)) not in (0, errno.EINPROGRESS):
            self.connect_failed()

    def connect_failed(self) -> None:
        # A server that listens on "localhost" may have only its IPv6 address.
        try:
            if self.connecting != "::1":
                self.sock.close()
                self.sock = socket.socket(socket.AF_INET6)
                self.join(self.session, self.number)
                return self.connect("::1")
        except OSError:
            pass
        self.fail(REFUSED)

    def handle(self, kind: int, value: int, data: bytearray) -> None:
        self.unsent += data
        self.credit += value if kind == CREDIT else 0
        self.got_end |= kind == END
        self.got_reset |= kind == RESET
        self.step(0)

    def events(self) -> int:
        if self.connecting:
            return select.POLLOUT
        reads = self.credit and not self.sent_end and len(self.session.output) < MAX_OUTPUT
        return ((select.POLLIN if reads and not self.got_reset else 0)
                | (select.POLLOUT if self.unsent else 0))

    def step(self, events: int) -> None:
        if self.connecting:
            if not events:
                return
            if self.sock.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
                return self.connect_failed()
            self.connecting = ""
        try:
            self.write()
            if events & ~select.POLLOUT and self.events() & select.POLLIN:
                self.read()
        except BlockingIOError:
            pass
        except OSError:
            return self.fail()
        if self.got_reset and not self.unsent:
            self.close(not self.got_end)
        elif self.sent_end and self.shut:
            self.close(False)
        elif self.sent_end and self.deaf:
            self.fail()

    def read(self) -> None:
        data = self.sock.recv(min(self.credit, MAX_DATA))
        self.credit -= len(data)
        self.sent_end = not data
        self.session.send(DATA if data else END, self.number, len(data), data)

    def write(self) -> None:
        try:
            count = self.sock.send(self.unsent) if self.unsent and not self.deaf else 0
        except BlockingIOError:
            return
        except BrokenPipeError:
            # The peer has closed, and what it wrote before may still be unread.
            count, self.deaf = 0, True
        del self.unsent[:len(self.unsent) if self.deaf else count]
        self.delivered += count
        if self.delivered >= (128 << 10 if self.session.streams else 1 << 20):
            self.session.send(CREDIT, self.number, self.delivered)
            self.delivered = 0
        if self.got_end and not (self.unsent or self.shut or self.deaf):
            self.shut = True
            self.sock.shutdown(socket.SHUT_WR)

    def fail(self, reason: int = 0) -> None:
        self.session.send(RESET, self.number, reason)
        self.close(True)

    def close(self, abort: bool) -> None:
        if abort and self.sock.fileno() >= 0:
            self.sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.sock.close()
        if self.number:
            connections.remove(self)
            del self.session.connections[self.number]

    def assign(self) -> bool:
        # Gives an accepted connection to a session. Returns whether its wait is over.
        serving = [session for session in sessions.values() if self.port in session.ports]
        if self.guarded and find_peer(self.sock)[0] not in (0, os.getuid()):
            for session in serving:
                if len(session.output) < MAX_OUTPUT:
                    session.send(RESET, 0, self.port)
            self.close(True)
            return True
        self.guarded = 0
        if len(serving) > 1 and self.owner is None:
            self.owner = find_owner(find_peer(self.sock)[1])
        owners = [session for session in serving if session.name == self.owner
                  and (session.client or now() - session.seen < GRACE_SECONDS)]
        ready = [session for session in owners or serving if session.client and session.slots]
        if ready:
            session = max(ready, key=lambda session: (session.rank, session.seen))
            session.slots -= 1
            session.last_id = session.last_id % 0xFFFFFFFE + 2
            session.send(OPEN, session.last_id, self.port)
            self.join(session, session.last_id)
        elif now() - self.began > (EXPIRY_SECONDS if serving else GRACE_SECONDS):
            self.close(True)
        else:
            return False
        return True


class Client:
    # A host's stream, or one of its requests.
    def __init__(self, sock: socket.socket) -> None:
        self.sock, self.request, self.reply = sock, bytearray(), bytearray()
        self.session: "Session | None" = None
        self.reading, self.room, self.due = True, 0, 0.0
        sock.setblocking(False)
        clients.add(self)

    def events(self) -> int:
        return (select.POLLIN if self.reading else 0) | (select.POLLOUT if self.reply else 0)

    def step(self, events: int) -> None:
        try:
            if self.reply and events != select.POLLIN:
                del self.reply[:self.sock.send(self.reply)]
                if not self.reply and not self.reading:
                    return self.close()
            if self.reading and events != select.POLLOUT:
                self.read()
        except BlockingIOError:
            pass
        except (OSError, ValueError):
            self.close()

    def read(self) -> None:
        data = self.sock.recv(1 << 20)
        if self.session:
            return self.session.receive(data) if data else self.close()
        self.request += data
        if not data or (self.request.startswith(b"stream") and b"\n" in self.request):
            header, _, body = self.request.partition(b"\n")
            mode, name, *numbers = header.decode().split()
            self.reading = mode == "stream"
            self.begin(mode, name, list(map(int, numbers)), body)

    def begin(self, mode: str, name: str, numbers: "list[int]", body: bytearray) -> None:
        epoch, rank, guarded, offset, size, acknowledged, self.room, wait = numbers
        if name in sessions and sessions[name].epoch < epoch + (mode == "leave"):
            sessions[name].close()
        if name not in sessions and mode in ("stream", "first"):
            sessions[name] = Session(name, epoch, rank, guarded, mode == "stream")
        session = sessions.get(name)
        if not session or session.epoch != epoch or offset > session.received:
            self.reply += b"gone\n"
            return
        if mode != "stream" and size != len(body):
            self.reply += b"damaged\n"
            return
        session.seen = now()
        if session.streams:
            self.reply = session.output = bytearray(b"ok\n")
        del session.output[:max(acknowledged - session.acknowledged, 0)]
        session.acknowledged = max(acknowledged, session.acknowledged)
        session.receive(body[session.received - offset:])
        if not session.streams and not wait:
            self.reply += b"ok\n" + session.output[:self.room]
            return
        if session.client:
            session.client.answer(session, 0)
        self.session, session.client, self.due = session, self, now() + wait

    def answer(self, session: Session, room: int) -> None:
        self.reply += b"ok\n" + session.output[:room]
        self.session, session.client, session.seen = None, None, now()

    def close(self) -> None:
        clients.discard(self)
        self.sock.close()
        session, self.session = self.session, None
        if session:
            session.client = None
            if session.streams and sessions.get(session.name) is session:
                session.close()


def keep_time() -> float:
    # Does what is due, and returns how long to wait.
    timeout = 1.0
    for port, listener in list(listeners.items()):
        if any(port in session.ports for session in sessions.values()):
            listener.served = now()
        elif now() - listener.served > EXPIRY_SECONDS:
            listeners.pop(port).sock.close()
    waiting[:] = [connection for connection in waiting if not connection.assign()]
    tables.clear()
    for session in list(sessions.values()):
        client = session.client
        if not client and now() - session.seen > EXPIRY_SECONDS:
            session.close()
        elif client and not session.streams:
            if session.output:
                client.due = min(client.due, now() + GATHER_SECONDS)
            if now() >= client.due or len(session.output) >= client.room:
                client.answer(session, client.room)
            else:
                timeout = min(timeout, max(client.due - now(), 0))
    return timeout


def serve(server: socket.socket) -> None:
    # Ends when it has nothing to do, or when its socket has been deleted.
    inode, busy = os.stat("socket").st_ino, now()
    checked = busy
    while now() - busy < 1:
        timeout = keep_time()
        poller = select.poll()
        poller.register(server, select.POLLIN)
        parts: "list[Client | Connection | Listener]" = [
            *connections, *listeners.values(), *clients]
        by_fd = {part.sock.fileno(): part for part in parts if part.events()}
        for fd, part in by_fd.items():
            poller.register(fd, part.events())
        for fd, events in poller.poll(timeout * 1000):
            if fd == server.fileno():
                Client(server.accept()[0])
            elif by_fd[fd].sock.fileno() == fd:
                by_fd[fd].step(events)
        if sessions or listeners or clients:
            busy = now()
        if now() - checked > 1:
            checked = now()
            if os.stat("socket").st_ino != inode:
                return


def start() -> None:
    if os.path.lexists("socket"):
        os.unlink("socket")
    with socket.socket(socket.AF_UNIX) as server:
        server.bind("socket")
        server.listen(64)
        if os.fork():
            return
        try:
            os.setsid()
            for fd in range(3):
                os.dup2(os.open(os.devnull, os.O_RDWR), fd)
            os.closerange(3, server.fileno())
            os.closerange(server.fileno() + 1, 256)
            serve(server)
        finally:
            os._exit(0)


def join(header: "list[str]") -> None:
    sock = socket.socket(socket.AF_UNIX)
    if sock.connect_ex("socket"):
        if header[0] not in ("stream", "first"):
            return print("gone")
        sock.close()
        start()
        sock = socket.socket(socket.AF_UNIX)
        sock.connect("socket")
    sock.sendall(" ".join(header).encode() + b"\n")

    def send() -> None:
        try:
            for data in iter(lambda: os.read(0, 1 << 20), b""):
                sock.sendall(data)
        finally:
            sock.shutdown(socket.SHUT_WR)

    threading.Thread(target=send, daemon=True).start()
    for data in iter(lambda: sock.recv(1 << 20), b""):
        sys.stdout.buffer.write(data)
        sys.stdout.buffer.flush()
    os._exit(0)


join(sys.argv[1:])
