import { simplify } from '../../../ir/arith/simplify.ts';
import { constantOf, int } from '../../../ir/construct.ts';
import { pointsIn } from '../../../ir/estimate.ts';
import { Axis, type Expr } from '../../../ir/expr.ts';
import { bind, substitute, uses } from '../../../ir/traverse.ts';
import { type Rule, scheduleFor } from '../../../schedule/rule.ts';
import type { Schedule } from '../../../schedule/schedule.ts';
import type { Stage } from '../../../schedule/stage.ts';
import { type Compute, loopsOf } from '../../../te/definition.ts';
import type { AssembledGroup } from '../../../te/group.ts';
import { factorsOf } from '../../../te/patterns.ts';
import type { Machine } from './machine.ts';
import { stagesRead } from './operands.ts';
import { vectorizeMap } from './pointwise.ts';
import { runAcross } from './reduction.ts';
import { computeInRows, reduceWithinRows, shareRows, vectorizeWithinRow } from './row-loops.ts';
import { taskForEach, workOf } from './tasks.ts';
import { lanesFor } from './walk.ts';

// A decoder's step reads its keys and values once, so they are taken as they lie in memory, with no packing. The heads
// that share them are the rows of each register tile.

/** The sums that stay in registers. */
const ACCUMULATORS = 8;
const MAX_LANES = 32;
/** The rows of a tile, best first. With more than four, each gets one register and loads set the pace. */
const BLOCKS = [4, 3, 5, 7, 2];
/** The dot products whose lanes wait in memory to be added up. */
const DOTS_AT_ONCE = 16;
/** With more, the processor no longer fetches the next rows from memory while it works on these. */
const ROWS_AT_ONCE = 8;
/** The hardware prefetcher follows a walk to and fro between neighbouring rows only if they are no longer than this. */
const SHORT_ROW = 64;

/** The factor that differs from one result of a row to the next, if `op` is a vector times a matrix in each row. */
function matrixOf({ definition }: Compute, outerRank: number): Expr | undefined {
  const [column, ...more] = definition.axes.slice(outerRank);
  if (!column || more.length > 0 || definition.reduction?.axes.length !== 1) return undefined;
  const matrices = factorsOf(definition)?.filter((factor) => uses(factor, column)) ?? [];
  return matrices.length === 1 ? matrices[0] : undefined;
}

/** Whether each run of `count` points of `axis` reads the same `matrix`. */
function isSharedBy(count: number, axis: Axis, matrix: Expr): boolean {
  const runs = (constantOf(axis.extent) ?? 0) / count;
  if (runs < 1 || !Number.isInteger(runs)) return false;
  const [run, member] = [new Axis('run', int(runs)), new Axis('member', int(count))];
  return !uses(simplify(substitute(matrix, bind([axis], [run.mul(count).add(member)]))), member);
}

/** The best block of rows that share all of `matrices`, and the position of its axis among the first `rank`. */
function sharingRows(matrices: ReadonlyMap<Compute, Expr>, rank: number): { position: number; block: number } {
  for (const block of BLOCKS) {
    for (let position = rank - 1; position >= 0; position--) {
      if ([...matrices].every(([op, matrix]) => isSharedBy(block, op.definition.axes[position], matrix)))
        return { position, block };
    }
  }
  return { position: rank - 1, block: 1 };
}

interface Layout {
  readonly outerRank: number;
  readonly position: number;
  /** The registers of a tile for each of its rows, and their lanes. */
  readonly registers: number;
  readonly lanes: number;
}

/** Dot products with the rows of a matrix. A few at a time are summed lane by lane, and then their lanes all at once. */
function dotWithRows(schedule: Schedule, stage: Stage, { outerRank, position, registers, lanes }: Layout): void {
  const count = pointsIn(stage.reduceAxes) <= SHORT_ROW ? registers : 1;
  const [, lane] = stage.split(stage.reduceAxes[0], { factor: lanes });
  const partial = schedule.stage(schedule.rfactor(stage.record.op.outputs[0], lane));
  partial.transformLayout((first, ...others) => [...others, first]);
  const [partialLane, ...partialAxes] = partial.axes;
  const partialRow = partialAxes[position];
  const [tiles, member] = partial.split(partialAxes[outerRank], { factor: count });
  partial.reorder(tiles, ...partial.reduceAxes, partialRow, member, partialLane);
  partial.unroll(partialRow).unroll(member).vectorize(partialLane);

  const row = stage.axes[position];
  const [blocks, column] = stage.split(stage.axes[outerRank], { factor: DOTS_AT_ONCE });
  const [vectors, result] = stage.split(column, { factor: 4 });
  stage
    .reorder(blocks, row, vectors, ...stage.reduceAxes, result)
    .vectorize(result)
    .unroll(stage.reduceAxes[0]);
  partial.computeAt(stage, blocks);
}

/** A weighted sum of the rows of a matrix. The tiles go across a few of its rows at a time, so it is read in order. */
function sumOfRows(schedule: Schedule, stage: Stage, { outerRank, position, registers, lanes }: Layout): void {
  // Long rows are taken from far apart, which makes each a stream of its own.
  const blocks =
    pointsIn(stage.axes.slice(outerRank)) <= SHORT_ROW
      ? stage.split(stage.reduceAxes[0], { factor: ROWS_AT_ONCE })[0]
      : stage.split(stage.reduceAxes[0], { parts: ROWS_AT_ONCE })[1];
  const partial = schedule.stage(schedule.rfactor(stage.record.op.outputs[0], blocks));
  const [, ...partialAxes] = partial.axes;
  const partialRow = partialAxes[position];
  const width = lanesFor(pointsIn([partialAxes[outerRank]]), Math.min(MAX_LANES, registers * lanes));
  const [tiles, lane] = partial.split(partialAxes[outerRank], { factor: width });
  partial
    .reorder(tiles, ...partial.reduceAxes, partialRow, lane)
    .unroll(partialRow)
    .vectorize(lane);

  const row = stage.axes[position];
  const [vectors, result] = stage.split(stage.axes[outerRank], {
    factor: lanesFor(pointsIn([stage.axes[outerRank]]), MAX_LANES),
  });
  stage.reorder(...stage.reduceAxes, row, vectors, result).vectorize(result);
  partial.computeAt(stage, stage.reduceAxes[0]);
}

/** The two products of an attention with their matrices, if the group is one. */
function matricesIn({ stages, outerRank }: AssembledGroup): Map<Compute, Expr> | undefined {
  const found = stages.flatMap((op) => {
    const matrix = matrixOf(op, outerRank);
    return matrix ? [[op, matrix] as const] : [];
  });
  return found.length === 2 && outerRank > 0 ? new Map(found) : undefined;
}

/** How many heads of one query would share a tile under this rule, and 0 if it does not fit the group. */
export function headsSharingKeys(group: AssembledGroup): number {
  const matrices = matricesIn(group);
  return matrices ? sharingRows(matrices, group.outerRank - 1).block : 0;
}

/** Makes the stages that compute a product's vector once for each row, where that takes any work. */
function prepareVector(schedule: Schedule, group: AssembledGroup, op: Compute, matrix: Expr): Stage[] {
  const vector = factorsOf(op.definition)?.find((factor) => factor !== matrix) as Expr;
  const operands = stagesRead(schedule, group, [vector]);
  if (vector.kind === 'load') return operands;
  for (const operand of operands) operand.computeInline();
  const axes = loopsOf(op.definition).filter((axis) => uses(vector, axis));
  return [schedule.stage(schedule.cacheExpression(op.outputs[0], vector, axes, 'local'))];
}

/** An attention whose queries are too few to pay for packing its keys and values. */
export const fewQueriesRule = (machine: Machine): Rule => ({
  name: 'few-queries',
  apply: (group) => {
    const matrices = matricesIn(group);
    if (!matrices) return undefined;
    const { outerRank, roots } = group;
    const schedule = scheduleFor(group);
    const work = Math.max(...schedule.stages.map(workOf));
    const { position, block } = sharingRows(matrices, outerRank);
    const registers = 2 ** Math.floor(Math.log2(ACCUMULATORS / block));

    const others = group.stages.filter((op) => op.definition.reduction && !matrices.has(op));
    const inside: Stage[] = [];
    for (const [op, matrix] of matrices) inside.push(...prepareVector(schedule, group, op, matrix));
    for (const vector of inside) vectorizeMap(vector, { lanes: machine.lanes });
    for (const operand of stagesRead(schedule, group, [...matrices.values()])) operand.computeInline();
    inside.push(...reduceWithinRows(group, schedule, others, machine));
    for (const op of matrices.keys()) {
      const stage = schedule.stage(roots.includes(op) ? schedule.cacheWrite(op.outputs[0], 'local') : op.outputs[0]);
      const arrange = runAcross(stage, [stage.axes.slice(outerRank)]) ? sumOfRows : dotWithRows;
      arrange(schedule, stage, { outerRank, position, registers, lanes: machine.lanes });
      if (roots.includes(op)) inside.push(stage);
    }
    const { members, outer, parent } = shareRows(group, schedule, position, block);
    for (const member of members) {
      if (!member.stage.record.definition.reduction) vectorizeWithinRow(group, member, machine);
      inside.push(member.stage);
    }
    taskForEach(parent, outer, work);
    computeInRows(group, inside, parent, outer.at(-1));
    return schedule;
  },
});
