// Uses the types as programs written for `@codebuff/sdk` do.

import { z } from 'zod/v4'

import { CodebuffClient, getCustomToolDefinition, loadLocalAgents, withAdditionalMessage } from 'consort-sdk'
import type {
  AgentDefinition,
  CodebuffClientOptions,
  CustomToolDefinition,
  Message,
  PrintModeEvent,
  RunState,
} from 'consort-sdk'

const status = getCustomToolDefinition({
  toolName: 'order_status',
  description: 'Looks an order up.',
  inputSchema: z.object({ number: z.number(), detail: z.enum(['short', 'long']).default('short') }),
  exampleInputs: [{ number: 1 }],
  execute: async ({ number, detail }) => [{ type: 'json' as const, value: `${number.toFixed()} ${detail.trim()}` }],
})
const tools: CustomToolDefinition[] = [status]

const clerk: AgentDefinition = {
  id: 'clerk',
  displayName: 'Clerk',
  model: 'anthropic/claude-opus-5-6',
  toolNames: ['order_status', 'read_files'],
  providerOptions: { order: ['anthropic'], max_price: { prompt: 1 } },
  inputSchema: { prompt: { type: 'string' }, params: { type: 'object', properties: { n: { type: 'number' } } } },
  *handleSteps({ params, logger, agentState }) {
    const { toolResult } = yield { toolName: 'glob', input: { pattern: params?.glob ?? 'package.json' } }
    const [first] = toolResult ?? []
    logger.info({ first: first?.type === 'json' && first.value, length: agentState.messageHistory.length }, 'listed')
    yield 'STEP_ALL'
  },
}

function describe(event: PrintModeEvent): string {
  switch (event.type) {
    case 'text':
      return event.text
    case 'tool_call':
      return `${event.toolName} ${event.input.number}`
    case 'tool_result':
      return event.output.map((part) => (part.type === 'json' ? JSON.stringify(part.value) : part.mediaType)).join()
    case 'subagent_finish':
      return `${event.displayName} ${event.prompt}`
    case 'finish':
      return event.totalCost.toFixed(2)
    default:
      return event.type
  }
}

const options: CodebuffClientOptions = {
  apiKey: process.env.CODEBUFF_API_KEY,
  cwd: process.cwd(),
  agentDefinitions: [clerk, ...Object.values(await loadLocalAgents({ verbose: true }))],
  customToolDefinitions: tools,
  handleEvent: (event) => console.log(describe(event)), // prints: order_status 7
  handleStreamChunk: async (chunk) => void process.stdout.write(typeof chunk === 'string' ? chunk : chunk.chunk),
  fileFilter: (path) => (path === '.env' ? { status: 'blocked' } : { status: 'allow' }),
  overrideTools: {
    read_files: async ({ filePaths }) => Object.fromEntries(filePaths.map((path) => [path, null])),
    write_file: async ({ path }) => [{ type: 'json', value: { file: path, errorMessage: 'Read-only.' } }],
    run_terminal_command: async ({ command }) => [{ type: 'json', value: { command, stdout: '' } }],
  },
  logger: console,
}
const client = new CodebuffClient(options)

const first: RunState = await client.run({ agent: 'clerk', prompt: 'Where is order 7?', costMode: 'normal' })
if (first.output.type === 'error') throw new Error(`${first.output.statusCode} ${first.output.message}`)
if (first.output.type === 'lastMessage') console.log(`said ${first.output.value[0].content[0].text}`) // prints: said 7 short
if (first.output.type === 'structuredOutput') console.log(first.output.value?.anything)

const message: Message = { role: 'user', content: [{ type: 'text', text: 'Thanks.' }], keepDuringTruncation: true }
const previousRun = withAdditionalMessage({ runState: first, message })
const second = await client.run({ agent: 'codebuff/base@0.0.16', prompt: 'Sum up.', previousRun })
console.log(second.sessionState?.mainAgentState.creditsUsed.toFixed(), second.sessionState?.fileContext.projectRoot)
