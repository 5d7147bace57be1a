import { positionsFrom } from '../ir/arith/axis-positions.ts';
import { select } from '../ir/construct.ts';
import { withRule } from '../te/gradient/rules.ts';
import { add, divide, multiply, subtract } from './arithmetic.ts';
import * as attr from './attributes.ts';
import { exp, log, rsqrt } from './elementwise.ts';
import { operator } from './operator.ts';
import { inFloat32, mapElements } from './parts/stage.ts';
import { max, mean, norm, sum } from './reduction.ts';

/** Normalises `x` to probabilities along `axis`. Subtracting the maximum keeps `exp` finite. */
export const softmax = operator('softmax', { operands: ['x'], attrs: { axis: attr.axes.default(-1) } }, (x, { axis }) =>
  inFloat32([x], (x) => {
    const weights = exp(subtract(x, max(x, { axis, keepdims: true })));
    // In terms of the result, the gradient needs nothing else to be kept.
    return withRule(divide(weights, sum(weights, { axis, keepdims: true })), [x], (head, y) => [
      multiply(y, subtract(head, sum(multiply(head, y), { axis, keepdims: true }))),
    ]);
  }),
);

/** The logarithm of `softmax`, which stays finite where that rounds to 0. */
export const logSoftmax = operator(
  'log_softmax',
  { operands: ['x'], attrs: { axis: attr.axes.default(-1) } },
  (x, { axis }) =>
    inFloat32([x], (x) => {
      const shifted = subtract(x, max(x, { axis, keepdims: true }));
      return withRule(subtract(shifted, log(sum(exp(shifted), { axis, keepdims: true }))), [x], (head, y) => [
        subtract(head, multiply(exp(y), sum(head, { axis, keepdims: true }))),
      ]);
    }),
);

/** Gives `x` a mean of 0 and a variance of 1 over the axes from `axis` on, then scales by `gamma` and adds `beta`. */
export const layerNorm = operator(
  'layer_norm',
  {
    operands: ['x', 'gamma?', 'beta?'],
    attrs: { axis: attr.integer.default(-1), epsilon: attr.finite.default(1e-5) },
  },
  (x, gamma, beta, { axis, epsilon }) =>
    inFloat32([x, gamma, beta], (x, gamma, beta) => {
      const over = { axis: positionsFrom(axis, x.rank), keepdims: true };
      // Centring first keeps the variance exact where the mean is large.
      const centred = subtract(x, mean(x, over));
      const normal = multiply(centred, rsqrt(add(mean(multiply(centred, centred), over), epsilon)));
      const scaled = gamma ? multiply(normal, gamma) : normal;
      return beta ? add(scaled, beta) : scaled;
    }),
);

/** Divides `x` by its root mean square over the axes from `axis` on, then scales by `gamma`. */
export const rmsNorm = operator(
  'rms_norm',
  { operands: ['x', 'gamma?'], attrs: { axis: attr.integer.default(-1), epsilon: attr.finite.default(1e-5) } },
  (x, gamma, { axis, epsilon }) =>
    inFloat32([x, gamma], (x, gamma) => {
      const over = { axis: positionsFrom(axis, x.rank), keepdims: true };
      const normal = multiply(x, rsqrt(add(mean(multiply(x, x), over), epsilon)));
      return gamma ? multiply(normal, gamma) : normal;
    }),
);

/** Divides `x` by its `p`-norm along `axis`. Where that is 0, so is the result. */
export const lpNormalize = operator(
  'lp_normalize',
  { operands: ['x'], attrs: { axis: attr.axes.default(-1), p: attr.positive.default(2) } },
  (x, attrs) =>
    inFloat32([x], (x) =>
      mapElements([x, norm(x, { ...attrs, keepdims: true })], (v, length) => select(length.eq(0), 0, v.div(length))),
    ),
);
