import { bitcast } from '../../../ir/construct.ts';
import type { DType } from '../../../ir/dtype.ts';
import { differentiatedAs } from '../../../te/gradient/rules.ts';
import type { Tensor } from '../../../te/tensor.ts';
import * as topi from '../../../topi/index.ts';
import { mapElements } from '../../../topi/parts/stage.ts';
import type { Converter, Converters, OnnxNode } from '../node.ts';
import { withBits } from '../values/narrow.ts';
import { castTo, levelsAt, scalarOf, viaFloats } from './operands.ts';

const unary =
  (apply: (x: Tensor) => Tensor): Converter =>
  (node) =>
    apply(node.input(0));

/** A converter for an operator whose attributes are floats that `topi` has under the same names and defaults. */
function withFloats(apply: (x: Tensor, attrs: Record<string, number>) => Tensor, ...names: string[]): Converter {
  return (node) => {
    const given = names.filter((name) => node.has(name)).map((name) => [name, node.float(name)]);
    return apply(node.input(0), Object.fromEntries(given));
  };
}

/** The greatest finite value of each float type. */
const GREATEST: Partial<Record<DType, number>> = {
  float16: (2 - 2 ** -10) * 2 ** 15,
  bfloat16: (2 - 2 ** -7) * 2 ** 127,
  float32: (2 - 2 ** -23) * 2 ** 127,
  float64: Number.MAX_VALUE,
};

/** A bound that is left out is the end of the type's finite range, so an infinity is clipped too. */
function clip(node: OnnxNode): Tensor {
  const x = node.input(0);
  const end = GREATEST[x.dtype] ?? Infinity;
  if (node.opset < 11) return topi.clip(x, { min: node.float('min', -end), max: node.float('max', end) });
  const [least, greatest] = [node.optionalInput(1), node.optionalInput(2)];
  const [low, high] = [least, greatest].map((bound) => bound && scalarOf(bound));
  const raised = low ? topi.maximum(x, low) : topi.clip(x, { min: -end });
  const clipped = high ? topi.minimum(raised, high) : topi.clip(raised, { max: end });
  // At a bound, the whole gradient goes to x.
  return differentiatedAs(clipped, [x, low ?? x, high ?? x], (x, low, high) => {
    const raised = topi.where(topi.less(x, low), low, x);
    return greatest ? topi.where(topi.greater(raised, high), high, raised) : raised;
  });
}

/** These two say how to round to 8-bit floats, which are refused as types. */
const FLOAT8_ATTRIBUTES = ['saturate', 'round_mode'];

export const ELEMENTWISE: Converters = {
  Abs: unary(topi.abs),
  Acos: unary(topi.acos),
  Acosh: unary(topi.acosh),
  Asin: unary(topi.asin),
  Asinh: unary(topi.asinh),
  Atan: unary(topi.atan),
  Atanh: unary(topi.atanh),
  BitwiseNot: unary(topi.bitwiseNot),
  Ceil: unary(topi.ceil),
  Cos: unary(topi.cos),
  Cosh: unary(topi.cosh),
  Erf: unary((x) => viaFloats(x, topi.erf)),
  Exp: unary(topi.exp),
  Floor: unary(topi.floor),
  HardSwish: unary(topi.hardSwish),
  Identity: (node) => (node.bitsOf(0) ? withBits(node.input(0), node.bitsOf(0)) : node.anyInput(0)),
  IsNaN: unary(topi.isnan),
  Log: unary(topi.log),
  Mish: unary(topi.mish),
  Neg: unary(topi.negative),
  Not: unary(topi.logicalNot),
  Reciprocal: unary(topi.reciprocal),
  Relu: unary(topi.relu),
  Round: unary(topi.round),
  Sigmoid: unary(topi.sigmoid),
  Sign: unary(topi.sign),
  Sin: unary(topi.sin),
  Sinh: unary(topi.sinh),
  Softplus: unary(topi.softplus),
  Softsign: unary(topi.softsign),
  Sqrt: unary(topi.sqrt),
  Tan: unary(topi.tan),
  Tanh: unary(topi.tanh),

  Celu: withFloats(topi.celu, 'alpha'),
  Elu: withFloats(topi.elu, 'alpha'),
  HardSigmoid: withFloats(topi.hardSigmoid, 'alpha', 'beta'),
  LeakyRelu: withFloats(topi.leakyRelu, 'alpha'),
  Selu: withFloats(topi.selu, 'alpha', 'gamma'),
  Swish: withFloats(topi.swish, 'alpha'),
  ThresholdedRelu: withFloats(topi.thresholdedRelu, 'alpha'),

  Clip: clip,
  Gelu: (node) => (node.choice('approximate', ['none', 'tanh']) === 'tanh' ? topi.geluTanh : topi.gelu)(node.input(0)),
  Shrink: (node) => topi.shrink(node.input(0), { threshold: node.float('lambd', 0.5), bias: node.float('bias', 0) }),
  IsInf: (node) => {
    const [x, negative, positive] = [
      node.input(0),
      node.flag('detect_negative', true),
      node.flag('detect_positive', true),
    ];
    if (negative && positive) return topi.isinf(x);
    return mapElements([x], (v) => v.eq(negative ? -Infinity : Infinity).and(negative || positive));
  },

  BitCast: (node) =>
    mapElements([node.input(0)], (x) => bitcast(x.dtype === 'bool' ? x.cast('uint8') : x, node.dtype('to'))),
  Cast: (node) => {
    node.ignore(...FLOAT8_ATTRIBUTES);
    return castTo(levelsAt(node, 0), node.dtype('to'));
  },
  CastLike: (node) => {
    node.ignore(...FLOAT8_ATTRIBUTES);
    return castTo(levelsAt(node, 0), node.input(1).dtype);
  },
};
