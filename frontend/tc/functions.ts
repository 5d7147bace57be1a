import { binary, select, unary } from '../../ir/construct.ts';
import { isFloat } from '../../ir/dtype.ts';
import { type Expr, FLOAT_FUNCTIONS } from '../../ir/expr.ts';
import { isinf, isnan } from '../../te/functions.ts';
import { asCommon, asFloats, asNumbers, convert, isNumber, type Term, TYPE_NAMES } from './types.ts';

export interface BuiltIn {
  readonly arity: number;
  readonly apply: (args: readonly Term[]) => Term;
}

type Formula = (...args: Expr[]) => Expr;

const on =
  (operands: (args: readonly Term[]) => Expr[]) =>
  (formula: Formula): BuiltIn => ({ arity: formula.length, apply: (args) => formula(...operands(args)) });

/** A function of floats. Of literals it is a literal where JavaScript has it, so that `sqrt(2)` suits a `double`. */
function onFloats(name: string, formula: Formula): BuiltIn {
  const { arity, apply } = on(asFloats)(formula);
  // JavaScript rounds halves up, where the language rounds them to even.
  const exact = name !== 'round' && Object.hasOwn(Math, name) ? Math[name as 'hypot'] : undefined;
  return { arity, apply: (args) => (exact && args.every(isNumber) ? exact(...args.map(Number)) : apply(args)) };
}

/** For formulas that would lose their last digits, such as those that make `log2(8)` exactly 3. */
function inDouble(formula: (x: Expr) => Expr): (x: Expr) => Expr {
  return (x) => formula(x.cast('float64')).cast(x.dtype);
}

function copysign(magnitude: Expr, sign: Expr): Expr {
  const size = unary('abs', magnitude);
  return select(sign.lt(0).or(binary('div', 1, sign).lt(0)), size.neg(), size);
}

/** Scaled by the larger side, so that the squares cannot overflow. */
function hypot(x: Expr, y: Expr): Expr {
  const [a, b] = [x, y].map((side) => unary('abs', side.cast(x.dtype === 'float64' ? 'float64' : 'float32')));
  const [large, ratio] = [a.max(b), a.min(b).div(a.max(b))];
  const length = select(large.eq(0), large, large.mul(unary('sqrt', ratio.mul(ratio).add(1))));
  return select(isinf(a).or(isinf(b)), Infinity, length).cast(x.dtype);
}

const FORMULAS: Readonly<Record<string, Formula>> = {
  ...Object.fromEntries(FLOAT_FUNCTIONS.map((name) => [name, (x: Expr): Expr => unary(name, x)])),
  fabs: (x) => unary('abs', x),
  rint: (x) => unary('round', x),
  nearbyint: (x) => unary('round', x),
  exp2: (x) => binary('pow', 2, x),
  log2: inDouble((x) => unary('log', x).div(Math.LN2)),
  log10: inDouble((x) => unary('log', x).div(Math.LN10)),
  cbrt: inDouble((x) => copysign(binary('pow', unary('abs', x), 1 / 3), x)),
  pow: (x, y) => binary('pow', x, y),
  atan2: (y, x) => binary('atan2', y, x),
  fmod: (x, y) => x.truncMod(y),
  fmin: (x, y) => x.min(y),
  fmax: (x, y) => x.max(y),
  fdim: (x, y) => select(x.le(y), 0, x.sub(y)),
  fma: (x, y, z) => x.mul(y).add(z),
  copysign,
  hypot,
};

/** The functions and casts that a formula can use, by name. */
export const FUNCTIONS: ReadonlyMap<string, BuiltIn> = new Map([
  ...Object.entries(FORMULAS).flatMap(([name, formula]) =>
    [name, `${name}f`].map((spelling) => [spelling, onFloats(name, formula)] as const),
  ),
  ['abs', on(asNumbers)((x) => unary('abs', x))],
  ['min', on(asCommon)((x, y) => x.min(y))],
  ['max', on(asCommon)((x, y) => x.max(y))],
  ['isnan', on(asCommon)((x) => isnan(x))],
  ['isinf', on(asCommon)((x) => isinf(x))],
  ['isfinite', on(asCommon)((x) => (isFloat(x.dtype) ? unary('abs', x).lt(Infinity) : isnan(x).not()))],
  ...[...TYPE_NAMES].map(([name, dtype]): [string, BuiltIn] => [name, { arity: 1, apply: ([x]) => convert(x, dtype) }]),
]);

/** The names that stand for a value in every formula. */
export const CONSTANTS: ReadonlyMap<string, Term> = new Map<string, Term>([
  ['true', convert(1n, 'bool')],
  ['false', convert(0n, 'bool')],
  ['INFINITY', Infinity],
  ['NAN', Number.NaN],
  ['M_PI', Math.PI],
  ['M_E', Math.E],
  ['FLT_MAX', (2 - 2 ** -23) * 2 ** 127],
  ['FLT_EPSILON', 2 ** -23],
]);
