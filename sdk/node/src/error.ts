import { inspect } from 'node:util'

import type { RunState } from './types'

/** Why a call to consort was rejected. */
export class ConsortError extends Error {
  override readonly name = 'ConsortError'

  constructor(
    /** `invalid`: an option or the configuration. `binary`: it is missing or has stopped. `failed`: anything else. */
    readonly code: 'invalid' | 'binary' | 'failed',
    message: string,
    /** What a failed run left, to continue from. */
    readonly runState?: RunState,
  ) {
    super(message)
  }
}

export function invalid(message: string): ConsortError {
  return new ConsortError('invalid', message)
}

export function messageOf(thrown: unknown): string {
  if (typeof thrown === 'string') return thrown
  const message = (thrown as Partial<Error> | null | undefined)?.message
  return typeof message === 'string' ? message : inspect(thrown)
}
