import { FUNCTIONS } from '../../../frontend/tc/functions.ts';
import { DTYPES } from '../../../ir/dtype.ts';
import { graphOf, run } from '../../support/comprehensions.ts';
import { warningsOf } from '../../support/warnings.ts';

const formula = (text, parameters = '') => `def f(${parameters}) -> (Y) { Y = ${text} }`;
const typeOf = (text, parameters) => graphOf(formula(text, parameters)).outputs.get('Y').dtype;

test.each([
  ['017 + 0x1F + 0b11 + 0', 49],
  ['10u + 10ULL', 20],
  ['1. + .5 + 25e-2 + 1.5E1f + 0x1.8p1 + 0x.8P-1', 20],
  ['true + true + false', 2],
  ['-INFINITY', -Infinity],
  ['NAN', Number.NaN],
  ['M_PI', Math.fround(Math.PI)],
])('the literals %s are %d', (text, value) => {
  expect(run(formula(text)).Y).toBe(value);
});

// Each has another value if its operators group otherwise.
const OPERATIONS = [
  ['a + b * c', 13],
  ['a - b - c', 2],
  ['a / c * b', 9],
  ['-a / c', -4],
  ['-a % b', 2],
  ['a % -b', -2],
  ['a / (b - b)', 0],
  ['a << c + 1', 56],
  ['-a >> 1', -4],
  ['b < a >> 1', 0],
  ['a > b == b >= c', 1],
  ['a <= b != c', 1],
  ['a & b == b', 1],
  ['a ^ b & c', 5],
  ['c | a ^ b', 6],
  ['a || b && 0', 1],
  ['c && b | 4', 1],
  ['!a + ~b + +c + - -a', 5],
  ['a < b ? a : c < b ? c : b', 2],
  ['a || 0 ? b : c', 3],
  ['a / 2.0', 3.5],
  ['-7.5 % b', 1.5],
  ['(a > b) + (a > c)', 2],
  ['int(-a / 2.0) + byte(a * 40)', 21],
];

describe.each(OPERATIONS)('%s', (text, value) => {
  test('on run-time values', () => {
    expect(run(formula(text, 'int a, int b, int c'), { a: 7, b: 3, c: 2 }).Y).toBe(value);
  });
  test('on literals', () => {
    expect(run(formula(text.replace(/\b[abc]\b/g, (name) => ({ a: 7, b: 3, c: 2 })[name]))).Y).toBe(value);
  });
});

test.each([
  ['int64 a, half b', 'a + b', 'float16'],
  ['float a, double b', 'a * b', 'float64'],
  ['half a, bfloat16 b', 'a - b', 'float32'],
  ['byte a, int16 b', 'a + b', 'int16'],
  ['int a, uint32 b', 'a + b', 'uint32'],
  ['byte a', 'a + 1', 'uint8'],
  ['half a', 'a * 0.5', 'float16'],
  ['half a', 'a * (a > 0 ? 1.0 : 0.1)', 'float16'],
  ['int64 a', 'a * 0.5', 'float32'],
  ['int a', 'sqrt(a)', 'float32'],
  ['int8 a', 'max(a, 0) + abs(a)', 'int8'],
  ['bool a', 'a & a', 'bool'],
  ['bool a', 'a + a', 'int32'],
  ['', '3000000000', 'int64'],
  ...DTYPES.map((dtype) => [`${dtype} a`, `${dtype}(double(a))`, dtype]),
])('with %s, %s is %s', (parameters, text, dtype) => {
  expect(typeOf(text, parameters)).toBe(dtype);
});

test('literals keep the digits of a double', () => {
  expect(run(formula('a * (1.0 / 3) * sqrt(2)', 'double a'), { a: 1 }).Y).toBe((1 / 3) * Math.SQRT2);
  expect(run(formula('a * (a > 0 ? 0.1 : 0.2)', 'double a'), { a: 1 }).Y).toBe(0.1);
  expect(run('def f() -> (double Y) { Y = 0.1 }').Y).toBe(0.1);
});

test('a literal that its type loses gets one warning, with its place', () => {
  const warnings = warningsOf(() => graphOf(formula('a + 1e-9', 'half a')));
  expect(warnings).toEqual(['f.tc:1:24: the literal 1e-9 becomes 0 in float16']);
});

const ANSWERS = {
  rsqrt: (x) => x ** -0.5,
  sigmoid: (x) => 1 / (1 + Math.exp(-x)),
  softplus: (x) => Math.log(1 + Math.exp(x)),
  erf: () => 0.7111556336535151,
  fabs: Math.abs,
  rint: Math.round,
  nearbyint: Math.round,
  exp2: (x) => 2 ** x,
  fmod: (x, y) => x % y,
  fmin: Math.min,
  fmax: Math.max,
  fdim: (x, y) => x - y,
  fma: (x, y, z) => x * y + z,
  copysign: (x) => -x,
};

test.each([...FUNCTIONS].filter(([name]) => FUNCTIONS.has(`${name}f`)))('%s is the C function', (name, { arity }) => {
  const args = [name === 'acosh' ? 1.75 : 0.75, -0.5, 3].slice(0, arity);
  const [x, y = 0, z = 0] = args;
  for (const spelling of [name, `${name}f`]) {
    const text = formula(`${spelling}(${['x', 'y', 'z'].slice(0, arity)})`, 'double x, double y, double z');
    expect(run(text, { x, y, z }).Y).toBeCloseTo((ANSWERS[name] ?? Math[name])(...args), 14);
  }
});

test.each([
  ['log2(x)', 2 ** 29, 29],
  ['log10(x)', 1000, 3],
  ['cbrt(x)', -27, -3],
  ['hypot(3 * x, 4 * x)', 2 ** 100, 5 * 2 ** 100],
  ['hypot(x, x)', 0, 0],
  ['hypot(x, NAN)', -Infinity, Infinity],
  ['copysign(2, x)', -0, -2],
  ['round(x) + round(0.5)', 2.5, 2],
  ['fmax(x, 0)', Number.NaN, Number.NaN],
  ['isnan(x) + 2 * isinf(x) + 4 * isfinite(x)', Number.NaN, 1],
  ['isnan(x) + 2 * isinf(x) + 4 * isfinite(x)', -Infinity, 2],
  ['isnan(x) + 2 * isinf(x) + 4 * isfinite(x)', 1, 4],
])('%s at %d is %d', (text, x, value) => {
  expect(run(formula(text, 'float x'), { x }).Y).toBe(value);
});
