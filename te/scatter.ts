import { toExpr } from '../ir/construct.ts';
import { type Axis, type Expr, type ExprLike, Value } from '../ir/expr.ts';
import { requirement } from '../ir/requirement.ts';
import { type DimLike, toShape, volume } from '../ir/shape.ts';
import { axesFor, bodyValue, defineStage, type StageOptions } from './compute.ts';
import type { Tensor } from './tensor.ts';

export interface Update {
  /** The position in the result. Loaded indices are lookups. */
  readonly at: readonly ExprLike[];
  readonly value: ExprLike;
}

/**
 * A copy of `base` after one update for each point of `space`, in row-major order. `current` is what the updated
 * element holds at that moment, so `current.add(x)` accumulates.
 */
export function scatter(
  base: Tensor,
  space: readonly DimLike[],
  update: (current: Expr, ...indices: Axis[]) => Update,
  options: StageOptions = {},
): Tensor {
  const shape = toShape(space);
  const axes = axesFor(shape, update, 1);
  const current = new Value('current', base.dtype);
  const { at, value } = update(current, ...axes);
  base.at(...at); // checks their number and types
  const hasRoom = requirement(
    volume(base.shape).gt(0).or(volume(shape).eq(0)),
    ['cannot update an empty tensor'],
    'bounds',
  );
  return defineStage(
    {
      axes,
      values: [bodyValue(value, base.dtype)],
      scatter: { base, indices: at.map((index) => toExpr(index, 'int32')), current },
    },
    { name: 'scatter', ...options, requirements: [...(options.requirements ?? []), ...hasRoom] },
  ).outputs[0];
}
