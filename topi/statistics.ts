import { select } from '../ir/construct.ts';
import { isinf } from '../te/functions.ts';
import * as attr from './attributes.ts';
import { add, multiply, subtract } from './broadcast.ts';
import { exp, log } from './elementwise.ts';
import { pNorm } from './norm.ts';
import { operator } from './operator.ts';
import { REDUCTION_ATTRS, reduceOver } from './reducing.ts';
import { max, mean, sum } from './reduction.ts';
import { reshape } from './reshape.ts';
import { inFloat32, mapElements } from './stage.ts';

/** The `p`th root of the sum of `|x|` to the power `p`, over `axis` or over all axes. */
export const norm = operator(
  'norm',
  { operands: ['x'], attrs: { ...REDUCTION_ATTRS, p: attr.positive.default(2) } },
  (x, { p, ...over }) => reduceOver(x, over, (element, axes) => pNorm(element, axes, p)),
);

/** The mean square of the distance from the mean, over `axis` or over all axes. */
export const variance = operator('variance', { operands: ['x'], attrs: REDUCTION_ATTRS }, (x, over) =>
  inFloat32([x], (x) => {
    const centred = subtract(x, mean(x, { ...over, keepdims: true }));
    return mean(multiply(centred, centred), over);
  }),
);

/** `log(sum(exp(x)))` over `axis` or over all axes, without overflow. */
export const logsumexp = operator('logsumexp', { operands: ['x'], attrs: REDUCTION_ATTRS }, (x, over) =>
  inFloat32([x], (x) => {
    // An infinite maximum is the answer already, and subtracting it would give NaN.
    const shift = mapElements([max(x, { ...over, keepdims: true })], (peak) => select(isinf(peak), 0, peak));
    const total = log(sum(exp(subtract(x, shift)), over));
    return add(total, over.keepdims ? shift : reshape(shift, { shape: total.shape }));
  }),
);
