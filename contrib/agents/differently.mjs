// A sandbox, driven through the `differently` command. The back ends beside this file use it.
import { execFile } from "node:child_process";
import { randomUUID } from "node:crypto";

const THROW_AWAY_TTL = "12h"; // in case this program dies before close()

// Each gets the path as $1, and exits with a code of FILE_ERRORS where one fits.
const READ = `[ -e "$1" ] || exit 3; [ ! -d "$1" ] || exit 4; [ -r "$1" ] || exit 5
[ -f "$1" ] || exit 6; cat <"$1"`;
const WRITE = `[ ! -d "$1" ] || exit 4; [ ! -e "$1" ] || [ -w "$1" ] || exit 5
[ ! -e "$1" ] || [ -f "$1" ] || exit 6; mkdir -p -- "$(dirname -- "$1")" && cat >"$1"`;
const FILE_ERRORS = { 3: "ENOENT", 4: "EISDIR", 5: "EACCES", 6: "EINVAL" };

function differently(args, input) {
  return new Promise((resolve) => {
    const child = execFile("differently", args, { maxBuffer: Infinity }, (error, stdout, stderr) =>
      resolve({ failure: error && new Error(stderr.trim() || error.message), stdout }));
    child.stdin.on("error", () => {}); // the command need not read its input
    child.stdin.end(input);
  });
}

async function must(...args) {
  const { failure } = await differently(args);
  if (failure) throw failure;
}

function decode(result, stream) {
  const base64 = result[`${stream}_base64`];
  return base64 ? Buffer.from(base64, "base64") : Buffer.from(result[stream] ?? "");
}

export class Sandbox {
  #createArgs;
  #isThrowAway;

  /**
   * @param target "POOL" for a new sandbox that close() deletes, or "POOL/NAME" for one that stays
   * @param createArgs more options for `differently create`, such as ["--push", "."]
   */
  constructor(target, createArgs = []) {
    this.#isThrowAway = !target.includes("/");
    this.name = this.#isThrowAway ? `${target}/agent-${randomUUID().slice(0, 13)}` : target;
    this.#createArgs = [...(this.#isThrowAway ? ["--ttl", THROW_AWAY_TTL] : []), ...createArgs];
  }

  async open() {
    await must("create", this.name, "--if-missing", ...this.#createArgs);
  }

  async close() {
    if (this.#isThrowAway) await must("rm", this.name);
  }

  /** Throws only if the command could not run. `timeout` is in seconds. */
  async run(words, { timeout, input } = {}) {
    const limit = timeout === undefined ? [] : ["--timeout", String(timeout)];
    const { failure, stdout } = await differently(
      ["exec", "--sandbox", this.name, "--json", ...limit, "--", ...words], input);
    if (!stdout) throw failure;
    const result = JSON.parse(stdout);
    if (result.exit_code === undefined) throw new Error(result.message);
    return {
      exitCode: result.exit_code,
      timedOut: Boolean(result.timed_out),
      truncated: Boolean(result.truncated),
      stdout: decode(result, "stdout"),
      stderr: decode(result, "stderr"),
    };
  }

  /** Runs a command line in bash, or else sh. */
  shell(command, timeout) {
    return this.run(["eval", command], { timeout });
  }

  /** A file's own failure has a `code`, such as "ENOENT". The limit is 64 MiB. */
  readFile(path) {
    return this.#runOnFile(READ, path);
  }

  async writeFile(path, content) {
    await this.#runOnFile(WRITE, path, content);
  }

  async #runOnFile(script, path, input) {
    const result = await this.run(["sh", "-c", script, "sh", path], { input });
    if (result.exitCode === 0 && !result.truncated) return result.stdout;
    const cause = result.stderr.toString().trim();
    const code = result.truncated ? "EFBIG"
      : FILE_ERRORS[result.exitCode] ?? (cause.includes("Permission denied") ? "EACCES" : "EIO");
    throw Object.assign(new Error(`${code}: ${path} ${cause}`.trim()), { code });
  }
}
