// A tool script: the body of an async function that calls `tools`. It runs until it can only wait, and then hands over
// the calls that it has made. Timers are calls too, so that a replay gives everything in the same order.

const toolScript = (() => {
  const waiting = new Map()
  let limits
  let made = 0
  let outbox = []
  let ending
  let slept = 0
  /** Settles the promise that vm.rs waits for. */
  let onIdle

  function send(request, entry) {
    if (made >= limits.calls) {
      ending = { thrown: new RangeError(`The script passed its limit of ${limits.calls} calls and timers.`) }
      throw ending.thrown
    }
    outbox.push(request)
    waiting.set(made, entry)
    return made++
  }

  function call(name, input = {}) {
    const json = encode(input) ?? 'null'
    if (json.length > limits.inputLength) throw new RangeError(`The input of ${name} is too large.`)
    // It is made now, so that it has the line of the call.
    const error = new Error()
    let entry
    const promise = new Promise((resolve, reject) => (entry = { name, error, resolve, reject }))
    send({ tool: { name: wellFormed(name), input: json } }, entry)
    return promise
  }

  function startTimer(callback, delay, ...values) {
    delay = Math.min(Math.max(Math.floor(delay) || 0, 0), 2 ** 31)
    return 1 + send({ timer: delay }, { due: Date.now() + delay, delay, run: () => callback(...values) })
  }

  function stopTimer(id) {
    if (waiting.get(id - 1)?.run) waiting.delete(id - 1)
  }

  function refuse(message) {
    return () => {
      throw new Error(message)
    }
  }

  function begin({ code, names, ...given }) {
    limits = given
    Object.assign(globalThis, {
      setTimeout: startTimer,
      setImmediate: (callback, ...values) => startTimer(callback, 0, ...values),
      clearTimeout: stopTimer,
      setInterval: refuse('Scripts have no `setInterval`. Await a `setTimeout` in a loop.'),
      fetch: refuse('Scripts have no network. Call a tool.'),
      require: refuse('Scripts have no modules. Call a tool.'),
    })
    process.exit = refuse('Use `return` to end a script.')
    // Any name gives a function, because a tool may answer to names that are not listed.
    const isTool = (name) => typeof name === 'string' && name !== 'then' && name !== 'toJSON'
    const get = (_, name) => (isTool(name) ? (input) => call(name, input) : undefined)
    globalThis.tools = new Proxy(Object.fromEntries(names.map((name) => [name, true])), { get })
    // A Markdown fence around the code would be read as template strings.
    code = code.replace(/^\s*```\w*(\r?\n[^]*\n)```\s*$/, '$1')
    // The code starts on the first line, so that errors have its own line numbers.
    const body = evaluate(`(async function () { ${code}\n})`, 'script')
    body()
      .then((value) => (ending ??= { returned: toResult(value) }))
      .catch((thrown) => (ending = { thrown }))
  }

  function toResult(value) {
    const plain = (_, inner) => {
      if (inner instanceof Promise) throw new TypeError('The result holds a promise. Await it, as with Promise.all.')
      if (inner instanceof Map) return Object.fromEntries(inner)
      if (inner instanceof Set) return [...inner]
      return inner instanceof Error || typeof inner === 'bigint' ? String(inner) : inner
    }
    const text = typeof value === 'string' ? value : encode(value, plain)
    if (text === undefined) return null
    return { start: text.slice(0, limits.resultLength), length: text.length, isJson: typeof value !== 'string' }
  }

  function deliver({ number, value, text, failed }) {
    const entry = waiting.get(number)
    waiting.delete(number)
    if (!entry) return
    if (entry.run) {
      if (!ending) entry.run()
    } else if (failed) {
      entry.reject(Object.assign(entry.error, { message: `${entry.name}: ${text}` }))
    } else {
      const hasRoom = typeof value === 'object' && value !== null && !('text' in value)
      entry.resolve(hasRoom ? Object.defineProperty(value, 'text', { value: text }) : value)
    }
  }

  /** A script that waits for nothing but timers must not do so for ever. */
  function checkSleep() {
    const entries = [...waiting.values()]
    if (!entries.length) throw new Error('The script awaits a promise that nothing will settle.')
    if (!entries.every((entry) => entry.run)) return
    slept += Math.max(0, Math.min(...entries.map(({ due, delay }) => Math.min(delay, due - Date.now()))))
    if (slept > limits.sleepMs) {
      throw new RangeError(`The script passed its limit of ${limits.sleepMs / 60000} minutes of sleep.`)
    }
  }

  function pause() {
    // This throws if the script was interrupted, which one of its promises may have swallowed.
    host('now')
    if (ending && 'thrown' in ending) throw ending.thrown
    if (!ending) checkSleep()
    const requests = outbox
    outbox = []
    const hasOpenCalls = [...waiting.values()].some((entry) => !entry.run)
    return { requests, hasReturned: Boolean(ending), isDone: Boolean(ending) && !hasOpenCalls, result: ending?.returned }
  }

  const untilIdle = (step) => (json) => {
    step(parse(json))
    return new Promise((resolve) => (onIdle = () => resolve(pause())))
  }

  return {
    begin: untilIdle(begin),
    deliver: untilIdle(deliver),
    isRunning: () => Boolean(onIdle),
    idle: () => onIdle(),
  }
})()
