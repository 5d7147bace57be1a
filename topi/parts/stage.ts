import { constant } from '../../ir/construct.ts';
import { isHalf } from '../../ir/dtype.ts';
import type { Expr, ExprLike } from '../../ir/expr.ts';
import { scalarsOf } from '../../ir/scalar.ts';
import type { DimLike } from '../../ir/shape.ts';
import { computeStage, type StageOptions, TRUSTED } from '../../te/compute.ts';
import { map } from '../../te/map.ts';
import type { Tensor } from '../../te/tensor.ts';
import { widen } from '../../te/widen.ts';

// What operators build their stages from.

type Formula = (...elements: Expr[]) => Expr;

/** `te.compute` for an operator, whose shape rule and `requirements` keep its reads in bounds. Lookups are checked. */
export function stage(shape: readonly DimLike[], body: (indices: Expr[]) => ExprLike, options?: StageOptions): Tensor {
  return computeStage(shape, (...indices) => body(indices), { trust: 'indices', ...options });
}

export const trusted = (shape: readonly DimLike[], body: (indices: Expr[]) => ExprLike): Tensor =>
  stage(shape, body, TRUSTED);

/** The value of a constant of rank 0, as a literal. */
export function literalOf({ op, rank, dtype }: Tensor): Expr | undefined {
  return op.kind === 'constant' && rank === 0 ? constant(scalarsOf(op.value)[0], dtype) : undefined;
}

/** Applies `formula` to the elements of tensors that are broadcast together. Scalar constants become literals. */
export function mapElements(tensors: readonly Tensor[], formula: Formula): Tensor {
  const literals = tensors.map(literalOf);
  const loaded = tensors.filter((_, i) => !literals[i]);
  return map(loaded, (...elements) => formula(...literals.map((literal) => literal ?? (elements.shift() as Expr))));
}

/** `mapElements` for a formula of several steps: 16-bit floats are computed in `float32` and rounded once. */
export function mapInFloat32(tensors: readonly Tensor[], formula: Formula): Tensor {
  const half = tensors.find(({ dtype }) => isHalf(dtype))?.dtype;
  return mapElements(tensors, (...elements) => {
    const result = formula(...elements.map(widen));
    return half && result.dtype === 'float32' ? result.cast(half) : result;
  });
}

/** Runs an operator of several stages on `float32` copies of 16-bit operands, and rounds its results once. */
export function inFloat32<const Operands extends readonly (Tensor | undefined)[], Result extends Tensor | Tensor[]>(
  operands: Operands,
  define: (...widened: Operands) => Result,
): Result {
  const half = operands.find((operand) => operand && isHalf(operand.dtype))?.dtype;
  if (!half) return define(...operands);
  const widened = operands.map((operand) => (operand && isHalf(operand.dtype) ? map([operand], widen) : operand));
  const results: Tensor | Tensor[] = define(...(widened as unknown as Operands));
  const round = (result: Tensor): Tensor => (result.dtype === 'float32' ? map([result], (x) => x.cast(half)) : result);
  return (Array.isArray(results) ? results.map(round) : round(results)) as Result;
}
