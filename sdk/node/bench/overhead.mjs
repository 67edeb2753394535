// What the SDK costs, against a model on loopback that answers at once. CONSORT_BIN names the binary.
// A custom tool call adds the gap between two requests, less that of a built-in tool that does no I/O.
// Usage: npm run bench [-- RUNS [CALLS]]

import assert from 'node:assert/strict'
import { once } from 'node:events'
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs'
import { createServer } from 'node:http'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { text } from 'node:stream/consumers'

import { ConsortClient } from 'consort-sdk'

const [RUNS = 30, CALLS = 200] = process.argv.slice(2).map(Number)
const FILES = 100
const TARGETS = { firstRequest: 30, toolCall: 1 }

/** The replies still to give: a tool's name, or nothing for the closing text. */
let script = []
/** When each request had arrived whole, and when its reply had been written. */
let exchanges = []

const server = createServer(async (request, response) => {
  await text(request)
  if (request.method !== 'POST') return response.writeHead(404).end()
  const arrived = performance.now()
  const name = script.shift()
  const input = JSON.stringify({ todos: [{ task: `Task ${exchanges.length}`, completed: false }] })
  const call = { index: 0, id: `call_${exchanges.length}`, type: 'function', function: { name, arguments: input } }
  const choice = name
    ? { index: 0, delta: { tool_calls: [call] }, finish_reason: 'tool_calls' }
    : { index: 0, delta: { content: 'Done.' }, finish_reason: 'stop' }
  response.writeHead(200, { 'content-type': 'text/event-stream' })
  response.end(`data: ${JSON.stringify({ choices: [choice] })}\n\ndata: [DONE]\n\n`)
  exchanges.push({ name, arrived, answered: performance.now() })
})
await once(server.listen(0, '127.0.0.1'), 'listening')

const top = mkdtempSync(join(tmpdir(), 'consort-bench-'))
const cwd = join(top, 'project')
mkdirSync(cwd)
for (let n = 0; n < FILES; n++) writeFileSync(join(cwd, `module${n}.js`), `export const value${n} = ${n}\n`)

let calls = 0
const options = {
  cwd,
  model: 'openai-compatible/bench',
  env: {
    HOME: top,
    CONSORT_HOME: join(top, 'consort'),
    CONSORT_BASE_URL: `http://127.0.0.1:${server.address().port}/v1`,
    CONSORT_API_KEY: 'dummy',
  },
  customToolDefinitions: [{ name: 'count', description: 'Counts.', inputSchema: {}, handler: () => ++calls }],
}

async function untilFirstRequest(client) {
  exchanges = []
  const start = performance.now()
  assert.equal((await client.run({ prompt: 'Go.' })).status, 'completed')
  return exchanges[0].arrived - start
}

async function cold() {
  const client = new ConsortClient(options)
  return untilFirstRequest(client).finally(() => client.close())
}

async function repeated(measure) {
  await measure()
  const times = []
  while (times.length < RUNS) times.push(await measure())
  return times
}

/** The custom tool takes turns with a built-in one that does no I/O, so both meet the same histories and load. */
async function gapsBetweenSteps(client) {
  script = Array.from({ length: CALLS }, () => ['count', 'write_todos']).flat()
  exchanges = []
  const agent = { id: 'bench', toolNames: ['count', 'write_todos'] }
  let failures = 0
  const handleEvent = (event) => (failures += event.isError ? 1 : 0)
  const { status } = await client.run({ agent, prompt: 'Go.', maxAgentSteps: 2 * CALLS + 1, handleEvent })
  assert.deepEqual([status, calls, failures], ['completed', CALLS, 0])
  const gaps = (tool) =>
    exchanges.flatMap((it, at) => (it.name === tool ? exchanges[at + 1].arrived - it.answered : []))
  return [gaps('count'), gaps('write_todos')]
}

async function yields(client) {
  const times = []
  function* handleSteps() {
    while (times.length < CALLS) {
      const start = performance.now()
      yield { toolName: 'think_deeply', input: { thought: 'Hm.' } }
      times.push(performance.now() - start)
    }
  }
  assert.equal((await client.run({ agent: { id: 'bench', handleSteps } })).status, 'completed')
  return times
}

const percentile = (times, share) => times.toSorted((a, b) => a - b)[Math.ceil(times.length * share) - 1]

function report(what, times, target) {
  const [median, slow] = [percentile(times, 0.5), percentile(times, 0.9)]
  const verdict = target ? `  target ${target} ms: ${median <= target ? 'met' : 'MISSED'}` : ''
  console.log(
    `${what.padEnd(44)} median ${median.toFixed(2).padStart(6)} ms  p90 ${slow.toFixed(2).padStart(6)} ms${verdict}`,
  )
}

const client = new ConsortClient(options)
try {
  report('run to first request, new process', await repeated(cold), TARGETS.firstRequest)
  report('run to first request, running process', await repeated(() => untilFirstRequest(client)), TARGETS.firstRequest)
  const [custom, builtIn] = await gapsBetweenSteps(client)
  report('gap between steps, custom tool', custom)
  report('gap between steps, built-in tool', builtIn)
  report(
    'added to a custom tool call',
    custom.map((gap, at) => gap - builtIn[at]),
    TARGETS.toolCall,
  )
  report('a yield of handleSteps, with its tool call', await yields(client))
} finally {
  await client.close()
  server.close()
  rmSync(top, { recursive: true })
}
