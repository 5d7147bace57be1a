import { asValue, constant, constantOf, ifThenElse, int, select } from '../ir/construct.ts';
import { isInteger } from '../ir/dtype.ts';
import type { Expr } from '../ir/expr.ts';
import type { Requirement } from '../ir/requirement.ts';
import { dimension, volume } from '../ir/shape.ts';
import { TopiError } from '../support/errors.ts';
import { computeStage, TRUSTED } from '../te/compute.ts';
import { loop, type Turn } from '../te/loop.ts';
import { highest, max, reduceAxis, sum } from '../te/reduce.ts';
import { scanStage } from '../te/scan.ts';
import { scatterStage } from '../te/scatter.ts';
import { sizeOf, soleElement } from '../te/size-of.ts';
import type { Tensor } from '../te/tensor.ts';
import { widen } from '../te/widen.ts';
import * as attr from './attributes.ts';
import { operator } from './operator.ts';
import { type Box, boxAt, boxFrom, overlap, storedBoxes } from './parts/boxes.ts';
import { type Candidates, candidatesIn, type Scores } from './parts/candidates.ts';
import { checkFloats, checkRank, hasShape, isFraction } from './parts/checks.ts';
import { compact, sumsBefore } from './parts/compaction.ts';
import { stage, trusted } from './parts/stage.ts';
import { concatenate } from './slice.ts';

// A row is one class of one image. Each turn of a loop takes a window of a row's next best candidates, tests them against
// the boxes that it has kept and then against each other, and drops the rows that are finished. So nothing is sorted or
// compared that the result does not need, no row waits for a longer one, and memory is linear in the scores.

/** A wider window needs fewer turns, but compares more pairs that do not matter. */
const WINDOW = 64;
/** A guess at how many candidates are tried for each box that is kept. */
const TRIED_PER_KEPT = 2;

interface Problem {
  readonly candidates: Candidates;
  readonly window: number;
  /** The most boxes that a row keeps. */
  readonly limit: Expr;
  readonly box: (row: Expr, i: Expr) => Box;
  readonly overlaps: (a: Box, b: Box) => Expr;
}

/** The rows that are not finished. For each: its number, its candidates left, the last one taken, and the boxes kept. */
type Open = readonly [rows: Tensor, left: Tensor, last: Tensor, counts: Tensor, kept: Tensor];

/** For each window so far: its row, how many boxes that kept before it and from it, and those from it. */
type Log = readonly [rows: Tensor, before: Tensor, counts: Tensor, kept: Tensor];

/** 1 for each of the `candidates` that no better box that is kept overlaps, and else 0. */
function survivors({ window, box, overlaps }: Problem, [rows, left, , counts, kept]: Open, candidates: Tensor): Tensor {
  const [open, most] = kept.shape;
  const boxes = storedBoxes(open, int(window), (a, i) => box(rows.at(a), candidates.at(a, i)));
  const earlier = storedBoxes(open, most, (a, k) => box(rows.at(a), kept.at(a, k)));
  const k = reduceAxis(most, 'kept');
  const hits = trusted(candidates.shape, ([a, i]) => {
    const isHit = overlaps(boxAt(boxes, a, i), boxAt(earlier, a, k)).and(asValue(k).lt(counts.at(a)));
    return sum(isHit.cast('int32'), k);
  });
  // In step `s` the candidate before `s`, if it still stands, suppresses those after it.
  const standing = scanStage(
    [open, window, window],
    (previous, a, step, i) => {
      const [before, enters] = [
        step.sub(1),
        hits
          .at(a, i)
          .eq(0)
          .and(asValue(i).lt(left.at(a))),
      ];
      const isHit = i.gt(before).and(overlaps(boxAt(boxes, a, i), boxAt(boxes, a, before)));
      const own = previous.at(a, before, i);
      const after = ifThenElse(previous.at(a, before, before).ne(0), select(isHit, 0, own), own);
      return ifThenElse(step.gt(0), after, enters.cast('int32'));
    },
    { ...TRUSTED, axis: 1, dtype: 'int32' },
  );
  return trusted(candidates.shape, ([a, i]) => standing.at(a, window - 1, i));
}

/** The candidates whose flag is 1 at the start of each row, and how many they are. */
function packed(candidates: Tensor, flags: Tensor): [boxes: Tensor, counts: Tensor] {
  const window = flags.shape[1];
  const running = scanStage(
    flags.shape,
    (previous, a, i) => ifThenElse(i.gt(0), previous.at(a, i.sub(1)).add(flags.at(a, i)), flags.at(a, i)),
    { ...TRUSTED, axis: 1, dtype: 'int32' },
  );
  const i = reduceAxis(window, 'i');
  const places = trusted(flags.shape, ([a, k]) => sum(running.at(a, i).le(asValue(k)).cast('int32'), i));
  return [
    trusted(flags.shape, ([a, k]) => candidates.at(a, places.at(a, k).min(window.sub(1)))),
    trusted([flags.shape[0]], ([a]) => running.at(a, window.sub(1))),
  ];
}

function turn(problem: Problem, open: Open, log: Log, number: Expr): Turn {
  const [{ window, limit }, [rows, left, last, counts, kept]] = [problem, open];
  const candidates = problem.candidates.window(rows, last, number);
  const [found, foundCounts] = packed(candidates, survivors(problem, open, candidates));
  const added = trusted(rows.shape, ([a]) => foundCounts.at(a).min(limit.sub(counts.at(a))));

  const total = (a: Expr): Expr => counts.at(a).add(added.at(a));
  const goesOn = (a: Expr): Expr => left.at(a).gt(window).and(total(a).lt(limit));
  const { count, position } = compact(rows.shape[0], goesOn);
  const each = reduceAxis(rows.shape[0], 'row');
  const most = sizeOf(trusted([], () => max(select(goesOn(each), total(each), 0), each, { init: 0 })));
  const lists = computeStage(
    [count],
    (next) => {
      const a = position(next);
      return [rows.at(a), left.at(a).sub(window), candidates.at(a, window - 1), total(a)];
    },
    TRUSTED,
  );
  const allKept = trusted([count, most], ([next, k]) => {
    const [a, place] = [position(next), asValue(k)];
    return ifThenElse(place.lt(counts.at(a)), kept.at(a, k), found.at(a, place.sub(counts.at(a)).min(window - 1)));
  });
  const longer = [rows, counts, added, found].map((piece, i) => concatenate([log[i], piece]));
  return { next: [...lists, allKept, ...longer], condition: count.gt(0) };
}

/** Runs the loop on the rows that have candidates. */
function suppress(problem: Problem, requirements: readonly Requirement[]): Log {
  const { counts } = problem.candidates;
  // Boxes are read only after this.
  const candidateCounts = stage(counts.shape, (at) => counts.at(...at), { requirements });
  const hasWork = (row: Expr): Expr => candidateCounts.at(row).gt(0).and(problem.limit.gt(0));
  const { count, position } = compact(candidateCounts.shape[0], hasWork);
  const lists = computeStage([count], (a) => [position(a), candidateCounts.at(position(a)), int(-1), int(0)], TRUSTED);
  const empty = [[count, 0], [0], [0], [0], [0, problem.window]].map((shape) => trusted(shape, () => int(0)));
  const parts = (carried: Tensor[]): [Open, Log] => [carried.slice(0, 5), carried.slice(5)] as never;
  const step = (carried: Tensor[], number: Expr): Turn => turn(problem, ...parts(carried), number);
  return parts(loop([...lists, ...empty], step, { condition: count.gt(0) }))[1];
}

/** The boxes of the log, row by row. Gives their number, and the row and the box of each. */
function inRowOrder([rows, before, counts, kept]: Log, rowCount: Expr): [count: Expr, rows: Tensor, boxes: Tensor] {
  const totals = scatterStage(
    trusted([rowCount], () => int(0)),
    rows.shape,
    (total, t) => ({ at: [rows.at(t)], value: total.add(counts.at(t)) }),
    TRUSTED,
  );
  const starts = sumsBefore(rowCount, (row) => totals.at(row));
  const count = sizeOf(starts.at(rowCount));
  // The unused places of all windows go to one more slot.
  const slot = (t: Expr, k: Expr): Expr =>
    select(asValue(k).lt(counts.at(t)), starts.at(rows.at(t)).add(before.at(t)).add(k), count);
  const sources = scatterStage(
    trusted([count.add(1)], () => int(0)),
    kept.shape,
    (_, t, k) => ({ at: [slot(t, k)], value: t.mul(kept.shape[1]).add(k) }),
    TRUSTED,
  );
  const entry = (i: Expr): readonly [row: Expr, box: Expr] => {
    const [t, k] = [sources.at(i).truncDiv(kept.shape[1]), sources.at(i).truncMod(kept.shape[1])];
    return [rows.at(t), kept.at(t, k)];
  };
  return [count, ...computeStage([count], entry, TRUSTED)];
}

/** The most boxes for a row, as an `int32` that is not negative. */
function limitOf(given: Tensor | undefined): Expr {
  if (!given) return highest('int32');
  if (!isInteger(given.dtype)) throw new TopiError('type', `needs an integer as its limit, not ${given.dtype}`);
  const element = soleElement(given, 'its limit');
  const [known, most] = [constantOf(element), 2 ** 31 - 1];
  if (known !== undefined) return int(Math.max(0, Math.min(known, most)));
  return element.max(0).cast('uint64').min(most).cast('int32');
}

/**
 * Greedy suppression of `boxes` (batch, n, 4) by `scores` (batch, classes, n). For each image and class it takes the
 * boxes by falling score, the first of equals first, and keeps up to `limit` whose intersection over union with each box
 * kept is at most `iou_threshold`, which is 0 unless given. A score that is NaN or not above `score_threshold` is left
 * out. A box is two opposite corners or, if `centered`, a centre and two sides. Gives (image, class, box) for each box
 * kept, as `int64`.
 */
export const nonMaxSuppression = operator(
  'non_max_suppression',
  {
    operands: ['boxes', 'scores', 'limit?', 'iou_threshold?', 'score_threshold?'],
    attrs: { centered: attr.flag.default(false) },
    ownTypes: { limit: 'int64', iou_threshold: 'float32', score_threshold: 'float32' },
  },
  (boxes, scores, most, iouThreshold, scoreThreshold, { centered }) => {
    checkFloats(scores);
    checkRank('scores', scores, 3);
    const [batch, classes, boxCount] = scores.shape;
    const dtype = scores.dtype === 'float64' ? scores.dtype : 'float32';
    const iou = iouThreshold ? soleElement(iouThreshold, 'its IoU threshold') : constant(0, dtype);
    const least = scoreThreshold && soleElement(scoreThreshold, 'its score threshold').cast(dtype);
    const requirements: Requirement[] = [
      ...hasShape('boxes', boxes, [batch, boxCount, int(4)]),
      ...isFraction('an IoU threshold', iou),
    ];
    const place = (row: Expr): Expr[] =>
      constantOf(batch) === 1 ? [int(0), row] : [row.truncDiv(classes), row.truncMod(classes)];
    const [rowCount, limit] = [dimension(volume([batch, classes])), limitOf(most)];
    const window = Math.max(1, Math.min(WINDOW, constantOf(boxCount) ?? WINDOW));
    const all: Scores = {
      rows: rowCount,
      length: boxCount,
      at: (row, i) => widen(scores.at(...place(row), i)),
      isCandidate: (score) => (least ? score.gt(least) : score.eq(score)),
    };
    const problem: Problem = {
      candidates: candidatesIn(all, window, limit.min(2 ** 29).mul(TRIED_PER_KEPT)),
      window,
      limit,
      box: (row, i) =>
        boxFrom(
          [0, 1, 2, 3].map((part) => widen(boxes.at(place(row)[0], i, part))),
          centered,
        ),
      overlaps: (a, b) => overlap(a, b, iou.cast(dtype)),
    };

    const [count, rows, kept] = inRowOrder(suppress(problem, requirements), rowCount);
    return trusted([count, 3], ([k, column]) => {
      const [image, label] = place(rows.at(k));
      return select(column.eq(0), image, select(column.eq(1), label, kept.at(k))).cast('int64');
    });
  },
);
