import type { InferredOptionTypes, Options } from 'yargs';
import { convertValue } from '../frontend/convert.ts';
import { enableEngineFlags } from '../node/engine-flags.ts';
import type { Signature } from '../runtime/manifest.ts';
import type { Model, Tensors, WasmModel } from '../runtime/model.ts';
import type { Dims } from '../runtime/sizes.ts';
import { counted, inContext, quote } from '../support/errors.ts';
import { RUN_COUNTER } from '../te/sources.ts';
import { randomInputs } from '../tune/random-inputs.ts';
import { portNamed, sizesGivenBy } from '../tune/run-values.ts';
import { badUsage } from './command.ts';
import { many, one } from './flags.ts';
import { note } from './terminal.ts';
import { assignments, parseSize, readNpy } from './values.ts';

// What `topi-run` and `topi-tune` share: a model's inputs, and the machine that it runs on.

export const RUN = 'The run:';
export const RUN_FLAGS = {
  input: many(RUN, "An input's value: x=x.npy"),
  threads: one(RUN, 'wasm: how many threads to use (default: 1)'),
} satisfies Record<string, Options>;
export type RunFlags = InferredOptionTypes<typeof RUN_FLAGS>;

export function threadsOf({ threads = '1' }: RunFlags): number {
  const count = parseSize(threads);
  if (!count) throw badUsage(`--threads takes a whole number of at least 1, not ${quote(threads)}`);
  return count;
}

export function prepareEngine(wide = false): void {
  if (!enableEngineFlags(wide)) note('note: V8 has no 256-bit mode here; it needs Node 24 or later on x86-64');
}

export function noteFewerThreads(model: Model): void {
  const { threads, threadsReason } = model as Partial<WasmModel>;
  if (threadsReason) note(`note: running on ${counted(threads ?? 1, 'thread')}, because ${threadsReason}`);
}

/** The files that `--input` names, as they are. */
export const readInputs = ({ input }: RunFlags): Tensors =>
  assignments('input', 'x=x.npy', input, (path) => (path === '' ? undefined : readNpy(path)));

/** `given`, each in the type of its input. */
export function convertInputs(signature: Signature, given: Tensors): Tensors {
  const entries = Object.entries(given).map(([name, value]) => {
    const { dtype } = portNamed(signature, name);
    const owner = `input ${quote(name)}`;
    return [name, inContext(owner, () => convertValue(value, dtype, (message) => note(`note: ${owner} ${message}`)))];
  });
  return Object.fromEntries(entries);
}

/** `given`, and seeded values for the other inputs. A symbol that nothing gives a size is 1. */
export function withRandomInputs(signature: Signature, given: Tensors, chosen: Dims = new Map()): Tensors {
  const dims = new Map([...chosen, ...sizesGivenBy(signature, given)]);
  for (const symbol of signature.symbols.filter((name) => !dims.has(name))) {
    note(`note: taking ${symbol} to be 1; choose its size with --dim ${symbol}=SIZE`);
    dims.set(symbol, 1);
  }
  const rest = signature.inputs.filter(({ name }) => !Object.hasOwn(given, name) && name !== RUN_COUNTER.name);
  return rest.length === 0 ? given : { ...given, ...randomInputs(signature, dims, rest) };
}
