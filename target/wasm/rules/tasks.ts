import { estimate, pointsIn } from '../../../ir/estimate.ts';
import type { Axis } from '../../../ir/expr.ts';
import { areFixed } from '../../../ir/shape.ts';
import type { Stage } from '../../../schedule/stage.ts';

/** Below this many operations, handing work to another thread costs more than it saves. */
const MIN_PARALLEL_WORK = 1 << 16;
const ENOUGH_TASKS = 32;

/**
 * Makes tasks of the stage's outermost `loops`. Besides feeding threads, that puts the work in a function which is
 * called many times, and so is optimised during the first run. The last loop is split, never taken whole, unless `isTile`.
 */
export function spreadOverTasks(stage: Stage, loops: readonly Axis[], work: number, isTile = false): void {
  let tasks = 1;
  for (const axis of work < MIN_PARALLEL_WORK ? [] : loops) {
    if (tasks >= ENOUGH_TASKS) return;
    const length = estimate(axis.extent);
    const chunk = Math.max(16, Math.ceil((length * tasks) / (2 * ENOUGH_TASKS)));
    stage.parallel(
      axis === loops.at(-1) && !isTile
        ? stage.split(axis, { factor: axis.extent.kind === 'const' ? chunk : 256 })[0]
        : axis,
    );
    tasks *= length;
  }
}

/** Makes a task of each point of `loops`, where one is much work. No free extent is counted on: a batch is often 1. */
export function taskForEach(stage: Stage, loops: readonly Axis[], work: number): void {
  if (areFixed(loops)) spreadOverTasks(stage, loops, work, true);
  else for (const axis of loops) stage.parallel(axis);
}

/** The points of a stage's loops. A symbol counts as large, since a small run is over soon either way. */
export function workOf({ axes, reduceAxes }: Pick<Stage, 'axes' | 'reduceAxes'>): number {
  const loops = [...axes, ...reduceAxes];
  return pointsIn(loops) * (areFixed(loops) ? 1 : MIN_PARALLEL_WORK);
}
