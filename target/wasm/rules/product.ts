import type { Axis, Expr } from '../../../ir/expr.ts';
import { estimate } from '../../../ir/shape.ts';
import { uses } from '../../../ir/traverse.ts';
import type { Knob } from '../../../schedule/rule.ts';
import type { Stage } from '../../../schedule/stage.ts';
import { lanesFor, lengthOf, type Machine, type Run, runsOf, walkOf } from './walk.ts';

/** A sum of products, seen as a matrix product. */
export interface Product {
  /** Read one element at a time and spread over the lanes. */
  readonly scalars: Expr;
  /** Read as vectors along `column`, which `scalars` does not depend on. */
  readonly vectors: Expr;
  readonly column: Axis;
  /** The axes that `vectors` does not depend on, and all the other data axes. */
  readonly rows: readonly Axis[];
  readonly batch: readonly Axis[];
}

export function productAlong({ axes }: Stage, factors: readonly Expr[], column: Axis): Product | undefined {
  const [vectors, scalars] = uses(factors[0], column) ? factors : factors.toReversed();
  if (!uses(vectors, column) || uses(scalars, column)) return undefined;
  const rows = axes.filter((axis) => !uses(vectors, axis));
  return { scalars, vectors, column, rows, batch: axes.filter((axis) => axis !== column && !rows.includes(axis)) };
}

export interface Tile {
  readonly rows: number;
  readonly lanes: number;
}

/** x86 has sixteen vector registers. V8 keeps some and the operands need three, so more than this may spill. */
const ACCUMULATORS = 8;

/** The register tile: eight independent sums keep both FMA units busy. */
export function chooseTile(rowCount: number, column: Axis, machine: Machine, knob: Knob): Tile {
  const fewest = rowCount >= 3 ? 2 : ACCUMULATORS / Math.max(1, rowCount);
  const lanes = knob(
    'lanes',
    lanesFor(estimate(column.extent), Math.min(32, fewest * machine.lanes)),
    [4, 8, 12, 16, 32],
  );
  const rows = Math.max(1, Math.min(rowCount, Math.floor(ACCUMULATORS / Math.ceil(lanes / machine.lanes))));
  return { lanes, rows: knob('rows', rows, [1, 2, 3, 4, 5, 6, 8]) };
}

/** The reduction axes as loops: joined where the scalars are contiguous, and with the longest innermost. */
export function stepRuns({ reduceAxes }: Stage, scalars: Expr, byStride: (axis: Axis) => number): Run[] {
  const runs = runsOf(
    reduceAxes.toSorted((a, b) => byStride(b) - byStride(a)),
    walkOf([scalars], []),
  );
  const longest = runs.reduce(
    (best: Run | undefined, run) => (best && lengthOf(best) > lengthOf(run) ? best : run),
    undefined,
  );
  return longest ? [...runs.filter((run) => run !== longest), longest] : [];
}

/** Puts `outer`, the steps and the register tile in that order. */
export function finishTile(
  stage: Stage,
  outer: readonly Axis[],
  steps: readonly Run[],
  row: Axis | undefined,
  lane: Axis,
): void {
  stage.reorder(...outer, ...steps.flat(), ...(row ? [row] : []), lane).vectorize(lane);
  for (const run of steps) stage.fuse(...run);
  if (row) stage.unroll(row);
}
