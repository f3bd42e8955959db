// Makes a sandbox with a provider's own client, and prints its id: node make.mjs e2b|daytona
const makers = {
  async e2b() {
    const { Sandbox } = await import('e2b')
    return (await Sandbox.create({ timeoutMs: 3600000 })).sandboxId
  },
  async daytona() {
    const { Daytona } = await import('@daytona/sdk')
    const daytona = new Daytona({ apiUrl: process.env.DAYTONA_API_URL, useDeprecatedPolling: true })
    return (await daytona.create({ ttlMinutes: 60 })).id
  },
}

console.log(await makers[process.argv[2]]())
