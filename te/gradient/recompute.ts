import { estimateVolume, pointsIn } from '../../ir/estimate.ts';
import type { Expr } from '../../ir/expr.ts';
import { isFloatFunction } from '../../ir/operations.ts';
import { nodesOf, postOrder } from '../../ir/traverse.ts';
import { giverOf } from '../control.ts';
import {
  Compute,
  computeOf,
  exprsIn,
  isMap,
  isSequential,
  type Labels,
  loopsOf,
  producersOf,
  stagesOf,
  withInputs,
} from '../definition.ts';
import { factorsOf } from '../patterns.ts';
import type { Tensor } from '../tensor.ts';

// Whatever the backward pass reads of the forward pass is stored, and stays in memory until then. This has it compute
// again what is cheap, or much larger than what it is made from. The results are the same either way.

/** The most stages that are repeated for one value. */
const MAX_CHAIN = 6;
/** A tensor this many times smaller, such as the mean of each row, is as good as free to keep. */
const SMALL = 8;

const sizeOf = ({ shape }: Tensor | Compute): number => estimateVolume(shape);
const holds = ({ definition }: Compute, test: (node: Expr) => boolean): boolean =>
  nodesOf(exprsIn(definition)).some(test);
const isCostly = (node: Expr): boolean =>
  (node.kind === 'unary' && isFloatFunction(node.op)) || (node.kind === 'binary' && ['pow', 'atan2'].includes(node.op));
const mayRepeat = ({ definition, labels, outputs }: Compute): boolean =>
  outputs.length === 1 && !isSequential(definition) && !labels.isBoundary && !labels.gpuForm && !labels.start;

/** Whether a stage is a formula of much smaller tensors, as a causal mask is. */
const isExpansion = (stage: Compute): boolean =>
  isMap(stage.definition) && mayRepeat(stage) && stage.inputs.every((input) => sizeOf(input) * SMALL <= sizeOf(stage));

/** The stages from a product that is larger than its factors through a softmax of it, as in an attention. */
function scoreStages(forward: readonly Compute[]): Set<Compute> {
  const regions = new Map<Compute, Compute[]>();
  for (const stage of forward.filter(mayRepeat)) {
    const region = producersOf(stage.inputs)
      .map((producer) => regions.get(producer))
      .find((found) => found);
    if (factorsOf(stage.definition)) {
      if (stage.inputs.every((input) => sizeOf(input) < sizeOf(stage))) regions.set(stage, [stage]);
    } else if (region && pointsIn(loopsOf(stage.definition)) <= sizeOf(region[0])) {
      region.push(stage);
      regions.set(stage, region);
    }
  }
  const isSoftmax = (region: readonly Compute[]): boolean =>
    region.some((stage) => holds(stage, (node) => node.kind === 'unary' && node.op === 'exp')) &&
    region.slice(1).some(({ definition }) => definition.reduction);
  const scores = [...new Set(regions.values())].filter(isSoftmax).flat();
  return new Set(postOrder(scores, ({ inputs }) => producersOf(inputs).filter(isExpansion)));
}

/** The cheap maps that give `tensor` from what is at hand, if there are such. */
function chainTo(tensor: Tensor, kept: ReadonlySet<Tensor>): Compute[] | undefined {
  const isAtHand = (input: Tensor): boolean => kept.has(input) || sizeOf(input) * SMALL <= sizeOf(tensor);
  let count = 0;
  const chain = postOrder(producersOf([tensor]), ({ inputs }) =>
    ++count > MAX_CHAIN ? [] : producersOf(inputs.filter((input) => !isAtHand(input))),
  );
  const isCheap = (stage: Compute): boolean => isMap(stage.definition) && mayRepeat(stage) && !holds(stage, isCostly);
  return chain.length <= MAX_CHAIN && chain.every(isCheap) ? chain : undefined;
}

/** `gradients`, reading copies of some of the stages behind `results`. */
export function withRecomputation(gradients: readonly Tensor[], results: readonly Tensor[], start: number): Tensor[] {
  const backward = stagesOf(gradients).filter(({ id }) => id > start);
  const read = [...new Set([...gradients, ...backward.flatMap(({ inputs }) => inputs)])];
  // A branch or a loop would go on reading the old stages.
  if (read.some((tensor) => (giverOf(tensor)?.id ?? 0) > start)) return [...gradients];
  const forward = stagesOf(results);
  const repeated = scoreStages(forward);
  const kept = new Set<Tensor>(results);
  for (const tensor of read.filter((each) => each.id < start && computeOf(each)).sort((a, b) => a.id - b.id)) {
    if (kept.has(tensor) || repeated.has(tensor.op as Compute)) continue;
    const chain = chainTo(tensor, kept);
    if (chain) for (const stage of chain) repeated.add(stage);
    else kept.add(tensor);
  }

  const copies = new Map<Tensor, Tensor>();
  const current = (tensor: Tensor): Tensor => (kept.has(tensor) ? tensor : (copies.get(tensor) ?? tensor));
  for (const stage of [...forward.filter((each) => repeated.has(each)), ...backward]) {
    const { gradient } = stage.labels;
    // A second gradient may be taken in the original, so the copy passes its own on to that.
    const labels: Labels = repeated.has(stage)
      ? { ...stage.labels, isRepeated: true, gradient: { inputs: stage.outputs, backward: (head) => [head] } }
      : { ...stage.labels, gradient: gradient && { ...gradient, inputs: gradient.inputs.map(current) } };
    const { outputs } = new Compute(withInputs(stage.definition, current), labels);
    for (const [i, output] of stage.outputs.entries()) copies.set(output, outputs[i]);
  }
  return gradients.map(current);
}
