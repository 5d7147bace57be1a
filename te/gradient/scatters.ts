import { andThen } from '../../ir/arith/loaded-bounds.ts';
import { simplify } from '../../ir/arith/simplify.ts';
import { asValue, bool, constant, ifThenElse, load, select } from '../../ir/construct.ts';
import type { Axis, Expr, Load, Value } from '../../ir/expr.ts';
import { extentsOf, flatIndex } from '../../ir/shape.ts';
import { bind, substitution, uses } from '../../ir/traverse.ts';
import { axesFor, TRUSTED } from '../compute.ts';
import type { Compute, Scatter } from '../definition.ts';
import { scatterStage } from '../scatter.ts';
import type { Tensor } from '../tensor.ts';
import { widen } from '../widen.ts';
import { adjointsOf, type Contribution, contributionsAmong, noGradient } from './adjoints.ts';
import { attains } from './reducers.ts';
import { stage } from './stages.ts';

// A scatter reduces the base and the updates that land on each element. Each of those gets a share of its gradient.

type Combination = 'replace' | 'add' | 'mul' | 'max' | 'min';

/** `current` combined with `operand` where `guard` holds, and else left as it is. */
interface Step {
  readonly combination: Combination;
  readonly operand: Expr;
  readonly guard: Expr;
}

function stepOf(value: Expr, current: Value): Step | undefined {
  if (!uses(value, current)) return { combination: 'replace', operand: value, guard: bool(true) };
  if (value.kind === 'select' && !uses(value.condition, current) && [value.a, value.b].includes(current)) {
    const [test, arm] = value.b === current ? [value.condition, value.a] : [value.condition.not(), value.b];
    const step = stepOf(arm, current);
    return step && { ...step, guard: andThen(test, step.guard) };
  }
  if (value.kind !== 'binary') return undefined;
  const operand = value.a === current ? value.b : value.b === current && value.op !== 'sub' ? value.a : undefined;
  if (!operand || uses(operand, current)) return undefined;
  if (value.op === 'sub') return { combination: 'add', operand: operand.neg(), guard: bool(true) };
  const combination = (['add', 'mul', 'max', 'min'] as const).find((op) => op === value.op);
  return combination && { combination, operand, guard: bool(true) };
}

/** One of the things that an element is made of: its value, and its number among the updates, or -1 for the base. */
interface Part {
  readonly value: Expr;
  readonly number: Expr;
  /** The element. */
  readonly at: readonly Expr[];
}

/** Gives a function that reads, for an element, what `fold` makes of `measure` of all its parts. */
type Tally = (measure: (part: Part) => Expr, fold: (a: Expr, b: Expr) => Expr) => (part: Part) => Expr;

const plus = (a: Expr, b: Expr): Expr => a.add(b);

/** Gives a function from an element's gradient to that of one of its parts. */
function sharing(combination: Combination, output: Tensor, tally: Tally): (g: Expr, part: Part) => Expr {
  if (combination === 'add') return (g) => g;
  if (combination === 'replace') {
    const last = tally(
      ({ number }) => number,
      (a, b) => a.max(b),
    );
    return (g, part) => select(last(part).eq(part.number), g, 0);
  }
  if (combination === 'mul') {
    const [isZero, orOne] = [
      ({ value }: Part): Expr => value.eq(0).cast('int32'),
      ({ value }: Part): Expr => select(value.eq(0), 1, widen(value)),
    ];
    const [zeros, rest] = [tally(isZero, plus), tally(orOne, (a, b) => a.mul(b))];
    return (g, part) => select(zeros(part).eq(isZero(part)), g.mul(rest(part).div(orOne(part))), 0);
  }
  const wins = ({ value, at }: Part): Expr => attains(value, load(output, at));
  const ties = tally((part) => wins(part).cast('int32'), plus);
  return (g, part) => select(wins(part), g.div(ties(part).cast(g.dtype)), 0);
}

export function scatterContributions(
  { definition, outputs: [output] }: Compute,
  head: Tensor,
  isActive: (tensor: Tensor) => boolean,
): Contribution[] {
  const { axes, values } = definition;
  const { base, indices, current } = definition.scatter as Scatter;
  const step = stepOf(values[0], current);
  if (!step)
    throw noGradient('its update neither replaces an element nor takes a sum, product, maximum or minimum with it');
  const baseAt = (at: readonly Expr[]): Part => ({ value: load(base, at), number: constant(-1, 'int32'), at });
  const update: Part = {
    value: step.operand,
    number: asValue(simplify(flatIndex(axes, extentsOf(axes)))),
    at: indices,
  };
  const tally: Tally = (measure, fold) => {
    const tallied = scatterStage(
      stage(base.shape, (at) => measure(baseAt(at))),
      extentsOf(axes),
      (known, ...at) => {
        const place = substitution(bind(axes, at));
        return { at: indices.map(place), value: place(ifThenElse(step.guard, fold(known, measure(update)), known)) };
      },
      TRUSTED,
    );
    return ({ at }) => load(tallied, at);
  };
  const share = sharing(step.combination, output, tally);
  const isActiveLeaf = (leaf: Load | Value): boolean => leaf.kind === 'load' && isActive(leaf.source as Tensor);
  const from = (part: Part, guard: Expr, loops: readonly Axis[]): Contribution[] => {
    const seed = { of: part.value, guard, value: share(widen(load(head, part.at)), part) };
    return contributionsAmong(adjointsOf([seed], { isActive: isActiveLeaf }), loops);
  };
  const elements = axesFor(base.shape);
  return [...from(baseAt(elements), bool(true), elements), ...from(update, step.guard, axes)];
}
