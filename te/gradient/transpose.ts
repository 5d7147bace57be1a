import { isInBounds, rangeTests } from '../../ir/arith/in-bounds.ts';
import { andThen } from '../../ir/arith/loaded-bounds.ts';
import { type Preimage, preimageOf, type Range } from '../../ir/arith/preimage.ts';
import { simplify } from '../../ir/arith/simplify.ts';
import { allOf, conjuncts, select } from '../../ir/construct.ts';
import { type Axis, type Expr, isPure } from '../../ir/expr.ts';
import { isUnit } from '../../ir/shape.ts';
import { bind, substitution, uses, usesAny } from '../../ir/traverse.ts';
import { sum } from '../reduce.ts';
import type { Contribution } from './adjoints.ts';
import { onlyIf, storedReduction, type Terms } from './stages.ts';

// A forward stage says where each point reads. Its gradient must say, for each element, which points read it.

/** The terms that one element gets. They count where `ranges` and `tests` hold, which are pure, and then `guard`. */
export interface Gathered extends Pick<Preimage, 'free' | 'ranges' | 'tests'> {
  readonly guard: Expr;
  readonly term: Expr;
  /** Whether its subscripts were solved. If not, `free` runs over far more points than count. */
  readonly isSolved: boolean;
}

export function gatheredAt({ of, axes, guard, value }: Contribution, position: readonly Expr[]): Gathered {
  const { point, free, ranges, tests, unsolved } = preimageOf(axes, of.indices, of.source.shape, position);
  const place = substitution(bind(axes, point));
  const guards = conjuncts(simplify(place(guard)));
  return {
    free,
    ranges,
    tests: [...tests, ...guards.filter(isPure)],
    guard: unsolved.reduce(andThen, allOf(guards.filter((part) => !isPure(part)))),
    term: simplify(place(value)),
    isSolved: unsolved.length === 0,
  };
}

export const testsOf = (ranges: readonly Range[]): Expr[] =>
  ranges.flatMap(({ value, extent }) => rangeTests(value, extent));

export const termsOf = ({ free, ranges, tests, guard, term }: Gathered): Terms => ({
  axes: free,
  where: andThen(allOf([...testsOf(ranges), ...tests]), guard),
  term,
});

/** The sum of the terms, as a formula of `position`. It is stored only along the axes that it varies along. */
export function totalOf(gathered: Gathered, position: readonly Axis[]): Expr {
  const { free, ranges, tests, guard, term } = gathered;
  const all = [...testsOf(ranges), ...tests];
  // A test of data is hard to predict, so it is no branch unless it keeps a load safe.
  if (free.length === 0 && guard.touchesMemory && isInBounds(term, all))
    return onlyIf(allOf(all), select(guard, term, 0));
  if (free.length === 0) return onlyIf(termsOf(gathered).where, term);
  const inner = [term, guard, ...all.filter((test) => usesAny(test, free))];
  const kept = position.filter((axis) => isUnit(axis) || inner.some((part) => uses(part, axis)));
  // Each test that could keep a load safe stays inside.
  const isInside = (test: Expr): boolean => usesAny(test, [...free, ...kept]) || !usesAny(test, position);
  const used = position.filter((axis) => kept.includes(axis) || all.some((test) => isInside(test) && uses(test, axis)));
  const total = storedReduction(sum, { axes: free, where: andThen(allOf(all.filter(isInside)), guard), term }, used);
  return onlyIf(allOf(all.filter((test) => !isInside(test))), total);
}
