import { readComprehensions } from '../../frontend/tc/read.ts';
import { evaluate, TopiError } from '../../index.ts';
import { nested, numbersOf } from './tensors.ts';

/** The graph of a `.tc` file that holds `text`. */
export function graphOf(text, options = {}) {
  return readComprehensions({ name: 'f.tc', bytes: new TextEncoder().encode(text), readBeside: undefined }, options);
}

function nest(shape, numbers) {
  if (shape.length === 0) return numbers[0];
  const step = numbers.length / shape[0];
  return Array.from({ length: shape[0] }, (_, i) => nest(shape.slice(1), numbers.slice(i * step, (i + 1) * step)));
}

export const nestedOf = (tensor) => nest(tensor.shape, numbersOf(tensor));

/** Values for a graph's inputs, from nested lists by name. */
export function inputsFor(graph, given) {
  return Object.fromEntries(graph.inputs.map(({ name, dtype }) => [name, nested(given[name], dtype)]));
}

/** Evaluates a program on nested lists, and gives its outputs as nested lists. */
export function run(text, given = {}, options = {}) {
  const graph = graphOf(text, options);
  const outputs = evaluate(graph, inputsFor(graph, given));
  return Object.fromEntries(Object.entries(outputs).map(([name, value]) => [name, nestedOf(value)]));
}

/** The user error that `action` throws. */
export function refusalOf(action) {
  try {
    action();
  } catch (error) {
    if (error instanceof TopiError) return error;
    throw error;
  }
  throw new Error('it was accepted');
}

const CALLEE = 'def g(float(L) A) -> (P, Q) { P(l) = A(l)  Q +=! A(l) }';

/** A program whose third line is `body`, which may use `X`, `W`, `alpha` and `g`, and must write `Y`. */
export const programWith = (body) => `${CALLEE}\ndef f(float(N) X, float(N,M) W, float alpha) -> (Y) {\n${body}\n}`;
