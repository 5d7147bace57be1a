import { axisPosition } from '../../../ir/arith/axis-positions.ts';
import { isFloat } from '../../../ir/dtype.ts';
import type { Expr } from '../../../ir/expr.ts';
import { abs, floor, pow, round, select } from '../../../te/functions.ts';
import { differentiatedAs } from '../../../te/gradient/rules.ts';
import type { Tensor } from '../../../te/tensor.ts';
import { widen } from '../../../te/widen.ts';
import * as topi from '../../../topi/index.ts';
import { mapElements, mapInFloat32 } from '../../../topi/parts/stage.ts';
import { foldedIfSingle } from '../fold.ts';
import type { Converter, Converters, OnnxNode } from '../node.ts';
import { broadcasting } from './operands.ts';

type Binary = (a: Tensor, b: Tensor) => Tensor;

/** `b` with axes added at its end, so that its first lies at `axis` of `a`. */
function startingAt(b: Tensor, axis: number, a: Tensor): Tensor {
  const missing = a.rank - axisPosition(axis, a.rank) - b.rank;
  return missing > 0 ? topi.reshape(b, { shape: [...b.shape, ...Array(missing).fill(1)] }) : b;
}

/** The two operands. Before opset 7 the second broadcasts only on request, and from any axis of the first. */
function pair(node: OnnxNode): [Tensor, Tensor] {
  const [a, b] = [node.input(0), node.input(1)];
  const isPlaced = node.opset < 7 && node.flag('broadcast') && node.has('axis');
  return [a, isPlaced ? startingAt(b, node.int('axis'), a) : b];
}

const binary =
  (apply: Binary): Converter =>
  (node) =>
    broadcasting(pair(node), apply);

const variadic =
  (apply: Binary): Converter =>
  (node) =>
    node.inputs().reduce((a, b) => broadcasting([a, b], apply));

/** Whether `value` is `rough` but for the error of a `float64` power: two units in the last place on a GPU. */
const isWithinError = (value: Expr, rough: Expr): Expr => abs(value.sub(rough)).lt(abs(rough).mul(2 ** -50));

/**
 * An integer to a float power. A GPU's `pow` may fall just short of a whole result, and a double cannot hold every
 * `int64`. So where the power in integers agrees with it, having neither wrapped nor lost a fraction, that is the result.
 */
function integerToFloat(base: Expr, exponent: Expr): Expr {
  const real = exponent.cast('float64');
  const rough = pow(base.cast('float64'), real);
  const exact = pow(base, exponent.cast(base.dtype));
  // A root such as 9 ** 0.5 is whole too. No integer has a whole root beyond the 32nd.
  const isWholeRoot = floor(real.mul(32))
    .eq(real.mul(32))
    .and(isWithinError(round(rough), rough));
  const rounded = select(isWholeRoot, round(rough), rough).cast(base.dtype);
  return select(isWithinError(exact.cast('float64'), rough), exact, rounded);
}

/** The exponent may have another type. The power is taken in one that holds both, and has the base's type. */
function mixedPower(base: Expr, exponent: Expr): Expr {
  if (!isFloat(base.dtype) && !isFloat(exponent.dtype))
    return pow(base.cast('int64'), exponent.cast('int64')).cast(base.dtype);
  if (!isFloat(base.dtype)) return integerToFloat(base, exponent);
  const { dtype } = widen(base);
  const fits =
    exponent.kind === 'const'
      ? exponent.cast(dtype).cast(exponent.dtype) === exponent
      : widen(exponent).dtype === dtype;
  const common = fits ? dtype : 'float64';
  return pow(base.cast(common), exponent.cast(common)).cast(base.dtype);
}

/** Exporters often cast the exponent. As a literal, a small one needs only multiplications. */
function power(node: OnnxNode): Tensor {
  const [base, exponent] = pair(node);
  const raised = (...operands: Tensor[]): Tensor =>
    broadcasting(operands, (a, b) => (a.dtype === b.dtype ? topi.power(a, b) : mapElements([a, b], mixedPower)));
  const folded = foldedIfSingle(exponent);
  const result = raised(base, folded);
  return folded === exponent ? result : differentiatedAs(result, [base, exponent], raised);
}

export const ARITHMETIC: Converters = {
  Add: binary(topi.add),
  Sub: binary(topi.subtract),
  Mul: binary(topi.multiply),
  Div: binary(topi.divide),
  Mod: (node) => binary(node.flag('fmod') ? topi.truncMod : topi.floorMod)(node),
  Pow: power,

  Equal: binary(topi.equal),
  Greater: binary(topi.greater),
  GreaterOrEqual: binary(topi.greaterEqual),
  Less: binary(topi.less),
  LessOrEqual: binary(topi.lessEqual),
  And: binary(topi.logicalAnd),
  Or: binary(topi.logicalOr),
  Xor: binary(topi.logicalXor),
  Where: (node) => broadcasting([node.input(0), node.input(1), node.input(2)], (test, a, b) => topi.where(test, a, b)),

  BitwiseAnd: binary(topi.bitwiseAnd),
  BitwiseOr: binary(topi.bitwiseOr),
  BitwiseXor: binary(topi.bitwiseXor),
  BitShift: (node) => {
    node.string('direction'); // it has no default
    return binary(node.choice('direction', ['LEFT', 'RIGHT']) === 'LEFT' ? topi.leftShift : topi.rightShift)(node);
  },

  Max: variadic(topi.maximum),
  Min: variadic(topi.minimum),
  Sum: variadic(topi.add),
  Mean: (node) =>
    broadcasting(node.inputs(), (...operands) =>
      mapInFloat32(operands, (...terms) => terms.reduce((a, b) => a.add(b)).div(terms.length)),
    ),

  SwiGLU: (node) =>
    binary((gate, value) => topi.multiply(topi.swish(gate, { alpha: node.float('alpha', 1) }), value))(node),
  PRelu: (node) => {
    const [x, slope] = [node.input(0), node.input(1)];
    // Before opset 7 a vector of slopes has one for each channel.
    const isPerChannel = node.opset < 7 && slope.rank === 1 && x.rank > 2;
    return broadcasting([x, isPerChannel ? startingAt(slope, 1, x) : slope], (a, b) => topi.prelu(a, b));
  },
};
