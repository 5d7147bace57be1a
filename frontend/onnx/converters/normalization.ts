import { axisPosition, positionsFrom } from '../../../ir/arith/axis-positions.ts';
import { bytesOf, type DType } from '../../../ir/dtype.ts';
import { volume } from '../../../ir/shape.ts';
import { TopiError } from '../../../support/errors.ts';
import type { Tensor } from '../../../te/tensor.ts';
import * as topi from '../../../topi/index.ts';
import { checkRank } from '../../../topi/parts/checks.ts';
import { inFloat32, mapInFloat32 } from '../../../topi/parts/stage.ts';
import type { Converters, OnnxNode } from '../node.ts';
import { castTo } from './operands.ts';

const epsilonOf = (node: OnnxNode): number => node.float('epsilon', 1e-5);

/** The type to normalise in: `float32`, unless an input or `stash_type` asks for more. */
function workingType(node: OnnxNode): DType {
  const asked = [node.dtype('stash_type', 'float32'), ...node.optionalInputs().flatMap((input) => input?.dtype ?? [])];
  return asked.some((dtype) => bytesOf(dtype) === 8) ? 'float64' : 'float32';
}

/** The first `count` inputs in the working type. */
export function widened(node: OnnxNode, count: number): Tensor[] {
  if (node.hasInput(count)) throw new TopiError('model', `has more than ${count} inputs`);
  const dtype = workingType(node);
  return Array.from({ length: count }, (_, i) => castTo(node.input(i), dtype));
}

/** Before opset 13, all the axes from `axis` on count as one. */
function softmaxAxes(node: OnnxNode): number[] {
  const x = node.input(0);
  return node.opset < 13 ? positionsFrom(node.int('axis', 1), x.rank) : [axisPosition(node.int('axis', -1), x.rank)];
}

function hardmax(node: OnnxNode): Tensor {
  const [x, axis] = [node.input(0), softmaxAxes(node)];
  const depth = volume(axis.map((each) => x.shape[each]));
  return topi.reshape(topi.oneHot(topi.argmax(x, { axis }), { depth, axis: axis[0], dtype: x.dtype }), {
    shape: x.shape,
  });
}

function batchNorm(node: OnnxNode): Tensor[] {
  const [given, gamma, beta, mean, variance] = widened(node, 5);
  const x = given.rank === 1 ? topi.expandDims(given, { axis: 1 }) : given;
  const finish = (y: Tensor): Tensor => castTo(x === given ? y : topi.squeeze(y, { axis: 1 }), node.input(0).dtype);
  const [attrs, momentum] = [{ epsilon: epsilonOf(node) }, node.float('momentum', 0.9)];
  if (node.opset < 9 && !node.flag('spatial', true) && gamma.rank > 1) {
    // Each position has statistics of its own.
    const flat = (each: Tensor): Tensor => topi.reshape(each, { shape: [-1] });
    const rows = topi.reshape(x, { shape: [x.shape[0], volume(x.shape.slice(1))] });
    const y = topi.batchNorm(rows, flat(gamma), flat(beta), flat(mean), flat(variance), attrs);
    return [finish(topi.reshape(y, { shape: x.shape }))];
  }
  const isTraining =
    node.opset < 7 ? !node.flag('is_test') : node.opset < 14 ? node.hasOutput(1) : node.flag('training_mode');
  if (!isTraining) return [finish(topi.batchNorm(x, gamma, beta, mean, variance, attrs))];

  const over = { axis: [...x.shape.keys()].filter((axis) => axis !== 1) };
  const current = [topi.mean(x, over), topi.variance(x, over)];
  const running = [mean, variance].map((old, i) =>
    castTo(
      mapInFloat32([old, current[i]], (a, b) => a.mul(momentum).add(b.mul(1 - momentum))),
      node.input(3).dtype,
    ),
  );
  return [finish(topi.batchNorm(x, gamma, beta, current[0], current[1], attrs)), ...running];
}

function layerNorm(node: OnnxNode): Tensor[] {
  const [x, gamma, beta] = widened(node, node.hasInput(2) ? 3 : 2);
  const [axis, epsilon] = [node.int('axis', -1), epsilonOf(node)];
  const y = castTo(topi.layerNorm(x, gamma, beta, { axis, epsilon }), node.input(0).dtype);
  if (node.outputCount === 1) return [y];
  const over = { axis: positionsFrom(axis, x.rank), keepdims: true };
  const statistics = [topi.mean(x, over), topi.rsqrt(topi.add(topi.variance(x, over), epsilon))];
  return [y, ...statistics.map((each) => castTo(each, node.dtype('stash_type', 'float32')))];
}

function groupNorm(node: OnnxNode): Tensor {
  const [x, ...affine] = widened(node, 3);
  checkRank('its input', x, 2, Infinity);
  const groups = node.int('num_groups');
  // Before opset 21 the scale and the bias are for each group.
  const perChannel = (each: Tensor): Tensor =>
    topi.reshape(
      topi.broadcastTo(topi.expandDims(each, { axis: 1 }), { shape: [groups, x.shape[1].floorDiv(groups)] }),
      { shape: [-1] },
    );
  const [gamma, beta] = affine.map((each) => (node.opset < 21 ? perChannel(each) : each));
  return castTo(topi.groupNorm(x, gamma, beta, { groups, epsilon: epsilonOf(node) }), node.input(0).dtype);
}

export const NORMALIZATION: Converters = {
  Softmax: (node) => topi.softmax(node.input(0), { axis: softmaxAxes(node) }),
  LogSoftmax: (node) => topi.logSoftmax(node.input(0), { axis: softmaxAxes(node) }),
  Hardmax: hardmax,
  BatchNormalization: batchNorm,
  GroupNormalization: groupNorm,
  LayerNormalization: layerNorm,
  InstanceNormalization: (node) =>
    topi.instanceNorm(node.input(0), node.input(1), node.input(2), { epsilon: epsilonOf(node) }),
  RMSNormalization: (node) => {
    const [x, gamma] = widened(node, 2);
    return castTo(
      topi.rmsNorm(x, gamma, { axis: node.int('axis', -1), epsilon: epsilonOf(node) }),
      node.input(1).dtype,
    );
  },
  LpNormalization: (node) => topi.lpNormalize(node.input(0), { axis: node.int('axis', -1), p: node.int('p', 2) }),
  LRN: (node) =>
    topi.lrn(node.input(0), {
      size: node.int('size'),
      alpha: node.float('alpha', 1e-4),
      beta: node.float('beta', 0.75),
      bias: node.float('bias', 1),
    }),
  MeanVarianceNormalization: (node) =>
    inFloat32([node.input(0)], (x) => {
      const over = { axis: node.ints('axes', [0, 2, 3]), keepdims: true };
      return topi.divide(topi.subtract(x, topi.mean(x, over)), topi.add(topi.sqrt(topi.variance(x, over)), 1e-9));
    }),
};
