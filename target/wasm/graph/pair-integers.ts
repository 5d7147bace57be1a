import type { Graph } from '../../../graph/graph.ts';
import { rewriteStages } from '../../../graph/rewrite.ts';
import { binary } from '../../../ir/construct.ts';
import { estimate, pointsIn } from '../../../ir/estimate.ts';
import { Axis, type Expr } from '../../../ir/expr.ts';
import { dimension } from '../../../ir/shape.ts';
import { uses } from '../../../ir/traverse.ts';
import { CONTRACTION } from '../../../tags/refined.ts';
import { Compute, type Reduction } from '../../../te/definition.ts';
import { factorsOf, refinedTagOf } from '../../../te/patterns.ts';
import type { Tensor } from '../../../te/tensor.ts';
import { smallIntegersAlong } from './weights/activations.ts';
import { RowCopies } from './weights/row-copies.ts';

// One instruction multiplies two pairs of 16-bit integers and adds the products, twice as fast as one multiplication
// of 32 bits. Quantised operands fit, so two neighbours along the reduction are packed into each `int32`.

/** Packing an operand pays only if each pair is then used this often. */
const MIN_REUSE = 8;

function rewrite(stage: Compute, copies: RowCopies): readonly Tensor[] | undefined {
  const { definition } = stage;
  const factors = factorsOf(definition) ?? [];
  const isReused = (factor: Expr): boolean =>
    pointsIn(definition.axes.filter((axis) => !uses(factor, axis))) >= MIN_REUSE;
  if (factors[0]?.dtype !== 'int32' || !factors.every(isReused) || refinedTagOf(stage) !== CONTRACTION)
    return undefined;
  const reduction = definition.reduction as Reduction;
  const [term] = reduction.sources;
  if (term.kind !== 'binary' || term.op !== 'mul' || reduction.where.kind !== 'const') return undefined;
  for (const axis of reduction.axes.filter(({ extent }) => estimate(extent) > 2)) {
    const rows = factors.flatMap((factor) => smallIntegersAlong(factor, axis) ?? []);
    if (rows.length < 2) continue;
    const pair = new Axis(`${axis.name}.pair`, dimension(axis.extent.ceilDiv(2)));
    const [a, b] = rows.map((row) => copies.packed(row, 2, pair.extent, pair));
    const axes = reduction.axes.map((each) => (each === axis ? pair : each));
    const sources = [binary('pairDot', a, b)];
    return new Compute({ ...definition, reduction: { ...reduction, axes, sources } }, stage.labels).outputs;
  }
  return undefined;
}

/** Has products and convolutions of small integers take two terms at a time, where repacking their weights has not. */
export function pairIntegers(graph: Graph): Graph {
  const copies = new RowCopies();
  return rewriteStages(graph, (stage) => rewrite(stage, copies));
}
