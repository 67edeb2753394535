import assert from 'node:assert/strict'
import { getEventListeners } from 'node:events'
import test from 'node:test'
import { setImmediate } from 'node:timers/promises'

import { ConsortError } from 'consort-sdk'

import { call, eventually, holds, said, throughJson, tool, world } from './world.mjs'

const CODEBUFF_EVENTS = /^(start|text|tool_call|tool_result|subagent_start|subagent_finish|error|finish)$/

test('events and chunks have the shapes of Codebuff', async (t) => {
  const spawn = call('spawn_agents', { agents: [{ agent_type: 'child', prompt: 'Help.', params: { n: 1 } }] })
  const w = await world(t, [{ reasoning: 'I need help.', text: 'Asking a child now.', ...spawn }, 'The child speaks.'])
  const chunks = []
  const state = await w.run({
    agent: { id: 'parent', toolNames: ['spawn_agents'], spawnableAgents: ['child'] },
    agentDefinitions: [{ id: 'child', displayName: 'The Child' }],
    handleStreamChunk: (chunk) => chunks.push(chunk),
  })
  const shown = w.events.filter(({ type }) => CODEBUFF_EVENTS.test(type)).map((event) => event.text ?? event.type)
  assert.equal(
    shown.join('|'),
    'start|Asking a child now.|tool_call|subagent_start|The child speaks.|subagent_finish|tool_result|Done.|finish',
  )
  const [{ type, agentId, displayName, prompt, params, parentAgentId }] = w.eventsOf('subagent_finish')
  assert.deepEqual(
    [type, displayName, prompt, params, parentAgentId],
    ['subagent_finish', 'The Child', 'Help.', { n: 1 }, 'main'],
  )
  const joined = (type) =>
    chunks
      .filter((it) => it.type === type)
      .map((it) => it.chunk ?? it)
      .join('')
  assert.deepEqual(
    [joined(undefined), joined('subagent_chunk'), joined('reasoning_chunk')],
    ['Asking a child now.Done.', 'The child speaks.', 'I need help.'],
  )
  assert.ok(chunks.some((it) => it.agentId === agentId && it.agentType === 'child'))
  assert.ok(state.usage.knownCost > 0)
  assert.deepEqual([w.events.at(-1).totalCost, state.usage.requests], [state.usage.knownCost, 3])
})

test('the text of a reply that was cut off is in no text event', async (t) => {
  const w = await world(t, [{ text: 'A false start', cut: true }, 'Whole.'])
  await w.run()
  assert.deepEqual([w.eventsOf('retry').length, w.eventsOf('text').map(({ text }) => text)], [1, ['Whole.']])
})

test('async handlers run one at a time, and all end before the run does', async (t) => {
  const w = await world(t)
  const log = []
  await w.run({
    async handleEvent({ type }) {
      log.push(type)
      await setImmediate()
      log.push(type)
    },
  })
  assert.deepEqual(
    log,
    ['start', 'text', 'usage', 'finish'].flatMap((type) => [type, type]),
  )
})

test('a handler that throws stops the run, which rejects with what was thrown', async (t) => {
  const w = await world(t, () => ({ text: 'On and on', hang: true }))
  const thrown = new Error('mine')
  await assert.rejects(w.run({ handleStreamChunk: () => Promise.reject(thrown) }), (error) => error === thrown)
})

test('a failure resolves as an error output, or rejects if nothing handles events', async (t) => {
  const w = await world(t, () => ({ status: 400 }))
  const { output, status } = await w.run()
  assert.deepEqual([status, output.type, output.statusCode], ['failed', 'error', 400])
  assert.deepEqual(
    w.eventsOf('error').map(({ message }) => message),
    [output.message],
  )
  await assert.rejects(w.client().run({ prompt: 'Go.' }), (error) => {
    assert.ok(error instanceof ConsortError)
    assert.match(error.message, /The script refuses/)
    assert.deepEqual([error.code, error.runState.output], ['failed', output])
    return true
  })
})

test('a run that cannot start says why, and keeps the earlier history', async (t) => {
  const w = await world(t)
  const previousRun = await w.run()
  const state = await w.run({ agent: 'bsae', previousRun })
  assert.match(state.output.message, /no agent `bsae`.*`base`/)
  assert.deepEqual(
    state.sessionState.mainAgentState.messageHistory,
    previousRun.sessionState.mainAgentState.messageHistory,
  )
  assert.match(w.events.at(-1).message, /no agent `bsae`/)
})

test('a signal interrupts a tool that never returns, and tells it', async (t) => {
  const w = await world(t, [call('stall')])
  const controller = new AbortController()
  let told
  const stall = (_, { signal }) => {
    told = signal
    controller.abort()
    return new Promise(() => {})
  }
  const previousRun = await w.run({ signal: controller.signal, customToolDefinitions: [tool('stall', stall)] })
  assert.deepEqual([previousRun.status, previousRun.output.type, told.aborted], ['interrupted', 'error', true])
  assert.deepEqual(getEventListeners(controller.signal, 'abort'), [])
  assert.equal(said(await w.run({ previousRun: throughJson(previousRun) })), 'Done.')
})

test('a signal that comes before the run has begun keeps the model from answering', async (t) => {
  const w = await world(t, () => ({ hang: true }))
  const before = await w.run({ signal: AbortSignal.abort() })
  assert.deepEqual([before.status, w.events], ['interrupted', []])
  const controller = new AbortController()
  const running = w.run({ signal: controller.signal, previousRun: before })
  await setImmediate()
  controller.abort()
  assert.equal((await running).status, 'interrupted')
})

test('steering joins the very next request, and keeps a finished run going', async (t) => {
  const queue = []
  const w = await world(t, ({ index }) => {
    if (index < 2) queue.push(['Use tabs.', 'And add a test.'][index])
    return index ? `Reply ${index}.` : call('ping')
  })
  const state = await w.run({
    customToolDefinitions: [tool('ping', () => 1)],
    drainSteeringMessages: () => queue.splice(0),
  })
  assert.ok(holds(w.requests[1], 'Use tabs.') && holds(w.requests[2], 'And add a test.'))
  assert.equal(said(state), 'Reply 2.')
})

test('a snapshot of a run under way can be continued from', async (t) => {
  const w = await world(t, [call('ping'), { hang: true }])
  const controller = new AbortController()
  const snapshots = []
  const customToolDefinitions = [tool('ping', () => 'a token to remember')]
  const running = w.run({
    customToolDefinitions,
    signal: controller.signal,
    onStateSnapshot: (it) => snapshots.push(it),
  })
  const withResult = () => snapshots.find((snapshot) => JSON.stringify(snapshot).includes('a token to remember'))
  await eventually('a snapshot holds the result', () => withResult() && w.requests.length === 2)
  assert.equal(said(await w.run({ previousRun: throughJson(withResult()) })), 'Done.')
  assert.ok(holds(w.requests[2], 'a token to remember'))
  controller.abort()
  await running
})
