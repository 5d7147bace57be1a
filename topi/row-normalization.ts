import { select } from '../ir/construct.ts';
import { axisPosition } from '../te/map.ts';
import * as attr from './attributes.ts';
import { add, multiply, subtract } from './broadcast.ts';
import { exp, log, rsqrt } from './elementwise.ts';
import { operator } from './operator.ts';
import { max, mean, sum } from './reduction.ts';
import { inFloat32, mapElements } from './stage.ts';
import { norm } from './statistics.ts';

/** The logarithm of `softmax`, which stays finite where that rounds to 0. */
export const logSoftmax = operator(
  'log_softmax',
  { operands: ['x'], attrs: { axis: attr.axes.default(-1) } },
  (x, { axis }) =>
    inFloat32([x], (x) => {
      const shifted = subtract(x, max(x, { axis, keepdims: true }));
      return subtract(shifted, log(sum(exp(shifted), { axis, keepdims: true })));
    }),
);

/** Divides `x` by its root mean square over the axes from `axis` on, then scales by `gamma`. */
export const rmsNorm = operator(
  'rms_norm',
  { operands: ['x', 'gamma?'], attrs: { axis: attr.integer.default(-1), epsilon: attr.finite.default(1e-5) } },
  (x, gamma, { axis, epsilon }) =>
    inFloat32([x, gamma], (x, gamma) => {
      const over = { axis: [...x.shape.keys()].slice(axisPosition(axis, x.rank)), keepdims: true };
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
