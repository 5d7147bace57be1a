import { select } from '../ir/construct.ts';
import { isFloat } from '../ir/dtype.ts';
import { pow } from '../te/functions.ts';
import { operator } from './operator.ts';
import { binaryOperator } from './pointwise.ts';
import { mapElements } from './stage.ts';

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
/** Whether `a` equals `b`. */
export const equal = binaryOperator('equal', (a, b) => a.eq(b));
/** Whether `a > b`. */
export const greater = binaryOperator('greater', (a, b) => a.gt(b));
/** Whether `a < b`. */
export const less = binaryOperator('less', (a, b) => a.lt(b));

/** `a` where `condition` is true or not zero, else `b`. */
export const where = operator(
  'where',
  { operands: ['condition', 'a', 'b'], ownTypes: { condition: 'bool' } },
  (condition, a, b) => mapElements([condition, a, b], (test, x, y) => select(test.cast('bool'), x, y)),
);
