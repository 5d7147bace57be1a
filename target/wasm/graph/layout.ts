import type { Graph } from '../../../graph/graph.ts';
import { readersByTensor, rewriteStages } from '../../../graph/rewrite.ts';
import { simplify } from '../../../ir/arith/simplify.ts';
import { isConstant, load } from '../../../ir/construct.ts';
import { estimate } from '../../../ir/estimate.ts';
import type { Axis, Expr } from '../../../ir/expr.ts';
import { isUnit } from '../../../ir/shape.ts';
import { loadRewriter, loadsOf, uses } from '../../../ir/traverse.ts';
import { OPAQUE } from '../../../tags/index.ts';
import { CONTRACTION, SEQUENTIAL } from '../../../tags/refined.ts';
import { isComputedAhead } from '../../../te/build-time.ts';
import { Compute, exprsIn, isMap, mapDefinition, stagesOf } from '../../../te/definition.ts';
import { valueAt } from '../../../te/inline.ts';
import { factorsOf, hasWideWindows, isWindowed, refinedTagOf, slidingAxes } from '../../../te/patterns.ts';
import type { Tensor } from '../../../te/tensor.ts';

// A convolution vectorizes best over its output channels: that needs no gathering, whatever the stride and the image's
// size. So its result is stored with the channels innermost, and so is whatever follows from it element by element.
// Only the order of a stage's axes changes. The graph's inputs and outputs keep theirs.

const MIN_CHANNELS = 2;

/** For each stage that is to change, the axis that moves to the end. */
type Channels = Map<Tensor['op'], number>;

/** The axis of a convolution that only its weights depend on, and the loads of its image. */
function convolutionParts(stage: Compute, channels: Channels): { channel: number; images: Expr[] } | undefined {
  const { definition } = stage;
  const sliding = slidingAxes(definition);
  const factors = refinedTagOf(stage) === CONTRACTION ? (factorsOf(definition) as readonly Expr[]) : [];
  const sumsChannels = (factor: Expr): boolean =>
    loadsOf([factor]).some(({ source, indices }) =>
      definition.reduction?.axes.includes(indices[channels.get((source as Tensor).op) ?? -1] as Axis),
    );
  const isMatrix = (factor: Expr): boolean =>
    definition.axes.filter((axis) => !isUnit(axis) && uses(factor, axis)).length === 1;
  // A window of one tap does not slide. Its weights are then the constant factor, or a matrix that mixes channels.
  const isWeights = (factor: Expr): boolean =>
    sliding.length > 0
      ? !isWindowed(definition, factor)
      : loadsOf([factor]).every(({ source }) => isComputedAhead(source as Tensor)) ||
        (isMatrix(factor) && factors.some((other) => other !== factor && sumsChannels(other)));
  const weights = sliding.length > 0 || definition.axes.length > 3 ? factors.find(isWeights) : undefined;
  if (!weights) return undefined;
  const lengths = definition.axes.map((axis) => (uses(weights, axis) ? estimate(axis.extent) : 0));
  const channel = Math.max(...lengths) >= MIN_CHANNELS ? lengths.lastIndexOf(Math.max(...lengths)) : -1;
  return channel < 0 ? undefined : { channel, images: factors.filter((factor) => factor !== weights) };
}

function chooseChannels(graph: Graph): Channels {
  const channels: Channels = new Map();
  const readers = readersByTensor(graph);
  for (const stage of stagesOf([...graph.outputs.values()])) {
    const { axes, reduction } = stage.definition;
    const convolution = convolutionParts(stage, channels);
    if (convolution && reduction) {
      channels.set(stage, convolution.channel);
      const inputChannels = hasWideWindows(stage.definition) ? axes : reduction.axes;
      // The padding of an image that arrives channels-first is the place to turn it round.
      for (const { source, indices } of loadsOf(convolution.images)) {
        const { op } = source as Tensor;
        const isPrivate = op.kind === 'compute' && isMap(op.definition) && readers.get(source as Tensor)?.length === 1;
        const channel = indices.findIndex((index) => inputChannels.includes(simplify(index) as Axis));
        if (isPrivate && !channels.has(op) && channel >= 0) channels.set(op, channel);
      }
    } else if (![CONTRACTION, SEQUENTIAL, OPAQUE].includes(stage.labels.widerTag ?? refinedTagOf(stage))) {
      const followed = loadsOf(exprsIn(stage.definition)).flatMap(({ source, indices }) => {
        const index = indices[channels.get((source as Tensor).op) ?? -1];
        const along = index ? axes.filter((axis) => uses(index, axis) && !isConstant(axis.extent, 1)) : [];
        const isAlone = along.length === 1 && indices.every((other) => other === index || !uses(other, along[0]));
        return isAlone ? [axes.indexOf(along[0])] : [];
      });
      if (followed.length > 0) channels.set(stage, followed[0]);
    }
  }
  return channels;
}

/** Stores the tensors of a convolutional network with their channels innermost. */
export function moveChannelsLast(graph: Graph): Graph {
  const channels = chooseChannels(graph);
  if (channels.size === 0) return graph;
  const views = new Set<Tensor['op']>();
  const throughViews = loadRewriter(({ source }, indices) => {
    const tensor = source as Tensor;
    return views.has(tensor.op) ? valueAt(tensor, (tensor.op as Compute).definition, indices) : undefined;
  });

  return rewriteStages(graph, (stage, original) => {
    const definition = mapDefinition(stage.definition, throughViews);
    const { axes } = definition;
    const channel = channels.get(original) ?? axes.length - 1;
    if (channel === axes.length - 1) return new Compute(definition, stage.labels).outputs;
    const turned = [...axes.toSpliced(channel, 1), axes[channel]];
    const { outputs } = new Compute({ ...definition, axes: turned }, stage.labels);
    // Readers look through this view. It remains only where the old order is itself needed, as for an output.
    const view = new Compute(
      { axes, values: outputs.map((output) => load(output, turned)) },
      { name: stage.name, origin: stage.labels.origin },
    );
    views.add(view);
    return view.outputs;
  });
}
