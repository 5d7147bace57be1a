import type { Graph } from '../../../graph/graph.ts';
import { readersByTensor, rewriteStages } from '../../../graph/rewrite.ts';
import { simplify } from '../../../ir/arith/simplify.ts';
import { load } from '../../../ir/construct.ts';
import { bytesOf, isFloat } from '../../../ir/dtype.ts';
import type { Axis } from '../../../ir/expr.ts';
import { loadRewriter, loadsOf, nodesOf, postOrder, uses } from '../../../ir/traverse.ts';
import { isKnownAtBuildTime, isWeight } from '../../../te/build-time.ts';
import { axesFor } from '../../../te/compute.ts';
import { Compute, computeOf, isMap, producersOf, stagesOf } from '../../../te/definition.ts';
import { inlinerOf } from '../../../te/inline.ts';
import { factorsOf, slidingAxes } from '../../../te/patterns.ts';
import type { Tensor } from '../../../te/tensor.ts';

// Weights of a few bits come packed along the depth of their product. A tile's step is then a few bytes from each of many
// rows, and wastes most of each sector. With the columns last, neighbouring threads read neighbouring bytes.

/** `weight` with the axis at `position` moved to the end. */
function movedLast(weight: Tensor, position: number): Tensor {
  const axes = axesFor([...weight.shape.toSpliced(position, 1), weight.shape[position]]);
  const value = load(weight, axes.slice(0, -1).toSpliced(position, 0, axes[axes.length - 1]));
  return new Compute({ axes, values: [value] }, { name: weight.name }).outputs[0];
}

/** The stage that gives a product its weights by a formula, and its axis that the product's columns go along. */
function weightsOf({ definition }: Compute): { stage: Compute; column: Axis } | undefined {
  const factors = slidingAxes(definition).length === 0 ? factorsOf(definition) : undefined;
  const read = loadsOf(factors ?? []).find(({ source }) => isKnownAtBuildTime(source as Tensor));
  const stage = read && computeOf(read.source as Tensor);
  const position = read?.indices.findIndex((index) => simplify(index) === definition.axes.at(-1)) ?? -1;
  return stage && position >= 0 ? { stage, column: stage.definition.axes[position] } : undefined;
}

/** Stores the constants that a product unpacks its weights from with the product's columns last. */
export function moveColumnsLast(graph: Graph): Graph {
  const readers = readersByTensor(graph);
  const replacements = new Map<Compute, Compute>();
  for (const { stage, column } of stagesOf([...graph.outputs.values()]).flatMap((each) => weightsOf(each) ?? [])) {
    const chain = postOrder([stage], ({ inputs }) => producersOf(inputs));
    // What something else reads too would be stored twice.
    const isPrivate = (tensor: Tensor): boolean =>
      (readers.get(tensor) ?? []).every((reader) => reader && chain.includes(reader));
    const isPlain = ({ definition, labels, inputs }: Compute): boolean =>
      isMap(definition) && !labels.isBoundary && inputs.every(isPrivate);
    if (!chain.every(isPlain)) continue;
    const values = stage.definition.values.map(inlinerOf(chain)).map(simplify);
    const isPacked = loadsOf(values).some(({ dtype }) => bytesOf(dtype) === 1) && isFloat(values[0].dtype);
    if (!isPacked || nodesOf(values).some(({ kind }) => kind === 'fault')) continue;
    const turn = loadRewriter(({ source }, indices) => {
      const position = indices.indexOf(column);
      const others = indices.toSpliced(position, 1);
      const isMovable = position >= 0 && position < others.length && !others.some((index) => uses(index, column));
      return isMovable && isWeight(source as Tensor)
        ? load(movedLast(source as Tensor, position), [...others, column])
        : undefined;
    });
    const turned = values.map((value) => turn(value));
    if (turned.some((value, i) => value !== values[i]))
      replacements.set(stage, new Compute({ ...stage.definition, values: turned }, stage.labels));
  }
  return replacements.size > 0 ? rewriteStages(graph, (_, original) => replacements.get(original)?.outputs) : graph;
}
