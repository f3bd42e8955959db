// An environment for ADK for JavaScript, whose commands and files are in a sandbox.
import { BaseEnvironment } from "@google/adk";

import { Sandbox } from "./differently.mjs";

export class DifferentlyEnvironment extends BaseEnvironment {
  #sandbox;
  #workingDir;
  #opening;

  /** The arguments are those of Sandbox. */
  constructor(target, createArgs) {
    super();
    this.#sandbox = new Sandbox(target, createArgs);
  }

  initialize() {
    return (this.#opening ??= this.#open().catch((error) => {
      this.#opening = undefined;
      throw error;
    }));
  }

  async #open() {
    await this.#sandbox.open();
    this.#workingDir = (await this.#sandbox.run(["pwd"])).stdout.toString().slice(0, -1);
    this.initialized = true;
  }

  async close() {
    await this.#opening?.catch(() => {});
    if (!this.initialized) return;
    this.initialized = false;
    this.#opening = undefined;
    await this.#sandbox.close();
  }

  get workingDir() {
    this.assertInitialized();
    return this.#workingDir;
  }

  async execute(command, timeoutSeconds) {
    this.assertInitialized();
    const { exitCode, stdout, stderr, timedOut } = await this.#sandbox.shell(command, timeoutSeconds);
    return { exitCode, stdout: stdout.toString(), stderr: stderr.toString(), timedOut };
  }

  async readFile(filePath) {
    this.assertInitialized();
    return this.#sandbox.readFile(filePath);
  }

  async writeFile(filePath, content) {
    this.assertInitialized();
    await this.#sandbox.writeFile(filePath, content);
  }
}
