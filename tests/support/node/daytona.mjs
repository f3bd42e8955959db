// Drives Daytona's own client: node daytona.mjs NAME FOLDER
// It copies FOLDER/ours.bin to FOLDER/theirs.bin in the sandbox that a mount calls NAME, reversed,
// and prints what it saw on the way.
import { Daytona } from '@daytona/sdk'

const [name, folder] = process.argv.slice(2)
const daytona = new Daytona({ apiUrl: process.env.DAYTONA_API_URL, useDeprecatedPolling: true })
const listed = []
for await (const each of daytona.list({ labels: { 'dly.name': name } })) listed.push(each)
const box = await daytona.get(listed[0].id)

const ours = await box.fs.downloadFile(`${folder}/ours.bin`)
await box.fs.uploadFile(ours.reverse(), `${folder}/theirs.bin`)
const failed = await box.process.executeCommand('echo "$A"; echo err >&2; exit 3', folder,
  { A: 'out' }, 30)
const missing = await box.fs.downloadFile(`${folder}/missing`).catch((error) => error.statusCode)

const own = await daytona.create({ labels: { k: 'a b/c' }, ttlMinutes: 10 })
const states = [own.state]
await own.stop()
states.push(own.state)
await own.start()
states.push(own.state)
await own.delete()

console.log(JSON.stringify({ command: [failed.result, failed.exitCode], missing, states }))
