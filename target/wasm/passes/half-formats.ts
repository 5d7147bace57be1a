import { bitcast, constant, select, unary } from '../../../ir/construct.ts';
import { bytesOf, type DType, isInteger, isUnsigned } from '../../../ir/dtype.ts';
import type { Expr } from '../../../ir/expr.ts';

/** A 16-bit float type, in terms of `float32` and integer arithmetic. Rounding is to nearest, ties to even. */
export interface HalfFormat {
  /** The `float32` that a `uint16` pattern stands for. */
  readonly decode: (pattern: Expr) => Expr;
  /** The `uint16` pattern nearest to a `float32`. */
  readonly encode: (x: Expr) => Expr;
  /** `decode(encode(x))`, in fewer steps. */
  readonly round: (x: Expr) => Expr;
}

const SIGN = 0x8000_0000;
const EXPONENT = 0x7f80_0000;

const bitsOf = (x: Expr): Expr => bitcast(x, 'uint32');
const fromBits = (bits: Expr): Expr => bitcast(bits, 'float32');

/** The power of two that `x` lies above, or `float16`'s least normal number, below which its spacing stays the same. */
const binadeOf = (x: Expr): Expr => fromBits(bitsOf(x).and(EXPONENT)).max(2 ** -14);

// A `float32` has 13 more bits than a `float16`. So adding 2¹³ times its binade to a number makes the hardware round it.
const FLOAT16: HalfFormat = {
  decode(pattern) {
    const extended = bitcast(pattern, 'int16').cast('int32');
    const size = extended.and(0x7fff);
    // Setting the exponent's top bits takes infinity and NaN to their `float32` patterns, which scaling leaves alone.
    const normal = fromBits(size.shiftLeft(13).or(0x7000_0000)).mul(2 ** -112);
    const magnitude = select(size.lt(0x400), size.cast('float32').mul(2 ** -24), normal);
    return fromBits(bitsOf(magnitude).or(bitsOf(extended).and(SIGN)));
  },
  encode(x) {
    const size = unary('abs', x).min(2 ** 16);
    const binade = binadeOf(size);
    // The sum's low bits count the steps in `size`. Its leading one, or a round up, carries into the exponent field.
    const steps = bitsOf(binade.mul(2 ** 13).add(size));
    const exponent = bitsOf(binade)
      .shiftRight(13)
      .sub((127 - 14) << 10);
    const magnitude = select(x.ne(x), 0x7e00, steps.add(exponent));
    return magnitude.or(bitsOf(x).shiftRight(16).and(0x8000)).cast('uint16');
  },
  round(x) {
    const binade = binadeOf(x).min(2 ** 15);
    const shift = 1.5 * 2 ** 13;
    const rounded = binade.mul(-shift).add(binade.mul(shift).add(x));
    const overflowed = rounded.mul(2 ** 112).mul(2 ** -112);
    // A result of zero has lost its sign.
    return fromBits(bitsOf(overflowed).or(bitsOf(x).and(SIGN)));
  },
};

/** A `float32` pattern whose high half is the nearest `bfloat16`. */
function carryIntoHighHalf(x: Expr): Expr {
  const bits = bitsOf(x);
  return select(x.ne(x), constant(0x7fc0_0000, 'uint32'), bits.add(bits.shiftRight(16).and(1)).add(0x7fff));
}

const BFLOAT16: HalfFormat = {
  decode: (pattern) => fromBits(pattern.cast('uint32').shiftLeft(16)),
  encode: (x) => carryIntoHighHalf(x).shiftRight(16).cast('uint16'),
  round: (x) => fromBits(carryIntoHighHalf(x).and(0xffff_0000)),
};

export const halfFormat = (dtype: DType): HalfFormat => (dtype === 'float16' ? FLOAT16 : BFLOAT16);

/** Of the two `float32`s around an inexact `float64`, the odd one. That is never a tie for a narrower type. */
function roundToOdd(x: Expr): Expr {
  const nearest = x.cast('float32');
  const back = nearest.cast('float64');
  const overshot = unary('abs', back).gt(unary('abs', x));
  return fromBits(bitsOf(nearest).sub(overshot.cast('uint32')).or(back.ne(x).cast('uint32')));
}

/** A 64-bit integer with the bits that `float64` could lose gathered into one that it keeps. */
function withStickyBit(x: Expr): Expr {
  const large = isUnsigned(x.dtype) ? x.gt(2n ** 53n) : x.gt(2n ** 53n).or(x.lt(-(2n ** 53n)));
  const low = x.and(0xfff);
  return select(large.and(low.ne(0)), x.sub(low).or(0x800), x);
}

/** A `float32` that rounds to the same value of the 16-bit type `half` as `x` does. A plain cast would round twice. */
export function onTheWayTo(half: DType, x: Expr): Expr {
  if (x.dtype === 'float64') return roundToOdd(x);
  // An integer too long for `float32` is infinite in `float16` either way.
  if (half === 'float16' || !isInteger(x.dtype) || bytesOf(x.dtype) < 4) return x.cast('float32');
  return roundToOdd((bytesOf(x.dtype) === 8 ? withStickyBit(x) : x).cast('float64'));
}
