import { estimate, pointsIn } from '../../../ir/estimate.ts';
import type { Axis } from '../../../ir/expr.ts';
import { areFixed } from '../../../ir/shape.ts';
import type { Product } from '../../../schedule/analysis/product.ts';
import type { Knob } from '../../../schedule/rule.ts';
import type { Stage } from '../../../schedule/stage.ts';
import type { Machine } from './machine.ts';
import { lanesFor, type Run } from './walk.ts';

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
/** A reduction this short costs less than its loop. A longer one that is unrolled makes V8 spill. */
const MAX_UNROLLED_STEPS = 4;

/** A longer formula than this for each term needs half the registers for its constants and temporaries. */
const MAX_SHORT_FORMULA = 4;

/** The cycles of one step: the latency of an FMA, or else what two FMAs, two loads or six instructions a cycle allow. */
function stepCycles(rows: number, registers: number, { scalars, vectors, operations }: Product): number {
  const [work, splats, loads] = [rows * registers * operations, rows * scalars.length, registers * vectors.length];
  return Math.max(4, work / 2, (splats + loads) / 2, (work + 2 * splats + loads + 4) / 5.5);
}

/** The shapes to choose from. A result with several accumulators takes as many places in the tile. */
function shapesFor({ sums, operations }: Product, machine: Machine): number[][] {
  const shapes = machine.lanes > 4 ? PAIRED_SHAPES : SHAPES;
  const places = sums * (operations > sums * MAX_SHORT_FORMULA ? 2 : 1);
  if (places === 1) return shapes;
  const most = Math.max(1, Math.floor(9 / places));
  return [most, 2, 1].filter((rows) => rows <= most).map((rows) => [rows, Math.floor(most / rows)]);
}

/**
 * Three products of one factor would take nine registers, which spill without a fused multiply-add. So each is given a
 * whole tile. That is more than `maxTileBytes`, so the pass `stage-epilogues` has them take turns.
 */
function inTurns(product: Product): Product {
  const { sums, operations, scalars, vectors } = product;
  const areSiblings = sums > 2 && operations === sums && scalars.length === 1 && vectors.length === sums;
  return areSiblings ? { ...product, vectors: vectors.slice(0, 1), sums: 1, operations: 1 } : product;
}

/** What the accumulators of one tile may take: sixteen registers. */
export const maxTileBytes = ({ lanes }: Machine): number => 16 * 4 * lanes;

/** The register tile that covers the product in the fewest cycles. */
export function chooseTile(rowCount: number, given: Product, machine: Machine, knob: Knob): Tile {
  const product = machine.lanes === 4 && rowCount >= 4 ? inTurns(given) : given;
  const columns = estimate(product.column.extent);
  const tiles = shapesFor(product, machine).map(([rows, registers]) => ({
    rows: Math.max(1, Math.min(rows, rowCount)),
    lanes: lanesFor(columns, Math.min(MAX_LANES, registers * machine.lanes)),
  }));
  const cycles = ({ rows, lanes }: Tile): number =>
    Math.ceil(rowCount / rows) *
    Math.ceil(columns / lanes) *
    stepCycles(rows, Math.ceil(lanes / machine.lanes), product);
  // The first shape reads least, so another must be clearly better.
  const best = tiles.reduce((chosen, tile) => (cycles(tile) < 0.93 * cycles(chosen) ? tile : chosen));
  return {
    lanes: knob('lanes', best.lanes, [4, 8, 12, 16, 24, 32]),
    rows: knob('rows', best.rows, [1, 2, 3, 4, 5, 6, 8]),
  };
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
  const loops = steps.map((run) => stage.fuse(...run));
  if (areFixed(loops) && pointsIn(loops) <= MAX_UNROLLED_STEPS) for (const loop of loops) stage.unroll(loop);
  if (row) stage.unroll(row);
}
