// Drives `consort acp` with the protocol's own client library. The arguments are the command to run, and
// crates/cli/tests/it/acp/official.rs scripts the model.
import assert from 'node:assert/strict'
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { readFile, writeFile } from 'node:fs/promises'
import { createRequire } from 'node:module'
import { Readable, Writable } from 'node:stream'

import * as acp from '@agentclientprotocol/sdk'
import Ajv from 'ajv/dist/2020.js'

const schema = createRequire(import.meta.url)('@agentclientprotocol/sdk/schema/v1/schema.json')
const ajv = new Ajv({ strict: false, validateFormats: false }).addSchema(schema, 'acp')
const [command, ...args] = process.argv.slice(2)
const cwd = process.cwd()
let conforming = 0

/** The library forgives many faults by dropping the field, so the raw messages are checked too. */
function check(method, isResponse, body) {
  const [name] = Object.entries(schema.$defs).find(
    ([name, type]) => type['x-method'] === method && name.endsWith('Response') === isResponse,
  )
  assert(ajv.validate(`acp#/$defs/${name}`, body), `${JSON.stringify(body)} is no ${name}: ${ajv.errorsText()}`)
  conforming += 1
}

/** Runs `work` against a fresh server, which must then exit when its input ends. */
async function withEditor(onPermission, work) {
  const server = spawn(command, args, { stdio: ['pipe', 'pipe', 'inherit'] })
  const wire = acp.ndJsonStream(Writable.toWeb(server.stdin), Readable.toWeb(server.stdout))
  const [methods, received, updates] = [new Map(), [], []]
  const tap = (look) => new TransformStream({ transform: (message, next) => (look(message), next.enqueue(message)) })
  const sent = tap(({ id, method }) => method && methods.set(id, method))
  sent.readable.pipeTo(wire.writable).catch(() => {})
  const readable = wire.readable.pipeThrough(tap((message) => received.push(message)))
  const { session, fs, elicitation } = acp.methods.client

  const result = await acp
    .client({ name: 'test-editor' })
    .onNotification(session.update, ({ params }) => void updates.push(params.update))
    .onRequest(session.requestPermission, onPermission)
    .onRequest(elicitation.create, () => ({ action: 'accept', content: { choice0: 'beta' } }))
    .onRequest(fs.readTextFile, async ({ params }) => ({ content: await readFile(params.path, 'utf8') }))
    .onRequest(fs.writeTextFile, async ({ params }) => (await writeFile(params.path, params.content), {}))
    .connectWith({ readable, writable: sent.writable }, async (agent) => {
      const clientCapabilities = {
        fs: { readTextFile: true, writeTextFile: true },
        elicitation: { form: {} },
        auth: { terminal: true },
      }
      await agent.request(acp.methods.agent.initialize, { protocolVersion: acp.PROTOCOL_VERSION, clientCapabilities })
      return work(agent, (kind) => updates.filter((update) => update.sessionUpdate === kind))
    })

  server.stdin.end()
  assert.equal(server.exitCode ?? (await once(server, 'exit'))[0], 0)
  for (const { id, method, params, result } of received) check(method ?? methods.get(id), !method, params ?? result)
  return result
}

const { session } = acp.methods.agent
const textOf = (chunks) => chunks.map((chunk) => chunk.content.text).join('')
const diffsOf = (rows) => rows.flatMap((row) => row.content ?? []).filter((item) => item.type === 'diff')
const edit = { type: 'diff', path: `${cwd}/a.txt`, oldText: 'alpha\n', newText: 'beta\n' }
const ask = async (agent, sessionId, text) =>
  (await agent.request(session.prompt, { sessionId, prompt: [{ type: 'text', text }] })).stopReason

const asked = []
async function allowEditsAndCancelAtCommands({ params, agent }) {
  asked.push(params.toolCall.title)
  if (params.toolCall.kind === 'edit') {
    const { optionId } = params.options.find((option) => option.kind === 'allow_once')
    return { outcome: { outcome: 'selected', optionId } }
  }
  await agent.notify(session.cancel, { sessionId: params.sessionId })
  return { outcome: { outcome: 'cancelled' } }
}

const sessionId = await withEditor(allowEditsAndCancelAtCommands, async (agent, updates) => {
  const { sessionId, modes } = await agent.request(session.new, { cwd, mcpServers: [] })
  assert.equal(modes.currentModeId, 'default')

  assert.equal(await ask(agent, sessionId, 'Edit.'), 'end_turn')
  assert.equal(textOf(updates('agent_message_chunk')), 'Edited.\n\n```\nNo command ran after the last edit.\n```')
  assert.equal(textOf(updates('agent_thought_chunk')), 'First a look.')
  assert.equal(updates('plan')[0].entries[0].content, 'Edit a.txt')
  assert.deepEqual(diffsOf(updates('tool_call_update')).at(-1), edit)

  assert.equal(await ask(agent, sessionId, 'Touch.'), 'cancelled')
  assert.deepEqual(asked, ['Edit a.txt', 'Run touch b.txt'])
  return sessionId
})

await withEditor(assert.fail, async (agent, updates) => {
  const { sessions } = await agent.request(session.list, { cwd })
  assert.deepEqual(
    sessions.map((listed) => listed.sessionId),
    [sessionId],
  )

  await agent.request(session.load, { sessionId, cwd, mcpServers: [] })
  assert.equal(textOf(updates('user_message_chunk')), 'Edit.Touch.')
  assert.deepEqual(
    updates('tool_call').map((row) => row.title),
    ['Read a.txt', 'Ask Which word?', 'worker-1: Count the words.', 'Edit a.txt', 'Run touch b.txt'],
  )
  assert.deepEqual(diffsOf(updates('tool_call_update')), [edit])

  await agent.request(session.setMode, { sessionId, modeId: 'fast' })
  await agent.request(session.setConfigOption, { sessionId, configId: 'permissions', value: 'read-only' })
  assert.equal(await ask(agent, sessionId, 'Are you there?'), 'end_turn')
  assert.match(textOf(updates('agent_message_chunk')), /^Edited\..*Still here\.$/s)
  await agent.request(session.close, { sessionId })
})

console.log(`${conforming} messages conform to the schema.`)
