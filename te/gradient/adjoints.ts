import { andThen } from '../../ir/arith/loaded-bounds.ts';
import { bool, ifThenElse, select } from '../../ir/construct.ts';
import { isFloat } from '../../ir/dtype.ts';
import type { Axis, Expr, Load, Value } from '../../ir/expr.ts';
import { nodesOf, postOrder, rewriter } from '../../ir/traverse.ts';
import { TopiError } from '../../support/errors.ts';
import { widen, wideType } from '../widen.ts';
import { BINARY_RULES, UNARY_RULES } from './derivatives.ts';

// Reverse mode within one formula. What reaches a part through a choice keeps that choice as its guard. So a load stays
// as safe as it was, and an arm that is not chosen gets nothing, even if its slope is infinite.

/** `value` is added to the gradient of `of`, where `guard` holds. */
export interface Adjoint<Of extends Expr = Expr> {
  readonly of: Of;
  readonly guard: Expr;
  readonly value: Expr;
}

export const noGradient = (cause: string): TopiError =>
  new TopiError('unsupported', `${cause}. Give it a gradient with te.withGradient, or none with te.stopGradient`);

export interface Formula {
  /** Whether the gradient of a load or of a value is wanted. */
  readonly isActive: (leaf: Load | Value) => boolean;
  /** Parts whose values are stored, and the loads that give them. */
  readonly known?: ReadonlyMap<Expr, Expr>;
}

function operandAdjoints({ of: node, guard, value }: Adjoint, read: (part: Expr) => Expr): Adjoint[] {
  const [a, b] = node.operands.map(read);
  const each = (values: readonly Expr[] = []): Adjoint[] =>
    values.map((part, i) => ({ of: node.operands[i], guard, value: part }));
  switch (node.kind) {
    case 'unary': {
      const rule = UNARY_RULES[node.op];
      return each(rule && [rule(value, a, read(node))]);
    }
    case 'binary':
      return each(BINARY_RULES[node.op]?.(value, a, b, read(node)));
    case 'cast':
      if (node.bitwise) throw noGradient('it makes a float out of bits, which have no gradient');
      return each([value.cast(wideType(node.a.dtype))]);
    case 'select':
      return [
        { of: node.a, guard: andThen(guard, a), value },
        { of: node.b, guard: andThen(guard, a.not()), value },
      ];
    default:
      return [];
  }
}

/** Each choice in a chain may double the ways to a part. Past this many, they go on as one. */
const MAX_WAYS = 4;

/** The parts that lie in an arm whose test keeps one of its loads safe. */
function guardedParts(roots: readonly Expr[]): Set<Expr> {
  const armsOf = (node: Expr): Expr[] => (node.kind === 'select' && node.lazy ? [node.a, node.b] : []);
  const always = new Set(postOrder(roots, (node) => node.operands.slice(0, armsOf(node).length > 0 ? 1 : undefined)));
  const needsTest = (arm: Expr): boolean =>
    nodesOf([arm]).some((node) => (node.kind === 'load' || node.kind === 'fault') && !always.has(node));
  return new Set(nodesOf(nodesOf(roots).flatMap(armsOf).filter(needsTest)));
}

/** The sum of `ways`, where any of their guards holds. `choose` must be lazy if a guard may keep a load safe. */
const joined = (ways: readonly Adjoint[], choose: typeof select): Adjoint => ({
  of: ways[0].of,
  guard: ways.map(({ guard }) => guard).reduce((a, b) => a.or(b)),
  value: ways.map(({ guard, value }) => choose(guard, value, 0)).reduce((a, b) => a.add(b)),
});

/** Takes `seeds` down to the active loads and values below them. */
export function adjointsOf(
  seeds: readonly Adjoint[],
  { isActive, known = new Map() }: Formula,
): Adjoint<Load | Value>[] {
  const isLeaf = (node: Expr): node is Load | Value => node.kind === 'load' || node.kind === 'value';
  const active = new Set<Expr>();
  const roots = seeds.map(({ of }) => of);
  for (const node of nodesOf(roots))
    if (isLeaf(node) ? isActive(node) : node.operands.some((operand) => active.has(operand))) active.add(node);

  const reaching = new Map<Expr, Map<Expr, Expr>>();
  const add = ({ of, guard, value }: Adjoint): void => {
    if (!active.has(of) || !isFloat(of.dtype) || guard === bool(false)) return;
    const byGuard = reaching.get(of) ?? new Map<Expr, Expr>();
    reaching.set(of, byGuard.set(guard, byGuard.get(guard)?.add(value) ?? value));
  };
  for (const seed of seeds) add(seed);

  const recalled = rewriter({ before: (part) => known.get(part) });
  const found: Adjoint<Load | Value>[] = [];
  let guarded: Set<Expr> | undefined;
  for (const of of [...active].reverse()) {
    let ways = [...(reaching.get(of) ?? [])].map(([guard, value]): Adjoint => ({ of, guard, value }));
    if (ways.length > MAX_WAYS && !isLeaf(of)) {
      guarded ??= guardedParts(roots);
      ways = [joined(ways, guarded.has(of) ? ifThenElse : select)];
    }
    for (const way of ways) {
      if (isLeaf(of)) found.push({ ...way, of });
      else for (const adjoint of operandAdjoints(way, (part) => widen(recalled(part)))) add(adjoint);
    }
  }
  return found;
}

/** One term of a tensor's gradient at each point of `axes`, for the element that `of` reads there. */
export interface Contribution extends Adjoint<Load> {
  readonly axes: readonly Axis[];
}

/** Those of `adjoints` that belong to loads, within the loops `axes`. */
export const contributionsAmong = (adjoints: readonly Adjoint[], axes: readonly Axis[]): Contribution[] =>
  adjoints.flatMap(({ of, guard, value }) => (of.kind === 'load' ? { of, guard, value, axes } : []));
