import { mapBehind } from '../../../../graph/known-values.ts';
import { type Row, rowAlong } from '../../../../graph/rows.ts';
import { simplify } from '../../../../ir/arith/simplify.ts';
import { load } from '../../../../ir/construct.ts';
import { isFloat } from '../../../../ir/dtype.ts';
import type { Axis, Expr } from '../../../../ir/expr.ts';
import { bind, substitute, uses } from '../../../../ir/traverse.ts';
import { axesFor } from '../../../../te/compute.ts';
import { Compute, computeOf, type Definition, type Labels } from '../../../../te/definition.ts';
import { valueAt } from '../../../../te/inline.ts';
import type { Tensor } from '../../../../te/tensor.ts';
import { asSmallInteger } from './format.ts';

// The other factor of a product with quantised weights, which must be laid out to match them.

/** A row of integers of up to 16 bits, which `factor` is or converts. */
export function smallIntegersAlong(factor: Expr, axis: Axis): Row | undefined {
  const value = asSmallInteger(factor);
  return value && rowAlong(value.kind === 'cast' ? value.a : value, axis);
}

/** The factors of a chain of multiplications. */
export const multiplicandsOf = (expr: Expr): Expr[] =>
  expr.kind === 'binary' && expr.op === 'mul' ? expr.operands.flatMap(multiplicandsOf) : [expr];

/** A quantised factor: small integers, and what they are multiplied by. */
export interface Quantized {
  readonly levels: Row;
  readonly scales: readonly Expr[];
}

/** How many maps may lie between a dequantisation and its product, as views do. */
const MAX_DEPTH = 4;

export function quantizedAlong(factor: Expr, axis: Axis, depth = 0): Quantized | undefined {
  const parts = factor.dtype === 'int32' ? [factor] : multiplicandsOf(factor);
  for (const part of parts) {
    const levels = smallIntegersAlong(part, axis);
    if (levels) return { levels, scales: parts.toSpliced(parts.indexOf(part), 1).map(throughViews) };
  }
  const formula = depth < MAX_DEPTH ? opened(factor, withLevelsApart) : undefined;
  return formula && quantizedAlong(formula, axis, depth + 1);
}

function opened(expr: Expr, rewrite = (map: Definition, _: Tensor): Definition => map): Expr | undefined {
  if (expr.kind !== 'load') return undefined;
  const source = expr.source as Tensor;
  const map = mapBehind(source);
  return map && simplify(valueAt(source, rewrite(map, source), expr.indices));
}

const separated = new WeakMap<Tensor, Definition>();

/** A map that works out small integers and scales them, as one that reads those from a stage of their own. */
function withLevelsApart(map: Definition, source: Tensor): Definition {
  const { axes, values } = map;
  const apart = (part: Expr): Expr => {
    const level = part.touchesMemory && axes.every((axis) => uses(part, axis)) ? asSmallInteger(part) : undefined;
    if (level?.kind !== 'binary') return part;
    const own = axesFor(source.shape);
    const definition = { axes: own, values: [substitute(level, bind(axes, own))] };
    return load(new Compute(definition, labelsOf(source, 'levels')).outputs[0], axes).cast(part.dtype);
  };
  if (!isFloat(source.dtype)) return map;
  if (!separated.has(source))
    separated.set(source, {
      ...map,
      values: [
        multiplicandsOf(values[0])
          .map(apart)
          .reduce((a, b) => a.mul(b)),
      ],
    });
  return separated.get(source) as Definition;
}

/** The labels of a stage that is derived from `source`. */
export function labelsOf(source: Tensor, kind: string): Labels {
  const { name, origin } = computeOf(source)?.labels ?? { name: `${source.name}.${kind}` };
  return { name, origin };
}

/** Shows how a scale that was spread over a tensor is indexed. */
function throughViews(scale: Expr): Expr {
  const formula = opened(scale);
  return formula?.kind === 'load' ? throughViews(formula) : scale;
}
