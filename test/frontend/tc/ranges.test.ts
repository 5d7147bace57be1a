import fc from 'fast-check';
import { canFault } from '../../../ir/traverse.ts';
import { exprsIn, stagesOf } from '../../../te/definition.ts';
import { graphOf, run } from '../../support/comprehensions.ts';
import { fuzz } from '../../support/fuzz.ts';
import { warningsOf } from '../../support/warnings.ts';

const X = [10, 11, 12, 13, 14];
const over = (body, more = '') => `def f(float(N) X${more}) -> (Y) { ${body} }`;
const upTo = (count) => [...Array(count).keys()];

describe.each([
  ['symbolic', {}],
  ['fixed', { dims: { N: 5 } }],
])('with %s sizes', (_, options) => {
  test.each([
    ['Y(i) = X(i + 2)', [12, 13, 14]],
    ['Y(i) = X(i + 1) - X(i)', [1, 1, 1, 1]],
    ['Y(i) = X(2*i)', [10, 12, 14]],
    ['Y(i) = X(N - 1 - i)', [14, 13, 12, 11, 10]],
    ['Y(i) = X(N - 1 - 2*i)', [14, 12, 10]],
    ['Y(i) = X(3 + i/2)', [13, 13, 14, 14]],
    ['Y(i) = X(1 - i/3)', [11, 11, 11, 10, 10, 10]],
    ['Y(i) = X(max(i - 1, 0))', [10, 10, 11, 12, 13, 14]],
    ['Y(i) = X(min(i + 1, N - 1)) - X(i)', [1, 1, 1, 1, 0]],
    ['Y(i) = X((i + 3) % N) where exists X(i)', [13, 14, 10, 11, 12]],
    ['Y(i) +=! X(i + k) where k in 0:3', [33, 36, 39]],
    ['Y(i) +=! X(i + 1 + k) * k where k in -1:2', [2, 2, 2]],
    ['Y(i) max=! X(j) where j = 2*i + k, k in 0:two, two = 2', [11, 13]],
    ['Y +=! k where k in 2:N', 9],
    ['Y +=! 1 where k in 7:N', 0],
    ['Y(i) = X(i) + (i > 0 ? X(i - 1) : 0) + (i + 1 < N ? X(i + 1) : 0)', [21, 33, 36, 39, 27]],
    ['Y(i) = X(i) + (i + 1 < N ? next : 0) where next = X(i + 1)', [21, 23, 25, 27, 14]],
    ['Y(i) = i < 2 ? X(i + 1) : 0', [11, 12, 0, 0]],
    ['Y(i) = i > 0 && X(i - 1) > 11 where i in 0:N', [0, 0, 0, 1, 1]],
  ])('%s', (body, Y) => {
    expect(run(over(body), { X }, options)).toEqual({ Y });
  });
});

test('an index gets the largest range that a search finds', () => {
  const subscript = fc.record({
    stride: fc.integer({ min: -3, max: 3 }).filter((stride) => stride !== 0),
    dilation: fc.integer({ min: -2, max: 2 }),
    offset: fc.nat(12),
    divisor: fc.integer({ min: 1, max: 3 }),
  });
  const check = (subscripts, N, isFixed) => {
    const position = ({ stride, dilation, offset, divisor }, i, k) =>
      Math.floor((stride * i + dilation * k + offset) / divisor);
    const positions = (i) => subscripts.flatMap((each) => [0, 1].map((k) => position(each, i, k)));
    const extent = upTo(100).findIndex((i) => positions(i).some((at) => at < 0 || at >= N));
    fc.pre(extent > 0);
    const reads = subscripts.map((s) => `X((${s.stride}*i + ${s.dilation}*k + ${s.offset}) / ${s.divisor})`);
    const { Y } = run(
      over(`Y(i) +=! ${reads.join(' + ')} where k in 0:2`),
      { X: upTo(N) },
      { dims: isFixed ? { N } : {} },
    );
    expect(Y).toEqual(upTo(extent).map((i) => positions(i).reduce((a, b) => a + b, 0)));
  };
  const subscripts = fc.array(subscript, { minLength: 1, maxLength: 3 });
  fuzz(fc.property(subscripts, fc.integer({ min: 1, max: 16 }), fc.boolean(), check), 200);
});

test('two sizes limit an index to the smaller', () => {
  const text = over('Y(i) = X(i) + Z(i)', ', float(M) Z');
  expect(run(text, { X, Z: [1, 2] }).Y).toEqual([11, 13]);
  expect(run(text, { X: [1], Z: X }).Y).toEqual([11]);
});

test('a range with no room is empty, with a warning if that is known at build time', () => {
  const text = over('Y(i) = X(i + 7)');
  expect(run(text, { X }).Y).toEqual([]);
  const warnings = warningsOf(() => expect(run(text, { X }, { dims: { N: 5 } }).Y).toEqual([]));
  expect(warnings).toEqual([expect.stringMatching(/^f.tc:1:\d+: no value of "i"/)]);
});

test.each([
  'Y(i) = i >= 1 && i <= N ? X(i - 1) : 0 where i in 0:N + 2',
  'Y(i) = i < 1 || i > N ? 0 : X(i - 1) where i in 0:N + 2',
])('the guard in %s proves its read', (body) => {
  expect(run(over(body), { X }).Y).toEqual([0, ...X, 0]);
  const [stage] = stagesOf([graphOf(over(body)).outputs.get('Y')]);
  expect(exprsIn(stage.definition).some(canFault)).toBe(false);
});

test.each([
  ['Y(i) = X(i) where i in 0:6', /out of bounds/],
  ['Y(i) = X(i*i) where i in 0:4', /out of range/],
  ['Y(i) = X(i) + (i > 0 ? X(i + 1) : 0)', /out of range/],
  ['Y(i) = X(int(X(i)))', /out of range/],
])('%s cannot be proved, and fails the run', (body, message) => {
  expect(() => run(over(body), { X })).toThrow(message);
});

test('a remainder does not make an empty tensor readable', () => {
  const text = over('Y(i) = X(i % N) where i in 0:3');
  expect(run(text, { X: [1, 2] }).Y).toEqual([1, 2, 1]);
  expect(() => run(text, { X: [] })).toThrow(/divides by a size that is 0/);
  expect(run(over('Y(i) = X(i % N) where i in 0:N'), { X: [] }).Y).toEqual([]);
  expect(run(over('Y(i) = N > 0 ? X(i % N) : 7 where i in 0:1'), { X: [] }).Y).toEqual([7]);
  expect(() => run(over('Y(i) = i < 1 ? X(i % N) : 7 where i in 0:2'), { X: [] })).toThrow(/out of range/);
});

describe.each(['int', 'int64', 'byte'])('a scalar of type %s', (type) => {
  test('is a stride when it is given at build time', () => {
    expect(run(over('Y(i) = X(s*i)', `, ${type} s`), { X }, { constants: { s: 3 } }).Y).toEqual([10, 13]);
  });

  test('is a bound, a size and a value, with each run or at build time', () => {
    const text = `def f(float(N) X, ${type} K) -> (Y, float(1 + int(K)) Z) { Y +=! X(k) where k in 0:K  Z(i) = i * K }`;
    const want = { Y: 21, Z: [0, 2, 4] };
    expect(run(text, { X, K: 2 })).toEqual(want);
    expect(run(text, { X }, { constants: { K: 2 } })).toEqual(want);
    expect(run(text, { X }, { dims: { K: 2 } })).toEqual(want);
    expect(() => run(text, { X, K: 6 })).toThrow(/out of bounds/);
  });
});

test('a run-time size can be a stride, unless it is 0', () => {
  const text = over('Y(i,j) = X(i*W + j) where j in 0:W', ', int W');
  expect(run(text, { X, W: 2 }).Y).toEqual([
    [10, 11],
    [12, 13],
  ]);
  expect(() => run(text, { X, W: 0 })).toThrow(/the stride of i is 0/);
});

test('a scalar that is no size may be negative, and does not count from the end', () => {
  const roll = over('Y(i) = X((i + by) % N) where i in 0:N', ', int by');
  expect(run(roll, { X, by: -1 }).Y).toEqual([14, 10, 11, 12, 13]);
  expect(() => run(over('Y = X(at)', ', int8 at'), { X, at: -1 })).toThrow(/out of range/);
  expect(run(over('Y(i) = X(At(i))', ', int8(M) At'), { X, At: [-1, 1] }).Y).toEqual([14, 11]);
});

test('a scalar that is a size is neither negative nor at odds with a shape', () => {
  expect(() => run(over('Y +=! k where k in lo:N', ', int lo'), { X, lo: -1 })).toThrow(/"lo"/);
  expect(() => run(over('Y +=! X(i)', ', int N'), { X, N: 4 })).toThrow(/"N"/);
  expect(String(graphOf(over('Y(i) = X(i)', ', int N'), { constants: { N: 5 } }).inputs[0].shape)).toBe('5');
});

test('a hash in 64 bits is not narrowed to an index', () => {
  const text = over('Y(i) = X(i * a % N) where i in 0:4', ', int64 a');
  expect(run(text, { X }, { constants: { a: 2000000001 } }).Y).toEqual([10, 11, 12, 13]);
});
