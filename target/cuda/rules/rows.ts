import type { Axis } from '../../../ir/expr.ts';
import { areFixed, estimate, pointsIn } from '../../../ir/shape.ts';
import type { ThreadAxis } from '../../../ir/stmt.ts';
import { loadsOf, uses, usesAny } from '../../../ir/traverse.ts';
import { isDenseAlong } from '../../../schedule/access.ts';
import { type Knob, type Rewritten, type Rule, scheduleFor, stageOf } from '../../../schedule/rule.ts';
import type { Stage } from '../../../schedule/stage.ts';
import { type Compute, exprsIn, isMap } from '../../../te/definition.ts';
import type { Kernel } from '../../../te/kernel.ts';
import { axesWithinRow } from '../../../te/kernel.ts';
import { patternOf } from '../../../te/patterns.ts';
import { exchangesOf } from '../all-reduce.ts';
import { LIMITS, WARP } from '../launch.ts';
import { rowBytesOf, withFlatRows } from './flat-rows.ts';
import { lanesDividing, lanesFor } from './lanes.ts';
import { inlinerOf } from './rewrite.ts';
import { FULL_GRID, powerOfTwo, splitInto } from './spread.ts';

/** How a block is laid over rows: `across` rows, each with `along` threads. */
interface Team {
  readonly across: number;
  readonly along: number;
  readonly acrossAxis: ThreadAxis;
  readonly alongAxis: ThreadAxis;
  /** How many neighbouring elements of a row a thread takes at a time. */
  readonly lanes: number;
}

/** How shared memory is divided between the rows and the exchanges between warps. The rest is for padding. */
export const ROW_BUDGET = (LIMITS.sharedBytes * 3) / 4;
const EXCHANGE_BUDGET = LIMITS.sharedBytes / 6;
/** A warp has this much of a row to itself before more warps join it. */
const WARP_ROW = 1024;
const MAX_UNROLLED_STEPS = 8;

const isLong = ({ extent }: Axis): boolean => estimate(extent) > 1;

/** Whether neighbouring rows, and not the elements of one row, are neighbours in memory: a sum of columns, say. */
function liesAcrossRows({ stages, operands, rows }: Kernel): boolean {
  const inline = inlinerOf(operands);
  let votes = 0;
  for (const stage of stages) {
    const [row, inner] = [
      stage.definition.axes.slice(0, rows).findLast(isLong),
      axesWithinRow(stage, rows).filter(isLong),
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

function teamFor(isAcross: boolean, rows: number, length: number, widest: number, knob: Knob): Team {
  if (isAcross) {
    const across = powerOfTwo(rows, 1, WARP);
    const usual = powerOfTwo(length / 8, 1, rows >= FULL_GRID * 256 ? 1 : 512 / across);
    const along = knob('threadsPerRow', usual, [1, 2, 4, 8, 16]);
    return {
      across: along === 1 && rows > WARP ? 4 * across : across,
      along,
      acrossAxis: 'threadIdx.x',
      alongAxis: 'threadIdx.y',
      lanes: 1,
    };
  }
  const lanes = length >= 2 * widest ? widest : 1;
  const most = length > WARP_ROW || rows < FULL_GRID ? 256 : WARP;
  const along = knob('threadsPerRow', powerOfTwo(length / lanes / 2, 1, most), [8, 16, 32, 64, 128, 256, 512]);
  const across = powerOfTwo(rows, 1, Math.max(1, knob('threads', 128, [64, 128, 256]) / along));
  return { across, along, acrossAxis: 'threadIdx.y', alongAxis: 'threadIdx.x', lanes };
}

/** The largest part of `team` whose rows of `rowBytes` each, and whose exchanges for `stages`, fit in shared memory. */
function fitted(team: Team, stages: readonly Compute[], rowBytes: number): Team {
  const { across, along, alongAxis } = team;
  const block = alongAxis === 'threadIdx.x' ? [along, across, 1] : [across, along, 1];
  const exchanges = stages.flatMap(({ definition: { reduction } }) =>
    reduction
      ? exchangesOf({ reducer: reduction.reducer, threads: [alongAxis] }, { block, threads: across * along })
      : [],
  );
  const exchangeBytes = exchanges.reduce((total, { sharedBytes }) => total + sharedBytes, 0);
  if (along > 1 && exchangeBytes > EXCHANGE_BUDGET) return fitted({ ...team, along: along / 2 }, stages, rowBytes);
  return across * rowBytes > ROW_BUDGET ? fitted({ ...team, across: across / 2 }, stages, rowBytes) : team;
}

/** Shares the work of one row among its threads: the data points if there are enough, and otherwise the reduction. */
function shareRow(stage: Stage, data: readonly Axis[], { along, alongAxis, lanes: widest }: Team): void {
  const { reduceAxes } = stage;
  const sharesData =
    reduceAxes.length === 0 || (data.some(isLong) && pointsIn(data) >= Math.min(along, pointsIn(reduceAxes)));
  const axes = sharesData ? data : reduceAxes;
  if (axes.length === 0) return;
  const whole = stage.fuse(...axes);
  const lanes = sharesData && reduceAxes.length > 0 ? 1 : lanesDividing(whole, widest);
  const [step, thread, lane] = splitInto(stage, whole, lanes > 1 ? [along, lanes] : [along]);
  stage.bind(thread, alongAxis);
  if (sharesData) stage.reorder(thread, step);
  if (lane) sharesData ? stage.vectorize(lane) : stage.unroll(lane);
  const isInnermost = !sharesData || reduceAxes.length === 0;
  if (isInnermost && areFixed([step]) && pointsIn([step]) <= MAX_UNROLLED_STEPS) stage.unroll(step);
}

/** Gives blocks and threads to the rows of a stage at the root. Gives the loop that runs over a block's rows. */
function placeRoot(stage: Stage, rows: number, team: Team): Axis {
  const [block, row] = stage.split(stage.fuse(...stage.axes.slice(0, rows)), { factor: team.across });
  stage.bind(block, 'blockIdx.x').bind(row, team.acrossAxis);
  shareRow(stage, stage.axes.slice(rows), team);
  return row;
}

const rowCount = ({ stages, rows }: Kernel): number => pointsIn(stages[0].definition.axes.slice(0, rows));
const rowLength = ({ stages, rows }: Kernel): number =>
  Math.max(...stages.map((stage) => pointsIn(axesWithinRow(stage, rows))));
const widestLanes = ({ inputs }: Kernel): number => lanesFor(inputs.filter(({ shape }) => shape.length > 0));

function scheduleRows(original: Kernel, knob: Knob): Rewritten | undefined {
  const isAcross = liesAcrossRows(original);
  const wanted = teamFor(isAcross, rowCount(original), rowLength(original), widestLanes(original), knob);
  // Rows that lie across memory stay together, so each gets a part of the budget. Others get a block alone if need be.
  const kernel = withFlatRows(original, isAcross ? ROW_BUDGET / wanted.across : ROW_BUDGET);
  const inner = kernel.stages.filter((stage) => !kernel.roots.includes(stage));
  const bytes = inner.reduce((total, stage) => total + rowBytesOf(stage, 1), 0);
  if (bytes > ROW_BUDGET) return undefined;
  const team = fitted(wanted, kernel.stages, bytes);

  const schedule = scheduleFor(kernel);
  const [leader, ...followers] = kernel.roots.map((root) => stageOf(schedule, root));
  const row = placeRoot(leader, 1, team);
  for (const follower of followers) {
    placeRoot(follower, 1, team);
    follower.computeWith(leader, row);
  }
  // One value for a row stays in a register of each of its threads, unless a stage in shared memory reads it.
  const inShared: Compute[] = [];
  for (const compute of inner.toReversed()) {
    const stage = stageOf(schedule, compute).computeAt(leader, row);
    const [own, ...data] = stage.axes;
    const isShared = data.some(isLong) || inShared.some(({ inputs }) => inputs.some(({ op }) => op === compute));
    if (isShared) {
      inShared.push(compute);
      stage.setScope('shared').bind(own, team.acrossAxis);
    }
    if (data.some(isLong) || !isMap(compute.definition)) shareRow(stage, data, team);
  }
  return { kernel, schedule };
}

/** Stages that share their rows: reductions with their producers and consumers. A row is read once if it fits. */
export const rowRule: Rule = {
  name: 'row',
  apply(kernel, knob) {
    const fits = kernel.stages.length > 1 && kernel.stages.every((stage) => patternOf(stage) !== 'sequential');
    return fits ? scheduleRows(kernel, knob) : undefined;
  },
};

/** How many terms each block should take for the GPU to be full; nothing if whole rows already fill it. */
function chunkFor(kernel: Kernel, isAcross: boolean): number | undefined {
  const { axes, reduction } = kernel.stages[0].definition;
  const blocks = Math.ceil(rowCount(kernel) / (isAcross ? WARP : 1));
  const least = isAcross ? 128 : 8192;
  if (!areFixed(axes) || blocks >= FULL_GRID / 2) return undefined;
  if (!areFixed(reduction?.axes ?? [])) return blocks <= 8 ? 4 * least : undefined;
  const chunk = powerOfTwo((rowLength(kernel) * blocks) / (4 * FULL_GRID), least, 1 << 20);
  return rowLength(kernel) >= 4 * chunk ? chunk : undefined;
}

/**
 * One reduction, a matrix-vector product among them. With too few results to fill the GPU, many blocks reduce a chunk
 * each and a second launch combines them in a fixed order, which atomics would not.
 */
export const reductionRule: Rule = {
  name: 'reduction',
  apply(kernel, knob) {
    const [compute] = kernel.stages;
    const { reduction } = compute.definition;
    if (kernel.stages.length > 1 || !reduction?.axes.length || patternOf(compute) === 'sequential') return undefined;
    const isAcross = liesAcrossRows(kernel);
    const usual = chunkFor(kernel, isAcross);
    if (usual === undefined) return scheduleRows(kernel, knob);

    const chunk = knob('chunk', usual, [usual / 4, usual / 2, usual, usual * 2, usual * 4]);
    const flat = withFlatRows(kernel, 0);
    const schedule = scheduleFor(flat);
    const total = stageOf(schedule, flat.roots[0]);
    const [chunks] = total.split(total.fuse(...total.reduceAxes), { factor: chunk });
    const partial = schedule.stage(schedule.rfactor(flat.roots[0].outputs[0], chunks));
    const [rows, count] = [rowCount(kernel), pointsIn([chunks])];
    const first = teamFor(isAcross, isAcross ? rows : FULL_GRID, chunk, widestLanes(kernel), knob);
    const second = teamFor(rows > 1, rows, count, 1, (_, value) => value);
    placeRoot(partial, 2, fitted(first, flat.stages, 0));
    placeRoot(total, 1, fitted(second, flat.stages, 0));
    return { kernel: flat, schedule };
  },
};
