import { boundsTests, extremesOf } from '../../ir/arith/in-bounds.ts';
import { andThen } from '../../ir/arith/loaded-bounds.ts';
import { simplify } from '../../ir/arith/simplify.ts';
import { allOf, bool, constantOf, int, load, selectCase } from '../../ir/construct.ts';
import { MAX_RANK } from '../../ir/dtype.ts';
import { pointsIn } from '../../ir/estimate.ts';
import { Axis, type Expr, isPure, type Load } from '../../ir/expr.ts';
import { dimension, isUnit, sameDim } from '../../ir/shape.ts';
import { bind, isSizeOnly, nodesOf, substitute, uses, usesAny } from '../../ir/traverse.ts';
import { computeOf, isMap } from '../definition.ts';
import { sum } from '../reduce.ts';
import type { Tensor } from '../tensor.ts';
import type { Contribution } from './adjoints.ts';
import { onlyIf, stage, storedReduction } from './stages.ts';
import { type Gathered, gatheredAt, testsOf } from './transpose.ts';

// The gradient of a convolution is a convolution. The rules know one by its form: a plain sum of products of loads. So
// the tests at its edges become padding, and the phases of a stride become axes or convolutions of their own.

/** A contribution to a padded tensor as one to the tensor itself, so that the padding's gradient is never computed. */
export function pastPadding(given: Contribution, isActive: (tensor: Tensor) => boolean): Contribution | undefined {
  const padded = given.of.source as Tensor;
  const padding = computeOf(padded);
  if (!padding || !isMap(padding.definition) || padding.labels.gradient) return undefined;
  const [value] = padding.definition.values;
  if (padding.outputs.length > 1 || value.kind !== 'select' || !isPure(value.condition) || value.b.kind !== 'const')
    return undefined;
  const isShift = (index: Expr, i: number): boolean => isSizeOnly(simplify(index.sub(padding.definition.axes[i] ?? 0)));
  if (value.a.kind !== 'load' || !value.a.indices.every(isShift) || !isActive(value.a.source as Tensor))
    return undefined;
  const [inside, of] = [value.condition, value.a].map((part) =>
    simplify(substitute(part, bind(padding.definition.axes, given.of.indices))),
  );
  return { ...given, of: of as Load, guard: andThen(given.guard, inside) };
}

/** `read` from a copy that has zeros wherever its subscripts leave the tensor. */
function fromPadded(read: Load): Expr | undefined {
  const { source, indices } = read;
  const bounds = indices.map((index): Expr[] => (index.isIndex && extremesOf(index)) || []);
  if (bounds.some(({ length }) => length === 0)) return undefined;
  const [least, greatest] = [0, 1].map((side) => bounds.map((pair) => pair[side]));
  const before = least.map((bound) => simplify(bound.neg().max(0)));
  const shape = source.shape.map((dim, i) => dimension(before[i].add(dim.max(greatest[i].add(1)))));
  if (shape.every((dim, i) => sameDim(dim, source.shape[i]))) return read;
  const padded = stage(shape, (at) => {
    const inner = load(
      source,
      at.map((index, i) => index.sub(before[i])),
    ) as Load;
    return onlyIf(allOf(boundsTests(inner)), inner);
  });
  return load(
    padded,
    indices.map((index, i) => simplify(index.add(before[i]))),
  );
}

/** The load that a factor is, or converts. */
const readIn = (factor: Expr): Expr => (factor.kind === 'cast' ? factor.a : factor);

/** The sum as a plain product, if its terms are products of loads and only their bounds leave any out. */
function asProduct({ free, ranges, tests, guard, term }: Gathered, position: readonly Axis[]): Expr | undefined {
  const reads = term.operands.map(readIn).filter((read) => read.kind === 'load');
  if (term.kind !== 'binary' || term.op !== 'mul' || reads.length < 2 || guard !== bool(true)) return undefined;
  const bounds = reads.flatMap(boundsTests);
  const others = [...testsOf(ranges), ...tests].filter((test) => !bounds.includes(test));
  if (others.some((test) => usesAny(test, free))) return undefined;
  const [a, b] = reads.map((read, i) => (bounds.length > 0 ? fromPadded(read) : read)?.cast(term.operands[i].dtype));
  const kept = position.filter((axis) => uses(term, axis) || isUnit(axis));
  return a && b && onlyIf(allOf(others), storedReduction(sum, { axes: free, where: bool(true), term: a.mul(b) }, kept));
}

/** The stride whose phase decides which taps meet an element along `axis`. */
function periodAlong(axis: Axis, { term, free }: Gathered): number {
  const isPhase = (node: Expr): boolean =>
    node.kind === 'binary' && node.op === 'floorMod' && node.a.vars.every((v) => v === axis);
  const isWindow = ({ operands }: Expr): boolean => operands.some((index) => uses(index, axis) && usesAny(index, free));
  const parts = nodesOf([term]);
  const phase = parts.some((part) => part.kind === 'load' && isWindow(part)) ? parts.find(isPhase) : undefined;
  return (phase && constantOf(phase.operands[1])) ?? 1;
}

/** Phases with different numbers of taps are each worth a convolution, if they are few and their sums long enough. */
const MAX_PHASES_APART = 4;
const MIN_TERMS_APART = 8;

/** What `gathered` sums to at `position`, if it is the gradient of a product or a convolution. */
export function productTotal(
  contribution: Contribution,
  gathered: Gathered,
  position: readonly Axis[],
): Expr | undefined {
  if (gathered.free.length === 0) return undefined;
  const periods = position.map((axis) => periodAlong(axis, gathered));
  if (periods.every((period) => period === 1)) return asProduct(gathered, position);
  const rows = position.map(({ name, extent }, i) => new Axis(name, dimension(extent.ceilDiv(periods[i]))));
  const phases = periods.map((period) => new Axis('phase', int(period)));
  const inPhase = (at: readonly Expr[]): Gathered =>
    gatheredAt(
      contribution,
      rows.map((row, i) => simplify(row.mul(periods[i]).add(at[i]))),
    );

  /** One convolution, with the phases as axes. It takes as many taps in each as the fullest has. */
  const together = (): Expr | undefined => {
    const axes = rows.flatMap((row, i) => (periods[i] === 1 ? [row] : [row, phases[i]]));
    return axes.length > MAX_RANK ? undefined : asProduct(inPhase(phases), axes);
  };
  /** A choice among one convolution for each phase that starts with `chosen`. */
  const apart = (chosen: readonly Expr[]): Expr | undefined => {
    if (chosen.length === phases.length) return asProduct(inPhase(chosen), rows);
    const cases = Array.from({ length: periods[chosen.length] }, (_, phase) => apart([...chosen, int(phase)]));
    return cases.includes(undefined) ? undefined : selectCase(phases[chosen.length], cases as Expr[]);
  };
  const termsIn = (at: readonly Expr[]): number => pointsIn(inPhase(at).free);
  const fewest = Math.min(termsIn(periods.map(() => int(0))), termsIn(periods.map((period) => int(period - 1))));
  const areApart = pointsIn(phases) <= MAX_PHASES_APART && fewest >= MIN_TERMS_APART && fewest < termsIn(phases);
  const total = (areApart && apart([])) || together();
  const digits = [
    ...position.map((axis, i) => axis.floorDiv(periods[i])),
    ...position.map((axis, i) => axis.floorMod(periods[i])),
  ];
  return total && simplify(substitute(total, bind([...rows, ...phases], digits)));
}
