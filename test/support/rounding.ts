import { isFloat, isHalf } from '../../ir/dtype.ts';

// How far a compiled result may lie from the evaluator's. Inputs are small whole numbers, so most results are exact and
// are compared exactly. Past an operator that rounds, a rule bounds the absolute error of a result from those of its
// operands. A rule takes facts: { dtype, count, bound, error, hasInfinity }, `bound` being the greatest finite magnitude.

const { abs, max } = Math;

/** A few units in the last place. */
const UNIT = { float64: 2 ** -50, float32: 2 ** -21, float16: 2 ** -9, bfloat16: 2 ** -6 };
const GREATEST = { float64: 1e300, float32: 1e38, float16: 6e4, bfloat16: 1e38 };

const worst = (operands, field) => max(...operands.map((operand) => operand[field]));
const sumUnit = ({ dtype }) => UNIT[isHalf(dtype) ? 'float32' : dtype];

/** The error of a sum of `terms` terms that are each up to `size`, and off by up to `error`. */
function ofSum(result, terms, size, error, rounds) {
  if (error === 0 && !rounds && terms * size < 2 ** 24) return 0;
  return terms * (error + size * sumUnit(result) * Math.sqrt(terms)) + UNIT[result.dtype] * result.bound;
}

/** Moves or chooses elements. */
export const keeps = (_, operands) => worst(operands, 'error');

/** Jumps, as a comparison does, so it needs exact operands. */
export const snaps = (_, operands) => (worst(operands, 'error') === 0 ? 0 : Infinity);

export function adds(result, operands, _, rounds = false) {
  // A cumulative sum has as many results as terms.
  const terms =
    operands.length > 1
      ? 2
      : operands[0].count === result.count
        ? max(1, ...result.value.shape)
        : operands[0].count / max(1, result.count);
  return ofSum(result, terms, worst(operands, 'bound'), worst(operands, 'error'), rounds);
}

export function multiplies(result, [a, b], terms) {
  // An infinity times something near 0 may be either infinity, or NaN.
  if ((a.hasInfinity && b.error > 0) || (b.hasInfinity && a.error > 0)) return Infinity;
  return ofSum(result, terms, a.bound * b.bound, a.error * b.bound + b.error * a.bound + a.error * b.error, false);
}

/** A smooth function, whose slope is at most `slope` of the result's bound. */
export const curve = (slope) =>
  Object.assign((result, [x]) => 2 * slope(result.bound) * x.error + UNIT[result.dtype] * max(1, result.bound), {
    rounds: true,
  });

/** Softmax, or another division by something that is at least 1. */
export const normalises = Object.assign(
  (result, operands) =>
    4 * (worst(operands, 'error') + sumUnit(result) * (8 + worst(operands, 'bound'))) +
    UNIT[result.dtype] * max(1, result.bound),
  { rounds: true },
);

/** The facts about a result. Its error is infinite where a comparison would mean nothing. */
export function toleranceOf({ elements, ...known }, rule, operands, terms) {
  const bound = elements.reduce((most, x) => (abs(x) > most && abs(x) < Infinity ? abs(x) : most), 0);
  const result = { ...known, bound, hasInfinity: elements.some((x) => abs(x) === Infinity) };
  if (!rule) return { ...result, error: 0 };
  const inherited = worst(operands, 'error');
  if (!isFloat(result.dtype) || inherited === Infinity) return { ...result, error: inherited === 0 ? 0 : Infinity };
  const error = rule(result, operands, terms);
  const mayOverflow = error > 0 && max(bound, worst(operands, 'bound')) + error > GREATEST[result.dtype];
  return { ...result, error: error > max(1, bound) / 4 || mayOverflow ? Infinity : error };
}
