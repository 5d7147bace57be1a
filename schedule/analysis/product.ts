import { pointsIn } from '../../ir/estimate.ts';
import type { Axis, Expr } from '../../ir/expr.ts';
import { loadsOf, nodesOf, postOrder, uses, usesAny } from '../../ir/traverse.ts';
import { isFormulaKnown } from '../../te/build-time.ts';
import type { Definition } from '../../te/definition.ts';
import { unconditionalParts } from '../primitives/caching.ts';

/**
 * A reduction seen as a matrix product. Its terms may be any formulas of the operands, and its reducer any, as in a
 * table of distances or in several products that share a factor.
 */
export interface Product {
  /** The operands that are read one element at a time and spread over the lanes. */
  readonly scalars: readonly Expr[];
  /** Those that are read as vectors along `column`, which no scalar depends on. */
  readonly vectors: readonly Expr[];
  readonly column: Axis;
  /** The axes that no vector depends on, and all the other data axes. */
  readonly rows: readonly Axis[];
  readonly batch: readonly Axis[];
  /** How many accumulators each result has. */
  readonly sums: number;
  /** The operations that make one term of each from the operands. */
  readonly operations: number;
}

/** With more accumulators for each result, not even one vector of results stays in registers. */
const MAX_SUMS = 8;

/** A load, or a choice that guards loads. It can be computed ahead only as a whole. */
const isRead = (expr: Expr): boolean => expr.kind === 'load' || (expr.kind === 'select' && expr.lazy);

/** The parts of `roots` that read memory, down to those that pass `isLeaf`. */
const partsDownTo = (roots: readonly Expr[], isLeaf: (expr: Expr) => boolean): Expr[] =>
  postOrder(roots, (expr) => (isLeaf(expr) ? [] : expr.operands)).filter(({ touchesMemory }) => touchesMemory);

export function productAlong(definition: Definition, column: Axis): Product | undefined {
  const { axes, reduction } = definition;
  if (!reduction || reduction.where.touchesMemory || reduction.sources.length > MAX_SUMS) return undefined;
  const { sources } = reduction;
  const vectorReads = partsDownTo(sources, isRead).filter((part) => isRead(part) && uses(part, column));
  const rows = axes.filter((axis) => !vectorReads.some((read) => uses(read, axis)));
  // A single row has no axis to be known by.
  const isOfRows = (part: Expr): boolean =>
    pointsIn(rows) > 1
      ? usesAny(part, rows)
      : loadsOf([part]).some((read) => !uses(read, column) && !isFormulaKnown(read));
  // An operand is as large as it can be, so that all the work on it is done once, when it is packed.
  const isOneSided = (part: Expr): boolean =>
    isRead(part) || !uses(part, column) || !(isOfRows(part) || sources.includes(part));
  const largest = partsDownTo(sources, isOneSided).filter(isOneSided);
  // But none may contain another, as `a * a` does in `a * a - a * b`.
  const holdsAnother = (part: Expr): boolean => nodesOf(part.operands).some((inner) => largest.includes(inner));
  const isOperand = (part: Expr): boolean => isRead(part) || (isOneSided(part) && !holdsAnother(part));
  const parts = partsDownTo(sources, isOperand);
  const operands = parts.filter(isOperand);
  const [vectors, scalars] = [true, false].map((is) => operands.filter((part) => uses(part, column) === is));
  const inner = new Set(nodesOf(operands.flatMap((operand) => operand.operands)));
  if (vectors.length === 0 || scalars.length === 0 || operands.some((operand) => inner.has(operand))) return undefined;
  const computable = unconditionalParts(definition);
  if (!operands.every((operand) => computable.includes(operand))) return undefined;
  const batch = axes.filter((axis) => axis !== column && !rows.includes(axis));
  return { scalars, vectors, column, rows, batch, sums: sources.length, operations: parts.length - operands.length };
}
