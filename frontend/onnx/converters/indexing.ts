import { constantOf, int } from '../../../ir/construct.ts';
import { isFloat, MAX_ELEMENTS } from '../../../ir/dtype.ts';
import { TopiError } from '../../../ir/errors.ts';
import type { Expr } from '../../../ir/expr.ts';
import { dimension } from '../../../ir/shape.ts';
import { axisPosition, axisPositions } from '../../../te/map.ts';
import type { Tensor } from '../../../te/tensor.ts';
import { summedExtent } from '../../../topi/extent.ts';
import * as topi from '../../../topi/index.ts';
import { equalExtents, perAxis, stage } from '../../../topi/stage.ts';
import type { Converters, OnnxNode } from '../node.ts';
import { scalarOf } from './operands.ts';

function slice(node: OnnxNode): Tensor {
  const [x, axes] = [node.input(0), node.movedInts('axes', 3, 10)];
  if (node.opset < 10) return topi.stridedSlice(x, { begin: node.ints('starts'), end: node.ints('ends'), axes });
  const strides = node.hasInput(4)
    ? node.numbers(4).map((step) => Math.max(-MAX_ELEMENTS, Math.min(MAX_ELEMENTS, step)))
    : 1;
  return topi.stridedSlice(x, { begin: node.dims(1), end: node.dims(2), axes, strides });
}

/** The extent of each part. From opset 18 parts that are to be equal need not be: the last ones take what is left. */
function partsOf(node: OnnxNode, whole: Expr): Expr[] {
  if (node.hasInput(1)) return node.dims(1).map(dimension);
  if (node.opset < 13 && node.has('split')) return node.ints('split').map(dimension);
  const count = node.outputCount;
  if (!node.has('num_outputs')) return Array(count).fill(dimension(whole.floorDiv(count)));
  if (node.int('num_outputs') !== count) throw new TopiError('model', `has ${count} outputs, not its "num_outputs"`);
  const most = whole.ceilDiv(count);
  return Array.from({ length: count }, (_, i) => dimension(whole.sub(most.mul(i)).max(0).min(most)));
}

function split(node: OnnxNode): Tensor[] {
  const x = node.input(0);
  const axis = axisPosition(node.int('axis', 0), x.rank);
  const parts = partsOf(node, x.shape[axis]);
  if (parts.length !== node.outputCount)
    throw new TopiError('model', `has ${node.outputCount} outputs for ${parts.length} parts`);
  const requirements = equalExtents(
    summedExtent(parts),
    x.shape[axis],
    `needs its parts to add up to the extent of axis ${axis}`,
  );
  let end = int(0);
  return parts.map((extent) => {
    const start = end;
    end = summedExtent([start, extent]);
    return stage(x.shape.with(axis, extent), (at) => x.at(...at.with(axis, at[axis].add(start))), { requirements });
  });
}

function pad(node: OnnxNode): Tensor {
  const x = node.input(0);
  const mode = node.choice('mode', ['constant', 'reflect', 'edge', 'wrap']);
  const axes = axisPositions(node.hasInput(3) ? node.numbers(3) : undefined, x.rank);
  const pads = perAxis<Expr | number>('pads', node.opset < 11 ? node.ints('pads') : node.dims(1), 2 * axes.length);
  const [before, after] = [0, axes.length].map((first) =>
    x.shape.map((_, axis) => (axes.includes(axis) ? pads[first + axes.indexOf(axis)] : 0)),
  );
  if (node.opset < 11) return topi.pad(x, { before, after, mode, value: node.float('value', 0) });
  const fill = node.optionalInput(2);
  const isGiven = fill && constantOf(fill.shape[0] ?? int(1)) !== 0;
  return topi.pad(x, isGiven ? scalarOf(fill) : undefined, { before, after, mode });
}

function oneHot(node: OnnxNode): Tensor {
  const [indices, values] = [node.input(0), node.input(2)];
  const depth = isFloat(node.input(1).dtype) ? Math.trunc(node.number(1)) : node.dim(1);
  const [off, on] = topi.split(values, { sections: 2 }).map(scalarOf);
  const axis = node.int('axis', -1);
  const isHot = topi.oneHot(indices, { depth, axis, dtype: 'bool' });
  // Negative indices count from the end only from opset 11.
  if (node.opset >= 11) return topi.where(isHot, on, off);
  return topi.where(topi.logicalAnd(isHot, topi.expandDims(topi.greaterEqual(indices, 0), { axis })), on, off);
}

export const INDEXING: Converters = {
  Slice: slice,
  Split: split,
  Pad: pad,
  OneHot: oneHot,
  Concat: (node) => topi.concatenate(node.inputs(), { axis: node.int('axis', node.opset < 4 ? 1 : undefined) }),
  Gather: (node) => topi.take(node.input(0), node.input(1), { axis: node.int('axis', 0) }),
  GatherElements: (node) => topi.gather(node.input(0), node.input(1), { axis: node.int('axis', 0) }),
  GatherND: (node) => topi.gatherNd(node.input(0), node.input(1), { batchDims: node.int('batch_dims', 0) }),
  Trilu: (node) => {
    const k = node.optionalInput(1);
    return topi.trilu(node.input(0), k && scalarOf(k), { upper: node.flag('upper', true) });
  },
};
