import { constant, fault, ifThenElse, int, select } from '../ir/construct.ts';
import type { DType } from '../ir/dtype.ts';
import type { Expr } from '../ir/expr.ts';
import { requirement } from '../ir/requirement.ts';
import { type Shape, toUnstoredShape } from '../ir/shape.ts';
import { quote } from '../support/errors.ts';
import { TRUSTED } from '../te/compute.ts';
import { exp, log, sqrt } from '../te/functions.ts';
import { max, reduceAxis } from '../te/reduce.ts';
import { soleElement, stepName } from '../te/size-of.ts';
import { levelsFor } from '../te/sorting/network.ts';
import { bisection } from '../te/sorting/search.ts';
import type { Tensor } from '../te/tensor.ts';
import { widen } from '../te/widen.ts';
import * as attr from './attributes.ts';
import { cumsum } from './cumulative.ts';
import { operator } from './operator.ts';
import { checkFloats, checkRank, isFraction } from './parts/checks.ts';
import { randomBits, unitDouble, unitFloat } from './parts/generator.ts';
import { stage } from './parts/stage.ts';

const seed = attr.finite.optional();
const DRAWN = {
  shape: attr.listOf(attr.dim),
  dtype: attr.choice('float32', 'float64', 'float16', 'bfloat16').default('float32'),
  seed,
};

/** Gives a number in [0, 1) for each index, in the type that `dtype` is computed in. */
function uniforms(shape: Shape, dtype: DType, seed: number | undefined): (at: readonly Expr[]) => Expr {
  const bits = randomBits(shape, seed);
  return (at) => (dtype === 'float64' ? unitDouble(bits(at)) : unitFloat(bits(at)[0]));
}

/**
 * Numbers drawn evenly from `low` up to but not including `high`. Like every random operator, it draws anew in each run
 * and each turn of a loop, and starts over at `reset`. Operators with equal seeds draw alike, and any others independently.
 */
export const randomUniform = operator(
  'random_uniform',
  { operands: [], attrs: { ...DRAWN, low: attr.finite.default(0), high: attr.finite.default(1) } },
  ({ dtype, low, high, ...attrs }) => {
    const shape = toUnstoredShape(attrs.shape);
    const draw = uniforms(shape, dtype, attrs.seed);
    return stage(shape, (at) => {
      // In two halves, since the whole range may overflow.
      const half = draw(at).mul(high / 2 - low / 2);
      const value = half.add(low).add(half).cast(dtype);
      // Rounding may reach the end.
      const [end, isRising] = [constant(high, dtype), low < high];
      return select(isRising ? value.ge(end) : value.le(end), constant(low, dtype), value);
    });
  },
);

/** `sin(πx)` for `x` within ±1/2, by its series. Unlike `sin`, it has no large arguments to reduce. */
function sineOfHalfTurns(x: Expr): Expr {
  const terms = [Math.PI];
  for (let k = 1; k < (x.dtype === 'float64' ? 11 : 7); k++)
    terms.push((-terms[k - 1] * Math.PI ** 2) / (2 * k * (2 * k + 1)));
  const square = x.mul(x);
  return x.mul(terms.map((term) => constant(term, x.dtype)).reduceRight((rest, term) => rest.mul(square).add(term)));
}

/** Numbers drawn from a normal distribution whose standard deviation is `scale`. */
export const randomNormal = operator(
  'random_normal',
  { operands: [], attrs: { ...DRAWN, mean: attr.finite.default(0), scale: attr.finite.default(1) } },
  ({ dtype, mean, scale, ...attrs }) => {
    const shape = toUnstoredShape(attrs.shape);
    const bits = randomBits(dtype === 'float64' ? [...shape, int(2)] : shape, attrs.seed);
    return stage(shape, (at) => {
      const [u, v] =
        dtype === 'float64' ? [0, 1].map((i) => unitDouble(bits([...at, int(i)]))) : bits(at).map(unitFloat);
      // The Box–Muller transform. Half a turn gives the sine every value.
      const radius = sqrt(log(u.neg().add(1)).mul(-2));
      return radius
        .mul(sineOfHalfTurns(v.sub(0.5)))
        .mul(scale)
        .add(mean)
        .cast(dtype);
    });
  },
);

/** 1 with the probability that each element gives, and else 0, in `dtype` or else the type of `probabilities`. */
export const bernoulli = operator(
  'bernoulli',
  { operands: ['probabilities'], attrs: { dtype: attr.dtype.optional(), seed } },
  (probabilities, { dtype = probabilities.dtype, seed }) => {
    checkFloats(probabilities);
    const draw = uniforms(probabilities.shape, probabilities.dtype, seed);
    return stage(probabilities.shape, (at) =>
      draw(at)
        .lt(widen(probabilities.at(...at)))
        .cast(dtype),
    );
  },
);

/**
 * For each row of `logits` (batch, classes), `samples` classes drawn with the probabilities of its softmax. A row that has
 * a NaN, or whose greatest logit is infinite, fails the run.
 */
export const multinomial = operator(
  'multinomial',
  {
    operands: ['logits'],
    attrs: { samples: attr.dim.default(1), dtype: attr.choice('int32', 'int64').default('int64'), seed },
  },
  (logits, { samples, dtype, seed }) => {
    checkFloats(logits);
    checkRank('logits', logits, 2);
    const [batch, classes] = logits.shape;
    const requirements = requirement(classes.gt(0), ['needs at least one class']);
    const [shape, k] = [toUnstoredShape([batch, samples]), reduceAxis(classes)];
    const peaks = stage([batch], ([row]) => max(widen(logits.at(row, k)), k));
    // In `float32`, a long sum would lose the unlikely classes.
    const weights = stage(logits.shape, ([row, i]) => exp(widen(logits.at(row, i)).sub(peaks.at(row))).cast('float64'));
    const [running, draw] = [cumsum(weights, { axis: 1 }), uniforms(shape, 'float64', seed)];
    const message = `node ${quote(stepName(undefined, 'multinomial'))} cannot draw from a row whose greatest logit is not finite`;
    const last = classes.sub(1);
    const targets = stage(shape, ([row, i]) => draw([row, i]).mul(running.at(row, last)), { ...TRUSTED, requirements });
    const found = bisection(shape, levelsFor(classes), ([row, i], at) =>
      at.lt(last).and(running.at(row, at.min(last)).le(targets.at(row, i))),
    );
    const sample = ([row, i]: Expr[]): Expr =>
      ifThenElse(running.at(row, last).gt(0), found([row, i]), fault(message, 'int32', row)).cast(dtype);
    return stage(shape, sample, TRUSTED);
  },
);

/**
 * Sets each element to 0 with the probability `ratio`, 0.5 unless given, and divides the others by `1 - ratio`. Gives that, and
 * the mask of those that stay.
 */
export const dropout = operator(
  'dropout',
  { operands: ['x', 'ratio?'], attrs: { seed }, ownTypes: { ratio: 'float32' } },
  (x, given, { seed }): [result: Tensor, mask: Tensor] => {
    checkFloats(x);
    const element = given ? soleElement(given, 'its ratio') : constant(0.5, 'float32');
    const requirements = isFraction('a ratio', element, { isBelowOne: true });
    const ratio = element.cast(x.dtype === 'float64' ? x.dtype : 'float32');
    const draw = uniforms(x.shape, x.dtype, seed);
    const mask = stage(x.shape, (at) => ifThenElse(ratio.gt(0), draw(at).ge(ratio), true), { requirements });
    const scaled = (at: Expr[]): Expr => widen(x.at(...at)).div(ratio.neg().add(1));
    return [stage(x.shape, (at) => select(mask.at(...at), scaled(at), 0).cast(x.dtype)), mask];
  },
);
