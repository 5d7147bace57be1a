import { bytesOf, type DType, integerRange, isFloat, isHalf, type Scalar } from '../../../ir/dtype.ts';
import type { BinaryOp, UnaryOp } from '../../../ir/expr.ts';
import { encoding } from '../../../ir/scalar.ts';
import { type Code, isSigned, type Ref, scalarType, suffixOf } from './code.ts';
import { PACKED_OPERATIONS } from './packed.ts';

// Each operation on one element, with the meaning that the reference evaluator gives it. Nothing here can trap.

export const FLOAT_INSTRUCTIONS: Partial<Record<UnaryOp | BinaryOp, string>> = {
  ...{ neg: 'neg', abs: 'abs', sqrt: 'sqrt', floor: 'floor', ceil: 'ceil', trunc: 'trunc', round: 'nearest' },
  ...{ add: 'add', sub: 'sub', mul: 'mul', div: 'div', min: 'min', max: 'max', lt: 'lt', le: 'le', eq: 'eq', ne: 'ne' },
};

export function scalarConstant(code: Code, value: Scalar, dtype: DType): Ref {
  const type = scalarType(dtype);
  if (type === 'i32') return code.i32(Number(isHalf(dtype) ? encoding(dtype)(value) : value));
  return code.op(`${type}.const`, type === 'i64' ? BigInt.asIntN(64, BigInt(value)) : value);
}

/** Brings a result back into the range of a type that is narrower than its register. */
function wrap(code: Code, value: Ref, dtype: DType): Ref {
  const bits = 8 * bytesOf(dtype);
  if (bits >= 32 || dtype === 'bool') return value;
  return isSigned(dtype) ? code.op(`i32.extend${bits}_s`, value) : code.op('i32.and', value, code.i32(2 ** bits - 1));
}

export function scalarUnary(code: Code, op: UnaryOp, dtype: DType, a: Ref): Ref {
  const type = scalarType(dtype);
  if (isFloat(dtype))
    return FLOAT_INSTRUCTIONS[op] ? code.op(`${type}.${FLOAT_INSTRUCTIONS[op]}`, a) : code.callMath(op, [a]);
  const number = (value: number): Ref => scalarConstant(code, value, dtype);
  if (op === 'not')
    return dtype === 'bool' ? code.op('i32.eqz', a) : wrap(code, code.op(`${type}.xor`, a, number(-1)), dtype);
  if (op === 'popcount') {
    const ownBits = bytesOf(dtype) < 4 ? code.op('i32.and', a, code.i32(2 ** (8 * bytesOf(dtype)) - 1)) : a;
    return code.op(`${type}.popcnt`, ownBits);
  }
  if (op === 'neg') return wrap(code, code.op(`${type}.sub`, number(0), a), dtype);
  const x = code.keep(a, type);
  return code.module.select(
    code.op(`${type}.lt${suffixOf(dtype)}`, x(), number(0)),
    scalarUnary(code, 'neg', dtype, x()),
    x(),
  );
}

function divide(code: Code, op: BinaryOp, dtype: DType, left: Ref, right: Ref): Ref {
  const type = scalarType(dtype);
  const on = (name: string, ...operands: Ref[]): Ref => code.op(`${type}.${name}`, ...operands);
  const number = (value: number): Ref => scalarConstant(code, value, dtype);
  const { select } = code.module;
  const [a, b] = [left, right].map((operand) => code.keep(operand, type));
  // The instructions trap on a divisor of 0, and on the least value over -1. Both divide by 1 instead.
  const isSpecial = isSigned(dtype) ? on('le_u', on('add', b(), number(1)), number(1)) : on('eqz', b());
  const special = code.keep(isSpecial, 'i32');
  const divisor = code.keep(select(special(), number(1), b()), type);
  const rest = code.keep(on(`rem${suffixOf(dtype)}`, a(), divisor()), type);
  const mustFloor = (): Ref =>
    isSigned(dtype) && op.startsWith('floor')
      ? code.op('i32.and', on('ne', rest(), number(0)), on('lt_s', on('xor', rest(), b()), number(0)))
      : code.i32(0);
  if (op.endsWith('Mod')) return on('add', rest(), select(mustFloor(), b(), number(0)));
  const whole = on('sub', on(`div${suffixOf(dtype)}`, a(), divisor()), select(mustFloor(), number(1), number(0)));
  return wrap(code, select(special(), on('mul', a(), b()), whole), dtype);
}

function shift(code: Code, op: BinaryOp, dtype: DType, a: Ref, count: Ref): Ref {
  const type = scalarType(dtype);
  const last = (): Ref => scalarConstant(code, 8 * bytesOf(dtype) - 1, dtype);
  const places = code.keep(count, type);
  const isWithin = code.op(`${type}.le_u`, places(), last());
  if (op === 'shiftRight' && isSigned(dtype))
    return code.op(`${type}.shr_s`, a, code.module.select(isWithin, places(), last()));
  const shifted = wrap(code, code.op(`${type}.${op === 'shiftLeft' ? 'shl' : 'shr_u'}`, a, places()), dtype);
  return code.module.select(isWithin, shifted, scalarConstant(code, 0, dtype));
}

/** `dtype` is that of the operands. */
export function scalarBinary(code: Code, op: BinaryOp, dtype: DType, a: Ref, b: Ref): Ref {
  const type = scalarType(dtype);
  if (isFloat(dtype))
    return FLOAT_INSTRUCTIONS[op] ? code.op(`${type}.${FLOAT_INSTRUCTIONS[op]}`, a, b) : code.callMath(op, [a, b]);
  switch (op) {
    case 'add':
    case 'sub':
    case 'mul':
      return wrap(code, code.op(`${type}.${op}`, a, b), dtype);
    case 'and':
    case 'or':
    case 'xor':
    case 'eq':
    case 'ne':
      return code.op(`${type}.${op}`, a, b);
    case 'lt':
    case 'le':
      return code.op(`${type}.${op}${suffixOf(dtype)}`, a, b);
    case 'min':
    case 'max': {
      const [x, y] = [a, b].map((operand) => code.keep(operand, type));
      return code.module.select(code.op(`${type}.${op === 'min' ? 'lt' : 'gt'}${suffixOf(dtype)}`, x(), y()), x(), y());
    }
    case 'floorDiv':
    case 'floorMod':
    case 'truncDiv':
    case 'truncMod':
      return divide(code, op, dtype, a, b);
    case 'shiftLeft':
    case 'shiftRight':
      return shift(code, op, dtype, a, b);
    case 'pairDot':
    case 'quadDot':
    case 'pairSub':
    case 'pairShiftRight': {
      const [x, y] = [code.op('i32x4.splat', a), op === 'pairShiftRight' ? b : code.op('i32x4.splat', b)];
      return code.op('i32x4.extract_lane', PACKED_OPERATIONS[op]?.(code, x, y) as Ref, 0);
    }
    case 'div':
    case 'pow':
    case 'atan2':
      throw new Error(`${op} on ${dtype} must be expanded before it is emitted`);
  }
}

export function scalarCast(code: Code, from: DType, to: DType, a: Ref): Ref {
  const [source, target] = [scalarType(from), scalarType(to)];
  if (to === 'bool') return code.op(`${source}.ne`, a, scalarConstant(code, 0, from));
  const family = (code.module as unknown as Record<string, Record<string, Record<string, (value: Ref) => Ref>>>)[
    target
  ];
  if (isFloat(from) && isFloat(to)) return code.op(target === 'f32' ? 'f32.demote' : 'f64.promote', a);
  if (isFloat(to)) return family[`convert${suffixOf(from)}`][source](a);
  if (isFloat(from)) {
    const whole = family[`trunc${suffixOf(to)}_sat`][source](a);
    if (bytesOf(to) >= 4) return whole;
    const [least, greatest] = integerRange(to).map((bound) => code.i32(Number(bound)));
    const wide = isSigned(to) ? 'int32' : 'uint32';
    return scalarBinary(code, 'min', wide, scalarBinary(code, 'max', wide, whole, least), greatest);
  }
  if (source === target) return wrap(code, a, to);
  return target === 'i64' ? code.op(`i64.extend${suffixOf(from)}`, a) : wrap(code, code.op('i32.wrap', a), to);
}

export function scalarBitcast(code: Code, from: DType, to: DType, a: Ref): Ref {
  return scalarType(from) === scalarType(to) ? wrap(code, a, to) : code.op(`${scalarType(to)}.reinterpret`, a);
}
