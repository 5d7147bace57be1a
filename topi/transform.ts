import { select } from '../ir/construct.ts';
import { bytesOf, isInteger } from '../ir/dtype.ts';
import { TopiError } from '../ir/errors.ts';
import type { Expr } from '../ir/expr.ts';
import { toShape } from '../ir/shape.ts';
import { axisPosition, axisPositions } from '../te/map.ts';
import type { Tensor } from '../te/tensor.ts';
import * as attr from './attributes.ts';
import { scaledExtent } from './extent.ts';
import { operator } from './operator.ts';
import { reshape } from './reshape.ts';
import { checkRank, hasShape, perAxis, stage } from './stage.ts';

/** Permutes the axes: axis `i` of the result is `axes[i]` of `x`. Without `axes`, reverses their order. */
export const transpose = operator(
  'transpose',
  { operands: ['x'], attrs: { axes: attr.listOf(attr.integer).optional() } },
  (x, { axes = [...x.shape.keys()].reverse() }) => {
    const order = axisPositions(perAxis('axes', axes, x.rank), x.rank);
    const shape = order.map((axis) => x.shape[axis]);
    return stage(shape, (indices) => x.at(...indices.map((_, axis) => indices[order.indexOf(axis)])));
  },
);

/** Reverses the order of the elements along `axis`, or along all axes. */
export const flip = operator('flip', { operands: ['x'], attrs: { axis: attr.axes.optional() } }, (x, { axis }) => {
  const flipped = axisPositions(axis, x.rank);
  const mirror = (index: Expr, i: number): Expr => (flipped.includes(i) ? x.shape[i].sub(1).sub(index) : index);
  return stage(x.shape, (indices) => x.at(...indices.map(mirror)));
});

function stretch(x: Tensor, factors: readonly number[]): Tensor {
  const shape = x.shape.map((dim, i) => scaledExtent(dim, factors[i]));
  return stage(shape, (indices) => x.at(...indices.map((index, i) => index.floorDiv(factors[i]))));
}

/** Repeats each element `repeats` times along `axis`, or in the flattened tensor. */
export const repeat = operator(
  'repeat',
  { operands: ['x'], attrs: { repeats: attr.count, axis: attr.integer.optional() } },
  (x, { repeats, axis }) => {
    if (axis === undefined) return stretch(reshape(x, { shape: [-1] }), [repeats]);
    return stretch(x, Array(x.rank).fill(1).with(axisPosition(axis, x.rank), repeats));
  },
);

/** Enlarges every axis after the first two by a whole `scale`, repeating the nearest element. */
export const upsampling = operator(
  'upsampling',
  { operands: ['x'], attrs: { scale: attr.oneOrList(attr.positive) } },
  (x, { scale }) => {
    checkRank('x', x, 3, Infinity);
    return stretch(x, [1, 1, ...perAxis('scale', scale, x.rank - 2)]);
  },
);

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

/** For each position along `batch_axis`, reverses as many elements along `time_axis` as `lengths` says. */
export const reverseSequence = operator(
  'reverse_sequence',
  {
    operands: ['x', 'lengths'],
    attrs: { timeAxis: attr.integer.default(0), batchAxis: attr.integer.default(1) },
    ownTypes: { lengths: 'int64' },
  },
  (x, lengths, { timeAxis, batchAxis }) => {
    const [time, batch] = axisPositions([timeAxis, batchAxis], x.rank);
    const requirements = hasShape('lengths', lengths, [x.shape[batch]]);
    const body = (at: Expr[]): Expr => {
      const [length, t] = [lengths.at(at[batch]), at[time].cast(lengths.dtype)];
      return x.at(...at.with(time, select(t.lt(length), length.sub(1).sub(t), t)));
    };
    return stage(x.shape, body, { requirements });
  },
);
