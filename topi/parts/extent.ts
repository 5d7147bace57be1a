import { constantOf, isConstant, toExpr } from '../../ir/construct.ts';
import type { Expr } from '../../ir/expr.ts';
import { type DimLike, dimension } from '../../ir/shape.ts';

// Index expressions wrap at 32 bits. Sums and products of known extents are exact here, so one past the limit is refused.

const known = (extent: DimLike): number | undefined => (typeof extent === 'number' ? extent : constantOf(extent));

/** `extent` times `factor`, as a dimension. */
export function scaledExtent(extent: Expr, factor: number): Expr {
  const value = constantOf(extent);
  return dimension(value === undefined ? extent.mul(factor) : value * factor);
}

/** The sum of `terms`, as a dimension. */
export function summedExtent(terms: readonly DimLike[]): Expr {
  const fixed = terms.reduce((total: number, term) => total + (known(term) ?? 0), 0);
  const open = terms.filter((term): term is Expr => known(term) === undefined);
  return dimension(open.length === 0 ? fixed : open.reduce((total, term) => total.add(term), toExpr(fixed, 'int32')));
}

export const isOne = (extent: Expr): boolean => isConstant(extent, 1);

/** The position in `[0, extent)` that is nearest to `position`. */
export const clampedTo = (position: Expr, extent: Expr): Expr => position.max(0).min(extent.sub(1));
