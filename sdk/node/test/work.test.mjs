import assert from 'node:assert/strict'
import { execFileSync } from 'node:child_process'
import { existsSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import { test } from 'node:test'

import { call, holds, said, world } from './world.mjs'

/** A project in git, where a coordinator has one worker write `b.txt`. */
async function delegating(t) {
  const script = (request) => {
    if (holds(request, 'tool_result')) return 'Done.'
    if (holds(request, 'You are a worker')) return call('write_file', { path: 'b.txt', content: 'beta\n' })
    return call('Task', { description: 'Add b', prompt: 'Write b.txt.' })
  }
  const made = await world(t, script, { 'a.txt': 'alpha\n' })
  const identity = ['-c', 'user.name=test', '-c', 'user.email=test@example.com']
  const git = (...args) => execFileSync('git', [...identity, ...args], { cwd: made.cwd, encoding: 'utf8' })
  git('init', '-q')
  git('add', '.')
  git('commit', '-qm', 'Start')
  return { ...made, git }
}

const REFUSING = { agent: 'coordinator', check: 'test ! -e b.txt' }

test('unmerged work is listed, shown and applied', async (t) => {
  const { run, client, cwd } = await delegating(t)
  const result = await run(REFUSING)
  const own = client()

  const [work] = await own.listWork()

  assert.deepEqual([result.status, said(result)], ['incomplete', 'Done.'])
  assert.deepEqual([result.changes[0].state, result.changes[0].ref], ['unmerged', work.ref])
  assert.deepEqual([work.description, work.files], ['Add b', ['b.txt']])
  assert.match((await own.showWork(work.ref)).diff, /^\+beta$/m)
  assert.deepEqual((await own.applyWork(work.id)).written, ['b.txt'])
  assert.equal(readFileSync(join(cwd, 'b.txt'), 'utf8'), 'beta\n')
  await assert.rejects(own.applyWork(work.id), { code: 'invalid' })
})

test('dropped work leaves the list and reaches no file', async (t) => {
  const { run, client, cwd } = await delegating(t)
  await run(REFUSING)
  const own = client()

  assert.equal((await own.dropWork('worker-1')).agent, 'worker-1')

  assert.deepEqual(await own.listWork(), [])
  assert.equal(existsSync(join(cwd, 'b.txt')), false)
})

test('a run delivers to a branch, and says what checked it', async (t) => {
  const { run, git, cwd } = await delegating(t)

  const { status, changes, checks } = await run({ agent: 'coordinator', branch: 'topic', check: 'test -e a.txt' })

  assert.equal(status, 'completed')
  assert.equal(changes[0].ref, git('rev-parse', 'topic').trim())
  assert.deepEqual([checks[0].command, checks[0].passed], ['test -e a.txt', true])
  assert.equal(existsSync(join(cwd, 'b.txt')), false)
  await assert.rejects(run({ branch: 'topic' }), { code: 'invalid' })
})

test('a run whose `until` fails is incomplete', async (t) => {
  const { run } = await world(t)

  assert.equal((await run({ until: 'false' })).status, 'incomplete')
})
