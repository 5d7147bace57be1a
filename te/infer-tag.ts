import { broadcastStride } from '../ir/broadcast.ts';
import { isConstant } from '../ir/construct.ts';
import type { Axis, Expr, Load } from '../ir/expr.ts';
import { simplify } from '../ir/simplify.ts';
import { usesAny } from '../ir/traverse.ts';
import { BROADCAST, COMM_REDUCE, COMM_REDUCE_IDX, ELEMWISE, INJECTIVE, SCAN, SCATTER } from '../tags/index.ts';
import type { Definition } from './definition.ts';

/** Whether `index` is `axis`. Along an axis of one element, 0 is too. */
export const isAxis = (index: Expr, axis: Expr): boolean => index === axis || simplify(index) === simplify(axis);

export function readsOwnIndex(indices: readonly Expr[], axes: readonly Axis[]): boolean {
  return indices.length === axes.length && indices.every((index, i) => isAxis(index, axes[i]));
}

function readsAxesInOrder({ source, indices }: Load, axes: readonly Axis[]): boolean {
  let next = 0;
  return indices.every((index, i) => {
    const dim = source.shape[i];
    if (isConstant(dim, 1) && isConstant(simplify(index), 0)) return true;
    const follows = (axis: Axis): boolean =>
      isAxis(index, axis) || (dim.kind !== 'const' && isAxis(index, axis.mul(broadcastStride(dim))));
    next = axes.findIndex((axis, position) => position >= next && follows(axis)) + 1;
    return next > 0;
  });
}

/** The narrowest generic tag of a definition that has these loads. */
export function inferTag({ axes, reduction, recurrence, scatter }: Definition, loads: readonly Load[]): string {
  if (recurrence) return SCAN;
  if (scatter) return SCATTER;
  if (reduction) {
    const isPosition = (source: Expr): boolean => !source.touchesMemory && usesAny(source, reduction.axes);
    return reduction.sources.length > 1 && reduction.sources.some(isPosition) ? COMM_REDUCE_IDX : COMM_REDUCE;
  }
  if (loads.every(({ indices }) => readsOwnIndex(indices, axes))) return ELEMWISE;
  return loads.every((load) => readsAxesInOrder(load, axes)) ? BROADCAST : INJECTIVE;
}
