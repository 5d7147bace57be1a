import { type DType, isHalf } from '../ir/dtype.ts';
import type { Expr } from '../ir/expr.ts';

/** The type that values of `dtype` are computed in: `float32` for a 16-bit float. */
export const wideType = (dtype: DType): DType => (isHalf(dtype) ? 'float32' : dtype);

/** `x` in the type that it is computed in. */
export const widen = (x: Expr): Expr => x.cast(wideType(x.dtype));
