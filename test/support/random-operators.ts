import { int } from '../../ir/construct.ts';
import { DTYPES, isFloat } from '../../ir/dtype.ts';
import { adds, curve, keeps, multiplies, normalises, snaps } from './rounding.ts';

// The operators of random graphs. `b` is the builder of test/support/random-graphs.ts, and `x` the node to start from.

const unary = (names, rule) => (b, x) => b.apply(b.dice.pick(names), [x], {}, rule);
const binary = (names, rule) => (b, x) => b.apply(b.dice.pick(names), b.dice.shuffle([x, b.partner(x)]), {}, rule);
const reduction = (names, rule) => (b, x) =>
  b.apply(b.dice.pick(names), [x], { axis: b.axes(x), keepdims: b.dice.chance(0.6) }, rule);
const view = (name, attrs) => (b, x) => b.apply(name, [x], attrs(b, x, x.tensor.shape), keeps);
const onIntegers = (move) => (b, x) => !isFloat(x.tensor.dtype) && move(b, x);

function reshaped({ dice }, _, shape) {
  const i = dice.int(0, shape.length - 1);
  const factor = dice.pick([2, 3, 4].filter((each) => shape[i]?.value % each === 0));
  if (factor && dice.chance(0.5)) return { shape: shape.toSpliced(i, 1, shape[i].value / factor, factor) };
  return {
    shape: dice.chance(0.25)
      ? dice.shuffle(shape)
      : shape.toSpliced(
          i,
          2,
          shape.slice(i, i + 2).reduce((a, b) => a.mul(b), int(1)),
        ),
  };
}

function product(b, x) {
  const { dice, inputs } = b;
  const { shape, dtype } = x.tensor;
  const [k, columns] = [shape.at(-1), inputs.extent(dice)];
  if (!k) return undefined;
  if (dice.chance(0.3))
    return b.apply(
      'dense',
      [x, dice.chance(0.2) && shape.length === 2 ? x : b.fresh([columns, k], dtype, 0.6)],
      {},
      multiplies,
      [k],
    );
  const right = b.fresh(
    dice.chance(0.1) ? [k] : [...(dice.chance(0.5) ? shape.slice(0, -2) : []), k, columns],
    dtype,
    0.5,
  );
  return b.apply('matmul', [x, right], {}, multiplies, [k]);
}

function convolution(b, given) {
  const x = b.image(given);
  const { dice } = b;
  const [size, attrs] = b.window();
  const channels = x.tensor.shape[1];
  const groups = dice.pick([1, 1, 2, channels.value].filter((each) => channels.value % each === 0)) ?? 1;
  const [inner, outer] = [channels.floorDiv(groups), dice.pick(groups > 2 ? [1, 1, 2] : [1, 3, 4, 8, 10, 16, 33])];
  const isTransposed = dice.chance(0.12);
  const weights = b.fresh(
    isTransposed ? [channels, outer, ...size] : [outer * groups, inner, ...size],
    x.tensor.dtype,
    0.7,
  );
  return b.apply(isTransposed ? 'conv2dTranspose' : 'conv2d', [x, weights], { ...attrs, groups }, multiplies, [
    inner,
    ...size,
  ]);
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

function attention(b, x) {
  const { shape, dtype } = x.tensor;
  if (shape.length < 2) return;
  const [batch, keys] = [shape.slice(0, -2), b.inputs.extent(b.dice)];
  let scores = b.apply('matmul', [x, b.fresh([...batch, shape.at(-1), keys], dtype, 0)], {}, multiplies, [
    shape.at(-1),
  ]);
  if (b.dice.chance(0.4)) scores = b.apply('add', [scores, b.partner(scores)], {}, adds);
  b.apply(
    'matmul',
    [softmax(b, scores, -1), b.fresh([...batch, keys, b.inputs.extent(b.dice)], dtype, 0)],
    {},
    multiplies,
    [keys],
  );
}

function concatenation(b, x) {
  const axis = b.axis(x);
  const { shape, dtype, rank } = x.tensor;
  if (rank === 0) return;
  const fits = ({ tensor }) =>
    tensor.dtype === dtype &&
    tensor.rank === rank &&
    tensor.shape.every((dim, i) => dim === shape[i] || i === (axis + rank) % rank);
  const made = () => {
    const input = b.fresh(shape.with(axis, int(b.dice.int(0, 5))), dtype);
    return b.dice.chance(0.5) ? input : b.apply('cumsum', [input], { axis }, adds);
  };
  const computed = () => b.apply('abs', [b.dice.chance(0.5) ? made() : x], {}, keeps);
  const other = () => b.dice.pick([() => b.dice.pick(b.nodes.filter(fits)) ?? x, made, computed, computed])();
  b.apply('concatenate', b.dice.shuffle([x, ...Array.from({ length: b.dice.int(1, 2) }, other)]), { axis }, keeps);
}

/** For each family of operators: its weight, and how to apply one to `x`. */
export const MOVES = {
  plain: [4, unary(['negative', 'abs', 'relu'], keeps)],
  stepped: [1, unary(['sign', 'floor', 'round', 'isnan', 'isinf', 'logicalNot', 'bitwiseNot'], snaps)],
  smooth: [
    3,
    (b, x) =>
      unary(
        ['tanh', 'sigmoid', 'erf', 'gelu', 'softplus'],
        curve(() => 1.2),
      )(b, b.float(x)),
  ],
  clip: [1, view('clip', ({ dice }) => ({ min: dice.int(0, 1), max: 3 }))],
  cast: [
    3,
    (b, x) => b.apply('cast', [x], { dtype: b.dice.pick([...DTYPES, 'float32', 'float32']) }, x.rounds ? adds : snaps),
  ],
  add: [6, binary(['add', 'subtract'], adds)],
  multiply: [3, binary(['multiply'], multiplies)],
  extreme: [2, binary(['maximum', 'minimum'], keeps)],
  compare: [1, binary(['equal', 'less', 'greaterEqual', 'floorDivide', 'floorMod', 'truncMod'], snaps)],
  integer: [
    3,
    onIntegers(binary(['divide', 'floorDivide', 'floorMod', 'power', 'bitwiseXor', 'leftShift', 'rightShift'], snaps)),
  ],
  where: [1, (b, x) => b.apply('where', [b.partner(x, 'bool'), x, b.partner(x)], {}, keeps)],
  reshape: [3, view('reshape', reshaped)],
  transpose: [3, view('transpose', (b, _, shape) => ({ axes: b.dice.shuffle([...shape.keys()]) }))],
  flip: [1, view('flip', (b, x) => ({ axis: b.axis(x) }))],
  broadcastTo: [1, view('broadcastTo', (b, _, shape) => ({ shape: [b.inputs.extent(b.dice), ...shape] }))],
  slice: [
    2,
    view('stridedSlice', (b, x) => ({
      axes: [b.axis(x)],
      begin: [b.dice.pick([null, 0, 1, -2])],
      end: [b.dice.pick([null, null, -1, 5])],
      strides: b.dice.pick([1, 1, 2, 3, -1, -2]),
    })),
  ],
  split: [1, view('split', (b, x) => ({ axis: b.axis(x), sections: b.dice.pick([2, [1], [1, 3]]) }))],
  repeat: [1, view('repeat', (b, x) => ({ axis: b.axis(x), repeats: b.dice.int(2, 3) }))],
  pad: [
    2,
    view('pad', ({ dice }, _, shape) => ({
      before: shape.map(() => dice.pick([0, 0, 1, 2])),
      after: shape.map(() => dice.pick([0, 0, 1, 3])),
      mode: dice.pick(['constant', 'constant', 'edge', 'reflect', 'wrap']),
    })),
  ],
  concatenate: [3, concatenation],
  take: [
    1,
    (b, x, axis = b.axis(x)) =>
      x.tensor.rank > 0 &&
      b.apply('take', [x, b.positions(x, axis, b.inputs.shape(b.dice, b.dice.int(0, 2), 12))], { axis }, keeps),
  ],
  scatter: [
    1,
    (b, x, axis = b.axis(x)) => {
      if (x.tensor.rank === 0) return;
      const shape = x.tensor.shape.with(axis, int(b.dice.int(1, 5)));
      b.apply(
        'scatterElements',
        [x, b.positions(x, axis, shape), b.fresh(shape, x.tensor.dtype)],
        { axis, reduction: b.dice.pick(['none', 'max']) },
        keeps,
      );
    },
  ],
  sum: [4, reduction(['sum'], adds)],
  mean: [
    2,
    reduction(
      ['mean'],
      Object.assign((...args) => adds(...args, true), { rounds: true }),
    ),
  ],
  max: [3, reduction(['max', 'min'], keeps)],
  argmax: [1, reduction(['argmax', 'argmin'], snaps)],
  prod: [1, onIntegers(reduction(['prod'], snaps))],
  cumsum: [1, (b, x) => b.apply('cumsum', [x], { axis: b.axis(x) }, adds)],
  topk: [1, (b, x) => b.apply('topk', [x], { axis: b.axis(x), k: b.dice.int(1, 2) }, snaps)],
  product: [5, product],
  convolution: [4, convolution],
  maxPool: [
    1,
    (b, x, [poolSize, attrs] = b.window()) =>
      b.apply('maxPool2d', [b.image(x)], { ...attrs, poolSize, ceilMode: b.dice.chance(0.3) }, keeps, poolSize),
  ],
  avgPool: [
    1,
    (b, x, [poolSize, attrs] = b.window()) =>
      b.apply(
        'avgPool2d',
        [b.float(b.image(x))],
        { ...attrs, poolSize, countIncludePad: b.dice.chance(0.5) },
        curve(() => 1),
        poolSize,
      ),
  ],
  softmax: [3, (b, x) => softmax(b, b.float(x), b.axis(x))],
  layerNorm: [2, (b, x) => b.apply('layerNorm', [b.float(x)], { axis: b.axis(x), epsilon: 4 }, normalises)],
  attention: [2, (b, x) => attention(b, b.float(x))],
};
