import type { Tensor } from '../../../../te/tensor.ts';
import * as topi from '../../../../topi/index.ts';
import { checkRank } from '../../../../topi/parts/checks.ts';
import { inFloat32 } from '../../../../topi/parts/stage.ts';
import { roundingOnce } from '../../../../topi/parts/unrounded.ts';
import type { Converter, Converters, OnnxNode } from '../../node.ts';
import { conv } from '../convolution.ts';
import { gemm } from '../product.ts';

// Operators that ONNX Runtime's optimiser makes of a few standard ones. They are taken apart, and fused again later.

const afterBias =
  (activation: (x: Tensor) => Tensor): Converter =>
  (node) =>
    inFloat32([node.input(0), node.optionalInput(1)], (x, bias) => activation(bias ? topi.add(x, bias) : x));

/** By the standard operator's name. Each takes that operator's attributes, in their order. */
const ACTIVATIONS: Readonly<Record<string, (x: Tensor, first?: number, second?: number) => Tensor>> = {
  Clip: (x, min, max) => topi.clip(x, { min, max }),
  Elu: (x, alpha) => topi.elu(x, { alpha }),
  HardSigmoid: (x, alpha, beta) => topi.hardSigmoid(x, { alpha, beta }),
  HardSwish: (x) => topi.hardSwish(x),
  LeakyRelu: (x, alpha) => topi.leakyRelu(x, { alpha }),
  Relu: (x) => topi.relu(x),
  Selu: (x, alpha, gamma) => topi.selu(x, { alpha, gamma }),
  Sigmoid: (x) => topi.sigmoid(x),
  Softplus: (x) => topi.softplus(x),
  Softsign: (x) => topi.softsign(x),
  Tanh: (x) => topi.tanh(x),
  ThresholdedRelu: (x, alpha) => topi.thresholdedRelu(x, { alpha }),
};

function activated(node: OnnxNode, x: Tensor, [first, second]: readonly (number | undefined)[]): Tensor {
  return node.has('activation')
    ? ACTIVATIONS[node.choice('activation', Object.keys(ACTIVATIONS))](x, first, second)
    : x;
}

function fusedConv(node: OnnxNode): Tensor {
  const [y, addend] = [conv(node), node.optionalInput(3)];
  return activated(node, addend ? topi.add(y, addend) : y, node.floats('activation_params', []));
}

function fusedGemm(node: OnnxNode): Tensor {
  const [alpha, beta, gamma] = ['alpha', 'beta', 'gamma'].map((name) =>
    node.has(`activation_${name}`) ? node.float(`activation_${name}`) : undefined,
  );
  return activated(node, gemm(node), [alpha, beta ?? gamma]);
}

/** `transBatch` moves the first axis to just before the last. `trans` then swaps those two, unless it is a vector. */
function factorOf(node: OnnxNode, position: number, letter: string): Tensor {
  const x = node.input(position);
  const [movesBatch, swaps] = [node.flag(`transBatch${letter}`), node.flag(`trans${letter}`) && x.rank > 1];
  if (!movesBatch && !swaps) return x;
  checkRank(letter, x, movesBatch ? 3 : 2, Infinity);
  const axes = [...x.shape.keys()];
  const moved = movesBatch ? axes.slice(1).toSpliced(-1, 0, 0) : axes;
  return topi.transpose(x, { axes: swaps ? [...moved.slice(0, -2), ...moved.slice(-2).reverse()] : moved });
}

function fusedMatmul(node: OnnxNode): Tensor {
  const [product, alpha] = [topi.matmul(factorOf(node, 0, 'A'), factorOf(node, 1, 'B')), node.float('alpha', 1)];
  return alpha === 1 ? product : roundingOnce(product, [], (sums) => topi.multiply(sums, alpha));
}

export const FUSED: Converters = {
  BiasGelu: afterBias(topi.gelu),
  FastGelu: afterBias(topi.geluTanh),
  FusedConv: fusedConv,
  FusedGemm: fusedGemm,
  FusedMatMul: fusedMatmul,
  Gelu: (node) => topi.gelu(node.input(0)),
  QuickGelu: (node) => topi.swish(node.input(0), { alpha: node.float('alpha', 1.702) }),
  TransposeMatMul: fusedMatmul,
};
