// The caller's tools: custom ones in both of Codebuff's forms, and overrides of built-in ones.

import type { JsonSchema, ToolResultPart } from './agent-definition'
import { invalid, messageOf } from './error'
import type { CallerTool, ToolRequest } from './protocol'
import type { ConsortClientOptions, CustomToolDefinition, HandlerToolDefinition, Schema, ToolContext } from './types'

type Handler = (input: unknown, context: ToolContext) => unknown

/** Defines a tool, and infers the type of `execute`'s input from a Zod schema. */
export function getCustomToolDefinition<
  Name extends string,
  Args = Parameters<CustomToolDefinition['execute']>[0],
  Input = Args,
>(
  tool: Omit<CustomToolDefinition<Name, Args, Input>, 'execute' | 'exampleInputs'> & {
    exampleInputs?: NoInfer<Input>[]
    execute: (input: Args, context: ToolContext) => unknown
  },
): Required<CustomToolDefinition<Name, Args, Input>> {
  return { ...tool, endsAgentStep: tool.endsAgentStep ?? true, exampleInputs: tool.exampleInputs ?? [] }
}

export class Tools {
  private readonly custom = new Map<string, CustomToolDefinition & { listedOnly: boolean }>()
  private readonly overrides = new Map<string, Handler>()

  constructor({ customToolDefinitions = [], overrideTools = {} }: ConsortClientOptions) {
    for (const given of customToolDefinitions) {
      const tool = inOneForm(given)
      if (this.custom.has(tool.toolName)) throw invalid(`Two custom tools are named \`${tool.toolName}\`.`)
      this.custom.set(tool.toolName, tool)
    }
    for (const [name, handler] of Object.entries(overrideTools)) {
      if (typeof handler === 'function') this.overrides.set(name, (handler as Handler).bind(overrideTools))
      else if (handler !== undefined) throw invalid(`\`overrideTools.${name}\` must be a function.`)
    }
  }

  describe(): Promise<CallerTool[]> {
    const described = [...this.custom.values()].map(async (tool) => ({
      name: tool.toolName,
      description: tool.description,
      inputSchema: await jsonSchemaOf(tool.inputSchema).catch((error) => {
        throw invalid(`The \`inputSchema\` of \`${tool.toolName}\` cannot be used: ${messageOf(error)}`)
      }),
      exampleInputs: tool.exampleInputs ?? [],
      endsAgentStep: tool.endsAgentStep ?? true,
      listedOnly: tool.listedOnly,
      // A JSON Schema cannot say all that Zod accepts, such as a pattern's flags or a coerced number.
      checksInput: isSchema(tool.inputSchema),
    }))
    return Promise.all(described)
  }

  /** `ask_user` stays the engine's: its override answers the questions. */
  overridden(): string[] {
    return [...this.overrides.keys()].filter((name) => name !== 'ask_user')
  }

  async call({ name, input, agentId }: ToolRequest, signal: AbortSignal): Promise<ToolResultPart[]> {
    const tool = this.custom.get(name)
    if (!tool) throw new Error(`There is no custom tool \`${name}\`.`)
    return partsOf(await tool.execute(await parsed(input, tool.inputSchema), { agentId, signal }))
  }

  async callOverride({ name, input, agentId }: ToolRequest, signal: AbortSignal): Promise<ToolResultPart[]> {
    return partsOf(await this.overrides.get(name)?.(input, { agentId, signal }))
  }
}

function inOneForm(
  given: CustomToolDefinition | HandlerToolDefinition,
): CustomToolDefinition & { listedOnly: boolean } {
  const tool: Partial<CustomToolDefinition & HandlerToolDefinition> = given ?? {}
  const {
    toolName = tool.name,
    description = '',
    inputSchema = { type: 'object' },
    endsAgentStep,
    exampleInputs,
  } = tool
  const execute = (tool.execute ?? tool.handler) as Handler | undefined
  if (typeof toolName !== 'string') throw invalid('Each of `customToolDefinitions` needs a `toolName` or a `name`.')
  if (typeof execute !== 'function')
    throw invalid(`The tool \`${toolName}\` needs a function: \`execute\` or \`handler\`.`)
  const listedOnly = tool.toolName !== undefined
  return { toolName, description, inputSchema, endsAgentStep, exampleInputs, execute: execute.bind(given), listedOnly }
}

function isSchema(schema: Schema | JsonSchema): schema is Schema {
  return '~standard' in schema
}

async function jsonSchemaOf(schema: Schema | JsonSchema): Promise<object> {
  if (!isSchema(schema)) return schema
  const options = { io: 'input', unrepresentable: 'any' } as const
  const { jsonSchema } = schema['~standard'] as { jsonSchema?: { input(options: object): object } }
  let converted = jsonSchema?.input({ target: 'draft-2020-12', libraryOptions: options })
  // Zod Mini, and Zod before 4.2, keep the conversion apart from their schemas.
  if (!converted && '_zod' in schema) converted = (await import('zod/v4/core')).toJSONSchema(schema as never, options)
  if (!converted) throw new Error("Give a JSON Schema, or a Zod 4 schema. With Zod 3.25, import from 'zod/v4'.")
  return { ...converted, $schema: undefined }
}

/** Applies a Zod schema's defaults, refinements and transforms. A JSON Schema has been checked by the binary. */
async function parsed(input: unknown, schema: Schema | JsonSchema): Promise<unknown> {
  if (!isSchema(schema)) return input
  const { value, issues } = await schema['~standard'].validate(input)
  if (!issues) return value
  const problems = issues.map(({ path = [], message }) => {
    const field = path.map((step) => String(typeof step === 'object' ? step.key : step)).join('.')
    return field ? `${field}: ${message}` : message
  })
  throw new Error(`Invalid input, so nothing was done: ${problems.join('; ')}`)
}

/** Ordinary data may have a `type` too, as a list of files does. */
function isPart(part: Record<string, unknown> | null | undefined): boolean {
  if (part?.type === 'json') return 'value' in part || Object.keys(part).length === 1
  return part?.type === 'media' && 'data' in part && 'mediaType' in part
}

function partsOf(result: unknown): ToolResultPart[] {
  const areParts = Array.isArray(result) && result.length > 0 && result.every(isPart)
  const parts = areParts ? (result as ToolResultPart[]) : [{ type: 'json' as const, value: result }]
  return parts.map((part) => (part.type === 'json' ? { type: 'json', value: (part.value as unknown) ?? null } : part))
}
