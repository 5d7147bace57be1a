import { estimate, pointsIn } from '../../../ir/estimate.ts';
import type { Axis } from '../../../ir/expr.ts';
import { storeAddresses } from '../../../schedule/analysis/access.ts';
import { keptMaps } from '../../../schedule/analysis/kept-maps.ts';
import { type Rule, scheduleFor, stageOf } from '../../../schedule/rule.ts';
import type { Schedule } from '../../../schedule/schedule.ts';
import { exprsIn } from '../../../te/definition.ts';
import { type AssembledGroup, axesWithinRow } from '../../../te/group.ts';
import { loadedBounds } from '../../../te/patterns.ts';
import type { Machine } from './machine.ts';
import { computeInRows, reduceWithinRows, shareRows, vectorizeWithinRow } from './row-loops.ts';
import { spreadOverTasks, taskForEach, workOf } from './tasks.ts';
import { cheapestRun, lanesFor, runsOf, vectorCost, walkOf } from './walk.ts';

/** A longer row of a map is computed again by each reader instead of being kept. */
const MAX_KEPT_ELEMENTS = 1 << 15;
/** A row this long is worth a task of its own. */
const MIN_TASK_ROW = 256;

/** The row axis to give the lanes to, where rows are so short or so strided that this beats going along them. */
function laneRow(group: AssembledGroup): number | undefined {
  const costs = Array<number>(group.outerRank).fill(0);
  let alongCost = 0;
  if (group.stages.some(({ definition }) => loadedBounds(definition).length > 0)) return undefined;
  for (const op of group.stages) {
    const own = axesWithinRow(op, group.outerRank);
    const walk = walkOf(exprsIn(op.definition), group.roots.includes(op) ? storeAddresses(group, op) : [], (tensor) =>
      group.inputs.includes(tensor),
    );
    const run = cheapestRun(runsOf(own, walk), walk);
    if (!run) continue;
    alongCost += vectorCost(run, walk) * (1 + (op.definition.reduction ? 12 : 4) / Math.max(1, pointsIn(own)));
    for (const row of costs.keys()) costs[row] += vectorCost([op.definition.axes[row]], walk);
  }
  const least = Math.min(...costs);
  return least < alongCost ? costs.lastIndexOf(least) : undefined;
}

function acrossRows(group: AssembledGroup, schedule: Schedule, position: number, lanes: number, work: number): void {
  const block = lanesFor(estimate(group.stages[0].shape[position]), lanes);
  const { members, outer, parent } = shareRows(group, schedule, position, block);
  for (const { op, stage, row, own } of members) {
    stage.reorder(...own, ...stage.reduceAxes, row as Axis).vectorize(row as Axis);
    if (!group.roots.includes(op)) stage.transformLayout((...axes) => [...axes.toSpliced(position, 1), axes[position]]);
  }
  spreadOverTasks(parent, outer, work, true);
  computeInRows(
    group,
    members.map(({ stage }) => stage),
    parent,
    outer.at(-1),
  );
}

function alongRows(group: AssembledGroup, schedule: Schedule, machine: Machine, work: number): void {
  const caches = reduceWithinRows(
    group,
    schedule,
    group.stages.filter(({ definition }) => definition.reduction),
    machine,
  );
  const { members, outer, parent } = shareRows(group, schedule, group.outerRank - 1, 1);
  const kept = keptMaps(group, { keeps: 'all', elements: MAX_KEPT_ELEMENTS });
  for (const member of members.filter(({ op }) => !op.definition.reduction)) {
    if (kept.has(member.op) || group.roots.includes(member.op)) vectorizeWithinRow(group, member, machine);
    else member.stage.computeInline();
  }
  const length = Math.max(...group.stages.map((op) => pointsIn(axesWithinRow(op, group.outerRank))));
  if (length >= MIN_TASK_ROW) taskForEach(parent, outer, work);
  else spreadOverTasks(parent, outer, work, true);
  computeInRows(group, [...caches, ...members.map(({ stage }) => stage)], parent, outer.at(-1));
}

/** Softmax, normalisations, and any other reductions that share their rows with their consumers. */
export const rowRule = (machine: Machine): Rule => ({
  name: 'rows',
  apply: (group, knob) => {
    if (group.stages.length === 1) return undefined;
    const schedule = scheduleFor(group);
    for (const operand of group.operands) stageOf(schedule, operand).computeInline();
    const position = laneRow(group);
    const work = Math.max(...schedule.stages.map(workOf));
    if (position === undefined) alongRows(group, schedule, machine, work);
    else acrossRows(group, schedule, position, knob('lanes', 2 * machine.lanes, [4, 8, 16]), work);
    return schedule;
  },
});
