import { intervalOf } from '../../../ir/arith/simplify.ts';
import { isConstant } from '../../../ir/construct.ts';
import {
  bytesOf,
  type DType,
  integerRange,
  isBigInteger,
  isFloat,
  isHalf,
  isUnsigned,
  type Scalar,
} from '../../../ir/dtype.ts';
import { type Binary, type BinaryOp, type Cast, type Expr, FLOAT_FUNCTIONS, type Unary } from '../../../ir/expr.ts';
import { isComparison } from '../../../ir/operations.ts';
import { INFIX, shortestFloat32 } from '../../../ir/print-expr.ts';
import { isSizeOnly } from '../../../ir/traverse.ts';
import { atom, type Code, call, PREFIX, prefix, signed, within } from '../../gpu/emit/code.ts';
import { isPlainDivision, staysInRange } from '../../gpu/emit/indices.ts';
import type { Helper } from './prelude.ts';

const C_INFIX: typeof INFIX = { ...INFIX, floorDiv: INFIX.div, truncDiv: INFIX.div, truncMod: INFIX.floorMod };

/** C's own operator for `op`. */
export function infix(op: BinaryOp, a: Code, b: Code): Code {
  const [symbol, precedence] = C_INFIX[op] as readonly [string, number];
  // Compilers warn of && inside ||, and of a comparison of comparisons, unless they are bracketed.
  const bracketed = (code: Code): boolean => (op === 'or' && code.precedence === 2) || isComparison(op);
  const left = within(a, bracketed(a) ? Math.max(3, precedence + 1) : precedence);
  return { text: `${left} ${symbol} ${within(b, bracketed(b) ? 4 : precedence + 1)}`, precedence };
}

export function conditional(condition: Code, a: Code, b: Code): Code {
  return { text: `${within(condition, 1)} ? ${within(a, 1)} : ${b.text}`, precedence: 0 };
}

const TYPES: Partial<Record<DType, string>> = {
  bool: 'bool',
  int32: 'int',
  float16: '__half',
  bfloat16: '__nv_bfloat16',
  float32: 'float',
  float64: 'double',
};
export const typeName = (dtype: DType): string => TYPES[dtype] ?? `${dtype}_t`;

// Most operations on 16-bit floats widen, work in float32 and round.
export const widened = (dtype: DType, a: Code): Code =>
  isHalf(dtype) ? call(dtype === 'float16' ? '__half2float' : '__bfloat162float', a) : a;
const rounded = (dtype: DType, a: Code, from = 'float'): Code =>
  isHalf(dtype) ? call(`__${from}2${dtype === 'float16' ? 'half' : 'bfloat16'}`, a) : a;

export function literal(value: Scalar, dtype: DType): Code {
  if (dtype === 'bool') return atom(String(value === 1));
  if (isFloat(dtype)) return floatLiteral(value as number, dtype);
  const suffix = bytesOf(dtype) === 8 ? (isUnsigned(dtype) ? 'ull' : 'll') : dtype === 'uint32' ? 'u' : '';
  // The least value of a type is the negation of a number that the type cannot hold.
  const isLeast = bytesOf(dtype) >= 4 && value < 0 && BigInt(value) === integerRange(dtype)[0];
  const code = isLeast ? atom(`INT${8 * bytesOf(dtype)}_MIN`) : signed(`${value}${suffix}`);
  return bytesOf(dtype) === 4 ? code : call(typeName(dtype), code);
}

function floatLiteral(value: number, dtype: DType): Code {
  if (!Number.isFinite(value)) {
    const special = signed(Number.isNaN(value) ? 'NAN' : value > 0 ? 'INFINITY' : '-INFINITY');
    return dtype === 'float64' ? call('double', special) : rounded(dtype, special);
  }
  const digits = Object.is(value, -0) ? '-0' : dtype === 'float64' ? String(value) : shortestFloat32(value);
  return rounded(dtype, signed(`${digits}${/[.e]/.test(digits) ? '' : '.0'}${dtype === 'float64' ? '' : 'f'}`));
}

/** The size that `expr` divides an index by, if the host can prepare that as a `Divisor`. */
export function divisorOf(expr: Expr): Expr | undefined {
  const isBySize = expr.kind === 'binary' && expr.b.kind !== 'const' && isSizeOnly(expr.b) && isPlainDivision(expr);
  return isBySize ? expr.b : undefined;
}

const LIBRARY: Readonly<Record<string, string>> = { abs: 'fabs', round: 'rint', truncMod: 'fmod' };
const FLOAT_HELPERS: Readonly<Record<string, Helper>> = {
  exp2: 'quick_exp2',
  sigmoid: 'sigmoid',
  softplus: 'softplus',
  min: 'min_or_nan',
  max: 'max_or_nan',
  floorDiv: 'float_floor_div',
  floorMod: 'float_floor_mod',
};
const floatFunction = (op: string, dtype: DType): string =>
  FLOAT_HELPERS[op] ?? `${LIBRARY[op] ?? op}${dtype === 'float64' ? '' : 'f'}`;

/** The functions of CUDA's maths library that generated code may call. */
export const LIBRARY_NAMES: readonly string[] = [...FLOAT_FUNCTIONS, 'abs', 'pow', 'atan2', 'truncMod'].flatMap(
  (op) => [floatFunction(op, 'float32'), floatFunction(op, 'float64')],
);

const INTEGER_HELPERS: Partial<Record<BinaryOp, Helper>> = {
  add: 'wrapping_add',
  sub: 'wrapping_sub',
  mul: 'wrapping_mul',
  min: 'minimum',
  max: 'maximum',
  pow: 'integer_pow',
  floorDiv: 'floor_div',
  floorMod: 'floor_mod',
  truncDiv: 'trunc_div',
  truncMod: 'trunc_mod',
  shiftLeft: 'shift_left',
  shiftRight: 'shift_right',
};

export function unaryCode(expr: Unary, operand: Code): Code {
  const { op, dtype } = expr;
  const a = widened(dtype, operand);
  if (isFloat(dtype)) return rounded(dtype, op === 'neg' ? prefix('-', a) : call(floatFunction(op, dtype), a));
  if (op === 'not') return dtype === 'bool' ? prefix('!', a) : call(typeName(dtype), prefix('~', a));
  if (op === 'popcount') {
    const bits = isUnsigned(dtype) ? a : call(`u${dtype}_t`, a);
    return call(typeName(dtype), call(isBigInteger(dtype) ? '__popcll' : '__popc', bits));
  }
  if (op === 'abs') return isUnsigned(dtype) ? a : call('wrapping_abs', a);
  return staysInRange(expr) ? prefix('-', a) : call('wrapping_sub', literal(0, dtype), a);
}

export function bitwiseCode(op: 'and' | 'or' | 'xor', dtype: DType, a: Code, b: Code): Code {
  const symbol = { and: '&', or: '|', xor: '^' }[op];
  return atom(`${typeName(dtype)}(${within(a, PREFIX)} ${symbol} ${within(b, PREFIX)})`);
}

type Arithmetic = (op: 'add' | 'sub' | 'mul', dtype: DType, a: Code, b: Code) => Code;

/** nvcc fuses C's operators, in one place and not in another, but never these. */
const onDevice: Arithmetic = (op, dtype, a, b) => call(`__${dtype === 'float64' ? 'd' : 'f'}${op}_rn`, a, b);

export const onHost: Arithmetic = (op, _, a, b) => (op === 'mul' ? call('unfused', infix(op, a, b)) : infix(op, a, b));

export const multiplyAddCode = (dtype: DType, operands: readonly Code[]): Code =>
  call(dtype === 'float64' ? '__fma_rn' : '__fmaf_rn', ...operands);

export function binaryCode(expr: Binary, left: Code, right: Code, arithmetic: Arithmetic = onDevice): Code {
  const { op } = expr;
  const { dtype } = expr.a;
  // These round as the float32 operation and its narrowing do, in one instruction.
  if (dtype === 'float16' && arithmetic === onDevice && (op === 'add' || op === 'sub' || op === 'mul'))
    return call(`__h${op}_rn`, left, right);
  const [a, b] = [widened(dtype, left), widened(dtype, right)];
  if (isComparison(op)) {
    // nvcc warns of a comparison that an unsigned type decides.
    const isDecided = isUnsigned(dtype) && (op === 'lt' ? isZero(expr.b) : op === 'le' && isZero(expr.a));
    if (!isDecided) return infix(op, a, b);
    return op === 'lt' ? call('is_negative', a) : prefix('!', call('is_negative', b));
  }
  if (isFloat(dtype)) {
    if (op === 'div') return rounded(dtype, infix(op, a, b));
    if (op === 'add' || op === 'sub' || op === 'mul') return rounded(dtype, arithmetic(op, dtype, a, b));
    if (op !== 'truncDiv') return rounded(dtype, call(floatFunction(op, dtype), a, b));
    return call(typeName(dtype), call('trunc', infix('div', call('double', a), b)));
  }
  if (dtype === 'bool') return infix(op === 'xor' ? 'ne' : op === 'and' || op === 'min' ? 'and' : 'or', a, b);
  if (op === 'and' || op === 'or' || op === 'xor') return bitwiseCode(op, dtype, a, b);
  // The simplifier writes `x + -2³¹` as `x - -2³¹`, which is the same only where it wraps.
  const mayOverflow = (): boolean => !staysInRange(expr) || (op === 'sub' && intervalOf(expr.b)[0] === -(2 ** 31));
  if ((op === 'add' || op === 'sub' || op === 'mul') && !mayOverflow()) return infix(op, a, b);
  if (isPlainDivision(expr)) {
    return intervalOf(expr.b)[0] > 0 ? infix(op, a, b) : call(op.endsWith('Div') ? 'trunc_div' : 'trunc_mod', a, b);
  }
  return call(INTEGER_HELPERS[op] as Helper, a, b);
}

const isZero = (expr: Expr): boolean => isConstant(expr, 0) || (expr.kind === 'const' && expr.value === 0n);

export function castCode({ dtype: to, a: { dtype: from }, bitwise }: Cast, operand: Code): Code {
  if (bitwise) return call(`bit_cast<${typeName(to)}>`, operand);
  const a = widened(from, operand);
  if (to === 'bool') return infix('ne', a, atom('0'));
  if (isHalf(to)) {
    // Passing through float32 would round twice.
    const fitsFloat = from === 'float32' || bytesOf(from) <= 2;
    const whole = isBigInteger(from) ? call('with_sticky_bit', a) : a;
    return rounded(to, isFloat(from) ? a : call(fitsFloat ? 'float' : 'double', whole), fitsFloat ? 'float' : 'double');
  }
  if (isFloat(from) && !isFloat(to)) {
    const name = to.toUpperCase();
    return call(`saturate<${typeName(to)}, ${isUnsigned(to) ? 0 : `${name}_MIN`}, ${name}_MAX>`, a);
  }
  return isHalf(from) && to === 'float32' ? a : call(typeName(to), a);
}
