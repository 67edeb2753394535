// What vm.rs calls. The methods before `finish` each return a promise, whose result `finish` writes as JSON.

let begin
let generator
let latest

const NOT_TEXT = '`toolResult` is a list of parts, not a string. Read `toolResult[0].value`, which is an object for most tools.'
const toolResultMethods = Object.create(Array.prototype)
{
  const method = (name, value) => Object.defineProperty(toolResultMethods, name, { value, writable: true })
  const stringMethods = 'split trim match matchAll replace replaceAll startsWith endsWith substring toLowerCase toUpperCase'
  for (const name of stringMethods.split(' ')) {
    method(name, () => {
      throw new TypeError(NOT_TEXT)
    })
  }
  // These two would fail in silence, with `[object Object]` and `false`.
  method('toString', function () {
    log('warn', [NOT_TEXT])
    return this.map((part) => show(part.type === 'json' ? part.value : part)).join('\n')
  })
  method('includes', function (sought) {
    return typeof sought === 'string' ? String(this).includes(sought) : Array.prototype.includes.call(this, sought)
  })
}

/** The large fields are fetched when they are first read. */
function makeAgentState({ agentId, parentId, contextTokenCount }, read) {
  const state = { agentId, runId: agentId, parentId: parentId ?? undefined, contextTokenCount }
  for (const field of ['messageHistory', 'output', 'systemPrompt', 'toolDefinitions']) {
    let held
    Object.defineProperty(state, field, {
      enumerable: true,
      configurable: true,
      get: () => (held ??= [parse(read(field)) ?? undefined])[0],
      set: (value) => (held = [value]),
    })
  }
  return state
}

/** The state that `handleSteps` is called with follows the run, while each yield gives a snapshot. */
function liveAgentState() {
  const state = {}
  for (const field of Object.keys(latest)) {
    const [get, set] = [() => latest[field], (value) => (latest[field] = value)]
    Object.defineProperty(state, field, { enumerable: true, configurable: true, get, set })
  }
  return state
}

async function prepare({ origin, prompt, params, model }) {
  const agent = origin.path
    ? origin.keys.reduce((value, key) => value[key], await exportsOf(origin.path))
    : { handleSteps: origin.source }
  const steps = stepsFunction(agent.handleSteps)
  const context = { prompt, params: params ?? undefined, model: model ?? undefined, logger }
  begin = () => steps.call(agent, { agentState: liveAgentState(), ...context })
  return null
}

function resume(input, read) {
  latest = makeAgentState(input, read)
  if (!generator) {
    running = true
    generator = begin()
    if (typeof generator?.next !== 'function') {
      throw new TypeError('`handleSteps` must be a generator: write `function* (context) { ... }`.')
    }
  }
  return generator.next({
    agentState: latest,
    toolResult: Object.setPrototypeOf(input.toolResult, toolResultMethods),
    stepsComplete: input.stepsComplete,
    nResponses: input.nResponses.length ? input.nResponses : undefined,
  })
}

function checkStep({ done, value }) {
  if (done) return { done }
  if (typeof value?.next === 'function') throw new TypeError('A generator was yielded. Write `yield*` to run it.')
  if (value instanceof Promise) throw new TypeError('A promise was yielded. Use `async function*` and `await` it.')
  return { value }
}

return {
  async inspect(json) {
    const { path, fields } = parse(json)
    return findAgents(await exportsOf(path), fields)
  },
  prepare: (json) => prepare(parse(json)),
  resume: (json, read) => Promise.resolve(resume(parse(json), read)),
  beginToolScript: toolScript.begin,
  deliver: toolScript.deliver,
  finish: (method, result) => encode(method === 'resume' ? checkStep(result) : result),
  wait() {
    if (toolScript.isRunning()) return toolScript.idle()
    if (!timers.pending.size) throw new Error('The script awaits a promise that nothing will settle.')
    runNextTimer()
  },
  describe: (error) => [wellFormed(show(error)), wellFormed(error?.stack ?? '')],
}
