import { allOf, fault, ifThenElse, int, select } from '../../../../ir/construct.ts';
import type { Expr } from '../../../../ir/expr.ts';
import { requirement } from '../../../../ir/requirement.ts';
import { dimension, sameDim, symbolsIn } from '../../../../ir/shape.ts';
import { quote, TopiError } from '../../../../support/errors.ts';
import { declareAppending } from '../../../../te/appending.ts';
import { TRUSTED } from '../../../../te/compute.ts';
import { stepName } from '../../../../te/size-of.ts';
import type { Tensor } from '../../../../te/tensor.ts';
import * as topi from '../../../../topi/index.ts';
import { type AttentionSteps, attend } from '../../../../topi/parts/attention-steps.ts';
import { checkRank, equalExtents, hasShape } from '../../../../topi/parts/checks.ts';
import { mapElements, stage } from '../../../../topi/parts/stage.ts';
import type { OnnxNode } from '../../node.ts';
import { anglesAt, headsFirst, joinHeads, rotated } from '../heads.ts';
import { castTo, requiring } from '../operands.ts';

// The past is a buffer, of which each sequence of the batch has filled its own share. The new keys go after that share,
// and the buffer grows only if `total_sequence_length` is more than it holds.

/** Where the sequences of a batch stand in their cache. */
interface Progress {
  /** The length of the cache after this step. */
  readonly capacity: Expr;
  /** For each sequence, the position of its first new token, and the last position that is not padding. */
  readonly starts: Tensor;
  readonly lasts: Tensor;
}

const nodeName = (): string => `node ${quote(stepName(undefined, 'attention'))}`;

function progressOf(node: OnnxNode, [batch, , tokens]: readonly Expr[], held: Expr): Progress {
  const [given, total] = [node.input(5), node.dim(6)];
  const lasts = node.shared('lasts', [given, batch], () => topi.reshape(castTo(given, 'int32'), { shape: [batch] }));
  const capacity = dimension(total.max(held));
  const requirements = requirement(tokens.le(total), ['has ', tokens, ' tokens, and a total length of only ', total]);
  const message = `${nodeName()} has an entry of seqlens_k that does not fit its past and its new tokens`;
  const startOf = ([b]: Expr[]): Expr => {
    const last = lasts.at(b);
    // Only the first step, which has all the tokens, may have padding after a sequence.
    const start = select(tokens.eq(total), 0, last.add(1).sub(tokens));
    const fits = allOf([last.ge(0), last.lt(capacity), start.ge(0), start.le(held)]);
    return ifThenElse(fits, start, fault(message, 'int32', last));
  };
  const starts = node.shared('starts', [lasts, tokens, total, held], () => stage([batch], startOf, { requirements }));
  return { capacity, starts, lasts };
}

/** The queries, keys and values of this step, as (batch, heads, tokens, depth). */
function projections(node: OnnxNode): Tensor[] {
  const [heads, shared] = [node.count('num_heads'), node.count('kv_num_heads')];
  if (node.hasInput(1)) return [heads, shared, shared].map((count, i) => headsFirst(node.input(i), count));
  return topi.split(headsFirst(node.input(0), heads + 2 * shared), { axis: 1, sections: [heads, heads + shared] });
}

function rotation(node: OnnxNode, [batch, , tokens]: readonly Expr[], { starts }: Progress): (x: Tensor) => Tensor {
  const interleaved = node.int('rotary_interleaved', 0) === 1;
  const [cos, sin, given] = [7, 8, 9].map((position) => node.optionalInput(position));
  if (node.int('do_rotary', 0) !== 1) return (x) => x;
  if (!cos || !sin) throw new TopiError('model', 'needs cos_cache and sin_cache for do_rotary');
  const counted = (): Tensor => stage([batch, tokens], ([b, i]) => starts.at(b).add(i));
  const angles = anglesAt(node, [cos, sin], given ?? node.shared('positions', [starts], counted));
  return (x) => rotated(x, 1, { angles, interleaved });
}

/** The cache with `fresh` written where each sequence continues, and zeros after that. */
function updated(node: OnnxNode, past: Tensor | undefined, fresh: Tensor, { capacity, starts }: Progress): Tensor {
  if (past) checkRank('its past', past, 4);
  if (past && past.dtype !== fresh.dtype)
    throw new TopiError('type', `needs a past of ${fresh.dtype}, not ${past.dtype}`);
  const [held, tokens] = [past?.shape[2] ?? int(0), fresh.shape[2]];
  const requirements = hasShape('its past', past, fresh.shape.with(2, held));
  const element = ([b, h, j, d]: Expr[]): Expr => {
    const token = j.sub(starts.at(b));
    const later = ifThenElse(token.lt(tokens), fresh.at(b, h, token, d), 0);
    return past ? ifThenElse(token.lt(0), past.at(b, h, j, d), later) : later;
  };
  const present = stage(fresh.shape.with(2, capacity), element, { ...TRUSTED, requirements });
  if (!past || held.kind === 'const' || symbolsIn([capacity]).some(({ isLate }) => isLate)) return present;

  const problem = 'can only append to a cache that is state, so each sequence must fill all of it';
  const advice = 'for a padded batch or a buffer with room to spare, pass the cache in and out';
  const checked = ([b]: Expr[]): Expr =>
    ifThenElse(starts.at(b).eq(held), true, fault(`${nodeName()} ${problem}; ${advice}`, 'bool', b));
  const isFull = node.shared('is full', [starts], () => stage(starts.shape, checked));
  const appended = (at: Expr[]): Expr => select(isFull.at(at[0]), fresh.at(...at), 0);
  const fills = requirement(capacity.eq(held.add(tokens)), [`${problem}; ${advice}`]);
  declareAppending(present, past, 2, stage(fresh.shape, appended, { requirements: [...requirements, ...fills] }));
  return present;
}

/** Which keys a query sees: those of its sequence up to itself, or the last `local_window_size` of those. */
function visibility(node: OnnxNode, { starts, lasts }: Progress): (b: Expr, i: Expr, j: Expr) => Expr {
  const [isCausal, window] = [node.flag('causal', true), Math.min(node.int('local_window_size', -1), 2 ** 30)];
  if (window === 0 || (window > 0 && !isCausal))
    throw new TopiError('unsupported', 'needs a local_window_size of -1, or with causal attention of 1 or more');
  return (b, i, j) => {
    const end = (isCausal ? starts.at(b).add(i).min(lasts.at(b)) : lasts.at(b)).add(1);
    return window < 0 ? j.lt(end) : j.lt(end).and(j.ge(end.sub(window)));
  };
}

/** The bias over all of the cache. It need only cover the total length. */
function biasOver(node: OnnxNode, keys: Expr): Tensor | undefined {
  const bias = node.optionalInput(10);
  if (!bias) return undefined;
  checkRank('its attention_bias', bias, 4);
  const [covered, total] = [bias.shape[3], node.dim(6)];
  if (sameDim(covered, keys)) return bias;
  const requirements = requirement(covered.ge(total), ['has a bias for ', covered, ' keys, and needs one for ', total]);
  return stage(bias.shape.with(3, keys), (at) => ifThenElse(at[3].lt(covered), bias.at(...at), 0), { requirements });
}

/** A softmax in which each head has one more score, which takes its share and weighs no value. */
function softmaxWithSinks(node: OnnxNode, heads: Expr): ((scores: Tensor) => Tensor) | undefined {
  const [sinks, isSmooth] = [node.optionalInput(11), node.int('smooth_softmax', 0) === 1];
  if (!sinks && !isSmooth) return undefined;
  return (scores) => {
    const sink = sinks ? castTo(topi.reshape(sinks, { shape: [heads, 1, 1] }), scores.dtype) : 0;
    const overKeys = { axis: -1, keepdims: true };
    const peak = topi.maximum(topi.max(scores, overKeys), sink);
    const weights = topi.exp(topi.subtract(scores, peak));
    return topi.divide(weights, topi.add(topi.sum(weights, overKeys), topi.exp(topi.subtract(sink, peak))));
  };
}

/** The scores or the weights that `qk_output` asks for. Keys that a query does not see have 0 in both. */
function shownScores(node: OnnxNode, { biased, weights, output }: AttentionSteps): Tensor | undefined {
  const mode = node.int('qk_output', 0);
  if (mode !== 1 && mode !== 2) return undefined;
  const shown = mode === 2 ? weights : mapElements([biased], (x) => select(x.eq(-Infinity), 0, x));
  return stage(shown.shape.with(3, node.dim(6)), (at) => shown.at(...at).cast(output.dtype));
}

export function groupQueryAttention(node: OnnxNode): (Tensor | undefined)[] {
  const [query, key, value] = projections(node);
  const [pastKeys, pastValues] = [node.optionalInput(3), node.optionalInput(4)];
  if (!pastKeys !== !pastValues) throw new TopiError('model', 'needs past_key and past_value together');
  if (pastKeys) checkRank('its past', pastKeys, 4);
  const held = pastKeys?.shape[2] ?? int(0);
  const progress = progressOf(node, query.shape, held);
  const rotate = rotation(node, query.shape, progress);
  const fitted = (x: Tensor, past?: Tensor): Tensor => {
    const requirements = [
      ...equalExtents(x.shape[0], query.shape[0], 'needs one batch size'),
      ...equalExtents(x.shape[2], query.shape[2], 'needs a new key and a new value for each query'),
      ...equalExtents(past?.shape[2] ?? held, held, 'needs as many past values as keys'),
    ];
    return requiring(x, requirements);
  };
  const k = updated(node, pastKeys, rotate(fitted(key)), progress);
  const v = updated(node, pastValues, fitted(value, pastValues), progress);
  const steps = attend(
    { q: rotate(query), k, v, mask: biasOver(node, progress.capacity) },
    {
      scale: node.float('scale', 0) || undefined,
      softcap: Math.max(0, node.float('softcap', 0)),
      causal: false,
      offset: 0,
      sees: visibility(node, progress),
      seesSomeKey: true,
      normalize: softmaxWithSinks(node, query.shape[1]),
    },
  );
  return [joinHeads(steps.output), k, v, shownScores(node, steps)];
}
