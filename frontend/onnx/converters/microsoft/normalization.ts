import { positionsFrom } from '../../../../ir/arith/axis-positions.ts';
import type { Tensor } from '../../../../te/tensor.ts';
import * as topi from '../../../../topi/index.ts';
import { checkRank } from '../../../../topi/parts/checks.ts';
import { inFloat32, stage } from '../../../../topi/parts/stage.ts';
import type { Converter, Converters, OnnxNode } from '../../node.ts';
import { widened } from '../normalization.ts';
import { castTo } from '../operands.ts';

const TINY_EPSILON = 1e-12;

const total = (terms: readonly (Tensor | undefined)[]): Tensor =>
  terms.filter((term) => term !== undefined).reduce((sum, term) => topi.add(sum, term));

const inverseRms = (x: Tensor, axis: readonly number[], epsilon: number): Tensor =>
  topi.rsqrt(topi.add(topi.mean(topi.multiply(x, x), { axis, keepdims: true }), epsilon));

/** `RMSNormalization` as ONNX Runtime wrote it before ONNX had one. It is in the default domain. */
export function simplifiedLayerNorm(node: OnnxNode): Tensor[] {
  const [x, gamma] = widened(node, 2);
  const [axis, epsilon] = [node.int('axis', -1), node.float('epsilon', 1e-5)];
  return [
    castTo(topi.rmsNorm(x, gamma, { axis, epsilon }), node.input(1).dtype),
    castTo(inverseRms(x, positionsFrom(axis, x.rank), epsilon), node.dtype('stash_type', 'float32')),
  ];
}

/** Normalises the sum of an input, a skip and a bias. Gives that, its mean and its inverse deviation, and the sum. */
const skipNorm =
  (isCentred: boolean): Converter =>
  (node) => {
    const epsilon = node.float('epsilon', TINY_EPSILON);
    const [beta, bias] = isCentred
      ? [node.optionalInput(3), node.optionalInput(4)]
      : [undefined, node.optionalInput(3)];
    const operands = [node.input(0), node.input(1), node.input(2), beta, bias] as const;
    const [y, sum] = inFloat32(operands, (x, skip, gamma, beta, bias) => {
      const sum = total([x, skip, bias]);
      return [isCentred ? topi.layerNorm(sum, gamma, beta, { epsilon }) : topi.rmsNorm(sum, gamma, { epsilon }), sum];
    });
    const wide = castTo(sum, 'float32');
    const mean = isCentred ? topi.mean(wide, { axis: -1, keepdims: true }) : undefined;
    return [y, mean, inverseRms(mean ? topi.subtract(wide, mean) : wide, [-1], epsilon), sum];
  };

/** BERT's embedding. Gives it, how many tokens of each sequence the mask keeps, and the sum before it is normalised. */
function embedLayerNorm(node: OnnxNode): Tensor[] {
  const [tokens, mask] = [node.input(0), node.optionalInput(7)];
  checkRank('its input_ids', tokens, 2);
  node.ignore('mask_index_type'); // it says only whether the second output is wanted
  const [batch, length] = tokens.shape;
  const positions = node.optionalInput(8) ?? stage([length], ([i]) => i);
  const words = topi.take(node.input(2), tokens);
  const places = topi.take(node.input(3), positions);
  const segments = node.hasInput(1) || node.hasInput(4) ? topi.take(node.input(4), node.input(1)) : undefined;
  const [y, sum] = inFloat32([node.input(5), node.input(6), words, places, segments], (gamma, beta, ...terms) => {
    const sum = total(terms);
    return [topi.layerNorm(sum, gamma, beta, { epsilon: node.float('epsilon', TINY_EPSILON) }), sum];
  });
  const kept = mask
    ? topi.sum(castTo(topi.equal(mask, 1), 'int32'), { axis: -1 })
    : topi.full({ shape: [batch], value: 0, dtype: 'int32' });
  return [y, kept, sum];
}

export const NORMALIZATION: Converters = {
  EmbedLayerNormalization: embedLayerNorm,
  SkipLayerNormalization: skipNorm(true),
  SkipSimplifiedLayerNormalization: skipNorm(false),
};
