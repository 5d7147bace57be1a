import { broadcastIndices } from '../../../../ir/broadcast.ts';
import { int, select } from '../../../../ir/construct.ts';
import type { DType } from '../../../../ir/dtype.ts';
import type { Expr } from '../../../../ir/expr.ts';
import { requirement } from '../../../../ir/requirement.ts';
import type { Shape } from '../../../../ir/shape.ts';
import { TopiError } from '../../../../support/errors.ts';
import { scalar } from '../../../../te/functions.ts';
import { soleElement } from '../../../../te/size-of.ts';
import type { Tensor } from '../../../../te/tensor.ts';
import * as topi from '../../../../topi/index.ts';
import { type AttentionSteps, attend } from '../../../../topi/parts/attention-steps.ts';
import { broadcastsTo, checkRank, hasShape, perAxis } from '../../../../topi/parts/checks.ts';
import { stage } from '../../../../topi/parts/stage.ts';
import { roundingOnce } from '../../../../topi/parts/unrounded.ts';
import type { Converters, OnnxNode } from '../../node.ts';
import { anglesAt, headsFirst, joinHeads, rotated, splitHeads } from '../heads.ts';
import { castTo } from '../operands.ts';
import { groupQueryAttention } from './group-query-attention.ts';
import { scaledProduct } from './quantized-products.ts';

/**
 * What a mask adds to scores of shape (batch, heads, queries, keys). A vector has the end of each sequence, and then
 * may have the start of each. Any other mask has a flag for each key, or for each query and key.
 */
function maskScores(mask: Tensor, [batch, , queries, keys]: Shape, hidden: number, dtype: DType): Tensor {
  checkRank('its mask', mask, 1, 3);
  const added = (isSeen: Expr): Expr => select(isSeen, scalar(0, dtype), hidden);
  if (mask.rank > 1) {
    const covered = mask.rank === 2 ? [batch, keys] : [batch, queries, keys];
    const flag = ([b, , i, j]: Expr[]): Expr =>
      mask.at(...broadcastIndices(mask.rank === 2 ? [b, j] : [b, i, j], mask.shape, covered));
    const shape = [batch, 1, mask.rank === 2 ? 1 : queries, keys];
    return stage(shape, (at) => added(flag(at).gt(0)), { requirements: broadcastsTo(mask.shape, covered) });
  }
  const [length] = mask.shape;
  const message = ['needs a mask with an end for each of ', batch, ' sequences, or an end and a start, not ', length];
  const requirements = requirement(length.eq(batch).or(length.eq(batch.mul(2))), message);
  const isSeen = ([b, , , j]: Expr[]): Expr => {
    const [position, start] = [j.cast(mask.dtype), mask.at(length.sub(batch).add(b))];
    return position.lt(mask.at(b)).and(position.ge(start).or(length.eq(batch)));
  };
  return stage([batch, 1, 1, keys], (at) => added(isSeen(at)), { requirements });
}

interface Operands {
  /** Queries, keys and values, as (batch, heads, positions, depth). */
  readonly heads: readonly Tensor[];
  /** The earlier keys and values. */
  readonly past: readonly (Tensor | undefined)[];
  readonly mask?: Tensor;
  readonly bias?: Tensor;
}

/** What the operators here share: the attention itself, and all its keys and values. */
function attended(node: OnnxNode, { heads: [q, ...fresh], past, mask, bias }: Operands): [AttentionSteps, ...Tensor[]] {
  const [k, v] = fresh.map((x, i) => (past[i] ? topi.concatenate([past[i], x], { axis: 2 }) : x));
  const [hidden, dtype] = [
    node.float('mask_filter_value', -10000),
    q.dtype === 'float64' ? q.dtype : 'float32',
  ] as const;
  const padding = mask && maskScores(mask, q.shape.with(3, k.shape[2]), hidden, dtype);
  // One query alone sees every key, also those of another sequence.
  const lead = select(q.shape[2].eq(1), k.shape[2], past[0]?.shape[2] ?? int(0));
  const steps = attend(
    { q, k, v, mask: padding && bias ? topi.add(padding, castTo(bias, dtype)) : (padding ?? bias) },
    {
      scale: node.float('scale', 0) || undefined,
      causal: node.flag('unidirectional'),
      offset: lead,
      seesSomeKey: true,
    },
  );
  return [steps, k, v];
}

/** The tensors that lie along `axis`, without that axis. */
const unstacked = (x: Tensor, axis: number, count: number): Tensor[] =>
  topi.split(x, { axis, sections: count }).map((part) => topi.squeeze(part, { axis }));

/** The queries, keys and values of `MultiHeadAttention`, which may come packed, or already one head after another. */
function givenHeads(node: OnnxNode): Tensor[] {
  const [query, key, heads] = [node.input(0), node.optionalInput(1), node.count('num_heads')];
  const bias = node.optionalInput(3);
  const sideBySide = (x: Tensor): Tensor =>
    topi.reshape(x, { shape: [x.shape[0], x.shape[1], x.shape[2].mul(x.shape[3])] });
  const unpacked = (role: string, x: Tensor, count: number): Tensor[] => {
    checkRank(role, x, 5);
    return unstacked(x, 3, count).map(sideBySide);
  };
  const parts = !key
    ? unpacked('a query without a key', query, 3)
    : [query, ...(node.hasInput(2) ? [key, node.input(2)] : unpacked('a key without a value', key, 2))];
  for (const part of parts) checkRank('its query, key and value', part, 3, 4);
  const widths = parts.map(({ rank, shape }) => (rank === 3 ? shape[2] : shape[1].mul(shape[3])));
  const starts = [int(0), widths[0], widths[0].add(widths[1])];
  const requirements = hasShape('its bias', bias, [starts[2].add(widths[2])]);
  // Keys and values that come one head after another are those of an earlier run, and have their bias.
  return parts.map((x, i) => {
    if (x.rank === 4) return x;
    const shift = bias && stage([widths[i]], ([c]) => bias.at(starts[i].add(c)), { requirements });
    return headsFirst(shift ? topi.add(x, shift) : x, heads);
  });
}

function multiHeadAttention(node: OnnxNode): Tensor[] {
  const [mask, bias, ...past] = [4, 5, 6, 7].map((position) => node.optionalInput(position));
  if (!past[0] !== !past[1]) throw new TopiError('model', 'needs past_key and past_value together');
  const [steps, k, v] = attended(node, { heads: givenHeads(node), past, mask, bias });
  return [joinHeads(steps.output), k, v, castTo(steps.biased, k.dtype)];
}

/** Attention on the queries, keys and values that lie side by side in `projected`. The past has keys, then values. */
function selfAttention(node: OnnxNode, projected: Tensor, mask?: Tensor, past?: Tensor, bias?: Tensor): Tensor[] {
  for (const name of ['do_rotary', 'past_present_share_buffer']) {
    if (node.flag(name)) throw new TopiError('unsupported', `cannot have ${name}; export it with GroupQueryAttention`);
  }
  node.ignore('rotary_embedding_dim');
  const widths = node.ints('qkv_hidden_sizes', []);
  const sections = widths.length > 0 ? [widths[0], widths[0] + perAxis('qkv_hidden_sizes', widths, 3)[1]] : 3;
  const heads = topi.split(projected, { axis: -1, sections }).map((x) => headsFirst(x, node.count('num_heads')));
  const [steps, ...cache] = attended(node, { heads, past: past ? unstacked(past, 0, 2) : [], mask, bias });
  const present = (): Tensor => topi.concatenate(cache.map((x) => topi.expandDims(x, { axis: 0 })));
  return [joinHeads(steps.output), ...(node.isUsed(1) ? [present()] : [])];
}

function attention(node: OnnxNode): Tensor[] {
  const [shift, mask, past, bias] = [2, 3, 4, 5].map((position) => node.optionalInput(position));
  const sums = topi.matmul(node.input(0), node.input(1));
  return selfAttention(node, shift ? roundingOnce(sums, [shift], topi.add) : sums, mask, past, bias);
}

function quantizedAttention(node: OnnxNode): Tensor[] {
  const [mask, aZero, bZero, past] = [5, 6, 7, 8].map((position) => node.optionalInput(position));
  const [a, b, bias, aScale, bScale] = [0, 1, 2, 3, 4].map((position) => node.input(position));
  return selfAttention(node, scaledProduct({ a, b, aScale, bScale, aZero, bZero, bias }), mask, past);
}

/** Unlike ONNX's own, it may be given just the first position, and finds the size of a head from its tables. */
function rotaryEmbedding(node: OnnxNode): Tensor {
  const [x, given, cos, sin] = [0, 1, 2, 3].map((position) => node.input(position));
  checkRank('its input', x, 3, 4);
  checkRank('its cos_cache', cos, 2);
  if (node.float('scale', 1) !== 1 || node.flag('is_packed_batching'))
    throw new TopiError('unsupported', 'cannot have a scale other than 1, or is_packed_batching');
  const [heads, width] = [node.int('num_heads', 0), node.int('rotary_embedding_dim', 0)];
  const tokens = x.shape[x.rank - 2];
  const first = given.rank < 2 ? soleElement(given, 'a list of positions') : undefined;
  const positions = first ? stage([1, tokens], ([, i]) => first.add(i.cast(first.dtype))) : given;
  const angles = anglesAt(node, [cos, sin], positions);
  const rotation = { angles, interleaved: node.flag('interleaved'), width };
  if (x.rank === 4) return rotated(x, 1, rotation);
  const depth = cos.shape[1].mul(2);
  const split = width
    ? splitHeads(x, heads)
    : topi.reshape(x, { shape: [x.shape[0], tokens, x.shape[2].floorDiv(depth), depth] });
  return topi.reshape(rotated(split, 2, rotation), { shape: x.shape });
}

export const ATTENTION: Converters = {
  Attention: attention,
  GroupQueryAttention: groupQueryAttention,
  MultiHeadAttention: multiHeadAttention,
  QAttention: quantizedAttention,
  RotaryEmbedding: rotaryEmbedding,
};
