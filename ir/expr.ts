import { TopiError } from '../support/errors.ts';
import type { DType, Scalar } from './dtype.ts';
import { checkedType } from './dtype-names.ts';
import { intern } from './intern.ts';
import { checkBinary, checkedLiteral, checkUnary, INDEX_FOLDS, isComparison, isFloatFunction } from './operations.ts';
import { printExpr } from './print-expr.ts';
import { conversion, narrowing } from './scalar.ts';

/** Functions of one float. The targets expand those that have no instruction. */
export const FLOAT_FUNCTIONS = [
  'sqrt',
  'rsqrt',
  'floor',
  'ceil',
  'trunc',
  'round',
  'exp',
  'expm1',
  'log',
  'log1p',
  'tanh',
  'sigmoid',
  'erf',
  'softplus',
  'sin',
  'cos',
  'tan',
  'asin',
  'acos',
  'atan',
  'sinh',
  'cosh',
  'asinh',
  'acosh',
  'atanh',
] as const;
export type FloatFunction = (typeof FLOAT_FUNCTIONS)[number];

/** `not` is logical on `bool` and bitwise on integers, like `and`, `or` and `xor`. */
export type UnaryOp =
  | ('neg' | 'abs' | 'not' | 'popcount')
  // Of a `float32`, as a GPU's one instruction has it: results below the normal range may be 0. Only rules use it.
  | 'exp2'
  | FloatFunction;
export type Comparison = 'lt' | 'le' | 'eq' | 'ne';
export type BinaryOp =
  | ('add' | 'sub' | 'mul' | 'div' | 'min' | 'max' | 'pow' | 'atan2')
  | ('floorDiv' | 'floorMod' | 'truncDiv' | 'truncMod')
  | ('and' | 'or' | 'xor' | 'shiftLeft' | 'shiftRight')
  // Of `int32`s that each hold two `int16`s: the sum of the two products, both differences, and both shifted by a constant.
  | ('pairDot' | 'pairSub' | 'pairShiftRight')
  // Of `int32`s that each hold four `int8`s, on wasm none negative on the right: the sum of the four products.
  | 'quadDot'
  | Comparison;

/** What a load reads: a tensor in a definition, a buffer in a loop nest. */
export interface Source {
  readonly id: number;
  readonly name: string;
  readonly dtype: DType;
  readonly shape: readonly Expr[];
}

/**
 * A scalar or vector expression. Equal expressions are one object, so `===` compares structure and a tree with
 * repeated parts is a DAG. Variables compare by identity. A scalar operand of a vector operation serves every lane.
 */
export type Expr = Const | Var | Unary | Binary | Cast | Select | Load | Fault | Ramp;

/** A JavaScript literal takes the type of the other operand. */
export type ExprLike = Expr | number | bigint | boolean;

let nextId = 0;

/** A number that no other expression, tensor or buffer has. Objects made later have larger ones. */
export const freshId = (): number => nextId++;

/** What all expressions have. The methods are the public interface; the fields are the compiler's. */
abstract class Node {
  readonly id: number = freshId();
  readonly dtype: DType;
  readonly lanes: number;
  readonly operands: readonly Expr[];
  /** The variables that occur in it. */
  readonly vars: readonly Var[];
  /** Whether it contains a load or a fault, and so cannot be moved freely. */
  readonly touchesMemory: boolean;
  /**
   * Whether it has the index type, which users see as `int32`: arithmetic on axes and sizes that never overflows, as a
   * subscript, a bound or a stride must not. The simplifier relies on that, so a run whose sizes would take an index
   * past 32 bits is refused. Any other `int32` is a value, and wraps. `asValue` converts an index to a value.
   */
  readonly isIndex: boolean = false;

  constructor(dtype: DType, operands: readonly Expr[], lanes = 1, touchesMemory = false) {
    let vars: readonly Var[] = [];
    for (const operand of operands) {
      if (operand.lanes > lanes) lanes = operand.lanes;
      touchesMemory ||= operand.touchesMemory;
      vars = unite(vars, operand.vars);
    }
    this.dtype = dtype;
    this.operands = operands;
    this.lanes = lanes;
    this.vars = vars;
    this.touchesMemory = touchesMemory;
  }

  add(this: Expr, other: ExprLike): Expr {
    return binary('add', this, other);
  }
  sub(this: Expr, other: ExprLike): Expr {
    return binary('sub', this, other);
  }
  mul(this: Expr, other: ExprLike): Expr {
    return binary('mul', this, other);
  }
  /** Floats only. Integers say how they round: `floorDiv`, `truncDiv` or `ceilDiv`. */
  div(this: Expr, other: ExprLike): Expr {
    return binary('div', this, other);
  }
  floorDiv(this: Expr, other: ExprLike): Expr {
    return binary('floorDiv', this, other);
  }
  /** The remainder with the sign of the divisor. */
  floorMod(this: Expr, other: ExprLike): Expr {
    return binary('floorMod', this, other);
  }
  truncDiv(this: Expr, other: ExprLike): Expr {
    return binary('truncDiv', this, other);
  }
  /** The remainder with the sign of the dividend. */
  truncMod(this: Expr, other: ExprLike): Expr {
    return binary('truncMod', this, other);
  }
  ceilDiv(this: Expr, other: ExprLike): Expr {
    return ceilDiv(this, other);
  }
  neg(this: Expr): Expr {
    return unary('neg', this);
  }
  /** NaN if either operand is. */
  min(this: Expr, other: ExprLike): Expr {
    return binary('min', this, other);
  }
  /** NaN if either operand is. */
  max(this: Expr, other: ExprLike): Expr {
    return binary('max', this, other);
  }
  lt(this: Expr, other: ExprLike): Expr {
    return binary('lt', this, other);
  }
  le(this: Expr, other: ExprLike): Expr {
    return binary('le', this, other);
  }
  gt(this: Expr, other: ExprLike): Expr {
    return binary('lt', other, this);
  }
  ge(this: Expr, other: ExprLike): Expr {
    return binary('le', other, this);
  }
  eq(this: Expr, other: ExprLike): Expr {
    return binary('eq', this, other);
  }
  ne(this: Expr, other: ExprLike): Expr {
    return binary('ne', this, other);
  }
  /** Logical on `bool`, bitwise on integers. Both operands are evaluated; `ifThenElse` guards a load. */
  and(this: Expr, other: ExprLike): Expr {
    return binary('and', this, other);
  }
  or(this: Expr, other: ExprLike): Expr {
    return binary('or', this, other);
  }
  xor(this: Expr, other: ExprLike): Expr {
    return binary('xor', this, other);
  }
  not(this: Expr): Expr {
    return unary('not', this);
  }
  shiftLeft(this: Expr, other: ExprLike): Expr {
    return binary('shiftLeft', this, other);
  }
  /** Arithmetic on signed types, logical on unsigned ones. */
  shiftRight(this: Expr, other: ExprLike): Expr {
    return binary('shiftRight', this, other);
  }
  cast(this: Expr, dtype: DType): Expr {
    return cast(this, dtype);
  }

  toString(this: Expr): string {
    return printExpr(this);
  }

  [Symbol.toPrimitive](this: Expr, hint: string): string {
    if (hint === 'string') return printExpr(this);
    throw new TopiError(
      'definition',
      `JavaScript's operators do not work on the expression ${printExpr(this)}. Use its methods: ` +
        '.add() for +, .sub() for -, .mul() for *, .div() or .floorDiv() for /, .floorMod() for %, ' +
        'and .lt(), .le(), .gt(), .ge() or .eq() to compare.',
    );
  }
}

function unite(a: readonly Var[], b: readonly Var[]): readonly Var[] {
  if (a === b || b.length === 0) return a;
  if (a.length === 0) return b;
  const more = b.filter((variable) => !a.includes(variable));
  return more.length === 0 ? a : a.concat(more);
}

const INDEX_OPS: ReadonlySet<UnaryOp | BinaryOp> = new Set([
  ...(['neg', 'add', 'sub', 'mul', 'min', 'max'] as const),
  ...(['floorDiv', 'floorMod', 'truncDiv', 'truncMod'] as const),
]);

/** Whether `expr` depends on axes and sizes alone. */
export const isPure = (expr: Expr): boolean => !expr.touchesMemory && expr.vars.every(({ kind }) => kind !== 'value');

export class Const extends Node {
  readonly kind = 'const';
  override readonly isIndex: boolean = this.dtype === 'int32';
  readonly value: Scalar;

  constructor(dtype: DType, value: Scalar) {
    super(dtype, []);
    this.value = value;
  }
}

export type Var = Size | Axis | Value;

abstract class Variable extends Node {
  readonly name: string;
  override readonly vars: readonly Var[] = [this as unknown as Var];

  constructor(name: string, dtype: DType) {
    super(dtype, []);
    this.name = name;
  }
}

/** A dimension that is known only when the model runs, like TVM's `SizeVar`. It is never negative. */
export class Size extends Variable {
  readonly kind = 'size';
  override readonly isIndex: boolean = true;
  /** For a derived size, its value in terms of the model's symbols. */
  readonly definition: Expr | undefined;
  /** Whether it gets its value during the run. Such sizes are told apart by identity, and not by name. */
  readonly isLate: boolean;

  constructor(name: string, definition?: Expr, isLate = false) {
    super(name, 'int32');
    this.definition = definition;
    this.isLate = isLate;
  }
}

/**
 * An index that runs over `[0, extent)`, like TVM's `IterVar`. It carries its range, so simplifying needs no context.
 */
export class Axis extends Variable {
  readonly kind = 'axis';
  override readonly isIndex: boolean = true;
  readonly extent: Expr;

  constructor(name: string, extent: Expr) {
    super(name, 'int32');
    this.extent = extent;
  }
}

/** A value of any type that something else defines: an operand of a reducer, or a reduction's result. */
export class Value extends Variable {
  readonly kind = 'value';
}

export class Unary extends Node {
  readonly kind = 'unary';
  override readonly isIndex: boolean;
  readonly op: UnaryOp;
  readonly a: Expr;

  constructor(op: UnaryOp, a: Expr) {
    super(a.dtype, [a]);
    this.isIndex = a.isIndex && INDEX_OPS.has(op);
    this.op = op;
    this.a = a;
  }
}

export class Binary extends Node {
  readonly kind = 'binary';
  override readonly isIndex: boolean;
  readonly op: BinaryOp;
  readonly a: Expr;
  readonly b: Expr;

  constructor(op: BinaryOp, dtype: DType, a: Expr, b: Expr) {
    super(dtype, [a, b]);
    this.isIndex = a.isIndex && b.isIndex && INDEX_OPS.has(op);
    this.op = op;
    this.a = a;
    this.b = b;
  }
}

export class Cast extends Node {
  readonly kind = 'cast';
  override readonly isIndex: boolean;
  readonly a: Expr;
  /** Whether it keeps the bits instead of the value. */
  readonly bitwise: boolean;

  constructor(dtype: DType, a: Expr, bitwise: boolean) {
    super(dtype, [a]);
    this.isIndex = dtype === 'int32' && a.dtype === 'bool' && isPure(a);
    this.a = a;
    this.bitwise = bitwise;
  }
}

export class Select extends Node {
  readonly kind = 'select';
  override readonly isIndex: boolean;
  readonly condition: Expr;
  readonly a: Expr;
  readonly b: Expr;
  /** Whether only the chosen arm may be evaluated. */
  readonly lazy: boolean;

  constructor(condition: Expr, a: Expr, b: Expr, lazy: boolean) {
    super(a.dtype, [condition, a, b]);
    this.isIndex = a.isIndex && b.isIndex && isPure(condition);
    this.condition = condition;
    this.a = a;
    this.b = b;
    this.lazy = lazy;
  }
}

export class Load extends Node {
  readonly kind = 'load';
  readonly source: Source;
  readonly indices: readonly Expr[];

  constructor(source: Source, indices: readonly Expr[]) {
    super(source.dtype, indices, 1, true);
    this.source = source;
    this.indices = indices;
  }
}

/** A failed run-time check. Its value is 0, and the run fails when the kernel ends, with `message` and `index`. */
export class Fault extends Node {
  readonly kind = 'fault';
  readonly message: string;
  readonly index: Expr;

  constructor(dtype: DType, message: string, index: Expr) {
    super(dtype, [index], 1, true);
    this.message = message;
    this.index = index;
  }
}

/** The vector `base, base + stride, …` of scalar `base` and `stride`. */
export class Ramp extends Node {
  readonly kind = 'ramp';
  override readonly isIndex: boolean;
  readonly base: Expr;
  readonly stride: Expr;

  constructor(base: Expr, stride: Expr, lanes: number) {
    super('int32', [base, stride], lanes);
    this.isIndex = base.isIndex && stride.isIndex;
    this.base = base;
    this.stride = stride;
  }
}

export const isExpr = (value: unknown): value is Expr => value instanceof Node;
export const isVar = (expr: Expr): expr is Var => expr instanceof Variable;

// The constructors that the methods above call. Each checks types, folds constants and interns its result.

/** The constant nearest to `value` in `dtype`. */
export function constant(value: Scalar, dtype: DType): Expr {
  const held = narrowing(dtype)(value);
  return intern(`${dtype} ${Object.is(held, -0) ? '-0' : held}`, [], () => new Const(dtype, held));
}

const smallIntegers: Expr[] = [];

/** An index constant. */
export function int(value: number): Expr {
  if (value < 0 || value > 4096) return constant(value, 'int32');
  smallIntegers[value] ??= constant(value, 'int32');
  return smallIntegers[value];
}

export const bool = (value: boolean): Expr => constant(Number(value), 'bool');

/** The value of `expr` if it is a constant. */
export function constantOf(expr: Expr): number | undefined {
  return expr.kind === 'const' ? Number(expr.value) : undefined;
}

export const isConstant = (expr: Expr, value: number): boolean => expr.kind === 'const' && expr.value === value;

/** A user's literal as `dtype`. One that an integer type cannot hold is refused. */
export const literal = (value: number | bigint | boolean, dtype: DType): Expr =>
  constant(checkedLiteral(value, dtype), dtype);

/** `value` as an expression. A literal becomes `dtype`, or without one `bool`, `int32`, `int64` or `float32`. */
export function toExpr(value: ExprLike, dtype?: DType): Expr {
  if (isExpr(value)) return value;
  if (dtype === 'int32' && typeof value === 'number' && (value | 0) === value) return int(value | 0);
  if (dtype) return literal(value, dtype);
  if (typeof value === 'boolean') return bool(value);
  return literal(value, typeof value === 'bigint' ? 'int64' : Number.isInteger(value) ? 'int32' : 'float32');
}

/** Two operands in one type. `what` names the operation in the error. */
export function matchTypes(what: string, left: ExprLike, right: ExprLike): [Expr, Expr] {
  const fractional = [left, right].some((value) => typeof value === 'number' && !Number.isInteger(value));
  const dtype = isExpr(left) ? left.dtype : isExpr(right) ? right.dtype : fractional ? 'float32' : undefined;
  const a = toExpr(left, dtype);
  const b = toExpr(right, a.dtype);
  if (a.dtype !== b.dtype) {
    throw new TopiError('type', `cannot ${what} ${a.dtype} and ${b.dtype}; cast one of them to the other's type`);
  }
  return [a, b];
}

export function unary(op: UnaryOp, operand: ExprLike): Expr {
  const a = toExpr(operand, isFloatFunction(op) ? 'float32' : undefined);
  checkUnary(op, a.dtype);
  if (a.kind === 'const' && op === 'not' && a.dtype === 'bool') return bool(a.value === 0);
  if (a.kind === 'const' && op === 'neg') return constant(-a.value, a.dtype);
  return intern(op, [a], () => new Unary(op, a));
}

export function binary(op: BinaryOp, left: ExprLike, right: ExprLike): Expr {
  const ready = isExpr(left) && isExpr(right) && left.dtype === right.dtype;
  const [a, b] = ready ? [left, right] : matchTypes(isComparison(op) ? 'compare' : op, left, right);
  checkBinary(op, a.dtype);
  const folded = a.dtype === 'int32' ? foldIndices(op, a, b) : a.dtype === 'bool' ? foldLogic(op, a, b) : undefined;
  return folded ?? intern(op, [a, b], () => new Binary(op, isComparison(op) ? 'bool' : a.dtype, a, b));
}

/** Keeps arithmetic on known shapes constant. Anything cleverer is the simplifier's job. */
function foldIndices(op: BinaryOp, a: Expr, b: Expr): Expr | undefined {
  if (a.kind === 'const' && b.kind === 'const') {
    const value = INDEX_FOLDS[op]?.(a.value as number, b.value as number);
    return value === undefined ? undefined : typeof value === 'boolean' ? bool(value) : int(value | 0);
  }
  if (isConstant(b, 0) && (op === 'add' || op === 'sub')) return a;
  if (isConstant(b, 1) && (op === 'mul' || op === 'floorDiv')) return a;
  return (isConstant(a, 0) && op === 'add') || (isConstant(a, 1) && op === 'mul') ? b : undefined;
}

function foldLogic(op: BinaryOp, a: Expr, b: Expr): Expr | undefined {
  if (op !== 'and' && op !== 'or') return undefined;
  const [known, other] = a.kind === 'const' ? [a, b] : [b, a];
  if (known.kind !== 'const') return a === b ? a : undefined;
  return isConstant(known, op === 'and' ? 1 : 0) ? other : other.touchesMemory ? undefined : known;
}

function ceilDiv(a: Expr, divisor: ExprLike): Expr {
  const b = toExpr(divisor, a.dtype);
  const known = constantOf(b);
  if (a.isIndex && known !== undefined && known > 0) {
    // Adding first would overflow near the limit of an extent.
    return a.kind === 'const' ? int(Math.ceil(Number(a.value) / known) | 0) : a.add(known - 1).floorDiv(b);
  }
  return a.floorDiv(b).add(a.floorMod(b).ne(0).cast(a.dtype));
}

export function cast(operand: ExprLike, dtype: DType): Expr {
  checkedType(dtype);
  const a = toExpr(operand, typeof operand === 'number' ? 'float64' : undefined);
  if (a.dtype === dtype) return a;
  if (isIndexAsValue(a)) return cast(a.a, dtype);
  if (a.kind === 'const') return constant(conversion(a.dtype, dtype)(a.value), dtype);
  return intern(`cast ${dtype}`, [a], () => new Cast(dtype, a, false));
}

/** Whether `expr` is what `asValue` makes: the only cast from `int32` to `int32`. */
export const isIndexAsValue = (expr: Expr): expr is Cast & { dtype: 'int32' } =>
  expr.kind === 'cast' && expr.dtype === 'int32' && expr.a.dtype === 'int32';
