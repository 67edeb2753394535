// One `consort acp` process, and JSON-RPC with it. The extension methods are in `crates/acp/src/sdk/wire.rs`, and
// `_consort/schema` returns their JSON Schema. Keys travel on the process's standard input.

import { spawn, type ChildProcessWithoutNullStreams } from 'node:child_process'
import { createRequire } from 'node:module'
import type { Socket } from 'node:net'

import { ConsortError, invalid, messageOf } from './error'
import type { Methods } from './protocol'

type Requests = Methods['requests']
type Callbacks = Methods['callbacks']
type Updates = Methods['updates']

/** The caller's side of one run. */
export interface Listener {
  callbacks: { [M in keyof Callbacks]: (params: Callbacks[M]['params'], signal: AbortSignal) => unknown }
  updates: { [M in keyof Updates]: (params: Updates[M]) => void }
}

interface Incoming {
  id?: number | string | null
  method?: string
  params?: { runId?: number; requestId?: number | string }
  result?: unknown
  error?: { code: number; message: string }
}

const ACP_VERSION = 1
const INVALID_PARAMS = -32602
const INTERNAL_ERROR = -32603
/** A longer line would end the connection, and with it the other runs. */
const MAX_LINE_BYTES = 256 << 20
const STDERR_KEPT = 4000
const START_MS = 30_000
/** Starting again is quick, so a client that is never closed holds its process only briefly. */
const IDLE_MS = 2_000
/** How long the last output may take, when some other process holds a pipe open. */
const LAST_WORDS_MS = 500

export class Connection {
  /** Resolves when the process has gone. */
  readonly closed: Promise<void>
  readonly listeners = new Map<number, Listener>()
  /** Whether it takes new requests. */
  open = true

  private readonly binary: string
  private readonly child: ChildProcessWithoutNullStreams
  private readonly pending = new Map<unknown, { resolve(result: unknown): void; reject(error: Error): void }>()
  private readonly serving = new Map<unknown, AbortController>()
  private lastId = 0
  private stderr = ''
  private idleTimer?: NodeJS.Timeout
  private failure?: ConsortError

  constructor(env: NodeJS.ProcessEnv) {
    this.binary = env.CONSORT_BIN || packagedBinary() || 'consort'
    // It ends when its input does, however this process dies. In a group of its own it is spared a Ctrl+C that the
    // caller handles, and a kill that would leave it no time to end its commands.
    const child = (this.child = spawn(this.binary, ['acp'], { env, detached: true }))
    this.closed = new Promise((resolve) => {
      const end = (reason: string) => {
        this.fail(reason)
        resolve()
      }
      const exited = (status: number | null, signal: string | null) =>
        end(signal ? `was killed by ${signal}.` : `exited with status ${status}.`)
      child.on('error', (error) =>
        end(`could not be started: ${error.message}. Install consort on PATH, or set CONSORT_BIN to its path.`),
      )
      child.on('exit', (status, signal) => {
        this.open = false
        setTimeout(exited, LAST_WORDS_MS, status, signal).unref()
      })
      child.on('close', exited)
    })
    // The exit says more than a broken pipe does.
    child.stdin.on('error', () => {})
    child.stderr
      .setEncoding('utf8')
      .on('data', (text: string) => (this.stderr = (this.stderr + text).slice(-STDERR_KEPT)))
    let unfinished = ''
    child.stdout.setEncoding('utf8').on('data', (text: string) => {
      const lines = text.split('\n')
      lines[0] = unfinished + lines[0]
      unfinished = lines.pop() ?? ''
      lines.forEach((line) => this.receive(line))
    })

    // Nothing waits for the answer: the first request follows at once.
    const patience = setTimeout(() => this.fail(`did not answer within ${START_MS / 1000} s.`), START_MS).unref()
    this.call('initialize', { protocolVersion: ACP_VERSION, clientCapabilities: {} })
      .catch((error) => this.fail(`refused to start: ${messageOf(error)}`))
      .finally(() => clearTimeout(patience))
  }

  /** A number that no other run or request has. */
  nextId(): number {
    return ++this.lastId
  }

  request<M extends keyof Requests>(method: M, params: Requests[M]['params']): Promise<Requests[M]['result']> {
    return this.call(method, params) as Promise<Requests[M]['result']>
  }

  notify<M extends keyof Methods['notifications']>(method: M, params: Methods['notifications'][M]): void {
    this.send({ method, params })
  }

  /** Interrupts its runs, and waits until the process has gone. */
  close(): Promise<void> {
    this.keepAlive(true)
    this.retire()
    return this.closed
  }

  private retire(): void {
    this.open = false
    this.child.stdin.end()
  }

  private call(method: string, params: unknown): Promise<unknown> {
    return new Promise((resolve, reject) => {
      if (this.failure) throw this.failure
      const id = this.nextId()
      this.send({ id, method, params })
      this.pending.set(id, { resolve, reject })
      this.keepAlive(true)
    })
  }

  private send(message: object): void {
    const line = encode({ jsonrpc: '2.0', ...message })
    if (this.child.stdin.writable) this.child.stdin.write(line + '\n')
  }

  private receive(line: string): void {
    const message = decode(line)
    if (!message) return this.fail(`does not speak the protocol. It wrote: ${line.slice(0, 200)}`)
    const { id, method, params = {}, result, error } = message
    const listener = this.listeners.get(params.runId ?? 0)
    if (method === undefined) {
      const waiting = this.pending.get(id)
      if (!waiting) return error && this.fail(`could not read a message: ${error.message}`)
      this.pending.delete(id)
      if (error) waiting.reject(new ConsortError(error.code === INVALID_PARAMS ? 'invalid' : 'failed', error.message))
      else waiting.resolve(result)
      if (this.pending.size === 0 && this.open) this.keepAlive(false)
    } else if (id !== undefined) {
      void this.serve(id, listener?.callbacks[method as keyof Callbacks], params)
    } else if (method === '$/cancel_request') {
      this.serving.get(params.requestId)?.abort()
    } else {
      listener?.updates[method as keyof Updates]?.(params as never)
    }
  }

  private async serve(id: unknown, callback: Listener['callbacks'][keyof Callbacks] | undefined, params: unknown) {
    const controller = new AbortController()
    this.serving.set(id, controller)
    try {
      if (!callback) throw new Error('The run is over.')
      this.send({ id, result: (await callback(params as never, controller.signal)) ?? null })
    } catch (thrown) {
      this.send({ id, error: { code: INTERNAL_ERROR, message: messageOf(thrown) } })
    } finally {
      this.serving.delete(id)
    }
  }

  /** Whether the process keeps Node.js from exiting. */
  private keepAlive(busy: boolean): void {
    const { child } = this
    for (const handle of [child, ...([child.stdin, child.stdout, child.stderr] as Socket[])]) {
      handle[busy ? 'ref' : 'unref']()
    }
    clearTimeout(this.idleTimer)
    if (!busy) this.idleTimer = setTimeout(() => this.retire(), IDLE_MS).unref()
  }

  private fail(reason: string): void {
    if (this.failure) return
    this.failure = new ConsortError('binary', `consort (${this.binary}) ${reason}\n${this.stderr}`.trim())
    this.open = false
    clearTimeout(this.idleTimer)
    this.child.kill()
    for (const pipe of this.child.stdio) pipe?.destroy()
    for (const waiting of this.pending.values()) waiting.reject(this.failure)
    for (const controller of this.serving.values()) controller.abort()
    this.pending.clear()
  }
}

/** The binary that came with `consort-cli`, if that package is installed where this one can see it. */
function packagedBinary(): string | undefined {
  try {
    const fromCli = createRequire(createRequire(__filename).resolve('consort-cli/package.json'))
    return fromCli.resolve(`consort-cli-${process.platform}-${process.arch}/bin/consort`)
  } catch {
    return undefined
  }
}

/** `slice` often cuts an emoji in two. JSON writes the half as an escape, which no UTF-8 text can hold. */
const ESCAPED_BACKSLASH_OR_SURROGATE = /\\(?:\\|ud[89a-f][0-9a-f]{2})/g

function encode(message: object): string {
  let line
  try {
    line = JSON.stringify(message)
  } catch (error) {
    throw invalid(`A value cannot be sent to consort as JSON: ${messageOf(error)}`)
  }
  if (Buffer.byteLength(line) >= MAX_LINE_BYTES) throw invalid('A message to consort may be at most 256 MiB.')
  if (!line.includes('\\ud')) return line
  return line.replace(ESCAPED_BACKSLASH_OR_SURROGATE, (escape) => (escape === '\\\\' ? escape : '\ufffd'))
}

function decode(line: string): Incoming | undefined {
  try {
    const message = JSON.parse(line) as Incoming & { jsonrpc?: string }
    return message.jsonrpc === '2.0' ? message : undefined
  } catch {
    return undefined
  }
}
