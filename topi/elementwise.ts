import { select, toExpr } from '../ir/construct.ts';
import { isFloat } from '../ir/dtype.ts';
import type { Expr } from '../ir/expr.ts';
import * as math from '../te/functions.ts';
import { differentiatedAs, withRule } from '../te/gradient/rules.ts';
import * as attr from './attributes.ts';
import { operator } from './operator.ts';
import { unaryOperator } from './parts/pointwise.ts';
import { mapElements, mapInFloat32 } from './parts/stage.ts';

const onFloats =
  (rounding: (x: Expr) => Expr) =>
  (x: Expr): Expr =>
    isFloat(x.dtype) ? rounding(x) : x;

/** `-x`. */
export const negative = unaryOperator('negative', (x) => x.neg());
/** The absolute value. */
export const abs = unaryOperator('abs', math.abs);
/** -1, 0 or 1; NaN for NaN. */
export const sign = unaryOperator('sign', (x) =>
  select(x.gt(0), toExpr(1, x.dtype), select(x.lt(0), toExpr(1, x.dtype).neg(), math.abs(x))),
);
/** e to the power `x`. */
export const exp = unaryOperator('exp', math.exp);
/** The natural logarithm. */
export const log = unaryOperator('log', math.log);
/** `1 / x`. */
export const reciprocal = unaryOperator('reciprocal', (x) => toExpr(1, x.dtype).div(x));
/** `exp(x) - 1`, accurate near zero. */
export const expm1 = unaryOperator('expm1', math.expm1);
/** `log(1 + x)`, accurate near zero. */
export const log1p = unaryOperator('log1p', math.log1p);

/** The square root. */
export const sqrt = unaryOperator('sqrt', math.sqrt);
/** One over the square root. */
export const rsqrt = unaryOperator('rsqrt', math.rsqrt);
/** The hyperbolic tangent. */
export const tanh = unaryOperator('tanh', math.tanh);
/** `1 / (1 + exp(-x))`. */
export const sigmoid = unaryOperator('sigmoid', math.sigmoid);
/** The error function. */
export const erf = unaryOperator('erf', math.erf);
/** `max(x, 0)`. */
export const relu = operator('relu', { operands: ['x'] }, (x) =>
  // The next layer keeps the result anyway, so the gradient reads that.
  withRule(
    mapElements([x], (v) => v.max(0)),
    [x],
    (head, y) => [mapElements([head, y], (g, v) => select(v.le(0), 0, g))],
  ),
);
/** `log(1 + exp(x))`, without overflow. */
export const softplus = unaryOperator('softplus', math.softplus);
/** Rounds down. */
export const floor = unaryOperator('floor', onFloats(math.floor));
/** Rounds up. */
export const ceil = unaryOperator('ceil', onFloats(math.ceil));
/** Rounds toward zero. */
export const trunc = unaryOperator('trunc', onFloats(math.trunc));

/** Rounds to the nearest whole number, halves to the even one. */
export const round = unaryOperator('round', onFloats(math.round));
/** Whether `x` is NaN. */
export const isnan = unaryOperator('isnan', math.isnan);
/** Whether `x` is an infinity. */
export const isinf = unaryOperator('isinf', math.isinf);

/** `x` times the normal distribution function of `x`, by `erf`. */
export const gelu = operator('gelu', { operands: ['x'] }, (x) =>
  mapInFloat32([x], (v) => v.mul(0.5).mul(math.erf(v.mul(Math.SQRT1_2)).add(1))),
);

/** Limits `x` to the range from `min` to `max`. Either may be left out. */
export const clip = operator(
  'clip',
  { operands: ['x'], attrs: { min: attr.scalar.optional(), max: attr.scalar.optional() } },
  (x, { min = -Infinity, max = Infinity }) => {
    const clipped = mapElements([x], (v) => {
      const raised = min === -Infinity ? v : v.max(min);
      return max === Infinity ? raised : raised.min(max);
    });
    // A bound itself passes the whole gradient.
    return differentiatedAs(clipped, [x], (x) => mapElements([x], (v) => select(v.ge(min).and(v.le(max)), v, 0)));
  },
);

/** Converts to `dtype`. A float becomes an integer by truncating and saturating, NaN giving 0. */
export const cast = operator('cast', { operands: ['x'], attrs: { dtype: attr.dtype } }, (x, { dtype }) =>
  mapElements([x], (v) => v.cast(dtype)),
);
