import { topi } from '../../index.ts';
import { applied, expectResult } from '../support/operators.ts';
import { nested, numbersOf } from '../support/tensors.ts';

const [inf, nan] = [Infinity, Number.NaN];
const { exp, sqrt } = Math;

test.each(
  [
    ['negative', [1, -inf], [-1, inf]],
    ['abs', [-2, nan], [2, nan]],
    ['sign', [-3, 0, 0.1, nan], [-1, 0, 1, nan]],
    ['exp', [1, -inf], [Math.E, 0]],
    ['log', [2, 0, -1], [Math.LN2, -inf, nan]],
    ['sqrt', [9], [3]],
    ['rsqrt', [4, 0], [0.5, inf]],
    ['tanh', [0.5, 100], [0.4621172, 1]],
    ['sigmoid', [0, -200], [0.5, 0]],
    ['erf', [1], [0.8427008]],
    ['relu', [-1, 2, nan], [0, 2, nan]],
    ['gelu', [1, -1], [0.8413447, -0.1586553]],
    ['softplus', [0, 200], [Math.LN2, 200]],
    ['floor', [-1.5], [-2]],
    ['ceil', [-1.5], [-1]],
    ['round', [0.5, 1.5, 2.5, -2.5], [0, 2, 2, -2]],
    ['isnan', [nan, inf], [1, 0], 'bool'],
    ['isinf', [nan, -inf], [0, 1], 'bool'],
  ].map(([name, x, want, dtype]) => ({ name, x, want, dtype })),
)('$name of $x', ({ name, x, want, dtype }) => {
  expectResult(topi[name], [nested(x)], nested(want, dtype));
});

test.each([
  ['add', [9, -5, 5, 7]],
  ['subtract', [5, -9, 9, 7]],
  ['multiply', [14, -14, -14, 0]],
  ['divide', [3, -3, -3, 0]],
  ['floorDivide', [3, -4, -4, 0]],
  ['floorMod', [1, 1, -1, 0]],
  ['truncMod', [1, -1, 1, 0]],
  ['power', [49, 49, 0, 1]],
  ['maximum', [7, 2, 7, 7]],
  ['minimum', [2, -7, -2, 0]],
  ['equal', [0, 0, 0, 0]],
  ['greater', [1, 0, 1, 1]],
  ['less', [0, 1, 0, 0]],
])('%s of integers', (name, want) => {
  expect(numbersOf(applied(topi[name], [nested([7, -7, 7, 7], 'int32'), nested([2, 2, -2, 0], 'int32')]))).toEqual(
    want,
  );
});

test.each([
  ['equal', [1, 0, 0]],
  ['greater', [0, 0, 0]],
  ['less', [0, 1, 0]],
])('%s at a tie, below it and at NaN', (name, want) => {
  expectResult(topi[name], [nested([2, 1, nan]), nested(2)], nested(want, 'bool'));
});

test('clip, cast and where', () => {
  const x = nested([-300.5, 0, 2.9, nan]);
  expectResult((v) => topi.clip(v, { min: -1, max: 2 }), [x], nested([-1, 0, 2, nan]));
  expectResult((v) => topi.clip(v, { max: 2 }), [nested([-9, 9], 'int8')], nested([-9, 2], 'int8'));
  expectResult((v) => topi.cast(v, { dtype: 'int8' }), [x], nested([-128, 0, 2, 0], 'int8'));
  expectResult(
    topi.where,
    [nested([[1], [0]], 'bool'), nested([1, 2, 3]), nested(9)],
    nested([
      [1, 2, 3],
      [9, 9, 9],
    ]),
  );
});

test('reductions take one axis, a list or all', () => {
  const x = nested([
    [1, 5, 5],
    [4, -2, 6],
  ]);
  expectResult(topi.sum, [x], nested(19));
  expectResult((v) => topi.prod(v, { axis: 0 }), [x], nested([4, -10, 30]));
  expectResult((v) => topi.max(v, { axis: -1, keepdims: true }), [x], nested([[5], [6]]));
  expectResult((v) => topi.min(v, { axis: [1, 0] }), [x], nested(-2));
  expectResult((v) => topi.mean(v, { axis: 0 }), [x], nested([2.5, 1.5, 5.5]));
  expectResult((v) => topi.argmax(v, { axis: 1 }), [x], nested([1, 2], 'int64'));
  expectResult(topi.argmin, [x], nested(4, 'int64'));
  expectResult(topi.max, [nested([])], nested(-inf));
  expect(() => applied(topi.argmax, [nested([])])).toThrow('empty axis');
});

test('a mean does not overflow in its own type', () => {
  expectResult(topi.mean, [nested([100, 120, 127], 'int8')], nested(115, 'int8'));
  expectResult(topi.mean, [nested([60000, 60000], 'float16')], nested(60000, 'float16'));
});

test('running sums and products', () => {
  const x = nested([
    [1, 2, 3],
    [4, 5, 6],
  ]);
  expectResult(topi.cumsum, [x], nested([1, 3, 6, 10, 15, 21]));
  expectResult(
    (v) => topi.cumsum(v, { axis: 1, exclusive: true, reverse: true }),
    [x],
    nested([
      [5, 3, 0],
      [11, 6, 0],
    ]),
  );
  expectResult(
    (v) => topi.cumprod(v, { axis: 0, exclusive: true }),
    [x],
    nested([
      [1, 1, 1],
      [1, 2, 3],
    ]),
  );
  expectResult(topi.cumsum, [nested([2048, 1, 1], 'float16')], nested([2048, 2048, 2050], 'float16'));
});

test('softmax stays finite for large inputs', () => {
  const total = 1 + exp(1) + exp(2);
  expectResult(
    topi.softmax,
    [nested([1000, 1001, 1002, -inf])],
    nested([1 / total, exp(1) / total, exp(2) / total, 0]),
  );
});

test.each(['float32', 'float16'])('layer_norm of %s keeps a small variance beside a large mean', (dtype) => {
  const operands = [
    [
      [999, 1000, 1001],
      [-600, 0, 600],
    ],
    [1, 2, 3],
    [0, 1, 0],
  ].map((list) => nested(list, dtype));
  const row = [-sqrt(1.5), 1, 3 * sqrt(1.5)];
  expectResult(topi.layerNorm, operands, nested([row, row], dtype));
});
