import { bytesOf } from '../../../ir/dtype.ts';
import type { Axis, Expr, Load } from '../../../ir/expr.ts';
import { flatIndex } from '../../../ir/shape.ts';
import { simplify } from '../../../ir/simplify.ts';
import { strideOf } from '../../../schedule/access.ts';
import { VECTOR_BYTES } from '../launch.ts';

export const addressOf = ({ indices, source }: Load): Expr => simplify(flatIndex(indices, source.shape));

/** Whether neighbouring points of `axis` are neighbours in memory. */
export const isDenseAlong = (load: Load, axis: Axis): boolean => strideOf(addressOf(load), axis) === 1;

/** How many of the widest elements that `exprs` give fill one access. */
export const lanesFor = (exprs: readonly { readonly dtype: Expr['dtype'] }[]): number =>
  Math.min(8, VECTOR_BYTES / Math.max(1, ...exprs.map(({ dtype }) => bytesOf(dtype))));

/** The most lanes, up to `lanes`, that leave every run of `axis` starting on a vector. A symbol is checked in the kernel. */
export function lanesDividing(axis: Axis, lanes: number): number {
  const { extent } = axis;
  return extent.kind !== 'const' || (extent.value as number) % lanes === 0 ? lanes : lanesDividing(axis, lanes / 2);
}
