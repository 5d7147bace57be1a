import { int } from '../../../ir/construct.ts';
import { dimension } from '../../../ir/shape.ts';
import { TopiError } from '../../../support/errors.ts';
import type { Tensor } from '../../../te/tensor.ts';
import * as topi from '../../../topi/index.ts';
import { checkRank, equalExtents } from '../../../topi/parts/checks.ts';
import { stage } from '../../../topi/parts/stage.ts';
import type { OnnxNode } from '../node.ts';

// Models keep the heads of a position side by side, and attention takes them one head after another.

/** (batch, positions, heads × depth) as (batch, positions, heads, depth). */
export function splitHeads(x: Tensor, heads: number): Tensor {
  checkRank('a tensor with its heads side by side', x, 3);
  if (heads < 1 || heads >= 2 ** 31) throw new TopiError('shape', `cannot have ${heads} heads`);
  return topi.reshape(x, { shape: [x.shape[0], x.shape[1], heads, x.shape[2].floorDiv(heads)] });
}

const swapHeadsAndPositions = (x: Tensor): Tensor => topi.transpose(x, { axes: [0, 2, 1, 3] });

/** (batch, positions, heads × depth) as (batch, heads, positions, depth). */
export const headsFirst = (x: Tensor, heads: number): Tensor => swapHeadsAndPositions(splitHeads(x, heads));

/** Undoes `headsFirst`. */
export function joinHeads(x: Tensor): Tensor {
  const [batch, heads, positions, depth] = x.shape;
  return topi.reshape(swapHeadsAndPositions(x), { shape: [batch, positions, heads.mul(depth)] });
}

/** The rows of the tables of cosines and sines for `positions`. */
export const anglesAt = (node: OnnxNode, tables: readonly Tensor[], positions: Tensor): Tensor[] =>
  tables.map((table) => node.shared('angles', [table, positions], () => topi.take(table, positions)));

export interface Rotation {
  /** The cosines and the sines, each (batch, positions, pairs). */
  readonly angles: readonly Tensor[];
  readonly interleaved: boolean;
  /** How many elements of a head turn, or 0 for all. Without it, the angles tell. */
  readonly width?: number;
}

/** `x`, of rank 4, with each of the heads along `headAxis` turned by the angles of its position. */
export function rotated(x: Tensor, headAxis: number, { angles, interleaved, width }: Rotation): Tensor {
  const [cos, sin] = angles.map((table) => {
    checkRank('the angles of its positions', table, 3);
    const turned = table.shape[2].mul(2);
    const wanted = width === undefined ? turned : width === 0 ? x.shape[3] : dimension(width);
    const requirements = equalExtents(turned, wanted, 'needs an angle for each pair that it rotates');
    return stage(table.shape.toSpliced(headAxis, 0, int(1)), (at) => table.at(...at.toSpliced(headAxis, 1)), {
      requirements,
    });
  });
  return topi.rotaryEmbedding(x, cos, sin, { interleaved });
}
