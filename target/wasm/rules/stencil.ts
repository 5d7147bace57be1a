import { bytesOf, isFloat } from '../../../ir/dtype.ts';
import { estimate, pointsIn } from '../../../ir/estimate.ts';
import type { Axis } from '../../../ir/expr.ts';
import { storeAddresses, strideOf } from '../../../schedule/analysis/access.ts';
import type { Rule } from '../../../schedule/rule.ts';
import type { Stage } from '../../../schedule/stage.ts';
import { exprsIn } from '../../../te/definition.ts';
import { loadedBounds, readsApart, slidingAxes } from '../../../te/patterns.ts';
import type { Machine } from './machine.ts';
import { packConstants } from './packing.ts';
import { pixelRow } from './pixels.ts';
import { soleReduction } from './reduction.ts';
import { spreadOverTasks, workOf } from './tasks.ts';
import { cheapestRun, hasFixedLayout, lanesFor, type Run, walkOf } from './walk.ts';

const MAX_UNROLLED_TAPS = 9;
/** The windows of depthwise convolutions, which gain nothing from wider vectors along their channels. */
const MAX_SHORT_WINDOW = 49;

/** Whether a window is too short for its latency to matter. */
const isShort = ({ reduceAxes }: Stage): boolean => pointsIn(reduceAxes) <= 4;

/** A tile of about four that divides the extent, or nearly. */
const widthFor = (extent: number): number =>
  [4, 5, 7, 3].find((width) => extent % width === 0) ?? Math.min(4, Math.max(1, extent));

/** The vectors along one row of a tile. A window that stays a loop needs eight sums in flight to hide their latency. */
function registersFor({ reduceAxes, record }: Stage, along: Run, beside: Axis | undefined): number {
  const taps = pointsIn(reduceAxes);
  const isLong = taps > (slidingAxes(record.definition).includes(along[0]) ? MAX_UNROLLED_TAPS : MAX_SHORT_WINDOW);
  const sums = (record.definition.reduction?.sources.length ?? 1) * (beside ? widthFor(estimate(beside.extent)) : 1);
  // Wide vectors along a short row would spend most of their time at its padded ends.
  return isLong ? Math.max(1, Math.floor(Math.min(8 / sums, pointsIn(along) / 32))) : 1;
}

/** Each output of a window is made by its own lane, and a short row of outputs shares the loads where windows overlap. */
export const stencilRule = (machine: Machine): Rule => ({
  name: 'stencil',
  apply: (group, knob) => {
    const sliding = slidingAxes(group.stages[0].definition);
    const isRagged = loadedBounds(group.stages[0].definition).length > 0;
    const found = sliding.length > 0 && !isRagged ? soleReduction(group) : undefined;
    if (!found) return undefined;
    const { op, schedule, stage } = found;
    const stores = storeAddresses(group, op);
    const walk = walkOf(exprsIn(op.definition), stores, hasFixedLayout);
    const row = pixelRow(stage.axes, walkOf(exprsIn(op.definition), stores));
    const singles = stage.axes.map((axis) => [axis]);
    const run = row ?? (cheapestRun(singles, walk) as Run);
    const along = stage.fuse(...run);
    const terms = op.definition.reduction?.sources ?? [];
    // Outputs side by side gain nothing unless they share loads or cache lines.
    const isShared = (axis: Axis): boolean =>
      !terms.every((term) => readsApart(op.definition, term, axis)) ||
      stores.some((address) => strideOf(address, axis) === 1);
    const beside = sliding.findLast((axis) => !run.includes(axis) && (isShared(axis) || !isShort(stage)));
    const steps = stage.reduceAxes;
    const sumBytes = Math.min(4, ...terms.flatMap(({ dtype }) => (isFloat(dtype) ? [] : [bytesOf(dtype)])));
    const usual = Math.min(32, (registersFor(stage, run, beside) * machine.lanes * 4) / sumBytes);
    const lanes = lanesFor(pointsIn(run), knob('lanes', usual, [4, 8, 16, 32]));
    if (!row) packConstants(schedule, stage, { along, lanes, steps });

    const [vectors, lane] = stage.split(along, { factor: lanes });
    const width = beside && knob('width', widthFor(estimate(beside.extent)), [1, 2, 3, 4, 5, 6, 7, 8]);
    const [tiles, ...point] = beside ? stage.split(beside, { factor: width as number }) : [];
    const outer = stage.axes
      .filter((axis) => !run.includes(axis))
      .map((axis) => (axis === beside ? (tiles as Axis) : axis));
    stage.reorder(...outer, vectors, ...steps, ...point, lane).vectorize(lane);
    let taps = 1;
    for (const axis of [...steps].reverse()) {
      taps *= axis.extent.kind === 'const' ? estimate(axis.extent) : Infinity;
      if (taps <= MAX_UNROLLED_TAPS) stage.unroll(axis);
    }
    for (const axis of point) stage.unroll(axis);
    spreadOverTasks(stage, outer.length > 0 ? outer : [vectors], workOf(stage), outer.length > 0);
    return schedule;
  },
});
