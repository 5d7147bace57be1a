import { simplify } from '../ir/arith/simplify.ts';
import type { Axis, Expr, Load } from '../ir/expr.ts';
import { sameDim } from '../ir/shape.ts';
import { uses } from '../ir/traverse.ts';

/** A factor that reads the whole of one dimension of a tensor, the one at `position`, along a reduction axis. */
export interface Row {
  readonly read: Load;
  readonly position: number;
}

export function rowAlong(factor: Expr, axis: Axis): Row | undefined {
  if (factor.kind !== 'load') return undefined;
  const { indices, source } = factor;
  const [position, ...others] = [...indices.keys()].filter((i) => uses(indices[i], axis));
  const isWhole =
    position !== undefined &&
    others.length === 0 &&
    simplify(indices[position]) === axis &&
    sameDim(source.shape[position], axis.extent);
  return isWhole ? { read: factor, position } : undefined;
}
