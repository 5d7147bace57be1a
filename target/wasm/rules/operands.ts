import { isConstant } from '../../../ir/construct.ts';
import { pointsIn } from '../../../ir/estimate.ts';
import type { Axis, Expr, Load } from '../../../ir/expr.ts';
import { loadsOf, uses } from '../../../ir/traverse.ts';
import { addressOf, isDenseAlong, strideOf } from '../../../schedule/analysis/access.ts';
import type { Product } from '../../../schedule/analysis/product.ts';
import { stageOf } from '../../../schedule/rule.ts';
import type { Schedule } from '../../../schedule/schedule.ts';
import type { Stage } from '../../../schedule/stage.ts';
import { isFormulaComputedAhead } from '../../../te/build-time.ts';
import type { AssembledGroup } from '../../../te/group.ts';
import { slidingAxes } from '../../../te/patterns.ts';
import type { Tensor } from '../../../te/tensor.ts';
import type { Machine } from './machine.ts';
import { packPanels } from './packing.ts';
import { vectorizeMap } from './pointwise.ts';
import { strideIn } from './product.ts';
import { spreadOverTasks } from './tasks.ts';
import { type Run, runsOf, walkOf } from './walk.ts';

// How the operands of a product reach its register tile.

/** The reduction axes as loops: joined where the scalars are contiguous, and with the longest innermost. */
function stepRuns({ reduceAxes }: Stage, scalars: readonly Expr[]): Run[] {
  const runs = runsOf(
    reduceAxes.toSorted((a, b) => strideIn(scalars[0], b) - strideIn(scalars[0], a)),
    walkOf(scalars, []),
  );
  const longest = runs.reduce(
    (best: Run | undefined, run) => (best && pointsIn(best) > pointsIn(run) ? best : run),
    undefined,
  );
  return longest ? [...runs.filter((run) => run !== longest), longest] : [];
}

/** The stages of the group's operands that `parts` read. */
export const stagesRead = (schedule: Schedule, group: AssembledGroup, parts: readonly Expr[]): Stage[] =>
  group.operands
    .filter(({ outputs }) => loadsOf(parts).some(({ source }) => source === outputs[0]))
    .map((operand) => stageOf(schedule, operand));

/**
 * Makes each scalar a plain load that runs along the reduction, and gives the stages that prepare them, where one must,
 * with the order of the reduction's loops.
 */
export function prepareScalars(
  schedule: Schedule,
  group: AssembledGroup,
  stage: Stage,
  { scalars, vectors }: Product,
): { prepared: Stage[]; steps: Run[] } {
  const slides = slidingAxes(stage.record.definition).length > 0;
  const steps = stepRuns(stage, scalars);
  const innermost = steps.at(-1)?.at(-1);
  const isDirect = (scalar: Expr): boolean =>
    scalar.kind === 'load' &&
    loadsOf([scalar]).length === 1 &&
    (slides || !innermost || strideIn(scalar, innermost) <= 1);
  const [direct, cached] = [scalars.filter(isDirect), scalars.filter((scalar) => !isDirect(scalar))];
  for (const operand of stagesRead(schedule, group, [...cached, ...vectors])) operand.computeInline();
  const kept = stagesRead(schedule, group, direct).filter(({ record }) => record.placement !== 'inline');
  const axesOf = (scalar: Expr): Axis[] => [...stage.axes, ...steps.flat()].filter((axis) => uses(scalar, axis));
  const caches = cached.map((scalar) =>
    schedule.stage(schedule.cacheExpression(stage.record.op.outputs[0], scalar, axesOf(scalar), 'local')),
  );
  const isOneRun = direct.length === 0 && steps.flat().every((axis) => cached.every((scalar) => uses(scalar, axis)));
  return { prepared: [...kept, ...caches], steps: isOneRun && steps.length > 0 ? [steps.flat()] : steps };
}

/** Leaves a stage that prepares scalars at the root, where all tasks share it. */
export function prepareWhole(cache: Stage, machine: Machine): void {
  spreadOverTasks(cache, vectorizeMap(cache, { lanes: 2 * machine.lanes }), pointsIn(cache.axes));
}

/** Gives the stages that copy the vectors into panels. Whatever produces them is done on the way. */
export function packVectors(
  schedule: Schedule,
  stage: Stage,
  { vectors, column }: Product,
  lanes: number,
  steps: readonly Run[],
): { packed: Stage; isAhead: boolean }[] {
  const isInlined = ({ source }: Load): boolean =>
    schedule.stages.some(({ record }) => record.op === (source as Tensor).op && record.placement === 'inline');
  // A matrix that is just one vector wide is a panel already.
  const isPanel = (vector: Expr): boolean =>
    vector.kind === 'load' &&
    !isInlined(vector) &&
    isConstant(column.extent, lanes) &&
    isDenseAlong(vector, column) &&
    steps.flat().every((step) => strideOf(addressOf(vector), step) === lanes);
  return vectors
    .filter((vector) => !isPanel(vector))
    .map((vector) => ({
      packed: packPanels(schedule, stage, vector, { along: column, lanes, steps: steps.flat() }),
      isAhead: isFormulaComputedAhead(vector),
    }));
}
