import { bytesOf } from '../../../ir/dtype.ts';
import type { Axis, Expr } from '../../../ir/expr.ts';
import { estimate } from '../../../ir/shape.ts';
import { loadsOf, uses } from '../../../ir/traverse.ts';
import { linearIn, loadAddresses, storeAddresses, strideOf } from '../../../schedule/access.ts';
import { type Knob, type Rule, scheduleFor } from '../../../schedule/rule.ts';
import type { Schedule } from '../../../schedule/schedule.ts';
import type { Stage } from '../../../schedule/stage.ts';
import type { Compute } from '../../../te/definition.ts';
import type { Kernel } from '../../../te/kernel.ts';
import { factorsOf, isWindowed, slidingAxes } from '../../../te/patterns.ts';
import { isPackedAhead, packPanels, packWhole } from './packing.ts';
import { vectorizeMap } from './pointwise.ts';
import { chooseTile, finishTile, type Product, productAlong, stepRuns, type Tile } from './product.ts';
import { lengthOf, type Machine, type Run, workOf } from './walk.ts';

// A product or a convolution, as a grid of register tiles:
//
//   tasks:  batch, a strip of columns, a block of rows   (operands are prepared here)
//     blocks of columns                                   (their panels fit in the L2 cache)
//       tiles of rows                                     (their scalars stay in L1)
//         panels
//           the reduction, on a register tile; then the epilogue

const PANEL_CACHE_KB = 192;
/** Enough to share among threads, and for V8 to swap in optimised code early in the first run. */
const MIN_TASKS = 16;
/** The columns that make up for preparing the scalars again. A window uses each of them several times. */
const MIN_STRIP = 256;
const MIN_WINDOW_STRIP = 32;
const MIN_PARALLEL_WORK = 1 << 19;

/** The way to read the stage as a product that wastes least: on empty lanes, on packing, and on scattered stores. */
function chooseProduct(kernel: Kernel, op: Compute, stage: Stage): Product | undefined {
  const factors = factorsOf(op.definition);
  if (!factors || op.definition.reduction?.where.kind !== 'const') return undefined;
  const depth = Math.max(1, lengthOf(stage.reduceAxes));
  const cost = ({ scalars, vectors, column, rows }: Product): number => {
    const length = Math.max(1, estimate(column.extent));
    const packing = isPackedAhead(kernel, vectors)
      ? 0
      : (loadAddresses([vectors]).every((address) => strideOf(address, column) === 1) ? 4 : 8) / lengthOf(rows);
    const scatter = storeAddresses(kernel, op).every((address) => strideOf(address, column) === 1) ? 0 : 12 / depth;
    const isTransposed =
      !isWindowed(op.definition, scalars) && stage.reduceAxes.every((axis) => strideIn(scalars)(axis) > 1);
    // Turning all the scalars round for less than one vector of columns would cost more than the product.
    return isTransposed && length < 4 ? Infinity : ((Math.ceil(length / 4) * 4) / length) * (1 + packing + scatter);
  };
  // Packing pays only if it is done at build time or serves several rows. A window's image is never the vectors.
  const candidates = stage.axes
    .flatMap((column) => productAlong(stage, factors, column) ?? [])
    .filter(
      ({ vectors, rows }) =>
        !isWindowed(op.definition, vectors) && (lengthOf(rows) > 2 || isPackedAhead(kernel, vectors)),
    );
  return candidates
    .filter((product) => cost(product) < Infinity)
    .reduce((best: Product | undefined, product) => (best && cost(best) < cost(product) ? best : product), undefined);
}

const operandsOf = (kernel: Kernel, factor: Expr): Compute[] =>
  kernel.operands.filter(({ outputs }) => loadsOf([factor]).some(({ source }) => source === outputs[0]));

const strideIn =
  (factor: Expr) =>
  (axis: Axis): number =>
    Math.abs(estimate(linearIn(loadAddresses([factor])[0], axis)?.stride ?? axis));

/**
 * Makes the scalars a plain load that runs along the reduction, and gives the stage that prepares them, if one must,
 * with the order of the reduction's loops.
 */
export function prepareScalars(
  schedule: Schedule,
  kernel: Kernel,
  stage: Stage,
  { scalars }: Product,
): { prepared?: Stage; steps: Run[] } {
  const operands = operandsOf(kernel, scalars).map(({ outputs }) => schedule.stage(outputs[0]));
  const slides = slidingAxes(stage.record.definition).length > 0;
  const steps = stepRuns(stage, scalars, strideIn(scalars));
  const innermost = steps.at(-1)?.at(-1);
  const isDirect =
    scalars.kind === 'load' &&
    loadsOf([scalars]).length === 1 &&
    (slides || !innermost || strideIn(scalars)(innermost) <= 1);
  if (isDirect) return { prepared: operands[0], steps };
  for (const operand of operands) operand.computeInline();
  const reduced = steps.flat().filter((axis) => uses(scalars, axis));
  const cache = schedule.cacheExpression(
    stage.record.op.outputs[0],
    scalars,
    [...stage.axes.filter((axis) => uses(scalars, axis)), ...reduced],
    'local',
  );
  return {
    prepared: schedule.stage(cache),
    steps: reduced.length === stage.reduceAxes.length && reduced.length > 0 ? [reduced] : steps,
  };
}

export function packVectors(
  schedule: Schedule,
  kernel: Kernel,
  stage: Stage,
  product: Product,
  lanes: number,
  steps: readonly Run[],
): Stage {
  for (const { outputs } of operandsOf(kernel, product.vectors)) schedule.stage(outputs[0]).computeInline();
  return packPanels(schedule, stage, product.vectors, { along: product.column, lanes, steps: steps.flat() });
}

/** The size of equal parts, none over `most`, that cover `length`. */
const evenly = (length: number, most: number): number =>
  Math.max(1, Math.ceil(length / Math.ceil(length / Math.max(1, Math.floor(most)))) || 1);

/** Splits an axis of any size into parts of about `most`. */
function splitEvenly(stage: Stage, axis: Axis, most: number): [Axis, Axis] {
  return stage.split(axis, {
    factor: axis.extent.kind === 'const' ? evenly(estimate(axis.extent), most) : Math.max(1, Math.floor(most)),
  });
}

/** The loops over rows: those outside a block, the tiles of a block, and the rows of a tile. */
function tileRows(
  stage: Stage,
  rows: readonly Axis[],
  tile: Tile,
  blockRows: number,
  keepsBoxes: boolean,
): { outer: Axis[]; tiles: Axis[]; row?: Axis } {
  if (rows.length === 0) return { outer: [], tiles: [] };
  stage.reorder(...rows, ...stage.loops.filter((axis) => !rows.includes(axis)));
  const width = rows[rows.length - 1];
  const isImage = keepsBoxes && rows.length > 1 && estimate(width.extent) * 2 <= blockRows;
  if (isImage) {
    // A block is a few whole lines of the image, so that what it reads is a box.
    const [blocks, line] = splitEvenly(stage, rows[rows.length - 2], blockRows / estimate(width.extent));
    const [tiles, row] = stage.split(stage.fuse(line, width), { factor: tile.rows });
    return { outer: [...rows.slice(0, -2), blocks], tiles: [tiles], row };
  }
  const [allTiles, row] = stage.split(keepsBoxes ? width : stage.fuse(...rows), { factor: tile.rows });
  const [blocks, tiles] = splitEvenly(stage, allTiles, blockRows / tile.rows);
  return { outer: [...(keepsBoxes ? rows.slice(0, -1) : []), blocks], tiles: [tiles], row };
}

function scheduleProduct(
  schedule: Schedule,
  kernel: Kernel,
  stage: Stage,
  product: Product,
  machine: Machine,
  knob: Knob,
): void {
  const { vectors, column, rows, batch } = product;
  const [rowCount, columnCount, depth] = [rows, [column], stage.reduceAxes].map((axes) => Math.max(1, lengthOf(axes)));
  const slides = slidingAxes(stage.record.definition).length > 0;
  const isParallel = workOf(stage) >= MIN_PARALLEL_WORK;
  const tile = chooseTile(rowCount, column, machine, knob);
  const { prepared, steps } = prepareScalars(schedule, kernel, stage, product);
  const packed = packVectors(schedule, kernel, stage, product, tile.lanes, steps);
  const packsInTask = !isPackedAhead(kernel, vectors) && !prepared;

  const cacheBytes = 1024 * knob('cacheKB', PANEL_CACHE_KB, [24, 96, 192, 384]);
  const panelCount = Math.ceil(columnCount / tile.lanes);
  const panelsInBlock = Math.min(64, cacheBytes / (depth * tile.lanes * bytesOf(vectors.dtype)));
  const wanted = isParallel ? Math.ceil(MIN_TASKS / lengthOf(batch)) : 1;
  // What a task prepares is prepared again by its neighbour, so such tasks are made as large as they can be.
  const lineRows = slides ? 4 * estimate(rows[rows.length - 1]?.extent ?? column.extent) : 0;
  const blockRows = packsInTask
    ? Math.max(
        128,
        rows.every(({ extent }) => extent.kind === 'const')
          ? (rowCount * Math.ceil(panelCount / panelsInBlock)) / wanted
          : 512,
      )
    : Math.max(knob('blockRows', prepared ? 128 : 64, [32, 64, 128, 256]), prepared ? lineRows : 0);
  const stripsWanted = Math.ceil(wanted / Math.ceil(rowCount / blockRows));
  const fewestPanels = prepared ? Math.ceil((slides ? MIN_WINDOW_STRIP : MIN_STRIP) / tile.lanes) : 1;
  const sharedPanels = column.extent.kind === 'const' ? Math.ceil(panelCount / stripsWanted) : 64;
  const stripPanels = Math.min(prepared ? Infinity : panelsInBlock, Math.max(fewestPanels, sharedPanels));

  const { outer, tiles, row } = tileRows(stage, rows, tile, blockRows, prepared !== undefined);
  const [panels, lane] = stage.split(column, { factor: tile.lanes });
  const [strips, stripPanel] = splitEvenly(stage, panels, stripPanels);
  const [blocks, panel] = splitEvenly(stage, stripPanel, panelsInBlock);
  const tasks = prepared ? [...batch, ...outer, strips] : [...batch, strips, ...outer];
  finishTile(stage, [...tasks, blocks, ...tiles, panel], steps, row, lane);
  for (const axis of isParallel ? tasks : []) stage.parallel(axis);

  const task = tasks[tasks.length - 1];
  if (prepared) vectorizeMap(prepared.computeAt(stage, task), { lanes: 2 * machine.lanes });
  if (packsInTask) packed.computeAt(stage, task);
  else packWhole(packed);
}

export const contractionRule = (machine: Machine): Rule => ({
  name: 'contraction',
  apply: (kernel, knob) => {
    const [op] = kernel.stages;
    const schedule = scheduleFor(kernel);
    const stage = schedule.stage(op.outputs[0]);
    const product = chooseProduct(kernel, op, stage);
    if (!product) return undefined;
    scheduleProduct(schedule, kernel, stage, product, machine, knob);
    return schedule;
  },
});
