import assert from 'node:assert/strict'
import { existsSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import test from 'node:test'

import { getCustomToolDefinition } from 'consort-sdk'
import { z } from 'zod/v4'
import * as mini from 'zod/mini'
import { z as z3 } from 'zod/v3'

import { call, said, scripted, tool, world } from './world.mjs'

const PNG = 'iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=='

function forecast(inputs, inputSchema) {
  return getCustomToolDefinition({
    toolName: 'forecast',
    description: 'The weather.',
    inputSchema:
      inputSchema ??
      z.object({
        city: z
          .string()
          .describe('Its name')
          .refine((city) => city !== 'Atlantis', 'has sunk'),
        days: z.number().default(3),
      }),
    exampleInputs: [{ city: 'Lima' }],
    execute: (input) => [{ type: 'json', value: { degrees: 20 + inputs.push(input) } }],
  })
}
const forecaster = { id: 'forecaster', toolNames: ['forecast'] }

test('a Zod tool is described to the model, and gets its input with defaults', async (t) => {
  const w = await world(t, [call('forecast', { city: 'Oslo' }), 'Mild.'])
  const inputs = []
  assert.equal(said(await w.run({ agent: forecaster, customToolDefinitions: [forecast(inputs)] })), 'Mild.')
  assert.deepEqual(inputs, [{ city: 'Oslo', days: 3 }])
  const { description, schema } = w.requests[0].tools.forecast
  assert.match(description, /The weather\..*Lima/s)
  assert.deepEqual([schema.required, schema.properties.city], [['city'], { type: 'string', description: 'Its name' }])
  assert.deepEqual(w.requests[1].results, ['{"degrees":21}'])
})

test('input that breaks the schema or a refinement goes back to the model, and runs nothing', async (t) => {
  const w = await world(t, [call('forecast', { city: 7 }), call('forecast', { city: 'Atlantis' })])
  const inputs = []
  await w.run({ agent: forecaster, customToolDefinitions: [forecast(inputs)] })
  assert.deepEqual(inputs, [])
  assert.match(w.requests[1].results[0], /Invalid input.*city/)
  assert.match(w.requests[2].results[0], /Invalid input.*city: has sunk/)
})

test('Zod Mini and JSON Schema work in either form, and Zod 3 is refused by name', async (t) => {
  const w = await world(t, (request) => (request.step ? 'Done.' : call('forecast', { city: 'Oslo' })))
  const inputs = []
  const json = { type: 'object', properties: { city: { type: 'string' } }, required: ['city'] }
  for (const inputSchema of [mini.object({ city: mini.string() }), json]) {
    const handler = (input) => inputs.push(input)
    await w.run({ agent: forecaster, customToolDefinitions: [forecast(inputs, inputSchema)] })
    await w.run({ customToolDefinitions: [{ name: 'forecast', description: '', inputSchema, handler }] })
  }
  assert.deepEqual(inputs, Array(4).fill({ city: 'Oslo' }))
  for (const request of w.requests) assert.deepEqual(request.tools.forecast.schema.required, ['city'])
  await assert.rejects(w.run({ customToolDefinitions: [forecast([], z3.object({}))] }), /`forecast`.*zod\/v4/)
})

test('the lead gets a tool of the documented form unlisted, but not one of the other form', async (t) => {
  const w = await world(t)
  await w.run({ agent: 'base', customToolDefinitions: [tool('ping', () => 'pong'), forecast([])] })
  assert.deepEqual(['ping' in w.requests[0].tools, 'forecast' in w.requests[0].tools], [true, false])
})

test('whatever a handler returns or throws is a result', async (t) => {
  const cyclic = {}
  cyclic.self = cyclic
  const deep = Array.from({ length: 500 }).reduce((inner) => [inner], [])
  const cases = {
    text: [() => 'plain', /^plain$/],
    object: [async () => ({ a: [1] }), /^{"a":\[1\]}$/],
    list: [() => [], /^\[\]$/],
    nothing: [() => {}, /^null$/],
    cut: [() => 'a😀'.slice(0, 2) + ' \\ud83d', /^a\ufffd \\ud83d$/],
    throws: [() => assert.fail('the database is down'), /the database is down/],
    cyclic: [() => cyclic, /cannot be sent.*circular/],
    big: [() => 1n, /BigInt/],
    deep: [() => deep, /recursion limit/],
  }
  const w = await world(t, [{ calls: Object.keys(cases).map((name) => [name, {}]) }])
  await w.run({ customToolDefinitions: Object.entries(cases).map(([name, [handler]]) => tool(name, handler)) })
  Object.values(cases).forEach(([, expected], at) => assert.match(w.requests[1].results[at], expected))
  const failed = w.eventsOf('tool_result').filter((event) => event.isError)
  assert.deepEqual(
    failed.map((event) => event.toolName),
    ['throws', 'cyclic', 'big', 'deep'],
  )
})

test('pictures reach the model, from the prompt and from a tool', async (t) => {
  const w = await world(t, [call('camera')])
  await w.run({
    content: [
      { type: 'image', image: PNG, mediaType: 'image/png' },
      { type: 'image', image: `data:image/png;base64,${PNG}`, mediaType: 'image/png' },
      { type: 'text', text: 'See above.' },
    ],
    customToolDefinitions: [tool('camera', () => [{ type: 'media', data: PNG, mediaType: 'image/png' }])],
  })
  assert.deepEqual(
    w.requests.map((request) => request.images),
    [2, 3],
  )
  assert.ok(w.sent('See above.'))
})

test('megabytes of text cross the pipe whole, both ways', async (t) => {
  const w = await world(t)
  const text = 'é😀\u2028\n'.repeat(300_000)
  let back
  const agent = scripted(function* () {
    back = (yield { toolName: 'echo', input: {}, includeToolCall: false }).toolResult[0].value
  })
  await w.run({ agent, customToolDefinitions: [tool('echo', () => text)] })
  assert.ok(back === text)
})

test('calls run in order, unless they do not end the step', async (t) => {
  const w = await world(t, (request) =>
    request.step
      ? 'Done.'
      : {
          calls: [
            ['wait', {}],
            ['wait', {}],
          ],
        },
  )
  const log = []
  const inOrder = async () => log.push('begin') && (await new Promise(setImmediate), log.push('end'))
  await w.run({ customToolDefinitions: [tool('wait', inOrder)] })
  assert.deepEqual(log, ['begin', 'end', 'begin', 'end'])

  const waiting = []
  const meet = () => new Promise((resolve) => waiting.push(resolve) === 2 && waiting.forEach((go) => go('met')))
  await w.run({ customToolDefinitions: [{ ...tool('wait', meet), endsAgentStep: false }] })
  assert.deepEqual(w.requests.at(-1).results, ['met', 'met'])
})

test('concurrent runs of one client keep their own tools', async (t) => {
  const w = await world(t, (request) => request.results[0] ?? call('mine'))
  const names = Array.from({ length: 20 }, (_, n) => `run ${n}`)
  const states = await Promise.all(names.map((name) => w.run({ customToolDefinitions: [tool('mine', () => name)] })))
  assert.deepEqual(states.map(said), names)
})

test("concurrent runs lose none of each other's edits to one file", async (t) => {
  const lines = Array.from({ length: 20 }, (_, n) => `line ${n};`)
  const w = await world(t, [], { 'a.txt': lines.join('\n') })
  const waiting = []
  const agent = scripted(async function* ({ prompt }) {
    await new Promise((resolve) => waiting.push(resolve) === lines.length && waiting.forEach((go) => go()))
    yield { toolName: 'str_replace', input: { path: 'a.txt', replacements: [{ old: prompt, new: 'done' }] } }
  })
  await Promise.all(lines.map((prompt) => w.run({ agent, prompt })))
  assert.equal(readFileSync(join(w.cwd, 'a.txt'), 'utf8'), lines.map(() => 'done').join('\n'))
})

test('a malformed tool is refused by name', async (t) => {
  const w = await world(t)
  const refused = (tools, pattern) => assert.rejects(w.run({ customToolDefinitions: tools }), pattern)
  await refused([tool('two words', () => 1)], /`two words`/)
  await refused([tool('twin', () => 1), tool('twin', () => 2)], /Two custom tools are named `twin`/)
  await refused([tool('idle')], /`idle` needs a function/)
  await refused([{ ...tool('odd', () => 1), inputSchema: { type: 'string' } }], /`odd`.*object/)
  await refused([null], /`toolName` or a `name`/)
  assert.deepEqual(w.requests, [])
})

test('overrides do the work of built-in tools', async (t) => {
  const w = await world(t, [
    call('read_files', { paths: ['virtual.txt', 'absent.txt'] }),
    call('write_file', { path: 'new.txt', content: 'text' }),
    call('run_terminal_command', { command: 'touch made' }),
  ])
  const inputs = []
  const note = (value) => async (input) => inputs.push(input) && [{ type: 'json', value }]
  await w.run({
    permissions: 'full',
    overrideTools: {
      read_files: async (input) => inputs.push(input) && { 'virtual.txt': 'from memory', 'absent.txt': null },
      write_file: note({ message: 'kept' }),
      run_terminal_command: note({ stdout: 'pretended' }),
    },
  })
  assert.deepEqual(inputs, [
    { filePaths: ['virtual.txt', 'absent.txt'] },
    { path: 'new.txt', content: 'text' },
    { command: 'touch made' },
  ])
  assert.deepEqual(w.eventsOf('tool_result')[0].output[0].value, [
    { path: 'virtual.txt', content: 'from memory' },
    { path: 'absent.txt', content: '[FILE_DOES_NOT_EXIST]' },
  ])
  assert.ok(w.sent('pretended'))
  assert.ok(!existsSync(join(w.cwd, 'new.txt')) && !existsSync(join(w.cwd, 'made')))
  await assert.rejects(w.run({ overrideTools: { web_search: note({}) } }), /`web_search` cannot be overridden/)
})

test('an override of ask_user answers its questions', async (t) => {
  const w = await world(t, [call('ask_user', { questions: [{ question: 'Which?', options: ['red', 'teal'] }] })])
  const ask_user = ({ questions }) => [
    { type: 'json', value: { answers: [{ questionIndex: 0, selectedOption: questions[0].options[1].label }] } },
  ]
  await w.run({ overrideTools: { ask_user } })
  assert.match(w.requests[1].results[0], /teal/)
})

test('Zod alone decides what fits a Zod schema', async (t) => {
  const w = await world(t, [call('forecast', { city: ' OSLO ', days: '5' })])
  const inputs = []
  const city = z.string().trim().max(4).regex(/^oslo$/i)
  const customToolDefinitions = [forecast(inputs, z.object({ city, days: z.coerce.number() }))]
  await w.run({ agent: forecaster, customToolDefinitions })
  assert.deepEqual(inputs, [{ city: 'OSLO', days: 5 }])
})

test('data that has a `type` stays data, and whatever is thrown is put into words', async (t) => {
  const listings = [[{ type: 'json', name: 'a.json' }], [{ type: 'media', url: 'b.png' }]]
  const thrown = [{ code: 5, message: 'No such order' }, Object.assign(Object.create(null), { code: 6 })]
  const tools = [
    ...listings.map((listing, n) => tool(`list${n}`, () => listing)),
    ...thrown.map((value, n) => tool(`fail${n}`, () => Promise.reject(value))),
  ]
  const w = await world(t, [{ calls: tools.map(({ name }) => [name, {}]) }])
  await w.run({ customToolDefinitions: tools })
  const { results } = w.requests[1]
  assert.deepEqual(
    results.slice(0, 2).map((text) => JSON.parse(text)),
    listings,
  )
  assert.match(results.slice(2).join('\n'), /No such order.*code: 6/s)
})
