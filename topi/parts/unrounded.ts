import { ifThenElse, load } from '../../ir/construct.ts';
import { isHalf } from '../../ir/dtype.ts';
import type { Expr } from '../../ir/expr.ts';
import { Compute, computeOf } from '../../te/definition.ts';
import type { Tensor } from '../../te/tensor.ts';
import { widen } from '../../te/widen.ts';
import { mapElements } from './stage.ts';

/** A 16-bit product as its `float32` sums were before they were rounded, through the stages that only move them. */
function unrounded(tensor: Tensor): Tensor {
  const stage = computeOf(tensor) as Compute;
  const before = (value: Expr): Expr => {
    if (value.kind === 'cast' && value.a.dtype === 'float32') return value.a;
    if (value.kind === 'select') return ifThenElse(value.condition, before(value.a), before(value.b));
    return value.kind === 'load' ? load(unrounded(value.source as Tensor), value.indices) : widen(value);
  };
  return new Compute({ ...stage.definition, values: stage.definition.values.map(before) }, stage.labels).outputs[0];
}

/**
 * `finish(product, ...others)` for an operator that goes on after a product or a convolution, as one with a bias does.
 * With 16-bit floats it is given `float32` tensors, and its result is rounded once. The factors stay 16 bits wide.
 */
export function roundingOnce(
  product: Tensor,
  others: readonly Tensor[],
  finish: (product: Tensor, ...others: Tensor[]) => Tensor,
): Tensor {
  const { dtype } = product;
  if (!isHalf(dtype) || others.some((other) => other.dtype !== dtype)) return finish(product, ...others);
  const result = finish(unrounded(product), ...others.map((other) => mapElements([other], widen)));
  return mapElements([result], (value) => value.cast(dtype));
}
