import { broadcastStride } from '../broadcast.ts';
import { constantOf, int, isConstant, select } from '../construct.ts';
import { estimate } from '../estimate.ts';
import { Axis, type Expr } from '../expr.ts';
import { dimension, extentsOf, flatIndex, isOversized, type Shape, sizesIn } from '../shape.ts';
import { bind, nodesOf, substitute, usesAny } from '../traverse.ts';
import { exactRatio } from './digits.ts';
import { extremesOf } from './in-bounds.ts';
import { constantTerm, exprOf, partition, type Term } from './polynomial.ts';
import { polynomialOf, proves, simplify } from './simplify.ts';

// Which points of a loop nest read a given element? Each subscript is an equation in the axes. Solving it for one axis, or
// for several that are digits of it, leaves the others free: `y + k = p` gives `y = p - k` for every `k`.

/** `0 <= value < extent`. */
export interface Range {
  readonly value: Expr;
  readonly extent: Expr;
}

/** For each point of `free` at which all `ranges` and `tests` hold, `point` is one of the solutions, and there are no others. */
export interface Preimage {
  readonly point: readonly Expr[];
  readonly free: readonly Axis[];
  readonly ranges: readonly Range[];
  readonly tests: readonly Expr[];
  /** The equations that were not solved, as tests. They may read memory, so the rest must be tested first. */
  readonly unsolved: readonly Expr[];
}

/** `weight * axis`, where the weight is positive. */
interface Summand {
  readonly axis: Axis;
  readonly weight: Expr;
}

const isQuotientOrRemainder = (expr: Expr): boolean =>
  expr.kind === 'binary' && (expr.op === 'floorDiv' || expr.op === 'floorMod');
const totalOf = (summands: readonly Summand[], value: (axis: Axis) => Expr): Expr =>
  simplify(summands.reduce((total, { axis, weight }) => total.add(weight.mul(value(axis))), int(0)));

const lesserThan = (unit: Expr, summands: readonly Summand[]): Summand[] =>
  summands.filter(({ weight }) => !exactRatio(weight, unit));
const staysBelow = (summands: readonly Summand[], unit: Expr): boolean =>
  summands.length === 0 || proves(totalOf(summands, ({ extent }) => extent.sub(1)).lt(unit));

/** Solving one equation may add another. Past this many, the rest stay tests. */
const MAX_EQUATIONS = 64;
/** Solving for a quotient may leave a longer one, without end. */
const MAX_DIVISIONS = 6;

class Solver {
  readonly unknown: Axis[];
  readonly ranges: Range[] = [];
  readonly tests: Expr[] = [];
  readonly unsolved: Expr[] = [];
  readonly #bindings: Map<Axis, Expr>[] = [];
  /** The sizes that cannot be 0 unless there is nothing to solve. */
  readonly #positive: readonly Expr[];
  /** Those of them that the tensor has. If another is 0 there are no points, but still elements to ask about. */
  readonly #ofTensor: readonly Expr[];
  #equations = 0;
  #divisions = 0;

  constructor(axes: readonly Axis[], shape: Shape) {
    this.unknown = [...axes];
    this.#positive = sizesIn([...extentsOf(axes), ...shape]);
    this.#ofTensor = sizesIn(shape);
    for (const axis of axes.filter(({ extent }) => isConstant(extent, 1))) this.bind(axis, int(0));
  }

  /** `expr` in the axes that are still unknown. */
  resolve = (expr: Expr): Expr =>
    this.#bindings.reduce((known, binding) => simplify(substitute(known, binding)), simplify(expr));

  fresh(name: string, extent: Expr): Expr {
    const axis = new Axis(name, dimension(extent));
    if (isConstant(axis.extent, 1)) return int(0);
    this.unknown.push(axis);
    return axis;
  }

  bind(axis: Axis, value: Expr): void {
    this.unknown.splice(this.unknown.indexOf(axis), 1);
    this.#bindings.push(bind([axis], [value]) as Map<Axis, Expr>);
  }

  /** Whether `index` is a weighted sum of unknown axes, and of known values. */
  isLinear = (index: Expr): boolean => this.#moving(index).every((term) => this.#atomOf(term)?.kind === 'axis');

  /** Makes digits of each axis that one of `indices` divides. */
  splitDivided(indices: readonly Expr[]): void {
    const isSplit = ({ operands: [a, b] }: Expr): boolean => this.unknown.includes(a as Axis) && this.#isPositive(b);
    for (let left = MAX_EQUATIONS; left > 0; left--) {
      const division = nodesOf(indices.map(this.resolve)).filter(isQuotientOrRemainder).find(isSplit);
      if (!division) return;
      this.#split(division.operands[0] as Axis, division.operands[1]);
    }
  }

  solve(given: Expr, target: Expr): void {
    const index = this.resolve(given);
    const moving = index.isIndex ? this.#moving(index) : [];
    const atoms = moving.map((term) => this.#atomOf(term));
    const division = atoms.find((atom) => atom?.kind !== 'axis');
    // An axis in two terms has a weight such as `n + 1`, which has no digits.
    const isPlain = !atoms.includes(undefined) && new Set(atoms).size === atoms.length;
    const isSolvable = index.isIndex && isPlain && ++this.#equations <= MAX_EQUATIONS;
    if (!isSolvable || (division && !this.#solveDivided(index, target, division))) this.unsolved.push(index.eq(target));
    else if (!division) {
      const falling = moving.findIndex(({ coefficient }) => coefficient < 0);
      const summands = moving.map(({ coefficient, factors }, i) => ({
        axis: atoms[i] as Axis,
        weight: exprOf([{ coefficient, factors: factors.filter((factor) => factor !== atoms[i]) }]),
      }));
      if (falling < 0) this.#solveSum(summands, simplify(target.sub(index.sub(exprOf(moving)))));
      else {
        this.#reverse(summands[falling].axis);
        this.solve(index, target);
      }
    }
  }

  /** Shortens each unknown axis that a range of its own cuts, as one phase of a stride does a window's taps. */
  narrow(): void {
    for (const { value, extent } of this.ranges) {
      const index = this.resolve(value);
      const [axis, ...others] = index.vars as Axis[];
      if (others.length > 0 || !this.unknown.includes(axis) || !this.isLinear(index)) continue;
      const [length, limit] = [axis.extent, extent].map(constantOf);
      if (!length || !limit) continue;
      const [{ coefficient }] = this.#moving(index);
      const ends = [0, limit - 1].map((end) => (end - constantTerm(polynomialOf(index))) / coefficient);
      const first = Math.max(0, Math.ceil(Math.min(...ends)));
      const count = Math.min(length, Math.floor(Math.max(...ends)) + 1) - first;
      if (count > 0 && count < length) this.bind(axis, this.fresh(axis.name, int(count)).add(first));
    }
  }

  #moving = (index: Expr): readonly Term[] =>
    partition(polynomialOf(index), (factor) => usesAny(factor, this.unknown))[0];

  #isPositive(expr: Expr): boolean {
    const [term, ...others] = polynomialOf(expr);
    return others.length === 0 && term?.coefficient > 0 && term.factors.every((size) => this.#positive.includes(size));
  }

  /** The one factor of a term that is not a positive size. */
  #atomOf({ factors }: Term): Expr | undefined {
    const [atom, ...others] = factors.filter((factor) => !this.#positive.includes(factor));
    return others.length === 0 ? atom : undefined;
  }

  #bindWithin(axis: Axis, value: Expr): void {
    this.ranges.push({ value, extent: axis.extent });
    this.bind(axis, value);
  }

  #reverse(axis: Axis): void {
    this.bind(axis, axis.extent.sub(1).sub(this.fresh(axis.name, axis.extent)));
  }

  #split(axis: Axis, unit: Expr): void {
    const whole = exactRatio(axis.extent, unit);
    const value = this.fresh(axis.name, whole ?? axis.extent.ceilDiv(unit))
      .mul(unit)
      .add(this.fresh(axis.name, unit));
    if (whole) this.bind(axis, value);
    else this.#bindWithin(axis, value);
  }

  /** Makes unknowns of the quotient and the remainder of a `division` in `index`, if it is one that has bounds. */
  #solveDivided(index: Expr, target: Expr, division: Expr): boolean {
    const [a, b] = division.operands;
    if (!isQuotientOrRemainder(division) || !this.#isPositive(b) || ++this.#divisions > MAX_DIVISIONS) return false;
    const [least, greatest] = extremesOf(a)?.map((bound) => simplify(bound.floorDiv(b))) ?? [];
    if (!least || !greatest) return false;
    const [quotient, remainder] = [this.fresh('q', greatest.sub(least).add(1).max(0)).add(least), this.fresh('r', b)];
    const replaced = (factor: Expr): Expr =>
      factor === a.floorDiv(b) ? quotient : factor === a.floorMod(b) ? remainder : factor;
    const terms = polynomialOf(index).map(({ coefficient, factors }) => ({
      coefficient,
      factors: factors.map(replaced),
    }));
    this.solve(exprOf(terms), target);
    this.solve(a.sub(quotient.mul(b)).sub(remainder), int(0));
    return true;
  }

  #solveSum(summands: readonly Summand[], target: Expr): void {
    const weights = summands.map(({ weight }) => weight).filter((weight) => !isConstant(weight, 1));
    // Where the lesser summands never reach a weight, the quotient and the remainder by it are two equations.
    const unit = weights.find((weight) => staysBelow(lesserThan(weight, summands), weight));
    if (unit) {
      const low = lesserThan(unit, summands);
      const high = summands.filter((each) => !low.includes(each));
      const divisor = sizesIn([unit]).every((size) => this.#ofTensor.includes(size)) ? unit : dimension(unit.max(1));
      this.#solveSum(
        high.map(({ axis, weight }) => ({ axis, weight: exactRatio(weight, unit) as Expr })),
        simplify(target.floorDiv(divisor)),
      );
      this.#solveSum(low, simplify(target.floorMod(divisor)));
    } else if (summands.length > 1) this.#solveWindow(summands, target);
    else if (summands.length === 1) this.#bindWithin(summands[0].axis, target);
    else this.tests.push(target.eq(0));
  }

  /** The summands overlap, as a window's place and its taps do. The longest is solved for. */
  #solveWindow(summands: readonly Summand[], target: Expr): void {
    const [place, ...taps] = summands.toSorted((a, b) => estimate(b.axis.extent) - estimate(a.axis.extent));
    // With a stride, only every so many taps can meet a given element.
    for (const { axis, weight } of taps) {
      const period = exactRatio(place.weight, weight);
      if (period?.kind !== 'const' || isConstant(period, 1) || proves(axis.extent.le(period))) continue;
      this.#split(axis, period);
      this.solve(
        totalOf(summands, (each) => each),
        target,
      );
      return;
    }
    // The taps count backwards, so that the places count forwards, as a convolution reads them.
    for (const { axis } of taps) this.#reverse(axis);
    this.#solveSum([place], simplify(target.sub(totalOf(taps, this.resolve))));
  }
}

/** The points of `axes` at which `indices` into a tensor of `shape` are `position`. */
export function preimageOf(
  axes: readonly Axis[],
  indices: readonly Expr[],
  shape: Shape,
  position: readonly Expr[],
): Preimage {
  const solver = new Solver(axes, shape);
  let equations = indices.map((index, i) => [simplify(index), position[i]]);
  equations = equations.filter(([index, target], i) => {
    const stride = broadcastStride(shape[i]);
    const axis = stride.kind !== 'const' && solver.unknown.find((each) => simplify(each.mul(stride)) === index);
    // The run decides whether one point reads the element, or all of them.
    if (axis) solver.bind(axis, target.add(solver.fresh(axis.name, select(shape[i].eq(1), axis.extent, 1))));
    return !axis;
  });
  // A reshape divides its position, which is linear once it is put together again.
  const isDivided = equations.length === indices.length && equations.some(([index]) => !solver.isLinear(index));
  const flat =
    isDivided && !isOversized(shape) && indices.every(({ isIndex }) => isIndex) && simplify(flatIndex(indices, shape));
  if (flat && solver.isLinear(flat)) equations = [[flat, flatIndex(position, shape)]];
  solver.splitDivided(equations.map(([index]) => index));
  for (const [index, target] of equations) solver.solve(index, target);
  solver.narrow();

  const { resolve, unknown: free } = solver;
  const ranges = solver.ranges.map(({ value, extent }) => ({ value: resolve(value), extent }));
  return {
    point: axes.map(resolve),
    free,
    ranges: ranges.filter(({ value, extent }) => !proves(value.ge(0).and(value.lt(extent)))),
    tests: solver.tests.map(resolve).filter((test) => !isConstant(test, 1)),
    unsolved: solver.unsolved.map(resolve),
  };
}
