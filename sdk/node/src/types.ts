// The public types. Events and outputs are the generated ones, as loose as Codebuff's where programs rely on that.

import type * as agent from './agent-definition'
import type * as wire from './protocol'

type Awaitable<T> = T | Promise<T>
type EventOf<Type> = Extract<wire.Event, { type: Type }>

export type JSONObject = Record<string, agent.Json>
export type JSONArray = agent.Json[]

/** One entry of a history. consort ignores the three fields that are added here. */
export type Message = agent.Message & {
  providerOptions?: Record<string, JSONObject>
  keepDuringTruncation?: boolean
  keepLastTags?: string[]
}
export type SystemMessage = Message & { role: 'system' }
export type UserMessage = Message & { role: 'user' }
export type AssistantMessage = Message & { role: 'assistant' }
export type ToolMessage = Message & { role: 'tool'; toolCallId: string; toolName: string }
export type TextPart = Extract<agent.Part, { type: 'text' }>
export type ImagePart = Extract<agent.Part, { type: 'image' }>
export type TextContent = TextPart
/** `image` is base64. */
export type ImageContent = ImagePart
export type MessageContent = TextContent | ImageContent

export type PrintModeStart = EventOf<'start'>
/** All that an agent said in one reply. */
export type PrintModeText = EventOf<'text'>
export type PrintModeReasoningDelta = EventOf<'reasoning_delta'>
export type PrintModeToolCall = EventOf<'tool_call'>
export type PrintModeToolResult = Omit<EventOf<'tool_result'>, 'output'> & { output: agent.ToolResultPart[] }
export type PrintModeSubagentStart = EventOf<'subagent_start'>
export type PrintModeSubagentFinish = EventOf<'subagent_finish'> & { prompt?: string; params?: Record<string, any> }
export type PrintModeError = EventOf<'error'>
/** `totalCost` is in USD, and leaves out the calls that `usage.unpricedRequests` counts. */
export type PrintModeFinish = Omit<EventOf<'finish'>, 'totalCost'> & { totalCost: number }

/** What `handleEvent` is given. */
export type PrintModeEvent =
  | Exclude<wire.Event, { type: 'tool_result' | 'subagent_finish' | 'finish' }>
  | PrintModeToolResult
  | PrintModeSubagentFinish
  | PrintModeFinish
export type ConsortEvent = PrintModeEvent

/** What `handleStreamChunk` is given. A string is a piece of the root agent's text. */
export type StreamChunk =
  | string
  | { type: 'subagent_chunk'; agentId: string; agentType: string; chunk: string }
  | { type: 'reasoning_chunk'; agentId: string; ancestorRunIds: string[]; chunk: string }

/** What `onPermission` is asked. `rules` would allow the action for good. */
export type PermissionRequest = EventOf<'approval_request'>

/** What an agent gives back. The arrays hold {@link Message}s. */
export type AgentOutput =
  | { type: 'lastMessage'; value: any[] }
  | { type: 'allMessages'; value: any[] }
  | Extract<wire.AgentOutput, { type: 'structuredOutput' | 'error' }>

/** The options that a later run takes from `previousRun`, unless it gives its own. */
export type CarriedOptions = Pick<
  ConsortClientOptions,
  'skillsDir' | 'projectFiles' | 'knowledgeFiles' | 'userKnowledgeFiles' | 'maxAgentSteps'
>

export interface SessionState {
  fileContext: CarriedOptions & {
    projectRoot: string
    cwd: string
    /** The run's `agentDefinitions` by id, with `handleSteps` as source. Those with `mcpServers` are left out. */
    agentTemplates: Record<string, agent.AgentDefinition>
  }
  mainAgentState: Omit<agent.AgentState, 'messageHistory'> & {
    agentType: string | null
    messageHistory: Message[]
    stepsRemaining: number
    /** US cents, over this run and those before it. */
    creditsUsed: number
  }
  /** What consort needs to continue. Carry it along as it is. */
  consort?: Omit<wire.RunState, 'messageHistory' | 'agentType'>
}

/** How a run ended. It is plain JSON; pass it as `previousRun` to continue. */
export interface RunState {
  sessionState?: SessionState
  output: AgentOutput
  status?: wire.TurnStatus
  /** What all agents spent in this run. */
  usage?: wire.Usage
  /** What became of each change that was made in isolation. */
  changes?: wire.ChangeReport[]
  /** The commands that ran after the last edit, or `null` if the run changed no file. */
  checks?: wire.CheckReport[] | null
}

/** The options of `undo` and `redo`. */
export interface UndoOptions {
  /** What to do about files that the user may have changed too. The default, `refuse`, then changes no file at all. */
  onOverlap?: wire.OnOverlap
  /** Laid over the client's. Give it if the run's own `env` named another folder for consort's data. */
  env?: ConsortClientOptions['env']
}

/** The options of `rewind`. */
export interface RewindOptions extends UndoOptions {
  /** How many turns to take back. The default is 1. */
  turns?: number
  /** What to take back of them. The default is `both`. */
  scope?: wire.RewindScope
}

/** What came of a rewind. */
export interface RewindResult extends wire.RevertReport {
  /** Pass it as `previousRun` to go on from there. */
  run: RunState
  /** The earliest prompt that was taken back, or `null` if nothing was. */
  prompt: string | null
  /** The id of a conversation that keeps the talk that was taken back, or `null` if none was. */
  leftBehind: string | null
}

/** The part of a Zod 4 schema that is used. Any Standard Schema that can give its JSON Schema will do. */
export interface Schema<Input = any, Args = Input> {
  readonly '~standard': {
    readonly vendor: string
    readonly types?: { readonly input: Input; readonly output: Args } | undefined
    readonly validate: (value: unknown) => Awaitable<{
      readonly value?: unknown
      readonly issues?: readonly { message: string; path?: readonly (PropertyKey | { key: PropertyKey })[] }[]
    }>
  }
}

/** The second argument of a tool's function. */
export interface ToolContext {
  /** The agent that called. */
  agentId: string
  /** Aborted when nobody waits for the result any more. */
  signal: AbortSignal
}

/** A tool for the agents that list it in `toolNames`. */
export interface CustomToolDefinition<Name extends string = string, Args = any, Input = any> {
  toolName: Name
  description: string
  inputSchema: Schema<Input, Args> | agent.JsonSchema
  /** `false` lets the call run beside others of the same reply. */
  endsAgentStep?: boolean
  exampleInputs?: Input[]
  /** Returns `json` or `media` output parts. Any other value becomes one `json` part. A throw fails the call. */
  execute(input: Args, context?: ToolContext): unknown
}

/** A tool for the built-in leads and workers, and for the agents that list it. */
export interface HandlerToolDefinition {
  name: string
  description: string
  inputSchema: Schema | agent.JsonSchema
  handler(input: any, context: ToolContext): unknown
}

type Override<Input> = (input: Input, context: ToolContext) => Awaitable<agent.ToolResultPart[]>
type InputOf<Name extends keyof agent.ToolInputs> = agent.ToolInputs[Name]

/** Functions that run in place of built-in tools. */
export interface OverrideTools {
  /** Returns each path's text, or `null` if there is no such file. */
  read_files?: (input: { filePaths: string[] }, context: ToolContext) => Awaitable<Record<string, string | null>>
  write_file?: Override<any>
  str_replace?: Override<any>
  apply_patch?: Override<any>
  run_terminal_command?: Override<InputOf<'run_terminal_command'>>
  code_search?: Override<InputOf<'code_search'>>
  glob?: Override<InputOf<'glob'>>
  list_directory?: Override<InputOf<'list_directory'>>
  run_file_change_hooks?: Override<{ files: string[] }>
  /** Its value is `{ answers }` or `{ skipped: true }`. */
  ask_user?: Override<{ questions: wire.Question[] }>
}

export interface FileFilterResult {
  status: wire.FileStatus
}
/** Is given paths from the project's root. */
export type FileFilter = (filePath: string) => FileFilterResult

/** Options of a client. A run may give any of them in place of the client's. */
export interface ConsortClientOptions {
  /** The key of `model`'s provider, else of OpenRouter. `CODEBUFF_API_KEY` is used only if no other key will do. */
  apiKey?: string
  /** One model, as `provider/model`, for every agent. */
  model?: string
  /** How hard the lead thinks. Defaults to the configuration's effort, or else the model's own. */
  effort?: 'none' | 'minimal' | 'low' | 'medium' | 'high' | 'xhigh' | 'max'
  /** The project's folder. Defaults to the current one. */
  cwd?: string
  /**
   * Laid over `process.env`, for commands and for consort itself. A run's is merged with the client's, and only the
   * client's can choose the binary. Commands get no provider key.
   */
  env?: Record<string, string | undefined>

  /** How much agents may do unasked. Defaults to `auto`. */
  permissions?: 'read-only' | 'ask' | 'auto' | 'full'
  /** `basic` agrees to the weaker sandbox where the full one cannot be had. `full` declines it. */
  sandbox?: 'full' | 'basic'
  /** Rules such as `Bash(npm test)`, for what needs no approval. */
  allow?: string[]
  /** Rules for what is refused in every mode. A run's are added to the client's. */
  deny?: string[]
  /** Uses the project's agents, hooks and MCP servers, though `consort trust` has not been run. */
  trust?: boolean
  /**
   * Decides what would ask. Without this, all is refused. It is never asked to lift a limit on steps or spend.
   *
   * `true` means `once`. `conversation` keeps the request's `rules` for this run and those that continue it, and
   * `always` saves them for this project. `instead` refuses, and the model reads it. The request's `action` is for
   * people to read: match paths and commands with `allow` and `deny`.
   */
  onPermission?: (request: PermissionRequest) => Awaitable<boolean | wire.Decision | { instead: string }>
  /**
   * Hides files. `blocked` ones become deny rules, also in runs that continue this one, and `allow-example` marks a
   * text with `[TEMPLATE]`. It opens nothing that the permissions close.
   *
   * At a run's start it is asked about every file outside `.git` and `node_modules`. Any other file is checked only
   * when `read_files` reads it, so prefer `deny`. Above 200 blocked files, a folder that holds nothing else is blocked
   * whole, and above 2,000 files and folders the run is refused.
   */
  fileFilter?: FileFilter
  /** The model steps that one agent may take in a run. Defaults to 200. */
  maxAgentSteps?: number

  /** What must pass before a worker's change is merged. Defaults to the project's tests. */
  check?: string
  /** Prepares a worker's or a check's copy, such as an installer or a generator. */
  setup?: string
  /** Lets changes merge although tests that failed before them still fail. */
  acceptFailing?: boolean
  /** Lets changes merge that remove or rewrite tests. The result's `changes` list them. */
  allowTestChanges?: boolean
  /** Keeps the run going until this passes. If it does not, the status is `incomplete`. */
  until?: string
  /** Delivers commits on this new branch, and leaves the project's files alone. */
  branch?: string
  /** Works in a copy of the project, whose changes reach the project's files if they pass the check. */
  worktree?: boolean
  /** Further folders to work in. A relative path starts at `cwd`. */
  addDirs?: string[]

  /**
   * More agents, which the leads may spawn. A `handleSteps` function runs in this process, and a string runs in the
   * binary. If a run is stopped, it waits for a generator's `finally` blocks, unless that was in an `await`.
   */
  agentDefinitions?: agent.AgentDefinition[]
  /**
   * They run unasked in every mode, unless a deny rule names them. One may not be named like a tool that
   * `overrideTools` can replace, `ask_user` aside. One named like any other built-in tool replaces it.
   */
  customToolDefinitions?: (CustomToolDefinition | HandlerToolDefinition)[]
  /** A call passes the built-in tool's permission check first, and then runs outside the sandbox and undo. */
  overrideTools?: OverrideTools
  /** Holds `NAME/SKILL.md` files. */
  skillsDir?: string
  /** Text by path, for the file tree in prompts. Reads and edits use one that the disk lacks. Searches see the disk. */
  projectFiles?: Record<string, string>
  /** Text by path, in place of the project's instruction files. */
  knowledgeFiles?: Record<string, string>
  /** Text by path, beside the user's own instruction files. */
  userKnowledgeFiles?: Record<string, string>

  /**
   * Without it, a run whose root agent fails is rejected. Handlers are awaited one at a time, and agents do not wait
   * for them. If one throws, as with `onPermission` and `fileFilter`, the run stops and rejects with what was thrown.
   */
  handleEvent?: (event: PrintModeEvent) => unknown
  /** Gets text as it arrives. A `retry` event voids the chunks of the reply that failed. */
  handleStreamChunk?: (chunk: StreamChunk) => unknown
  /** Gets what `handleSteps` logs, and consort's notices as warnings. */
  logger?: agent.Logger
}
export type CodebuffClientOptions = ConsortClientOptions

/** Options of one run. */
export interface RunOptions {
  /** An id or a definition. Defaults to the agent of `previousRun`, else `base`. */
  agent?: string | agent.AgentDefinition
  prompt?: string
  params?: Record<string, any>
  /** Further text, and pictures and PDFs in base64 or as `data:` URLs. */
  content?: MessageContent[]
  /**
   * The history to start from. If the local journal still ends there, the run continues that conversation, and
   * otherwise starts a new one. A state carries {@link CarriedOptions}, deny rules and agent definitions, but no key,
   * custom tool or closure.
   */
  previousRun?: RunState
  /** Tool messages for the end of the history, before the prompt. */
  extraToolResults?: ToolMessage[]
  /** Interrupts the run, which then resolves with an `error` output. */
  signal?: AbortSignal
  /**
   * Chooses the lead that `base` stands for: `base-fast` for `free` and `lite`, `base-max` for `max`, and `base-plan`
   * for `ask`. `normal` and `experimental` change nothing.
   */
  costMode?: string
  /** Asked between the root agent's steps. What it returns joins the next request, and keeps the run going. */
  drainSteeringMessages?: () => Awaitable<string[]>
  /** Is given the run so far, at most once a second. It can be continued from. */
  onStateSnapshot?: (runState: RunState) => unknown
}
