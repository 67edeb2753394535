import { Connection } from './connection'
import { invalid } from './error'
import { checked, CLIENT_OPTIONS, FORK_OPTIONS, placeOf, REWIND_OPTIONS, RUN_OPTIONS, UNDO_OPTIONS } from './options'
import type { AppliedWork, Direction, RevertReport, Work, WorkDiff } from './protocol'
import { Run } from './run'
import { carriedBy, movedTo } from './state'
import type { ConsortClientOptions, RewindOptions, RewindResult, RunOptions, RunState, UndoOptions } from './types'

/**
 * Runs agents. Its runs share one consort process, which starts when it is needed and ends when it is idle. If that
 * process is killed outright, commands outside the sandbox go on until their conversation is continued.
 */
export class ConsortClient {
  /** The defaults of its runs. */
  options: ConsortClientOptions
  private connection?: Connection
  /** Reaches the runs that have no connection yet. */
  private closing = new AbortController()

  constructor(options: ConsortClientOptions = {}) {
    this.options = checked(options, CLIENT_OPTIONS)
  }

  /** Runs one request to its end. */
  async run(options: RunOptions & ConsortClientOptions): Promise<RunState> {
    const own = checked(options, RUN_OPTIONS)
    const { env, deny = [] } = this.options
    return new Run({
      ...carriedBy(own.previousRun),
      ...this.options,
      ...own,
      env: { ...env, ...own.env },
      // A run may add to the client's restrictions, and must not lift them by doing so.
      deny: [...deny, ...(own.deny ?? [])],
    }).carryOut(() => this.connect(), this.closing.signal)
  }

  /** Whether the binary starts, and has a key or a local server for its lead model. No provider is contacted. */
  async checkConnection(): Promise<boolean> {
    const { apiKey = null, model = null } = this.options
    const check = async () => this.connect().request('_consort/check', { place: placeOf(this.options), apiKey, model })
    return check().catch(() => false)
  }

  /**
   * Takes back the file changes of the latest turn of a run's conversation. Call it again to go further back.
   *
   * The status is `done`, `nothing` or `overlaps`. It rejects with code `invalid` if this machine's journal lacks the
   * conversation, and with `failed` while its turn still runs.
   */
  async undo(run: RunState, options: UndoOptions = {}): Promise<RevertReport> {
    return this.revert('undo', run, options)
  }

  /** Takes back the latest undo in a run's conversation. */
  async redo(run: RunState, options: UndoOptions = {}): Promise<RevertReport> {
    return this.revert('redo', run, options)
  }

  /** Takes back the latest turns of a run's conversation: their talk, their files, or both. */
  async rewind(run: RunState, options: RewindOptions = {}): Promise<RewindResult> {
    const { turns = 1, scope = 'both', onOverlap = 'refuse', env } = checked(options, REWIND_OPTIONS)
    const request = { ...this.conversationOf('rewind', run, env), turns, scope, onOverlap }
    const { report, state, prompt, leftBehind } = await this.connect().request('_consort/rewind', request)
    return { ...report, run: state ? movedTo(run, state) : run, prompt, leftBehind }
  }

  /** Makes a second conversation with all that a run's conversation has now. It shares the prompt cache. */
  async fork(run: RunState, options: Pick<UndoOptions, 'env'> = {}): Promise<RunState> {
    const request = this.conversationOf('fork', run, checked(options, FORK_OPTIONS).env)
    return movedTo(run, await this.connect().request('_consort/fork', request))
  }

  /** The project's unmerged work, oldest first. */
  async listWork(): Promise<Work[]> {
    return this.connect().request('_consort/list_work', { place: placeOf(this.options) })
  }

  /** Reads one piece of work. Here and below, `id` may also be a unique start or end of an id, or a ref. */
  async showWork(id: string): Promise<WorkDiff> {
    return this.connect().request('_consort/show_work', { place: placeOf(this.options), id })
  }

  /** Merges work into the project's files, all or nothing, and runs no check. A conflict rejects with code `failed`. */
  async applyWork(id: string): Promise<AppliedWork> {
    return this.connect().request('_consort/apply_work', { place: placeOf(this.options), id })
  }

  /** Deletes the work's ref and its worker's copy. Its `commit` stays until git collects garbage. */
  async dropWork(id: string): Promise<Work> {
    return this.connect().request('_consort/drop_work', { place: placeOf(this.options), id })
  }

  /** Interrupts its runs, and waits until the process has gone. Calling it is optional, and the client stays usable. */
  async close(): Promise<void> {
    this.closing.abort()
    this.closing = new AbortController()
    await this.connection?.close()
  }

  private revert(direction: Direction, run: RunState, options: UndoOptions): Promise<RevertReport> {
    const { onOverlap = 'refuse', env } = checked(options, UNDO_OPTIONS)
    const conversation = this.conversationOf(direction, run, env)
    return this.connect().request('_consort/revert', { ...conversation, direction, onOverlap })
  }

  private conversationOf(method: string, run: RunState, env: UndoOptions['env']) {
    const conversationId = run?.sessionState?.consort?.conversationId
    if (!conversationId) {
      throw invalid(`\`${method}\` needs what \`run\` returned, with \`sessionState.consort.conversationId\`.`)
    }
    const cwd = run.sessionState?.fileContext?.cwd ?? this.options.cwd
    return { place: placeOf({ cwd, env: { ...this.options.env, ...env } }), conversationId }
  }

  private connect(): Connection {
    if (!this.connection?.open) this.connection = new Connection({ ...process.env, ...this.options.env })
    return this.connection
  }
}

/** One run on a client of its own. */
export async function run(options: RunOptions & ConsortClientOptions & { fingerprintId?: string }): Promise<RunState> {
  const client = new ConsortClient({ env: options.env })
  // Codebuff demands this name of the caller's machine, for its accounts.
  const own = { ...options, fingerprintId: undefined }
  return client.run(own).finally(() => client.close())
}
