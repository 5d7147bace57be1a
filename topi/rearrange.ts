import { constantOf, int, select } from '../ir/construct.ts';
import type { Expr } from '../ir/expr.ts';
import { type Requirement, requirement } from '../ir/requirement.ts';
import { flatIndex, type Shape, unflatten } from '../ir/shape.ts';
import * as attr from './attributes.ts';
import { scaledExtent } from './extent.ts';
import { operator } from './operator.ts';
import { expandDims } from './reshape.ts';
import { concatenate } from './slice.ts';
import { checkRank, literalOf, perAxis, stage } from './stage.ts';

/** Joins tensors of one shape along a new `axis`. */
export const stack = operator(
  'stack',
  { operands: ['...tensors'], attrs: { axis: attr.integer.default(0) } },
  (tensors, attrs) =>
    concatenate(
      tensors.map((tensor) => expandDims(tensor, attrs)),
      attrs,
    ),
);

/** Repeats the whole of `x`, `repeats` times along each axis. */
export const tile = operator('tile', { operands: ['x'], attrs: { repeats: attr.oneOrList(attr.dim) } }, (x, attrs) => {
  const shape = perAxis('repeats', attrs.repeats, x.rank).map((times, i) => {
    const known = typeof times === 'number' ? times : constantOf(times);
    return known === undefined ? x.shape[i].mul(times) : scaledExtent(x.shape[i], known);
  });
  return stage(shape, (indices) => x.at(...indices.map((index, i) => index.floorMod(x.shape[i]))));
});

/** Keeps the `upper` or the lower triangle of each matrix, from the diagonal `k` places above the main one, and zeroes the rest. */
export const trilu = operator(
  'trilu',
  { operands: ['x', 'k?'], attrs: { upper: attr.flag.default(true) }, ownTypes: { k: 'int64' } },
  (x, k, { upper }) => {
    checkRank('x', x, 2, Infinity);
    if (k) checkRank('k', k, 0);
    const given = k ? (literalOf(k) ?? k.at()) : int(0);
    // A known diagonal is compared as an index, so that the simplifier can reason about it.
    const diagonal = given.kind === 'const' ? given.cast('float64').cast('int32') : given;
    return stage(x.shape, (indices) => {
      const [row, column] = indices.slice(-2);
      const above = column.sub(row).cast(diagonal.dtype);
      return select(upper ? above.ge(diagonal) : above.le(diagonal), x.at(...indices), 0);
    });
  },
);

const BLOCK_ATTRS = { blockSize: attr.positive, mode: attr.choice('DCR', 'CRD').default('DCR') };

/** The digits of a deep channel, most significant first: a position in the block, and a shallow channel. */
function digits<T>(mode: 'DCR' | 'CRD', channel: T, row: T, column: T): T[] {
  return mode === 'DCR' ? [row, column, channel] : [channel, row, column];
}

function divisible(what: string, extents: Shape, by: Expr): Requirement[] {
  return extents.flatMap((dim) =>
    requirement(dim.floorMod(by).eq(0), [`needs ${what} to be a multiple of `, by, ', not ', dim]),
  );
}

/** Moves channels of `x` (NCHW) into square blocks. In the mode `CRD`, neighbouring channels share a block, as in a pixel shuffle. */
export const depthToSpace = operator(
  'depth_to_space',
  { operands: ['x'], attrs: BLOCK_ATTRS },
  (x, { blockSize, mode }) => {
    checkRank('x', x, 4);
    const [batch, channels, ...space] = x.shape;
    const [side, area] = [int(blockSize), scaledExtent(int(blockSize), blockSize)];
    const depth = channels.floorDiv(area);
    const body = ([n, c, row, column]: Expr[]): Expr => {
      const deep = flatIndex(
        digits(mode, c, row.floorMod(side), column.floorMod(side)),
        digits(mode, depth, side, side),
      );
      return x.at(n, deep, row.floorDiv(side), column.floorDiv(side));
    };
    const shape = [batch, depth, ...space.map((dim) => scaledExtent(dim, blockSize))];
    return stage(shape, body, { requirements: divisible('the channels', [channels], area) });
  },
);

/** Moves square blocks of `x` (NCHW) into channels: the inverse of `depth_to_space`. */
export const spaceToDepth = operator(
  'space_to_depth',
  { operands: ['x'], attrs: BLOCK_ATTRS },
  (x, { blockSize, mode }) => {
    checkRank('x', x, 4);
    const [batch, channels, ...space] = x.shape;
    const side = int(blockSize);
    const body = ([n, deep, row, column]: Expr[]): Expr => {
      const parts = unflatten(deep, digits(mode, channels, side, side));
      const [c, down, across] = [0, 1, 2].map((digit) => parts[digits(mode, 0, 1, 2).indexOf(digit)]);
      return x.at(n, c, row.mul(side).add(down), column.mul(side).add(across));
    };
    const shape = [batch, scaledExtent(channels, blockSize ** 2), ...space.map((dim) => dim.floorDiv(side))];
    return stage(shape, body, { requirements: divisible('the height and the width', space, side) });
  },
);
