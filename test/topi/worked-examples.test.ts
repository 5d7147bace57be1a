import { evaluate, te, topi } from '../../index.ts';
import { stagesOf } from '../../te/definition.ts';
import { expectClose, int64, nested, numbersOf, randomTensor } from '../support/tensors.ts';

const f = nested;
const bool = (values) => nested(values, 'bool');
const int8 = (values) => nested(values, 'int8');
const resultOf = (y) => evaluate({ inputs: [], outputs: { y } }, {}).y;
const apply = (name, operands, attrs = {}) =>
  resultOf(topi[name](...operands.map((value) => te.constant(value)), attrs));
const { abs, exp, max, min, tanh } = Math;

// biome-ignore format: a table
test.each([
  ...'sin cos tan asin acos atan sinh cosh asinh acosh atanh expm1 log1p trunc'.split(' ').map((name) => [name, {}, Math[name]]),
  ['reciprocal', {}, (x) => 1 / x],
  ['leakyRelu', { alpha: 2 }, (x) => (x < 0 ? 2 * x : x)],
  ['elu', { alpha: 2 }, (x) => (x < 0 ? 2 * (exp(x) - 1) : x)],
  ['celu', { alpha: 2 }, (x) => max(0, x) + min(0, 2 * (exp(x / 2) - 1))],
  ['selu', {}, (x) => 1.0507 * (x > 0 ? x : 1.67326 * (exp(x) - 1))],
  ['hardSigmoid', {}, (x) => max(0, min(1, x / 5 + 0.5))],
  ['hardSwish', {}, (x) => (x * max(0, min(6, x + 3))) / 6],
  ['swish', { alpha: 2 }, (x) => x / (1 + exp(-2 * x))],
  ['mish', {}, (x) => x * tanh(Math.log(1 + exp(x)))],
  ['softsign', {}, (x) => x / (1 + abs(x))],
  ['geluTanh', {}, (x) => (x / 2) * (1 + tanh(0.7978845608 * (x + 0.044715 * x ** 3)))],
  ['thresholdedRelu', {}, (x) => (x > 1 ? x : 0)],
  ['shrink', { bias: 1 }, (x) => (abs(x) > 0.5 ? x - Math.sign(x) : 0)],
])('%s follows its formula', (name, attrs, formula) => {
  const points = [-100, -4, -0.75, 0, 0.25, 1, 3.5, 60, Number.NaN];
  expectClose(apply(name, [f(points)], attrs), f(points.map((x) => formula(x))));
});

const GRID = f([
  [1, 2, 3],
  [4, 5, 6],
]);

// biome-ignore format: a table
test.each([
  ['greaterEqual', [f([1, 2, Number.NaN]), f(2)], {}, bool([0, 1, 0])],
  ['lessEqual', [f([1, 3, Number.NaN]), f(1)], {}, bool([1, 0, 0])],
  ['notEqual', [f([1, 3, Number.NaN]), f(1)], {}, bool([0, 1, 1])],
  ['logicalAnd', [int8([2, 2, 0]), int8([1, 0, 0])], {}, bool([1, 0, 0])],
  ['logicalOr', [int8([2, 2, 0]), int8([1, 0, 0])], {}, bool([1, 1, 0])],
  ['logicalXor', [int8([2, 2, 0]), int8([1, 0, 0])], {}, bool([0, 1, 0])],
  ['logicalNot', [int8([2, 0])], {}, bool([0, 1])],
  ['bitwiseAnd', [int8([6]), int8([3])], {}, int8([2])],
  ['bitwiseOr', [int8([6]), int8([3])], {}, int8([7])],
  ['bitwiseXor', [int8([6]), int8([3])], {}, int8([5])],
  ['bitwiseNot', [int8([6])], {}, int8([-7])],
  ['rightShift', [int8([-8, -8]), int8([1, 9])], {}, int8([-4, -1])],
  ['atan2', [f([1]), f([-1])], {}, f([0.75 * Math.PI])],
  ['all', [f([[1, 0], [1, 2]])], { axis: 1 }, bool([0, 1])],
  ['any', [f([[1, 0], [0, 0]])], { axis: 1 }, bool([1, 0])],
  ['norm', [f([3, -4, 5])], { p: 3 }, f(6)],
  ['norm', [f([300, 400], 'float16')], {}, f(500, 'float16')],
  ['variance', [f([10001, 10003])], {}, f(1)],
  ['logSoftmax', [f([0, 200])], {}, f([-200, 0])],
  ['rmsNorm', [f([[1, 7]]), f([5, 10])], { epsilon: 0 }, f([[1, 14]])],
  ['lpNormalize', [f([[3, -4], [0, 0]])], {}, f([[0.6, -0.8], [0, 0]])],
  ['instanceNorm', [f([[[1, 3], [10, 0]]]), f([2, 3]), f([0, 1])], { epsilon: 0 }, f([[[-2, 2], [4, -2]]])],
  ['batchNorm', [f([[[3, 5], [1, 2]]]), f([2, 3]), f([0, 1]), f([1, 2]), f([3, 0])], { epsilon: 1 }, f([[[2, 4], [-2, 1]]])],
  ['lrn', [f([[1, 2, 3]])], { size: 2, alpha: 2, beta: 1, bias: 0 }, f([[1 / 5, 2 / 13, 3 / 9]])],
  ['lrn', [f([[4]])], { size: 1, alpha: 1, bias: 0 }, f([[0.5]])],
  ['biasAdd', [GRID, f([10, 20])], { axis: 0 }, f([[11, 12, 13], [24, 25, 26]])],
  ['globalAvgPool', [f([[[[1, 2], [3, 6]]]])], {}, f([[[[3]]]])],
  ['globalMaxPool', [f([[[[1, 2], [6, 3]]]])], {}, f([[[[6]]]])],
  ['lpPool', [f([[[3, 4, 12]]])], { poolSize: 2, strides: 2, ceilMode: true }, f([[[5, 12]]])],
  ['argmaxPool', [f([[[[0, 9], [9, 0]], [[0, 0], [9, 0]]]])], { poolSize: 2 }, int64([[[[1]], [[6]]]])],
  ['argmaxPool', [f([[[[0, 9], [9, 0]], [[0, 0], [9, 0]]]])], { poolSize: 2, columnMajor: true }, int64([[[[2]], [[5]]]])],
  ['gather', [GRID, int64([[2], [-3]])], { axis: 1 }, f([[3], [4]])],
  ['gatherNd', [GRID, int64([[1, 0], [0, -1]])], {}, f([4, 3])],
  ['gatherNd', [GRID, int64([[1]])], {}, f([[4, 5, 6]])],
  ['gatherNd', [GRID, int64([[2], [1]])], { batchDims: 1 }, f([3, 5])],
  ['stack', [f([1, 2]), f([3, 4])], { axis: -1 }, f([[1, 3], [2, 4]])],
  ['tile', [f([[1, 2]])], { repeats: [2, 2] }, f([[1, 2, 1, 2], [1, 2, 1, 2]])],
  ['tile', [f([[1, 2], [3, 4]])], { repeats: 2 }, f([[1, 2, 1, 2], [3, 4, 3, 4]])],
  ['tile', [f([1, 2])], { repeats: [2, 1] }, f([[1, 2], [1, 2]])],
  ['trilu', [GRID], {}, f([[1, 2, 3], [0, 5, 6]])],
  ['trilu', [GRID, int64(1)], { upper: false }, f([[1, 2, 0], [4, 5, 6]])],
  ['trilu', [GRID, int64(2 ** 32)], { upper: false }, GRID],
  ['eye', [], { rows: 2, columns: 3, k: 1 }, f([[0, 1, 0], [0, 0, 1]])],
  ['full', [], { shape: [2], value: -3, dtype: 'int8' }, int8([-3, -3])],
  ['arange', [], { start: 1, stop: 0, step: -0.375 }, f([1, 0.625, 0.25])],
])('%s gives its worked example (%#)', (name, operands, attrs, want) => {
  expectClose(apply(name, operands, attrs), want);
});

test.each([
  ['DCR', [0, 2, 4, 6, 1, 3, 5, 7]],
  ['CRD', [0, 1, 2, 3, 4, 5, 6, 7]],
])('depth goes to space and back in the mode %s', (mode, want) => {
  const deep = { ...f([0, 1, 2, 3, 4, 5, 6, 7]), shape: [1, 8, 1, 1] };
  expect(numbersOf(apply('depthToSpace', [deep], { blockSize: 2, mode }))).toEqual(want);
  const x = randomTensor([2, 2, 4, 6]);
  expect(apply('depthToSpace', [apply('spaceToDepth', [x], { blockSize: 2, mode })], { blockSize: 2, mode })).toEqual(
    x,
  );
});

test('a range may end at a size', () => {
  const x = te.placeholder([te.size('n')], { name: 'x' });
  const y = topi.arange({ start: 1, stop: 'n', step: 2, dtype: 'int64' });
  expect(evaluate({ inputs: [x], outputs: { y } }, { x: randomTensor([6]) }).y).toEqual(int64([1, 3, 5]));
});

test('batch normalisation is one product and one sum for each element', () => {
  const vector = te.placeholder([3]);
  const y = topi.batchNorm(te.placeholder([2, 3, 4]), vector, vector, vector, vector);
  const full = stagesOf([y]).filter(({ shape }) => shape.length === 3);
  const operations = full.map(
    ({
      definition: {
        values: [value],
      },
    }) => [value.op, value.a.kind, value.b.kind],
  );
  expect(operations).toEqual([
    ['mul', 'load', 'load'],
    ['add', 'load', 'load'],
  ]);
});
