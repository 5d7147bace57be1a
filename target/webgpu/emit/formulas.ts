import { binary, bitcast, constant, select, unary } from '../../../ir/construct.ts';
import { type DType, isUnsigned } from '../../../ir/dtype.ts';
import type { BinaryOp, Expr, UnaryOp } from '../../../ir/expr.ts';
import { floorDiv, floorMod } from '../../../schedule/math/division.ts';
import { expandOperation } from '../../../schedule/math/expand.ts';
import { reciprocal, timesSignOf } from '../../../schedule/math/pieces.ts';
import { signedPower } from '../../../schedule/math/power.ts';

// Operations in terms of simpler ones. Each becomes a WGSL function, unless `functions.ts` has one for its type.

type Formulas = Partial<Record<UnaryOp | BinaryOp, (a: Expr, b: Expr) => Expr>>;

const abs = (x: Expr): Expr => unary('abs', x);
const unsigned = (x: Expr): Expr => bitcast(x, isUnsigned(x.dtype) ? x.dtype : (`u${x.dtype}` as DType));

/** Whole powers of a size below 2 to this number are multiplied out, so that those of small integers are exact. */
const SQUARINGS = 5;

function positivePower(size: Expr, y: Expr): Expr {
  const count = abs(y).cast('uint32');
  let [product, square] = [constant(1, 'float32'), size];
  for (let bit = 0; bit < SQUARINGS; bit++, square = square.mul(square))
    product = select(count.and(1 << bit).eq(0), product, product.mul(square));
  const isSmall = count
    .cast('float32')
    .eq(abs(y))
    .and(count.lt(1 << SQUARINGS));
  return select(isSmall, select(y.lt(0), reciprocal(product), product), unary('exp', unary('log', size).mul(y)));
}

/** A device's division may be a little off, which must not take a whole quotient to the number below it. */
function wholeQuotient(a: Expr, b: Expr): Expr {
  const quotient = a.div(b);
  const whole = abs(unary('round', a.sub(a.truncMod(b)).div(b)));
  return select(abs(quotient).lt(2 ** 22), timesSignOf(whole, quotient), unary('trunc', quotient));
}

/** The others are those of `schedule/math`, since WGSL's own lack the limits, or are far off near their zeros. */
const ON_FLOATS: Formulas = {
  exp2: (x) => unary('exp', x.mul(Math.LN2)),
  sigmoid: (x) => reciprocal(unary('exp', x.neg()).add(1)),
  pow: (x, y) => signedPower(x, y, positivePower(abs(x), y)),
  truncDiv: wholeQuotient,
  floorDiv,
  floorMod,
};

/** Formulas in which nothing cancels, so that they are accurate however a driver arranges them. */
export const POLYNOMIALS: readonly (UnaryOp | BinaryOp)[] = ['tanh', 'erf'];

/** Whether flooring differs from truncating. */
const fallsShort = (a: Expr, b: Expr): Expr =>
  a
    .truncMod(b)
    .ne(0)
    .and(a.lt(0).xor(b.lt(0)));

const onBits =
  (op: BinaryOp) =>
  (a: Expr, b: Expr): Expr =>
    bitcast(binary(op, unsigned(a), unsigned(b)), a.dtype);

const ON_INTEGERS: Formulas = {
  add: onBits('add'),
  sub: onBits('sub'),
  mul: onBits('mul'),
  shiftLeft: onBits('shiftLeft'),
  popcount: (a) => bitcast(unary('popcount', unsigned(a)), a.dtype),
  eq: (a, b) => unsigned(a).eq(unsigned(b)),
  ne: (a, b) => a.eq(b).not(),
  le: (a, b) => b.lt(a).not(),
  neg: (a) => constant(0, a.dtype).sub(a),
  abs: (a) => select(a.lt(0), a.neg(), a),
  min: (a, b) => select(a.lt(b), a, b),
  max: (a, b) => select(a.lt(b), b, a),
  shiftRight: (a, b) => {
    const sign = select(a.lt(0), constant(-1, a.dtype), 0);
    return onBits('shiftRight')(a.xor(sign), b).xor(sign);
  },
  truncDiv: (a, b) => {
    const size = onBits('truncDiv')(abs(a), abs(b));
    return select(a.lt(0).xor(b.lt(0)), size.neg(), size);
  },
  truncMod: (a, b) => select(b.eq(0), b, a.sub(a.truncDiv(b).mul(b))),
  floorDiv: (a, b) => a.truncDiv(b).sub(fallsShort(a, b).cast(a.dtype)),
  floorMod: (a, b) => a.truncMod(b).add(select(fallsShort(a, b), b, 0)),
  pow: (a, b) => {
    const wrapped = binary('pow', a.cast('uint64'), b.cast('uint64')).cast(a.dtype);
    return select(b.lt(0).and(abs(a).ne(1)), 0, wrapped);
  },
};

/** `operation`, whose operands are variables, without its own operator. */
export function formulaFor(operation: Expr & { readonly op: UnaryOp | BinaryOp }): Expr {
  const [a, b] = operation.operands;
  const formula = (a.dtype === 'float32' ? ON_FLOATS : ON_INTEGERS)[operation.op]?.(a, b) ?? expandOperation(operation);
  if (formula === operation) throw new Error(`WGSL has no ${operation.op} of ${a.dtype}`);
  return formula;
}
