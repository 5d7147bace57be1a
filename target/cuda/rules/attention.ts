import { bool, constant, ifThenElse, int, select, unary } from '../../../ir/construct.ts';
import { Axis, type Expr, Value } from '../../../ir/expr.ts';
import { joinReducers, makeReducer, type Reducer } from '../../../ir/reducer.ts';
import { areFixed, dimension, pointsIn } from '../../../ir/shape.ts';
import { simplify } from '../../../ir/simplify.ts';
import { bind, substitute, uses } from '../../../ir/traverse.ts';
import { type Rule, scheduleFor, stageOf } from '../../../schedule/rule.ts';
import type { Stage } from '../../../schedule/stage.ts';
import { Compute, type Reduction } from '../../../te/definition.ts';
import { LIMITS } from '../launch.ts';
import { stageOperand } from './block-tiles.ts';
import { factorOf, operandOf, paddedDepth } from './implicit-product.ts';
import { matchAttention } from './match-attention.ts';
import { flatAxis, flattening, withStages } from './rewrite.ts';
import { splitInto } from './spread.ts';

const [ZERO, ONE, LOWEST] = [0, 1, -Infinity].map((value) => constant(value, 'float32'));
const SUM = makeReducer([ZERO], ([a], [b]) => [a.add(b)]);
const MAXIMUM = makeReducer([LOWEST], ([a], [b]) => [a.max(b)]);

/** Merges two runs of keys, each given as its greatest score, and its sums of weights and of weighted values under that. */
const RUNNING_SOFTMAX = makeReducer([LOWEST, ZERO, ZERO], (a, b) => {
  const peak = a[0].max(b[0]);
  const [x, y] = [a, b].map(([own]) => select(own.eq(peak), ONE, unary('exp', own.sub(peak))));
  return [peak, a[1].mul(x).add(b[1].mul(y)), a[2].mul(x).add(b[2].mul(y))];
});

function reduction(reducer: Reducer, axis: Axis, sources: readonly Expr[]): Reduction {
  return {
    reducer,
    axes: [axis],
    sources,
    where: bool(true),
    results: sources.map(() => new Value('reduced', 'float32')),
  };
}

function reductionStage(name: string, axes: readonly Axis[], reduced: Reduction): Compute {
  return new Compute({ axes, values: reduced.results, reduction: reduced }, { name });
}

const THREADS = [16, 8];
const MAX_HEAD = 128;
const MIN_QUERIES = 8;
/** Queries and keys in a block, in order of preference. */
const TILES = [
  [64, 32],
  [32, 32],
  [32, 16],
  [16, 16],
];

/** Gives each thread a run of `rows` and a run of `columns`. Gives the loops within those runs. */
function shareTile(stage: Stage, rows: Axis, columns: Axis, [height, width]: readonly number[]): [Axis, Axis] {
  const [down, row] = stage.split(rows, { factor: height / THREADS[1] });
  const [across, column] = stage.split(columns, { factor: width / THREADS[0] });
  stage.reorder(down, across, row, column).bind(down, 'threadIdx.y').bind(across, 'threadIdx.x');
  return [row, column];
}

/**
 * Attention in one kernel. A block keeps a tile of queries, and takes a tile of keys at a time: their scores, their
 * weights under the tile's own maximum, and their share of the result, which a running maximum merges with the rest.
 */
export const attentionRule: Rule = {
  name: 'attention',
  apply(given, knob) {
    const found = matchAttention(given);
    if (!found) return undefined;
    const { original, key } = found;
    const { axes } = original.definition;
    const rowAxes = axes.slice(0, given.rows);
    const isBatch = (axis: Axis): boolean => uses(found.keyFactor, axis) || uses(found.value, axis);
    const groups = [
      rowAxes.filter(isBatch),
      rowAxes.filter((axis) => !isBatch(axis)),
      axes.slice(given.rows),
      found.depth,
    ];
    const [batch, query, channel, depth] = ['batch', 'query', 'channel', 'd'].map((name, i) =>
      flatAxis(name, groups[i]),
    );
    const heads = [channel, depth].map((axis) => (areFixed([axis]) ? pointsIn([axis]) : Infinity));
    if (heads.some((size) => size === 0 || size > MAX_HEAD) || pointsIn([query]) < MIN_QUERIES) return undefined;

    const width = Math.ceil(heads[0] / THREADS[0]) * THREADS[0];
    const fits = ([queries, keys]: readonly number[]): boolean =>
      4 * (heads[1] * (queries + keys + 8) + keys * (width + 4) + 2 * queries * (keys + 4) + queries) + 256 <=
      LIMITS.sharedBytes;
    const fitting = [...TILES.keys()].filter((i) => fits(TILES[i]));
    const usual = fitting.find((i) => TILES[i][0] < 2 * pointsIn([query])) ?? fitting[fitting.length - 1];
    const [queries, keys] = TILES[knob('tiling', usual, fitting)];

    const flatten = flattening([batch, query, channel, depth], groups);
    const padded = paddedDepth(key, keys);
    const tile = new Axis('tile', dimension(padded.extent.floorDiv(keys)));
    const withKey = (expr: Expr, index: Expr): Expr => simplify(substitute(expr, bind([key], [index])));
    const keyOr = (expr: Expr, otherwise: Expr): Expr =>
      simplify(ifThenElse(padded.lt(key.extent), withKey(expr, padded), otherwise));
    const q = operandOf(batch, depth, factorOf(found.query, query, [groups[1], found.depth], flatten), depth, false);
    const keyFactor = factorOf(found.keyFactor, padded, [[key], found.depth], (expr) => keyOr(flatten(expr), ZERO));
    const k = operandOf(batch, depth, keyFactor, depth, false);
    const v = operandOf(batch, key, factorOf(found.value, channel, [groups[2], [key]], flatten), padded, false);

    const scores = new Compute(
      {
        axes: [batch, query, padded],
        values: [keyOr(flatten(found.score), LOWEST)],
        reduction: { ...found.product, axes: [depth], sources: [q.read.mul(k.read)] },
      },
      { name: 'scores' },
    );
    const within = new Axis('key', int(keys));
    const inTile = tile.mul(keys).add(within);
    const peaks = reductionStage(
      'peaks',
      [batch, query, tile],
      reduction(MAXIMUM, within, [scores.outputs[0].at(batch, query, inTile)]),
    );
    // A tile whose keys are all masked has no weight, and must not make NaNs of its own.
    const peak = peaks.outputs[0].at(batch, query, padded.floorDiv(keys));
    const weight = unary('exp', scores.outputs[0].at(batch, query, padded).sub(select(peak.eq(LOWEST), ZERO, peak)));
    const weights = new Compute({ axes: [batch, query, padded], values: [weight] }, { name: 'weights' });
    const p = weights.outputs[0].at(batch, query, inTile);
    const terms = [p, p.mul(v.compute.outputs[0].at(batch, inTile, channel))];
    const sums = reductionStage(
      'sums',
      [batch, tile, query, channel],
      reduction(joinReducers([SUM, SUM]), within, terms),
    );
    const parts = [
      peaks.outputs[0].at(batch, query, tile),
      ...sums.outputs.map((sum) => sum.at(batch, tile, query, channel)),
    ];
    const merged = reduction(RUNNING_SOFTMAX, tile, parts);
    const mean = simplify(select(key.extent.gt(0), merged.results[2].div(merged.results[1]), ZERO));
    const values = found.values.map((value) => substitute(simplify(flatten(value)), bind([found.result], [mean])));
    const root = new Compute({ axes: [batch, query, channel], values, reduction: merged }, original.labels);
    const stages = [q.compute, k.compute, v.compute, scores, peaks, weights, sums, root];
    const kernel = withStages(given, stages, 1, [
      { original, root, originalIndices: (flat) => axes.map(flattening(flat, groups)) },
    ]);

    const schedule = scheduleFor(kernel);
    const result = stageOf(schedule, root);
    const [block, inBlock] = result.split(query, { factor: queries });
    const [row, column] = shareTile(result, inBlock, channel, [queries, width]);
    result.reorder(tile, row, column).unroll(row).vectorize(column).bind(batch, 'blockIdx.y').bind(block, 'blockIdx.x');
    stageOperand(schedule, q, result, block, THREADS);
    for (const operand of [k, v]) stageOperand(schedule, operand, result, tile, THREADS);

    const inShared = (compute: Compute): Stage => stageOf(schedule, compute).computeAt(result, tile).setScope('shared');
    const scoring = inShared(scores).storageAlign(query, 8, 4);
    const run = shareTile(scoring, query, padded, [queries, keys]);
    scoring
      .reorder(depth, ...run)
      .unroll(run[0])
      .unroll(run[1])
      .unroll(splitInto(scoring, depth, [heads[1] % 8 === 0 ? 8 : 1])[1]);
    for (const stage of [inShared(peaks).reorder(tile, query), inShared(weights).storageAlign(query, 8, 4)]) {
      for (const axis of shareTile(stage, query, stage.reduceAxes[0] ?? padded, [queries, keys])) stage.unroll(axis);
    }
    const summing = stageOf(schedule, sums).computeAt(result, tile);
    summing.reorder(within, query, channel).unroll(within).unroll(query).unroll(channel);
    return { kernel, schedule };
  },
};
