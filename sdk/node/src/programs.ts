// Runs `handleSteps` generators in this process. What they yield is read by the binary.

import type {
  AgentDefinition,
  AgentState,
  AgentStepContext,
  AsyncStepGenerator,
  Logger,
  StepGenerator,
  ToolResultPart,
} from './agent-definition'
import type { Message, Prefix, StepReply, StepRequest } from './protocol'

const SILENT: Logger = { debug() {}, info() {}, warn() {}, error() {} }

interface Program {
  generator?: StepGenerator | AsyncStepGenerator
  history: Message[]
  prefix?: Prefix
  /** What the generator was called with. It follows the run, while each yield gives a snapshot. */
  live: AgentState
  /** Whether it is between two yields, where it may wait for ever. */
  isBusy?: boolean
}

export class Programs {
  private readonly running = new Map<number, Program>()
  private readonly unwinding: Promise<unknown>[] = []

  constructor(
    private readonly agents: AgentDefinition[],
    private readonly logger = SILENT,
  ) {}

  async step(request: StepRequest): Promise<StepReply> {
    const program: Program = this.running.get(request.programId) ?? { history: [], live: {} as AgentState }
    this.running.set(request.programId, program)
    program.prefix = request.prefix ?? program.prefix
    program.history = program.history.slice(0, request.keptMessages).concat(request.newMessages)
    const agentState = withHistory({ ...program.prefix, ...request.agentState }, program.history)
    Object.defineProperties(program.live, Object.getOwnPropertyDescriptors(agentState))
    program.generator ??= this.start(request, program.live)

    program.isBusy = true
    const { done, value } = await program.generator.next({
      agentState,
      toolResult: request.toolResult as ToolResultPart[],
      stepsComplete: request.stepsComplete,
      nResponses: request.nResponses,
    })
    program.isBusy = false
    if (done) return { done, value: null }
    if (isGenerator(value)) throw new TypeError('A generator was yielded. Write `yield*` to run it.')
    if (value instanceof Promise) throw new TypeError('A promise was yielded. Use `async function*` and `await` it.')
    return { done: false, value: value ?? null }
  }

  /** Runs the `finally` blocks of a generator that was stopped early. */
  end(programId: number): void {
    const program = this.running.get(programId)
    this.running.delete(programId)
    const unwind = async () => program?.generator?.return()
    const unwound = unwind().catch((error) => this.logger.error(error, '`handleSteps` threw as it was stopped.'))
    if (!program?.isBusy) this.unwinding.push(unwound)
  }

  /** Waits for the `finally` blocks of those that were stopped at a yield. */
  async endAll(): Promise<void> {
    for (const programId of this.running.keys()) this.end(programId)
    await Promise.all(this.unwinding)
  }

  private start({ start }: StepRequest, agentState: AgentState): StepGenerator | AsyncStepGenerator {
    const agent = start && this.agents[start.agentIndex]
    if (!start || typeof agent?.handleSteps !== 'function') throw new Error('`handleSteps` has already ended.')
    const { prompt, model } = start
    const params = (start.params ?? undefined) as AgentStepContext['params']
    const generator = agent.handleSteps({ agentState, prompt, params, model: model ?? undefined, logger: this.logger })
    if (isGenerator(generator)) return generator
    // An async function's failure would otherwise end this process, as an unhandled rejection.
    Promise.resolve(generator).catch(() => {})
    throw new TypeError('`handleSteps` must be a generator: write `function* (context) { ... }`.')
  }
}

function isGenerator(value: unknown): boolean {
  return typeof (value as Partial<Generator> | null | undefined)?.next === 'function'
}

/** The history is the script's to edit, so it is copied, but only if it is read. */
function withHistory(fields: object, history: Message[]): AgentState {
  let copy: unknown
  return Object.defineProperty({ ...fields } as AgentState, 'messageHistory', {
    enumerable: true,
    configurable: true,
    get: (): unknown => (copy ??= structuredClone(history)),
    set: (messages: unknown) => (copy = messages),
  })
}
