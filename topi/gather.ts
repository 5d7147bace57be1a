import { constantOf } from '../ir/construct.ts';
import { TopiError } from '../ir/errors.ts';
import { requirement } from '../ir/requirement.ts';
import { printShape } from '../ir/shape.ts';
import { axisPosition } from '../te/map.ts';
import * as attr from './attributes.ts';
import { operator } from './operator.ts';
import { checkRank, equalExtents, stage } from './stage.ts';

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
      throw new TopiError('shape', `needs the last axis of the indices ${printShape(indices.shape)} to have ${most}`);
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
