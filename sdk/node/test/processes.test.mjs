import assert from 'node:assert/strict'
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { chmodSync, symlinkSync } from 'node:fs'
import { join } from 'node:path'
import test from 'node:test'

import { call, eventually, isAlive, processes, said, serversOf, tool, world, writeFiles } from './world.mjs'

/** A command that outlasts the test, and the way to tell it from any other. */
function sleeper() {
  const seconds = `600.${Math.random().toString().slice(2)}`
  return { command: `sleep ${seconds}`, isRunning: () => processes().some(({ args }) => args[1] === seconds) }
}

/** Another Node.js process, with a `client`. */
function caller(t, w, source, options = {}) {
  const opening = `const client = new (require('consort-sdk').ConsortClient)(${JSON.stringify({ cwd: w.cwd, env: w.env })});`
  const child = spawn(process.execPath, ['-e', opening + source], { stdio: ['ignore', 'pipe', 'inherit'], ...options })
  t.after(() => child.kill('SIGKILL'))
  return child
}

test('the binary is CONSORT_BIN, else the one on PATH, else an error that says so', async (t) => {
  const w = await world(t)
  const client = w.client({ env: { ...w.env, CONSORT_BIN: undefined, PATH: w.top } })
  await assert.rejects(client.run({ prompt: 'Go.' }), { code: 'binary', message: /ENOENT.*PATH.*CONSORT_BIN/ })
  symlinkSync(process.env.CONSORT_BIN, join(w.top, 'consort'))
  assert.equal(said(await client.run({ prompt: 'Go.' })), 'Done.')
})

test('a binary that fails or is something else rejects with its own words', async (t) => {
  const w = await world(t)
  const cases = [
    ['echo no such command >&2; exit 2', 0o755, /exited with status 2.\nno such command/],
    ['echo hello; exec cat', 0o755, /does not speak the protocol.*hello/],
    ['', 0o644, /could not be started.*EACCES/],
  ]
  for (const [index, [script, mode, message]] of cases.entries()) {
    writeFiles(w.top, { [index]: `#!/bin/sh\n${script}` })
    const CONSORT_BIN = join(w.top, `${index}`)
    chmodSync(CONSORT_BIN, mode)
    await assert.rejects(w.client({ env: { ...w.env, CONSORT_BIN } }).run({ prompt: 'Go.' }), {
      code: 'binary',
      message,
    })
  }
})

test('a crash rejects every run under way, and the next run starts afresh', async (t) => {
  const w = await world(t, [{ hang: true }, { hang: true }])
  const rejections = [w.run(), w.run()].map((run) => assert.rejects(run, { code: 'binary', message: /SIGKILL/ }))
  await eventually('both ask the model', () => w.requests.length === 2)
  const [server, ...others] = serversOf(process.pid)
  assert.deepEqual(others, [])
  process.kill(server.pid, 'SIGKILL')
  await Promise.all(rejections)
  assert.equal(said(await w.run()), 'Done.')
})

test('the command line holds no key', async (t) => {
  const w = await world(t, [call('look')])
  const { key, model } = w.flavors.Anthropic
  const look = tool('look', () => serversOf(process.pid)[0].args.slice(1))
  await w.client({ env: w.keyless }).run({ apiKey: key, model, prompt: 'Go.', customToolDefinitions: [look] })
  assert.deepEqual(w.requests[1].results, ['["acp"]'])
})

test('close interrupts runs and ends their commands, and the client stays usable', async (t) => {
  const { command, isRunning } = sleeper()
  const w = await world(t, [call('run_terminal_command', { command })])
  const client = w.client({ permissions: 'full' })
  const running = client.run({ prompt: 'Go.' })
  await eventually('the command runs', isRunning)
  await client.close()
  assert.deepEqual([(await running).status, isRunning(), serversOf(process.pid)], ['interrupted', false, []])
  assert.equal(said(await client.run({ prompt: 'Go.' })), 'Done.')
})

test('a run ends its background commands, and an idle client lets its process go', async (t) => {
  const { command, isRunning } = sleeper()
  const w = await world(t, async ({ index }) => {
    if (index === 0) return call('run_terminal_command', { command, process_type: 'BACKGROUND' })
    if (index === 1) await eventually('the command runs', isRunning)
  })
  await w.run({ permissions: 'full' })
  assert.equal(isRunning(), false)
  await eventually('the server ends', () => serversOf(process.pid).length === 0)
  assert.equal(said(await w.run()), 'Done.')
})

test('an idle client does not keep Node.js alive', async (t) => {
  const w = await world(t)
  // If the client held Node.js until the server had gone, the server would not be alive at the exit.
  const child = caller(
    t,
    w,
    `
    const children = () => require('fs').readFileSync('/proc/self/task/' + process.pid + '/children', 'utf8')
    client.run({ prompt: 'Go.' }).then(() => process.on('exit', () => console.log(children())))`,
  )
  const [[printed], [status]] = await Promise.all([once(child.stdout, 'data'), once(child, 'exit')])
  const server = Number(printed)
  assert.ok(status === 0 && server > 0)
  await eventually('the server ends', () => !isAlive(server))
})

for (const permissions of ['full', 'auto']) {
  test(`nothing outlives a caller that is killed, with permissions ${permissions}`, async (t) => {
    const { command, isRunning } = sleeper()
    const w = await world(t, [call('run_terminal_command', { command })])
    const child = caller(t, w, `client.run({ prompt: 'Go.', permissions: '${permissions}', onPermission: () => true })`)
    await eventually('the command runs', isRunning)
    const [server] = serversOf(child.pid)
    child.kill('SIGKILL')
    await eventually('the server and the command end', () => !isAlive(server.pid) && !isRunning())
  })
}

test('a Ctrl+C that the caller handles leaves its run alone', async (t) => {
  let printed = ''
  const w = await world(t, async () => {
    process.kill(-child.pid, 'SIGINT')
    await eventually('the caller hears it', () => printed)
  })
  const source = `process.on('SIGINT', () => console.log('heard'))
    client.run({ prompt: 'Go.' }).then(({ status }) => console.log(status))`
  const child = caller(t, w, source, { detached: true })
  child.stdout.on('data', (text) => (printed += text))
  await once(child, 'close')
  assert.equal(printed, 'heard\ncompleted\n')
})

test('close interrupts a run that has not reached the binary yet', async (t) => {
  const w = await world(t)
  const client = w.client()
  const running = client.run({ prompt: 'Go.' })
  await client.close()
  assert.deepEqual([(await running).status, w.requests], ['interrupted', []])
})
