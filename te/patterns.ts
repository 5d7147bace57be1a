import { loadedBoundOf, partsOf } from '../ir/arith/loaded-bounds.ts';
import { partition } from '../ir/arith/polynomial.ts';
import { polynomialInterval, polynomialOf } from '../ir/arith/simplify.ts';
import { constantOf, isConstant } from '../ir/construct.ts';
import { isFloat } from '../ir/dtype.ts';
import { GUESSED_SIZE, pointsIn } from '../ir/estimate.ts';
import type { Axis, Binary, BinaryOp, Expr } from '../ir/expr.ts';
import { isSum } from '../ir/reducer.ts';
import { loadsOf, nodesOf, postOrder, uses, usesAny } from '../ir/traverse.ts';
import { COMM_REDUCE } from '../tags/index.ts';
import { CONTRACTION, SEQUENTIAL, STENCIL, type StageTag } from '../tags/refined.ts';
import { type Compute, type Definition, isSequential } from './definition.ts';
import type { Tensor } from './tensor.ts';

const isBinary = (expr: Expr, ...ops: BinaryOp[]): expr is Binary => expr.kind === 'binary' && ops.includes(expr.op);

const DOTS: readonly BinaryOp[] = ['pairDot', 'quadDot'];

/** A term of a quantised product: `(float(dot) + offset) * scale`. */
export interface ScaledDot {
  readonly dot: Binary;
  readonly offset?: Expr;
  readonly scale: Expr;
}

export function scaledDotIn(term: Expr): ScaledDot | undefined {
  if (term.kind !== 'binary' || term.op !== 'mul') return undefined;
  const [converted, offset] = isBinary(term.a, 'add') ? term.a.operands : [term.a];
  const isDot = converted.kind === 'cast' && isBinary(converted.a, ...DOTS);
  return isDot ? { dot: converted.a as Binary, offset, scale: term.b } : undefined;
}

/** The multiplication that makes a term of a sum, if there is one. */
export const productIn = (term: Expr): Binary | undefined =>
  scaledDotIn(term)?.dot ?? (isBinary(term, 'mul', ...DOTS) ? term : undefined);

/** Whether a stage is a matrix product of integers that lie several to a word. */
export const multipliesPacked = (definition: Definition): boolean =>
  definition.reduction?.sources.some((term) => isBinary(productIn(term) ?? term, ...DOTS)) === true &&
  slidingAxes(definition).length === 0;

/** The two factors of a reduction that is one sum of products. */
export function factorsOf({ reduction }: Definition): readonly [Expr, Expr] | undefined {
  if (reduction?.sources.length !== 1 || !isSum(reduction.reducer, 0)) return undefined;
  const product = productIn(reduction.sources[0]);
  return product?.a.touchesMemory && product.b.touchesMemory ? [product.a, product.b] : undefined;
}

/** The data axes of a sum of products, by the factors that use them. As a matrix product it is `rows` by `columns`. */
export interface ProductAxes {
  /** Those of the left factors alone, and of the right factors alone. */
  readonly rows: readonly Axis[];
  readonly columns: readonly Axis[];
  /** Those of both, and of neither. */
  readonly batch: readonly Axis[];
  readonly repeats: readonly Axis[];
}

export function productAxes(axes: readonly Axis[], left: readonly Expr[], right: readonly Expr[]): ProductAxes {
  const isIn = (factors: readonly Expr[], axis: Axis): boolean => factors.some((factor) => uses(factor, axis));
  const usedBy = (isLeft: boolean, isRight: boolean): Axis[] =>
    axes.filter((axis) => isIn(left, axis) === isLeft && isIn(right, axis) === isRight);
  return {
    rows: usedBy(true, false),
    columns: usedBy(false, true),
    batch: usedBy(true, true),
    repeats: usedBy(false, false),
  };
}

/** Fewer loads than this, each at a position that the one before gave, are a lookup through a table or two. */
const LONG_CHAIN = 4;

/** Whether `exprs` follow links from load to load, as a walk down a tree does. Their time is the latency of those. */
export function followsLinks(exprs: readonly Expr[]): boolean {
  const lengths = new Map<Expr, number>();
  for (const expr of postOrder(exprs, ({ operands }) => operands.filter(({ touchesMemory }) => touchesMemory))) {
    const before = Math.max(0, ...expr.operands.map((operand) => lengths.get(operand) ?? 0));
    if (expr.kind === 'load' && before + 1 >= LONG_CHAIN) return true;
    lengths.set(expr, expr.kind === 'load' ? before + 1 : before);
  }
  return false;
}

/** Whether `index` counts along one of `axes`, other than through a lookup or a coordinate in floats. */
function countsAlong(index: Expr, axes: readonly Axis[]): boolean {
  const parts = postOrder([index], (node) => (node.kind === 'load' || isFloat(node.dtype) ? [] : node.operands));
  return parts.some((node) => axes.includes(node as Axis));
}

/** Whether `expr` reads a new window for each point of `axis`, which has nothing in common with the one before. */
export function readsApart({ reduction }: Definition, expr: Expr, axis: Axis): boolean {
  const passesWindow = (index: Expr): boolean => {
    const [taps, rest] = partition(polynomialOf(index), (factor) => usesAny(factor, reduction?.axes ?? []));
    const [least, greatest] = polynomialInterval(taps);
    const own = rest.find(({ factors }) => factors.length === 1 && factors[0] === axis);
    return taps.length > 0 && own !== undefined && own.coefficient > greatest - least;
  };
  return uses(expr, axis) && loadsOf([expr]).some(({ indices }) => indices.some(passesWindow));
}

/** Whether `axis` counts the chunks of a long sum of products, or the groups of a convolution's gradient. */
const countsChunks = (definition: Definition, axis: Axis): boolean =>
  factorsOf(definition)?.every((factor) => readsApart(definition, factor, axis)) === true;

/** The data axes that a window slides along: those that share a subscript with a reduction axis. */
export function slidingAxes(definition: Definition): Axis[] {
  const { axes, reduction } = definition;
  if (!reduction || followsLinks(reduction.sources)) return [];
  const indices = loadsOf(reduction.sources).flatMap((load) =>
    load.indices.filter((index) => usesAny(index, reduction.axes) && countsAlong(index, reduction.axes)),
  );
  return axes.filter((axis) => indices.some((index) => uses(index, axis)) && !countsChunks(definition, axis));
}

/** The loaded values that bound a reduction's axes, such as the start and the end of a sparse row. */
export function loadedBounds({ reduction }: Definition): Expr[] {
  const parts = reduction?.where.touchesMemory ? partsOf(reduction.where) : [];
  const bounds = parts.flatMap((part) => reduction?.axes.flatMap((axis) => loadedBoundOf(part, axis) ?? []) ?? []);
  return bounds.flatMap(({ offset, limit }) => [offset, limit]);
}

/** The reduction axes that no loaded value bounds. */
export function evenAxes({ reduction }: Definition): Axis[] {
  const parts = reduction ? partsOf(reduction.where) : [];
  return reduction?.axes.filter((axis) => !parts.some((part) => loadedBoundOf(part, axis))) ?? [];
}

/** About how many terms each result has. Loaded ranges are taken to share out their axis among the results. */
export function termsOf(definition: Definition): number {
  const [most, bounds] = [pointsIn(definition.reduction?.axes ?? []), loadedBounds(definition)];
  const ranges = pointsIn(definition.axes.filter((axis) => bounds.some((bound) => uses(bound, axis))));
  return Math.min(most, Math.max(GUESSED_SIZE.typical, Math.ceil(most / Math.max(1, ranges))));
}

/** Whether the data axes in `index` only pick a place between two steps of `reduced`, as in `2 * tap + phase`. */
function isPhase(index: Expr, reduced: readonly Axis[]): boolean {
  const [steps, rest] = partition(polynomialOf(index), (factor) => usesAny(factor, reduced));
  const [least, greatest] = polynomialInterval(rest);
  return steps.length > 0 && steps.every(({ coefficient }) => Math.abs(coefficient) > greatest - least);
}

/** Whether `factor` is read through a window, as the image of a convolution is and its weights are not. */
export function isWindowed(definition: Definition, factor: Expr): boolean {
  const reduced = definition.reduction?.axes ?? [];
  const axes = definition.axes.filter((axis) => !countsChunks(definition, axis));
  const long = axes.filter(({ extent }) => !isConstant(extent, 1));
  const slides = (index: Expr): boolean =>
    usesAny(index, axes) && usesAny(index, reduced) && !(usesAny(index, long) && isPhase(index, reduced));
  return loadsOf([factor]).some(({ indices }) => indices.some(slides));
}

/** Whether a stage's windows have more points than it has windows, as the gradient of a convolution's weights does. */
export function hasWideWindows(definition: Definition): boolean {
  const sliding = slidingAxes(definition);
  const indices = loadsOf(definition.reduction?.sources ?? []).flatMap((load) =>
    load.indices.filter((index) => usesAny(index, sliding)),
  );
  const window = definition.reduction?.axes.filter((axis) => indices.some((index) => uses(index, axis))) ?? [];
  return pointsIn(window) > pointsIn(sliding);
}

/** Whether `expr` has one value for several neighbouring points of `axis`, as a convolution's input has for a group. */
export function isReusedAlong(expr: Expr, axis: Axis): boolean {
  const dependent = (node: Expr): boolean =>
    node === axis ||
    (uses(node, axis) &&
      !(node.kind === 'binary' && node.op === 'floorDiv' && node.a === axis && !isConstant(node.b, 1)) &&
      node.operands.some(dependent));
  return !loadsOf([expr]).some(({ indices }) => indices.some(dependent));
}

/** A stage's inferred tag, with `comm_reduce` refined. */
export function refinedTagOf({ definition, inferredTag }: Compute): StageTag {
  if (isSequential(definition)) return SEQUENTIAL;
  if (!definition.reduction) return inferredTag as StageTag;
  const slides = slidingAxes(definition).length > 0;
  const factors = factorsOf(definition);
  if (factors) {
    const [left, right] = factors.map((factor, i) =>
      definition.axes.some((axis) => uses(factors[1 - i], axis) && isReusedAlong(factor, axis)),
    );
    const isWeights = (factor: Expr): boolean =>
      loadsOf([factor]).every(({ source }) => (source as Tensor).op.kind === 'constant');
    if ((left && right) || (!slides && ((left && isWeights(factors[1])) || (right && isWeights(factors[0])))))
      return CONTRACTION;
  }
  return slides ? STENCIL : COMM_REDUCE;
}

const MAX_CASES = 8;

/**
 * The axes along which a map is a table of formulas, chosen by the axis or by a remainder of it, and the number of
 * cases of each. Unrolled that many times, the axis costs nothing; otherwise every element evaluates every case.
 */
export function caseAxes({ axes, values }: Definition): Map<Axis, number> {
  const cases = new Map<Axis, number>();
  for (const node of nodesOf(values)) {
    const test = node.kind === 'select' && node.a.touchesMemory && node.b.touchesMemory ? node.condition : undefined;
    if (test?.kind !== 'binary' || test.op !== 'eq' || test.b.kind !== 'const') continue;
    const [axis, modulus] = test.a.kind === 'binary' && test.a.op === 'floorMod' ? test.a.operands : [test.a];
    const count = axis.kind === 'axis' && axes.includes(axis) ? (constantOf(modulus ?? axis.extent) ?? 0) : 0;
    if (count >= 2 && count <= MAX_CASES) cases.set(axis as Axis, count);
  }
  return cases;
}
