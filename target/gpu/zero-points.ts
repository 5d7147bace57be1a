import type { Graph } from '../../graph/graph.ts';
import { constantRange } from '../../graph/known-values.ts';
import { rewriteStages } from '../../graph/rewrite.ts';
import { proves } from '../../ir/arith/simplify.ts';
import { isWithin, typeRange, valueRange } from '../../ir/arith/value-range.ts';
import { bool, constant, ifThenElse, int, isConstant, load } from '../../ir/construct.ts';
import { pointsIn } from '../../ir/estimate.ts';
import { Axis, type Expr, type Load, Value } from '../../ir/expr.ts';
import { bind, canFault, loadRewriter, loadsOf, substitution, uses, usesAny } from '../../ir/traverse.ts';
import { CONTRACTION } from '../../tags/refined.ts';
import { axesFor } from '../../te/compute.ts';
import { Compute, computeOf, isMap, type Reduction } from '../../te/definition.ts';
import { inliner } from '../../te/inline.ts';
import { factorsOf, refinedTagOf } from '../../te/patterns.ts';
import type { Tensor } from '../../te/tensor.ts';
import { MIN_SIDE } from './rules/block-tiles.ts';
import { isByte } from './rules/mma-layout.ts';

// Tensor cores multiply bytes, and a byte less its zero point is no byte. As in gemmlowp, the zero points move out:
//   Σ (a - p)(b - q)  =  Σ a b  -  q Σ a  -  p Σ (b - q)
// That is exact, since `int32` wraps. The last sum is a constant if `b` is a weight.

/** A factor that is `level - zero`, where `level` is a byte and `zero` is the same for all terms. */
interface Quantized {
  readonly level: Expr;
  readonly zero: Expr;
}

/** Weights are often symmetric, with a zero point of 0 for each channel. */
const withUniformConstants = (zero: Expr): Expr =>
  loadRewriter((read) => {
    const range = isByte(read.dtype) || read.dtype === 'int32' ? constantRange(read.source as Tensor) : undefined;
    return range && range[0] === range[1] ? constant(range[0], read.dtype) : undefined;
  })(zero);

const isAlwaysReadable = (expr: Expr): boolean =>
  !canFault(expr) &&
  loadsOf([expr]).every(({ indices, source }) =>
    indices.every((index, i) => proves(index.ge(0).and(index.lt(source.shape[i])))),
  );

function quantized(factor: Expr, reduced: readonly Axis[]): Quantized | undefined {
  if (factor.kind === 'cast' && !factor.bitwise && isByte(factor.a.dtype)) return { level: factor.a, zero: int(0) };
  if (factor.kind === 'binary' && factor.op === 'sub' && !usesAny(factor.b, reduced)) {
    const inner = isAlwaysReadable(factor.b) ? quantized(factor.a, reduced) : undefined;
    return inner && isConstant(inner.zero, 0) ? { ...inner, zero: withUniformConstants(factor.b) } : undefined;
  }
  if (factor.kind === 'select' && isConstant(factor.b, 0)) {
    // Padding is 0, so its level is the zero point.
    const inner = quantized(factor.a, reduced);
    if (!inner || !isWithin(valueRange(inner.zero), typeRange(inner.level.dtype))) return undefined;
    return { ...inner, level: ifThenElse(factor.condition, inner.level, inner.zero.cast(inner.level.dtype)) };
  }
  // Small weights have been folded into `int32`.
  const range = factor.kind === 'load' ? constantRange(factor.source as Tensor) : undefined;
  if (!range || range[1] - range[0] > 255) return undefined;
  const { name, shape } = (factor as Load).source as Tensor;
  const zero = int(isWithin(range, typeRange('int8')) ? 0 : (-128 - range[0]) | 0);
  const axes = axesFor(shape);
  const values = [
    load((factor as Load).source, axes)
      .add(zero)
      .cast('int8'),
  ];
  return { level: load(new Compute({ axes, values }, { name }).outputs[0], (factor as Load).indices), zero };
}

/** The sum of `term` over the reduction of `stage`, as a stage of its own. Nothing if few results would share each. */
function totalOf({ name, definition, labels }: Compute, term: Expr): Expr | undefined {
  const reduction = definition.reduction as Reduction;
  const own = definition.axes.filter((axis) => uses(term, axis));
  if (pointsIn(definition.axes.filter((axis) => !own.includes(axis))) < MIN_SIDE) return undefined;
  const [axes, reduced] = [own, reduction.axes].map((each) => each.map((axis) => new Axis(axis.name, axis.extent)));
  const sources = [substitution(bind([...own, ...reduction.axes], [...axes, ...reduced]))(term)];
  const results = [new Value('total', 'int32')];
  const total = new Compute(
    { axes, values: results, reduction: { ...reduction, axes: reduced, sources, results } },
    { name: `${name}.total`, origin: labels.origin },
  );
  return load(total.outputs[0], own);
}

/** What takes an unsigned byte to the range of a signed one. */
export const UNSIGNED_SHIFT = 128;

function rewrite(stage: Compute, needsSigned: boolean): readonly Tensor[] | undefined {
  const { definition } = stage;
  const { reduction } = definition;
  if (reduction?.results[0].dtype !== 'int32' || reduction.where !== bool(true) || refinedTagOf(stage) !== CONTRACTION)
    return undefined;
  const inline = inliner((tensor) => {
    const map = tensor.dtype === 'int32' ? computeOf(tensor) : undefined;
    return map && isMap(map.definition) && !map.labels.widerTag ? map.definition : undefined;
  });
  const [a, b] = factorsOf(definition)?.map((factor) => quantized(inline(factor), reduction.axes)) ?? [];
  if (!a || !b) return undefined;
  const [[left, leftZero], [right, rightZero]] = [a, b].map(({ level, zero }) =>
    [level.cast('int32'), zero].map((value) => value.sub(needsSigned && level.dtype === 'uint8' ? UNSIGNED_SHIFT : 0)),
  );
  let sum: Expr = reduction.results[0];
  for (const [zero, term] of [
    [rightZero, left],
    [leftZero, right.sub(rightZero)],
  ]) {
    if (isConstant(zero, 0)) continue;
    const total = totalOf(stage, term);
    if (!total) return undefined;
    sum = sum.sub(total.mul(zero));
  }
  const values = definition.values.map(substitution(bind(reduction.results, [sum])));
  return new Compute({ ...definition, values, reduction: { ...reduction, sources: [left.mul(right)] } }, stage.labels)
    .outputs;
}

/** Makes each quantised product or convolution one of plain bytes, and corrects its results for the zero points. */
export const moveZeroPoints = (graph: Graph, needsSigned = false): Graph =>
  rewriteStages(graph, (stage) => rewrite(stage, needsSigned));
