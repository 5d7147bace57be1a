import type { PortInfo, Signature } from '../runtime/manifest.ts';
import type { Tensors } from '../runtime/model.ts';
import { withZeros } from '../runtime/streams.ts';
import { quote, TopiError } from '../support/errors.ts';
import { suggestion } from '../support/spelling.ts';
import { RUN_COUNTER } from '../te/sources.ts';

// What goes into one run of a model and comes out of it, for the commands and the playground.

export function portNamed({ inputs }: Signature, name: string): PortInfo {
  const port = inputs.find((input) => input.name === name);
  if (port) return port;
  const names = inputs.map((input) => input.name);
  throw new TopiError('input', `the model has no input ${quote(name)}${suggestion(name, names)}`);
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
