import { constantOf } from '../../../ir/construct.ts';
import { estimateVolume, pointsIn } from '../../../ir/estimate.ts';
import type { Axis, Binary, Expr, Load } from '../../../ir/expr.ts';
import { loadsOf, nodesOf, uses } from '../../../ir/traverse.ts';
import { loadAddresses, strideOf } from '../../../schedule/analysis/access.ts';
import { unconditionalParts } from '../../../schedule/primitives/caching.ts';
import type { Schedule } from '../../../schedule/schedule.ts';
import type { Stage } from '../../../schedule/stage.ts';
import { isFormulaComputedAhead, isFormulaKnown, isWeight } from '../../../te/build-time.ts';
import type { Tensor } from '../../../te/tensor.ts';
import { spreadOverTasks, workOf } from './tasks.ts';

export interface Panels {
  /** The axis that a vector goes along, and its lanes. */
  readonly along: Axis;
  readonly lanes: number;
  /** The reduction axes, in the order of their loops. */
  readonly steps: readonly Axis[];
}

/** Panels tend to start in one set of the cache, and evict each other. So each is given whole lines before the next. */
const STEPS_AT_ONCE = 8;

/** Lays out and schedules a copy as panels: its `batch` axes, then the panel, the other axes, and the lane `along`. */
function intoPanels(packed: Stage, batch: number, along: Axis, lanes: number): Stage {
  const { values } = packed.record.definition;
  const position = packed.axes.indexOf(along);
  packed.transformLayout((...axes) => [
    ...axes.toSpliced(position, 1).toSpliced(batch, 0, axes[position].floorDiv(lanes) as Axis),
    axes[position].floorMod(lanes),
  ]);
  const depth = packed.axes.slice(batch).filter((axis) => axis !== along);
  const isRowMajor = loadAddresses(values).every((address) => strideOf(address, along) === 1);
  const [panel, lane] = packed.split(along, { factor: lanes });
  // Either way the source is read along its cache lines.
  packed.reorder(...(isRowMajor ? [...depth, panel] : [panel, ...depth]), lane).vectorize(lane);
  const fields = fieldAxes(values, depth);
  for (const axis of fields) packed.unroll(axis);
  const last = depth.at(-1);
  const isInEachRun = !values.every(isFormulaKnown);
  if (isRowMajor && isInEachRun && last && fields.length === 0 && pointsIn([last]) >= STEPS_AT_ONCE) {
    const [blocks, step] = packed.split(last, { factor: STEPS_AT_ONCE });
    packed.reorder(blocks, panel, step).unroll(step);
  }
  return packed;
}

/** Copies `part` of a reduction into panels, each holding in order the vectors that one tile will read. */
export function packPanels(schedule: Schedule, reader: Stage, part: Expr, { along, lanes, steps }: Panels): Stage {
  const batch = reader.axes.filter((axis) => axis !== along && uses(part, axis) && !steps.includes(axis));
  const inner = steps.filter((axis) => uses(part, axis));
  const packed = schedule.stage(
    schedule.cacheExpression(reader.record.op.outputs[0], part, [...batch, along, ...inner], 'local'),
  );
  return intoPanels(packed, batch.length, packed.axes[batch.length], lanes);
}

/** Copies an image that `reader` takes through windows into one for each `lanes` of its channels, which are `along`. */
export function packImage(
  schedule: Schedule,
  reader: Stage,
  image: Load,
  { along, lanes }: Omit<Panels, 'steps'>,
): Stage {
  const packed = schedule.stage(schedule.cacheRead(image.source as Tensor, 'local', [reader]));
  return intoPanels(packed, 0, packed.axes[image.indices.findIndex((index) => uses(index, along))], lanes);
}

const MAX_FIELDS = 32;

/** The short ones of `axes` that say how far `exprs` shift a word. Unrolled, they make every shift one by a constant. */
export function fieldAxes(exprs: readonly Expr[], axes: readonly Axis[]): Axis[] {
  const isShift = (node: Expr): node is Binary =>
    node.kind === 'binary' && (node.op === 'shiftLeft' || node.op === 'shiftRight');
  const counts = nodesOf(exprs)
    .filter(isShift)
    .flatMap(({ b }) => (b.touchesMemory ? [] : [b]));
  return axes.filter(
    (axis) => (constantOf(axis.extent) ?? Infinity) <= MAX_FIELDS && counts.some((count) => uses(count, axis)),
  );
}

/** Whether `read` is of a weight, and panels of it would take about the weight's own room. */
export function isPackable(stage: Stage, read: Load): boolean {
  const isWeightAlone =
    isWeight(read.source as Tensor) && isFormulaComputedAhead(read) && loadsOf(read.indices).length === 0;
  return (
    isWeightAlone &&
    pointsIn(read.vars as Axis[]) <= estimateVolume(read.source.shape) &&
    unconditionalParts(stage.record.definition).includes(read)
  );
}

/** Packs the weights that `parts` read, each as it is stored. */
export function packLoads(schedule: Schedule, stage: Stage, parts: readonly Expr[], panels: Panels): void {
  for (const read of loadsOf(parts))
    if (uses(read, panels.along) && isPackable(stage, read)) packWhole(packPanels(schedule, stage, read, panels));
}

/** Leaves a packing stage at the root, shared among threads. */
export function packWhole(packed: Stage): void {
  spreadOverTasks(packed, packed.loops.slice(0, -2), workOf(packed), true);
}

/** Packs the constants that a stage's reduction would otherwise gather. */
export function packConstants(schedule: Schedule, stage: Stage, panels: Panels): void {
  for (const part of unconditionalParts(stage.record.definition)) {
    const isStrided = part.kind === 'load' && ![0, 1].includes(strideOf(loadAddresses([part])[0], panels.along) ?? -1);
    const isOnce = part.kind === 'load' && part.indices.every((index) => index.vars.length <= 1);
    if (isStrided && isOnce && isFormulaComputedAhead(part)) packPanels(schedule, stage, part, panels);
  }
}
