import { binary, bitcast, constant, select, unary, withOperands } from '../../../ir/construct.ts';
import { bytesIn, bytesOf, type DType, isFloat, isHalf, isUnsigned, tensorOver } from '../../../ir/dtype.ts';
import type { Binary, Const, Expr, Unary } from '../../../ir/expr.ts';
import { binaryOperation, unaryOperation } from '../../../ir/interpret/operations.ts';
import { packElements, scalarsOf } from '../../../ir/scalar.ts';
import { canFault, nodesOf, rewriter } from '../../../ir/traverse.ts';
import { mapExprs } from '../../../ir/traverse-stmt.ts';
import { floatToConstant } from '../../../schedule/math/power.ts';
import type { Pass } from '../../../schedule/pass.ts';

/** WGSL allows 127 levels of braces, and an arm of a lazy choice takes two. */
const MAX_LAZY_DEPTH = 24;

/** The type that holds and computes with values of `dtype`. */
export function wideTypeOf(dtype: DType): DType {
  if (dtype === 'bool' || bytesOf(dtype) >= 4) return dtype;
  return isHalf(dtype) ? 'float32' : isUnsigned(dtype) ? 'uint32' : 'int32';
}

/** WGSL evaluates an operation on literals itself, and refuses the module if that overflows or gives an infinity. */
function folded(expr: Expr): Expr {
  if (expr.operands.length === 0 || expr.operands.some(({ kind }) => kind !== 'const')) return expr;
  const [a, b] = expr.operands as Const[];
  if (expr.kind === 'unary') return constant(unaryOperation(expr.op, a.dtype)(a.value), expr.dtype);
  if (expr.kind === 'binary') return constant(binaryOperation(expr.op, a.dtype)(a.value, b.value), expr.dtype);
  if (expr.kind !== 'cast') return expr;
  return constant(scalarsOf(tensorOver(expr.dtype, [], bytesIn(packElements(a.dtype, [], [a.value]))))[0], expr.dtype);
}

function widened(expr: Unary | Binary): Expr {
  const { dtype } = expr.a;
  const [a, b] = expr.operands.map((operand) => operand.cast(wideTypeOf(dtype)));
  if (expr.op === 'pow' && isFloat(dtype)) {
    const cheap = floatToConstant(a, b);
    if (cheap && nodesOf([cheap]).every((node) => node.dtype !== 'float64')) return cheap.cast(dtype);
  }
  if (a === expr.a) return expr;
  if (expr.kind === 'binary') return binary(expr.op, a, b).cast(expr.dtype);
  const operand =
    expr.op === 'popcount' && !isUnsigned(dtype) ? bitcast(expr.a, `u${dtype}` as DType).cast('uint32') : a;
  return unary(expr.op, operand).cast(dtype);
}

/** Gives a function after which arithmetic has 32 or 64 bits, no operation has only literals, and lazy choices nest shallowly. */
export function legalizer(): (expr: Expr) => Expr {
  const depths = new Map<Expr, number>();
  const after = (original: Expr, operands: readonly Expr[]): Expr => {
    let expr = folded(withOperands(original, operands));
    let depth = original.operands.reduce((most, operand) => Math.max(most, depths.get(operand) ?? 0), 0);
    if (expr.kind === 'unary' || expr.kind === 'binary') expr = widened(expr);
    else if (expr.kind === 'select' && expr.lazy) {
      // A load out of range is harmless in WGSL, so an arm that reports no fault may be evaluated in vain.
      if (depth >= MAX_LAZY_DEPTH && !canFault(expr)) expr = select(expr.condition, expr.a, expr.b);
      else depth++;
    }
    depths.set(original, depth);
    return expr;
  };
  return rewriter({ after });
}

export const legalize: Pass = { name: 'legalize', run: (nest) => mapExprs(nest, legalizer()) };
