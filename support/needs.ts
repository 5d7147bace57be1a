import { type ErrorCode, TopiError } from './errors.ts';

/** What a model cannot be built without, and a run's inputs could tell. It is empty for what only the run itself finds. */
export interface Needs {
  /** The inputs whose values must be known. */
  readonly values?: readonly string[];
  /** The symbols whose sizes must be known. */
  readonly sizes?: readonly string[];
}

/** A refusal that a caller can answer without reading its message. */
export class NeedError extends TopiError {
  readonly needs: Needs;

  constructor(code: ErrorCode, message: string, needs: Needs) {
    super(code, message);
    this.needs = needs;
  }
}

/** What `error`, or one of its causes, asks to know. */
export function needsOf(error: unknown): Needs | undefined {
  if (error instanceof NeedError) return error.needs;
  return error instanceof TopiError ? needsOf(error.cause) : undefined;
}
