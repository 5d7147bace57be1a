import { simplify } from '../../../ir/arith/simplify.ts';
import { isConstant } from '../../../ir/construct.ts';
import { GUESSED_SIZE, pointsIn } from '../../../ir/estimate.ts';
import type { Axis, Expr } from '../../../ir/expr.ts';
import { extentsOf, flatIndex } from '../../../ir/shape.ts';
import { loadsOf, usesAny } from '../../../ir/traverse.ts';
import { storeAddresses } from '../../../schedule/analysis/access.ts';
import { type Knob, type Rule, scheduleFor, stageOf } from '../../../schedule/rule.ts';
import type { Schedule } from '../../../schedule/schedule.ts';
import type { Stage } from '../../../schedule/stage.ts';
import { type Compute, type Definition, exprsIn } from '../../../te/definition.ts';
import type { AssembledGroup } from '../../../te/group.ts';
import { loadedBounds, termsOf } from '../../../te/patterns.ts';
import { reduceInChunks, reduceRowsAtOnce, rowsAtOnce } from './long-reductions.ts';
import type { Machine } from './machine.ts';
import { spreadOverTasks, workOf } from './tasks.ts';
import { cheapestRun, lanesFor, type Run, runsOf, vectorCost, type Walk, walkOf } from './walk.ts';

/** Additions in flight at once: four hide the latency of one. */
const CHAINS = 4;

function sourceWalk({ record }: Stage): Walk {
  const { reduction } = record.definition;
  return walkOf(reduction ? [reduction.where, ...reduction.sources] : [], []);
}

/** Whether the terms read memory at positions that are loaded anew along `run`. */
function looksUp({ reduction }: Definition, run: Run): boolean {
  const subscripts = loadsOf(reduction?.sources ?? []).flatMap(({ indices }) => indices);
  return loadsOf(subscripts).some((read) => usesAny(read, run));
}

/**
 * Reduces along the lanes: partial results in a few vectors, those into one, and its lanes into the result.
 * The partial results are computed in the stage's innermost data loop, or without one at the root.
 */
export function reduceAlongLanes(schedule: Schedule, stage: Stage, machine: Machine): void {
  const [tensor] = stage.record.op.outputs;
  const walk = sourceWalk(stage);
  const runs = runsOf(stage.reduceAxes, walk);
  const run = cheapestRun(runs, walk);
  const partials: Stage[] = [];
  const factor = (axis: Axis, lanes: number): Stage => {
    const partial = schedule.stage(schedule.rfactor(tensor, stage.split(axis, { factor: lanes })[1]));
    const [lane, ...rows] = partial.axes;
    partials.push(partial.reorder(...rows, ...partial.reduceAxes, lane).vectorize(lane));
    return partial;
  };
  const { definition } = stage.record;
  const isRagged = loadedBounds(definition).length > 0;
  // The rows of a sparse matrix are mostly short, and lanes that look up their elements one by one save nothing.
  if (run && pointsIn(run) >= 4 && !(isRagged && looksUp(definition, run))) {
    const chains = isRagged && termsOf(definition) <= GUESSED_SIZE.typical ? CHAINS / 2 : CHAINS;
    const most = Math.max(4, (chains * machine.lanes) / Math.min(2, definition.reduction?.sources.length ?? 1));
    const lanes = [32, 16, 8, 4].find(
      (count) => count <= most && (count === 4 || 2 * count <= pointsIn(run)),
    ) as number;
    stage.reorder(...runs.filter((other) => other !== run).flat(), ...run);
    factor(stage.fuse(...run), lanes);
    if (lanes > 4) {
      const second = factor(stage.reduceAxes[0], 4);
      second.unroll(second.reduceAxes[0]);
    }
    stage.unroll(stage.reduceAxes[0]);
  }
  const loop = stage.axes.at(-1);
  for (const partial of loop ? partials : []) partial.computeAt(stage, loop as Axis);
}

/** The run of data axes to give the lanes to, unless going along the reduced axes is cheaper. */
export function runAcross(stage: Stage, runs: readonly Run[]): Run | undefined {
  const walk = sourceWalk(stage);
  // Lanes with ranges of their own would all wait for the longest.
  const bounds = loadedBounds(stage.record.definition);
  const even = runs.filter((run) => !bounds.some((bound) => usesAny(bound, run)));
  const [across, along] = [cheapestRun(even, walk), cheapestRun(runsOf(stage.reduceAxes, walk), walk)];
  // Adding up the lanes at the end costs about as much as sixteen more terms.
  const finishing = 1 + 16 / Math.max(1, pointsIn(stage.reduceAxes));
  return across && along && vectorCost(along, walk) * finishing < vectorCost(across, walk) ? undefined : across;
}

/** The one stage of a group that is a reduction with its epilogue, with any operands inlined. */
export function soleReduction(group: AssembledGroup): { op: Compute; schedule: Schedule; stage: Stage } | undefined {
  const [op] = group.stages;
  if (!op.definition.reduction) return undefined;
  const schedule = scheduleFor(group);
  for (const operand of group.operands) stageOf(schedule, operand).computeInline();
  return { op, schedule, stage: stageOf(schedule, op) };
}

/** The lanes for results side by side. Several accumulators for each leave room for fewer. */
function lanesAcross({ reduction }: Definition, machine: Machine): number {
  const registers = Math.floor((2 * CHAINS) / (reduction?.sources.length ?? 1));
  return Math.min(32, 2 ** Math.floor(Math.log2(Math.max(1, registers))) * machine.lanes);
}

/** The runs of a stage's data axes, and the one to give the lanes to, if any. */
function dataRuns(stage: Stage, stores: readonly Expr[]): { runs: Run[]; across?: Run } {
  const runs = runsOf(stage.axes, walkOf(exprsIn(stage.record.definition), stores));
  return { runs, across: runAcross(stage, runs) };
}

const ownAddress = ({ axes }: Stage): Expr => simplify(flatIndex(axes, extentsOf(axes)));

/** The lanes go along the reduced axes if those are contiguous, and otherwise each lane has a result of its own. */
function scheduleReduction(schedule: Schedule, stage: Stage, stores: Expr[], machine: Machine, knob: Knob): void {
  const { definition } = stage.record;
  const work = workOf(stage);
  const { runs, across } = dataRuns(stage, stores);
  if (!across) {
    reduceAlongLanes(schedule, stage, machine);
    spreadOverTasks(stage, stage.axes, work, termsOf(definition) >= 1024);
    return;
  }
  const most = knob('lanes', lanesAcross(definition, machine), [4, 8, 16, 32]);
  const count = across === runs.at(-1) ? rowsAtOnce(stage, across, sourceWalk(stage), most) : 1;
  if (count > 1) {
    const partial = reduceRowsAtOnce(schedule, stage, across.length, count);
    const outer = stage.axes.slice(0, -across.length);
    spreadOverTasks(stage, outer, work, true);
    if (outer.length > 0) partial.computeAt(stage, outer[outer.length - 1]);
    return;
  }
  const loops = runs.map((run) => stage.fuse(...run));
  const [vectorLoop] = loops.splice(runs.indexOf(across), 1);
  const [vectors, lane] = stage.split(vectorLoop, { factor: lanesFor(pointsIn(across), most) });
  stage.reorder(...loops, vectors, ...stage.reduceAxes, lane).vectorize(lane);
  // A loop over a pair would cost as much as its terms.
  for (const axis of stage.reduceAxes.slice(-1)) if (isConstant(axis.extent, 2)) stage.unroll(axis);
  spreadOverTasks(stage, [...loops, vectors], work, true);
}

/** Any one reduction with its epilogue. */
export const reductionRule = (machine: Machine): Rule => ({
  name: 'reduction',
  apply: (group, knob) => {
    const found = soleReduction(group);
    if (!found) return undefined;
    const { op, schedule, stage } = found;
    const stores = storeAddresses(group, op);
    const tasks = pointsIn(stage.axes) / (dataRuns(stage, stores).across ? lanesAcross(op.definition, machine) : 1);
    const chunks = reduceInChunks(schedule, stage, runsOf(stage.reduceAxes, sourceWalk(stage)), tasks);
    if (chunks) scheduleReduction(schedule, chunks, [ownAddress(chunks)], machine, knob);
    else scheduleReduction(schedule, stage, stores, machine, knob);
    return schedule;
  },
});
