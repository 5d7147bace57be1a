import { ifThenElse, int, select } from '../../ir/construct.ts';
import { bytesOf } from '../../ir/dtype.ts';
import type { Expr } from '../../ir/expr.ts';
import { dimension } from '../../ir/shape.ts';
import { computeStage, TRUSTED } from '../../te/compute.ts';
import { highest, lowest, reduceAxis, sum } from '../../te/reduce.ts';
import { scanStage } from '../../te/scan.ts';
import { scatterStage } from '../../te/scatter.ts';
import type { Tensor } from '../../te/tensor.ts';

// Finds the k greatest keys of each row without ordering them. Counting the keys above a bound takes whole vectors, so
// a bisection over all the bits costs about as much as one level of a merge sort.

/** How many partial counts a step keeps side by side. */
const LANES = 8;

/** For each row, its `k`th greatest key, and how many keys are greater. */
function thresholdOf(keys: Tensor, k: Expr): Tensor[] {
  const { dtype } = keys;
  const [rows, count] = keys.shape;
  const bits = 8 * bytesOf(dtype);
  const chunk = reduceAxis(dimension(count.ceilDiv(LANES)), 'chunk');
  const keyAt = (row: Expr, i: Expr): Expr => ifThenElse(i.lt(count), keys.at(row, i), lowest(dtype));
  const padded = computeStage(
    [rows, chunk.extent, LANES],
    (row, i, lane) => keyAt(row, i.mul(LANES).add(lane)),
    TRUSTED,
  );
  const total = (counts: Tensor, row: Expr, step: Expr): Expr =>
    Array.from({ length: LANES }, (_, lane) => counts.at(row, step, lane)).reduce((a, b) => a.add(b));
  /** The last key of the lower half of those that a step starting from `least` is left with. */
  const middle = (least: Expr, step: Expr): Expr => least.add(highest(dtype).shiftRight(step.cast(dtype)));
  const [floors, above] = scanStage(
    [rows, bits + 1, LANES],
    ([floors, above], row, step, lane) => {
      const [last, before] = [floors.at(row, step.sub(1), 0), step.sub(1)];
      const raised = select(total(above, row, before).ge(k), middle(last, before).add(1), last);
      const least = ifThenElse(step.gt(0), raised, lowest(dtype));
      return [least, sum(padded.at(row, chunk, lane).gt(middle(least, step)).cast('int32'), chunk)];
    },
    { ...TRUSTED, axis: 1, dtype: [dtype, 'int32'] },
  );
  return [...computeStage([rows], (row) => [floors.at(row, bits, 0), total(above, row, int(bits))], TRUSTED)];
}

/** For `keys` of shape (rows, n): where the `k` greatest of each row are, from left to right. Of equals, the first win. */
export function chosenPositions(keys: Tensor, k: Expr): Tensor {
  const [threshold, above] = thresholdOf(keys, k);
  const [, , slots] = scanStage(
    keys.shape,
    (previous, row, i) => {
      const [greater, equal] = previous.map((counts) => ifThenElse(i.gt(0), counts.at(row, i.sub(1)), 0));
      const [key, bound] = [keys.at(row, i), threshold.at(row)];
      const chosenSoFar = greater.add(equal.min(k.sub(above.at(row))));
      return [greater.add(key.gt(bound).cast('int32')), equal.add(key.eq(bound).cast('int32')), chosenSoFar];
    },
    { ...TRUSTED, axis: 1, dtype: ['int32', 'int32', 'int32'] },
  );
  // Every key goes to the next free slot, and only a chosen one stays there. One more slot takes those after the last.
  const empty = computeStage([keys.shape[0], k.add(1)], () => int(0), TRUSTED);
  return scatterStage(empty, keys.shape, (_, row, i) => ({ at: [row, slots.at(row, i)], value: i }), TRUSTED);
}
