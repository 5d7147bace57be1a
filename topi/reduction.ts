import { extentsOf, volume } from '../ir/shape.ts';
import * as te from '../te/reduce.ts';
import { average, reductionOperator } from './reducing.ts';

/** The sum over `axis`, or over all axes. */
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
