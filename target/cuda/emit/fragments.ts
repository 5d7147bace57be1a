import { simplify } from '../../../ir/arith/simplify.ts';
import { int, load } from '../../../ir/construct.ts';
import { bytesOf } from '../../../ir/dtype.ts';
import { Axis, type Expr } from '../../../ir/expr.ts';
import { unflatten } from '../../../ir/shape.ts';
import { coreDepthOf } from '../../../schedule/intrinsics.ts';
import type { Evaluation } from '../../gpu/emit/evaluation.ts';
import { swizzledIndices } from '../../gpu/swizzle.ts';
import { CUDA } from '../device.ts';
import type { WarpTile } from './lane-products.ts';

// A fragment is a lane's four registers of an operand of `mma.sync`, one for each group and each half of the depth.
// There, lane 4 * g + t has the bytes 4 * t to 4 * t + 3 of the group's row or column g.

/** A thread's position in its warp. */
export const LANE = new Axis('lane', int(CUDA.warp));

/** The group and the half of register `r`. `mma.sync` takes neighbouring registers, so another order would cost moves. */
function placeOf(r: Expr, isLeft: boolean): [group: Expr, half: Expr] {
  return isLeft ? [r.floorMod(2), r.floorDiv(2)] : [r.floorDiv(2), r.floorMod(2)];
}

/** The offset in `tile` of the 16 bytes that a lane names. Lanes 8 * r to 8 * r + 7 name those that fill register r. */
function rowOffset({ buffer, isLeft, strides: [side, group, deep], isInterleaved }: WarpTile): Expr {
  const [row, [inGroup, inHalf]] = [LANE.floorMod(8), placeOf(LANE.floorDiv(8), isLeft)];
  const half = inHalf.mul((coreDepthOf(buffer.dtype) / 2) * deep);
  if (!isInterleaved)
    return row
      .mul(deep === 1 ? side : deep)
      .add(inGroup.mul(group))
      .add(half);
  // Every other column, or every other pair of depths, would be in only half of the banks. So the last four rows are
  // taken from the other group, and the lanes that get them change them back.
  const crossed = inGroup.add(row.floorDiv(4)).floorMod(2);
  if (deep === 1) return row.mul(side).add(crossed.mul(group)).add(half);
  return row.floorDiv(2).mul(4).add(crossed.mul(2)).add(row.floorMod(2)).mul(deep).add(half);
}

/** The offset in `tile` of the 32-bit element in a lane's register `r`. */
function wordOffset({ isLeft, strides: [side, group, deep] }: WarpTile, r: number): Expr {
  const [inGroup, inHalf] = placeOf(int(r), isLeft);
  return LANE.floorDiv(4)
    .mul(side)
    .add(inGroup.mul(group))
    .add(inHalf.mul(4).add(LANE.floorMod(4)).mul(deep));
}

/** The statements that fill `fragment` with a lane's share of `tile`. */
export function fragmentLoad(
  fragment: string,
  tile: WarpTile,
  evaluate: (exprs: readonly Expr[]) => Evaluation,
): string[] {
  const { buffer, start, strides, isInterleaved } = tile;
  const isTurned = strides[2] !== 1;
  // ldmatrix turns only 16-bit elements.
  const isByWords = isTurned && bytesOf(buffer.dtype) === 4;
  const offsets = isByWords ? [0, 1, 2, 3].map((r) => wordOffset(tile, r)) : [rowOffset(tile)];
  const { lines, results } = evaluate(
    offsets.map((offset) =>
      load(buffer, swizzledIndices(buffer, unflatten(start.add(offset), buffer.shape).map(simplify))),
    ),
  );
  return [
    ...lines,
    ...results.map(({ text }, r) =>
      isByWords
        ? `${fragment}[${r}] = bit_cast<unsigned>(${text});`
        : `load_matrices<${isTurned}>(${fragment}, &${text});`,
    ),
    ...(isInterleaved ? [`${isTurned ? 'turn_bytes' : 'uncross'}(${fragment});`] : []),
    ...(buffer.dtype === 'float32' ? [`round_to_tf32(${fragment});`] : []),
  ];
}
