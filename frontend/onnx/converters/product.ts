import type { Tensor } from '../../../te/tensor.ts';
import * as topi from '../../../topi/index.ts';
import { checkRank } from '../../../topi/parts/checks.ts';
import { mapInFloat32 } from '../../../topi/parts/stage.ts';
import { roundingOnce } from '../../../topi/parts/unrounded.ts';
import type { Converters, OnnxNode } from '../node.ts';
import { viaFloats } from './operands.ts';

const scaled = (x: Tensor, factor: number): Tensor =>
  factor === 1 ? x : viaFloats(x, (real) => mapInFloat32([real], (v) => v.mul(factor)));

export function gemm(node: OnnxNode): Tensor {
  const [a, b, c] = [node.input(0), node.input(1), node.optionalInput(2)];
  checkRank('A', a, 2);
  checkRank('B', b, 2);
  if (c) checkRank('C', c, 0, 2);
  if (node.opset < 7) node.ignore('broadcast'); // it only permits what is always permitted now
  const left = node.flag('transA') ? topi.transpose(a) : a;
  const product = (node.flag('transB') ? topi.dense : topi.matmul)(left, b);
  const [alpha, beta] = [node.float('alpha', 1), node.float('beta', 1)];
  // As in BLAS, a beta of 0 means that C is not read.
  return roundingOnce(product, c && beta !== 0 ? [c] : [], (sums, addend?: Tensor) =>
    addend ? topi.add(scaled(sums, alpha), scaled(addend, beta)) : scaled(sums, alpha),
  );
}

export const PRODUCT: Converters = {
  Det: (node) => topi.det(node.input(0)),
  Einsum: (node) => topi.einsum(node.inputs(), { equation: node.string('equation') }),
  Gemm: gemm,
  MatMul: (node) => topi.matmul(node.input(0), node.input(1)),
};
