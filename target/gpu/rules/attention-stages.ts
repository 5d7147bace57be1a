// Attention as stages in which each thread has its own rows and columns of every tile, as `mma.sync` deals them out.
// A row then belongs to four neighbouring lanes, and all that a thread computes stays in its registers but the weights.

import { proves, simplify } from '../../../ir/arith/simplify.ts';
import { allOf, bool, constant, ifThenElse, int, select, selectCase } from '../../../ir/construct.ts';
import type { DType } from '../../../ir/dtype.ts';
import { pointsIn } from '../../../ir/estimate.ts';
import { Axis, type Expr, Value } from '../../../ir/expr.ts';
import { makeReducer, type Reducer } from '../../../ir/reducer.ts';
import { dimension } from '../../../ir/shape.ts';
import { bind, canFault, substitute } from '../../../ir/traverse.ts';
import { CORE_LANES, TENSOR_CORE_TILE } from '../../../schedule/intrinsics.ts';
import { runningSoftmax } from '../../../schedule/rewrites/running-softmax.ts';
import { Compute, type Reduction } from '../../../te/definition.ts';
import type { FlatAttention } from './flat-attention.ts';
import { type Factor, type Operand, operandOf, paddedAxis } from './implicit-product.ts';
import type { Skipping } from './skipped-keys.ts';

const { across: ACROSS, down: DOWN } = CORE_LANES;
const [ZERO, ONE, LOWEST] = [0, 1, -Infinity].map((value) => constant(value, 'float32'));
const SUM = makeReducer([ZERO], ([a], [b]) => [a.add(b)]);
const MAXIMUM = makeReducer([LOWEST], ([a], [b]) => [a.max(b)]);

function reduction(reducer: Reducer, axes: readonly Axis[], sources: readonly Expr[]): Reduction {
  return { reducer, axes, sources, where: bool(true), results: sources.map(() => new Value('reduced', 'float32')) };
}

function reductionStage(name: string, axes: readonly Axis[], reduced: Reduction): Compute {
  return new Compute({ axes, values: reduced.results, reduction: reduced }, { name });
}

const axis = (name: string, extent: number): Axis => new Axis(name, int(extent));
const at = ({ outputs: [output] }: Compute, ...indices: readonly Expr[]): Expr => output.at(...indices.map(simplify));

/** A lane's columns: the tile of 16, the pair in that, and the column in the pair. */
const ownColumns = (count: number): Axis[] => [axis('tile', count / TENSOR_CORE_TILE), axis('pair', 2), axis('j', 2)];
const columnAt = (lane: Expr, [tile, pair, j]: readonly Expr[]): Expr =>
  tile.mul(2).add(pair).mul(ACROSS).add(lane).mul(2).add(j);
const laneOfColumn = (column: Expr): Expr => column.floorDiv(2).floorMod(ACROSS);

export interface AttentionTile {
  readonly warps: number;
  /** The queries of one warp, and the keys that it takes at a time. */
  readonly queries: number;
  readonly keys: number;
  /** The type of the products' operands. */
  readonly dtype: DType;
}

export interface AttentionStages {
  readonly operands: readonly [q: Operand, k: Operand, v: Operand];
  /** Their axes end in a lane's rows, and then its columns if they have any. Producers come first. */
  readonly perTile: Readonly<Record<'scores' | 'peaks' | 'powers' | 'totals' | 'weights' | 'sums', Compute>>;
  readonly merged: Compute;
  /** The merged results as a plain tile, where the root cannot take them from the lanes. */
  readonly whole?: Compute;
  readonly root: Compute;
}

/** The weighted mean of the values, from the total of the weights and the weighted sum. */
const meanOf = (total: Expr, sum: Expr, key: Axis): Expr =>
  simplify(select(key.extent.gt(0), sum.mul(ONE.div(total)), ZERO));

/** The result of `whole` from the `parts` that `isPartial` stages left of it, merged in a fixed order. */
export function mergedParts(whole: FlatAttention, partial: Compute, parts: number): Compute {
  const axes = whole.axes.map(({ name, extent }) => new Axis(name, extent));
  const part = axis('part', parts);
  const sources = partial.outputs.map((output) => output.at(axes[0].mul(parts).add(part), axes[1], axes[2]));
  const merging = reduction(runningSoftmax(2, whole.exp), [part], sources);
  const mean = meanOf(merging.results[1], merging.results[2], whole.key);
  const values = whole.values.map((value) => substitute(value, bind([...whole.axes, whole.result], [...axes, mean])));
  return new Compute({ axes, values, reduction: merging }, whole.labels);
}

export interface AttentionPlan {
  readonly skipping?: Skipping;
  /** Whether the root gives the greatest score, the total of the weights and the weighted sum, for another stage to merge. */
  readonly isPartial: boolean;
}

export function attentionStages(
  found: FlatAttention,
  { warps, queries, keys, dtype }: AttentionTile,
  { skipping, isPartial }: AttentionPlan,
): AttentionStages {
  const { key, depth, exp } = found;
  const [batch, query, channel] = found.axes;
  const steps = new Map([
    [query, warps * queries],
    [key, keys],
    [channel, TENSOR_CORE_TILE],
    [depth, TENSOR_CORE_TILE],
  ]);
  const [allQueries, allKeys, allChannels, allDepths] = [...steps].map(([short, step]) => paddedAxis(short, step));
  /** `value` at these points of `axes`, or `otherwise` past the end of one. */
  const padded = (value: Expr, axes: readonly Axis[], points: readonly Expr[], otherwise: Expr): Expr => {
    const isInside = allOf(points.map((point, i) => point.lt(axes[i].extent)));
    return simplify(ifThenElse(isInside, substitute(value, bind(axes, points)), otherwise));
  };
  const operand = (factor: Factor, allOwn: Axis, deep: Axis, allDeep: Axis): Operand => {
    const value = padded(factor.value, [factor.axis], [allOwn], constant(0, dtype));
    return operandOf(batch, deep, { ...factor, value, axis: allOwn }, allDeep, factor.runsDeep, factor.axis);
  };
  const q = operand(found.factors[0], allQueries, depth, allDepths);
  const k = operand(found.factors[1], allKeys, depth, allDepths);
  const v = operand(found.factors[2], allChannels, key, allKeys);
  const read = (from: Operand, axes: readonly Axis[], points: readonly Expr[]): Expr =>
    simplify(substitute(from.read, bind(axes, points))).cast('float32');

  // A thread is a strip of queries, which is a warp's, and its lane down and across.
  const strip = new Axis('strip', dimension(allQueries.extent.floorDiv(queries)));
  const [down, across, step] = [
    axis('down', DOWN),
    axis('across', ACROSS),
    new Axis('step', dimension(allKeys.extent.floorDiv(keys))),
  ];
  const rows = [axis('repeat', queries / TENSOR_CORE_TILE), axis('i', 2)];
  const ownQuery = strip.mul(queries).add(rows[0].mul(2).add(rows[1]).mul(DOWN)).add(down);
  const placeOf = (row: Expr): Expr[] => [batch, row.floorDiv(queries), row.floorMod(DOWN)];
  const rowsOf = (row: Expr): Expr[] => [row.floorMod(queries).floorDiv(2 * DOWN), row.floorDiv(DOWN).floorMod(2)];
  const [line, own] = [
    [batch, strip, down, step, ...rows],
    [batch, strip, down, across, step, ...rows],
  ];

  const block = strip.floorDiv(warps);
  const firstKey = (skipping ? step.add(skipping.firstOf(block)).floorMod(step.extent) : step).mul(keys);
  const columns = ownColumns(keys);
  const ownKey = firstKey.add(columnAt(across, columns));
  const terms = read(q, [allQueries], [ownQuery]).mul(read(k, [allKeys], [ownKey]));
  // The rows past the last query are never stored, so only a formula that loads needs their test, or a branch.
  const score =
    found.score.touchesMemory || canFault(found.score)
      ? padded(found.score, [query, key], [ownQuery, ownKey], LOWEST)
      : simplify(
          select(ownKey.lt(key.extent), substitute(found.score, bind([query, key], [ownQuery, ownKey])), LOWEST),
        );
  const scores = new Compute(
    {
      axes: [...own, ...columns],
      values: [score],
      reduction: { ...found.product, axes: [allDepths], sources: [terms] },
    },
    { name: 'scores' },
  );
  const alongRow = (name: string, reducer: Reducer, source: Compute): Compute =>
    reductionStage(name, line, reduction(reducer, [across, ...columns], [at(source, ...own, ...columns)]));
  const peaks = alongRow('peaks', MAXIMUM, scores);
  // A tile whose keys are all masked has no weight, and must not make NaNs of its own.
  const peak = at(peaks, ...line);
  const power = exp(at(scores, ...own, ...columns).sub(select(peak.eq(LOWEST), ZERO, peak)));
  const powers = new Compute({ axes: [...own, ...columns], values: [power] }, { name: 'powers' });
  const totals = alongRow('totals', SUM, powers);

  const columnsOf = (column: Expr): Expr[] => [
    column.floorDiv(TENSOR_CORE_TILE),
    column.floorDiv(2 * ACROSS).floorMod(2),
    column.floorMod(2),
  ];
  const within = axis('key', keys);
  const weight = at(
    powers,
    ...placeOf(allQueries),
    laneOfColumn(within),
    step,
    ...rowsOf(allQueries),
    ...columnsOf(within),
  );
  const weights = new Compute(
    { axes: [batch, step, allQueries, within], values: [weight.cast(dtype)] },
    { name: 'weights' },
  );
  const channels = ownColumns(pointsIn([allChannels]));
  const value = read(v, [allKeys, allChannels], [firstKey.add(within), columnAt(across, channels)]);
  const weighted = at(weights, batch, step, ownQuery, within).cast('float32').mul(value);
  const sums = reductionStage('sums', [...own, ...channels], reduction(SUM, [within], [weighted]));

  // All of a lane's channels are one tuple, so that a row is rescaled with one exponential and not with one for each.
  const count = pointsIn(channels);
  const ownSums = Array.from({ length: count }, (_, c) =>
    at(sums, ...own, ...[c >> 2, (c >> 1) & 1, c & 1].map((index) => int(index))),
  );
  const merging = {
    ...reduction(runningSoftmax(count + 1, exp), [step], [peak, at(totals, ...line), ...ownSums]),
    where: skipping ? step.lt(skipping.countOf(block)) : bool(true),
  };
  const [, total, ...parts] = merging.results;
  const merged = new Compute(
    {
      axes: [batch, strip, down, across, ...rows],
      values: isPartial ? merging.results : parts.map((part) => meanOf(total, part, key)),
      reduction: merging,
    },
    { name: 'means' },
  );

  /** The results at one point, from the lane that has them. */
  const resultsAt = (row: Axis, column: Axis): Expr[] => {
    const place = [...placeOf(row), laneOfColumn(column), ...rowsOf(row)].map(simplify);
    const position = column
      .floorDiv(2 * ACROSS)
      .mul(2)
      .add(column.floorMod(2));
    const all = merged.outputs.map((output) => output.at(...place));
    const own = selectCase(position, all.slice(-count));
    return [...all.slice(0, -count), own];
  };
  // On an axis that ends within one round of the lanes, the remainders that name a lane would be simplified away.
  const isShort = proves(query.extent.le(queries)) || proves(channel.extent.le(2 * ACROSS));
  const whole = isShort
    ? new Compute(
        { axes: [batch, allQueries, allChannels], values: resultsAt(allQueries, allChannels) },
        { name: 'tile' },
      )
    : undefined;
  const results = whole?.outputs.map((output) => output.at(batch, query, channel)) ?? resultsAt(query, channel);
  const values = isPartial ? results : found.values.map((each) => substitute(each, bind([found.result], results)));
  const root = new Compute({ axes: [batch, query, channel], values }, found.labels);
  return { operands: [q, k, v], perTile: { scores, peaks, powers, totals, weights, sums }, merged, whole, root };
}
