import { isFloat } from '../../ir/dtype.ts';
import type { Axis, Expr } from '../../ir/expr.ts';
import { abs, pow, sqrt } from '../../te/functions.ts';
import { sum } from '../../te/reduce.ts';
import { widen } from './stage.ts';

/** The p-norm of `x` over `axes`. That of integers truncates. */
export function pNorm(x: Expr, axes: readonly Axis[], p: number): Expr {
  if (p === 1) return sum(abs(x), axes);
  const v = isFloat(x.dtype) ? widen(x) : x.cast('float64');
  return (p === 2 ? sqrt(sum(v.mul(v), axes)) : pow(sum(pow(abs(v), p), axes), 1 / p)).cast(x.dtype);
}
