import { select } from '../ir/construct.ts';
import type { Expr } from '../ir/expr.ts';
import { max, min } from '../te/reduce.ts';
import { operator } from './operator.ts';
import { binaryOperator, unaryOperator } from './parts/pointwise.ts';
import { reductionOperator } from './parts/reducing.ts';
import { mapElements } from './parts/stage.ts';

const truth = (x: Expr): Expr => x.cast('bool');

/** Whether `a` equals `b`. */
export const equal = binaryOperator('equal', (a, b) => a.eq(b));
/** Whether `a > b`. */
export const greater = binaryOperator('greater', (a, b) => a.gt(b));
/** Whether `a < b`. */
export const less = binaryOperator('less', (a, b) => a.lt(b));

/** Whether `a` differs from `b`. */
export const notEqual = binaryOperator('not_equal', (a, b) => a.ne(b));
/** Whether `a >= b`. */
export const greaterEqual = binaryOperator('greater_equal', (a, b) => a.ge(b));
/** Whether `a <= b`. */
export const lessEqual = binaryOperator('less_equal', (a, b) => a.le(b));

/** `a` where `condition` is true or not zero, else `b`. */
export const where = operator(
  'where',
  { operands: ['condition', 'a', 'b'], ownTypes: { condition: 'bool' } },
  (condition, a, b) => mapElements([condition, a, b], (test, x, y) => select(test.cast('bool'), x, y)),
);

/** Whether both are true or not zero. */
export const logicalAnd = binaryOperator('logical_and', (a, b) => truth(a).and(truth(b)));
/** Whether either is true or not zero. */
export const logicalOr = binaryOperator('logical_or', (a, b) => truth(a).or(truth(b)));
/** Whether exactly one is true or not zero. */
export const logicalXor = binaryOperator('logical_xor', (a, b) => truth(a).xor(truth(b)));
/** Whether `x` is false or zero. */
export const logicalNot = unaryOperator('logical_not', (x) => truth(x).not());
/** Whether every element over `axis`, or over all axes, is true or not zero. */
export const all = reductionOperator('all', (x, axes) => min(truth(x), axes));
/** Whether some element over `axis`, or over all axes, is true or not zero. */
export const any = reductionOperator('any', (x, axes) => max(truth(x), axes));

/** The bits that are set in both. */
export const bitwiseAnd = binaryOperator('bitwise_and', (a, b) => a.and(b));
/** The bits that are set in either. */
export const bitwiseOr = binaryOperator('bitwise_or', (a, b) => a.or(b));
/** The bits that are set in exactly one. */
export const bitwiseXor = binaryOperator('bitwise_xor', (a, b) => a.xor(b));
/** Inverts every bit. */
export const bitwiseNot = unaryOperator('bitwise_not', (x) => x.not());
/** Shifts `a` left by `b` bits. */
export const leftShift = binaryOperator('left_shift', (a, b) => a.shiftLeft(b));
/** Shifts `a` right by `b` bits, keeping the sign of a signed type. */
export const rightShift = binaryOperator('right_shift', (a, b) => a.shiftRight(b));
