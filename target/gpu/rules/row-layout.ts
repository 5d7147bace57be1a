// How the threads of a block are laid over rows.

import { estimate, GUESSED_SIZE, pointsIn } from '../../../ir/estimate.ts';
import type { Axis } from '../../../ir/expr.ts';
import { areFixed } from '../../../ir/shape.ts';
import type { ThreadAxis } from '../../../ir/stmt.ts';
import { loadsOf, uses, usesAny } from '../../../ir/traverse.ts';
import { isDenseAlong } from '../../../schedule/analysis/access.ts';
import type { Knob } from '../../../schedule/rule.ts';
import type { Stage } from '../../../schedule/stage.ts';
import { type Compute, exprsIn } from '../../../te/definition.ts';
import { type AssembledGroup, axesWithinRow } from '../../../te/group.ts';
import { inlinerOf } from '../../../te/inline.ts';
import { loadedBounds, termsOf } from '../../../te/patterns.ts';
import { exchangesOf } from '../all-reduce.ts';
import type { Device } from '../device.ts';
import { lanesDividing, lanesFor } from './lanes.ts';
import { FULL_GRID, powerOfTwoWithin, splitInto } from './spread.ts';

/** How a block's threads are divided among rows. */
export interface RowLayout {
  readonly rowsPerBlock: number;
  readonly threadsPerRow: number;
  /** The thread axis that numbers a block's rows, and the one that numbers a row's threads. */
  readonly rowsAxis: ThreadAxis;
  readonly threadsAxis: ThreadAxis;
  /** How many neighbouring elements of a row a thread takes at a time. */
  readonly lanes: number;
  /** How many neighbouring rows it takes together. */
  readonly rowLanes: number;
}

/** How shared memory is divided between the rows and the exchanges between warps. The rest is for padding. */
export const rowBudgetOf = (device: Device): number => (device.staticSharedBytes * 3) / 4;
const exchangeBudgetOf = (device: Device): number => device.staticSharedBytes / 6;
/** A warp has this much of a row to itself before more warps join it. */
const WARP_ROW = 1024;
const MAX_UNROLLED_STEPS = 8;
/** The most elements of a row that a thread keeps in registers. */
export const MAX_OWN_ELEMENTS = 32;

export const isLong = ({ extent }: Axis): boolean => estimate(extent) > 1;

/** Whether neighbouring rows, and not the elements of one row, are neighbours in memory: a sum of columns, say. */
export function liesAcrossRows({ stages, operands, outerRank }: AssembledGroup): boolean {
  const inline = inlinerOf(operands);
  let votes = 0;
  for (const stage of stages) {
    const [row, inner] = [
      stage.definition.axes.slice(0, outerRank).findLast(isLong),
      axesWithinRow(stage, outerRank).filter(isLong),
    ];
    for (const load of loadsOf(exprsIn(stage.definition).map(inline))) {
      if (
        !row ||
        stages.some(({ outputs }) => outputs.includes(load.source as never)) ||
        !uses(load, row) ||
        !usesAny(load, inner)
      )
        continue;
      votes += isDenseAlong(load, row) ? 1 : inner.some((axis) => isDenseAlong(load, axis)) ? -1 : 0;
    }
  }
  return votes > 0;
}

/** How many neighbouring rows of one reduction a thread can read in one access. */
export function lanesAcross(group: AssembledGroup, device: Device): number {
  const { axes } = group.stages[0].definition;
  const last = axes.findLast(isLong);
  if (group.stages.length > 1 || axes.slice(group.outerRank).some(isLong) || !last || !areFixed([last])) return 1;
  const lanes = lanesDividing(last, widestLanes(group));
  return rowCount(group) >= device.warp * lanes ? lanes : 1;
}

/** `widest` is how many neighbours in memory a thread may take at once. */
export function rowLayoutFor(
  isAcross: boolean,
  rows: number,
  length: number,
  widest: number,
  device: Device,
  knob: Knob,
): RowLayout {
  if (isAcross) {
    // Half a warp of rows still reads whole sectors, and makes twice the blocks.
    const isSparse = widest === 1 && length >= 256 && rows > 4 * FULL_GRID && rows <= device.warp * FULL_GRID;
    const rowsPerBlock = powerOfTwoWithin(rows, 1, isSparse ? device.warp / 2 : device.warp);
    const usual = powerOfTwoWithin(
      length / 8,
      1,
      rows / widest >= FULL_GRID * 256 ? 1 : Math.min(512, device.threads) / rowsPerBlock,
    );
    const threadsPerRow = knob('threadsPerRow', usual, [1, 2, 4, 8, 16]);
    return {
      rowsPerBlock: threadsPerRow === 1 && rows > device.warp ? 4 * rowsPerBlock : rowsPerBlock,
      threadsPerRow,
      rowsAxis: 'threadIdx.x',
      threadsAxis: 'threadIdx.y',
      lanes: 1,
      rowLanes: widest,
    };
  }
  const lanes = length >= 2 * widest ? widest : 1;
  const most = length > WARP_ROW || rows < FULL_GRID ? 256 : device.warp;
  const threadsPerRow = knob(
    'threadsPerRow',
    powerOfTwoWithin(length / lanes / 2, 1, most),
    [8, 16, 32, 64, 128, 256, 512],
  );
  const rowsPerBlock = powerOfTwoWithin(rows, 1, Math.max(1, knob('threads', 128, [64, 128, 256]) / threadsPerRow));
  return { rowsPerBlock, threadsPerRow, rowsAxis: 'threadIdx.y', threadsAxis: 'threadIdx.x', lanes, rowLanes: 1 };
}

/** The largest part of `layout` whose rows of `rowBytes` each, and whose exchanges for `stages`, fit in shared memory. */
export function fitted(layout: RowLayout, stages: readonly Compute[], rowBytes: number, device: Device): RowLayout {
  const { rowsPerBlock, threadsPerRow, threadsAxis } = layout;
  const block = threadsAxis === 'threadIdx.x' ? [threadsPerRow, rowsPerBlock, 1] : [rowsPerBlock, threadsPerRow, 1];
  const exchanges = stages.flatMap(({ definition: { reduction } }) =>
    reduction
      ? exchangesOf(
          { reducer: reduction.reducer, threads: [threadsAxis] },
          { block, threads: rowsPerBlock * threadsPerRow },
          device.warp,
        )
      : [],
  );
  const exchangeBytes = exchanges.reduce((total, { sharedBytes }) => total + sharedBytes, 0);
  if (threadsPerRow > 1 && exchangeBytes > exchangeBudgetOf(device))
    return fitted({ ...layout, threadsPerRow: threadsPerRow / 2 }, stages, rowBytes, device);
  return rowsPerBlock * rowBytes > rowBudgetOf(device)
    ? fitted({ ...layout, rowsPerBlock: rowsPerBlock / 2 }, stages, rowBytes, device)
    : layout;
}

/** Shares the work of one row among its threads: the data points if there are enough, and otherwise the reduction. */
export function shareRow(
  stage: Stage,
  data: readonly Axis[],
  { threadsPerRow, threadsAxis, lanes: widest, rowLanes }: RowLayout,
): void {
  const { reduceAxes } = stage;
  const sharesData =
    reduceAxes.length === 0 || (data.some(isLong) && pointsIn(data) >= Math.min(threadsPerRow, pointsIn(reduceAxes)));
  const axes = sharesData ? data : reduceAxes;
  if (axes.length === 0) return;
  const whole = stage.fuse(...axes);
  const lanes = sharesData && reduceAxes.length > 0 ? 1 : lanesDividing(whole, widest);
  const [step, thread, lane] = splitInto(stage, whole, lanes > 1 ? [threadsPerRow, lanes] : [threadsPerRow]);
  stage.bind(thread, threadsAxis);
  if (sharesData) stage.reorder(thread, step);
  if (lane) sharesData ? stage.vectorize(lane) : stage.unroll(lane);
  const isInnermost = !sharesData || reduceAxes.length === 0;
  if (
    isInnermost &&
    loadedBounds(stage.record.definition).length === 0 &&
    areFixed([step]) &&
    pointsIn([step]) <= Math.max(MAX_UNROLLED_STEPS, Math.ceil(MAX_OWN_ELEMENTS / lanes / rowLanes))
  )
    stage.unroll(step);
}

/** Gives blocks and threads to the rows of a stage at the root. Gives the loop that runs over a block's rows. */
export function placeRoot(stage: Stage, outerRank: number, layout: RowLayout): Axis {
  const { rowsPerBlock, rowLanes } = layout;
  const [block, row, lane] = splitInto(
    stage,
    stage.fuse(...stage.axes.slice(0, outerRank)),
    rowLanes > 1 ? [rowsPerBlock, rowLanes] : [rowsPerBlock],
  );
  stage.bind(block, 'blockIdx.x').bind(row, layout.rowsAxis);
  shareRow(stage, stage.axes.slice(outerRank), layout);
  if (lane) stage.reorder(...stage.loops.filter((axis) => axis !== lane), lane).vectorize(lane);
  return row;
}

export const rowCount = ({ stages, outerRank }: AssembledGroup): number =>
  pointsIn(stages[0].definition.axes.slice(0, outerRank));
export const rowLength = ({ stages, outerRank }: AssembledGroup): number =>
  Math.max(...stages.map(({ definition }) => pointsIn(definition.axes.slice(outerRank)) * termsOf(definition)));
/** The length to lay out threads for. */
export function likelyRowLength(group: AssembledGroup): number {
  const { stages, outerRank } = group;
  const isFree = stages.some(
    (stage) => !areFixed(axesWithinRow(stage, outerRank)) && loadedBounds(stage.definition).length === 0,
  );
  const isFew = areFixed(stages[0].definition.axes.slice(0, outerRank)) && rowCount(group) < FULL_GRID;
  return Math.max(rowLength(group), isFree ? GUESSED_SIZE[isFew ? 'oneOfFewRows' : 'oneOfManyRows'] : 0);
}

export const widestLanes = ({ inputs }: AssembledGroup): number =>
  lanesFor(inputs.filter(({ shape }) => shape.length > 0));
