import { constantOf } from '../../../ir/construct.ts';
import { type DType, elementCount, isFloat } from '../../../ir/dtype.ts';
import type { Expr } from '../../../ir/expr.ts';
import { type Requirement, requirement } from '../../../ir/requirement.ts';
import { expandSizes, type Shape, sameDim, sameShape, toShape } from '../../../ir/shape.ts';
import { noteTakenIn } from '../../../te/gradient/literals.ts';
import { differentiatedAs } from '../../../te/gradient/rules.ts';
import { constant } from '../../../te/sources.ts';
import type { Tensor } from '../../../te/tensor.ts';
import * as topi from '../../../topi/index.ts';
import { isOne } from '../../../topi/parts/extent.ts';
import { stage } from '../../../topi/parts/stage.ts';

import type { Converter, OnnxNode } from '../node.ts';
import { withBits } from '../values/narrow.ts';

// Ways to bring a node's inputs into the form that `topi` takes.

/** `x` in `dtype`; `x` itself if it has that type. */
export const castTo = (x: Tensor, dtype: DType): Tensor => (x.dtype === dtype ? x : topi.cast(x, { dtype }));

/** The converter of an operator that only moves the elements of its first input, and so keeps narrow integers narrow. */
export const moving =
  (move: (node: OnnxNode) => Tensor): Converter =>
  (node) => {
    const bits = node.bitsOf(0);
    return withBits(move(node), bits);
  };

/** An input whose elements are only looked at, and so may be narrow integers. */
export function levelsAt(node: OnnxNode, position: number): Tensor {
  node.bitsOf(position);
  return node.input(position);
}

/** Applies a function of floats to a tensor that may hold integers, whose result then truncates. */
export function viaFloats(x: Tensor, apply: (x: Tensor) => Tensor): Tensor {
  return isFloat(x.dtype) ? apply(x) : castTo(apply(castTo(x, 'float64')), x.dtype);
}

/** `x`, whose readers first have the run check `requirements`. */
export function requiring(x: Tensor, requirements: readonly Requirement[]): Tensor {
  return requirements.length === 0 ? x : stage(x.shape, (indices) => x.at(...indices), { requirements });
}

/** `x` in `shape`. A constant stays a constant, over the same data. */
function inShape(x: Tensor, shape: readonly number[]): Tensor {
  if (sameShape(x.shape, toShape(shape))) return x;
  const { op, name } = x;
  return op.kind === 'constant' && op.value.data.length === elementCount(shape)
    ? constant({ ...op.value, shape }, { name })
    : topi.reshape(x, { shape });
}

/** `inShape`, where a constant needs no gradient. */
export function reshaped(x: Tensor, shape: readonly number[]): Tensor {
  const result = inShape(x, shape);
  if (result !== x && result.op.kind === 'constant') noteTakenIn(x);
  return result;
}

/** A tensor of one element, at rank 0. Exporters often write a scalar as a list of one. */
export const scalarOf = (x: Tensor): Tensor => reshaped(x, []);

/** Whether `dim` is `other` but for an upper limit above 1. Then the two broadcast only where they are equal. */
function isLimited(dim: Expr, other: Expr): boolean {
  const formula = expandSizes(dim);
  if (formula.kind !== 'binary' || formula.op !== 'min') return false;
  const [free, limit] = formula.a.kind === 'const' ? [formula.b, formula.a] : [formula.a, formula.b];
  return (constantOf(limit) ?? 0) > 1 && sameDim(free, other);
}

/**
 * `x` as it is when it broadcasts with `shapes`. A transformer slices its table of positions to the length of its
 * input, which gives `min(length, 512)`. Left so, that would make every later dimension a choice for the run.
 */
export function broadcastable(x: Tensor, shapes: readonly Shape[]): Tensor {
  const requirements: Requirement[] = [];
  const shape = x.shape.map((dim, i) => {
    const full = shapes.map((other) => other.at(i - x.rank)).find((other) => other && isLimited(dim, other));
    if (full)
      requirements.push(
        ...requirement(dim.eq(full), [`cannot broadcast: axis ${i - x.rank} has `, dim, ' and ', full]),
      );
    return full ?? dim;
  });
  return sameShape(shape, x.shape) ? x : stage(shape, (indices) => x.at(...indices), { requirements });
}

/**
 * Applies an operator that broadcasts, with as much of that settled as the operands' shapes allow. A constant of one
 * element becomes a literal, and keeps its gradient.
 */
export function broadcasting(operands: readonly Tensor[], apply: (...operands: Tensor[]) => Tensor): Tensor {
  const shapes = operands.map(({ shape }) => shape);
  const isSingle = ({ op, shape }: Tensor): boolean => op.kind === 'constant' && shape.every(isOne);
  const rank = operands.reduce((most, x) => (isSingle(x) ? most : Math.max(most, x.rank)), 0);
  const given = operands.map((x) => (isSingle(x) && x.rank <= rank ? inShape(x, []) : broadcastable(x, shapes)));
  const result = apply(...given);
  return given.every((x, i) => x.rank === operands[i].rank)
    ? result
    : differentiatedAs(result, operands, (...views) => broadcasting(views, apply));
}
