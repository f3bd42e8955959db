// back-ends.mjs POOL: checks the back ends of contrib/agents/, which the test has put beside it.
import assert from "node:assert/strict";

import { BaseEnvironment } from "@google/adk";
import { isSandboxBackend } from "deepagents";

import { DifferentlyEnvironment } from "./adk-environment.mjs";
import { DifferentlySandbox } from "./deepagents-sandbox.mjs";

const pool = process.argv[2];
const bytes = Buffer.from(Array.from({ length: 100_000 }, (_, i) => i % 256));
const oddName = "-new $(x)/'é' file";

const environment = new DifferentlyEnvironment(pool, ["--env", "GIVEN=at create"]);
assert(environment instanceof BaseEnvironment);
await assert.rejects(environment.execute("true"), /initialize/);
await Promise.all([environment.initialize(), environment.initialize()]);
assert.deepEqual(await environment.execute("pwd; cat; echo $GIVEN >&2; exit 124"), {
  exitCode: 124, stdout: `${environment.workingDir}\n`, stderr: "at create\n", timedOut: false });
assert.equal((await environment.execute("sleep 600", 0.5)).timedOut, true);
await environment.writeFile(oddName, bytes);
assert.deepEqual(await environment.readFile(`${environment.workingDir}/${oddName}`), bytes);
await assert.rejects(environment.readFile("none"), { code: "ENOENT" });
await environment.close();
await environment.close();
assert.equal(environment.isInitialized, false);

const backend = await DifferentlySandbox.create(`${pool}/kept`);
assert(isSandboxBackend(backend));
assert.deepEqual(await backend.execute("echo 1; echo 2 >&2; echo 3; exit 4"),
                 { output: "1\n2\n3\n", exitCode: 4, truncated: false });
assert.deepEqual(await backend.uploadFiles([[oddName, bytes], [".", bytes]]),
                 [{ path: oddName, error: null }, { path: ".", error: "is_directory" }]);
assert.deepEqual(await backend.downloadFiles([oddName, "none"]), [
  { path: oddName, content: bytes, error: null },
  { path: "none", content: null, error: "file_not_found" }]);
// deepagents builds these on the three above.
await backend.write("src/a.txt", "one\n");
await backend.edit("src/a.txt", "one", "two", false);
assert.deepEqual((await backend.grep("two", "src")).matches,
                 [{ path: "src/a.txt", line: 1, text: "two" }]);
await backend.close();

await assert.rejects(DifferentlySandbox.create("no-such-pool"), /no-such-pool/);
