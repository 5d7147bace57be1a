import { constantOf, toExpr } from '../ir/construct.ts';
import type { Expr } from '../ir/expr.ts';
import { type DimLike, dimension } from '../ir/shape.ts';

// Index expressions wrap at 32 bits. These work on known extents exactly, so that one past the limit is refused.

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
