import { axisPosition } from '../te/map.ts';
import * as attr from './attributes.ts';
import { add, divide, multiply, subtract } from './broadcast.ts';
import { exp, rsqrt } from './elementwise.ts';
import { operator } from './operator.ts';
import { max, mean, sum } from './reduction.ts';
import { inFloat32 } from './stage.ts';

/** Normalises `x` to probabilities along `axis`. Subtracting the maximum keeps `exp` finite. */
export const softmax = operator('softmax', { operands: ['x'], attrs: { axis: attr.axes.default(-1) } }, (x, { axis }) =>
  inFloat32([x], (x) => {
    const weights = exp(subtract(x, max(x, { axis, keepdims: true })));
    return divide(weights, sum(weights, { axis, keepdims: true }));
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
      const over = { axis: [...x.shape.keys()].slice(axisPosition(axis, x.rank)), keepdims: true };
      // Centring first keeps the variance exact where the mean is large.
      const centred = subtract(x, mean(x, over));
      const normal = multiply(centred, rsqrt(add(mean(multiply(centred, centred), over), epsilon)));
      const scaled = gamma ? multiply(normal, gamma) : normal;
      return beta ? add(scaled, beta) : scaled;
    }),
);
