import { quote, TopiError } from '../support/errors.ts';
import { checkOutsideCells } from '../te/cell/membership.ts';
import { bodyOf, freeIn } from '../te/control.ts';
import { RUN_COUNTER } from '../te/sources.ts';
import { Tensor } from '../te/tensor.ts';

/** A model as the compiler takes it. Its stages are whatever the outputs are computed from. */
export interface Graph {
  /** What reports call it. `readGraph` gives the name of its file. */
  readonly name?: string;
  /** Placeholders, each with a name of its own. */
  readonly inputs: readonly Tensor[];
  /** By the name that a run gives them under. */
  readonly outputs: ReadonlyMap<string, Tensor>;
  /** Lists of node names that must each form one kernel. */
  readonly together?: readonly (readonly string[])[];
  /** Set by `gradient`: what the last outputs are the gradients of. */
  readonly gradient?: { readonly of: string; readonly wrt: readonly string[]; readonly head?: string };
  /** What was legal in the model but probably not meant. */
  readonly warnings?: readonly string[];
}

/** A graph as a program writes it: the outputs may also be an object, or a list of named tensors. */
export interface GraphLike extends Omit<Graph, 'outputs'> {
  readonly outputs: Graph['outputs'] | readonly Tensor[] | Readonly<Record<string, Tensor>>;
}

export const MAX_NODES = 100_000;

function checkDistinct(what: string, names: readonly string[]): void {
  const seen = new Set<string>();
  for (const name of names) {
    if (seen.has(name))
      throw new TopiError('definition', `two ${what} are named ${quote(name)}; give each its own name`);
    seen.add(name);
  }
}

function namedOutputs(outputs: GraphLike['outputs']): (readonly [string, Tensor])[] {
  if (Array.isArray(outputs)) return outputs.map((tensor) => [tensor?.name, tensor]);
  return Symbol.iterator in outputs ? [...(outputs as Graph['outputs'])] : Object.entries(outputs);
}

/** Checks what a program passed as a graph, and gives it in the one form that passes use. */
export function toGraph(given: GraphLike): Graph {
  if (!Array.isArray(given?.inputs) || typeof given.outputs !== 'object' || given.outputs === null) {
    throw new TopiError('definition', 'a graph is { inputs, outputs }, or what readGraph gives once awaited');
  }
  const named = namedOutputs(given.outputs);
  const results = named.map(([, tensor]) => tensor);
  if (named.length === 0) throw new TopiError('definition', 'a graph needs at least one output');
  if (![...given.inputs, ...results].every((tensor) => tensor instanceof Tensor)) {
    throw new TopiError('definition', 'the inputs and outputs of a graph must be te tensors');
  }
  checkDistinct(
    'inputs',
    given.inputs.map(({ name }) => name),
  );
  checkDistinct(
    'outputs',
    named.map(([name]) => name),
  );
  const isNames = (names: unknown): boolean => Array.isArray(names) && names.every((name) => typeof name === 'string');
  if (given.together !== undefined && !(Array.isArray(given.together) && given.together.every(isNames)))
    throw new TopiError('definition', '"together" must be a list of lists of node names, as [["a", "b"]]');
  checkOutsideCells(results);
  const computed = given.inputs.find(({ op }) => op.kind !== 'placeholder');
  if (computed) throw new TopiError('definition', `${computed} is listed as an input, but is not a te.placeholder`);

  const listed = new Set(given.inputs);
  const unlisted = freeIn(bodyOf(results)).tensors.find((tensor) => !listed.has(tensor) && tensor !== RUN_COUNTER);
  if (unlisted) throw new TopiError('definition', `the outputs need ${unlisted}, which is not among the inputs`);
  return { inputs: given.inputs, outputs: new Map(named), together: given.together, warnings: given.warnings };
}
