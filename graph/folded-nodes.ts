import { postOrder } from '../ir/traverse.ts';
import type { Compute, FoldedNode } from '../te/definition.ts';
import type { Tensor } from '../te/tensor.ts';

// Which of the model's nodes a constant was computed from, for reports. It holds names alone, so that it keeps no weight alive.

interface History {
  readonly nodes: readonly FoldedNode[];
  readonly earlier: readonly History[];
}

const histories = new WeakMap<Tensor, History>();

const historiesOf = (tensors: readonly Tensor[]): History[] => tensors.flatMap((tensor) => histories.get(tensor) ?? []);

export const foldedNode = ({ name, labels }: Compute, as: FoldedNode['as']): FoldedNode => ({
  name,
  operator: labels.origin?.operator ?? 'compute',
  as,
});

/** Notes that `constants` replace `tensors`. `stages` are all that are known at build time, producers first. */
export function noteFolding(stages: Iterable<Compute>, tensors: readonly Tensor[], constants: readonly Tensor[]): void {
  for (const stage of stages) {
    const { origin, isPrecomputed, scaledBy = [] } = stage.labels;
    const nodes = origin && !isPrecomputed ? [foldedNode(stage, 'constant')] : scaledBy;
    for (const output of stage.outputs) histories.set(output, { nodes, earlier: historiesOf(stage.inputs) });
  }
  for (const [i, tensor] of tensors.entries()) histories.set(constants[i], histories.get(tensor) as History);
}

/** The nodes that went into the constants among `tensors`. */
export function nodesFoldedInto(tensors: readonly Tensor[]): FoldedNode[] {
  const own = historiesOf(tensors.filter(({ op }) => op.kind === 'constant'));
  return postOrder(own, ({ earlier }) => earlier).flatMap(({ nodes }) => nodes);
}
