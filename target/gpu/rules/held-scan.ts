import { simplify } from '../../../ir/arith/simplify.ts';
import { allOf, constant, ifThenElse, load } from '../../../ir/construct.ts';
import { bytesOf } from '../../../ir/dtype.ts';
import { estimateVolume, pointsIn } from '../../../ir/estimate.ts';
import { Axis, type Expr, isPure, type Load } from '../../../ir/expr.ts';
import { areFixed, isUnit, sameShape } from '../../../ir/shape.ts';
import { bind, loadRewriter, loadsOf, substitute, uses } from '../../../ir/traverse.ts';
import { isDenseAlong } from '../../../schedule/analysis/access.ts';
import { withOneRowAxis } from '../../../schedule/rewrites/scan-rows.ts';
import { withStages } from '../../../schedule/rewrites/stages.ts';
import { type Rule, scheduleFor, stageOf } from '../../../schedule/rule.ts';
import type { Stage } from '../../../schedule/stage.ts';
import { Compute, mapDefinition } from '../../../te/definition.ts';
import type { Tensor } from '../../../te/tensor.ts';
import type { Device } from '../device.ts';
import { BANK_BYTES } from '../launch.ts';
import { cooperate, FULL_GRID, loopsWithRole, powerOfTwoWithin, THREAD_COUNTS } from './spread.ts';

/** With no more shared memory than this, several blocks share a multiprocessor, and one loads while another scans. */
const BLOCK_BYTES = 32 * 1024;
/** Shorter rows already share their sectors. */
const MIN_STEPS = 4;
/** Up to this many steps are unrolled, which makes constants of the positions in a ring. */
const UNROLLED_STEPS = 80;

/** A stage with the value of `read` at each point of `axes`, or 0 where that is out of bounds. */
function stageOfRead(read: Load, axes: readonly Axis[]): Compute {
  const { source, indices, dtype } = read;
  const own = axes.map(({ name, extent }) => new Axis(name, extent));
  const isInside = simplify(allOf(indices.flatMap((index, i) => [index.ge(0), index.lt(source.shape[i])])));
  const value = substitute(ifThenElse(isInside, read, constant(0, dtype)), bind(axes, own));
  return new Compute({ axes: own, values: [value] }, { name: `${source.name}.shared` });
}

/** `scan` reading its inputs along the steps from stages of their own, which come first. */
function withStagedReads(scan: Compute): Compute[] {
  const { definition, labels, inputs } = scan;
  const [row, step] = definition.axes;
  const isStaged = (read: Load): boolean =>
    inputs.includes(read.source as Tensor) &&
    read.indices.every(isPure) &&
    uses(read, row) &&
    [step, mirrorOf(step)].some((along) => isDenseAlong(substitute(read, bind([step], [along])) as Load, step));
  const staged = new Map(
    loadsOf(definition.values)
      .filter(isStaged)
      .map((read) => [read, stageOfRead(read, [row, step])]),
  );
  const redirect = loadRewriter((read) => staged.get(read)?.outputs[0].at(row, step));
  return [...staged.values(), new Compute(mapDefinition(definition, redirect), labels)];
}

const mirrorOf = (axis: Axis): Expr => axis.extent.sub(1).sub(axis);

/** The stage that stores what `scan` holds. */
function copyOf({ outputs, name }: Compute): Compute {
  const axes = outputs[0].shape.map((extent, i) => new Axis(i > 0 ? 'i' : 'row', extent));
  return new Compute({ axes, values: outputs.map((output) => load(output, axes)) }, { name: `${name}.stored` });
}

/** The threads of a block share each step. */
function shareSteps(scan: Stage, threads: number): void {
  const [step] = loopsWithRole(scan, 'ordered');
  const points = scan.axes.filter((axis) => axis !== step);
  scan.reorder(step, ...points);
  cooperate(scan, points, [threads]);
  if (areFixed([step]) && pointsIn([step]) <= UNROLLED_STEPS) scan.unroll(step);
}

/** A thread takes each row, whose results lie a bank apart from the next row's. */
function takeRows(scan: Stage, held: readonly Stage[]): void {
  const [row, step] = scan.axes;
  scan.bind(row, 'threadIdx.x').unroll(scan.split(step, { factor: Math.min(16, pointsIn([step])) })[1]);
  for (const stage of held) {
    const inBank = Math.max(1, BANK_BYTES / bytesOf(stage.record.op.outputs[0].dtype));
    stage.storageAlign(stage.axes[0], 2 * inBank, inBank);
  }
}

/**
 * A scan that runs in shared memory, in order, and is then copied out. That serves two kinds. Rows that lie along the
 * steps are read and written whole, so their accesses coalesce. Steps that read all over the last one, as the rounds
 * of a sorting network do, do not go through global memory.
 */
export const heldScanRule = (device: Device): Rule => ({
  name: 'held-scan',
  apply(group, knob) {
    const [compute] = group.stages;
    const { axes, recurrence, reduction } = compute.definition;
    if (!recurrence || recurrence.innerAxes || reduction) return undefined;
    const plain = stageOf(scheduleFor(group), compute);
    const [rows, isShared] = [loopsWithRole(plain, 'data'), loopsWithRole(plain, 'coupled').length > 0];
    const { axis, layouts = [] } = recurrence;
    const stored = compute.outputs[0].shape.filter((_, i) => !rows.includes(axes[i]));
    const fits =
      compute.outputs.every(({ shape }) => sameShape(shape, compute.outputs[0].shape)) &&
      layouts.every(({ mirrored = [] }) => !mirrored.some((i) => rows.includes(axes[i]))) &&
      stored.every((extent) => extent.kind === 'const' && extent.value !== 0);
    const hasRing = layouts.some(({ ring }) => ring);
    const isAlongRows = axes.slice(axis + 1).every(isUnit) && estimateVolume(stored) >= MIN_STEPS && !hasRing;
    if (!fits || pointsIn(rows) === 0 || !(isShared ? hasRing : isAlongRows)) return undefined;

    const flat = withOneRowAxis(compute, rows);
    const held = isShared ? [flat.root] : withStagedReads(flat.root);
    const length = estimateVolume(stored);
    const rowBytes = held
      .flatMap(({ outputs }) => outputs)
      .reduce((sum, { dtype }) => sum + bytesOf(dtype) * length, 0);
    if (rowBytes > device.sharedBytes || knob('held', 1, [0, 1]) === 0) return undefined;
    const most = Math.min(BLOCK_BYTES / rowBytes, isShared ? 2048 / length : 128);
    const enough = areFixed(rows) ? pointsIn(rows) / (2 * FULL_GRID) : Infinity;
    const usual = 2 ** Math.floor(Math.log2(Math.max(1, Math.min(most, Math.max(enough, 256 / length)))));
    const rowsPerBlock = knob('rowsPerBlock', usual, [1, 2, 4, 8, 16, 32, 64, 128]);
    const fitting = powerOfTwoWithin((rowsPerBlock * length) / 8, device.warp, isShared ? device.threads : 256);
    const threads = Math.max(knob('threads', fitting, THREAD_COUNTS), isShared ? 1 : rowsPerBlock);

    const shape = isShared ? [threads] : [rowsPerBlock, threads / rowsPerBlock];

    const root = copyOf(held[held.length - 1]);
    const rewritten = withStages(group, [...held, root], 0, [{ ...flat, root }]);
    const schedule = scheduleFor(rewritten);
    const copy = stageOf(schedule, root);
    const [block, row] = copy.split(copy.axes[0], { factor: rowsPerBlock });
    cooperate(copy.bind(block, 'blockIdx.x'), [row, ...copy.axes.slice(1)], shape);
    const stages = held.map((each) => stageOf(schedule, each).computeAt(copy, block));
    for (const stage of stages.slice(0, -1)) cooperate(stage, stage.axes, shape);
    if (isShared) shareSteps(stages[0], threads);
    else takeRows(stages[stages.length - 1], stages);
    return { group: rewritten, schedule };
  },
});
