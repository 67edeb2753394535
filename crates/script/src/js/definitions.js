// Picks the agents out of a module's exports.

// An agent that has lost any other field would do something other than its author meant.
const DISPENSABLE = ['displayName', 'model', 'reasoningOptions', 'providerOptions', 'spawnerPrompt', 'inputSchema']

function findAgents(exports, fields) {
  const isObject = (value) => typeof value === 'object' && value !== null
  // `role` and `readOnly` are common in data that has nothing to do with agents.
  const signs = (value) => fields.filter((field) => field !== 'role' && field !== 'readOnly' && field in value).length
  const isAgent = (value) => isObject(value) && value.id != null && signs(value) > 0
  const among = (value, keys) => {
    if (isAgent(value)) return [[value, keys]]
    if (!Array.isArray(value)) return []
    return value.flatMap((item, index) => (isAgent(item) ? [[item, [...keys, String(index)]]] : []))
  }
  const within = (value, keys) => Object.keys(value).flatMap((key) => among(value[key], [...keys, key]))

  const main = standIns.has(exports) ? exports : exports?.default
  if (standIns.has(main)) throw new Error(standIns.get(main))
  if (!isObject(exports)) return []
  let found = among(main, ['default'])
  if (!found.length) found = among(exports, [])
  // Tables of models and the like also have an `id` and a `displayName`, so a list must say more to count.
  const isClear = ([agent, keys]) => keys.length < 2 || signs(agent) > 2
  if (!found.length) found = within(exports, []).filter(isClear)
  if (!found.length && isObject(main)) found = signs(main) > 1 ? [[main, ['default']]] : within(main, ['default'])

  const met = new Set()
  return found.filter(([agent]) => !met.has(agent) && met.add(agent)).map(([agent, keys]) => describeAgent(agent, keys, fields))
}

function describeAgent(agent, keys, known) {
  const described = { keys, fields: {}, unread: [] }
  const plain = (_, value) => {
    if (standIns.has(value)) throw new Error(standIns.get(value))
    return value instanceof Set ? [...value] : value
  }
  for (const key of new Set([...Object.keys(agent), 'id', ...known.filter((field) => field in agent)])) {
    described.fields[key] = null
    if (key !== 'id' && !known.includes(key)) {
      // It may be a misspelt limit. No getter is run for it.
      const { value } = Object.getOwnPropertyDescriptor(agent, key) ?? {}
      if (typeof value === 'boolean' || Number.isFinite(value)) described.fields[key] = value
      continue
    }
    try {
      const value = agent[key]
      if (key === 'handleSteps') described.steps = value ? Function.prototype.toString.call(stepsFunction(value)) : null
      else if (typeof value === 'function' && !standIns.has(value)) throw new Error('It is a function, not a value.')
      else described.fields[key] = parse(encode(value ?? null, plain))
    } catch (error) {
      const reason = String(error?.message ?? error)
      if (DISPENSABLE.includes(key)) described.unread.push([key, reason])
      else described.fault ??= `\`${key}\` cannot be read. ${reason}`
    }
  }
  return described
}
