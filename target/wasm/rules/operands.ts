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
import { hasWideWindows, slidingAxes } from '../../../te/patterns.ts';
import type { Tensor } from '../../../te/tensor.ts';
import type { Machine } from './machine.ts';
import { type Panels, packImage, packPanels } from './packing.ts';
import { vectorizeMap } from './pointwise.ts';
import { strideIn } from './product.ts';
import { spreadOverTasks } from './tasks.ts';
import { type Run, runsOf, walkOf } from './walk.ts';

// How the operands of a product reach its register tile.

/** The reduction axes as loops: joined where the scalars are contiguous, and with the longest innermost. */
function stepRuns({ reduceAxes, record }: Stage, scalars: readonly Expr[]): Run[] {
  const runs = runsOf(
    reduceAxes.toSorted((a, b) => strideIn(scalars[0], b) - strideIn(scalars[0], a)),
    walkOf(scalars, []),
  );
  // The longest could be the batch, whose images lie far apart.
  if (hasWideWindows(record.definition)) return runs;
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

/** The stages that give a product's scalars, and the order of its reduction's loops. */
export interface Scalars {
  /** Those that are still to be given loops, and those that pack panels. */
  readonly prepared: readonly Stage[];
  readonly panels: readonly Stage[];
  readonly steps: readonly Run[];
}

/** The pixels of an image with more channels than this lie too far apart for the cache. */
const MAX_UNPACKED_CHANNELS = 32;

/**
 * Makes each scalar a plain load that runs along the reduction. Those that lie along the rows instead are packed into
 * panels, if `rowTile` says which axis that is and how much of it a tile has.
 */
export function prepareScalars(
  schedule: Schedule,
  group: AssembledGroup,
  stage: Stage,
  { scalars, vectors }: Product,
  rowTile?: Omit<Panels, 'steps'>,
): Scalars {
  const { definition } = stage.record;
  const slides = slidingAxes(definition).length > 0;
  const steps = stepRuns(stage, scalars);
  const innermost = steps.at(-1)?.at(-1);
  const isDirect = (scalar: Expr): boolean =>
    scalar.kind === 'load' &&
    loadsOf([scalar]).length === 1 &&
    (slides || !innermost || strideIn(scalar, innermost) <= 1);
  const [direct, cached] = [scalars.filter(isDirect), scalars.filter((scalar) => !isDirect(scalar))];
  const hasManyChannels = (scalar: Expr): boolean =>
    rowTile !== undefined &&
    pointsIn([rowTile.along]) > MAX_UNPACKED_CHANNELS &&
    scalar.operands.includes(rowTile.along);
  const images = hasWideWindows(definition) && scalars.length === 1 ? direct.filter(hasManyChannels) : [];
  for (const operand of stagesRead(schedule, group, [...cached, ...images, ...vectors])) operand.computeInline();
  const kept = stagesRead(schedule, group, direct).filter(({ record }) => record.placement !== 'inline');
  const isOneRun = direct.length === 0 && steps.flat().every((axis) => cached.every((scalar) => uses(scalar, axis)));
  const loops = isOneRun && steps.length > 0 ? [steps.flat()] : steps;
  if (rowTile && (!slides || images.length > 0)) {
    const panels = [
      ...images.map((image) => packImage(schedule, stage, image as Load, rowTile)),
      ...cached.map((scalar) => packPanels(schedule, stage, scalar, { ...rowTile, steps: steps.flat() })),
    ];
    return { prepared: kept, panels, steps: loops };
  }
  const axesOf = (scalar: Expr): Axis[] => [...stage.axes, ...steps.flat()].filter((axis) => uses(scalar, axis));
  const caches = cached.map((scalar) =>
    schedule.stage(schedule.cacheExpression(stage.record.op.outputs[0], scalar, axesOf(scalar), 'local')),
  );
  return { prepared: [...kept, ...caches], panels: [], steps: loops };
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
    steps.slice(-1).every((run) => strideOf(addressOf(vector), run[run.length - 1]) === lanes);
  return vectors
    .filter((vector) => !isPanel(vector))
    .map((vector) => ({
      packed: packPanels(schedule, stage, vector, { along: column, lanes, steps: steps.flat() }),
      isAhead: isFormulaComputedAhead(vector),
    }));
}
