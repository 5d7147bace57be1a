import { bitcast, constant, constantOf, select, unary } from '../../ir/construct.ts';
import { bytesOf, type DType, isUnsigned } from '../../ir/dtype.ts';
import type { Expr } from '../../ir/expr.ts';
import { factor, withLogLimits } from './logarithm.ts';
import { clamp, polynomial, powerOfTwo, reciprocal, roundingShift, timesSignOf } from './pieces.ts';

/** log₂(m) / s in s², where s = (m - 1) / (m + 1), for m in [√½, √2]. */
const LOG2 = [2.885390081790098, 0.9617966733253406, 0.5770835883590466, 0.4116725017329617, 0.3407343507216189];

/** 2ᶠ for |f| ≤ ½. */
const EXP2 = [
  1, 0.6931472028529791, 0.24022647913035858, 0.05550332474353992, 0.009618437444714092, 0.0013398873249984451,
  0.00015353333325353875,
];

/** Up to this power, repeated squaring is cheaper than going through a logarithm. */
const MAX_SQUARED_POWER = 1024;

/** `base` to a power that is not negative. */
function bySquaring(base: Expr, power: bigint): Expr {
  if (power <= 1n) return power === 1n ? base : constant(1, base.dtype);
  const root = bySquaring(base, power / 2n);
  return power % 2n === 1n ? root.mul(root).mul(base) : root.mul(root);
}

/** `x` to a known power, where multiplying or a square root is accurate and cheap. */
export function floatToConstant(x: Expr, y: Expr): Expr | undefined {
  const power = constantOf(y);
  if (power === undefined) return undefined;
  const size = Math.abs(power);
  const signed = (value: Expr): Expr => (power < 0 ? reciprocal(value) : value);
  // Unlike `sqrt`, `pow` gives +0 for -0 and +∞ for -∞.
  if (size === 0.5) return signed(select(x.eq(-Infinity), Infinity, unary('abs', unary('sqrt', x))));
  if (!Number.isInteger(power)) return undefined;
  if (power >= -1 && power <= (x.dtype === 'float64' ? 4 : 3)) return signed(bySquaring(x, BigInt(size)));
  if (x.dtype !== 'float32' || size > MAX_SQUARED_POWER) return undefined;
  return signed(bySquaring(x.cast('float64'), BigInt(size))).cast('float32');
}

/** `2^(y·log₂ size)`, in `float64` because `y` magnifies the logarithm's error. */
function positivePower(size: Expr, y: Expr): Expr {
  const { mantissa, exponent } = factor(size);
  const m = mantissa.cast('float64');
  const s = m.sub(1).div(m.add(1));
  const log2 = polynomial(s.mul(s), LOG2).mul(s).add(withLogLimits(size, exponent).cast('float64'));
  const power = clamp(log2.mul(y.cast('float64')), -200, 200);
  const shifted = power.add(roundingShift('float64'));
  const fraction = power.sub(shifted.sub(roundingShift('float64')));
  return polynomial(fraction, EXP2).mul(powerOfTwo(shifted)).cast('float32');
}

/** C's `pow` for `float32`. For `float64` there is an expansion only for a few constant powers. */
export function floatPower(x: Expr, y: Expr): Expr | undefined {
  const cheap = floatToConstant(x, y);
  return cheap || x.dtype !== 'float32' ? cheap : signedPower(x, y, positivePower(unary('abs', x), y));
}

/** C's `pow` for `float32`, given the `magnitude` |x|ʸ. */
export function signedPower(x: Expr, y: Expr, magnitude: Expr): Expr {
  const isWhole = (value: Expr): Expr => unary('trunc', value).eq(value);
  const signed = select(isWhole(y.mul(0.5)).or(isWhole(y).not()), magnitude, timesSignOf(magnitude, x));
  const isComplex = x.lt(0).and(x.gt(-Infinity)).and(isWhole(y).not());
  const isOne = y
    .eq(0)
    .or(x.eq(1))
    .or(x.eq(-1).and(unary('abs', y).eq(Infinity)));
  return select(isOne, 1, select(isComplex, Number.NaN, signed));
}

/** Wraps on overflow. A negative power truncates, which leaves 0 unless the base is ±1. */
export function integerPower(base: Expr, power: Expr): Expr {
  const { dtype } = base;
  // Unsigned, so that the index simplifier does not multiply the squares out.
  const unsigned = (isUnsigned(dtype) ? dtype : `u${dtype}`) as DType;
  let square = bitcast(base, unsigned);
  let product = constant(1, unsigned);
  if (power.kind === 'const') {
    product = bySquaring(square, power.value < 0 ? BigInt(power.value) & 1n : BigInt(power.value));
  } else {
    for (let bit = 0; bit < 8 * bytesOf(dtype); bit++, square = square.mul(square)) {
      product = select(power.shiftRight(bit).and(1).eq(0), product, product.mul(square));
    }
  }
  const wrapped = bitcast(product, dtype);
  if (isUnsigned(dtype) || (power.kind === 'const' && power.value >= 0)) return wrapped;
  return select(power.lt(0).and(unary('abs', base).ne(1)), 0, wrapped);
}
