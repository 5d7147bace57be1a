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

/**
 * Rows by registers. x86 has sixteen vector registers; V8 keeps some and the operands need three, so more than eight
 * sums may spill. The engines that pair registers can hold nine.
 */
const SHAPES = [
  [4, 2],
  [2, 4],
  [3, 2],
  [8, 1],
  [7, 1],
  [6, 1],
  [5, 1],
  [1, 8],
];
const PAIRED_SHAPES = [...SHAPES, [3, 3]];
const MAX_LANES = 32;

/** The cycles of one step: the latency of an FMA, or else what two FMAs, two loads or six instructions a cycle allow. */
const stepCycles = (rows: number, registers: number): number =>
  Math.max(4, (rows * registers) / 2, (rows + registers) / 2, (rows * registers + 2 * rows + registers + 4) / 5.5);

/** The register tile that covers the product in the fewest cycles. */
export function chooseTile(rowCount: number, column: Axis, machine: Machine, knob: Knob): Tile {
  const columns = estimate(column.extent);
  const tiles = (machine.lanes > 4 ? PAIRED_SHAPES : SHAPES).map(([rows, registers]) => ({
    rows: Math.max(1, Math.min(rows, rowCount)),
    lanes: lanesFor(columns, Math.min(MAX_LANES, registers * machine.lanes)),
  }));
  const cycles = ({ rows, lanes }: Tile): number =>
    Math.ceil(rowCount / rows) * Math.ceil(columns / lanes) * stepCycles(rows, Math.ceil(lanes / machine.lanes));
  // The first shape reads least, so another must be clearly better.
  const best = tiles.reduce((chosen, tile) => (cycles(tile) < 0.93 * cycles(chosen) ? tile : chosen));
  return {
    lanes: knob('lanes', best.lanes, [4, 8, 12, 16, 24, 32]),
    rows: knob('rows', best.rows, [1, 2, 3, 4, 5, 6, 8]),
  };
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
