import { axisPosition } from '../ir/arith/axis-positions.ts';
import { constantOf, select } from '../ir/construct.ts';
import { bytesOf, isInteger } from '../ir/dtype.ts';
import { requirement } from '../ir/requirement.ts';
import { printShape, sizesNeeded, toShape } from '../ir/shape.ts';
import { TopiError } from '../support/errors.ts';
import { NeedError } from '../support/needs.ts';
import * as attr from './attributes.ts';
import { operator } from './operator.ts';
import { checkRank, equalExtents } from './parts/checks.ts';
import { stage } from './parts/stage.ts';

/** Looks `indices` up along `axis`. A negative index counts from the end, and one out of range fails the run. */
export const take = operator(
  'take',
  { operands: ['x', 'indices'], attrs: { axis: attr.integer.default(0) }, ownTypes: { indices: 'int64' } },
  (x, indices, attrs) => {
    if (!isInteger(indices.dtype)) throw new TopiError('type', `needs integer indices, not ${indices.dtype}`);
    const axis = axisPosition(attrs.axis, x.rank);
    return stage(x.shape.toSpliced(axis, 1, ...indices.shape), (at) =>
      x.at(...at.toSpliced(axis, indices.rank, indices.at(...at.slice(axis, axis + indices.rank)))),
    );
  },
);

/**
 * Adds an axis of extent `depth` that is 1 at each index and 0 elsewhere, in `dtype` or else the indices' type.
 * A negative index counts from the end, and one out of range gives only zeros.
 */
export const oneHot = operator(
  'one_hot',
  {
    operands: ['indices'],
    attrs: { depth: attr.dim, axis: attr.integer.default(-1), dtype: attr.dtype.optional() },
    ownTypes: { indices: 'int64' },
  },
  (indices, { depth, dtype = indices.dtype, ...attrs }) => {
    const axis = axisPosition(attrs.axis, indices.rank + 1);
    const shape = toShape([...indices.shape.slice(0, axis), depth, ...indices.shape.slice(axis)]);
    return stage(shape, (at) => {
      const given = indices.at(...at.toSpliced(axis, 1));
      const index = isInteger(given.dtype) && bytesOf(given.dtype) >= 4 ? given : given.cast('int32');
      const position = select(index.lt(0), index.add(shape[axis].cast(index.dtype)), index);
      return position.eq(at[axis].cast(index.dtype)).cast(dtype);
    });
  },
);

/** For each element of `indices`, the element of `x` at the same position but at that index along `axis`. */
export const gather = operator(
  'gather',
  { operands: ['x', 'indices'], attrs: { axis: attr.integer.default(0) }, ownTypes: { indices: 'int64' } },
  (x, indices, attrs) => {
    checkRank('indices', indices, x.rank);
    const axis = axisPosition(attrs.axis, x.rank);
    const requirements = indices.shape.flatMap((dim, i) =>
      i === axis
        ? []
        : requirement(dim.le(x.shape[i]), ['has ', dim, ` indices along axis ${i}, where x has only `, x.shape[i]]),
    );
    return stage(indices.shape, (at) => x.at(...at.with(axis, indices.at(...at))), { requirements });
  },
);

/** Looks up slices of `x` by coordinates, which lie along the last axis of `indices`. The first `batch_dims` axes of both go together. */
export const gatherNd = operator(
  'gather_nd',
  { operands: ['x', 'indices'], attrs: { batchDims: attr.count.default(0) }, ownTypes: { indices: 'int64' } },
  (x, indices, { batchDims }) => {
    checkRank('indices', indices, batchDims + 1, Infinity);
    const outer = indices.shape.slice(0, -1);
    const depth = constantOf(indices.shape[outer.length]);
    if (depth === undefined || batchDims + depth > x.rank) {
      const most = `a known extent of at most ${x.rank - batchDims}`;
      const message = `needs the last axis of the indices ${printShape(indices.shape)} to have ${most}`;
      throw new NeedError('shape', message, sizesNeeded(indices.shape.slice(-1)));
    }
    const requirements = outer
      .slice(0, batchDims)
      .flatMap((dim, i) => equalExtents(dim, x.shape[i], `needs x and indices to agree on axis ${i}`));
    return stage(
      [...outer, ...x.shape.slice(batchDims + depth)],
      (at) => {
        const coordinates = Array.from({ length: depth }, (_, k) => indices.at(...at.slice(0, outer.length), k));
        return x.at(...at.slice(0, batchDims), ...coordinates, ...at.slice(outer.length));
      },
      { requirements },
    );
  },
);
