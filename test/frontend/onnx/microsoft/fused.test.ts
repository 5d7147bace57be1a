import { float } from '../../../support/onnx.ts';
import { fed, testAgainstOnnxRuntime, uniform } from '../../../support/onnx-peer.ts';
import { nested, randomTensor } from '../../../support/tensors.ts';

const of = (name, operands, attrs, rest) => ({ type: `com.microsoft.${name}`, operands, attrs, ...rest });
const _ = undefined;
const x = [2, 3, 10];
const [gamma, beta, bias] = [1, 2, 3].map((seed) => randomTensor([10], 'float32', seed));
const ids = (shape, end) => fed(uniform(shape, 'int32', 0, end));
const [words, places, segments] = [9, 5, 2].map((rows) => randomTensor([rows, 10], 'float32', rows));
const mask = fed(
  nested(
    [
      [1, 1, 0],
      [1, 0, 0],
    ],
    'int32',
  ),
);
const withSum = { outputs: ['y', '', '', 'sum'] };

testAgainstOnnxRuntime({
  SimplifiedLayerNormalization: {
    type: 'SimplifiedLayerNormalization',
    operands: [x, [3, 10]],
    attrs: { axis: 1, epsilon: 0.1 },
    outputs: ['y', 'inverse'],
  },
  SkipLayerNormalization: of('SkipLayerNormalization', [x, x, gamma]),
  'SkipLayerNormalization with all its inputs': of(
    'SkipLayerNormalization',
    [x, [3, 10], gamma, beta, bias],
    { epsilon: 0.1 },
    withSum,
  ),
  'SkipLayerNormalization with its statistics': of(
    'SkipLayerNormalization',
    [x, x, gamma, beta],
    {},
    { outputs: ['y', 'mean', 'inverse'] },
  ),
  SkipSimplifiedLayerNormalization: of(
    'SkipSimplifiedLayerNormalization',
    [x, [1, 3, 10], gamma, bias],
    {},
    { ...withSum, onCuda: true },
  ),
  'SkipSimplifiedLayerNormalization in float16': of(
    'SkipSimplifiedLayerNormalization',
    [x, x, [10]],
    {},
    { ...withSum, dtype: 'float16', tolerance: { atol: 2e-3 } },
  ),
  EmbedLayerNormalization: of(
    'EmbedLayerNormalization',
    [ids([2, 3], 9), ids([2, 3], 2), words, places, segments, gamma, beta, mask],
    { mask_index_type: 1 },
    { outputs: ['y', 'lengths', 'sum'], onCuda: true },
  ),
  'EmbedLayerNormalization with position ids': of(
    'EmbedLayerNormalization',
    [ids([2, 3], 9), _, words, places, _, gamma, beta, _, ids([1, 3], 5)],
    { epsilon: 0.1 },
    { outputs: ['y', 'lengths'] },
  ),
  BiasGelu: of('BiasGelu', [x, bias]),
  FastGelu: of('FastGelu', [x]),
  'FastGelu with a bias': of('FastGelu', [x, bias]),
  Gelu: of('Gelu', [x]),
  QuickGelu: of('QuickGelu', [x]),
  'QuickGelu with alpha': of('QuickGelu', [x], { alpha: float(1) }),
  FusedMatMul: of(
    'FusedMatMul',
    [
      [2, 4, 3],
      [5, 4],
    ],
    { transA: 1, transB: 1, alpha: 0.5 },
  ),
  'FusedMatMul with its batches moved': of(
    'FusedMatMul',
    [
      [3, 2, 6, 4],
      [5, 2, 6, 4],
    ],
    { transBatchA: 1, transBatchB: 1, transB: 1 },
  ),
  TransposeMatMul: of('TransposeMatMul', [[3, 4], [4]], { alpha: 0.5 }),
  FusedGemm: of('FusedGemm', [[3, 4], [5, 4], [5]], { transB: 1, activation: 'LeakyRelu', activation_alpha: 0.3 }),
  'FusedGemm with two parameters': of(
    'FusedGemm',
    [
      [3, 4],
      [4, 5],
    ],
    { activation: 'HardSigmoid', activation_alpha: 0.3, activation_beta: 0.4 },
  ),
  FusedConv: of('FusedConv', [[1, 2, 5, 5], [4, 2, 3, 3], [4], [1, 4, 5, 5]], {
    pads: [1, 1, 1, 1],
    activation: 'Relu',
  }),
  'FusedConv with Clip': of(
    'FusedConv',
    [
      [1, 2, 5, 5],
      [4, 2, 3, 3],
    ],
    { activation: 'Clip', activation_params: [-0.5, 0.7] },
  ),
});
