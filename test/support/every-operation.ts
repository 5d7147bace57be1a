import { createSchedule } from '../../index.ts';
import { binary, cast, constant, unary } from '../../ir/construct.ts';
import { DTYPES, integerRange, isFloat } from '../../ir/dtype.ts';
import { FLOAT_FUNCTIONS } from '../../ir/expr.ts';
import { packElements } from '../../ir/scalar.ts';
import { computeStage } from '../../te/compute.ts';
import { input } from './tensors.ts';

const FLOATS = [
  0,
  -0,
  1,
  -1,
  0.5,
  -2.5,
  3.5,
  0.1,
  7,
  -100,
  300,
  65520,
  3e9,
  -1e19,
  1e-7,
  1e-41,
  Infinity,
  -Infinity,
  NaN,
];
const BINARY =
  'add sub mul div min max pow atan2 floorDiv floorMod truncDiv truncMod and or xor shiftLeft shiftRight lt le eq ne';

function edgesOf(dtype) {
  if (isFloat(dtype)) return FLOATS;
  const [least, greatest] = integerRange(dtype);
  return dtype === 'bool' ? [0, 1] : [0n, 1n, -1n, 2n, -7n, 8n, 31n, 64n, 16842753n, least, greatest];
}

/** For each `[name, make]` whose operation the type has, `[name, make()]`. */
export const legal = (makers) =>
  makers.flatMap(([name, make]) => {
    try {
      return [[name, make()]];
    } catch (error) {
      if (error.code !== 'type') throw error;
      return [];
    }
  });

/** Every operation that the type has, on every pair of edge values, as one compute. */
function operationsOn(dtype, castTypes) {
  const edges = edgesOf(dtype);
  const x = input(dtype, [edges.length], dtype);
  const formulas = (a, b) =>
    legal([
      ...BINARY.split(' ').map((op) => [op, () => binary(op, a, b)]),
      ...['neg', 'abs', 'not', 'popcount', ...FLOAT_FUNCTIONS].map((op) => [op, () => unary(op, a)]),
      ...castTypes.map((to) => [to, () => cast(a, to)]),
      ...edges.map((edge, i) => [`literal ${i}`, () => a.eq(constant(edge, dtype))]),
    ]);
  const body = (i, j) => formulas(x.at(i), x.at(j)).map(([, value]) => value);
  const results = computeStage([edges.length, edges.length], body, { trust: 'indices' });
  return {
    x,
    results: formulas(x.at(0), x.at(1)).map(([name], i) => [`${dtype} ${name}`, results[i]]),
    value: packElements(dtype, [edges.length], edges),
  };
}

/** A graph with a GPU kernel of every operation for each type, and its inputs. */
export function everyOperation(dtypes, castTypes = DTYPES) {
  const parts = dtypes.map((dtype) => operationsOn(dtype, castTypes));
  const outputs = Object.fromEntries(parts.flatMap(({ results }) => results));
  const schedule = createSchedule(Object.values(outputs));
  for (const stage of schedule.stages) stage.bind(stage.axes[0], 'threadIdx.x');
  return [
    { inputs: parts.map(({ x }) => x), outputs, schedule },
    Object.fromEntries(parts.map(({ x, value }) => [x.name, value])),
  ];
}
