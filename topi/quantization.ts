import { axisPosition } from '../ir/arith/axis-positions.ts';
import { broadcastIndices } from '../ir/broadcast.ts';
import { int, select } from '../ir/construct.ts';
import { type DType, isFloat, isHalf, isInteger } from '../ir/dtype.ts';
import type { Expr } from '../ir/expr.ts';
import { requirement } from '../ir/requirement.ts';
import { volume } from '../ir/shape.ts';
import { TopiError } from '../support/errors.ts';
import { computeStage } from '../te/compute.ts';
import { round } from '../te/functions.ts';
import { commReducer, highest, lowest, reduceAxis } from '../te/reduce.ts';
import type { Tensor } from '../te/tensor.ts';
import { widen } from '../te/widen.ts';
import * as attr from './attributes.ts';
import { CONVOLUTION_ATTRS, convolve } from './convolution.ts';
import { operator } from './operator.ts';
import { checkRank, equalExtents, hasShape } from './parts/checks.ts';
import { isOne } from './parts/extent.ts';
import { mapElements, stage } from './parts/stage.ts';
import { matmul } from './product.ts';

const GRANULARITY = { axis: attr.integer.default(1), blockSize: attr.count.default(0) };

/** A scale or a zero point that serves all of `x`, each position along `axis`, or each block, made to broadcast to `x`. */
function spread(role: string, given: Tensor, x: Tensor, along: number, blockSize = 0): Tensor {
  if (given.rank === 0) return given;
  const count = volume(given.shape);
  // Only one entry can serve an axis that `x` lacks.
  if (blockSize === 0 && (isOne(count) || (count.kind !== 'const' && along >= x.rank))) {
    const requirements = equalExtents(count, int(1), `needs one element as ${role}`);
    return stage([], () => given.at(...given.shape.map(() => 0)), { requirements });
  }
  const axis = axisPosition(along, x.rank);
  if (blockSize === 0) {
    checkRank(role, given, 1);
    const shape = x.shape.slice(axis).map((dim, i) => (i === 0 ? dim : int(1)));
    const [length, extent] = [given.shape[0], x.shape[axis]];
    const message = [`needs ${role} to have the shape [`, extent, '] or [1], not [', length, ']'];
    const requirements = requirement(length.eq(extent).or(length.eq(1)), message);
    return stage(shape, ([i]) => given.at(...broadcastIndices([i], [length], [extent])), { requirements });
  }
  const requirements = hasShape(role, given, x.shape.with(axis, x.shape[axis].ceilDiv(blockSize)));
  return stage(x.shape, (at) => given.at(...at.with(axis, at[axis].floorDiv(blockSize))), { requirements });
}

function checkType(role: string, dtype: DType, accepts: typeof isFloat): void {
  if (accepts(dtype)) return;
  throw new TopiError('type', `needs ${accepts === isFloat ? 'floats' : 'integers'} as ${role}, not ${dtype}`);
}

/** The integer nearest to `x`, plus `zero`. Casting saturates. */
function toLevel(x: Expr, zero: Expr | undefined, dtype: DType): Expr {
  const level = round(widen(x));
  return (zero ? level.add(zero.cast(level.dtype)) : level).cast(dtype);
}

/** `x - zero` in 32 bits, where the products of 8-bit operands cannot overflow. */
function centred(x: Tensor, zero: Tensor | undefined): Tensor {
  checkType('a quantized operand', x.dtype, isInteger);
  if (!zero) return mapElements([x], (v) => v.cast('int32'));
  checkType('a zero point', zero.dtype, isInteger);
  return mapElements([x, zero], (v, z) => v.cast('int32').sub(z.cast('int32')));
}

/**
 * `round(x / scale) + zero_point`, saturated to `dtype`: the zero point's type, or `uint8`. The scale and the zero point
 * are scalars, or have an entry for each position along `axis`, or for each block of `block_size` positions.
 */
export const quantize = operator(
  'quantize',
  {
    operands: ['x', 'scale', 'zero_point?'],
    attrs: { ...GRANULARITY, dtype: attr.dtype.optional() },
    ownTypes: { scale: 'float32', zero_point: 'uint8' },
  },
  (x, scale, zero, { axis, blockSize, dtype = zero?.dtype ?? 'uint8' }) => {
    checkType('the scale', scale.dtype, isFloat);
    checkType('the result', dtype, isInteger);
    const operands = [x, spread('scale', scale, x, axis, blockSize)];
    if (zero) operands.push(spread('zero_point', zero, x, axis, blockSize));
    return mapElements(operands, (v, step, z) => toLevel(v.cast(step.dtype).div(step), z, dtype));
  },
);

/** `(x - zero_point) * scale`, in `dtype` or else the scale's type. The operands are laid out as for `quantize`. */
export const dequantize = operator(
  'dequantize',
  {
    operands: ['x', 'scale', 'zero_point?'],
    attrs: { ...GRANULARITY, dtype: attr.dtype.optional() },
    ownTypes: { scale: 'float32' },
  },
  (x, scale, zero, { axis, blockSize, dtype = scale.dtype }) => {
    checkType('the result', dtype, isFloat);
    const levels = centred(x, zero && spread('zero_point', zero, x, axis, blockSize));
    const wide = isHalf(dtype) ? 'float32' : dtype;
    return mapElements([levels, spread('scale', scale, x, axis, blockSize)], (level, step) =>
      level.cast(wide).mul(step.cast(wide)).cast(dtype),
    );
  },
);

const extremes = commReducer(
  (a, b) => [a[0].min(b[0]), a[1].max(b[1])],
  (dtype) => [highest(dtype), lowest(dtype)],
);

/** Quantizes `x` to `uint8` over the range of its elements and 0. Gives the result, its scale and its zero point. */
export const dynamicQuantize = operator('dynamic_quantize', { operands: ['x'] }, (x) => {
  checkType('x', x.dtype, isFloat);
  const axes = x.shape.map((extent) => reduceAxis(extent));
  const element = x.at(...axes);
  const [scale, zero] = computeStage(
    [],
    () => {
      const [least, greatest] = extremes([element, element], axes);
      const [low, high] = [least.min(0), greatest.max(0)];
      const step = select(high.eq(low), 1, high.sub(low).div(255));
      return [step, toLevel(low.neg().div(step), undefined, 'uint8')];
    },
    { trust: 'indices' },
  );
  return [quantize(x, scale, zero), scale, zero];
});

/** `round(x * scale) + zero_point`, broadcast and saturated to the zero point's type: narrows the sums of a product. */
export const requantize = operator(
  'requantize',
  { operands: ['x', 'scale', 'zero_point'], ownTypes: { scale: 'float32', zero_point: 'uint8' } },
  (x, scale, zero) => {
    checkType('the scale', scale.dtype, isFloat);
    checkType('the zero point', zero.dtype, isInteger);
    return mapElements([x, scale, zero], (v, step, z) =>
      toLevel(v.cast(widen(step).dtype).mul(widen(step)), z, z.dtype),
    );
  },
);

const ZERO_POINTS = { a_zero: 'int32', b: 'int32', b_zero: 'int32' } as const;

/** `matmul(a - a_zero, b - b_zero)` of integers, in `int32`. A vector of zero points is for rows of `a`, columns of `b`. */
export const matmulInteger = operator(
  'matmul_integer',
  { operands: ['a', 'b', 'a_zero?', 'b_zero?'], ownTypes: ZERO_POINTS },
  (a, b, aZero, bZero) => {
    const along = (zero: Tensor | undefined, x: Tensor, axis: number): Tensor | undefined =>
      zero?.rank === 1 ? spread('a zero point', zero, x, axis) : zero;
    return matmul(centred(a, along(aZero, a, -2)), centred(b, along(bZero, b, -1)));
  },
);

/** Convolves `a - a_zero` with the filters `b - b_zero`, of any rank, in `int32`. `b_zero` may be a vector over filters. */
export const convInteger = operator(
  'conv_integer',
  { operands: ['a', 'b', 'a_zero?', 'b_zero?'], attrs: CONVOLUTION_ATTRS, ownTypes: ZERO_POINTS },
  (a, b, aZero, bZero, attrs) =>
    convolve(
      centred(a, aZero && spread('a_zero', aZero, a, 1)),
      centred(b, bZero && spread('b_zero', bZero, b, 0)),
      attrs,
    ),
);
