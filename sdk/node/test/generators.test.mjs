import assert from 'node:assert/strict'
import test from 'node:test'

import { call, eventually, holds, said, scripted, tool, world } from './world.mjs'

test('a generator runs here with its closure, and needs no key if it never steps', async (t) => {
  const w = await world(t, [], { 'a.txt': 'alpha\n' })
  const seen = []
  const agent = {
    id: 'reader',
    outputMode: 'structured_output',
    *handleSteps({ prompt, params, agentState }) {
      const { toolResult } = yield { toolName: 'read_files', input: { paths: [params.path] } }
      seen.push(prompt, process.pid, agentState.agentId, this.id)
      yield { toolName: 'set_output', input: { text: toolResult[0].value[0].content } }
    },
  }
  const state = await w.client({ env: w.keyless }).run({ agent, params: { path: 'a.txt' } })
  assert.deepEqual(state.output, { type: 'structuredOutput', value: { text: 'alpha\n' } })
  assert.deepEqual(state.sessionState.mainAgentState.output, { text: 'alpha\n' })
  assert.deepEqual(seen, ['', process.pid, 'main', 'reader'])
})

test('each kind of yield resumes with its result and a snapshot of the state', async (t) => {
  const w = await world(t, [call('ping'), 'First.', 'One.', 'One.'])
  const agent = scripted(
    function* ({ agentState: live, model }) {
      const step = yield 'STEP'
      const all = yield 'STEP_ALL'
      const { nResponses } = yield { type: 'GENERATE_N', n: 2 }
      const text = yield { type: 'STEP_TEXT', text: '<codebuff_tool_call>{"cb_tool_name":"ping"}</codebuff_tool_call>' }
      const roles = (state) => state.messageHistory.map((message) => message.role).join()
      return {
        complete: [step.stepsComplete, all.stepsComplete],
        roles: [roles(step.agentState), roles(all.agentState)],
        follows: roles(live) === roles(text.agentState),
        prefix: [text.agentState.systemPrompt, Object.keys(text.agentState.toolDefinitions)],
        rest: [nResponses, text.toolResult, model],
      }
    },
    { toolNames: ['ping'], systemPrompt: 'Be brief.' },
  )
  const { output } = await w.run({ agent, customToolDefinitions: [tool('ping', () => 'pong')] })
  assert.deepEqual(output.value.result, {
    complete: [false, true],
    roles: ['user,assistant,tool', 'user,assistant,tool,assistant'],
    follows: true,
    prefix: ['Be brief.', ['ping']],
    rest: [['One.', 'One.'], [{ type: 'json', value: 'pong' }], w.flavors.Anthropic.model],
  })
})

test('an edit of the history counts only once it is committed', async (t) => {
  const w = await world(t)
  const agent = scripted(function* ({ agentState }) {
    agentState.messageHistory[0].content[0].text = 'scribble'
    const first = yield 'STEP'
    const untouched = first.agentState.messageHistory[0].content[0].text
    const messages = [{ role: 'user', content: 'Start afresh.' }]
    const second = yield { toolName: 'set_messages', input: { messages }, includeToolCall: false }
    yield 'STEP'
    return [untouched, second.agentState.messageHistory.length]
  })
  const { output } = await w.run({ agent })
  assert.deepEqual(output.value.result, ['<user_message>Go.</user_message>', 1])
  assert.deepEqual(w.requests[1].userTexts, ['Start afresh.'])
})

test('parallel children each have a generator, and a lead may spawn them', async (t) => {
  const agents = ['a', 'b', 'c'].map((prompt) => ({ agent_type: 'scripted', prompt }))
  const w = await world(t, [call('spawn_agents', { agents })])
  const child = scripted(
    function* ({ prompt, agentState }) {
      yield { toolName: 'think_deeply', input: { thought: prompt } }
      return `${prompt} under ${agentState.parentId}`
    },
    { spawnerPrompt: 'Echoes.' },
  )
  await w.run({ agent: 'base', agentDefinitions: [child] })
  assert.match(w.requests[1].results[0], /a under main.*b under main.*c under main/s)
})

test('a throw or a malformed yield ends that agent with a message', async (t) => {
  const w = await world(t)
  const yielding = (value) =>
    function* () {
      yield value
    }
  const cases = [
    [
      function* () {
        yield JSON.parse('{')
      },
      /JSON/,
    ],
    [yielding({ tool: 'glob' }), /`toolName`, not `tool`/],
    [yielding(undefined), /not an instruction/],
    [yielding(Promise.resolve()), /promise was yielded/],
    [yielding(yielding('STEP')()), /yield\*/],
    [async () => assert.fail('unheard'), /must be a generator/],
  ]
  for (const [handleSteps, expected] of cases) {
    const { output } = await w.run({ agent: { id: 'broken', outputMode: 'structured_output', handleSteps } })
    assert.match(output.value.error, expected)
  }
})

test('a string handleSteps runs in the binary, and both forms write to the logger', async (t) => {
  const w = await world(t)
  const lines = []
  const logger = { info: (data, message) => lines.push([data, message]) }
  const source = `function* ({ logger }) { logger.info('from ' + typeof Buffer); yield 'STEP' }`
  assert.equal(said(await w.run({ agent: { id: 'text', handleSteps: source }, logger })), 'Done.')
  await w.run({
    logger,
    agent: {
      id: 'own',
      *handleSteps({ logger }) {
        logger.info({ n: 1 }, 'here')
        yield 'STEP'
      },
    },
  })
  assert.deepEqual(lines, [
    [{ agentId: 'main' }, 'from undefined'],
    [{ n: 1 }, 'here'],
  ])
})

test('an interrupted generator is unwound, and never replayed by a later run', async (t) => {
  const w = await world(t, [{ text: 'Hm', hang: true }])
  const log = []
  const agent = {
    id: 'careful',
    *handleSteps({ prompt }) {
      try {
        log.push(`begin ${prompt}`)
        yield 'STEP_ALL'
      } finally {
        log.push(`end ${prompt}`)
      }
    },
  }
  const controller = new AbortController()
  const running = w.run({ agent, prompt: 'one', signal: controller.signal })
  await eventually('the model is asked', () => w.requests.length)
  controller.abort()
  const previousRun = await running
  assert.equal(said(await w.run({ agent, prompt: 'two', previousRun })), 'Done.')
  assert.deepEqual(log, ['begin one', 'end one', 'begin two', 'end two'])
  assert.ok(holds(w.requests[1], 'one'))
})

test('without handleEvent, a throw in the root rejects the run', async (t) => {
  const w = await world(t)
  const agent = {
    id: 'broken',
    *handleSteps() {
      yield 'STEP'
      throw new Error('boom')
    },
  }
  await assert.rejects(w.client().run({ agent, prompt: 'Go.' }), { code: 'failed', message: /boom/ })
})

test('a stopped run waits for the finally block of an async generator', async (t) => {
  const stop = new AbortController()
  const w = await world(t, () => new Promise(() => stop.abort()))
  let isTidy = false
  const agent = {
    id: 'tidy',
    async *handleSteps() {
      try {
        yield 'STEP_ALL'
      } finally {
        await new Promise((resolve) => setTimeout(resolve, 300))
        isTidy = true
      }
    },
  }
  const { status } = await w.run({ agent, signal: stop.signal })
  assert.deepEqual([status, isTidy], ['interrupted', true])
})
