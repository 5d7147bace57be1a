import { simplify } from '../ir/arith/simplify.ts';
import { isConstant } from '../ir/construct.ts';
import type { Expr } from '../ir/expr.ts';
import { extentsOf, sameShape } from '../ir/shape.ts';
import { bind, substitution } from '../ir/traverse.ts';
import { type Compute, loopsOf } from '../te/definition.ts';
import { factorsOf } from '../te/patterns.ts';
import { dominantStagesIn } from './edges.ts';
import { isContraction, reduces } from './facts.ts';

/** The factors of `product` over the loops of `first`, if it has loops of the same extents and takes every term. */
export function factorsOver({ definition: first }: Compute, { definition }: Compute): Expr[] {
  const [loops, own] = [first, definition].map(loopsOf);
  const isAlike = first.axes.length === definition.axes.length && sameShape(extentsOf(loops), extentsOf(own));
  if (!isAlike || !isConstant(definition.reduction?.where as Expr, 1)) return [];
  const rename = substitution(bind(own, loops));
  return (factorsOf(definition) ?? []).map((factor) => simplify(rename(factor)));
}

/**
 * Whether the reductions of a group are contractions of one shape with a factor in common, none of which needs another:
 * the two halves of a SwiGLU, or queries, keys and values. They become one reduction of a tuple.
 */
export function areSiblingProducts(members: readonly Compute[]): boolean {
  const products = members.filter(reduces);
  if (products.length < 2 || !products.every(isContraction)) return false;
  const [first, ...others] = products.map((product) => factorsOver(products[0], product));
  const dominants = dominantStagesIn(members);
  const followsProduct = ({ inputs }: Compute): boolean =>
    inputs.some(({ op }) => products.includes(dominants.get(op as Compute) as Compute));
  return first.some((factor) => others.every((own) => own.includes(factor))) && !products.some(followsProduct);
}
