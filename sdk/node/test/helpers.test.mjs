import assert from 'node:assert/strict'
import { rmSync } from 'node:fs'
import { join } from 'node:path'
import test from 'node:test'

import { loadLocalAgents, loadMCPConfig, loadSkills, validateAgents } from 'consort-sdk'

import { throughJson, world, writeFiles } from './world.mjs'

const AGENTS = {
  '.agents/lib/word.ts': `export const word: string = 'imported'`,
  '.agents/echo.ts': `import { word } from './lib/word'
    export default { id: 'echo', model: 'anthropic/claude-opus-5-6', outputMode: 'structured_output',
      *handleSteps() { yield { toolName: 'set_output', input: { word } } } }`,
  '.agents/broken.ts': '\nexport default {{',
}

/** The helpers take no `env`. */
async function atHome(t, files) {
  const [w, { HOME }] = [await world(t, [], files), process.env]
  process.env.HOME = w.home
  t.after(() => (process.env.HOME = HOME))
  return w
}

test('a loaded TypeScript agent runs with its imports, even renamed and through JSON', async (t) => {
  const w = await atHome(t, AGENTS)
  const { echo, ...others } = await loadLocalAgents({ agentsPath: join(w.cwd, '.agents') })
  assert.deepEqual([others, echo._sourceFilePath], [{}, join(w.cwd, '.agents/echo.ts')])
  const agent = throughJson({ ...echo, id: 'renamed' })
  assert.deepEqual((await w.run({ agent })).output.value, { word: 'imported' })
  assert.deepEqual(await validateAgents([echo]), { success: true, validationErrors: [], errorCount: 0 })
  rmSync(echo._sourceFilePath)
  await assert.rejects(w.run({ agent }), /echo\.ts no longer/)
})

test("the project's agents beat the user's, and a broken file hides none", async (t) => {
  const w = await atHome(t, AGENTS)
  const agent = (id) => `export default { id: '${id}', model: 'a/b' }`
  writeFiles(w.home, { '.agents/echo.ts': agent('echo'), '.agents/mine.js': agent('mine') })
  const printed = t.mock.method(console, 'error', () => {})
  const { agents, validationErrors } = await loadLocalAgents({ cwd: w.cwd, validate: true, verbose: true })
  assert.deepEqual(
    Object.values(agents).map((agent) => agent._sourceFilePath),
    [join(w.cwd, '.agents/echo.ts'), join(w.home, '.agents/mine.js')],
  )
  assert.deepEqual(
    validationErrors.map(({ agentId, message }) => [agentId, message.slice(0, 7)]),
    [['broken', 'Line 2:']],
  )
  assert.match(printed.mock.calls[0].arguments[0], /broken\.ts: Line 2/)
})

test('skills and MCP servers are read from the usual folders, or a given one', async (t) => {
  const skill = (name) => `\ufeff---\r\nname: ${name}\r\ndescription: About ${name}.\r\nlicense: MIT\r\n---\r\nDo it.`
  const db = { command: 'db-server', env: { TOKEN: '$TOKEN' } }
  const w = await atHome(t, {
    '.claude/skills/one/SKILL.md': skill('one'),
    'elsewhere/two/SKILL.md': skill('two'),
    '.agents/mcp.json': JSON.stringify({ mcpServers: { db } }),
  })
  const filePath = join(w.cwd, '.claude/skills/one/SKILL.md')
  assert.deepEqual(await loadSkills({ cwd: w.cwd }), {
    one: { name: 'one', description: 'About one.', license: 'MIT', content: 'Do it.', filePath },
  })
  assert.deepEqual(Object.keys(await loadSkills({ skillsPath: join(w.cwd, 'elsewhere') })), ['two'])
  assert.deepEqual(await loadMCPConfig({ cwd: w.cwd }), {
    mcpServers: { db },
    _sourceFilePath: join(w.cwd, '.agents/mcp.json'),
  })
})

test('validateAgents names each definition that is at fault', async () => {
  const result = await validateAgents([{ id: 'fine' }, {}, { id: 'odd', outputMode: 'poem' }, { id: 'fine' }])
  assert.deepEqual(
    [result.success, result.errorCount, result.validationErrors.map(({ id }) => id)],
    [false, 3, ['definitions[1]', 'odd', 'fine']],
  )
  await assert.rejects(validateAgents([], { remote: true }), /`remote` is not supported/)
})
