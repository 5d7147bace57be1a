import { positionsFrom } from '../../../../ir/arith/axis-positions.ts';
import type { DType } from '../../../../ir/dtype.ts';
import { TopiError } from '../../../../support/errors.ts';
import type { Tensor } from '../../../../te/tensor.ts';
import * as topi from '../../../../topi/index.ts';
import { checkRank } from '../../../../topi/parts/checks.ts';
import type { Converter, Converters, OnnxNode } from '../../node.ts';
import { scalarOf } from '../operands.ts';
import { averagePool } from '../pooling.ts';
import { QUANTIZATION } from '../quantization.ts';

// Each of these is a standard operator on the floats that its inputs stand for, with its result quantized again.

/** The scale at `position`, and the zero point after it. */
function parametersAt(node: OnnxNode, position: number): [Tensor, Tensor | undefined] {
  const zero = node.optionalInput(position + 1);
  return [scalarOf(node.input(position)), zero && scalarOf(zero)];
}

/** The input at `position` as floats. Its scale and its zero point follow it. */
const floatsAt = (node: OnnxNode, position: number): Tensor =>
  topi.dequantize(node.input(position), ...parametersAt(node, position + 1));

const quantized = (node: OnnxNode, y: Tensor, position: number, dtype: DType): Tensor =>
  topi.quantize(y, ...parametersAt(node, position), { dtype });

const unary =
  (apply: (x: Tensor, node: OnnxNode) => Tensor): Converter =>
  (node) =>
    quantized(node, apply(floatsAt(node, 0), node), 3, node.input(0).dtype);

const binary =
  (apply: (a: Tensor, b: Tensor) => Tensor): Converter =>
  (node) =>
    quantized(node, apply(floatsAt(node, 0), floatsAt(node, 3)), 6, node.input(0).dtype);

/** A pool over channels that may come last. */
const pooling = (pool: (x: Tensor, node: OnnxNode) => Tensor): Converter =>
  unary((x, node) => {
    checkRank('its input', x, 3, Infinity);
    if (!node.flag('channels_last')) return pool(x, node);
    const axes = [...x.shape.keys()];
    const pooled = pool(topi.transpose(x, { axes: [0, x.rank - 1, ...axes.slice(1, -1)] }), node);
    return topi.transpose(pooled, { axes: [0, ...axes.slice(2), 1] });
  });

/** Its `opset` is that of the `Softmax` which it replaced. */
function softmax(x: Tensor, node: OnnxNode): Tensor {
  const isOld = node.int('opset') < 13;
  const axis = node.int('axis', isOld ? 1 : -1);
  return topi.softmax(x, { axis: isOld ? positionsFrom(axis, x.rank) : axis });
}

function concat(node: OnnxNode): Tensor {
  const count = (node.inputCount - 2) / 3;
  if (!Number.isInteger(count) || count < 1)
    throw new TopiError('model', 'needs a scale and a zero point for its output, and for each tensor that it joins');
  const parts = Array.from({ length: count }, (_, i) => floatsAt(node, 2 + 3 * i));
  return quantized(node, topi.concatenate(parts, { axis: node.int('axis') }), 0, node.input(2).dtype);
}

export const QLINEAR: Converters = {
  DequantizeLinear: QUANTIZATION.DequantizeLinear,
  QLinearAdd: binary(topi.add),
  QLinearAveragePool: pooling((x, node) => averagePool(node, x)),
  QLinearConcat: concat,
  QLinearGlobalAveragePool: pooling((x) => topi.globalAvgPool(x)),
  QLinearLeakyRelu: unary((x, node) => topi.leakyRelu(x, { alpha: node.float('alpha', 0.01) })),
  QLinearMul: binary(topi.multiply),
  QLinearSigmoid: unary((x) => topi.sigmoid(x)),
  QLinearSoftmax: unary(softmax),
  QLinearWhere: (node) =>
    quantized(node, topi.where(node.input(0), floatsAt(node, 1), floatsAt(node, 4)), 7, node.input(1).dtype),
  QuantizeLinear: QUANTIZATION.QuantizeLinear,
};
