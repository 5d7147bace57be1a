import { constant, select, unary } from '../../ir/construct.ts';
import type { Expr } from '../../ir/expr.ts';

// NumPy's divisions of floats, in terms of the one operation that cannot be done without a loop: the exact remainder
// `truncMod` of two `float64`s.

/** Whether flooring differs from truncating, given the remainder that truncating leaves. */
const fallsShort = (rest: Expr, divisor: Expr): Expr => rest.ne(0).and(rest.lt(0).xor(divisor.lt(0)));

/** The remainder with the sign of `b`, also when it is zero. */
export function floorMod(a: Expr, b: Expr): Expr {
  const rest = a.truncMod(b);
  const zero = select(b.lt(0), constant(-0, b.dtype), 0);
  return select(rest.eq(0), zero, select(fallsShort(rest, b), rest.add(b), rest));
}

/** The quotient that goes with `floorMod`. `floor(a / b)` is one too many when the division rounds up to a whole. */
export function floorDiv(a: Expr, b: Expr): Expr {
  const [rest, quotient] = [a.truncMod(b), a.div(b)];
  const truncated = a.sub(rest).div(b);
  const nearlyWhole = select(fallsShort(rest, b), truncated.sub(1), truncated);
  const below = unary('floor', nearlyWhole);
  const whole = select(nearlyWhole.sub(below).gt(0.5), below.add(1), below);
  return select(b.eq(0), quotient, select(nearlyWhole.eq(0), quotient.mul(0), whole));
}

export const truncDiv = (a: Expr, b: Expr): Expr => unary('trunc', a.div(b));
