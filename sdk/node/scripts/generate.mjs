// Writes src/protocol.ts from the JSON Schema that the binary derives from its Rust types.

import { spawn } from 'node:child_process'
import { writeFile } from 'node:fs/promises'
import { createInterface } from 'node:readline'
import { fileURLToPath } from 'node:url'

import { compile } from 'json-schema-to-typescript'
import { resolveConfig } from 'prettier'

export const target = fileURLToPath(new URL('../src/protocol.ts', import.meta.url))

/** The package cannot be asked, since it does not compile without the result. */
async function schemaOf(binary) {
  const server = spawn(binary, ['acp'], { stdio: ['pipe', 'pipe', 'inherit'] })
  server.stdin.write(JSON.stringify({ jsonrpc: '2.0', id: 1, method: '_consort/schema', params: {} }) + '\n')
  for await (const line of createInterface(server.stdout)) {
    server.stdin.end()
    const { result, error } = JSON.parse(line, restated)
    if (error) throw new Error(error.message)
    return result
  }
  throw new Error(`${binary} gave no schema.`)
}

/** Restates what the compiler would misread. It is called for every value of the schema, innermost first. */
function restated(_, node) {
  if (typeof node !== 'object' || node === null) return node
  const { allOf, ...rest } = node
  // It drops whatever stands beside a reference, such as an enum's tag, or makes a numbered copy of the target.
  if (allOf?.length === 1) return rest.properties ? { allOf: [...allOf, rest] } : allOf[0]
  if (node.type === 'object' && !node.properties && !node.additionalProperties) return { tsType: 'object' }
  // A schema that only describes allows any value, and not just any object.
  const onlyDescribes = Object.keys(node).every((key) => key === 'description' || key === 'default')
  if (onlyDescribes && (typeof node.description === 'string' || 'default' in node)) return { ...node, tsType: 'any' }
  // A field that may be absent is left out, and is never written as null.
  for (const [name, field] of Object.entries(node.type === 'object' ? (node.properties ?? {}) : {})) {
    if (node.required?.includes(name)) continue
    if (Array.isArray(field.type)) field.type = field.type.filter((type) => type !== 'null')
    if (field.anyOf) field.anyOf = field.anyOf.filter(({ type }) => type !== 'null')
  }
  return node
}

export async function generate(binary) {
  return compile(await schemaOf(binary), 'Methods', {
    bannerComment: '// Generated from the Rust types by `npm run generate`. Do not edit.',
    additionalProperties: false,
    unknownAny: false,
    style: await resolveConfig(target),
  })
}

if (process.argv[1] === fileURLToPath(import.meta.url)) {
  await writeFile(target, await generate(process.env.CONSORT_BIN || 'consort'))
}
