import { topi } from '../../index.ts';
import { int } from '../../ir/construct.ts';
import { integerRange, isFloat } from '../../ir/dtype.ts';
import { scaled } from './random-operators.ts';
import { quantizedWeights, randomFormat } from './random-weights.ts';
import {
  adds,
  affine,
  attends,
  averages,
  curve,
  interpolates,
  keeps,
  multiplies,
  normalises,
  snaps,
  transforms,
} from './rounding.ts';

// The layers of neural networks, as moves like those of test/support/random-operators.ts.

/** The least work of a convolution that may go by Winograd's algorithm. */
const WINOGRAD_POINTS = 2e7;
/** With this a normalisation divides by 2 or more, which bounds its error. */
const epsilon = 4;

/** Whether a product with this many results and terms, for each of `count` columns, is within the graph's budget. */
const affords = (b, results, terms) => (count) =>
  b.inputs.points([...results, count]) <= b.scale.elements &&
  b.inputs.points([...terms, count]) <= 4 * b.scale.elements &&
  b.inputs.points([...results, ...terms, count]) <= b.scale.points - b.points;

function activation(b, x) {
  const name = b.dice.pick(['relu', 'relu', 'relu', 'gelu', 'sigmoid', 'hardSwish', 'leakyRelu']);
  if (name === 'relu') return b.apply(name, [x], {}, keeps);
  return b.apply(
    name,
    [b.float(x)],
    name === 'leakyRelu' ? { alpha: 0.125 } : {},
    curve(() => 1.5),
  );
}

function batchNorm(b, x) {
  const { shape, dtype } = x.tensor;
  if (shape.length < 2) return undefined;
  const parameters = [-4, -4, -4, 1].map((least) => b.bounded([shape[1]], dtype, least, 4));
  return b.apply('batchNorm', [x, ...parameters], { epsilon: 2 ** -10 }, affine(4, 20));
}

/** What usually follows a product: a bias or a scale for each of its `channels`, and an activation. */
function epilogue(b, product, channels) {
  const { dice } = b;
  const { dtype, rank } = product.tensor;
  let x = product;
  if (dice.chance(0.4)) x = b.apply('add', [x, b.fresh(channels, dtype, 0.9)], {}, adds);
  if (dice.chance(0.2) && isFloat(dtype)) x = rank === 4 && channels.length === 3 ? batchNorm(b, x) : scaled(b, x);
  else if (dice.chance(0.1)) x = b.apply('multiply', [x, b.bounded(channels, dtype, -4, 4)], {}, multiplies);
  return dice.chance(0.4) ? activation(b, x) : x;
}

function columnsFor(b, { tensor: { shape } }) {
  const fits = affords(b, shape.slice(0, -1), shape.slice(-1));
  return [0, 1, 2].map(() => b.inputs.extent(b.dice)).find(fits) ?? int(b.fitting(b.scale.channels, fits));
}

function product(b, x) {
  const { dice } = b;
  const { shape, dtype } = x.tensor;
  if (shape.length === 0) return;
  const [k, columns, batch] = [shape.at(-1), columnsFor(b, x), dice.chance(0.3) ? shape.slice(0, -2) : []];
  const multiply = (name, right, attrs = {}) => b.apply(name, [x, right], attrs, multiplies, [k]);
  const weights = (...extents) => b.fresh(extents, dtype, 0.75);
  const freed = batch.map((dim) => (b.inputs.isSymbolic && dice.chance(0.3) ? b.inputs.twin(dice, dim) : dim));
  const kind = dice.weighted({ matmul: 12, dense: 5, einsum: 2, vector: 1, square: 1 });
  if (kind === 'vector') multiply('matmul', weights(k));
  else if (kind === 'square') multiply('dense', x);
  else if (kind === 'einsum') multiply('einsum', weights(...freed, columns, k), { equation: '...ik,...jk->...ji' });
  else epilogue(b, multiply(kind, kind === 'dense' ? weights(columns, k) : weights(...freed, k, columns)), [columns]);
}

/** Two or three products of one operand, which may then be multiplied as in a SwiGLU. */
function siblingProducts(b, x) {
  const { shape, dtype } = x.tensor;
  if (shape.length === 0) return;
  const [k, columns, isConstant] = [shape.at(-1), columnsFor(b, x), b.dice.chance(0.8) ? 1 : 0];
  const [gate, up] = Array.from({ length: b.dice.int(2, 3) }, () =>
    epilogue(b, b.apply('dense', [x, b.fresh([columns, k], dtype, isConstant)], {}, multiplies, [k]), [columns]),
  );
  if (b.dice.chance(0.5)) b.apply('multiply', [gate, up], {}, multiplies);
}

/** Attributes for a convolution of `x`, the shape of its weights, and the extents that it reduces over. */
function filtersFor(b, { tensor: { shape } }) {
  const [size, attrs] = b.window();
  const [batch, channels, ...sides] = shape;
  const groups = b.dice.pick([1, 1, 1, 1, 2, channels.value].filter((each) => channels.value % each === 0)) ?? 1;
  const terms = [groups > 1 ? int(channels.value / groups) : channels, ...size];
  const fits = affords(b, [batch, groups, ...sides], terms);
  // The larger of two, since the budget of a large graph is there to be used.
  const each =
    groups > 2
      ? b.dice.pick([1, 1, 1, 2])
      : Math.max(b.fitting(b.scale.channels, fits), b.fitting(b.scale.channels, fits));
  return { attrs: { ...attrs, groups }, each, filters: [each * groups, ...terms], terms };
}

function convolve(b, name, x, weights, attrs, filters, terms) {
  const { shape, dtype } = x.tensor;
  const padded = [shape[0], filters, ...shape.slice(2).map((side) => side.add(8))];
  const mayTransform =
    dtype === 'float32' &&
    String(terms.slice(1)) === '3,3' &&
    (shape.some(({ kind }) => kind !== 'const') || b.inputs.points([...padded, ...terms]) >= WINOGRAD_POINTS);
  const sums = b.apply(name, [x, b.fresh(weights, dtype, 0.9)], attrs, mayTransform ? transforms : multiplies, terms);
  return epilogue(b, sums, [filters, 1, 1]);
}

function convolution(b, given) {
  const x = b.image(given);
  const { attrs, each, filters, terms } = filtersFor(b, x);
  if (b.dice.chance(0.9)) convolve(b, 'conv2d', x, filters, attrs, filters[0], terms);
  else convolve(b, 'conv2dTranspose', x, [x.tensor.shape[1], each, ...terms.slice(1)], attrs, filters[0], terms);
}

function residualBlock(b, given) {
  const x = b.image(given);
  const terms = [x.tensor.shape[1], 3, 3];
  const attrs = { strides: 1, padding: 1, dilation: 1, groups: 1 };
  b.apply('add', [convolve(b, 'conv2d', x, [terms[0], ...terms], attrs, terms[0], terms), x], {}, adds);
}

function convolution1d(b, x) {
  const { dice } = b;
  const { shape, dtype } = x.tensor;
  if (shape.length !== 3) return;
  const terms = [shape[1], dice.pick([1, 2, 3, 5, 11])];
  const filters = b.fitting(b.scale.channels, affords(b, [shape[0], shape[2]], terms));
  const attrs = {
    strides: dice.pick([1, 1, 2, 5]),
    padding: dice.int(0, 3),
    dilation: dice.pick([1, 1, 3]),
    groups: 1,
  };
  b.apply('conv1d', [x, b.fresh([filters, ...terms], dtype, 0.9)], attrs, multiplies, terms);
}

/** 8-bit integers. ONNX Runtime's products may saturate, so its weights stay small. */
function levels(b, shape, constantChance) {
  const dtype = b.dice.pick(['int8', 'uint8']);
  const [least, most] = integerRange(dtype).map((end) => Math.trunc(Number(end) / (b.onnx && constantChance ? 8 : 1)));
  return b.fresh(shape, dtype, constantChance, (dice, extents) => dice.tensor(dtype, extents, { least, most }));
}

function quantised(b, x) {
  const { dtype, shape } = x.tensor;
  if (dtype.endsWith('int8')) return x;
  if (dtype !== 'float32' || x.rounds) return levels(b, shape, 0);
  const zero = b.scalar(b.dice.int(0, 9), b.dice.pick(['int8', 'uint8']));
  return b.apply('quantize', [x, b.scalar(b.dice.pick([1 / 32, 1, 4]), 'float32'), zero], {}, snaps);
}

function integerLayer(b, name, x, weights, attrs, terms) {
  const zeros = [x, weights].slice(0, b.dice.int(0, 2)).map(({ tensor }) => b.scalar(b.dice.int(0, 127), tensor.dtype));
  const sums = b.apply(name, [x, weights, ...zeros], attrs, snaps, terms);
  const scale = b.dice.pick([1 / 1024, 0.003]);
  if (b.dice.chance(0.5)) b.apply('dequantize', [sums, b.scalar(scale, 'float32')], {}, affine(scale));
  else if (b.dice.chance(0.6))
    b.apply('requantize', [sums, b.scalar(1 / 1024, 'float32'), b.scalar(3, 'int8')], {}, snaps);
}

/** A product with weights of some quantised format. */
function narrowProduct(b, x) {
  const { shape } = x.tensor;
  const k = shape.at(-1);
  const columns = b.fitting([3, 20, 70, 130, 260], affords(b, shape.slice(0, -1), [k]));
  const format = randomFormat(b.dice);
  const weights = b.define('quantizedWeights', [], format, keeps, [], () =>
    quantizedWeights(b.dice, [columns, k.value], format),
  );
  epilogue(b, b.apply('dense', [x, weights], {}, multiplies, [k]), [columns]);
}

function integerProduct(b, given) {
  if (given.tensor.rank === 0) return;
  if (!b.onnx && given.tensor.dtype === 'float32' && given.tensor.shape.at(-1).value > 8 && b.dice.chance(0.3))
    return narrowProduct(b, given);
  const x = quantised(b, given);
  const k = x.tensor.shape.at(-1);
  integerLayer(b, 'matmulInteger', x, levels(b, [k, columnsFor(b, x)], 0.8), {}, [k]);
}

function integerConvolution(b, given) {
  const x = quantised(b, b.image(given));
  const { attrs, filters, terms } = filtersFor(b, x);
  integerLayer(b, 'convInteger', x, levels(b, filters, 0.9), attrs, terms);
}

function softmax(b, x, axis) {
  if (b.dice.chance(0.6)) return b.apply('softmax', [x], { axis }, normalises);
  const shifted = b.apply('subtract', [x, b.apply('max', [x], { axis, keepdims: true }, keeps)], {}, adds);
  const weights = b.apply(
    'exp',
    [shifted],
    {},
    curve((bound) => bound),
  );
  return b.apply('divide', [weights, b.apply('sum', [weights], { axis, keepdims: true }, adds)], {}, normalises);
}

/** Hides scores behind the lowest number, at times a whole row of them, and then scales them. */
function maskedSoftmax(b, x) {
  if (x.tensor.dtype !== 'float32' || x.tensor.rank === 0) return;
  const attrs = { hidden: b.dice.pick([-3.4e38, -1e30, -1e9]), scale: b.dice.pick([0.3, 0.125, 0.088]) };
  const mask = b.fresh(b.dice.chance(0.5) ? x.tensor.shape : x.tensor.shape.with(-1, int(1)), 'bool', 0);
  b.define('maskedSoftmax', [x, mask], attrs, normalises, [], (scores, isSeen) =>
    topi.softmax(topi.multiply(topi.where(isSeen, scores, attrs.hidden), attrs.scale)),
  );
}

/** Attention from primitives. */
function attention(b, x) {
  const { shape, dtype } = x.tensor;
  if (shape.length < 2) return;
  const [batch, depth, keys] = [shape.slice(0, -2), shape.at(-1), columnsFor(b, x)];
  let scores = b.apply('matmul', [x, b.fresh([...batch, depth, keys], dtype, 0)], {}, multiplies, [depth]);
  if (b.dice.chance(0.4)) scores = scaled(b, scores);
  if (b.dice.chance(0.4)) scores = b.apply('add', [scores, b.partner(scores)], {}, adds);
  const weights = softmax(b, scores, -1);
  b.apply('matmul', [weights, b.fresh([...batch, keys, columnsFor(b, weights)], dtype, 0)], {}, multiplies, [keys]);
}

/** Cuts the features of `x` into heads, for the operator. */
function selfAttention(b, x) {
  const { dice } = b;
  const { shape, dtype } = x.tensor;
  const features = shape.at(-1)?.value;
  if (shape.length < 2 || shape.length > 3 || !features) return;
  const heads = b.fitting([1, 2, 3, 4, 8], (count) => features % count === 0);
  const [batch, depth] = [shape.length === 3 ? shape[0] : int(1), features / heads];
  const cut = b.apply('reshape', [x], { shape: [batch, shape.at(-2), heads, depth] }, keeps);
  const q = b.apply('transpose', [cut], { axes: [0, 2, 1, 3] }, keeps);
  const keys = dice.chance(0.6) ? shape.at(-2) : b.inputs.extent(dice);
  const shared = [batch, dice.chance(0.6) ? heads : heads % 4 === 0 ? 2 : 1, keys, depth];
  const operands = [q, b.fresh(shared, dtype, 0), b.fresh(shared, dtype, 0)];
  if (dice.chance(0.4)) operands.push(b.fresh([shape.at(-2), keys], dice.pick(['bool', dtype]), 0));
  b.apply('attention', operands, { causal: dice.chance(0.4) }, attends(depth), [keys, 3]);
}

function normalisation(b, x) {
  const [name, axis] = [b.dice.pick(['layerNorm', 'layerNorm', 'rmsNorm']), b.dice.chance(0.6) ? -1 : b.axis(x)];
  const { shape, dtype } = x.tensor;
  const parameters = Array.from({ length: b.dice.int(b.onnx ? 1 : 0, name === 'rmsNorm' ? 1 : 2) }, () =>
    b.bounded(shape.slice(axis), dtype, -2, 2),
  );
  b.apply(name, [x, ...parameters], { axis, epsilon }, normalises);
}

function channelNorm(b, x) {
  const { shape, dtype } = x.tensor;
  const operands = [x, b.bounded([shape[1]], dtype, -2, 2), b.bounded([shape[1]], dtype, -2, 2)];
  const groups = b.fitting([2, 3, 4, 8], (count) => shape[1].value % count === 0);
  if (groups === 1) b.apply('instanceNorm', operands, { epsilon }, normalises);
  else b.apply('groupNorm', operands, { groups, epsilon }, normalises);
}

function pixels(b, x) {
  const name = b.dice.pick(['upsampling', 'resize', 'depthToSpace', 'spaceToDepth', 'globalAvgPool']);
  if (name === 'globalAvgPool') b.apply(name, [b.float(x)], {}, averages);
  else if (name === 'resize') b.apply(name, [b.float(x)], { scales: [2, 2], method: 'linear' }, interpolates);
  else b.apply(name, [x], name === 'upsampling' ? { scale: 2 } : { blockSize: 2 }, keeps);
}

const pool = (name, flag, rule) => (b, x) => {
  const [poolSize, attrs] = b.window();
  b.apply(
    name,
    [b.image(rule.rounds ? b.float(x) : x)],
    { ...attrs, poolSize, [flag]: b.dice.chance(0.4) },
    rule,
    poolSize,
  );
};

/** Stencils that read each other, as in an image pipeline. Free sides are taken to be large, so they get tiles. */
function stencilChain(b, given) {
  const { dice } = b;
  const first = b.image(given);
  const { shape, dtype } = first.tensor;
  const filter = (x, size, attrs) => {
    if (dice.chance(0.5) || !shape[1].value)
      return b.apply('maxPool2d', [x], { ...attrs, poolSize: size, ceilMode: false }, keeps, size);
    const taps = b.fresh([shape[1], 1, ...size], dtype, 0.9);
    return b.apply('conv2d', [x, taps], { ...attrs, groups: shape[1].value }, multiplies, size);
  };
  let x = first;
  for (let count = dice.int(2, 4); count > 0; count--) {
    const [size, attrs] = b.window();
    x = filter(x, size, attrs);
    if (dice.chance(0.3)) x = b.apply('add', [x, filter(x, [3, 3], { strides: 1, padding: 1, dilation: 1 })], {}, adds);
    if (dice.chance(0.3)) x = activation(b, x);
  }
}

export const LAYER_MOVES = {
  product: [5, product],
  siblingProducts: [1, siblingProducts],
  stencilChain: [1, stencilChain],
  convolution: [4, convolution],
  residualBlock: [1, residualBlock],
  convolution1d: [1, convolution1d],
  integerProduct: [1, integerProduct],
  integerConvolution: [1, integerConvolution],
  activation: [1, activation],
  batchNorm: [1, (b, x) => batchNorm(b, b.float(x))],
  layerNorm: [2, (b, x) => normalisation(b, b.float(x))],
  channelNorm: [1, (b, x) => channelNorm(b, b.float(b.image(x)))],
  pixels: [1, (b, x) => pixels(b, b.image(x))],
  maxPool: [1, pool('maxPool2d', 'ceilMode', keeps)],
  avgPool: [1, pool('avgPool2d', 'countIncludePad', interpolates)],
  softmax: [3, (b, x) => softmax(b, b.float(x), b.axis(x))],
  logSoftmax: [1, (b, x) => b.apply('logSoftmax', [b.float(x)], { axis: b.axis(x) }, normalises)],
  maskedSoftmax: [1, maskedSoftmax],
  attention: [2, (b, x) => attention(b, b.float(x))],
  selfAttention: [1, (b, x) => selfAttention(b, b.float(x))],
};
