import { postOrder } from '../ir/traverse.ts';
import { quote, TopiError } from '../support/errors.ts';
import { checkOptions } from '../support/options.ts';
import { suggestion } from '../support/spelling.ts';
import { nodesGiving } from '../te/control.ts';
import { tensorsReadBy } from '../te/gradient/bodies.ts';
import { gradient as gradientOf } from '../te/gradient/gradient.ts';
import { Tensor } from '../te/tensor.ts';
import { type Graph, type GraphLike, toGraph } from './graph.ts';

export interface GradientOptions {
  /** The output to differentiate. */
  readonly of: string;
  /** Float inputs or constants. */
  readonly wrt: readonly string[];
  /** The name of a new input, which holds the gradient of that output. Without it, the output's sum is differentiated. */
  readonly head?: string;
}

function constantsOf({ outputs }: Graph): Tensor[] {
  const results = [...outputs.values()];
  const nodes = postOrder(nodesGiving(results, []), (node) => nodesGiving(tensorsReadBy(node), []));
  return [...new Set([...results, ...nodes.flatMap(tensorsReadBy)])].filter(({ op }) => op.kind === 'constant');
}

function refuse(problem: string): never {
  throw new TopiError('usage', `gradient: ${problem}`);
}

/** A graph with the outputs of `given`, and then `grad_NAME` for each name in `wrt`. */
export function gradient(given: GraphLike, options: GradientOptions): Graph {
  checkOptions('gradient', options, ['of', 'wrt', 'head']);
  const [graph, { of, wrt, head }] = [toGraph(given), options ?? {}];
  if (typeof of !== 'string' || !Array.isArray(wrt) || wrt.length === 0)
    refuse('the options must have "of", the name of an output, and "wrt", a list of names');
  const y =
    graph.outputs.get(of) ?? refuse(`the model has no output ${quote(of)}${suggestion(of, graph.outputs.keys())}`);
  const constants = constantsOf(graph);
  // The literal that an importer makes of a weight has its name.
  const weights = constants.filter(({ rank }) => rank > 0);
  const tensors = wrt.map((name, i) => {
    if (wrt.indexOf(name) < i) refuse(`${quote(name)} is named twice`);
    if (graph.outputs.has(`grad_${name}`)) refuse(`the model already has an output ${quote(`grad_${name}`)}`);
    const [found, other] =
      [graph.inputs, weights, constants]
        .map((list) => list.filter((each) => each.name === name))
        .find(({ length }) => length > 0) ?? [];
    if (other) refuse(`several constants are named ${quote(name)}; give each its own name`);
    const known = [...graph.inputs, ...constants].map((each) => each.name);
    return (
      found ??
      refuse(
        `the model has no input ${quote(name)}, and reads no such constant, unless as a literal${suggestion(name, known)}`,
      )
    );
  });
  const seed = head === undefined ? undefined : new Tensor(head, y.dtype, y.shape, { kind: 'placeholder' });
  const gradients = gradientOf(y, tensors, seed).map((each, i) => [`grad_${wrt[i]}`, each] as const);
  const inputs = seed ? [...graph.inputs, seed] : graph.inputs;
  return {
    ...graph,
    name: given.name,
    inputs,
    outputs: new Map([...graph.outputs, ...gradients]),
    gradient: { of, wrt, head },
  };
}
