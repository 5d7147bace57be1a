import * as math from '../te/functions.ts';
import { binaryOperator, unaryOperator } from './parts/pointwise.ts';

/** The sine. */
export const sin = unaryOperator('sin', math.sin);
/** The cosine. */
export const cos = unaryOperator('cos', math.cos);
/** The tangent. */
export const tan = unaryOperator('tan', math.tan);
/** The inverse sine. */
export const asin = unaryOperator('asin', math.asin);
/** The inverse cosine. */
export const acos = unaryOperator('acos', math.acos);
/** The inverse tangent. */
export const atan = unaryOperator('atan', math.atan);
/** The angle of the point whose ordinate is `a` and whose abscissa is `b`. */
export const atan2 = binaryOperator('atan2', math.atan2);
/** The hyperbolic sine. */
export const sinh = unaryOperator('sinh', math.sinh);
/** The hyperbolic cosine. */
export const cosh = unaryOperator('cosh', math.cosh);
/** The inverse hyperbolic sine. */
export const asinh = unaryOperator('asinh', math.asinh);
/** The inverse hyperbolic cosine. */
export const acosh = unaryOperator('acosh', math.acosh);
/** The inverse hyperbolic tangent. */
export const atanh = unaryOperator('atanh', math.atanh);
