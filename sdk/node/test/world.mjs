// A project, an empty home and the strict provider, scripted from here. `cargo test` serves the provider.

import assert from 'node:assert/strict'
import { mkdirSync, mkdtempSync, readdirSync, readFileSync, realpathSync, rmSync, writeFileSync } from 'node:fs'
import { connect } from 'node:net'
import { tmpdir } from 'node:os'
import { dirname, join } from 'node:path'
import { createInterface } from 'node:readline'
import { setTimeout } from 'node:timers/promises'

import { ConsortClient } from 'consort-sdk'

/** Only a test that has already failed waits this long. */
const PATIENCE_MS = 60_000

/** `script` is a function of the request, or replies in order, after which the model says "Done.". */
export async function world(t, script = [], files = {}) {
  const port = process.env.CONSORT_TEST_SWITCHBOARD
  assert.ok(port, 'Run these tests with `npm test` or `cargo test`.')
  const socket = connect(Number(port), '127.0.0.1').setNoDelay()
  const lines = createInterface(socket)[Symbol.asyncIterator]()
  const flavors = JSON.parse((await lines.next()).value)
  const requests = []
  const answer = async (request) => {
    requests.push(request)
    const reply = (await (Array.isArray(script) ? script[request.index] : script(request))) ?? 'Done.'
    socket.write(
      JSON.stringify({ index: request.index, ...(typeof reply === 'string' ? { text: reply } : reply) }) + '\n',
    )
  }
  void (async () => {
    for await (const line of lines) void answer(JSON.parse(line))
  })()

  const top = realpathSync(mkdtempSync(join(tmpdir(), 'consort-node-')))
  const [cwd, home] = [join(top, 'project'), join(top, 'home')]
  writeFiles(cwd, files)
  mkdirSync(home)
  // Every provider points at the scripted one, and none has a key.
  const variables = Object.values(flavors).flatMap((flavor) => Object.entries(flavor.env))
  const keyless = { ...Object.fromEntries(variables.filter(([name]) => !name.endsWith('_KEY'))), HOME: home }
  const env = { ...keyless, ...flavors.Anthropic.env }
  const clients = []
  const client = (options) => clients[clients.push(new ConsortClient({ cwd, env, ...options })) - 1]
  t.after(async () => {
    await Promise.all(clients.map((client) => client.close()))
    socket.end()
    rmSync(top, { recursive: true, force: true, maxRetries: 5 })
  })

  const events = []
  const shared = client({ handleEvent: (event) => events.push(event) })
  return {
    top,
    cwd,
    home,
    env,
    keyless,
    flavors,
    requests,
    events,
    client,
    run: (options) => shared.run({ prompt: 'Go.', ...options }),
    eventsOf: (type) => events.filter((event) => event.type === type),
    sent: (text) => requests.some((request) => holds(request, text)),
  }
}

export function writeFiles(folder, files) {
  mkdirSync(folder, { recursive: true })
  for (const [path, text] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, path)), { recursive: true })
    writeFileSync(join(folder, path), text)
  }
}

export const call = (name, input = {}) => ({ calls: [[name, input]] })
export const holds = (request, text) => JSON.stringify(request.body).includes(text)
export const said = ({ output }) => output.value?.at(-1).content.find((part) => part.type === 'text').text ?? output
export const throughJson = (value) => JSON.parse(JSON.stringify(value))

/** A tool in the form that the leads get without listing it. */
export const tool = (name, handler) => ({ name, description: `The ${name} tool.`, inputSchema: {}, handler })

/** A structured agent whose output is what its generator returns. */
export function scripted(steps, fields = {}) {
  return {
    id: 'scripted',
    outputMode: 'structured_output',
    ...fields,
    async *handleSteps(context) {
      yield { toolName: 'set_output', input: { result: yield* steps(context) } }
    },
  }
}

export async function eventually(what, condition) {
  for (const deadline = Date.now() + PATIENCE_MS; !condition(); await setTimeout(10)) {
    assert.ok(Date.now() < deadline, `never happened: ${what}`)
  }
}

/** Live processes, less those that only wait to be reaped. */
export function processes() {
  return readdirSync('/proc').flatMap((pid) => {
    try {
      const [state, parent] = readFileSync(`/proc/${pid}/stat`, 'utf8').split(') ').at(-1).split(' ')
      const args = readFileSync(`/proc/${pid}/cmdline`, 'utf8').split('\0').slice(0, -1)
      return state === 'Z' ? [] : [{ pid: Number(pid), parent: Number(parent), args }]
    } catch {
      return []
    }
  })
}

export const serversOf = (parent) => processes().filter((it) => it.parent === parent && it.args[1] === 'acp')
export const isAlive = (pid) => processes().some((it) => it.pid === pid)
