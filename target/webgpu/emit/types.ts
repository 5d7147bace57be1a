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
import { shortestFloat32 } from '../../../ir/print-expr.ts';
import { ATOM, atom, type Code, call, signed, within } from '../../gpu/emit/code.ts';

// How each type is held in WGSL, its literals, and the casts between types.

export function typeName(dtype: DType): string {
  if (dtype === 'bool') return 'bool';
  return isBigInteger(dtype) ? 'vec2u' : isFloat(dtype) ? 'f32' : isUnsigned(dtype) ? 'u32' : 'i32';
}

const hex = (word: number | bigint): string => `${word < 10 ? '' : '0x'}${word.toString(16)}u`;

/** A float that the driver cannot fold. */
const opaque = (value: number): Code => atom(`opaque(${hex(new Uint32Array(Float32Array.of(value).buffer)[0])})`);

function floatLiteral(value: number): Code {
  const size = Math.abs(value);
  // A driver that can trace a 0 to a product or a quotient drops the operation, with its NaN.
  if (!Number.isFinite(value) || size < 2 ** -126) return opaque(value);
  // The short form of the greatest float is past it.
  const digits = size > 3.4e38 ? String(value) : shortestFloat32(value);
  return signed(`${digits}${/[.e]/.test(digits) ? '' : '.0'}f`);
}

export function literal(value: Scalar, dtype: DType): Code {
  if (dtype === 'bool') return atom(String(value === 1));
  if (isFloat(dtype)) return floatLiteral(value as number);
  if (!isBigInteger(dtype)) return signed(`${value}${isUnsigned(dtype) ? 'u' : ''}`);
  return atom(`vec2u(${[0n, 32n].map((by) => hex(BigInt.asUintN(32, BigInt(value) >> by))).join(', ')})`);
}

const field = (a: Code, start: string, dtype: DType): Code =>
  call('extractBits', a, atom(start), atom(`${8 * bytesOf(dtype)}u`));

/** The value whose bits lie in the `u32` `word`, from the bit `start` on. For types of up to 32 bits. */
export function decoded(dtype: DType, word: Code, start = '0u'): Code {
  if (dtype === 'float32') return call('bitcast<f32>', word);
  if (dtype === 'bool') return call('bool', field(word, start, dtype));
  if (isHalf(dtype)) return call(`from_${dtype}`, start === '0u' ? word : field(word, start, dtype));
  const typed = isUnsigned(dtype) ? word : call('i32', word);
  return bytesOf(dtype) === 4 ? typed : field(typed, start, dtype);
}

/** A value's bits as a `u32` whose other bits are 0. A 16-bit float is rounded on the way. */
export function encoded(dtype: DType, value: Code): Code {
  if (dtype === 'float32') return call('bitcast<u32>', value);
  if (isHalf(dtype)) return call(`to_${dtype}`, value);
  if (isUnsigned(dtype)) return value;
  return dtype === 'bool' || dtype === 'int32' ? call('u32', value) : field(call('u32', value), '0u', dtype);
}

export const bitcastCode = (from: DType, to: DType, a: Code): Code =>
  isBigInteger(to) ? a : decoded(to, encoded(from, a));

function holdsAll(to: DType, from: DType): boolean {
  const [[least, greatest], [low, high]] = [to, from].map(integerRange);
  return least <= low && high <= greatest;
}

function betweenIntegers(from: DType, to: DType, a: Code): Code {
  if (isBigInteger(from)) return isBigInteger(to) ? a : decoded(to, atom(`${within(a, ATOM)}.x`));
  if (isBigInteger(to))
    return typeName(from) === 'i32' ? call('sign_extended', a) : call('vec2u', castCode(from, 'uint32', a), atom('0u'));
  const typed = typeName(from) === typeName(to) ? a : call(typeName(to), a);
  return bytesOf(to) === 4 || holdsAll(to, from) ? typed : field(typed, '0u', to);
}

function toFloat(from: DType, to: DType, a: Code): Code {
  let single = isFloat(from) ? a : call('f32', a);
  // With 24 bits the `f32` is exact, so a `bfloat16` is rounded once. What `f32` must round is infinite as a `float16`.
  if (isBigInteger(from) || (to === 'bfloat16' && !isFloat(from) && bytesOf(from) === 4)) {
    const wide = isUnsigned(from) ? 'uint64' : 'int64';
    single = call(`${wide}_to_float`, castCode(from, wide, a), atom(to === 'bfloat16' ? '24u' : '31u'));
  }
  return isHalf(to) && bytesOf(from) > 1 ? decoded(to, encoded(to, single)) : single;
}

export function castCode(from: DType, to: DType, a: Code): Code {
  if (from === to) return a;
  if (to === 'bool')
    return isBigInteger(from)
      ? call('any', call('vec2<bool>', a))
      : call('bool', isFloat(from) ? call('size_bits', a) : a);
  if (isFloat(to)) return toFloat(from, to, a);
  if (!isFloat(from)) return betweenIntegers(from, to, a);
  if (bytesOf(to) >= 4) return call(`float_to_${to}`, a);
  const limits = integerRange(to).map((limit) => literal(limit, to));
  return call('clamp', call(isUnsigned(to) ? 'float_to_uint32' : 'float_to_int32', a), ...limits);
}
