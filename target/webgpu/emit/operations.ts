import { intervalOf } from '../../../ir/arith/simplify.ts';
import { constantOf } from '../../../ir/construct.ts';
import { isBigInteger, isUnsigned } from '../../../ir/dtype.ts';
import type { Binary, BinaryOp, Unary, UnaryOp } from '../../../ir/expr.ts';
import { isDivision } from '../../../ir/operations.ts';
import { atom, type Code, call, PREFIX, prefix, within } from '../../gpu/emit/code.ts';
import { isPlainDivision } from '../../gpu/emit/indices.ts';

// The operations that WGSL has itself. Each function here gives nothing for one that needs a function of ours.

/** WGSL does not rank comparisons and bitwise operators against each other, so they are all `LOOSE`. */
const [LOOSE, SUM, PRODUCT] = [1, 2, 3];

type Operators = Partial<Record<BinaryOp, readonly [symbol: string, precedence: number]>>;

const ARITHMETIC: Operators = { add: ['+', SUM], sub: ['-', SUM], mul: ['*', PRODUCT], div: ['/', PRODUCT] };
const BITWISE: Operators = { and: ['&', LOOSE], or: ['|', LOOSE], xor: ['^', LOOSE] };
const COMPARISONS: Operators = { lt: ['<', LOOSE], le: ['<=', LOOSE], eq: ['==', LOOSE], ne: ['!=', LOOSE] };
const LOGIC: Operators = { ...BITWISE, xor: COMPARISONS.ne, min: BITWISE.and, max: BITWISE.or };

function infix([symbol, precedence]: readonly [string, number], a: Code, b: Code): Code {
  const [left, right] =
    precedence > LOOSE ? [precedence, precedence + 1] : '&|^'.includes(symbol) ? [PREFIX, PREFIX] : [SUM, SUM];
  return { text: `${within(a, left)} ${symbol} ${within(b, right)}`, precedence };
}

const BUILT_IN: Partial<Record<UnaryOp, string>> = {
  abs: 'abs',
  sqrt: 'sqrt',
  rsqrt: 'inverseSqrt',
  floor: 'floor',
  ceil: 'ceil',
  trunc: 'trunc',
  round: 'round',
  popcount: 'countOneBits',
};

export function unaryCode({ op, dtype }: Unary, a: Code): Code | undefined {
  if (op === 'not') return prefix(dtype === 'bool' ? '!' : '~', a);
  if (isBigInteger(dtype)) return undefined;
  if (op === 'neg') return isUnsigned(dtype) ? undefined : prefix('-', a);
  return BUILT_IN[op] ? call(BUILT_IN[op], a) : undefined;
}

/** Arithmetic on floats that the driver may fuse and reorder. */
export function looseCode({ op }: Binary, a: Code, b: Code): Code | undefined {
  const operator = ARITHMETIC[op];
  return operator && infix(operator, a, b);
}

function floatCode(expr: Binary, a: Code, b: Code): Code | undefined {
  if (expr.op === 'ne' && expr.a === expr.b) return call('is_nan', a);
  const operator = ARITHMETIC[expr.op];
  if (!operator) return undefined;
  // A driver takes `x - x` to be 0, and `x / x` to be 1.
  const cancels = expr.a === expr.b && (expr.op === 'sub' || expr.op === 'div');
  return call('rounded', infix(operator, a, cancels ? call('rounded', b) : b));
}

export function binaryCode(expr: Binary, a: Code, b: Code): Code | undefined {
  const [{ op }, { dtype }] = [expr, expr.a];
  if (dtype === 'float32') return floatCode(expr, a, b);
  if (dtype === 'bool') {
    const operator = LOGIC[op];
    return operator
      ? infix(operator, a, b)
      : infix(COMPARISONS[op] as [string, number], call('u32', a), call('u32', b));
  }
  const operator = BITWISE[op] ?? (isBigInteger(dtype) ? undefined : (ARITHMETIC[op] ?? COMPARISONS[op]));
  if (operator || isBigInteger(dtype)) return operator && infix(operator, a, b);
  if (op === 'min' || op === 'max') return call(op, a, b);
  const known = constantOf(expr.b) ?? -1;
  // Always in brackets, or `a < b, c >> d` would be read as a template's arguments.
  if ((op === 'shiftLeft' || op === 'shiftRight') && known >= 0 && known < 32)
    return atom(`(${within(a, PREFIX)} ${op === 'shiftLeft' ? '<<' : '>>'} ${known}u)`);
  const isPlain = isUnsigned(dtype) ? isDivision(op) && known > 0 : isPlainDivision(expr) && intervalOf(expr.b)[0] > 0;
  return isPlain ? infix([op.endsWith('Div') ? '/' : '%', PRODUCT], a, b) : undefined;
}
