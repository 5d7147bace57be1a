import { andThen, type LoadedBound, loadedBoundOf, partsOf } from '../../ir/arith/loaded-bounds.ts';
import { bool, constantOf, ifThenElse } from '../../ir/construct.ts';
import { Axis, type Expr, type Load } from '../../ir/expr.ts';
import { dimension, extentsOf } from '../../ir/shape.ts';
import { bind, substitution, uses, usesAny } from '../../ir/traverse.ts';
import { TRUSTED } from '../compute.ts';
import { max, sum } from '../reduce.ts';
import { scatterStage, type Update } from '../scatter.ts';
import { sizeOf } from '../size-of.ts';
import type { Tensor } from '../tensor.ts';
import type { Contribution } from './adjoints.ts';
import { filled, onlyIf, storedReduction } from './stages.ts';

/** An axis of up to this many points is not worth the wait for a size. */
const SHORT_AXIS = 64;

/** A range with loaded ends has an axis as long as any range could be. A scatter visits every point, so it gets the longest that there is. */
function withLongestRanges({ of, axes, guard, value }: Contribution): Contribution {
  const parts = partsOf(guard);
  const boundOf = (axis: Axis): LoadedBound | undefined =>
    parts.flatMap((part) => loadedBoundOf(part, axis) ?? []).find(({ index, isUpper }) => isUpper && index === axis);
  const ragged = axes.filter((axis) => boundOf(axis) && (constantOf(axis.extent) ?? Infinity) > SHORT_AXIS);
  const shortened = axes.map((axis) => {
    if (!ragged.includes(axis)) return axis;
    const { offset, limit, isStrict } = boundOf(axis) as LoadedBound;
    const length = limit
      .cast('int64')
      .sub(offset.cast('int64'))
      .add(isStrict ? 0 : 1);
    if (usesAny(length, ragged)) return axis;
    const where = parts.filter((part) => !usesAny(part, ragged)).reduce(andThen, bool(true));
    const longest = storedReduction(
      max,
      { axes: axes.filter((each) => uses(length, each) || uses(where, each)), where, term: length },
      [],
    );
    return new Axis(axis.name, sizeOf(longest.max(0).min(axis.extent.cast('int64'))));
  });
  const place = substitution(bind(axes, shortened));
  return { of: place(of) as Load, axes: shortened, guard: place(guard), value: place(value) };
}

/** The gradient of a lookup: each term is added to the element that it was read from. */
export function scattered(contribution: Contribution): Tensor {
  const { of, axes, guard, value } = withLongestRanges(contribution);
  const places = axes.filter((axis) => [guard, ...of.indices].some((part) => uses(part, axis)));
  const others = axes.filter((axis) => !places.includes(axis));
  const term =
    others.length > 0
      ? storedReduction(sum, { axes: others, where: guard, term: value }, places)
      : onlyIf(guard, value);
  const update = (current: Expr, ...at: Expr[]): Update => {
    const place = substitution(bind(places, at));
    return { at: of.indices.map((index) => place(ifThenElse(guard, index, 0))), value: current.add(place(term)) };
  };
  // A point that the guard leaves out adds 0 to the first element, so there must be one.
  const shape = of.source.shape.map((dim) => (guard === bool(true) ? dim : dimension(dim.max(1))));
  return scatterStage(filled(shape, 0, value.dtype), extentsOf(places), update, TRUSTED);
}
