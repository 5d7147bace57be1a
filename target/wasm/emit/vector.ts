import { isWithin, typeRange, valueRange } from '../../../ir/arith/value-range.ts';
import { bytesOf, type DType, isFloat, type Scalar } from '../../../ir/dtype.ts';
import type { BinaryOp, Cast, Expr, UnaryOp } from '../../../ir/expr.ts';
import { isComparison } from '../../../ir/operations.ts';
import { type Code, isSigned, type Ref, scalarType, suffixOf } from './code.ts';
import {
  constantRegister,
  extractLane,
  keepVector,
  lanesPerRegister,
  registerCount,
  runsOf,
  shapeOf,
  signedType,
  times,
  type Vector,
  vectorOf,
} from './lanes.ts';
import { PACKED_OPERATIONS } from './packed.ts';
import { FLOAT_INSTRUCTIONS, scalarBinary, scalarCast, scalarUnary } from './scalar.ts';
import { narrow, shuffle, widen } from './shuffles.ts';

// Each operation on a register, with the meaning that scalar.ts gives it on one element. No type here is `bool`, since
// a mask counts as an unsigned integer.

/** For the few operations that have no vector instruction. */
function laneByLane(code: Code, operands: readonly Ref[], dtype: DType, scalar: (...lanes: Ref[]) => Ref): Ref {
  const kept = keepVector(code, operands);
  const inLane = (lane: number): Ref => scalar(...kept.map((register) => extractLane(code, [register], lane, dtype)));
  return vectorOf(code, times(lanesPerRegister(dtype), inLane), dtype)[0];
}

/** Counts the bits of each byte, and adds neighbouring counts until they fill a lane. */
function popcount(code: Code, dtype: DType, a: Ref): Ref {
  const bytes = bytesOf(dtype);
  if (bytes === 1) return code.op('i8x16.popcnt', a);
  const half = signedType(bytes / 2);
  if (bytes < 8) return code.op(`${shapeOf(dtype)}.extadd_pairwise_${shapeOf(half)}_s`, popcount(code, half, a));
  const counts = code.keep(popcount(code, half, a), 'v128');
  const sums = code.op('i64x2.add', counts(), code.op('i64x2.shl', counts(), code.i32(32)));
  return code.op('i64x2.shr_u', sums, code.i32(32));
}

export function vectorUnary(code: Code, op: UnaryOp, dtype: DType, a: Ref): Ref {
  if (op === 'abs' && !isFloat(dtype) && !isSigned(dtype)) return a;
  if (op === 'popcount') return popcount(code, dtype, a);
  const name = op === 'not' ? 'v128.not' : FLOAT_INSTRUCTIONS[op] && `${shapeOf(dtype)}.${FLOAT_INSTRUCTIONS[op]}`;
  return name ? code.op(name, a) : laneByLane(code, [a], dtype, (lane) => scalarUnary(code, op, dtype, lane));
}

/** `min` and `max` take eight instructions on x86. `pmin` and `pmax` take one, and keep a NaN in their first operand. */
function floatExtreme(code: Code, op: 'min' | 'max', dtype: DType, a: Ref, b: Ref, isNumber: boolean): Ref {
  const shape = shapeOf(dtype);
  if (isNumber) return code.op(`${shape}.p${op}`, a, b);
  const other = code.keep(b, 'v128');
  return code.op('v128.or', code.op(`${shape}.p${op}`, a, other()), code.op(`${shape}.ne`, other(), other()));
}

/** wasm multiplies no bytes. The even ones and the odd ones each take a 16-bit product. */
function multiplyBytes(code: Code, left: Ref, right: Ref): Ref {
  const [a, b] = keepVector(code, [left, right]);
  const masked = (value: Ref, mask: number): Ref =>
    code.op('v128.and', value, constantRegister(code, [mask], 'uint16'));
  const even = masked(code.op('i16x8.mul', a(), b()), 0x00ff);
  const odd = code.op('i16x8.mul', code.op('i16x8.shr_u', a(), code.i32(8)), masked(b(), 0xff00));
  return code.op('v128.or', even, odd);
}

/** wasm orders only signed 64-bit lanes. Flipping their top bits takes unsigned ones to the same order. */
function orderWide(code: Code, op: BinaryOp, dtype: DType, left: Ref, right: Ref): Ref {
  const [a, b] = keepVector(code, [left, right]);
  const key = (value: Ref): Ref =>
    isSigned(dtype) ? value : code.op('v128.xor', value, constantRegister(code, [1n << 63n], dtype));
  const mask = code.op(op === 'le' ? 'i64x2.le_s' : 'i64x2.lt_s', key(a()), key(b()));
  if (isComparison(op)) return mask;
  return op === 'min' ? vectorSelect(code, mask, a(), b()) : vectorSelect(code, mask, b(), a());
}

const ORDERED: readonly BinaryOp[] = ['lt', 'le', 'min', 'max'];

function binaryInstruction(op: BinaryOp, dtype: DType): string | undefined {
  const shape = shapeOf(dtype);
  if (isFloat(dtype)) return FLOAT_INSTRUCTIONS[op] && `${shape}.${FLOAT_INSTRUCTIONS[op]}`;
  if (op === 'and' || op === 'or' || op === 'xor') return `v128.${op}`;
  if (['add', 'sub', 'mul', 'eq', 'ne'].includes(op)) return `${shape}.${op}`;
  return ORDERED.includes(op) ? `${shape}.${op}${suffixOf(dtype)}` : undefined;
}

const isPlainShift = (op: BinaryOp, dtype: DType, count?: Scalar): boolean =>
  (op === 'shiftLeft' || op === 'shiftRight') && count !== undefined && count >= 0 && count < 8 * bytesOf(dtype);

/** `dtype` is that of the operands, and `known` the value of `b` if it is a constant. */
export function vectorBinary(code: Code, op: BinaryOp, dtype: DType, a: Ref, b: Ref, known?: Scalar): Ref {
  const packed = PACKED_OPERATIONS[op];
  if (packed) return packed(code, a, op === 'pairShiftRight' ? code.i32(Number(known)) : b);
  if (isFloat(dtype)) {
    if (op === 'min' || op === 'max')
      return floatExtreme(code, op, dtype, a, b, known !== undefined && !Number.isNaN(known));
  } else if (isPlainShift(op, dtype, known)) {
    const name = `${shapeOf(dtype)}.${op === 'shiftLeft' ? 'shl' : `shr${suffixOf(dtype)}`}`;
    return Number(known) === 0 ? a : code.op(name, a, code.i32(Number(known)));
  } else if (op === 'mul' && bytesOf(dtype) === 1) return multiplyBytes(code, a, b);
  else if (ORDERED.includes(op) && bytesOf(dtype) === 8) return orderWide(code, op, dtype, a, b);
  const name = binaryInstruction(op, dtype);
  return name ? code.op(name, a, b) : laneByLane(code, [a, b], dtype, (x, y) => scalarBinary(code, op, dtype, x, y));
}

export const vectorSelect = (code: Code, mask: Ref, a: Ref, b: Ref): Ref => code.op('v128.bitselect', a, b, mask);

/** Narrowing saturates, so bits that are to wrap away are cleared first. */
function truncate(code: Code, { a: operand, dtype: to }: Cast, from: DType, a: Vector): Vector {
  const words = narrow(code, a, bytesOf(from), 'int32');
  const bytes = Math.min(4, bytesOf(from));
  if (bytes === bytesOf(to) || isWithin(valueRange(operand), typeRange(to))) return narrow(code, words, bytes, to);
  const lowBits = (): Ref => constantRegister(code, [2 ** (8 * bytesOf(to)) - 1], signedType(bytes));
  const cleared = words.map((register) => code.op('v128.and', register, lowBits()));
  return narrow(code, cleared, bytes, bytesOf(to) === 1 ? 'uint8' : 'uint16');
}

const LANE_BY_LANE_CASTS: readonly string[] = ['i64 f32', 'i64 f64', 'f32 i64', 'f64 i64', 'f64 i32'];
const castKind = (from: DType, to: DType): string => `${scalarType(from)} ${scalarType(to)}`;

/** A conversion between numbers. The operand's value is `a`, in lanes of `from`, which may be wider than its own. */
export function vectorCast(code: Code, cast: Cast, from: DType, a: Vector): Vector {
  const { dtype: to, lanes } = cast;
  const kind = castKind(from, to);
  if (LANE_BY_LANE_CASTS.includes(kind)) {
    const kept = keepVector(code, a);
    const inLane = (lane: number): Ref => scalarCast(code, from, to, extractLane(code, kept, lane, from));
    return vectorOf(code, times(lanes, inLane), to);
  }
  /** Applies an instruction that widens the two low lanes to each half of a register in turn. */
  const byHalves = (name: string, vector: Vector): Vector => {
    const kept = keepVector(code, vector);
    return times(registerCount(lanes, to), (i) =>
      code.op(name, i % 2 === 0 ? kept[i >> 1]() : shuffle(code, kept[i >> 1](), kept[i >> 1](), [2, 3, 2, 3])),
    );
  };
  // Only `uint32` needs the slower unsigned conversions: narrower lanes are never negative once they are widened.
  const sign = from === 'uint32' || to === 'uint32' ? '_u' : '_s';
  switch (kind) {
    case 'i32 f32':
      return widen(code, a, lanes, from, 4).map((register) => code.op(`f32x4.convert_i32x4${sign}`, register));
    case 'i32 f64':
      return byHalves(`f64x2.convert_low_i32x4${sign}`, widen(code, a, lanes, from, 4));
    case 'f32 f64':
      return byHalves('f64x2.promote_low_f32x4', a);
    case 'f64 f32':
      return runsOf(
        a.map((register) => code.op('f32x4.demote_f64x2_zero', register)),
        2,
      ).map((pair) => (pair.length === 2 ? shuffle(code, pair[0], pair[1], [0, 1, 4, 5]) : pair[0]));
    case 'f32 i32': {
      const whole = a.map((register) => code.op(`i32x4.trunc_sat_f32x4${sign}`, register));
      return narrow(code, whole, 4, to);
    }
    default:
      return bytesOf(to) < bytesOf(from) ? truncate(code, cast, from, a) : widen(code, a, lanes, from, bytesOf(to));
  }
}

/** Whether the operation at the top of `expr` is on vectors, and wasm has no instruction for it. */
export function goesLaneByLane(expr: Expr): boolean {
  if (expr.lanes === 1) return false;
  if (expr.kind === 'unary') return expr.op !== 'not' && expr.op !== 'popcount' && !FLOAT_INSTRUCTIONS[expr.op];
  if (expr.kind === 'binary') {
    const { op, a, b } = expr;
    return !binaryInstruction(op, a.dtype) && !isPlainShift(op, a.dtype, b.kind === 'const' ? b.value : undefined);
  }
  const isConversion = expr.kind === 'cast' && !expr.bitwise && expr.dtype !== 'bool' && expr.a.dtype !== 'bool';
  return isConversion && LANE_BY_LANE_CASTS.includes(castKind(expr.a.dtype, expr.dtype));
}
