import { bool } from '../../../ir/construct.ts';
import { pointsIn } from '../../../ir/estimate.ts';
import { areFixed } from '../../../ir/shape.ts';
import { uses } from '../../../ir/traverse.ts';
import type { Product } from '../../../schedule/analysis/product.ts';
import { type Knob, type Rewritten, type Rule, scheduleFor, stageOf } from '../../../schedule/rule.ts';
import type { Stage } from '../../../schedule/stage.ts';
import { isFormulaComputedAhead, isFormulaKnown } from '../../../te/build-time.ts';
import type { AssembledGroup } from '../../../te/group.ts';
import { hasWideWindows, slidingAxes } from '../../../te/patterns.ts';
import { chooseBlocks, splitEvenly, type TaskPrepares, tileRows } from './blocking.ts';
import type { Machine } from './machine.ts';
import { hasFewRows } from './matrix-vector.ts';
import { packVectors, prepareScalars, prepareWhole } from './operands.ts';
import { packWhole } from './packing.ts';
import { vectorizeMap } from './pointwise.ts';
import { chooseProduct, contiguousRow, hasDots } from './product.ts';
import { ProductStages } from './product-stages.ts';
import { workOf } from './tasks.ts';
import { chooseTile, finishTile } from './tile.ts';

// A product, a convolution or any other reduction over operands that are each reused, as a grid of register tiles:
//
//   tasks:  batch, a strip of columns, a block of rows   (operands are prepared here)
//     blocks of columns                                   (their panels fit in the L2 cache)
//       tiles of rows                                     (their scalars stay in L1)
//         panels
//           the reduction, on a register tile; then the epilogue

const MIN_PARALLEL_WORK = 1 << 19;

function scheduleProduct(
  given: AssembledGroup,
  plain: Stage,
  product: Product,
  machine: Machine,
  knob: Knob,
): Rewritten {
  const { scalars, column } = product;
  const isParallel = workOf(plain) >= MIN_PARALLEL_WORK;
  const tile = chooseTile(Math.max(1, pointsIn(product.rows)), product, machine, knob);
  // Integers are summed a block at a time. Floats take their scales as they are packed.
  const stages = new ProductStages(given, column, tile.lanes, hasDots(plain.record.definition));
  const { group, schedule, results, terms, isByBlocks } = stages;

  const along = isByBlocks || tile.rows === 1 ? undefined : contiguousRow(product);
  const rowTile = along && { along, lanes: tile.rows };
  const { prepared, panels: rowPanels, steps } = prepareScalars(schedule, group, terms, stages.product, rowTile);
  const prepares = preparedInTasks(plain, product, prepared.length + rowPanels.length > 0);
  // The phases of a transposed convolution all read one image, which a task prepares for them together.
  const phases = product.batch.filter((axis) => prepares === 'scalars' && !scalars.some((each) => uses(each, axis)));
  // The sums of a block cover a box, so their tile has rows along one axis.
  const rows = isByBlocks ? product.rows.toSorted((a, b) => pointsIn([a]) - pointsIn([b])).slice(-1) : product.rows;
  const batch = results.axes.filter((axis) => axis !== column && !rows.includes(axis) && !phases.includes(axis));
  const sizes = chooseBlocks(plain, { ...product, batch, rows }, tile, prepares, isParallel, knob);
  const packs = packVectors(
    schedule,
    terms,
    stages.product,
    tile.lanes,
    isByBlocks ? [terms.axes.slice(results.axes.length), ...steps] : steps,
  );

  const { outer, tiles, row } = tileRows(results, rows, tile, sizes.rows, prepares === 'scalars');
  const [panels, lane] = results.split(column, { factor: tile.lanes });
  const [strips, stripPanel] = splitEvenly(results, panels, sizes.stripPanels);
  const [blocks, panel] = splitEvenly(results, stripPanel, sizes.blockPanels);
  const tasks = prepares === 'scalars' ? [...batch, ...outer, strips] : [...batch, strips, ...outer];
  const ownSteps = isByBlocks ? results.reduceAxes.map((axis) => [axis]) : steps;
  finishTile(results, [...tasks, ...phases, blocks, ...tiles, panel], ownSteps, row, lane);
  for (const axis of isParallel ? tasks : []) results.parallel(axis);
  if (isByBlocks) {
    const [ownColumn, ownRow] = [column, ...rows].map((axis) => stages.inTerms(axis));
    finishTile(terms, stages.nestTerms([ownColumn, ownRow]), steps, ownRow, ownColumn);
  }

  const task = tasks[tasks.length - 1];
  for (const cache of prepared) {
    if (prepares === 'scalars') vectorizeMap(cache.computeAt(results, task), { lanes: 2 * machine.lanes });
    else prepareWhole(cache, machine);
  }
  for (const packed of rowPanels) {
    if (prepares === 'scalars') packed.computeAt(results, task);
    else packWhole(packed);
  }
  // A task that has all the rows is the only one to need its panels.
  const ownsPanels = areFixed(outer) && pointsIn(outer) === 1 && sizes.stripPanels <= sizes.blockPanels;
  for (const { packed, isAhead } of packs) {
    if ((prepares === 'vectors' || ownsPanels) && !isAhead) packed.computeAt(results, task);
    else packWhole(packed);
  }
  return { group, schedule };
}

/** Each task prepares one operand for itself, and the other is prepared whole beforehand. */
function preparedInTasks(stage: Stage, { vectors, column, rows }: Product, preparesScalars: boolean): TaskPrepares {
  if (vectors.every(isFormulaComputedAhead)) return preparesScalars ? 'scalars' : 'nothing';
  // Every block of rows would need the whole image.
  if (hasWideWindows(stage.record.definition)) return 'vectors';
  // Large narrow weights are never widened whole.
  const isLarge = vectors.every(isFormulaKnown) && (!areFixed(rows) || pointsIn(rows) <= pointsIn([column]));
  return preparesScalars && !(isLarge && slidingAxes(stage.record.definition).length === 0) ? 'scalars' : 'vectors';
}

export const contractionRule = (machine: Machine): Rule => ({
  name: 'contraction',
  apply: (group, knob) => {
    const [op] = group.stages;
    const plain = stageOf(scheduleFor(group), op);
    const product = chooseProduct(group, op, plain);
    if (!product) return undefined;
    const unless = hasFewRows(plain, product);
    if (unless === bool(true)) return undefined;
    return { ...scheduleProduct(group, plain, product, machine, knob), ...(unless !== bool(false) && { unless }) };
  },
});
