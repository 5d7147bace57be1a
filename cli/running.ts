import type { InferredOptionTypes, Options } from 'yargs';
import { convertValue } from '../frontend/convert.ts';
import { enableEngineFlags } from '../node/engine-flags.ts';
import type { PortInfo, Signature } from '../runtime/manifest.ts';
import type { Model, Tensors, WasmModel } from '../runtime/model.ts';
import type { Dims } from '../runtime/sizes.ts';
import { withZeros } from '../runtime/streams.ts';
import { counted, inContext, quote, TopiError } from '../support/errors.ts';
import { suggestion } from '../support/spelling.ts';
import { RUN_COUNTER } from '../te/sources.ts';
import { randomInputs } from '../tune/random-inputs.ts';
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

export function portNamed({ inputs }: Signature, name: string): PortInfo {
  const port = inputs.find((input) => input.name === name);
  if (port) return port;
  const names = inputs.map((input) => input.name);
  throw new TopiError('input', `the model has no input ${quote(name)}${suggestion(name, names)}`);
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

/** The sizes that a shape for `port` gives to its symbols. */
export const symbolSizes = (port: PortInfo, shape: readonly (number | string)[]): [string, number][] =>
  port.shape.flatMap((dim, axis) =>
    typeof dim === 'string' && typeof shape[axis] === 'number' ? [[dim, shape[axis]]] : [],
  );

/** The sizes that some inputs give to the symbols. */
export function sizesGivenBy(signature: Signature, given: Tensors): Map<string, number> {
  const dims = new Map<string, number>();
  for (const [name, { shape, data }] of Object.entries(given)) {
    const port = portNamed(signature, name);
    for (const [symbol, size] of symbolSizes(port, shape)) dims.set(symbol, size);
    if (port.binds !== undefined) dims.set(port.binds, Number(data[0]));
  }
  return dims;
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

const statePorts = ({ inputs, outputs, states = [] }: Signature): [input: PortInfo, output: PortInfo][] =>
  states.map(({ input, output }) => [inputs[input], outputs[output]]);

/** `given`, and zeros for each state that it leaves out. */
export function withFirstState(signature: Signature, given: Tensors): Tensors {
  const isGiven = ({ name }: PortInfo): boolean => Object.hasOwn(given, name);
  const missing = statePorts(signature).filter(([input]) => !isGiven(input));
  if (missing.length === 0) return given;
  const values = withZeros(
    signature,
    signature.inputs.map((port) => (isGiven(port) ? given[port.name] : undefined)),
  );
  return {
    ...given,
    ...Object.fromEntries(missing.map(([input]) => [input.name, values[signature.inputs.indexOf(input)]])),
  };
}

/** The outputs of a run, and the state that it left under the names of the outputs that gave it. */
export function withNextState(signature: Signature, outputs: Tensors, state: Tensors): Tensors {
  const own = statePorts(signature).filter(([{ name }]) => name !== RUN_COUNTER.name);
  return { ...outputs, ...Object.fromEntries(own.map(([input, output]) => [output.name, state[input.name]])) };
}
