import type { DType } from '../../../ir/dtype.ts';
import { TopiError } from '../../../support/errors.ts';
import type { Tensor } from '../../../te/tensor.ts';
import * as topi from '../../../topi/index.ts';
import { isOne } from '../../../topi/parts/extent.ts';
import type { Converters, OnnxNode } from '../node.ts';
import { narrowTypeOf } from '../tensors.ts';
import { type Narrow, withBits } from '../values/narrow.ts';
import { convolutionAttrs } from './convolution.ts';
import { castTo, levelsAt, scalarOf } from './operands.ts';
import { weightsAt } from './window.ts';

/** An attribute that names a type, where 0 means none. */
const optionalType = (node: OnnxNode, name: string): DType | undefined =>
  node.int(name, 0) ? node.dtype(name) : undefined;

function layoutOf(node: OnnxNode): { axis: number; blockSize: number } {
  return { axis: node.int('axis', 1), blockSize: node.int('block_size', 0) };
}

function quantize(node: OnnxNode): Tensor | Narrow {
  node.ignore('saturate'); // it concerns only 8-bit floats
  const scale = castTo(node.input(1), optionalType(node, 'precision') ?? node.input(1).dtype);
  const asked = narrowTypeOf(node.int('output_dtype', 0));
  const [dtype, zeroBits] = [asked?.dtype ?? optionalType(node, 'output_dtype'), node.bitsOf(2)];
  if (dtype && node.hasInput(2) && asked?.bits !== zeroBits)
    throw new TopiError('type', 'needs a zero point of its output_dtype');
  const levels = topi.quantize(node.input(0), scale, node.optionalInput(2), { ...layoutOf(node), dtype });
  const bits = asked?.bits ?? zeroBits;
  if (!bits) return levels;
  const min = levels.dtype === 'int8' ? -(2 ** (bits - 1)) : 0;
  return withBits(topi.clip(levels, { min, max: min + 2 ** bits - 1 }), bits);
}

function dequantize(node: OnnxNode): Tensor {
  const zero = node.hasInput(2) ? levelsAt(node, 2) : undefined;
  const dtype = optionalType(node, 'output_dtype');
  return topi.dequantize(levelsAt(node, 0), node.input(1), zero, { ...layoutOf(node), dtype });
}

/** A scale that is a scalar, or that broadcasts to a product's result along the axis that `trailing` others follow. */
export function scaleAt(node: OnnxNode, position: number, trailing = 0): Tensor {
  const given = node.input(position);
  if (given.shape.every(isOne)) return castTo(scalarOf(given), 'float32');
  const scale = castTo(given, 'float32');
  return scale.rank === 1 ? topi.reshape(scale, { shape: [scale.shape[0], ...Array(trailing).fill(1)] }) : scale;
}

/** The sums of a product of the inputs 0 and 3, whose scales are `a` and `b`, in the output's scale and type. */
function requantized(node: OnnxNode, sums: Tensor, a: Tensor, b: Tensor): Tensor {
  return topi.requantize(sums, topi.divide(topi.multiply(a, b), scaleAt(node, 6)), scalarOf(node.input(7)));
}

function quantizedMatmul(node: OnnxNode): Tensor {
  const sums = topi.matmulInteger(node.input(0), node.input(3), node.input(2), node.input(5));
  return requantized(node, sums, scaleAt(node, 1, 1), scaleAt(node, 4));
}

function integerConvolution(node: OnnxNode, x: Tensor, w: Tensor, xZero?: Tensor, wZero?: Tensor): Tensor {
  return topi.convInteger(x, w, xZero, wZero, convolutionAttrs(node, x, w));
}

function quantizedConvolution(node: OnnxNode): Tensor {
  const sums = integerConvolution(node, node.input(0), weightsAt(node, 3), node.input(2), node.input(5));
  const bias = node.optionalInput(8);
  return requantized(
    node,
    bias ? topi.biasAdd(sums, bias) : sums,
    scalarOf(scaleAt(node, 1)),
    scaleAt(node, 4, sums.rank - 2),
  );
}

export const QUANTIZATION: Converters = {
  ConvInteger: (node) =>
    integerConvolution(node, node.input(0), weightsAt(node, 1), node.optionalInput(2), node.optionalInput(3)),
  DequantizeLinear: dequantize,
  DynamicQuantizeLinear: (node) => topi.dynamicQuantize(node.input(0)),
  MatMulInteger: (node) =>
    topi.matmulInteger(node.input(0), node.input(1), node.optionalInput(2), node.optionalInput(3)),
  QLinearConv: quantizedConvolution,
  QLinearMatMul: quantizedMatmul,
  QuantizeLinear: quantize,
};
