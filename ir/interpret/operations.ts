import { bytesOf, type DType, isFloat, type Scalar } from '../dtype.ts';
import type { BinaryOp, UnaryOp } from '../expr.ts';

// What each operation means, before its result is rounded or wrapped to its type. Written for clarity, not speed.

const { abs, atan2, exp, floor, imul, log1p, max, min, PI, sign, sqrt, trunc } = Math;

function roundToEven(x: number): number {
  const nearest = Math.round(x);
  const even = nearest - x === 0.5 && nearest % 2 !== 0 ? nearest - 1 : nearest;
  return even === 0 ? 0 * x : even;
}

/** By the series with positive terms, which loses nothing to cancellation. */
function erf(x: number): number {
  if (!(abs(x) < 6)) return sign(x);
  let total = 0;
  for (let n = 0, term = x; total + term !== total; term *= (2 * x * x) / (2 * ++n + 1)) total += term;
  return x === 0 ? x : max(-1, min(1, (2 / sqrt(PI)) * exp(-x * x) * total));
}

const FUNCTIONS: Partial<Record<UnaryOp, (x: number) => number>> = {
  exp2: (x) => 2 ** x,
  rsqrt: (x) => 1 / sqrt(x),
  round: roundToEven,
  sigmoid: (x) => (x < 0 ? exp(x) / (1 + exp(x)) : 1 / (1 + exp(-x))),
  softplus: (x) => max(x, 0) + log1p(exp(-abs(x))),
  erf,
};

export function unaryOperation(op: UnaryOp, dtype: DType): (a: Scalar) => Scalar {
  if (op === 'neg') return (a) => -a;
  if (op === 'abs') return (a) => (typeof a === 'number' ? abs(a) : a < 0n ? -a : a);
  if (op === 'not') return dtype === 'bool' ? (a) => (a ? 0 : 1) : (a) => ~a;
  if (op === 'popcount')
    return (a) =>
      BigInt.asUintN(8 * bytesOf(dtype), BigInt(a))
        .toString(2)
        .replaceAll('0', '').length;
  return (FUNCTIONS[op] ?? Math[op as 'sqrt']) as (a: Scalar) => Scalar;
}

function floatFloorMod(a: number, b: number): number {
  const rest = a % b;
  if (rest === 0) return b < 0 ? -0 : 0;
  return rest < 0 !== b < 0 ? rest + b : rest;
}

/** NumPy's: the quotient that goes with the remainder, which `floor(a / b)` is not when the division rounds up. */
function floatFloorDiv(a: number, b: number): number {
  if (b === 0) return a / b;
  const rest = a % b;
  const whole = (a - rest) / b - (rest !== 0 && rest < 0 !== b < 0 ? 1 : 0);
  return whole === 0 ? 0 * (a / b) : floor(whole) + (whole - floor(whole) > 0.5 ? 1 : 0);
}

type Operations<T> = Partial<Record<BinaryOp, (a: T, b: T) => Scalar>>;

const COMPARISONS: Operations<Scalar> = {
  lt: (a, b) => (a < b ? 1 : 0),
  le: (a, b) => (a <= b ? 1 : 0),
  eq: (a, b) => (a === b ? 1 : 0),
  ne: (a, b) => (a !== b ? 1 : 0),
};

const ON_FLOATS: Operations<number> = {
  add: (a, b) => a + b,
  sub: (a, b) => a - b,
  mul: (a, b) => a * b,
  div: (a, b) => a / b,
  min,
  max,
  atan2,
  pow: (a, b) => (a === 1 || (a === -1 && abs(b) === Infinity) ? 1 : a ** b),
  floorDiv: floatFloorDiv,
  floorMod: floatFloorMod,
  truncDiv: (a, b) => trunc(a / b),
  truncMod: (a, b) => a % b,
};

/** Shortcuts for integers of up to 32 bits, which every index is. */
const ON_SMALL_INTEGERS: Operations<number> = {
  add: (a, b) => a + b,
  sub: (a, b) => a - b,
  mul: imul,
  pairDot: (a, b) => ((a << 16) >> 16) * ((b << 16) >> 16) + (a >> 16) * (b >> 16),
  quadDot: (a, b) => [0, 8, 16, 24].reduce((sum, by) => sum + ((a << by) >> 24) * ((b << by) >> 24), 0),
  pairSub: (a, b) => ((a - b) & 0xffff) | (((a >> 16) - (b >> 16)) << 16),
  pairShiftRight: (a, b) => (((a << 16) >> (16 + b)) & 0xffff) | ((a >> (16 + b)) << 16),
  min,
  max,
  and: (a, b) => a & b,
  or: (a, b) => a | b,
  floorDiv: (a, b) => (b === 0 ? 0 : floor(a / b)),
  floorMod: (a, b) => (b === 0 ? 0 : a - b * floor(a / b)),
};

function integerPower(base: bigint, exponent: bigint): bigint {
  if (exponent < 0n) return base === 1n || base === -1n ? base ** (exponent & 1n) : 0n;
  let result = 1n;
  for (let rest = exponent, square = base; rest > 0n; rest >>= 1n, square = BigInt.asUintN(64, square * square)) {
    if (rest & 1n) result = BigInt.asUintN(64, result * square);
  }
  return result;
}

function onIntegers(width: bigint): Operations<bigint> {
  const floorMod = (a: bigint, b: bigint): bigint => (b === 0n ? 0n : ((a % b) + b) % b);
  const places = (count: bigint): bigint => (count < 0n || count > width ? width : count);
  return {
    add: (a, b) => a + b,
    sub: (a, b) => a - b,
    mul: (a, b) => a * b,
    min: (a, b) => (a < b ? a : b),
    max: (a, b) => (a > b ? a : b),
    pow: integerPower,
    floorDiv: (a, b) => (b === 0n ? 0n : (a - floorMod(a, b)) / b),
    floorMod,
    truncDiv: (a, b) => (b === 0n ? 0n : a / b),
    truncMod: (a, b) => (b === 0n ? 0n : a % b),
    and: (a, b) => a & b,
    or: (a, b) => a | b,
    xor: (a, b) => a ^ b,
    shiftLeft: (a, b) => a << places(b),
    shiftRight: (a, b) => a >> places(b),
  };
}

export function binaryOperation(op: BinaryOp, dtype: DType): (a: Scalar, b: Scalar) => Scalar {
  const direct = COMPARISONS[op] ?? (isFloat(dtype) ? ON_FLOATS[op] : bytesOf(dtype) <= 4 && ON_SMALL_INTEGERS[op]);
  if (direct) return direct as (a: Scalar, b: Scalar) => Scalar;
  const exact = onIntegers(BigInt(8 * bytesOf(dtype)))[op] as (a: bigint, b: bigint) => Scalar;
  return (a, b) => exact(BigInt(a), BigInt(b));
}
