// The same program as relay.py, which has the comments.
"use strict";
const fs = require("fs");
const net = require("net");
const os = require("os");

const [DATA, OPEN, END, RESET, CREDIT, LISTEN, UNLISTEN] = [1, 2, 3, 4, 5, 6, 7];
const [MAX_DATA, MAX_OUTPUT, MAX_WAITING, REFUSED, FAILED] = [256 << 10, 1 << 20, 1536, 1, 1 << 16];
const [GATHER_SECONDS, GRACE_SECONDS, EXPIRY_SECONDS] = [0.03, 10, 600];
const sessions = new Map();
const listeners = new Map();
let [waiting, tables, assigning] = [[], [], null];

const now = () => process.uptime();
const serving = (port) => [...sessions.values()].filter((session) => session.ports.has(port));
const hex = (number, digits) => number.toString(16).toUpperCase().padStart(digits, "0");
const abort = (sock) => (sock.resetAndDestroy && !sock.connecting && !sock.destroyed ? sock.resetAndDestroy() : sock.destroy());

function attempt(action, fallback) {
  try {
    return action();
  } catch {
    return fallback;
  }
}

const read = (path) => attempt(() => fs.readFileSync(path, "latin1"), "");

function findPeer(sock) {
  const end = (address, port) => `${hex(Buffer.from(address.split("."))[`readUInt32${os.endianness()}`](), 8)}:${hex(port, 4)}`;
  const ends = attempt(() => `${end(sock.remoteAddress, sock.remotePort)} \\w*${end(sock.localAddress, sock.localPort)}`);
  const row = new RegExp(`${ends}(?: +\\S+){4} +(\\d+) +\\d+ +([1-9]\\d*)`);
  for (let look = 0; look < 6; look++) {
    tables[look] = tables[look] ?? read(`/proc/net/tcp${look % 2 ? "6" : ""}`);
    const found = row.exec(tables[look]);
    if (found) return [Number(found[1]), found[2]];
  }
  return [-1, 0];
}

function findOwner(inode) {
  for (const pid of fs.readdirSync("/proc").filter(Number)) {
    const name = /(?:^|\0)DIFFERENTLY_TUNNEL=(\w+)/.exec(read(`/proc/${pid}/environ`));
    const holds = (fd) => attempt(() => fs.readlinkSync(`/proc/${pid}/fd/${fd}`)) === `socket:[${inode}]`;
    if (name && attempt(() => fs.readdirSync(`/proc/${pid}/fd`), []).some(holds)) return name[1];
  }
  return "";
}

class Session {
  constructor(name, epoch, rank, guarded, streams) {
    Object.assign(this, { name, epoch, rank, guarded, streams, ports: new Set(), connections: new Map() });
    Object.assign(this, { input: Buffer.alloc(0), output: [], queued: 0, received: 0, acknowledged: 0, slots: 0, lastId: 0 });
  }

  isFull() {
    return (this.streams ? this.client?.writableLength : this.queued) >= MAX_OUTPUT;
  }

  send(kind, number, value = 0, data = Buffer.alloc(0)) {
    const frame = Buffer.concat([Buffer.alloc(9), data]);
    frame[0] = kind;
    frame.writeUInt32BE(number, 1);
    frame.writeUInt32BE(value, 5);
    if (this.streams) return this.client?.write(frame);
    this.output.push(frame);
    this.queued += frame.length;
    this.gather();
  }

  gather() {
    if (this.client && this.queued) this.gathering = this.gathering ?? setTimeout(() => this.answer(), GATHER_SECONDS * 1000);
  }

  reply(client, room) {
    client.end(Buffer.concat([Buffer.from("ok\n"), ...this.output], 3 + Math.min(room, this.queued)));
  }

  answer(room = this.room) {
    [this.gathering, this.due].forEach((timer) => clearTimeout(timer));
    if (this.client) this.reply(this.client, room);
    Object.assign(this, { client: null, gathering: null, seen: now() });
  }

  acknowledge(offset) {
    if (offset <= this.acknowledged) return;
    this.output = [Buffer.concat(this.output).subarray(offset - this.acknowledged)];
    [this.acknowledged, this.queued] = [offset, this.output[0].length];
    this.pump();
  }

  pump() {
    this.connections.forEach((connection) => connection.pump());
  }

  receive(data) {
    this.received += data.length;
    this.input = Buffer.concat([this.input, data]);
    while (this.input.length >= 9) {
      const [kind, number, value] = [this.input[0], this.input.readUInt32BE(1), this.input.readUInt32BE(5)];
      const end = 9 + (kind === DATA ? value : 0);
      if (this.input.length < end) return;
      this.handle(kind, number, value, this.input.subarray(9, end));
      this.input = this.input.subarray(end);
    }
  }

  handle(kind, number, value, data) {
    if (kind === LISTEN) {
      this.listen(number);
    } else if (kind === UNLISTEN) {
      this.ports.delete(number);
      unlisten(number);
      this.send(UNLISTEN, number, number);
    } else if (kind === OPEN) {
      new Connection(this, number).connect(value, ["127.0.0.1", "::1"]);
    } else if (kind === CREDIT && number === 0) {
      this.slots += value;
      assignAll();
    } else {
      this.connections.get(number)?.handle(kind, value, data);
    }
  }

  listen(asked) {
    const serve = (port) => {
      this.ports.add(port);
      this.send(LISTEN, asked, port);
      assignAll();
    };
    if (listeners.has(asked)) return serve(asked);
    const server = net.createServer({ allowHalfOpen: true, pauseOnConnect: true }, (sock) => accept(sock, this.guarded));
    server.on("error", (error) => server.listening || this.send(LISTEN, asked, FAILED + os.constants.errno[error.code]));
    server.listen(asked, "127.0.0.1", 1024, () => {
      listeners.set(server.address().port, { server, served: now() });
      serve(server.address().port);
    });
  }

  close() {
    if (sessions.get(this.name) === this) sessions.delete(this.name);
    this.connections.forEach((connection) => connection.close(true));
    this.client?.destroy();
    this.client = null;
  }
}

class Connection {
  constructor(session, number) {
    Object.assign(this, { session, number, credit: MAX_DATA, delivered: 0, unread: [], unwritten: 0 });
    session.connections.set(number, this);
    this.early = [];
  }

  connect(port, [host, ...others]) {
    const sock = (this.sock = net.connect({ host, port, allowHalfOpen: true }));
    const failed = () => (others.length ? this.connect(port, others) : this.fail(REFUSED));
    sock.once("error", failed).once("connect", () => this.carry(sock.off("error", failed)));
  }

  carry(sock) {
    this.sock = sock.setNoDelay().on("error", () => this.fail());
    sock.on("data", (data) => this.pump(data)).on("end", () => this.pump(null)).resume();
    const early = this.early;
    this.early = null;
    early.forEach((frame) => this.handle(...frame));
  }

  // Sends what the credit allows. `data` is more from the socket, or null at its end.
  pump(data) {
    if (data !== undefined) this.unread.push(data);
    while (this.unread.length && !this.session.isFull() && (this.credit || !this.unread[0])) {
      const piece = this.unread.shift();
      const size = Math.min(piece?.length ?? 0, this.credit, MAX_DATA);
      if (size < piece?.length) this.unread.unshift(piece.subarray(size));
      this.credit -= size;
      this.sentEnd = !piece;
      this.session.send(piece ? DATA : END, this.number, size, piece?.subarray(0, size));
    }
    if (this.early) return;
    this.sock[this.unread.length ? "pause" : "resume"]();
    this.finish();
  }

  handle(kind, value, data) {
    if (this.early) return this.early.push([kind, value, data]);
    if (kind === DATA) {
      this.unwritten++;
      this.sock.write(data, () => this.wrote(data.length));
    }
    if (kind === CREDIT) this.credit += value;
    if (kind === RESET) this.gotReset = true;
    if (kind === END) {
      this.gotEnd = true;
      this.sock.end();
    }
    this.pump();
  }

  wrote(count) {
    this.unwritten--;
    this.delivered += count;
    if (this.delivered >= (this.session.streams ? 128 << 10 : 1 << 20)) {
      this.session.send(CREDIT, this.number, this.delivered);
      this.delivered = 0;
    }
    // A failed write calls back before it reports its error.
    if (this.gotReset || this.sentEnd) setImmediate(() => this.finish());
  }

  finish() {
    if (!this.unwritten && (this.gotReset || (this.sentEnd && this.gotEnd))) this.close(!this.gotEnd);
  }

  fail(reason = 0) {
    if (this.session.connections.get(this.number) === this) this.session.send(RESET, this.number, reason);
    this.close(true);
  }

  close(abortive) {
    if (!this.session.connections.delete(this.number)) return;
    if (abortive && !this.gotEnd) abort(this.sock);
    else this.sock.destroy();
  }
}

function unlisten(port) {
  listeners.get(port)?.server.close();
  listeners.delete(port);
}

// Node cannot stop accepting, so its queue is as long as the others' and the kernel's together.
function accept(sock, guarded) {
  const port = sock.on("error", () => {}).localPort;
  if (waiting.length >= MAX_WAITING) return abort(sock);
  waiting.push({ sock, port, guarded, began: now() });
  assigning = assigning ?? setTimeout(assignAll, 1);
}

function assign(accepted) {
  const { sock, port, began } = accepted;
  const all = serving(port);
  if (accepted.guarded && ![0, process.getuid()].includes(findPeer(sock)[0])) {
    all.forEach((session) => session.isFull() || session.send(RESET, 0, port));
    return abort(sock);
  }
  accepted.guarded = false;
  if (all.length > 1) accepted.owner = accepted.owner ?? findOwner(findPeer(sock)[1]);
  const owners = all.filter((session) => session.name === accepted.owner && (session.client || now() - session.seen < GRACE_SECONDS));
  const ready = (owners.length ? owners : all).filter((session) => session.client && session.slots);
  const [session] = ready.sort((a, b) => b.rank - a.rank || b.seen - a.seen);
  if (session) {
    session.slots--;
    session.lastId = (session.lastId % 0xfffffffe) + 2;
    session.send(OPEN, session.lastId, port);
    new Connection(session, session.lastId).carry(sock);
    return true;
  }
  return now() - began > (all.length ? EXPIRY_SECONDS : GRACE_SECONDS) && abort(sock);
}

function assignAll() {
  waiting = waiting.filter((accepted) => !assign(accepted));
  [tables, assigning] = [[], null];
}

function begin(client, request) {
  const cut = request.indexOf("\n");
  const [mode, name, ...numbers] = request.toString("latin1", 0, cut).split(" ");
  const [epoch, rank, guarded, offset, size, acknowledged, room, wait] = numbers.map(Number);
  const [body, streams] = [request.subarray(cut + 1), mode === "stream"];
  if (sessions.get(name)?.epoch < epoch + (mode === "leave")) sessions.get(name).close();
  if (!sessions.has(name) && (streams || mode === "first")) sessions.set(name, new Session(name, epoch, rank, guarded, streams));
  const session = sessions.get(name);
  if (!session || session.epoch !== epoch || offset > session.received) return client.end("gone\n");
  if (!streams && size !== body.length) return client.end("damaged\n");
  session.seen = now();
  if (streams) {
    session.client = client.on("data", (data) => session.receive(data)).on("drain", () => session.pump());
    client.on("end", () => session.close()).on("close", () => session.close()).write("ok\n");
  }
  session.acknowledge(acknowledged);
  session.receive(body.subarray(session.received - offset));
  if (streams) return assignAll();
  // A listener is ready, and its answer is there, only after a turn of the event loop.
  if (!wait) return setImmediate(() => session.reply(client, room));
  session.answer(0);
  Object.assign(session, { client, room, due: setTimeout(() => session.answer(), wait * 1000) });
  assignAll();
  session.gather();
}

function serveClient(client) {
  let request = Buffer.alloc(0);
  const start = () => begin(client.off("data", collect).off("end", start), request);
  function collect(data) {
    request = Buffer.concat([request, data]);
    if (/^stream.*\n/.test(request.toString("latin1", 0, 256))) start();
  }
  client.on("error", () => {}).on("data", collect).on("end", start);
}

function serve() {
  attempt(() => fs.unlinkSync("socket"));
  const server = net.createServer({ allowHalfOpen: true }, serveClient).listen("socket");
  const inode = fs.statSync("socket").ino;
  let busy = now() + GRACE_SECONDS;
  server.on("connection", () => (busy = now()));
  setInterval(() => {
    listeners.forEach((listener, port) => {
      if (serving(port).length) listener.served = now();
      if (now() - listener.served > EXPIRY_SECONDS) unlisten(port);
    });
    assignAll();
    sessions.forEach((session) => session.client || now() - session.seen <= EXPIRY_SECONDS || session.close());
    if (sessions.size || listeners.size) busy = now();
    if (now() - busy > 1 || attempt(() => fs.statSync("socket").ino) !== inode) process.exit();
  }, 1000);
}

function join(header, tries) {
  const sock = net.connect({ path: "socket", allowHalfOpen: true });
  const failed = () => {
    if (!["stream", "first"].includes(header[0]) || tries > 1000) return console.log("gone");
    const options = { detached: true, stdio: "ignore" };
    if (tries === 0) require("child_process").spawn(process.execPath, [__filename], options).unref();
    setTimeout(join, 20, header, tries + 1);
  };
  sock.once("error", failed).once("connect", () => {
    sock.off("error", failed).write(`${header.join(" ")}\n`);
    process.stdin.pipe(sock).pipe(process.stdout);
    sock.on("end", () => process.stdout.write("", () => process.exit()));
  });
}

if (process.argv.length > 2) join(process.argv.slice(2), 0);
else serve();
