import assert from 'node:assert/strict'
import { promises as fs } from 'node:fs'
import test from 'node:test'

import { generateInitialRunState, withAdditionalMessage, withMessageHistory } from 'consort-sdk'

import { call, holds, scripted, throughJson, tool, world } from './world.mjs'

const user = (text) => ({ role: 'user', content: [{ type: 'text', text }] })
const uncached = (value) => JSON.parse(JSON.stringify(value, (key, it) => (key === 'cache_control' ? undefined : it)))

function assertExtends(later, earlier) {
  const [now, before] = [later, earlier].map((request) => uncached(request.body))
  assert.deepEqual({ ...now, messages: now.messages.slice(0, before.messages.length) }, before)
}

test('a state is plain JSON, and continues its conversation from another client', async (t) => {
  const w = await world(t, [{ reasoning: 'Look first.', ...call('read_files', { paths: ['a.txt'] }) }], {
    'a.txt': 'alpha\n',
  })
  const first = await w.run({ maxAgentSteps: 10 })
  assert.deepEqual(throughJson(first), first)
  const { agentType, stepsRemaining, creditsUsed, systemPrompt, toolDefinitions } = first.sessionState.mainAgentState
  assert.deepEqual([agentType, stepsRemaining, creditsUsed], ['base', 8, first.usage.knownCost * 100])
  // A state can go on with any model, so it also has the edit tool that this one is not offered.
  const { apply_patch: patchTool, ...offered } = toolDefinitions
  assert.ok(patchTool)
  assert.deepEqual([systemPrompt, Object.keys(offered)], [w.requests[0].system, Object.keys(w.requests[0].tools)])

  const second = await w.client().run({ prompt: 'More.', previousRun: throughJson(first) })
  assertExtends(w.requests[2], w.requests[1])
  assert.equal(second.sessionState.consort.conversationId, first.sessionState.consort.conversationId)
  assert.ok(second.sessionState.mainAgentState.creditsUsed > creditsUsed)
})

test('one state can be continued many times, at once or later, and no branch sees another', async (t) => {
  const w = await world(t)
  const previousRun = await w.run({ prompt: 'trunk' })
  const prompts = ['branch-a', 'branch-b', 'branch-c']
  await Promise.all(prompts.slice(1).map((prompt) => w.run({ prompt, previousRun })))
  await w.run({ prompt: prompts[0], previousRun })
  for (const request of w.requests.slice(1)) {
    assertExtends(request, w.requests[0])
    assert.equal(prompts.filter((prompt) => holds(request, prompt)).length, 1)
  }
})

test('a state needs nothing of the machine that made it', async (t) => {
  const [here, there] = [await world(t, [call('ping'), 'Noted.']), await world(t)]
  const previousRun = await here.run({ customToolDefinitions: [tool('ping', () => ({ 2: 1.5, 1: 2 ** 60 }))] })
  await there.run({ previousRun: throughJson(previousRun) })
  assert.ok(there.sent('Noted.') && there.sent('1.5'))
})

test('histories can be made, added to and replaced, leaving the original as it was', async (t) => {
  const w = await world(t)
  const empty = await generateInitialRunState({ cwd: w.cwd, fs, knowledgeFiles: { 'AGENTS.md': 'Prefer oak.' } })
  const first = await w.run({ previousRun: withAdditionalMessage({ runState: empty, message: user('I like tea.') }) })
  assert.ok(w.sent('I like tea.') && w.sent('Prefer oak.'))
  assert.deepEqual(empty.sessionState.mainAgentState.messageHistory, [])

  await w.run({ previousRun: withMessageHistory({ runState: first, messages: [user('I like jam.')] }) })
  assert.ok(holds(w.requests[1], 'I like jam.') && !holds(w.requests[1], 'I like tea.'))
  await assert.rejects(generateInitialRunState({ fs: {} }), /`fs` is not supported/)
})

test('extra tool results reach the model, with or without a call to answer', async (t) => {
  const w = await world(t)
  const result = (toolCallId, value) => ({
    role: 'tool',
    toolCallId,
    toolName: 'job',
    content: [{ type: 'json', value }],
  })
  const asking = { role: 'assistant', content: [{ type: 'tool-call', toolCallId: 'open', toolName: 'job', input: {} }] }
  const previousRun = withAdditionalMessage({ runState: await w.run(), message: asking })
  await w.run({ previousRun, extraToolResults: [result('open', 'one'), result('open', 'two'), result('new', 'three')] })
  await w.run({ extraToolResults: [result('alone', 'four')] })
  const blocks = w.requests.flatMap(({ body }) => body.messages).flatMap(({ content }) => content)
  assert.match(JSON.stringify(blocks.filter(({ type }) => type === 'tool_result')), /one.*two.*three.*four/)
  await assert.rejects(w.run({ extraToolResults: [user('no')] }), /`extraToolResults` needs/)
})

test('definitions come along with a state, but not those that would start a server', async (t) => {
  const w = await world(t)
  let runs = 0
  const counter = scripted(function* () {
    yield { toolName: 'think_deeply', input: { thought: 'count' } }
    return ++runs
  })
  const plain = { id: 'plain', systemPrompt: 'Be plain.' }
  const served = { id: 'served', mcpServers: { db: { command: 'true', env: { TOKEN: 'hunter2' } } } }
  const previousRun = await w.run({ agent: 'scripted', agentDefinitions: [counter, plain, served] })
  assert.deepEqual((await w.run({ previousRun })).output.value, { result: 2 })
  await w.run({ agent: 'plain', previousRun: throughJson(previousRun) })
  assert.equal(w.requests[0].system, 'Be plain.')
  assert.doesNotMatch(JSON.stringify(previousRun), new RegExp(`hunter2|${w.flavors.Anthropic.key}`))
})

test('what is not a state is refused', async (t) => {
  const w = await world(t)
  const { sessionState, output } = await w.run()
  const refused = (previousRun, pattern) => assert.rejects(w.run({ previousRun }), pattern)
  await refused(sessionState, /`previousRun` must be what `run` returned/)
  await refused(JSON.stringify(output), /`previousRun` must be of type object/)
  await refused({ sessionState: { ...sessionState, consort: { version: 99 } } }, /newer consort/)
  await refused(
    { sessionState: { mainAgentState: { messageHistory: [{ role: 'god' }] } } },
    /messageHistory\[0\]\.role/,
  )
})
