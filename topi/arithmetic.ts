import { isFloat } from '../ir/dtype.ts';
import { pow } from '../te/functions.ts';
import { binaryOperator } from './parts/pointwise.ts';

/** `a + b`. */
export const add = binaryOperator('add', (a, b) => a.add(b));
/** `a - b`. */
export const subtract = binaryOperator('subtract', (a, b) => a.sub(b));
/** `a * b`. */
export const multiply = binaryOperator('multiply', (a, b) => a.mul(b));
/** `a / b`. On integers it truncates, and division by zero gives 0. */
export const divide = binaryOperator('divide', (a, b) => (isFloat(a.dtype) ? a.div(b) : a.truncDiv(b)));
/** `a / b`, rounded down. */
export const floorDivide = binaryOperator('floor_divide', (a, b) => a.floorDiv(b));
/** The remainder with the sign of `b`. */
export const floorMod = binaryOperator('floor_mod', (a, b) => a.floorMod(b));
/** The remainder with the sign of `a`. */
export const truncMod = binaryOperator('trunc_mod', (a, b) => a.truncMod(b));
/** `a` to the power `b`. On integers it wraps, and a negative power truncates. */
export const power = binaryOperator('power', pow);
/** The greater of `a` and `b`; NaN if either is. */
export const maximum = binaryOperator('maximum', (a, b) => a.max(b));
/** The lesser of `a` and `b`; NaN if either is. */
export const minimum = binaryOperator('minimum', (a, b) => a.min(b));
