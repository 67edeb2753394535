// Loads and checks what users keep in files. The binary reads them, so TypeScript agents need no loader here.

import { resolve } from 'node:path'

import type { AgentDefinition, McpServer } from './agent-definition'
import { Connection } from './connection'
import { invalid } from './error'
import { checked, placeOf } from './options'
import type { FileProblem, LoadRequest, Methods, Skill } from './protocol'
import { describeAgent } from './run'

/** Its `handleSteps` is a reference to its file, where `run` finds the generator with its imports. */
export type LoadedAgentDefinition = AgentDefinition & { displayName: string; _sourceFilePath: string }
export type LoadedAgents = Record<string, LoadedAgentDefinition>
export type AgentValidationError = FileProblem
export interface LoadLocalAgentsResult {
  agents: LoadedAgents
  validationErrors: AgentValidationError[]
}
export type SkillDefinition = Skill
export type SkillsMap = Record<string, SkillDefinition>
export interface LoadedMCPConfig {
  mcpServers: Record<string, McpServer>
  /** The last file that was read. */
  _sourceFilePath: string
}
export interface ValidationResult {
  success: boolean
  validationErrors: { id: string; message: string }[]
  errorCount: number
}

interface LoadOptions {
  /** The project's folder. Defaults to the current one. */
  cwd?: string
  /** Prints each problem to standard error. */
  verbose?: boolean
}
export type LoadSkillsOptions = LoadOptions & { skillsPath?: string }
type LoadAgentsOptions = LoadOptions & { agentsPath?: string; validate?: boolean }
export interface ValidateAgentsOptions {
  /** There is no hosted store to ask. */
  remote?: false
}

const LOAD_OPTIONS = { cwd: 'string', verbose: 'boolean' } as const

/** The script agents in `agentsPath`, or in the `.agents` of the home folder, the project's parent and the project. */
export function loadLocalAgents(options: LoadAgentsOptions & { validate: true }): Promise<LoadLocalAgentsResult>
export function loadLocalAgents(options?: LoadAgentsOptions & { validate?: false }): Promise<LoadedAgents>
export async function loadLocalAgents(options: LoadAgentsOptions = {}): Promise<LoadedAgents | LoadLocalAgentsResult> {
  const given = checked(options, { ...LOAD_OPTIONS, agentsPath: 'string', validate: 'boolean' })
  const { found: agents, problems } = await ask('_consort/load_agents', requestOf(given, given.agentsPath))
  report(problems, given)
  return given.validate ? { agents, validationErrors: problems } : agents
}

/** The skills in `skillsPath`, or in `.claude/skills` and `.agents/skills` of the home folder and the project. */
export async function loadSkills(options: LoadSkillsOptions = {}): Promise<SkillsMap> {
  const given = checked(options, { ...LOAD_OPTIONS, skillsPath: 'string' })
  const { found, problems } = await ask('_consort/load_skills', requestOf(given, given.skillsPath))
  report(problems, given)
  return found
}

/** The servers in each `.agents/mcp.json`, as written. Their variables are expanded when they start. */
export async function loadMCPConfig(options: LoadOptions = {}): Promise<LoadedMCPConfig> {
  const given = checked(options, LOAD_OPTIONS)
  const { found, problems } = await ask('_consort/load_servers', requestOf(given))
  report(problems, given)
  const mcpServers = Object.entries(found).map(([name, server]) => [name, server.config as McpServer] as const)
  return { mcpServers: Object.fromEntries(mcpServers), _sourceFilePath: Object.values(found).at(-1)?.filePath ?? '' }
}

/** Says what a run would refuse, ignore or put right in these definitions. */
export async function validateAgents(
  definitions: AgentDefinition[],
  options: ValidateAgentsOptions = {},
): Promise<ValidationResult> {
  if (checked(options, { remote: 'boolean' }).remote) {
    throw invalid('The option `remote` is not supported. There is no hosted store of agents.')
  }
  const validationErrors = await ask('_consort/validate_agents', { definitions: definitions.map(describeAgent) })
  return { success: validationErrors.length === 0, validationErrors, errorCount: validationErrors.length }
}

function requestOf({ cwd }: LoadOptions, folder?: string): LoadRequest {
  return { place: placeOf({ cwd }), folder: folder === undefined ? null : resolve(folder) }
}

function report(problems: FileProblem[], { verbose }: LoadOptions): void {
  if (verbose) problems.forEach(({ filePath, message }) => console.error(`${filePath}: ${message}`))
}

async function ask<M extends keyof Methods['requests']>(method: M, params: Methods['requests'][M]['params']) {
  const connection = new Connection(process.env)
  return connection.request(method, params).finally(() => connection.close())
}
