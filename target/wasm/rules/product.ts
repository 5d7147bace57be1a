import { estimate, pointsIn } from '../../../ir/estimate.ts';
import type { Axis, Expr } from '../../../ir/expr.ts';
import { linearIn, loadAddresses, storeAddresses, strideOf } from '../../../schedule/analysis/access.ts';
import { type Product, productAlong } from '../../../schedule/analysis/product.ts';
import type { Stage } from '../../../schedule/stage.ts';
import { isFormulaKnown } from '../../../te/build-time.ts';
import type { Compute, Definition } from '../../../te/definition.ts';
import type { AssembledGroup } from '../../../te/group.ts';
import { hasWideWindows, isWindowed, scaledDotIn } from '../../../te/patterns.ts';

/** How far apart `operand` is read for neighbouring points of `axis`. */
export function strideIn(operand: Expr, axis: Axis): number {
  return Math.abs(estimate(linearIn(loadAddresses([operand])[0], axis)?.stride ?? axis));
}

/** The last row axis, if the scalars lie along it: they are a transposed matrix, or the image of a weights' gradient. */
export const contiguousRow = ({ scalars, rows }: Product): Axis | undefined =>
  rows.slice(-1).find((row) => pointsIn([row]) > 1 && scalars.every((scalar) => strideIn(scalar, row) === 1));

/** Whether a product is one of integers with scales. */
export const hasDots = ({ reduction }: Definition): boolean => reduction?.sources.some(scaledDotIn) === true;

/** The way to read the stage as a product that wastes least: on empty lanes, on packing, and on scattered stores. */
export function chooseProduct(group: AssembledGroup, op: Compute, stage: Stage): Product | undefined {
  const depth = Math.max(1, pointsIn(stage.reduceAxes));
  const isTransposed = (scalar: Expr): boolean =>
    !isWindowed(op.definition, scalar) && stage.reduceAxes.every((axis) => strideIn(scalar, axis) > 1);
  const cost = ({ scalars, vectors, column, rows }: Product): number => {
    const length = Math.max(1, estimate(column.extent));
    const packing = vectors.every(isFormulaKnown)
      ? 0
      : (loadAddresses(vectors).every((address) => strideOf(address, column) === 1) ? 4 : 8) / pointsIn(rows);
    const scatter = storeAddresses(group, op).every((address) => strideOf(address, column) === 1) ? 0 : 12 / depth;
    // Turning all the scalars round for less than one vector of columns would cost more than the product.
    if (scalars.some(isTransposed) && length < 4) return Infinity;
    return ((Math.ceil(length / 4) * 4) / length) * (1 + packing + scatter);
  };
  // Packing pays only if it is done at build time or serves several rows. A window's image is never the vectors.
  const isWorthPacking = ({ vectors, rows }: Product): boolean =>
    vectors.every((vector) => !isWindowed(op.definition, vector) && (pointsIn(rows) > 2 || isFormulaKnown(vector)));
  // A quantised product applies its scales between blocks, so they take no part in a step.
  const withoutScales = (product: Product): Product =>
    hasDots(op.definition) ? { ...product, operations: product.sums } : product;
  const isWeightsGradient = hasWideWindows(op.definition);
  // The taps and the channels of a weights' gradient go in the image's order, so that a tile reads neighbours.
  const withRowsInOrder = (product: Product): Product => {
    if (!isWeightsGradient) return product;
    const stride = (axis: Axis): number => strideIn(product.scalars[0], axis);
    return { ...product, rows: product.rows.toSorted((a, b) => stride(b) - stride(a)) };
  };
  return stage.axes
    .flatMap((column) => productAlong(stage.record.definition, column) ?? [])
    .map((product) => withRowsInOrder(withoutScales(product)))
    .filter((product) => isWorthPacking(product) && cost(product) < Infinity)
    .reduce((best: Product | undefined, product) => (best && cost(best) < cost(product) ? best : product), undefined);
}
