// Listens on ADDRESS PORT. The first byte of a connection says what the client wants.
const crypto = require("node:crypto");
const http = require("node:http");
const net = require("node:net");

const web = http.createServer((request, response) => {
  request.socket.served = (request.socket.served ?? 0) + 1;
  response.end(`${request.url} ${request.socket.served}`);
});
web.keepAliveTimeout = 60000;

const services = {
  E: (socket) => socket.pipe(socket),
  // Answers only when the client has closed its side.
  H(socket) {
    const hash = crypto.createHash("sha1");
    socket.on("data", (data) => hash.update(data)).on("end", () => socket.end(hash.digest("hex")));
  },
  // Closes its own side first, and then keeps what the client sends.
  K: (socket) => socket.end("bye").pipe(require("node:fs").createWriteStream("kept")),
};

net.createServer({ allowHalfOpen: true }, (socket) => {
  socket.on("error", () => {}).once("readable", () => {
    const first = socket.read(1);
    if (first === null) return socket.end();
    if (services[first]) return services[first](socket);
    socket.unshift(first);
    web.emit("connection", socket);
  });
}).listen(Number(process.argv[3]), process.argv[2], () => console.log("listening"));
