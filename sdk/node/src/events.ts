// Hands a run's events to the caller's handlers, one at a time and in Codebuff's shapes.

import type { Logger } from './agent-definition'
import type { Event } from './protocol'
import type { ConsortClientOptions, PrintModeEvent, PrintModeSubagentStart, StreamChunk } from './types'

/** The events that follow the end of an agent's reply. */
const AFTER_A_REPLY = new Set<Event['type']>(['usage', 'tool_call', 'subagent_finish', 'error'])

export class Delivery {
  private readonly children = new Map<string, PrintModeSubagentStart>()
  /** What each agent has said of its present reply. */
  private readonly said = new Map<string, string>()
  private queue: Promise<unknown> = Promise.resolve()
  private broken = false

  constructor(
    private readonly handlers: Pick<ConsortClientOptions, 'handleEvent' | 'handleStreamChunk' | 'logger'>,
    private readonly onThrow: (error: unknown) => void,
  ) {}

  event(event: Event): void {
    const { logger } = this.handlers
    if (AFTER_A_REPLY.has(event.type) && 'agentId' in event && event.agentId) this.endReply(event.agentId)
    switch (event.type) {
      case 'text': {
        const { agentId, text } = event
        const agentType = this.children.get(agentId)?.agentType
        this.said.set(agentId, (this.said.get(agentId) ?? '') + text)
        return this.chunk(agentType === undefined ? text : { type: 'subagent_chunk', agentId, agentType, chunk: text })
      }
      case 'reasoning_delta': {
        const { runId, ancestorRunIds, text } = event
        this.chunk({ type: 'reasoning_chunk', agentId: runId, ancestorRunIds, chunk: text })
        break
      }
      case 'retry':
        this.said.delete(event.agentId)
        break
      case 'subagent_start':
        this.children.set(event.agentId, event)
        break
      case 'subagent_finish': {
        const start = this.children.get(event.agentId)
        return this.emit({ ...start, ...event })
      }
      case 'log':
        this.enqueue(() => logger?.[event.level as keyof Logger]({ agentId: event.agentId }, event.text))
        break
      case 'notice':
        this.enqueue(() => logger?.warn({}, event.message))
        break
      case 'finish':
        for (const agentId of this.said.keys()) this.endReply(agentId)
        return this.emit({ ...event, totalCost: event.usage.knownCost })
    }
    this.emit(event as PrintModeEvent)
  }

  /** Calls a handler once those before it have settled. After one has thrown, none is called. */
  enqueue(handle: () => unknown): void {
    this.queue = this.queue
      .then(() => this.broken || handle())
      .catch((error) => {
        this.broken = true
        this.onThrow(error)
      })
  }

  async drained(): Promise<void> {
    await this.queue
  }

  private endReply(agentId: string): void {
    const text = this.said.get(agentId)
    this.said.delete(agentId)
    if (text) this.emit({ type: 'text', agentId, text })
  }

  private emit(event: PrintModeEvent): void {
    const { handleEvent } = this.handlers
    if (handleEvent) this.enqueue(() => handleEvent(event))
  }

  private chunk(chunk: StreamChunk): void {
    const { handleStreamChunk } = this.handlers
    if (handleStreamChunk) this.enqueue(() => handleStreamChunk(chunk))
  }
}
