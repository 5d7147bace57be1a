import { topi } from '../../../index.ts';
import { applyOperator, checkAttrs } from '../../../topi/operator.ts';
import { LIBRARY } from '../../../topi/registry.ts';
import { expectDifferentiable } from '../../support/finite-differences.ts';
import { int64, nested, randomTensor } from '../../support/tensors.ts';

const words = (text) => text.trim().split(/\s+/);
const between = (shape, least, most, seed = 9) => {
  const value = randomTensor(shape, 'float64', seed);
  return { ...value, data: value.data.map((x) => least + ((x + 1) / 2) * (most - least)) };
};
const positive = (shape) => between(shape, 1.1, 2);
const mask = nested(
  [
    [1, 0, 1],
    [0, 1, 1],
  ],
  'bool',
);
const IMAGE = [2, 4, 5, 6];
const WINDOW = { strides: 2, padding: 1 };
const recurrent = (gates) => [[3, 2, 2], [2 * gates, 2], [2 * gates, 2], [2 * gates], [2 * gates], [2, 2]];
const forEach = (names, ...call) => Object.fromEntries(words(names).map((name) => [name, call]));

/** The operands of a call of each operator, and then its attributes in one or more calls. */
const CALLS = {
  ...forEach(
    `leaky_relu elu celu selu hard_sigmoid swish mish softsign gelu_tanh shrink negative abs sign exp expm1 tanh sigmoid erf relu
     softplus floor ceil trunc round gelu sin cos tan asin acos atan sinh cosh asinh atanh softmax log_softmax lp_normalize transpose
     flip trilu sort`,
    [[3, 4]],
  ),
  ...forEach('log reciprocal log1p sqrt rsqrt acosh', [positive([5])]),
  ...forEach('prelu add subtract multiply maximum minimum atan2', [
    [3, 1, 4],
    [2, 4],
  ]),
  ...forEach('divide floor_divide floor_mod trunc_mod', [between([2, 4], -5, 5), positive([4])]),
  ...forEach('sum prod max min mean norm variance logsumexp', [[2, 3, 2]], {}, { axis: [0, 2], keepdims: true }),
  ...forEach('cumsum cumprod', [[3, 4]], {}, { axis: 1, exclusive: true, reverse: true }),
  ...forEach('max_pool1d avg_pool1d', [[1, 2, 7]], { poolSize: 3, ...WINDOW, ceilMode: true }),
  ...forEach('max_pool2d avg_pool2d lp_pool', [[1, 2, 5, 6]], { poolSize: 2, strides: 2 }, { poolSize: 3, ...WINDOW }),
  ...forEach('max_pool3d avg_pool3d', [[1, 1, 3, 3, 4]], { poolSize: 2 }),
  ...forEach('global_avg_pool global_max_pool', [IMAGE]),
  ...forEach('nll_loss cross_entropy', [[3, 4], int64([1, 3, 1]), positive([4])]),
  ...forEach('depth_to_space space_to_depth', [[1, 4, 2, 4]], { blockSize: 2 }),
  ...forEach(
    'stack concatenate',
    [
      [2, 3],
      [2, 3],
    ],
    {},
    { axis: 1 },
  ),
  hard_swish: [[between([12], -4, 4)]],
  thresholded_relu: [[[6]], { alpha: 0.2 }],
  clip: [[[9]], { min: -0.3, max: 0.4 }],
  cast: [[[3]], { dtype: 'float64' }],
  power: [[positive([3]), [2, 3]]],
  where: [[mask, [2, 3], [3]]],
  attention: [
    [
      [1, 2, 3, 2],
      [1, 1, 3, 2],
      [1, 1, 3, 3],
      [3, 3],
    ],
    { causal: true, softcap: 2 },
  ],
  linear_attention: [
    [
      [1, 2, 3, 2],
      [1, 2, 3, 2],
      [1, 2, 3, 2],
    ],
  ],
  rotary_embedding: [
    [
      [3, 6],
      [3, 2],
      [3, 2],
    ],
    {},
    { interleaved: true },
  ],
  bias_add: [[IMAGE, [4]]],
  batch_norm: [[IMAGE, [4], [4], [4], positive([4])]],
  instance_norm: [[IMAGE, [4], [4]]],
  group_norm: [[IMAGE, [4], [4]], { groups: 2 }],
  layer_norm: [[[3, 4], [4], [4]]],
  rms_norm: [[[3, 4], [4]]],
  lrn: [[[1, 4, 2, 2]], { size: 3, alpha: 0.5 }],
  conv1d: [
    [
      [2, 2, 9],
      [3, 2, 4],
    ],
    {},
    { strides: 3, dilation: 2, padding: [1, 3] },
    { strides: 2, dilation: 2 },
    { strides: 5 },
  ],
  conv2d: [
    [
      [1, 4, 5, 4],
      [2, 2, 3, 2],
    ],
    { groups: 2, ...WINDOW },
    { groups: 2, padding: 7 },
  ],
  conv3d: [
    [
      [1, 1, 3, 3, 3],
      [2, 1, 2, 2, 2],
    ],
    { padding: 1 },
  ],
  conv1d_transpose: [
    [
      [1, 2, 4],
      [2, 2, 3],
    ],
    WINDOW,
    { strides: 4, dilation: 2, groups: 2 },
  ],
  conv2d_transpose: [
    [
      [1, 2, 2, 3],
      [2, 1, 3, 2],
    ],
    WINDOW,
  ],
  conv3d_transpose: [
    [
      [1, 1, 2, 2, 2],
      [1, 1, 2, 2, 2],
    ],
    { strides: 2 },
  ],
  deform_conv: [[[1, 1, 3, 3], [2, 1, 2, 2], [1, 8, 2, 2], [2], [1, 4, 2, 2]]],
  det: [[[2, 3, 3]]],
  einsum: [
    [
      [2, 3, 3],
      [3, 4],
    ],
    { equation: 'bii,ij->jb' },
  ],
  matmul: [
    [
      [2, 1, 3, 4],
      [2, 4, 2],
    ],
  ],
  dense: [
    [
      [3, 4],
      [2, 4],
    ],
  ],
  compress: [[[3, 2], nested([1, 0, 1], 'bool')], { axis: 0 }],
  unique: [[[5]]],
  take: [
    [
      [4, 3],
      int64([
        [1, -1],
        [1, 0],
      ]),
    ],
    {},
    { axis: 1 },
  ],
  gather: [
    [
      [2, 3],
      int64([
        [1, 1],
        [0, 1],
      ]),
    ],
  ],
  gather_nd: [
    [
      [2, 3, 2],
      int64([
        [1, 2],
        [1, 2],
        [0, 0],
      ]),
    ],
  ],
  grid_sample: [
    [
      [1, 2, 3, 3],
      [1, 2, 2, 2],
    ],
  ],
  affine_grid: [[[1, 2, 3]], { sizes: [2, 3] }],
  roi_align: [[[1, 1, 5, 5], nested([[0.3, 0.6, 3.1, 3.8]], 'float64'), int64([0])], { sizes: [2, 2] }],
  resize: [[[1, 1, 3, 4]], ...words('nearest linear cubic').map((method) => ({ scales: [1.7, 0.6], method }))],
  pad: [[[3, 4]], ...words('constant edge reflect wrap').map((mode) => ({ before: [2, -1], after: 1, mode }))],
  dequantize: [[nested([1, -3], 'int8'), []]],
  dropout: [[[8]]],
  repeat: [[[2, 3]], { repeats: 2, axis: 1 }],
  upsampling: [[[1, 2, 2, 3]], { scale: 2 }],
  reverse_sequence: [[[3, 3], int64([1, 3, 2])]],
  tile: [[[2, 3]], { repeats: [2, 3] }],
  reshape: [[[4, 6]], { shape: [3, 2, 4] }, { shape: [-1] }],
  squeeze: [[[1, 3]]],
  expand_dims: [[[3]], { axis: 1 }],
  broadcast_to: [[[3, 1]], { shape: [2, 3, 4] }],
  strided_slice: [[[7, 5]], { begin: [1, 4], end: [null, 0], strides: [2, -3] }],
  split: [[[4, 2]], { sections: 2 }],
  topk: [[[2, 5]], { k: 2 }],
  rnn: [recurrent(1), {}, { reverse: true }],
  gru: [recurrent(3)],
  lstm: [recurrent(4)],
  scatter_elements: [
    [
      [3, 2],
      int64([
        [1, 0],
        [1, 2],
      ]),
      [2, 2],
    ],
    ...words('none add mul max min').map((reduction) => ({ reduction })),
  ],
  scatter_nd: [[[3, 2], int64([[1], [1], [0]]), [3, 2]], {}, { reduction: 'add' }],
  scatter_slice: [[[2, 4, 2], [2, 2, 2], int64([1, 3])], { circular: true }],
  dft: [[[1, 8, 2]], { axis: 1 }],
  stft: [[[1, 12, 1], [6]], { step: 3 }],
  col2im: [[[1, 4, 4]], { sizes: [3, 3], window: [2, 2] }],
  max_unpool: [
    [
      [1, 1, 2, 2],
      int64([
        [
          [
            [1, 3],
            [8, 15],
          ],
        ],
      ]),
    ],
    { poolSize: 2, strides: 2 },
  ],
  matmul_nbits: [[[2, 16], randomTensor([2, 1, 8], 'uint8'), [2, 1]], { blockSize: 16 }],
};

/** These take no floats, or give only whole numbers. */
const DISCRETE = words(`
  full eye arange isnan isinf nonzero one_hot equal greater less not_equal greater_equal less_equal logical_and logical_or
  logical_xor logical_not all any bitwise_and bitwise_or bitwise_xor bitwise_not left_shift right_shift unpack_bits argmax_pool
  quantize dynamic_quantize requantize matmul_integer conv_integer random_uniform random_normal bernoulli multinomial argmax argmin
  cosine_window argsort non_max_suppression`);

test('every operator is listed', () => {
  expect([...Object.keys(CALLS), ...DISCRETE].sort()).toEqual([...LIBRARY.keys()].sort());
});

/** Their second derivatives take the evaluator too long. */
const ONCE = words('gru lstm det linear_attention');

const cases = Object.entries(CALLS).flatMap(([name, [operands, ...variants]]) =>
  (variants.length > 0 ? variants : [{}]).map((attrs) => [name, attrs, operands]),
);

test.each(cases)('%s %j agrees with finite differences', (name, attrs, operands) => {
  const operator = LIBRARY.get(name);
  const define = (...inputs) => applyOperator(operator, inputs, checkAttrs(operator, attrs, String));
  expectDifferentiable(define, operands, { order: ONCE.includes(name) ? 1 : 2 });
});

const FREE = { n: 2, h: 5, w: 6, one: 1 };

test.each([
  [
    'a broadcast that the run decides',
    [
      ['n', 'h'],
      ['one', 'w'],
      ['n', 'one'],
    ],
    (a, b, c) => [topi.multiply(a, c), topi.add(c, b)],
  ],
  ['a reshape', [['n', 'h', 6]], (x) => topi.reshape(x, { shape: [-1, 2, x.shape[0]] })],
  [
    'a convolution',
    [
      ['n', 2, 'h', 'w'],
      [2, 2, 3, 3],
    ],
    (x, w) => [topi.conv2d(x, w, WINDOW), topi.conv2d(x, w)],
  ],
  ['a pool', [['n', 1, 'h', 'w']], (x) => topi.maxPool2d(x, { poolSize: 2, strides: 2 })],
  [
    'a concatenation',
    [
      ['h', 2],
      ['w', 2],
    ],
    (a, b) => topi.concatenate([a, b, a]),
  ],
  ['a running sum', [['h']], (x) => topi.cumsum(x)],
  ['a product', [['n', 'h']], (x) => topi.prod(x)],
  ['a tiling', [['n', 'h']], (x) => topi.tile(x, { repeats: [2, 2] })],
  [
    'a recurrent layer',
    [
      ['h', 'n', 2],
      [2, 2],
      [2, 2],
    ],
    (x, w, r) => topi.rnn(x, w, r),
  ],
])('%s of free sizes agrees with finite differences', (_, operands, define) => {
  expectDifferentiable(define, operands, { dims: FREE });
});
