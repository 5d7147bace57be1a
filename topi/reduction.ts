import { select } from '../ir/construct.ts';
import { extentsOf, volume } from '../ir/shape.ts';
import { isinf } from '../te/functions.ts';
import { withRule } from '../te/gradient/rules.ts';
import * as te from '../te/reduce.ts';
import { add, multiply, subtract } from './arithmetic.ts';
import * as attr from './attributes.ts';
import { exp, log } from './elementwise.ts';
import { operator } from './operator.ts';
import { pNorm } from './parts/norm.ts';
import { average, REDUCTION_ATTRS, reduceOver, reductionOperator } from './parts/reducing.ts';
import { inFloat32, mapElements } from './parts/stage.ts';
import { reshape } from './reshape.ts';

/** The sum over `axis`, or over all axes. Unlike NumPy's it keeps the type of small integers, and wraps: cast them first. */
export const sum = reductionOperator('sum', te.sum);
/** The product over `axis`, or over all axes. */
export const prod = reductionOperator('prod', te.prod);
/** The maximum over `axis`, or over all axes; NaN if any element is. */
export const max = reductionOperator('max', te.max);
/** The minimum over `axis`, or over all axes; NaN if any element is. */
export const min = reductionOperator('min', te.min);
/** The first position of the maximum, as `int64`; row-major over several axes. NaN counts as greatest. */
export const argmax = reductionOperator('argmax', te.argmax);
/** The first position of the minimum, as `int64`; row-major over several axes. NaN counts as least. */
export const argmin = reductionOperator('argmin', te.argmin);

/** The mean over `axis`, or over all axes. Integers are summed in 64 bits, and their mean truncates. */
export const mean = reductionOperator('mean', (x, axes) => average(x, axes, volume(extentsOf(axes))));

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
    const finite = mapElements([max(x, { ...over, keepdims: true })], (peak) => select(isinf(peak), 0, peak));
    const shift = withRule(finite, [], () => []); // it cancels
    const total = log(sum(exp(subtract(x, shift)), over));
    return add(total, over.keepdims ? shift : reshape(shift, { shape: total.shape }));
  }),
);
