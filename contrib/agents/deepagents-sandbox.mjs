// A back end for deepagents, whose commands and files are in a sandbox.
import { BaseSandbox } from "deepagents";

import { Sandbox } from "./differently.mjs";

const FILE_ERRORS = {
  ENOENT: "file_not_found",
  EACCES: "permission_denied",
  EISDIR: "is_directory",
  EINVAL: "invalid_path",
};

// deepagents has no word for other failures, such as a full disk or a sandbox that has gone.
function nameOrThrow(error) {
  if (error.code in FILE_ERRORS) return FILE_ERRORS[error.code];
  throw error;
}

export class DifferentlySandbox extends BaseSandbox {
  #sandbox;
  #timeout;

  /** `target` and `createArgs` are those of Sandbox. `timeout` limits each command, in seconds. */
  static async create(target, { createArgs, timeout = 120 } = {}) {
    const self = new DifferentlySandbox();
    self.#sandbox = new Sandbox(target, createArgs);
    self.#timeout = timeout;
    await self.#sandbox.open();
    return self;
  }

  get id() {
    return this.#sandbox.name;
  }

  close() {
    return this.#sandbox.close();
  }

  async execute(command) {
    const result = await this.#sandbox.shell(`exec 2>&1; ${command}`, this.#timeout);
    const note = result.timedOut ? `\nThe command timed out after ${this.#timeout} s.` : "";
    const output = `${result.stdout}${result.stderr}${note}`;
    return { output, exitCode: result.exitCode, truncated: result.truncated };
  }

  async uploadFiles(files) {
    const responses = [];
    for (const [path, content] of files) {
      const error = await this.#sandbox.writeFile(path, content).then(() => null, nameOrThrow);
      responses.push({ path, error });
    }
    return responses;
  }

  async downloadFiles(paths) {
    const responses = [];
    for (const path of paths) {
      responses.push(await this.#sandbox.readFile(path).then(
        (content) => ({ path, content, error: null }),
        (error) => ({ path, content: null, error: nameOrThrow(error) })));
    }
    return responses;
  }
}
