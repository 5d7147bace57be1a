import { select, unary } from '../../ir/construct.ts';
import type { Expr } from '../../ir/expr.ts';
import { clamp, oddSeries, polynomial, subtractFrom } from './pieces.ts';

// `tanh` and `erf` rise from -1 to 1. So does y / √(c + y²), and the y that turns it into either of them is so smooth
// that one short polynomial covers the whole range. Where y is large, its errors cancel between the two sides of the
// fraction; the result never passes ±1, and it reaches ±1 exactly.

function saturate(y: Expr, c: number): Expr {
  return y.div(unary('sqrt', y.mul(y).add(c)));
}

/** (sinh x - x) / x³ in x² for |x| ≤ 9.1, weighted by its effect on tanh. */
const TANH_CURVE = [0.16666725, 0.008332044, 0.00019911949, 2.6233736e-6, 3.3898516e-8];

/** (y - x) / x³ in x² for |x| ≤ 3.95, where y = erf x · √(π/4) / √(1 - erf² x), weighted by its effect on erf. */
const ERF_CURVE = [
  0.3032853, 0.07131954, 0.011164779, 0.0012879801, 8.532206e-5, 2.1682332e-5, -1.3473881e-6, 1.9119042e-7,
];

/** For `float32`. */
export const tanh = (x: Expr): Expr => saturate(oddSeries(clamp(x, -10, 10), TANH_CURVE), 1);

/** For `float32`. */
export const erf = (x: Expr): Expr => saturate(oddSeries(clamp(x, -4.5, 4.5), ERF_CURVE), Math.PI / 4);

/** (erf x - x) / x in x² for |x| ≤ 1. */
const ERF_NEAR = [
  0.12837916709551256, -0.3761263890318352, 0.11283791670944188, -0.026866170643111913, 0.0052239776061215595,
  -0.0008548325929440758, 0.0001205529358019279, -1.4924712358463148e-5, 1.644713220775879e-6, -1.620631830945576e-7,
  1.3710999125047316e-8, -7.779502270710866e-10,
];

/** (1 - erf x)·exp(x²) in (x - 2) / (x + 2) for x in [1, 6], weighted by its effect on erf. */
const ERF_FAR = [
  0.2553956763105071, -0.4271858474139429, 0.24165819424104173, -0.07897858103684136, 0.0037328925039993065,
  0.0069974645426252365, -0.000847135162088586, -0.00098205565442366, 4.304331634666753e-5, 0.00017408281908870685,
  3.275089009634626e-5, -1.192517185047903e-5,
];

/** `erf` for `float64`, in terms of `exp`. */
export function preciseErf(x: Expr): Expr {
  const size = unary('abs', x).min(6);
  const square = size.mul(size);
  const complement = polynomial(size.sub(2).div(size.add(2)), ERF_FAR).mul(unary('exp', square.neg()));
  const far = select(x.lt(0), complement.sub(1), subtractFrom(1, complement));
  return select(size.lt(1), polynomial(square, ERF_NEAR).mul(x).add(x), far);
}
