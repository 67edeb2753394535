import assert from 'node:assert/strict'
import { execFile } from 'node:child_process'
import { mkdirSync, readdirSync, readFileSync, symlinkSync } from 'node:fs'
import { join, resolve } from 'node:path'
import test from 'node:test'
import { promisify } from 'node:util'

import { generate, target } from '../scripts/generate.mjs'
import { call, world, writeFiles } from './world.mjs'

const execute = (program, args, options) =>
  promisify(execFile)(program, args, options).catch((error) => assert.fail(`${error.message}\n${error.stdout}`))

/** Installs the packed tarball in the world's empty project. */
async function install(w) {
  const { stdout } = await execute('npm', ['pack', '--ignore-scripts', '--silent', '--pack-destination', w.top])
  await execute('npm', ['install', '--offline', '--prefix', '.', join(w.top, stdout.trim())], { cwd: w.cwd })
  const options = { cwd: w.cwd, env: { ...process.env, ...w.env } }
  return async (...args) => (await execute(process.execPath, args, options)).stdout
}

/** Calls the examples' tool if it is offered, and repeats its result. */
const clerk = ({ tools, results }) =>
  'order_status' in tools
    ? (results.find((text) => text.includes('7')) ?? call('order_status', { number: 7 }))
    : 'Done.'

test('the tarball, alone in a folder, runs an agent with a custom tool from import and from require', async (t) => {
  const w = await world(t, clerk)
  const node = await install(w)
  assert.deepEqual(
    readdirSync(join(w.cwd, 'node_modules')).filter((name) => name[0] !== '.'),
    ['consort-sdk'],
  )
  const body = `new CodebuffClient().run({
      agent: { id: 'clerk', toolNames: ['order_status'] },
      prompt: 'Where is order 7?',
      customToolDefinitions: [getCustomToolDefinition({
        toolName: 'order_status', description: 'Looks an order up.', inputSchema: { type: 'object' },
        execute: ({ number }) => [{ type: 'json', value: 'Order ' + number + ' has shipped.' }],
      })],
    }).then(({ output }) => console.log(output.value[0].content[0].text))`
  writeFiles(w.cwd, {
    'a.mjs': `import { CodebuffClient, getCustomToolDefinition } from 'consort-sdk'\n${body}`,
    'b.cjs': `const { CodebuffClient, getCustomToolDefinition } = require('consort-sdk')\n${body}`,
  })
  for (const file of ['a.mjs', 'b.cjs']) assert.equal(await node(file), 'Order 7 has shipped.\n')
})

test("the docs' examples and a program in Codebuff's style pass a strict type check, and run", async (t) => {
  const w = await world(t, clerk)
  const node = await install(w)
  mkdirSync(join(w.cwd, 'node_modules/@types'))
  for (const name of ['zod', '@types/node'])
    symlinkSync(resolve('node_modules', name), join(w.cwd, 'node_modules', name))
  const pages = ['README.md', '../../docs/reference/node.md'].map((page) => readFileSync(page, 'utf8')).join('')
  const examples = [...pages.matchAll(/^```ts\n(.*?)^```/gms)].map(([, source]) => source)
  assert.ok(examples.length > 4)
  const sources = [...examples, readFileSync('test/codebuff-style.mts', 'utf8')]
  const files = Object.fromEntries(sources.map((source, index) => [`example-${index}.mts`, source]))
  writeFiles(w.cwd, files)
  const flags = ['--strict', '--module', 'nodenext', '--target', 'es2022', '--types', 'node']
  await node(resolve('node_modules/typescript/bin/tsc'), ...flags, ...Object.keys(files))
  for (const [file, source] of Object.entries(files)) {
    const printed = await node(file.replace('.mts', '.mjs'))
    assert.notEqual(printed, '', source)
    for (const [, promised] of source.matchAll(/\/\/ prints: (.*)/g)) assert.ok(printed.includes(promised), printed)
  }
})

test('the generated types are those of the binary; if not, run `npm run generate`', async () => {
  assert.equal(readFileSync(target, 'utf8'), await generate(process.env.CONSORT_BIN))
})

test('the lock file names no registry, and the package has the version of the binary', async () => {
  assert.doesNotMatch(readFileSync('package-lock.json', 'utf8'), /"resolved"/)
  const { stdout } = await execute(process.env.CONSORT_BIN, ['--version'])
  assert.equal(stdout.trim().split(' ').at(-1), JSON.parse(readFileSync('package.json', 'utf8')).version)
})
