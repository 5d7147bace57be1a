import { simplify } from '../../../ir/arith/simplify.ts';
import { bool } from '../../../ir/construct.ts';
import { estimate, pointsIn } from '../../../ir/estimate.ts';
import type { Axis, Expr } from '../../../ir/expr.ts';
import { areFixed, extentsOf, volume } from '../../../ir/shape.ts';
import { loadsOf, uses } from '../../../ir/traverse.ts';
import type { Product } from '../../../schedule/analysis/product.ts';
import { type Rule, scheduleFor, stageOf } from '../../../schedule/rule.ts';
import type { Stage } from '../../../schedule/stage.ts';
import { isFormulaComputedAhead, isFormulaKnown } from '../../../te/build-time.ts';
import { slidingAxes } from '../../../te/patterns.ts';
import { splitEvenly } from './blocking.ts';
import type { Machine } from './machine.ts';
import { packVectors, prepareScalars, prepareWhole } from './operands.ts';
import { fieldAxes, isPackable, packWhole } from './packing.ts';
import { chooseProduct } from './product.ts';
import { ProductStages } from './product-stages.ts';
import { chooseTile } from './tile.ts';

// A product of weights with a few rows, as when a decoder takes one token. Its time is that of reading the weights, so
// narrow ones widen in registers and are never stored wide. It reads the panels that the tiled schedule has.
//
//   tasks:  batch, a strip of columns
//     a few panels
//       rows                               (all but the first find the panels in the cache)
//         blocks, if each has a scale
//           words; their fields, unrolled

/** With more rows, it pays to widen the weights once for all of them. */
const MAX_ROWS = 2;
/** The weights of one task: enough to outweigh handing it to a thread. */
const TASK_WEIGHTS = 1 << 15;
/**
 * The registers of results. Each panel is a stream from memory, and more streams come faster. But the words whose fields
 * are being taken need registers too, and so do the sums of a block.
 */
const REGISTERS = { plain: 12, withFields: 8, byBlocks: 4 };

/** The condition on sizes under which this rule is the faster for `product`. */
export function hasFewRows(stage: Stage, { vectors, column, rows }: Product): Expr {
  const isWide = vectors.every(isFormulaComputedAhead);
  const reads = loadsOf(vectors).filter((read) => uses(read, column) && loadsOf(read.indices).length === 0);
  const isStreamed = isWide || (vectors.every(isFormulaKnown) && reads.every((read) => isPackable(stage, read)));
  // A tile of wide weights can be one row high, where that is known to be all.
  if (!isStreamed || (isWide && areFixed(rows)) || slidingAxes(stage.record.definition).length > 0) return bool(false);
  const least = pointsIn(rows.filter((axis) => areFixed([axis])));
  return least > MAX_ROWS ? bool(false) : simplify(volume(extentsOf(rows)).le(MAX_ROWS));
}

export const matrixVectorRule = (machine: Machine): Rule => ({
  name: 'matrix-vector',
  apply: (given, knob) => {
    const [op] = given.stages;
    const plain = stageOf(scheduleFor(given), op);
    const product = chooseProduct(given, op, plain);
    if (!product || hasFewRows(plain, product) === bool(false)) return undefined;
    const { column, rows, batch, sums } = product;
    const { lanes } = chooseTile(areFixed(rows) ? MAX_ROWS + 1 : pointsIn(rows), product, machine, knob);
    const stages = new ProductStages(given, column, lanes, true);
    const { group, schedule, results, terms } = stages;

    const { prepared, steps } = prepareScalars(schedule, group, terms, stages.product);
    for (const cache of prepared) prepareWhole(cache, machine);
    const wide = stages.product.vectors.filter(isFormulaComputedAhead);
    for (const { packed } of packVectors(schedule, terms, { ...stages.product, vectors: wide }, lanes, steps))
      packWhole(packed);

    const fields = fieldAxes(terms.record.definition.reduction?.sources ?? [], terms.reduceAxes);
    const loops = [...steps.flat().filter((axis) => !fields.includes(axis)), ...fields];
    const registers = REGISTERS[stages.isByBlocks ? 'byBlocks' : fields.length > 0 ? 'withFields' : 'plain'];
    const usual = Math.max(1, Math.floor((registers * machine.lanes) / (lanes * sums)));
    const together = Math.min(
      knob('panels', usual, [1, 2, 3, 4, 6, 8]),
      Math.ceil(estimate(column.extent) / lanes) || 1,
    );
    const finish = (stage: Stage, outer: readonly Axis[], columns: Axis, inner: readonly Axis[]): void => {
      const [panel, lane] = stage.split(columns, { factor: lanes });
      stage
        .reorder(...outer, ...inner, panel, lane)
        .unroll(panel)
        .vectorize(lane);
    };

    const [sets, columns] = results.split(column, { factor: together * lanes });
    const setWeights = together * lanes * sums * pointsIn(plain.reduceAxes);
    const [strips, set] = splitEvenly(results, sets, TASK_WEIGHTS / setWeights);
    finish(results, [...batch, strips, set, ...rows], columns, stages.isByBlocks ? results.reduceAxes : loops);
    for (const axis of [...batch, strips]) results.parallel(axis);
    if (stages.isByBlocks) finish(terms, stages.nestTerms([stages.inTerms(column)]), stages.inTerms(column), loops);
    for (const axis of fields) terms.unroll(axis);
    return { group, schedule };
  },
});
