// Drives E2B's own client: node e2b.mjs NAME FOLDER
// It copies FOLDER/ours.bin to FOLDER/theirs.bin in the sandbox that a mount calls NAME, reversed,
// and prints what it saw on the way.
import { Sandbox } from 'e2b'

const [name, folder] = process.argv.slice(2)
const listed = await Sandbox.list({ query: { metadata: { 'dly.name': name } } }).nextItems()
const box = await Sandbox.connect(listed[0].sandboxId)

const ours = await box.files.read(`${folder}/ours.bin`, { format: 'bytes' })
await box.files.write(`${folder}/theirs.bin`, new Blob([ours.reverse()]))
const failed = await box.commands.run('echo "$A"; echo err >&2; exit 3', { envs: { A: 'out' } })
  .catch((error) => error)
const missing = await box.files.read(`${folder}/missing`).catch((error) => error.name)

const own = await Sandbox.create({ timeoutMs: 600000, metadata: { k: 'a b/c' } })
const found = await Sandbox.list({ query: { metadata: { k: 'a b/c' } } }).nextItems()
await own.setTimeout(60000)
const snapshot = await own.createSnapshot({ name: 'theirs' })
await own.pause()
const { state } = await own.getInfo()
await own.connect()

console.log(JSON.stringify({
  command: [failed.stdout, failed.stderr, failed.exitCode],
  missing,
  found: found.map((each) => each.sandboxId === own.sandboxId),
  state,
  snapshotDeleted: await Sandbox.deleteSnapshot(snapshot.snapshotId),
  killed: [await own.kill(), await own.kill()],
}))
