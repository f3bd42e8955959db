// Drives a server with an official client: node mcp-client.mjs CLIENT COMMAND [ARGUMENT...]
// Prints the tools, then the result of each call that stdin holds, a JSON line each.
import { createInterface } from "node:readline";

const clients = {
  sdk1: ["@modelcontextprotocol/sdk/client/index.js", "@modelcontextprotocol/sdk/client/stdio.js"],
  sdk2: ["@modelcontextprotocol/client", "@modelcontextprotocol/client/stdio"],
};
const modes = { auto: "auto", stateless: { pin: "2026-07-28" } };

const [kind, command, ...args] = process.argv.slice(2);
const [sdk, mode] = kind.split("-");
const [{ Client }, { StdioClientTransport }] = await Promise.all(
  clients[sdk].map((name) => import(name)),
);

const options = mode ? { versionNegotiation: { mode: modes[mode] } } : {};
const client = new Client({ name: "test", version: "1" }, options);
client.onerror = (error) => {
  console.error(error);
  process.exitCode = 1;
};
await client.connect(new StdioClientTransport({ command, args, env: process.env }));
console.log(JSON.stringify(await client.listTools()));
for await (const line of createInterface({ input: process.stdin })) {
  console.log(JSON.stringify(await client.callTool(JSON.parse(line))));
}
await client.close();
