import { ifThenElse } from '../../../ir/construct.ts';
import type { Expr } from '../../../ir/expr.ts';
import { requirement } from '../../../ir/requirement.ts';
import { sameDim } from '../../../ir/shape.ts';
import { TopiError } from '../../../support/errors.ts';
import type { Tensor } from '../../../te/tensor.ts';
import * as topi from '../../../topi/index.ts';
import { attend } from '../../../topi/parts/attention-steps.ts';
import { checkRank, equalExtents } from '../../../topi/parts/checks.ts';
import { isOne } from '../../../topi/parts/extent.ts';
import { stage } from '../../../topi/parts/stage.ts';
import { type Converters, type OnnxNode, tensorsOnly } from '../node.ts';
import { anglesAt, headsFirst, joinHeads, rotated, splitHeads } from './heads.ts';
import { castTo, requiring } from './operands.ts';

/** An input as (batch, heads, positions, depth). At rank 3, `attribute` says how many heads it has. */
function byHead(node: OnnxNode, position: number, attribute: string): Tensor {
  const x = node.input(position);
  checkRank(`its input ${position + 1}`, x, 3, 4);
  if (x.rank === 3) return headsFirst(x, node.int(attribute));
  node.ignore(attribute);
  return x;
}

/** A mask may stop before the last key, and then hides the rest. Before opset 24 an extent of 1 broadcasts instead. */
function fullMask(mask: Tensor, keys: Expr, opset: number): Tensor {
  const covered = mask.shape.at(-1);
  if (!covered || sameDim(covered, keys) || (opset < 24 && (isOne(covered) || covered.kind !== 'const'))) return mask;
  const hidden = mask.dtype === 'bool' ? false : -Infinity;
  const requirements = requirement(covered.le(keys), ['has a mask for ', covered, ' keys, but only ', keys]);
  const body = (at: Expr[]): Expr => ifThenElse(at[mask.rank - 1].lt(covered), mask.at(...at), hidden);
  return stage(mask.shape.with(-1, keys), body, { requirements });
}

const preciseSoftmax = (scores: Tensor): Tensor => castTo(topi.softmax(castTo(scores, 'float64')), scores.dtype);

function attention(node: OnnxNode): (Tensor | undefined)[] {
  const q = byHead(node, 0, 'q_num_heads');
  const [pastKeys, pastValues] = [node.optionalInput(4), node.optionalInput(5)];
  const lengths = node.opset >= 24 ? node.optionalInput(6) : undefined;
  if (!pastKeys !== !pastValues || (pastKeys && lengths)) {
    throw new TopiError('model', 'needs past_key and past_value together, and then no nonpad_kv_seqlen');
  }
  const [k, v] = [pastKeys, pastValues].map((past, i) => {
    const fresh = byHead(node, 1 + i, 'kv_num_heads');
    return past ? topi.concatenate([past, fresh], { axis: 2 }) : fresh;
  });
  const mask = node.optionalInput(3);
  const [leftWindow, rightWindow] = ['left_window_size', 'right_window_size']
    .map((name) => (node.opset >= 25 ? node.int(name, -1) : -1))
    .map((size) => (size < 0 || size >= 2 ** 31 ? undefined : size));
  const steps = attend(
    { q, k, v, mask: mask && fullMask(mask, k.shape[2], node.opset), lengths },
    {
      scale: node.has('scale') ? node.float('scale') : undefined,
      softcap: Math.max(0, node.float('softcap', 0)),
      causal: node.flag('is_causal'),
      offset: pastKeys?.shape[2] ?? 0,
      leftWindow,
      rightWindow,
      normalize: node.dtype('softmax_precision', 'float32') === 'float64' ? preciseSoftmax : undefined,
    },
  );
  const shown = [steps.scores, steps.capped, steps.biased, steps.weights][node.int('qk_matmul_output_mode', 0)];
  if (!shown) throw new TopiError('model', 'needs a qk_matmul_output_mode from 0 to 3');
  return [node.input(0).rank === 3 ? joinHeads(steps.output) : steps.output, k, v, castTo(shown, q.dtype)];
}

/** `x` after the subgraph `name`, if the node has it. */
function modified(node: OnnxNode, name: string, x: Tensor): Tensor {
  if (!node.has(name)) return x;
  const [y] = tensorsOnly(node.subgraph(name).inline([x], [0]));
  if (y.dtype !== x.dtype || y.rank !== x.rank) throw new TopiError('type', `has a ${name} that makes ${y} of ${x}`);
  const differs = `has a ${name} that changes a shape`;
  return requiring(
    y,
    x.shape.flatMap((dim, axis) => equalExtents(y.shape[axis], dim, differs)),
  );
}

/** `ai.onnx.preview`'s attention, with a subgraph on either side of its softmax. */
export function flexAttention(node: OnnxNode): Tensor {
  const normalize = (scores: Tensor): Tensor => {
    const given = modified(node, 'score_mod', castTo(scores, node.dtype('softmax_precision', scores.dtype)));
    return castTo(modified(node, 'prob_mod', topi.softmax(given)), scores.dtype);
  };
  const [q, k, v] = [0, 1, 2].map((position) => node.input(position));
  const scale = node.has('scale') ? node.float('scale') : undefined;
  return attend({ q, k, v }, { scale, causal: false, offset: 0, normalize }).output;
}

function rotaryEmbedding(node: OnnxNode): Tensor {
  const [given, positions] = [node.input(0), node.optionalInput(3)];
  checkRank('its input', given, 3, 4);
  node.ignore('num_heads');
  const x = given.rank === 3 ? splitHeads(given, node.int('num_heads')) : given;
  const tables = [node.input(1), node.input(2)];
  const angles = positions ? anglesAt(node, tables, positions) : tables;
  const rotation = { angles, interleaved: node.flag('interleaved'), width: node.int('rotary_embedding_dim', 0) };
  const y = rotated(x, given.rank === 3 ? 2 : 1, rotation);
  return given.rank === 3 ? topi.reshape(y, { shape: given.shape }) : y;
}

function linearAttention(node: OnnxNode): Tensor[] {
  const rule = node.choice('update_rule', ['gated_delta', 'gated', 'delta', 'linear']);
  const [past, decay, beta] = [3, 4, 5].map((position) => node.optionalInput(position));
  for (const [name, operand, isNeeded] of [
    ['decay', decay, rule.includes('gated')],
    ['beta', beta, rule.includes('delta')],
  ] as const) {
    if (isNeeded !== Boolean(operand))
      throw new TopiError(
        'model',
        `${isNeeded ? 'needs' : 'cannot take'} the input ${name} with the update_rule ${rule}`,
      );
  }
  node.ignore('chunk_size'); // a hint about speed
  const unpacked = (role: string, x: Tensor, attribute: string): Tensor => {
    checkRank(role, x, 3);
    return splitHeads(x, node.int(attribute));
  };
  const q = unpacked('its query', node.input(0), 'q_num_heads');
  const [k, v] = ['its key', 'its value'].map((role, i) => unpacked(role, node.input(1 + i), 'kv_num_heads'));
  const gate = decay && unpacked('its decay', decay, 'kv_num_heads');
  const [y, state] = topi.linearAttention(q, k, v, past, gate, beta, { scale: node.float('scale', 0) || undefined });
  return [topi.reshape(y, { shape: [y.shape[0], y.shape[1], y.shape[2].mul(y.shape[3])] }), state];
}

export const ATTENTION: Converters = {
  LinearAttention: linearAttention,
  Attention: attention,
  RotaryEmbedding: rotaryEmbedding,
};
