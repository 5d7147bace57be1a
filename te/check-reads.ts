import { extremesOf } from '../ir/arith/in-bounds.ts';
import { polynomialOf, proves, simplify } from '../ir/arith/simplify.ts';
import { allOf, fault, ifThenElse, int, isConstant, load, select, withOperands } from '../ir/construct.ts';
import type { Axis, Expr, Source } from '../ir/expr.ts';
import { isDivision } from '../ir/operations.ts';
import { type Requirement, requirement } from '../ir/requirement.ts';
import { expandSizes, printShape } from '../ir/shape.ts';
import { certainOperands, nodesOf, postOrder, rewriter, substitute } from '../ir/traverse.ts';
import { quote, TopiError } from '../support/errors.ts';
import type { Definition } from './definition.ts';
import { type Facts, guardsIn } from './guards.ts';
import { isLookup, lookup } from './lookups.ts';

/**
 * Which subscripts are assumed to be in bounds. With `none`, each is proved or checked at run time. With `indices`,
 * only lookups (subscripts that depend on loaded data) are checked, and with `all` nothing is. The last two are for
 * operators whose shape rule already keeps reads in bounds.
 */
export type Trust = 'none' | 'indices' | 'all';

/** A subscript as it was given, and what the run must test of it. */
interface Checked {
  readonly index: Expr;
  readonly tests: readonly Expr[];
}

/** Where in a definition a read happens. */
interface Site {
  readonly loops: readonly Axis[];
  /** Whether the read happens at every point of the loops, under no condition. */
  readonly isCertain: boolean;
  /** Whether a condition is known to hold whenever the read happens. */
  readonly ensures: (condition: Expr) => boolean;
  readonly verb?: 'reads' | 'updates';
}

/** The first index that fails its tests, given that one does. */
function firstBad(checked: readonly Checked[]): Expr {
  const [{ dtype }] = checked.map(({ index }) => index);
  const common = checked.every(({ index }) => index.dtype === dtype) ? dtype : 'int64';
  const last = checked[checked.length - 1].index.cast(common);
  return checked
    .slice(0, -1)
    .reduceRight((later, { index, tests }) => select(allOf(tests), later, index.cast(common)), last);
}

/** The exact least and greatest value of an index, if it is linear in its axes. */
function exactRange(index: Expr): [Expr, Expr] | undefined {
  const terms = polynomialOf(index);
  const moving = terms.flatMap(({ factors }) => factors.filter(({ vars }) => vars.some(({ kind }) => kind === 'axis')));
  if (moving.some(({ kind }) => kind !== 'axis') || new Set(moving).size < moving.length) return undefined;
  return extremesOf(index);
}

const isEmpty = (loops: readonly Axis[]): Expr =>
  loops.reduce((any, { extent }) => any.or(expandSizes(extent).eq(0)), int(0).ne(0));

/** Inside a loop its extent is at least 1, which is what keeps a clamp to `[0, n - 1]` from going below 0. */
function holdsInside(loops: readonly Axis[], bound: Expr): boolean {
  const sizes = loops.flatMap(({ extent }) => (extent.kind === 'size' ? [extent] : []));
  return sizes.length > 0 && proves(substitute(bound, new Map(sizes.map((size) => [size, size.max(1)]))));
}

function sizeDivisors(index: Expr): Expr[] {
  return nodesOf([index])
    .flatMap((node) => (node.kind === 'binary' && isDivision(node.op) ? [node.b] : []))
    .filter(({ vars }) => vars.length > 0 && vars.every(({ kind }) => kind === 'size'));
}

/**
 * Makes every read of a definition safe: it is proved in bounds, or covered by a requirement on sizes, or checked where
 * it happens. A stage that `isPartial` is evaluated only under its readers' guards, so its reads count as guarded.
 * `safeReads` are left alone.
 */
export function checkReads(
  definition: Definition,
  owner: string,
  trust: Trust,
  isPartial = false,
  safeReads?: ReadonlySet<Expr>,
): { definition: Definition; requirements: Requirement[] } {
  const requirements: Requirement[] = [];

  /** The bounds tests that can be neither proved nor made requirements, for an index that is not a lookup. */
  const boundsTests = (
    source: Source,
    axis: number,
    index: Expr,
    { loops, isCertain, ensures, verb }: Site,
  ): Expr[] => {
    const dim = source.shape[axis];
    const open = [index.ge(0), index.lt(dim)].filter((bound) => !ensures(bound) && !holdsInside(loops, bound));
    if (open.length === 0 || loops.some(({ extent }) => isConstant(extent, 0))) return [];
    const range = isCertain && index.isIndex ? exactRange(index) : undefined;
    const reads = `${owner} ${verb ?? 'reads'} ${quote(source.name)} out of bounds: index ${index} of axis ${axis}`;
    if (!range) {
      const never = isCertain && open.some((bound) => proves(bound.not()));
      if (never) throw new TopiError('bounds', `${reads} is never in 0..${dim}`);
      return open;
    }
    const message = [`${reads} runs from `, range[0], ' to ', range[1], ', and the extent is ', dim];
    const inside = requirement(range[0].ge(0).and(range[1].lt(dim)), message, 'bounds');
    requirements.push(...inside.flatMap(({ condition }) => requirement(condition.or(isEmpty(loops)), message)));
    return [];
  };

  /** Proofs assume that a size used as a divisor is not 0, as in `i % n < n`. Gives the tests that this still needs. */
  const divisorTests = (source: Source, index: Expr, { loops, isCertain, ensures }: Site): Expr[] => {
    const open = sizeDivisors(index).filter((divisor) => !ensures(divisor.gt(0)));
    if (!isCertain) return open.map((divisor) => divisor.ne(0));
    for (const divisor of open) {
      const message = [`${owner} reads ${quote(source.name)} at ${index}, which divides by a size that is 0`];
      requirements.push(...requirement(divisor.ne(0).or(isEmpty(loops)), message, 'bounds'));
    }
    return [];
  };

  /** The positions that `indices` stand for, and a function that wraps a value in their bounds check. */
  const locate = (source: Source, indices: readonly Expr[], site: Site) => {
    const checked: Checked[] = [];
    const positions = indices.map((index, axis) => {
      if (trust === 'all') return index.cast('int32');
      if (!isLookup(index)) {
        if (trust !== 'none') return index;
        const tests = [...divisorTests(source, index, site), ...boundsTests(source, axis, index, site)];
        if (tests.length > 0) checked.push({ index, tests });
        return index;
      }
      const { position, valid } = lookup(index, source.shape[axis]);
      if (!isConstant(valid, 1)) checked.push({ index, tests: [valid] });
      return position;
    });
    const message = `${owner} has an index that is out of range for ${quote(source.name)} ${printShape(source.shape)}`;
    const valid = simplify(allOf(checked.flatMap(({ tests }) => tests)));
    const orFault = (value: Expr): Expr =>
      isConstant(valid, 1) ? value : ifThenElse(valid, value, fault(message, value.dtype, firstBad(checked)));
    return { positions, orFault };
  };

  // Most reads are safe under no condition, so the conditions are collected only when one needs them.
  let guards: ReadonlyMap<Expr, readonly Facts[]> | undefined;
  const holdsAt = (read: Expr, condition: Expr): boolean => {
    if (proves(condition)) return true;
    guards ??= guardsIn(definition);
    return (guards.get(read) as Facts[]).every((facts) => proves(condition, facts));
  };

  /** `roots` with their reads checked. They are evaluated at each point of `loops`, or only at some if `isGuarded`. */
  const guard = (roots: readonly Expr[], loops: readonly Axis[], isGuarded = isPartial): Expr[] => {
    const certain = new Set(isGuarded ? [] : postOrder(roots, certainOperands));
    return roots.map(
      rewriter({
        before: (expr) => (!expr.touchesMemory || safeReads?.has(expr) ? expr : undefined),
        after: (expr, operands) => {
          if (expr.kind !== 'load') return withOperands(expr, operands);
          const ensures = (condition: Expr): boolean => holdsAt(expr, condition);
          const { positions, orFault } = locate(expr.source, operands, {
            loops,
            isCertain: certain.has(expr),
            ensures,
          });
          return orFault(load(expr.source, positions));
        },
      }),
    );
  };

  const { axes, reduction, scatter } = definition;
  let checked: Definition = { ...definition, values: guard(definition.values, axes) };
  if (reduction) {
    const loops = [...axes, ...reduction.axes];
    const [where] = guard([reduction.where], loops);
    const sources = guard(reduction.sources, loops, isPartial || !isConstant(reduction.where, 1));
    checked = { ...checked, reduction: { ...reduction, where, sources } };
  }
  if (scatter) {
    // A failed run has no result, so an update that is out of range may as well land on the first element.
    const site: Site = { loops: axes, isCertain: true, ensures: proves, verb: 'updates' };
    const { positions, orFault } = locate(scatter.base, guard(scatter.indices, axes), site);
    checked = { ...checked, scatter: { ...scatter, indices: positions.map(orFault) } };
  }
  return { definition: checked, requirements };
}
