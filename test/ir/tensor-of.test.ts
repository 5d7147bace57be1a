import { te, tensorOf } from '../../index.ts';
import { DTYPES } from '../../ir/dtype.ts';
import { numbersOf } from '../support/tensors.ts';
import { warningsOf } from '../support/warnings.ts';

test.each(DTYPES)('%s takes booleans, numbers and bigints alike', (dtype) => {
  expect(numbersOf(tensorOf(dtype, [6], [true, false, 1, 0, 1n, 0n]))).toEqual([1, 0, 1, 0, 1, 0]);
});

test('rows may be nested lists or typed arrays', () => {
  expect(numbersOf(tensorOf('int8', [2, 2], [[1, 2], Float32Array.of(3, 4)]))).toEqual([1, 2, 3, 4]);
  expect(tensorOf('float32', [2, 0], [[], []]).shape).toEqual([2, 0]);
});

test.each([
  [['float32', [2, 3], [1, 2]], /shape \[2,3\], but its data has 2 elements/],
  [['float32', [2], Int8Array.of(1, 2, 3)], /shape \[2\], but its data has 3 elements/],
  [['float32', [2, 1], [[1, 2]]], /its data has the shape \[1,2\]/],
  [['float32', [2, 2], [[1, 2], [3]]], /rows of different lengths/],
  [['float32', [2], [1, '2']], /has "2" among its data/],
  [['float32', [2], [1, undefined]], /has undefined among its data/],
  [['float', [1], [1]], /no type "float"/],
  [['float32', [te.size('n')], [1]], /needs numbers as its shape/],
  [['float32', [2 ** 31], []], /past the limit/],
])('refuses case %#', (args, message) => expect(() => tensorOf(...args)).toThrow(message));

test.each([
  ['uint8', 300, 44],
  ['int32', 1.5, 1],
  ['int64', -1.5, -1],
  ['float16', 1e6, Infinity],
])('%s cannot hold %d, and says so', (dtype, given, held) => {
  const warnings = warningsOf(() => expect(numbersOf(tensorOf(dtype, [], [given]))).toEqual([held]));
  expect(warnings).toEqual([`the element ${given} does not fit in ${dtype}, and becomes ${held}`]);
});
