import { bitcast, constant, select, unary } from '../../ir/construct.ts';
import type { Expr } from '../../ir/expr.ts';
import { expInRange } from './exponential.ts';
import { polynomial, subtractFrom, timesSignOf } from './pieces.ts';

// Each function here takes a `float32` and uses log(1 + f) = 2s + 2s³/3 + 2s⁵/5 + …, where s = f / (2 + f).

/** (log(1 + f) - 2s) / s³ in s², for 1 + f in [√½, √2]. */
const TAIL_AROUND_ONE = [0.66666776, 0.39977583, 0.29870826];

/** The same for 1 + f in [1, 2]. */
const TAIL_UP_TO_TWO = [0.6666642, 0.40021437, 0.28003022, 0.28006822];

const SQRT_HALF_BITS = 0x3f35_04f3;

/** Beyond this, x² ± 1 is x² and x + 1 is x. */
const HUGE = 2 ** 30;

const single = (value: number): Expr => constant(value, 'float32');

/** `log(1 + f)`. Since 2s = f - s·f, the exact `f` can lead the sum. */
function logSeries(f: Expr, tail: readonly number[]): Expr {
  const s = f.div(f.add(2));
  const square = s.mul(s);
  return polynomial(square, tail).mul(square).sub(f).mul(s).add(f);
}

/** `mantissa · 2^exponent`, with the mantissa in [√½, √2). */
export interface Factors {
  readonly mantissa: Expr;
  readonly exponent: Expr;
}

function factorNormal(x: Expr): Factors {
  const offset = bitcast(x, 'int32').sub(SQRT_HALF_BITS);
  return {
    mantissa: bitcast(offset.and(0x7f_ffff).add(SQRT_HALF_BITS), 'float32'),
    exponent: offset.shiftRight(23).cast('float32'),
  };
}

/** Takes a positive finite `x` apart. */
export function factor(x: Expr): Factors {
  const subnormal = x.lt(2 ** -126);
  const { mantissa, exponent } = factorNormal(select(subnormal, x.mul(2 ** 23), x));
  return { mantissa, exponent: select(subnormal, exponent.sub(23), exponent) };
}

/** `value` where `x` is positive and finite, and elsewhere the logarithm of `x`. */
export function withLogLimits(x: Expr, value: Expr): Expr {
  return select(x.gt(0), select(x.lt(Infinity), value, x), select(x.eq(0), single(-Infinity), Number.NaN));
}

function logOf({ mantissa, exponent }: Factors): Expr {
  return exponent.mul(Math.LN2).add(logSeries(mantissa.sub(1), TAIL_AROUND_ONE));
}

export const log = (x: Expr): Expr => withLogLimits(x, logOf(factor(x)));

/** The logarithm of the rounded `1 + x`, corrected to first order for what that rounding lost. */
export function log1p(x: Expr): Expr {
  const sum = x.add(1);
  const corrected = logOf(factorNormal(sum)).add(x.sub(sum.sub(1)).div(sum));
  return select(x.eq(0), x, withLogLimits(sum, corrected));
}

/** `max(x, 0) + log(1 + e^-|x|)`. */
export function softplus(x: Expr): Expr {
  return logSeries(expInRange(unary('abs', x).neg().max(-88)), TAIL_UP_TO_TWO).add(x.max(0));
}

/** `log(1 + excess)`, or `log(2·size)` where squaring `size` for `excess` could overflow. */
function inverseHyperbolic(size: Expr, excess: Expr): Expr {
  const huge = size.gt(HUGE);
  return log1p(select(huge, size, excess)).add(select(huge, single(Math.LN2), 0));
}

export function asinh(x: Expr): Expr {
  const size = unary('abs', x);
  const square = x.mul(x);
  return timesSignOf(inverseHyperbolic(size, size.add(square.div(unary('sqrt', square.add(1)).add(1)))), x);
}

export function acosh(x: Expr): Expr {
  const above = x.sub(1);
  return select(x.lt(1), Number.NaN, inverseHyperbolic(x, above.add(unary('sqrt', above.mul(x.add(1))))));
}

export function atanh(x: Expr): Expr {
  const size = unary('abs', x);
  return timesSignOf(log1p(size.add(size).div(subtractFrom(1, size))).mul(0.5), x);
}
