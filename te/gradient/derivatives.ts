import { binary, constant, select, unary } from '../../ir/construct.ts';
import type { BinaryOp, Expr, UnaryOp } from '../../ir/expr.ts';

// The chain rule for one operation: from `g`, the gradient of its result `y`, to that of each operand. An operation that
// is not listed is flat wherever it has a slope at all. At ties and kinks the answer is PyTorch's.

const square = (x: Expr): Expr => x.mul(x);
/** `1 - x²`, without cancelling near 1. */
const complement = (x: Expr): Expr => x.neg().add(1).mul(x.add(1));

export const UNARY_RULES: Partial<Record<UnaryOp, (g: Expr, x: Expr, y: Expr) => Expr>> = {
  neg: (g) => g.neg(),
  abs: (g, x) => select(x.gt(0), g, select(x.lt(0), g.neg(), 0)),
  sqrt: (g, _, y) => g.div(y.mul(2)),
  rsqrt: (g, _, y) => g.mul(square(y).mul(y).mul(-0.5)),
  exp: (g, _, y) => g.mul(y),
  expm1: (g, x) => g.mul(unary('exp', x)),
  log: (g, x) => g.div(x),
  log1p: (g, x) => g.div(x.add(1)),
  tanh: (g, _, y) => g.mul(complement(y)),
  sigmoid: (g, _, y) => g.mul(y.mul(y.neg().add(1))),
  erf: (g, x) => g.mul(unary('exp', square(x).neg()).mul(2 / Math.sqrt(Math.PI))),
  softplus: (g, x) => g.mul(unary('sigmoid', x)),
  sin: (g, x) => g.mul(unary('cos', x)),
  cos: (g, x) => g.mul(unary('sin', x)).neg(),
  tan: (g, _, y) => g.mul(square(y).add(1)),
  asin: (g, x) => g.mul(unary('rsqrt', complement(x))),
  acos: (g, x) => g.mul(unary('rsqrt', complement(x))).neg(),
  atan: (g, x) => g.div(square(x).add(1)),
  sinh: (g, x) => g.mul(unary('cosh', x)),
  cosh: (g, x) => g.mul(unary('sinh', x)),
  asinh: (g, x) => g.mul(unary('rsqrt', square(x).add(1))),
  acosh: (g, x) => g.mul(unary('rsqrt', complement(x).neg())),
  atanh: (g, x) => g.div(complement(x)),
};

/** The share of the greater of two values: all of `g`, or half at a tie. */
const ifGreater = (g: Expr, own: Expr, other: Expr): Expr =>
  select(own.lt(other), 0, select(own.eq(other), g.mul(0.5), g));

function power(g: Expr, a: Expr, b: Expr, y: Expr): Expr[] {
  const exponent = b.kind === 'const' ? Number(b.value) : undefined;
  const lowered = exponent === undefined ? b.sub(1) : constant(exponent - 1, b.dtype);
  const slope = exponent === 2 ? a.mul(2) : b.mul(binary('pow', a, lowered));
  return [
    exponent ? g.mul(slope) : select(b.eq(0), 0, g.mul(slope)),
    select(a.eq(0).and(b.ge(0)), 0, g.mul(y).mul(unary('log', a))),
  ];
}

export const BINARY_RULES: Partial<Record<BinaryOp, (g: Expr, a: Expr, b: Expr, y: Expr) => Expr[]>> = {
  add: (g) => [g, g],
  sub: (g) => [g, g.neg()],
  mul: (g, a, b) => [g.mul(b), g.mul(a)],
  div: (g, _, b, y) => [g.div(b), g.mul(y).div(b).neg()],
  max: (g, a, b) => [ifGreater(g, a, b), ifGreater(g, b, a)],
  min: (g, a, b) => [ifGreater(g, b, a), ifGreater(g, a, b)],
  pow: power,
  atan2: (g, a, b) =>
    [b, a.neg()].map((side) => select(a.eq(0).and(b.eq(0)), 0, g.mul(side).div(square(a).add(square(b))))),
  floorMod: (g, a, b) => [g, g.mul(a.floorDiv(b)).neg()],
  truncMod: (g, a, b) => [g, g.mul(a.truncDiv(b)).neg()],
};
