import { assignments, parseConstant, parseShape, parseSize } from '../../driver/cli/values.ts';
import { firstDifference } from '../../driver/compare.ts';
import { tensorOf } from '../../ir/tensor-of.ts';

test.each([
  ['1,3,224', [1, 3, 224]],
  ['[1, 3, 224]', [1, 3, 224]],
  ['(3,)', [3]],
  ['1x3x224', [1, 3, 224]],
  ['batch,0', ['batch', 0]],
  ['', []],
  ['-1,3', undefined],
  ['1.5', undefined],
  ['1,,3', undefined],
])('--shape x=%s', (text, shape) => {
  expect(parseShape(text)).toEqual(shape);
});

test.each([
  ['4', 4],
  ['-1e-3', -0.001],
  ['True', 1],
  ['-inf', -Infinity],
  ['9223372036854775807', 2n ** 63n - 1n],
  ['0,2', [0, 2]],
  ['[2]', [2]],
  ['[]', []],
  ['', undefined],
  ['four', undefined],
])('--const K=%s', (text, value) => {
  expect(parseConstant(text)).toEqual(value);
});

test('names are kept as typed, and each is given once', () => {
  const dims = (...words) => assignments('dim', 'batch=8', words, parseSize);
  expect(Object.entries(dims('input.1=2', '__proto__=3'))).toEqual([
    ['input.1', 2],
    ['__proto__', 3],
  ]);
  expect(() => dims('n=1', 'n=2')).toThrow('"n" twice');
  for (const word of ['n', '=1', 'n=', 'n=-1']) expect(() => dims(word)).toThrow('a form like batch=8');
});

test.each([
  ['float32', [1000, 1e-4, NaN, Infinity], [1000.1, 0, NaN, Infinity], undefined],
  ['float32', [1e-9, 2e-9], [1e-9, 3e-9], 'element 1'],
  ['float32', [1, NaN], [1, 1], 'element 1'],
  ['float32', [1, 3e38], [1, Infinity], 'element 1'],
  ['float64', [1e300, 1e300], [1e300, 2e300], 'element 1'],
  ['int64', [2n ** 60n], [2n ** 60n + 1n], 'element 0'],
  ['float32', [1], [1, 1], 'is float32[1], not float32[2]'],
])('--check allows rounding and nothing else: %#', (dtype, got, want, words) => {
  const [a, b] = [got, want].map((values) => ({ y: tensorOf(dtype, [values.length], values) }));
  expect(firstDifference(a, b)).toEqual(words && expect.stringContaining(words));
});
