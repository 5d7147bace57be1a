import { simplify } from '../ir/arith/simplify.ts';
import { ifThenElse, int, load } from '../ir/construct.ts';
import type { Expr } from '../ir/expr.ts';
import { dimension } from '../ir/shape.ts';
import { computeStage } from './compute.ts';
import type { Tensor } from './tensor.ts';

/** An element of `x`, where `axis` goes on with zeros. */
export const paddedElement = (x: Tensor, at: readonly Expr[], axis: number): Expr =>
  simplify(ifThenElse(at[axis].lt(x.shape[axis]), load(x, at), 0));

/**
 * A view in which `axis` counts blocks of `size` elements, and a new last axis runs within a block. Zeros fill the last
 * one. A reduction over that axis has rows, and so can share a kernel with what reads it.
 */
export function inBlocks(x: Tensor, axis: number, size: number): Tensor {
  const shape = [...x.shape.with(axis, dimension(x.shape[axis].ceilDiv(size))), int(size)];
  const element = (...at: Expr[]): Expr =>
    paddedElement(x, at.slice(0, -1).with(axis, at[axis].mul(size).add(at[x.rank])), axis);
  return computeStage(shape, element, { trust: 'indices', defaultName: `${x.name}.blocks` });
}
