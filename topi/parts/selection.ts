import { bitcast, constantOf, ifThenElse, int, isConstant, select } from '../../ir/construct.ts';
import { bytesOf, type DType, isFloat, isUnsigned } from '../../ir/dtype.ts';
import { GUESSED_SIZE } from '../../ir/estimate.ts';
import type { Expr } from '../../ir/expr.ts';
import { dimension } from '../../ir/shape.ts';
import { computeStage, TRUSTED } from '../../te/compute.ts';
import { commReducer, highest, lowest, max, reduceAxis, sum } from '../../te/reduce.ts';
import { scanStage } from '../../te/scan.ts';
import { scatterStage } from '../../te/scatter.ts';
import { beats, type Entries, type Entry, either, filler, type Ranking } from '../../te/sorting/entries.ts';
import { byNetworks } from '../../te/sorting/network.ts';
import type { Tensor } from '../../te/tensor.ts';
import { widen } from '../../te/widen.ts';
import { chosenPositions } from './threshold.ts';

// Finds the k best elements of each row in O(n log k), with nothing but reductions, scans and scatters.

/** Up to this many, taking the best that is left again and again does less work than merging. */
const FEW = 8;
/** Up to this many, comparing every pair in vectors does less work than merging. */
const MOST_TO_COUNT = 128;
/** Shorter rows are not worth two searches. */
const LEAST_TO_PRUNE = 256;

/** A signed integer that is ordered as `x` is, with NaN greatest and both zeros equal. */
export function orderKey(x: Expr): Expr {
  const dtype = bytesOf(x.dtype) === 8 ? 'int64' : 'int32';
  if (isUnsigned(x.dtype) && bytesOf(x.dtype) >= 4) return bitcast(x, dtype).xor(lowest(dtype));
  if (!isFloat(x.dtype)) return x.cast(dtype);
  const value = widen(x);
  const bits = bitcast(value, dtype);
  const magnitude = bits.and(highest(dtype));
  return select(value.ne(value), highest(dtype), select(bits.lt(0), magnitude.neg(), magnitude));
}

/** The element of `dtype` that has `key`. Zeros share their key and so do NaNs, so there it is `original`. */
export function fromOrderKey(key: Expr, dtype: DType, original: Expr): Expr {
  if (isUnsigned(dtype) && bytesOf(dtype) >= 4) return bitcast(key.xor(lowest(key.dtype)), dtype);
  if (!isFloat(dtype)) return key.cast(dtype);
  const bits = select(key.lt(0), key.neg().or(lowest(key.dtype)), key);
  const value = bitcast(bits, dtype === 'float64' ? dtype : 'float32').cast(dtype);
  return ifThenElse(key.eq(0).or(key.eq(highest(key.dtype))), original, value);
}

const isAtMost = (extent: Expr, most: number): boolean => (constantOf(extent) ?? Infinity) <= most;
const keysOf = ({ rows, count, at }: Entries): Tensor =>
  computeStage([rows, count], (row, i) => at(row, i)[0], TRUSTED);

const best = commReducer(
  ([a, i], [b, j]) => either(beats([a, i], [b, j]), [a, i], [b, j]),
  (dtype) => filler(dtype),
);

/** Step `rank` takes the best entry among those that the one before it beats. */
function byRepeatedChoice({ rows, count, dtype, at }: Entries, k: Expr): Entries['at'] {
  const i = reduceAxis(count, 'i');
  // Every step reads all the entries, with rows as lanes, so they are first laid side by side.
  const columns = computeStage([count, rows], (i, row) => at(row, i), TRUSTED);
  const [keys, positions] = scanStage(
    [rows, k],
    ([key, position], row, rank) => {
      const before = rank.sub(1);
      const last: Entry = [
        ifThenElse(rank.gt(0), key.at(row, before), highest(dtype)),
        ifThenElse(rank.gt(0), position.at(row, before), -1),
      ];
      const entry: Entry = [columns[0].at(i, row), columns[1].at(i, row)];
      return best(either(beats(last, entry), entry, filler(dtype)), i);
    },
    { ...TRUSTED, axis: 1, dtype: [dtype, 'int32'] },
  );
  return (row, rank) => [keys.at(row, rank), positions.at(row, rank)];
}

/** A merge sort with a scan for each level, whose runs are cut off at `k` entries. Runs lie side by side, as lanes. */
function byMerging({ rows, count, dtype, at }: Entries, k: Expr): Entries['at'] {
  let read = (row: Expr, run: Expr, _rank: Expr): Entry => at(row, run);
  let [runs, width] = [count, int(1)];
  // Where the count is a symbol, there are levels for the longest row that a tensor can have.
  for (let span = 2; !isConstant(runs, 1) && span <= 2 ** 31; span *= 2) {
    const [source, sourceRuns, sourceWidth] = [read, runs, width];
    runs = span < 2 ** 31 ? dimension(count.sub(1).floorDiv(span).add(1)) : int(1);
    width = dimension(span < 2 ** 31 ? k.min(span) : k);
    const head = (row: Expr, run: Expr, rank: Expr): Entry => {
      const inside = source(row, run.min(sourceRuns.sub(1)), rank.min(sourceWidth.sub(1)));
      return either(run.lt(sourceRuns).and(rank.lt(sourceWidth)), inside, filler(dtype));
    };
    const [keys, positions] = scanStage(
      [rows, width, runs],
      ([, , takenLeft], row, rank, run) => {
        const taken = ifThenElse(rank.gt(0), takenLeft.at(row, rank.sub(1), run), 0);
        const [left, right] = [head(row, run.mul(2), taken), head(row, run.mul(2).add(1), rank.sub(taken))];
        const isLeft = beats(left, right);
        return [...either(isLeft, left, right), taken.add(isLeft.cast('int32'))];
      },
      { ...TRUSTED, axis: 1, dtype: [dtype, 'int32', 'int32'] },
    );
    read = (row, run, rank) => [keys.at(row, rank, run), positions.at(row, rank, run)];
  }
  return (row, rank) => read(row, int(0), rank);
}

/** An entry's rank is the number of entries that beat it. They must lie in the order of their positions. */
function byCounting(entries: Entries): Entries['at'] {
  const { rows, count, at } = entries;
  const [keys, other] = [keysOf(entries), reduceAxis(count, 'other')];
  const rankOf = (row: Expr, i: Expr): Expr =>
    sum(beats([keys.at(row, other), other], [keys.at(row, i), i]).cast('int32'), other);
  const ranks = computeStage([rows, count], rankOf, TRUSTED);
  const empty = computeStage([rows, count], () => int(0), TRUSTED);
  const order = scatterStage(empty, ranks.shape, (_, row, i) => ({ at: [row, ranks.at(row, i)], value: i }), TRUSTED);
  return (row, rank) => at(row, order.at(row, rank));
}

/** The `k` best entries in any order. More than a few keep the order that they had. */
function chosen(entries: Entries, k: Expr): Entries['at'] {
  if (isAtMost(k, FEW)) return byRepeatedChoice(entries, k);
  const places = chosenPositions(keysOf(entries), k);
  return (row, i) => entries.at(row, places.at(row, i));
}

/** The `k` best entries, best first. If that is more than a few, the entries must lie in the order of their positions. */
function ranked(entries: Entries, k: Expr): Entries['at'] {
  const { count } = entries;
  if (isAtMost(k, FEW)) return byRepeatedChoice(entries, k);
  if (isAtMost(count, MOST_TO_COUNT)) return byCounting(entries);
  const leavesMostOut = k.kind === 'const' && !isAtMost(count, 2 * Number(k.value));
  return leavesMostOut ? ranked({ ...entries, count: k, at: chosen(entries, k) }, k) : byMerging(entries, k);
}

/** How to find the best entries, and how to find them in an order that `ranked` can take. */
export interface Method {
  readonly ranked: Ranking;
  readonly chosen: Ranking;
}

export const ON_CPU: Method = { ranked, chosen };
export const ON_GPU: Method = { ranked: byNetworks, chosen: byNetworks };

/**
 * For entries at their own positions, with keys that `orderKey` gave: each row's best, second best, … up to `k`.
 * The `k` best elements lie in the `k` blocks with the best maxima, so one pass over a long row discards most of it.
 */
export function bestEntries(entries: Entries, k: Expr, { ranked, chosen }: Method): Entries['at'] {
  const { rows, count: n, dtype } = entries;
  const length = constantOf(n) ?? GUESSED_SIZE.selectionRow;
  const size = 2 ** Math.round(Math.log2(length / (constantOf(k) || length)) / 2);
  if (length < LEAST_TO_PRUNE || size < 4) return ranked(entries, k);
  const keyAt = (row: Expr, i: Expr): Expr => ifThenElse(i.lt(n), entries.at(row, i)[0], lowest(dtype));
  const [blocks, inner] = [dimension(n.ceilDiv(size).max(k)), reduceAxis(size, 'i')];
  const maxima = computeStage(
    [rows, blocks],
    (row, block) => max(keyAt(row, block.mul(size).add(inner)), inner),
    TRUSTED,
  );
  const block = chosen({ rows, count: blocks, dtype, at: (row, i) => [maxima.at(row, i), i] }, k);
  const [candidates, origins] = computeStage(
    [rows, k, size],
    (row, rank, i) => {
      const position = block(row, rank)[1].mul(size).add(i);
      return [keyAt(row, position), position];
    },
    TRUSTED,
  );
  const candidate = (row: Expr, i: Expr): Entry => {
    const place = [row, i.floorDiv(size), i.floorMod(size)];
    return [candidates.at(...place), origins.at(...place)];
  };
  return ranked({ rows, count: dimension(k.mul(size)), dtype, at: candidate }, k);
}
