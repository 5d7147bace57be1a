// Points at which to measure a float32 function, and the measure. The tests use a few, `npm run sweep` millions.

const { abs, floor, fround, log2, max, PI } = Math;
const finite = Number.isFinite;
const same = Object.is;

/** The error that each function may have, in ULP, and the interval where it is hardest. */
export const FUNCTIONS = {
  exp: { limit: 4, busy: [-88, 89] },
  log: { limit: 4, busy: [0, 4] },
  tanh: { limit: 4, busy: [-10, 10] },
  sigmoid: { limit: 4, busy: [-88, 20] },
  erf: { limit: 4, busy: [-4.5, 4.5] },
  rsqrt: { limit: 4, busy: [0, 4] },
  softplus: { limit: 4, busy: [-88, 20] },
  expm1: { limit: 2, busy: [-2, 2] },
  log1p: { limit: 2, busy: [-1, 2] },
  sin: { limit: 1, busy: [-1000, 1000] },
  cos: { limit: 1, busy: [-1000, 1000] },
  tan: { limit: 1, busy: [-1000, 1000] },
  asin: { limit: 3, busy: [-1, 1] },
  acos: { limit: 2, busy: [-1, 1] },
  atan: { limit: 3, busy: [-4, 4] },
  sinh: { limit: 4, busy: [-4, 4] },
  cosh: { limit: 4, busy: [-90, 90] },
  asinh: { limit: 3, busy: [-4, 4] },
  acosh: { limit: 3, busy: [1, 4] },
  atanh: { limit: 3, busy: [-1, 1] },
  pow: { limit: 1, busy: [0, 4], second: [-60, 60] },
  atan2: { limit: 3, busy: [-4, 4], second: [-4, 4] },
};

const fromBits = (patterns) => new Float32Array(Uint32Array.from(patterns).buffer);
const toBits = (value) => new Uint32Array(Float32Array.of(value).buffer)[0];
const withSigns = (values) => values.flatMap((value) => [value, -value]);

/** Values that C gives rules of their own. */
export const SPECIAL = [
  Number.NaN,
  ...withSigns([0, 2 ** -149, 2 ** -126, 0.5, 1, 2, 2.5, 3, 2 ** 24 - 1, 2 ** 24, fround(3.4028235e38), Infinity]),
];

/** Where results overflow or vanish, where formulas change, and the floats that lie nearest to multiples of π/2. */
const THRESHOLDS = [
  ...[2 ** -126, 2 ** -25, 0.5, Math.SQRT1_2, 1, Math.SQRT2, 2 ** 30],
  ...[4.5, 10, 20, 87.33655, 88, 88.37626, 88.72284, 89.41599],
  ...[PI / 2, PI, 252.89821, 16367173 * 2 ** 72, 16367173 * 2 ** 73],
];

const EDGES = THRESHOLDS.flatMap((value) => [...fromBits([-2, -1, 0, 1, 2].map((step) => toBits(value) + step))]);

/** Evenly spread over [0, 1), and unrelated for different `step`s. */
const spread = (count, step) => Array.from({ length: count }, (_, i) => (i * step) % 1);

function spreadPoints(count, [low, high], step) {
  const fractions = spread(count / 2, step);
  return [...fromBits(fractions.map((t) => t * 2 ** 32)), ...fractions.map((t) => low + t * (high - low))];
}

/** The operands of `name`: the special cases, then `count` points, half over all floats and half where it is hardest. */
export function operandsFor(name, count) {
  const { busy, second } = FUNCTIONS[name];
  const first = spreadPoints(count, busy, (Math.sqrt(5) - 1) / 2);
  if (!second) return [Float32Array.from([...SPECIAL, ...withSigns(EDGES), ...first])];
  return [
    Float32Array.from([...SPECIAL.flatMap((value) => SPECIAL.map(() => value)), ...first]),
    Float32Array.from([...SPECIAL.flatMap(() => SPECIAL), ...spreadPoints(count, second, Math.SQRT2)]),
  ];
}

/** How far a float32 is from the true value, in units of its last place. A wrong NaN, infinity or sign is infinitely far. */
function ulpError(got, exact) {
  const nearest = fround(exact);
  if (!finite(nearest) || !finite(got) || exact === 0) return same(got, nearest) ? 0 : Infinity;
  if (got === 0 && abs(exact) < 2 ** -126) return same(got, 0 * exact) ? 0 : Infinity;
  return abs(got - exact) / 2 ** (max(floor(log2(abs(exact))), -126) - 23);
}

/** The largest error of `results` against the function `exact`, and the operands that give it. */
export function worstError(operands, results, exact) {
  const [first, second] = operands;
  let [error, at] = [0, 0];
  for (let i = 0; i < first.length; i++) {
    const here = ulpError(results[i], exact(first[i], second?.[i]));
    if (here > error) [error, at] = [here, i];
  }
  return { error, at: operands.map((values) => values[at]) };
}
