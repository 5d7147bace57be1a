import type { Tensor } from '../../../../te/tensor.ts';
import * as topi from '../../../../topi/index.ts';
import { checkRank } from '../../../../topi/parts/checks.ts';
import type { Converters, OnnxNode } from '../../node.ts';
import { castTo, scalarOf } from '../operands.ts';
import { scaleAt } from '../quantization.ts';

interface QuantizedFactors {
  readonly a: Tensor;
  readonly b: Tensor;
  readonly aScale: Tensor;
  readonly bScale: Tensor;
  readonly aZero?: Tensor;
  readonly bZero?: Tensor;
  readonly bias?: Tensor;
}

/** The product of two quantized tensors, as floats of their scales' type. The scales broadcast to it. */
export function scaledProduct({ a, b, aScale, bScale, aZero, bZero, bias }: QuantizedFactors): Tensor {
  const sums = castTo(topi.matmulInteger(a, b, aZero, bZero), 'float32');
  const scaled = topi.multiply(sums, topi.multiply(castTo(aScale, 'float32'), castTo(bScale, 'float32')));
  return castTo(bias ? topi.add(scaled, castTo(bias, 'float32')) : scaled, bScale.dtype);
}

function matmulIntegerToFloat(node: OnnxNode): Tensor {
  const [a, b, aScale, bScale] = [0, 1, 2, 3].map((position) => node.input(position));
  const [aZero, bZero, bias] = [4, 5, 6].map((position) => node.optionalInput(position));
  return scaledProduct({ a, b, aScale, bScale, aZero, bZero, bias });
}

function dynamicQuantizeMatmul(node: OnnxNode): Tensor {
  const [a, aScale, aZero] = topi.dynamicQuantize(node.input(0));
  const [bZero, bias] = [3, 4].map((position) => node.optionalInput(position));
  return scaledProduct({ a, b: node.input(1), aScale, bScale: node.input(2), aZero, bZero, bias });
}

/** Its bias is in the scale of the sums. Without a scale for the output it gives floats. */
function quantizedGemm(node: OnnxNode): Tensor {
  const [a, b] = ['A', 'B'].map((letter, i) => {
    const x = node.input(3 * i);
    checkRank(letter, x, 2);
    return node.flag(`trans${letter}`) ? topi.transpose(x) : x;
  });
  const [product, bias] = [topi.matmulInteger(a, b, node.input(2), node.input(5)), node.optionalInput(6)];
  const sums = bias ? topi.add(product, bias) : product;
  const scale = topi.multiply(topi.multiply(scaleAt(node, 1, 1), node.float('alpha', 1)), scaleAt(node, 4));
  if (!node.hasInput(7)) return topi.multiply(castTo(sums, 'float32'), scale);
  return topi.requantize(sums, topi.divide(scale, scaleAt(node, 7)), scalarOf(node.input(8)));
}

export const QUANTIZED_PRODUCTS: Converters = {
  DynamicQuantizeMatMul: dynamicQuantizeMatmul,
  MatMulInteger16: (node) => topi.matmulInteger(node.input(0), node.input(1)),
  MatMulIntegerToFloat: matmulIntegerToFloat,
  QGemm: quantizedGemm,
};
