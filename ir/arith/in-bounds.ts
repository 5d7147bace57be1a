import { conjuncts } from '../construct.ts';
import type { Expr, Load } from '../expr.ts';
import { canFault, loadsOf } from '../traverse.ts';
import { exprOf } from './polynomial.ts';
import { extreme, polynomialOf, proves, simplify } from './simplify.ts';

/** The least and the greatest value of `index` over the ranges of its axes, if they can be told. */
export function extremesOf(index: Expr): [least: Expr, greatest: Expr] | undefined {
  const [least, greatest] = (['least', 'greatest'] as const).map((side) =>
    extreme(polynomialOf(index), side, ({ kind }) => kind === 'axis'),
  );
  return least && greatest && [exprOf(least), exprOf(greatest)];
}

/** The tests that `index` is from 0 up to `extent`, as far as that is not certain. */
export const rangeTests = (index: Expr, extent: Expr): Expr[] => conjuncts(simplify(index.ge(0).and(index.lt(extent))));

/** The tests that a load is inside its tensor, as far as that is not certain. */
export const boundsTests = ({ source, indices }: Load): Expr[] =>
  indices.flatMap((index, i) => rangeTests(index, source.shape[i]));

/** Whether `expr` stays inside its tensors at every point where the conditions `given` hold. */
export function isInBounds(expr: Expr, given: readonly Expr[] = []): boolean {
  const isInside = ({ source, indices }: Load): boolean =>
    indices.every((index, i) => index.isIndex && proves(index.ge(0).and(index.lt(source.shape[i])), given));
  return !canFault(expr) && loadsOf([expr]).every(isInside);
}
