import { parse } from 'acorn';
import { transform } from 'sucrase';
import type { Buildable, BuildOptions } from '../../compile/build-options.ts';
import * as library from '../../portable.ts';
import type { Tensors } from '../../runtime/model.ts';
import { quote, TopiError } from '../../support/errors.ts';

/** What a program exports. */
export interface Definition {
  readonly graph: Buildable;
  readonly options?: BuildOptions;
  /** For some or all of the inputs. The others are random. */
  readonly values?: Tensors;
}

/** What stack traces call the user's code. Its lines keep their numbers. */
export const SCRIPT_URL = 'playground-program';
const MAX_PRINTED = 200;

function require(name: string): unknown {
  if (name === 'topi-ts') return library;
  throw new TopiError('usage', `cannot import ${quote(name)}; the playground has only "topi-ts"`);
}

/** The compiler's own objects print themselves. */
function shown(value: unknown): string {
  if (ArrayBuffer.isView(value)) return `[${(value as Uint8Array).join(', ')}]`;
  if (Array.isArray(value)) return `[${value.map(shown).join(', ')}]`;
  if (typeof value !== 'object' || value?.toString !== Object.prototype.toString) return String(value);
  const entries = Object.entries(value).map(([key, inner]) => `${key}: ${shown(inner)}`);
  return `{ ${entries.join(', ')} }`;
}

/** Runs a TypeScript module, and adds what it logs to `printed`. */
export async function runScript(text: string, printed: string[]): Promise<Definition> {
  const { code } = transform(text, { transforms: ['typescript', 'imports'], disableESTransforms: true });
  const wrapped = `(async (require, exports, console) => {${code}\n})`;
  // Sucrase lets some mistakes pass, such as a name that is declared twice, and the engine would not say where they are.
  parse(wrapped, { ecmaVersion: 'latest' });
  const log = (...values: unknown[]): void => {
    if (printed.length < MAX_PRINTED) printed.push(values.map(shown).join(' '));
  };
  const exports: Partial<Definition> & { default?: Buildable } = {};
  // biome-ignore lint/security/noGlobalEval: running the user's program is this worker's job
  const start = globalThis.eval(`${wrapped}\n//# sourceURL=${SCRIPT_URL}`);
  await start(require, exports, { ...console, log, info: log, warn: log, error: log });
  if (!exports.default)
    throw new TopiError('usage', 'end the program with its graph: export default { inputs: [x], outputs: { y } }');
  const chosen = ['target', 'fuse'].find((key) => Object.hasOwn(exports.options ?? {}, key));
  if (chosen) throw new TopiError('usage', `take ${quote(chosen)} out of the options, and choose it in the toolbar`);
  return { graph: await exports.default, options: exports.options, values: exports.values };
}
