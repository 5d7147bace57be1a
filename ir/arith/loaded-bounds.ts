import { allOf, ifThenElse, int, isConstant, isIndexAsValue, withOperands } from '../construct.ts';
import type { Axis, Expr } from '../expr.ts';
import { rewriter, uses } from '../traverse.ts';
import { extremesOf } from './in-bounds.ts';
import { isRing } from './index-range.ts';
import { exprOf, partition } from './polynomial.ts';
import { mayWrap, polynomialOf, simplify } from './simplify.ts';

// The simplifier leaves comparisons with loaded values alone, since arithmetic on those may wrap. This reads one as a
// bound on an index all the same, and says when that is true.

/** The comparison of `offset + index` with `limit`, where the offset and the limit are values and the index moves. */
export interface LoadedBound {
  readonly index: Expr;
  readonly offset: Expr;
  readonly limit: Expr;
  /** Whether the sum is on the lesser side. */
  readonly isUpper: boolean;
  readonly isStrict: boolean;
}

/** A sum of values with the indices among them bare, so that its terms can be told apart. */
const withBareIndices = (sum: Expr): Expr =>
  rewriter({
    before: (expr) => (isIndexAsValue(expr) ? expr.a : isRing(expr) ? undefined : expr),
    after: withOperands,
  })(sum);

/** `condition` as a bound on an index that moves with `axis`, if it is one and involves loaded data. */
export function loadedBoundOf(condition: Expr, axis: Axis): LoadedBound | undefined {
  if (condition.kind === 'unary' && condition.op === 'not') {
    const bound = loadedBoundOf(condition.a, axis);
    return bound && { ...bound, isUpper: !bound.isUpper, isStrict: !bound.isStrict };
  }
  if (condition.kind !== 'binary' || !condition.touchesMemory || condition.a.dtype !== 'int32') return undefined;
  const { op, a, b } = condition;
  if ((op !== 'lt' && op !== 'le') || uses(a, axis) === uses(b, axis)) return undefined;
  const [moving, limit] = uses(a, axis) ? [a, b] : [b, a];
  const [values, indices] = partition(polynomialOf(withBareIndices(moving)), (factor) => !factor.isIndex);
  const [index, offset] = [exprOf(indices), exprOf(values)];
  if (uses(offset, axis) || mayWrap(indices)) return undefined;
  return { index, offset, limit, isUpper: moving === a, isStrict: op === 'lt' };
}

/** `value` kept within `[lo, hi]`. Loaded data is tested by a branch, so that a loop need not wait for the outcome. */
export function clamped(value: Expr, lo: Expr, hi: Expr): Expr {
  const nearest = value.max(lo).min(hi);
  return value.touchesMemory ? ifThenElse(value.ge(lo).and(value.le(hi)), value, nearest) : nearest;
}

/**
 * The threshold of a bound: an upper one holds just where `index < threshold`, and a lower one where `index >=
 * threshold`. That is true if `isExact`, which fails only where the sum may wrap.
 */
export function thresholdOf(bound: LoadedBound): { threshold: Expr; isExact: Expr } | undefined {
  const { index, offset, limit, isUpper, isStrict } = bound;
  const [least, greatest] = extremesOf(index) ?? [];
  if (!least || !greatest) return undefined;
  const [below, above] = [simplify(least.min(0).sub(1)), simplify(greatest.max(0).add(1))];
  // Clamped first, the limit cannot make the subtraction wrap.
  const gap = clamped(limit, offset.add(below), offset.add(above)).sub(offset);
  const tests = [offset.ge(simplify(int(-(2 ** 31)).sub(below))), offset.le(simplify(int(2 ** 31 - 1).sub(above)))];
  return { threshold: gap.add(isUpper === isStrict ? 0 : 1), isExact: allOf(isConstant(offset, 0) ? [] : tests) };
}

/** `first` and `second`, of which the second is evaluated only where the first holds. */
export const andThen = (first: Expr, second: Expr): Expr =>
  isConstant(second, 1) ? first : second.touchesMemory ? ifThenElse(first, second, false) : first.and(second);

/** The operands of what `andThen` makes of a condition that reads memory. */
export const asSequence = (condition: Expr): readonly [first: Expr, second: Expr] | undefined =>
  condition.kind === 'select' && isConstant(condition.b, 0) ? [condition.condition, condition.a] : undefined;

/** The conditions that all hold where `condition` does, through `and` and `andThen`. */
export function partsOf(condition: Expr): Expr[] {
  const isAnd = condition.kind === 'binary' && condition.op === 'and';
  return (isAnd ? condition.operands : asSequence(condition))?.flatMap(partsOf) ?? [condition];
}
