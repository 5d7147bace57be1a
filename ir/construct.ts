import { TopiError } from '../support/errors.ts';
import { bytesOf, type DType } from './dtype.ts';
import {
  binary,
  bool,
  Cast,
  cast,
  type Expr,
  type ExprLike,
  Fault,
  isConstant,
  isIndexAsValue,
  Load,
  matchTypes,
  Ramp,
  Select,
  Size,
  type Source,
  toExpr,
  unary,
} from './expr.ts';
import { intern } from './intern.ts';

// Every constructor of expressions is imported from here. Those that are also methods are defined beside the methods.
export {
  binary,
  bool,
  cast,
  constant,
  constantOf,
  int,
  isConstant,
  isIndexAsValue,
  literal,
  toExpr,
  unary,
} from './expr.ts';

/** The symbolic dimension called `name`. */
export function size(name: string): Size {
  return intern(`size ${name}`, [], () => new Size(name)) as Size;
}

/** An index as an `int32` value, so that arithmetic on it wraps. It costs no instruction. */
export function asValue(expr: Expr): Expr {
  const dependsOnIndex = expr.dtype === 'int32' && expr.operands.length + expr.vars.length > 0;
  return dependsOnIndex && !isIndexAsValue(expr) ? intern('value', [expr], () => new Cast('int32', expr, false)) : expr;
}

/** The bits of `a`, read as another type of the same width. */
export function bitcast(a: Expr, dtype: DType): Expr {
  if (a.dtype === dtype) return a;
  if (bytesOf(a.dtype) !== bytesOf(dtype) || a.dtype === 'bool' || dtype === 'bool') {
    throw new TopiError(
      'type',
      `cannot read the bits of ${a.dtype} as ${dtype}; bitcast takes two numeric types of one width, so cast first`,
    );
  }
  return intern(`bitcast ${dtype}`, [a], () => new Cast(dtype, a, true));
}

function choose(test: ExprLike, whenTrue: ExprLike, whenFalse: ExprLike, lazy: boolean): Expr {
  const condition = toExpr(test);
  if (condition.dtype !== 'bool') {
    throw new TopiError('type', `a condition must be bool, not ${condition.dtype}; compare it, as in .ne(0)`);
  }
  const [a, b] = matchTypes('choose between', whenTrue, whenFalse);
  if (condition.kind === 'const') return condition.value ? a : b;
  const guards = lazy && (a.touchesMemory || b.touchesMemory);
  return intern(guards ? 'if' : 'select', [condition, a, b], () => new Select(condition, a, b, guards));
}

/** `a` where `condition` holds, else `b`. Both may be evaluated, so their loads must be in bounds everywhere. */
export const select = (condition: ExprLike, a: ExprLike, b: ExprLike): Expr => choose(condition, a, b, false);

/** `a` where `condition` holds, else `b`. Only the chosen arm is evaluated, so the condition guards its loads. */
export const ifThenElse = (condition: ExprLike, a: ExprLike, b: ExprLike): Expr => choose(condition, a, b, true);

/** The one of `cases` that `index` counts to, as a chain of `select`s. */
export const selectCase = (index: Expr, cases: readonly Expr[]): Expr =>
  cases.reduceRight((later, own, i) => select(index.eq(i), own, later));

export function load(source: Source, indices: readonly Expr[]): Expr {
  return intern(`load ${source.id}`, indices, () => new Load(source, indices), source);
}

export function fault(message: string, dtype: DType, index: Expr): Expr {
  return intern(`fault ${dtype} ${message}`, [index], () => new Fault(dtype, message, index));
}

export function ramp(base: Expr, stride: Expr, lanes: number): Expr {
  return intern(`ramp ${lanes}`, [base, stride], () => new Ramp(base, stride, lanes));
}

/** The conjunction of `conditions`: true when there are none. */
export function allOf(conditions: readonly Expr[]): Expr {
  return conditions.reduce((all, condition) => all.and(condition), bool(true));
}

/** The conditions that `condition` is the conjunction of. */
export function conjuncts(condition: Expr): Expr[] {
  if (isConstant(condition, 1)) return [];
  const isAnd = condition.kind === 'binary' && condition.op === 'and';
  return isAnd ? [...conjuncts(condition.a), ...conjuncts(condition.b)] : [condition];
}

/** The same operation as `expr` on other operands. */
export function withOperands(expr: Expr, operands: readonly Expr[]): Expr {
  if (operands.every((operand, i) => operand === expr.operands[i])) return expr;
  const [a, b, c] = operands;
  switch (expr.kind) {
    case 'unary':
      return unary(expr.op, a);
    case 'binary':
      return binary(expr.op, a, b);
    case 'cast':
      if (isIndexAsValue(expr)) return asValue(a);
      return expr.bitwise ? bitcast(a, expr.dtype) : cast(a, expr.dtype);
    case 'select':
      return choose(a, b, c, expr.lazy);
    case 'load':
      return load(expr.source, operands);
    case 'ramp':
      return ramp(a, b, expr.lanes);
    case 'fault':
      return fault(expr.message, expr.dtype, a);
    case 'const':
    case 'size':
    case 'axis':
    case 'value':
      return expr;
  }
}

/** The entry of `list` at `index`, by a balanced tree of tests. */
export function entryAt(list: readonly Expr[], index: Expr, from = 0, to = list.length): Expr {
  if (to - from === 1) return list[from];
  const middle = (from + to) >> 1;
  const [low, high] = [entryAt(list, index, from, middle), entryAt(list, index, middle, to)];
  return low === high ? low : ifThenElse(index.lt(middle), low, high);
}
