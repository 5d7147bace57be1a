import { isFloat, isUnsigned } from '../../ir/dtype.ts';
import type { Axis, Expr } from '../../ir/expr.ts';
import { mapReduce } from '../../te/map.ts';
import { type Reduce, sum } from '../../te/reduce.ts';
import type { Tensor } from '../../te/tensor.ts';
import { widen } from '../../te/widen.ts';
import * as attr from '../attributes.ts';
import { type OperatorFunction, operator } from '../operator.ts';

export interface ReductionAttrs {
  /** All axes unless given. */
  readonly axis?: number | readonly number[];
  readonly keepdims?: boolean;
}

export const REDUCTION_ATTRS = { axis: attr.axes.optional(), keepdims: attr.flag.default(false) };

/** Reduces `element` over `axes`, and may go on to finish the result, as a mean divides. */
type Reduction = (element: Expr, axes: readonly Axis[]) => Expr;

/** One stage that reduces `x` over some of its axes. */
export function reduceOver(x: Tensor, { axis, keepdims }: ReductionAttrs, reduction: Reduction): Tensor {
  return mapReduce([x], (element) => element, reduction as Reduce, { axis, keepdims });
}

/** Defines an operator that has the attributes `axis` and `keepdims`. */
export function reductionOperator(name: string, reduction: Reduction): OperatorFunction<['x'], ReductionAttrs, Tensor> {
  return operator(name, { operands: ['x'], attrs: REDUCTION_ATTRS }, (x, attrs) => reduceOver(x, attrs, reduction));
}

/** The sum of `x` over `axes`, divided by `count` before it is rounded or wrapped to its type. */
export function average(x: Expr, axes: readonly Axis[], count: Expr): Expr {
  const dtype = isFloat(x.dtype) ? widen(x).dtype : isUnsigned(x.dtype) ? 'uint64' : 'int64';
  const [total, divisor] = [sum(x, axes, { dtype }), count.cast(dtype)];
  return (isFloat(dtype) ? total.div(divisor) : total.truncDiv(divisor)).cast(x.dtype);
}
