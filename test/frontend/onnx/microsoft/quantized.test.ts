import { fed, testAgainstOnnxRuntime, uniform } from '../../../support/onnx-peer.ts';
import { nested, randomTensor } from '../../../support/tensors.ts';

const of = (name, operands, attrs, rest) => ({ type: `com.microsoft.${name}`, operands, attrs, ...rest });

/** ONNX Runtime's sums of byte products saturate on some processors, unless one factor has 7 bits. */
const levels = (shape, dtype = 'uint8') => uniform(shape, dtype, ...(dtype === 'int8' ? [-64, 64] : [0, 128]));
const parameters = (scale, zero, dtype = 'uint8') => [nested(scale), nested(zero, dtype)];
const operand = (shape, scale, zero, dtype) => [fed(levels(shape, dtype)), ...parameters(scale, zero, dtype)];
const [a, b, bias] = [fed(levels([2, 3, 9])), levels([9, 5], 'int8'), randomTensor([5])];
const [scales, zeros] = [uniform([5], 'float32', 0.01, 0.02), uniform([5], 'int8', -5, 5)];
const image = (dtype) => operand([2, 3, 5, 6], 0.0371, 7, dtype);
const sums = uniform([5], 'int32', -999, 999);

testAgainstOnnxRuntime({
  DynamicQuantizeMatMul: of('DynamicQuantizeMatMul', [[2, 3, 9], levels([9, 5]), nested(0.01), nested(9, 'uint8')]),
  'DynamicQuantizeMatMul by column': of('DynamicQuantizeMatMul', [[3, 9], levels([9, 5]), scales, levels([5]), bias]),
  MatMulIntegerToFloat: of('MatMulIntegerToFloat', [a, b, nested(0.02), nested([0.01])]),
  'MatMulIntegerToFloat by column': of(
    'MatMulIntegerToFloat',
    [a, b, nested(0.02), scales, nested(70, 'uint8'), zeros, bias],
    {},
    { onCuda: true },
  ),
  MatMulInteger16: of('MatMulInteger16', [
    fed(uniform([3, 9], 'int16', -999, 999)),
    uniform([9, 5], 'int16', -999, 999),
  ]),
  QGemm: of(
    'QGemm',
    [...operand([3, 9], 0.0213, 60), levels([5, 9], 'int8'), scales, zeros, sums, ...parameters(0.0317, 128)],
    { transB: 1, alpha: 0.7 },
    { onCuda: true },
  ),
  'QGemm to floats': of('QGemm', [...operand([9, 3], 0.02, 60), b, ...parameters(0.01, 0, 'int8')], { transA: 1 }),
  QLinearAdd: of(
    'QLinearAdd',
    [...image(), ...operand([3, 1, 6], 0.0213, 90), ...parameters(0.0173, 30)],
    {},
    { onCuda: true },
  ),
  'QLinearAdd with no zero point for its result': of('QLinearAdd', [
    ...operand([9], 0.0371, 3),
    ...operand([2, 9], 0.0213, 9),
    nested(0.0173),
  ]),
  QLinearMul: of('QLinearMul', [
    ...image('int8'),
    ...operand([6], 0.0213, -9, 'int8'),
    ...parameters(0.0173, 3, 'int8'),
  ]),
  QLinearSigmoid: of('QLinearSigmoid', [...image(), ...parameters(1 / 256, 0)]),
  QLinearLeakyRelu: of('QLinearLeakyRelu', [...image('int8'), ...parameters(0.0173, -20, 'int8')], { alpha: 0.3 }),
  QLinearSoftmax: of('QLinearSoftmax', [...image(), ...parameters(1 / 256, 0)], { axis: 1, opset: 13 }),
  'QLinearSoftmax of an old opset': of('QLinearSoftmax', [...image(), ...parameters(1 / 256, 0)], {
    axis: 2,
    opset: 12,
  }),
  QLinearGlobalAveragePool: of('QLinearGlobalAveragePool', [...image(), ...parameters(0.0173, 9)], {
    channels_last: 0,
  }),
  'QLinearGlobalAveragePool with channels last': of(
    'QLinearGlobalAveragePool',
    [...image(), ...parameters(0.0173, 9)],
    { channels_last: 1 },
  ),
  QLinearAveragePool: of('QLinearAveragePool', [...image(), ...parameters(0.0173, 9)], {
    kernel_shape: [3, 2],
    strides: [2, 1],
    pads: [1, 0, 1, 1],
  }),
  'QLinearAveragePool with channels last': of(
    'QLinearAveragePool',
    [...image('int8'), ...parameters(0.0173, 9, 'int8')],
    {
      kernel_shape: [2, 2],
      pads: [1, 1, 0, 0],
      count_include_pad: 1,
      channels_last: 1,
    },
  ),
  QLinearConcat: of('QLinearConcat', [...parameters(0.0173, 9), ...image(), ...operand([2, 4, 5, 6], 0.0173, 9)], {
    axis: 1,
  }),
  QLinearWhere: of('QLinearWhere', [
    fed(randomTensor([5, 1], 'bool')),
    ...image(),
    ...operand([6], 0.0213, 90),
    ...parameters(0.0173, 30),
  ]),
  QuantizeLinear: of('QuantizeLinear', [[3, 5], scales, zeros], { axis: 1 }),
  DequantizeLinear: of('DequantizeLinear', operand([3, 5], 0.02, 300, 'int16')),
});
