import { select } from '../../ir/construct.ts';
import { isFloat } from '../../ir/dtype.ts';
import type { Axis, Expr } from '../../ir/expr.ts';
import { abs, pow, sqrt } from '../../te/functions.ts';
import { sum } from '../../te/reduce.ts';
import { widen } from '../../te/widen.ts';

/** The p-norm of `x` over `axes`. That of integers truncates. */
export function pNorm(x: Expr, axes: readonly Axis[], p: number): Expr {
  if (p === 1) return sum(abs(x), axes);
  const v = isFloat(x.dtype) ? widen(x) : x.cast('float64');
  const total = sum(p === 2 ? v.mul(v) : pow(abs(v), p), axes);
  // The choice gives the norm of zeros the gradient 0, and not NaN.
  return select(total.eq(0), 0, p === 2 ? sqrt(total) : pow(total, 1 / p)).cast(x.dtype);
}
