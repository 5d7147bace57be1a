import { asValue, ifThenElse, int, select } from '../../ir/construct.ts';
import type { Expr } from '../../ir/expr.ts';
import { dimension } from '../../ir/shape.ts';
import { computeStage, TRUSTED } from '../../te/compute.ts';
import { loop } from '../../te/loop.ts';
import { highest } from '../../te/reduce.ts';
import { scanStage } from '../../te/scan.ts';
import { levelsFor } from '../../te/sorting/network.ts';
import { bisection } from '../../te/sorting/search.ts';
import type { Tensor } from '../../te/tensor.ts';
import { argsort } from '../sorting.ts';
import { trusted } from './stage.ts';

// A merge sort whose levels are the turns of a loop, for operators that wait on the run anyway. Without a loop, a free
// length needs a kernel for each of the 31 levels that it might have.

/** Each level is cut into chunks of this many results, which lanes and threads take side by side. */
const CHUNK_BITS = 5;
const CHUNK = 2 ** CHUNK_BITS;

/** Merges the sorted runs of `2 ** level` chunks in pairs. */
function mergedPairs([keys, origins]: readonly Tensor[], level: Expr): Tensor[] {
  const width = int(CHUNK).shiftLeft(asValue(level));
  const [rows, length] = keys.shape;
  const [chunks, total] = [dimension(length.floorDiv(CHUNK)), asValue(length)];
  /** Where a chunk starts, and where its two runs start and end. */
  const boundsOf = (chunk: Expr): Expr[] => {
    const start = asValue(chunk).mul(CHUNK);
    const left = start.and(width.add(width).neg());
    const right = left.add(width.min(total.sub(left)));
    return [start, left, right, right.add(width.min(total.sub(right)))];
  };
  const takesLeft = (row: Expr, chunk: Expr, a: Expr, b: Expr): Expr => {
    const [, , right, end] = boundsOf(chunk);
    const [x, y] = [a, b].map((place) => keys.at(row, place.min(total.sub(1))));
    return a.lt(right).and(b.ge(end).or(x.le(y)));
  };
  // How many entries of the left run come before each chunk.
  const taken = bisection([rows, chunks], level.add(CHUNK_BITS + 1), ([row, chunk], count) => {
    const [start, left, right] = boundsOf(chunk);
    const b = start.sub(left).sub(count).sub(1);
    return ifThenElse(b.ge(0), takesLeft(row, chunk, left.add(count), right.add(b)), false);
  });
  const [, sources] = scanStage(
    [rows, CHUNK, chunks],
    ([heads], row, step, chunk) => {
      const [start, left, right] = boundsOf(chunk);
      const a = ifThenElse(step.gt(0), heads.at(row, step.sub(1), chunk), left.add(taken([row, chunk])));
      const b = start.add(step).sub(a).add(right);
      const isLeft = takesLeft(row, chunk, a, b);
      return [a.add(isLeft.cast('int32')), select(isLeft, a, b)];
    },
    { ...TRUSTED, axis: 1, dtype: ['int32', 'int32'] },
  );
  const source = (row: Expr, i: Expr): Expr => sources.at(row, i.floorMod(CHUNK), i.floorDiv(CHUNK));
  return [keys, origins].map((tensor) => trusted(keys.shape, ([row, i]) => tensor.at(row, source(row, i))));
}

/** Each row of integer `keys` in ascending order, and where each came from. Equal keys keep their order. Rows may be padded. */
export function mergeSorted(keys: Tensor): [keys: Tensor, origins: Tensor] {
  const [rows, n] = keys.shape;
  const chunks = dimension(n.ceilDiv(CHUNK));
  const padded = trusted([rows, chunks, CHUNK], ([row, chunk, i]) => {
    const place = chunk.mul(CHUNK).add(i);
    return ifThenElse(place.lt(n), keys.at(row, place), highest(keys.dtype));
  });
  const order = argsort(padded);
  const runs = computeStage(
    [rows, chunks.mul(CHUNK)],
    (row, place) => {
      const chunk = place.floorDiv(CHUNK);
      const i = order.at(row, chunk, place.floorMod(CHUNK)).cast('int32');
      return [padded.at(row, chunk, i), i.add(chunk.mul(CHUNK))];
    },
    TRUSTED,
  );
  return loop(runs, mergedPairs, { turns: levelsFor(chunks) }) as [Tensor, Tensor];
}
