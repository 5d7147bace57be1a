import { bytesOf, isHalf } from '../../../ir/dtype.ts';
import type { Axis, Expr } from '../../../ir/expr.ts';
import { areFixed, pointsIn } from '../../../ir/shape.ts';
import { BLOCK_AXES } from '../../../ir/stmt.ts';
import { bind, substitution } from '../../../ir/traverse.ts';
import { TENSOR_CORE_TILE, tensorCores } from '../../../schedule/intrinsics.ts';
import { type Knob, type Rule, scheduleFor, stageOf } from '../../../schedule/rule.ts';
import type { Schedule } from '../../../schedule/schedule.ts';
import type { Stage } from '../../../schedule/stage.ts';
import { Compute } from '../../../te/definition.ts';
import { LIMITS, WARP } from '../launch.ts';
import { type ImplicitProduct, implicitProduct, type Operand, operandOf, paddedDepth } from './implicit-product.ts';
import { lanesFor } from './lanes.ts';
import { withStages } from './rewrite.ts';
import { cooperate, FULL_GRID, splitInto } from './spread.ts';

/** A block's tile: its warps down and across, and how often each repeats its own smallest tile down and across. */
interface Tiling {
  readonly warps: readonly [number, number];
  readonly repeats: readonly [number, number];
}

/** With fewer rows or columns than this, a product is better treated as matrix-vector products. */
const MIN_SIDE = 5;
/** An axis that depends on a symbol is taken to be at least this long. */
const SYMBOLIC_SIDE = 256;

const sideOf = (axis: Axis): number =>
  areFixed([axis]) ? pointsIn([axis]) : Math.max(SYMBOLIC_SIDE, pointsIn([axis]));
const isMatrix = ({ axes: [, row, column] }: ImplicitProduct): boolean =>
  Math.min(sideOf(row), sideOf(column)) >= MIN_SIDE;
const tileOf = ({ warps, repeats }: Tiling, unit: readonly number[]): number[] =>
  unit.map((side, i) => side * warps[i] * repeats[i]);

/** The first of `tilings`, which come largest first, that fills the GPU and is not mostly padding. */
function chooseTiling(
  { axes: [batch, ...sides] }: ImplicitProduct,
  tilings: readonly Tiling[],
  unit: readonly number[],
  knob: Knob,
): Tiling {
  const suits = (tiling: Tiling): boolean => {
    const tile = tileOf(tiling, unit);
    const counts = sides.map((axis, i) => Math.ceil(sideOf(axis) / tile[i]));
    const isFull = sides.every((axis, i) => sideOf(axis) >= 0.7 * counts[i] * tile[i]);
    return isFull && pointsIn([batch]) * counts[0] * counts[1] >= FULL_GRID;
  };
  const usual = tilings.findIndex((tiling, i) => suits(tiling) || i + 1 === tilings.length);
  return tilings[knob('tiling', usual, [...tilings.keys()])];
}

function bindBlocks(stage: Stage, batch: Axis, row: Axis, column: Axis): void {
  // Only x has room for any number of blocks, so it goes to an axis that depends on a symbol.
  const axes = [column, row, batch].sort((a, b) => Number(areFixed([a])) - Number(areFixed([b])));
  for (const [i, axis] of axes.entries()) stage.bind(axis, BLOCK_AXES[i]);
}

/** Has the block copy a tile of `operand` into shared memory at each step of `reader`. Padding spreads the banks. */
export function stageOperand(
  schedule: Schedule,
  operand: Operand,
  reader: Stage,
  step: Axis,
  threads: readonly number[],
): Stage {
  const stage = stageOf(schedule, operand.compute);
  const padding = 16 / bytesOf(operand.compute.outputs[0].dtype);
  stage
    .computeAt(reader, step)
    .setScope('shared')
    .storageAlign(stage.axes[1], 2 * padding, padding);
  cooperate(stage, [stage.axes[0], ...operand.fetchOrder], threads, operand.lanes);
  return stage;
}

/** A warp is 4 × 8 threads, each with 4 × 4 results, so that it reads its operands with one wide access each. */
const [LANES_DOWN, LANES_ACROSS, RUN] = [4, 8, 4];
const REGISTER_UNIT = [LANES_DOWN * RUN, LANES_ACROSS * RUN];
const REGISTER_TILINGS: readonly Tiling[] = [
  { warps: [4, 2], repeats: [2, 2] },
  { warps: [2, 2], repeats: [2, 2] },
  { warps: [4, 1], repeats: [2, 2] },
  { warps: [2, 2], repeats: [2, 1] },
  { warps: [2, 2], repeats: [1, 2] },
  { warps: [2, 2], repeats: [1, 1] },
  { warps: [1, 4], repeats: [1, 1] },
  { warps: [2, 1], repeats: [1, 1] },
];

/** Products and convolutions in block, warp and register tiles, with the next operand tiles already on their way. */
export const productRule: Rule = {
  name: 'product',
  apply(original, knob) {
    const product = implicitProduct(original);
    if (!product || !isMatrix(product)) return undefined;
    const { axes, reduction, values } = product;
    // Wide accumulators take two registers each.
    const isWide = bytesOf(reduction.sources[0].dtype) > 4;
    const tiling = chooseTiling(product, REGISTER_TILINGS.slice(isWide ? 3 : 0), REGISTER_UNIT, knob);
    const { warps, repeats } = tiling;
    const depthStep = knob('depth', 8, isWide ? [8] : [8, 16]);
    const depth = paddedDepth(product.depth, depthStep);
    const operands = product.factors.map((factor) => operandOf(axes[0], product.depth, factor, depth, false));
    const sources = [operands[0].read.mul(operands[1].read)];
    const root = new Compute(
      { axes, values, reduction: { ...reduction, axes: [depth], sources } },
      product.original.labels,
    );
    const kernel = withStages(original, [...operands.map(({ compute }) => compute), root], 1, [{ ...product, root }]);

    const schedule = scheduleFor(kernel);
    const stage = stageOf(schedule, root);
    const [iBlock, iWarp, iRepeat, iLane, i] = splitInto(stage, axes[1], [warps[0], repeats[0], LANES_DOWN, RUN]);
    const [jBlock, jWarp, jRepeat, jLane, j] = splitInto(stage, axes[2], [warps[1], repeats[1], LANES_ACROSS, RUN]);
    const [step, k] = stage.split(depth, { factor: depthStep });
    stage.reorder(iBlock, jBlock, iWarp, jWarp, iLane, jLane, step, k, iRepeat, i, jRepeat, j);
    bindBlocks(stage, axes[0], iBlock, jBlock);
    stage.bind(stage.fuse(iWarp, jWarp), 'threadIdx.z').bind(iLane, 'threadIdx.y').bind(jLane, 'threadIdx.x');
    stage.unroll(k).unroll(iRepeat).unroll(i).unroll(jRepeat).vectorize(j);
    const isDoubled = knob('doubleBuffer', 1, [0, 1]) === 1;
    for (const operand of operands) {
      const tile = stageOperand(schedule, operand, stage, step, [LANES_ACROSS, LANES_DOWN, warps[0] * warps[1]]);
      if (isDoubled) tile.doubleBuffer();
    }
    return { kernel, schedule };
  },
};

const CORE_UNIT = [TENSOR_CORE_TILE, TENSOR_CORE_TILE];
/** The block's sums pass through shared memory on their way to the epilogue, which limits the tile. */
const CORE_TILINGS: readonly Tiling[] = [
  { warps: [2, 2], repeats: [4, 2] },
  { warps: [2, 2], repeats: [2, 4] },
  { warps: [2, 2], repeats: [2, 2] },
  { warps: [2, 2], repeats: [1, 2] },
  { warps: [2, 2], repeats: [1, 1] },
];

/** The 16-bit value that a factor widens. */
const narrowed = (value: Expr): Expr | undefined =>
  value.kind === 'cast' && !value.bitwise && value.dtype === 'float32' && isHalf(value.a.dtype) ? value.a : undefined;

/** Products and convolutions of 16-bit floats on tensor cores, on GPUs of at least this compute capability. */
export function tensorCoreRule(capability: number): Rule {
  return {
    name: 'tensor-core',
    apply(original, knob) {
      const product = implicitProduct(original);
      const [left, right] = product?.factors.map(({ value }) => narrowed(value)) ?? [];
      if (!product || !left || left.dtype !== right?.dtype || !isMatrix(product)) return undefined;
      if (capability < (left.dtype === 'float16' ? 70 : 80)) return undefined;
      const { axes, reduction } = product;
      const tiling = chooseTiling(product, CORE_TILINGS, CORE_UNIT, knob);
      const { warps, repeats } = tiling;
      const [height, width] = tileOf(tiling, CORE_UNIT);
      // The operands' tiles lie inside the sums' if they fit there, since the sums are stored only at the end.
      const fits = (step: number, copies: number): boolean => {
        const operandBytes = 2 * copies * Math.max((height + width) * (step + 8), step * (height + width + 16));
        const sumBytes = 4 * height * (width + 4);
        return operandBytes <= sumBytes || sumBytes + operandBytes <= LIMITS.sharedBytes;
      };
      const depthStep = knob(
        'depth',
        32,
        [16, 32, 64].filter((step) => fits(step, 1)),
      );
      const isDoubled = fits(depthStep, 2) && knob('doubleBuffer', 1, [0, 1]) === 1;

      const depth = paddedDepth(product.depth, depthStep);
      // Tensor cores read either order, so each tile keeps the order that it has in memory.
      const operands = product.factors.map((factor, i) =>
        operandOf(axes[0], product.depth, { ...factor, value: [left, right][i] }, depth, factor.runsDeep),
      );
      const sources = [operands[0].read.cast('float32').mul(operands[1].read.cast('float32'))];
      const { labels } = product.original;
      const sums = new Compute(
        { axes, values: reduction.results, reduction: { ...reduction, axes: [depth], sources } },
        { name: `${labels.name}.sums` },
      );
      const values = product.values.map(substitution(bind(reduction.results, [sums.outputs[0].at(...axes)])));
      const root = new Compute({ axes, values }, labels);
      const kernel = withStages(original, [...operands.map(({ compute }) => compute), sums, root], 1, [
        { ...product, root },
      ]);

      const schedule = scheduleFor(kernel);
      const threads = [WARP, warps[1], warps[0]];
      const epilogue = stageOf(schedule, root);
      const [iBlock, jBlock, ...tile] = epilogue.tile(axes[1], axes[2], height, width);
      bindBlocks(epilogue, axes[0], iBlock, jBlock);
      cooperate(epilogue, tile, threads, lanesFor(root.outputs));

      const stage = stageOf(schedule, sums).computeAt(epilogue, jBlock).setScope('shared').storageAlign(axes[1], 8, 4);
      const [iWarp, iRepeat, i] = splitInto(stage, axes[1], [repeats[0], TENSOR_CORE_TILE]);
      const [jWarp, jRepeat, j] = splitInto(stage, axes[2], [repeats[1], TENSOR_CORE_TILE]);
      const [step, kRepeat, k] = splitInto(stage, depth, [depthStep / TENSOR_CORE_TILE, TENSOR_CORE_TILE]);
      stage.reorder(iWarp, jWarp, step, kRepeat, iRepeat, jRepeat, i, j, k);
      stage.bind(iWarp, 'threadIdx.z').bind(jWarp, 'threadIdx.y').unroll(kRepeat).unroll(iRepeat).unroll(jRepeat);
      stage.tensorize(i, tensorCores[left.dtype as keyof typeof tensorCores]);
      for (const operand of operands) {
        const staged = stageOperand(schedule, operand, stage, step, threads);
        if (isDoubled) staged.doubleBuffer();
      }
      return { kernel, schedule };
    },
  };
}
