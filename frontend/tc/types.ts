import { cast, constant, literal, select } from '../../ir/construct.ts';
import { bytesOf, DTYPES, type DType, integerRange, isFloat, isUnsigned } from '../../ir/dtype.ts';
import { type Expr, isExpr } from '../../ir/expr.ts';

export const TYPE_NAMES: ReadonlyMap<string, DType> = new Map([
  ['float', 'float32'],
  ['double', 'float64'],
  ['half', 'float16'],
  ['int', 'int32'],
  ['byte', 'uint8'],
  ...DTYPES.map((dtype) => [dtype, dtype] as const),
]);

/** A value that has no type until it meets one: an integer, a float, or a `?:` between such values. */
export type Literal = bigint | number | { readonly condition: Expr; readonly arms: readonly [Literal, Literal] };

/** What an expression of the language translates to. */
export type Term = Expr | Literal;

export const isNumber = (term: Term): term is bigint | number => typeof term !== 'object';

/** Floats win over integers, wider over narrower, and at one width unsigned over signed, as in C. */
export function promote(a: DType, b: DType): DType {
  if (a === b) return a;
  if (a === 'bool' || b === 'bool') return a === 'bool' ? b : a;
  if (isFloat(a) !== isFloat(b)) return isFloat(a) ? a : b;
  if (bytesOf(a) !== bytesOf(b)) return bytesOf(a) > bytesOf(b) ? a : b;
  return isFloat(a) ? 'float32' : isUnsigned(a) ? a : b;
}

/** The type that `term` has by itself. */
export function typeOf(term: Term): DType {
  if (isExpr(term)) return term.dtype;
  if (typeof term === 'number') return 'float32';
  if (typeof term === 'object') return promote(typeOf(term.arms[0]), typeOf(term.arms[1]));
  const holds = (dtype: DType): boolean => term >= integerRange(dtype)[0] && term <= integerRange(dtype)[1];
  return holds('int32') ? 'int32' : term < 0n || holds('int64') ? 'int64' : 'uint64';
}

/** The type in which `terms` meet. Literals take the others' type, unless it is `bool` or they are floats and it is not. */
export function commonType(terms: readonly Term[]): DType {
  const typed = terms.filter(isExpr).map(typeOf).reduce(promote, 'bool');
  const literals = terms.map((term) => (isExpr(term) ? 'bool' : typeOf(term))).reduce(promote, 'bool');
  return typed === 'bool' || (isFloat(literals) && !isFloat(typed)) ? literals : typed;
}

/** `term` as an operand of type `dtype`. A literal that an integer type cannot hold is refused. */
export function adapt(term: Term, dtype: DType = typeOf(term)): Expr {
  if (isExpr(term)) return cast(term, dtype);
  if (isNumber(term)) return literal(term, dtype);
  return select(term.condition, adapt(term.arms[0], dtype), adapt(term.arms[1], dtype));
}

/** `term` converted as a cast does it, which truncates and wraps literals too. */
export function convert(term: Term, dtype: DType): Expr {
  if (isExpr(term) || isFloat(dtype)) return adapt(term, dtype);
  if (isNumber(term)) return cast(typeof term === 'number' ? constant(term, 'float64') : adapt(term), dtype);
  return select(term.condition, convert(term.arms[0], dtype), convert(term.arms[1], dtype));
}

/** `terms` in their common type, in which `bool` counts as `int`. */
export function asNumbers(terms: readonly Term[]): Expr[] {
  const dtype = commonType(terms);
  return terms.map((term) => adapt(term, dtype === 'bool' ? 'int32' : dtype));
}

/** `terms` in their common type, in which integers count as `float`. */
export function asFloats(terms: readonly Term[]): Expr[] {
  const dtype = commonType(terms);
  return terms.map((term) => adapt(term, isFloat(dtype) ? dtype : 'float32'));
}

/** `terms` in their common type. */
export function asCommon(terms: readonly Term[]): Expr[] {
  return terms.map((term) => adapt(term, commonType(terms)));
}

/** Whether `term` is not zero. */
export function truthOf(term: Term): Expr {
  return isExpr(term) && term.dtype !== 'bool' ? term.ne(0) : convert(term, 'bool');
}
