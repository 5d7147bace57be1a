import type { BinaryOp } from '../../../ir/expr.ts';
import type { Code, Ref } from './code.ts';

// Operations on `int32`s that each hold several narrow integers. Only vectors have instructions for them.

type Operation = (code: Code, a: Ref, b: Ref) => Ref;

const pairDot: Operation = (code, a, b) => code.op('i32x4.dot_i16x8_s', a, b);

/** `quadDot(a, b) + addend`. Without relaxed SIMD, the even and the odd bytes go as pairs. */
export function quadDotAdd(code: Code, a: Ref, b: Ref, addend: Ref): Ref {
  if (code.dialect.relaxed) return code.ternary('RelaxedDotI8x16I7x16AddSToVecI32x4', a, b, addend);
  const odd = (bytes: Ref): Ref => code.op('i16x8.shr_s', bytes, code.i32(8));
  const even = (bytes: Ref): Ref => odd(code.op('i16x8.shl', bytes, code.i32(8)));
  const [x, y] = [a, b].map((operand) => code.keep(operand, 'v128'));
  const [evens, odds] = [even, odd].map((half) => pairDot(code, half(x()), half(y())));
  return code.op('i32x4.add', code.op('i32x4.add', evens, odds), addend);
}

/** Each takes two registers, but the count of a shift is a scalar. */
export const PACKED_OPERATIONS: Partial<Record<BinaryOp, Operation>> = {
  pairDot,
  pairSub: (code, a, b) => code.op('i16x8.sub', a, b),
  pairShiftRight: (code, a, count) => code.op('i16x8.shr_s', a, count),
  quadDot: (code, a, b) => quadDotAdd(code, a, b, code.vectorConstant(new Array(16).fill(0))),
};
