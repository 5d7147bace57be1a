import { asValue, constantOf, ifThenElse, int } from '../../ir/construct.ts';
import type { Expr } from '../../ir/expr.ts';
import { branch } from '../../te/branch.ts';
import { TRUSTED } from '../../te/compute.ts';
import { loop, type Turn } from '../../te/loop.ts';
import { max, min, reduceAxis } from '../../te/reduce.ts';
import { scanStage } from '../../te/scan.ts';
import { scatterStage } from '../../te/scatter.ts';
import { sizeOf } from '../../te/size-of.ts';
import type { Tensor } from '../../te/tensor.ts';
import { compact } from './compaction.ts';
import { mergeSorted } from './merge-sort.ts';
import { trusted } from './stage.ts';

// Equal integer keys form a group, and groups are numbered by their keys in ascending order.

/** Where each group first occurs, how large it is, and the group of each key. */
export type Groups = readonly [firsts: Tensor, sizes: Tensor, numbers: Tensor];

/** A table with up to this many entries for each key costs less than a sort. */
const ENTRIES_PER_KEY = 8;
const MOST_ENTRIES = 2 ** 26;

/** For rows of keys and what `mergeSorted` gives for them, the number of each key's group in its row. */
function groupNumbers({ shape }: Tensor, [sorted, origins]: readonly Tensor[]): Tensor {
  const step = (numbers: Tensor, row: Expr, i: Expr): Expr => {
    const differs = sorted.at(row, i).ne(sorted.at(row, i.sub(1)));
    return ifThenElse(i.gt(0), numbers.at(row, i.sub(1)).add(differs.cast('int32')), 0);
  };
  const inOrder = scanStage(shape, step, { ...TRUSTED, axis: 1, dtype: 'int32' });
  const empty = trusted(shape, () => int(0));
  return scatterStage(
    empty,
    shape,
    (_, row, i) => ({ at: [row, origins.at(row, i)], value: inOrder.at(row, i) }),
    TRUSTED,
  );
}

function bySorting(keys: Tensor): Groups {
  const [n, [sorted, origins]] = [keys.shape[1], mergeSorted(keys)];
  const { count, position } = compact(n, (i) => ifThenElse(i.gt(0), sorted.at(0, i).ne(sorted.at(0, i.sub(1))), true));
  const end = (group: Expr): Expr => ifThenElse(group.add(1).lt(count), position(group.add(1)), n);
  const numbers = groupNumbers(keys, [sorted, origins]);
  return [
    trusted([count], ([group]) => origins.at(0, position(group))),
    trusted([count], ([group]) => end(group).sub(position(group))),
    trusted([n], ([i]) => numbers.at(0, i)),
  ];
}

/** For keys that are among the `span` integers from `least`. */
function byCounting(keys: Tensor, least: Expr, span: Expr): Groups {
  const n = keys.shape[1];
  const entry = (i: Expr): Expr => keys.at(0, i).sub(least).cast('int32');
  const table = (first: Expr, update: (current: Expr, i: Expr) => Expr): Tensor => {
    const empty = trusted([span], () => first);
    return scatterStage(empty, [n], (current, i) => ({ at: [entry(i)], value: update(current, i) }), TRUSTED);
  };
  const [firsts, sizes] = [table(asValue(n), (first, i) => first.min(i)), table(int(0), (size) => size.add(1))];
  const { count, position, before } = compact(span, (i) => sizes.at(i).gt(0));
  return [
    trusted([count], ([group]) => firsts.at(position(group))),
    trusted([count], ([group]) => sizes.at(position(group))),
    trusted([n], ([i]) => before(entry(i))),
  ];
}

/** A row of keys that orders the columns of `keys` as a dictionary does. All its turns cost about two sorts of the whole. */
function joinedRows(keys: Tensor): Tensor {
  // The number of a group takes 32 bits, so two make one key.
  const halve = ([some]: Tensor[]): Turn => {
    const [[rows, n], numbers] = [some.shape, groupNumbers(some, mergeSorted(some))];
    const half = (row: Expr, i: Expr): Expr => ifThenElse(row.lt(rows), numbers.at(row, i), 0).cast('int64');
    const pair = ([row, i]: Expr[]): Expr =>
      half(row.mul(2), i)
        .shiftLeft(32)
        .or(half(row.mul(2).add(1), i));
    return { next: [trusted([rows.ceilDiv(2), n], pair)], condition: rows.gt(2) };
  };
  const wide = trusted(keys.shape, (at) => keys.at(...at).cast('int64'));
  const [joined] = loop([wide], halve, { condition: keys.shape[0].gt(1) });
  return trusted([1, keys.shape[1]], (at) => joined.at(...at));
}

/** The groups of the columns of `rows`, which has at least one row. */
export function groupsOf(rows: Tensor): Groups {
  const keys = constantOf(rows.shape[0]) === 1 ? rows : joinedRows(rows);
  const [n, i] = [keys.shape[1], reduceAxis(keys.shape[1], 'i')];
  const [least, greatest] = [min, max].map((extreme) => trusted([], () => extreme(keys.at(0, i), i)).at());
  // Unsigned, the distance between any two keys is exact.
  const distance = greatest.cast('int64').sub(least.cast('int64')).cast('uint64');
  const span = sizeOf(distance.min(MOST_ENTRIES).cast('int32').add(1));
  const isDense = span.le(MOST_ENTRIES).and(span.floorDiv(ENTRIES_PER_KEY).lt(n));
  return branch(
    isDense,
    () => byCounting(keys, least, span),
    () => bySorting(keys),
  );
}
