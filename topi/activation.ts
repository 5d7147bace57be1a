import { select } from '../ir/construct.ts';
import { isFloat } from '../ir/dtype.ts';
import type { Expr } from '../ir/expr.ts';
import { abs, expm1, sigmoid, softplus, tanh } from '../te/functions.ts';
import { differentiatedAs } from '../te/gradient/rules.ts';
import type { Tensor } from '../te/tensor.ts';
import * as attr from './attributes.ts';
import { operator } from './operator.ts';
import { mapElements, mapInFloat32 } from './parts/stage.ts';

/** A `formula` of each element and of a line that is clamped to the range from 0 to 1. The line is flat at its corners. */
function withClampedLine(x: Tensor, slope: number, offset: number, formula: (v: Expr, line: Expr) => Expr): Tensor {
  const using =
    (clamp: (line: Expr) => Expr) =>
    (x: Tensor): Tensor =>
      mapInFloat32([x], (v) => formula(v, clamp(v.mul(slope).add(offset))));
  return differentiatedAs(
    using((line) => line.max(0).min(1))(x),
    [x],
    using((line) => select(line.le(0), 0, select(line.ge(1), 1, line))),
  );
}

/** `x`, times `alpha` where it is negative. */
export const leakyRelu = operator(
  'leaky_relu',
  { operands: ['x'], attrs: { alpha: attr.finite.default(0.01) } },
  (x, { alpha }) => mapInFloat32([x], (v) => select(v.le(0), v.mul(alpha), v)),
);

/** `a`, times the slope `b` where it is negative. */
export const prelu = operator('prelu', { operands: ['a', 'b'] }, (a, b) => {
  const sloped =
    (isOn: (x: Expr) => Expr) =>
    (...operands: Tensor[]): Tensor =>
      mapElements(operands, (x, slope) => select(isOn(x), x.mul(slope), x));
  return differentiatedAs(
    sloped((x) => x.lt(0))(a, b),
    [a, b],
    sloped((x) => x.le(0)),
  );
});

/** `alpha * (exp(x) - 1)` where `x` is negative, else `x`. */
export const elu = operator('elu', { operands: ['x'], attrs: { alpha: attr.finite.default(1) } }, (x, { alpha }) =>
  mapInFloat32([x], (v) => select(v.le(0), expm1(v).mul(alpha), v)),
);

/** `alpha * (exp(x / alpha) - 1)` where `x` is negative, else `x`. */
export const celu = operator('celu', { operands: ['x'], attrs: { alpha: attr.finite.default(1) } }, (x, { alpha }) =>
  mapInFloat32([x], (v) => select(v.lt(0), expm1(v.div(alpha)).mul(alpha), v)),
);

/** `gamma` times `elu`. The defaults keep a mean of 0 and a variance of 1. */
export const selu = operator(
  'selu',
  {
    operands: ['x'],
    attrs: { alpha: attr.finite.default(1.6732632423543772), gamma: attr.finite.default(1.0507009873554805) },
  },
  (x, { alpha, gamma }) => mapInFloat32([x], (v) => select(v.le(0), expm1(v).mul(alpha), v).mul(gamma)),
);

/** `alpha * x + beta`, limited to the range from 0 to 1. */
export const hardSigmoid = operator(
  'hard_sigmoid',
  { operands: ['x'], attrs: { alpha: attr.finite.default(0.2), beta: attr.finite.default(0.5) } },
  (x, { alpha, beta }) => withClampedLine(x, alpha, beta, (_, line) => line),
);

/** `x` times `x / 6 + 1 / 2` limited to the range from 0 to 1. */
export const hardSwish = operator('hard_swish', { operands: ['x'] }, (x) =>
  withClampedLine(x, 1 / 6, 0.5, (v, line) => v.mul(line)),
);

/** `x * sigmoid(alpha * x)`, also called SiLU. */
export const swish = operator('swish', { operands: ['x'], attrs: { alpha: attr.finite.default(1) } }, (x, { alpha }) =>
  mapInFloat32([x], (v) => v.mul(sigmoid(alpha === 1 ? v : v.mul(alpha)))),
);

/** `x * tanh(softplus(x))`. */
export const mish = operator('mish', { operands: ['x'] }, (x) => mapInFloat32([x], (v) => v.mul(tanh(softplus(v)))));

/** `x / (1 + |x|)`. */
export const softsign = operator('softsign', { operands: ['x'] }, (x) =>
  mapInFloat32([x], (v) => v.div(abs(v).add(1))),
);

/** The approximation of `gelu` by `tanh`. */
export const geluTanh = operator('gelu_tanh', { operands: ['x'] }, (x) =>
  mapInFloat32([x], (v) => {
    const cubic = v.add(v.mul(v).mul(v).mul(0.044715));
    // (1 + tanh(u)) / 2 is sigmoid(2u), which does not cancel for negative u.
    return v.mul(sigmoid(cubic.mul(2 * Math.sqrt(2 / Math.PI))));
  }),
);

/** `x` where it is above `alpha`, else 0. */
export const thresholdedRelu = operator(
  'thresholded_relu',
  { operands: ['x'], attrs: { alpha: attr.finite.default(1) } },
  (x, { alpha }) => mapInFloat32([x], (v) => select(v.gt(alpha), v, 0)),
);

/** 0 within `threshold` of zero; elsewhere `x`, moved toward zero by `bias`. */
export const shrink = operator(
  'shrink',
  { operands: ['x'], attrs: { threshold: attr.finite.default(0.5), bias: attr.finite.default(0) } },
  (x, { threshold, bias }) =>
    mapInFloat32([x], (given) => {
      const v = isFloat(given.dtype) ? given : given.cast('float64');
      return select(v.lt(-threshold), v.add(bias), select(v.gt(threshold), v.sub(bias), 0)).cast(given.dtype);
    }),
);
