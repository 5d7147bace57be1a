import { build, te, topi } from '../../../index.ts';
import { packElements } from '../../../ir/scalar.ts';
import { roundedToBytes } from '../../../te/round-to-bytes.ts';
import { expectAgreement, remembered } from '../../support/agreement.ts';
import { Dice } from '../../support/dice.ts';
import { ACTIVATIONS, quantizedWeights, wholeInputs } from '../../support/random-weights.ts';
import { input, randomConstant, randomInputs } from '../../support/tensors.ts';
import { useBaselineCompiler } from '../../support/variants.ts';
import { expectRightOnWasm } from '../../support/wasm.ts';

const m = te.size('m');
const [COLUMNS, DEPTH] = [72, 128];
const EXACT = { rtol: 0, atol: 0 };
const Q4_0 = { codes: 'gguf', decoding: 'centred', block: 32, scaleType: 'float16' };

const bitsPerWeight = ({ manifest }) => (8 * manifest.weightBytes) / (COLUMNS * DEPTH);
const weightsOf = (format) => quantizedWeights(new Dice(1), [COLUMNS, DEPTH], { ...Q4_0, ...format });

function expectExact(format, activations = 'floats', rows = m) {
  const [inputs, x] = ACTIVATIONS[activations]([rows, DEPTH], 32);
  const runs = [1, 2, 3, 6].map((count) => wholeInputs(new Dice(count), inputs, count));
  return expectRightOnWasm({ inputs, outputs: { y: topi.dense(x, weightsOf(format)) } }, { runs, tolerance: EXACT });
}

test.each([
  ['Q4_0', {}, 5],
  ['Q4_1', { decoding: 'minimums' }, 6],
  ['nibbles in int32 words, with zero points', { codes: 'words', decoding: 'zeroPoints' }, 5.3],
  ['ternary weights that came as bytes', { codes: 'ternary', decoding: 'scaled' }, 3],
  ['single bits', { codes: 'bits', decoding: 'scaled', block: 64 }, 1.5],
  ['bytes with a scale for each column', { codes: 'int8', decoding: 'scaled', block: DEPTH }, 8.25],
  ['nibbles that index a table', { decoding: 'table' }, 5.1],
])('%s stay narrow, with one copy for few rows and for many', async (_, format, bits) => {
  const { artifact } = await expectExact(format);
  expect(bitsPerWeight(artifact)).toBeLessThanOrEqual(bits);
});

test.each([
  [1, 'matrix-vector'],
  [9, 'contraction'],
])('%i rows go by the rule %s', async (rows, rule) => {
  for (const kind of Object.keys(ACTIVATIONS)) expect((await expectExact({}, kind, rows)).rules.at(-1)).toBe(rule);
});

test.each([
  ['quadDot', 'blocksOfBytes', {}],
  ['quadDot', 'blocksOfBytes', { decoding: 'zeroPoints' }],
  ['quadDot', 'blocksOfBytes', { codes: 'sixBits', decoding: 'scaled' }],
  ['pairDot', 'blocksOfBytes', { codes: 'uint8', decoding: 'zeroPoints' }],
  ['pairDot', 'bytesWithZeroPoint', {}],
])('%s multiplies %s by weights of %j', async (operation, activations, format) => {
  expect((await expectExact(format, activations)).text()).toContain(operation);
});

test('a relaxed dot product is right in an engine whose first compiler gets it wrong', async () => {
  const [inputs, x] = ACTIVATIONS.blocksOfBytes([m, DEPTH], 32);
  const graph = { inputs, outputs: { y: topi.dense(x, weightsOf({})) } };
  const artifact = await build(graph);
  useBaselineCompiler(true);
  await expectAgreement(await artifact.load(), graph, {
    runs: [wholeInputs(new Dice(1), inputs, 1)],
    tolerance: EXACT,
  });
});

describe('int8Activations', () => {
  const x = input('x', [m, DEPTH]);
  const dims = [{ m: 1 }, { m: 5 }];
  const graphOf = (operand, weights) => ({ inputs: [x], outputs: { y: topi.dense(operand, weights) } });

  test.each([
    [{ block: 64 }, 64],
    [{ codes: 'int8', block: DEPTH }, 32],
  ])('rounds the other factor of weights of %j in blocks of %i', async (format, block) => {
    const weights = weightsOf(format);
    const rounded = remembered(graphOf(roundedToBytes(x, 1, block).values, weights), { dims });
    const tolerance = { rtol: 1e-4, atol: 1e-3 };
    const { text } = await expectRightOnWasm(graphOf(x, weights), { ...rounded, tolerance, int8Activations: true });
    expect(text()).toMatch(/(quad|pair)Dot/);
  });

  test.each([
    ['is off unless given', weightsOf({}), undefined],
    ['leaves float weights alone', randomConstant([COLUMNS, DEPTH]), true],
    ['leaves weights alone that are not integers times a scale', weightsOf({ decoding: 'table' }), true],
  ])('%s', async (_, weights, int8Activations) => {
    await expectRightOnWasm(graphOf(x, weights), { dims, int8Activations, tolerance: { rtol: 1e-4, atol: 1e-4 } });
  });

  test('moves the results for uniform inputs by about 0.4%', async () => {
    const inputs = randomInputs([x], { m: 5 });
    const run = async (int8Activations) =>
      (await (await (await build(graphOf(x, weightsOf({})), { int8Activations })).load()).run(inputs)).y.data;
    const [exact, rounded] = [await run(false), await run(true)];
    expect(Math.hypot(...rounded.map((y, i) => y - exact[i])) / Math.hypot(...exact)).toBeCloseTo(0.004, 3);
  });

  test('keeps NaN and infinities in their own rows', async () => {
    const model = await (await build(graphOf(x, weightsOf({})), { int8Activations: true })).load();
    const inputs = randomInputs([x], { m: 3 });
    inputs.x.data[5] = Number.NaN;
    inputs.x.data[2 * DEPTH] = Infinity;
    const { data } = (await model.run(inputs)).y;
    expect(Array.from(data, Number.isFinite)).toEqual(Array.from(data, (_, i) => Math.floor(i / COLUMNS) === 1));
  });
});

test.each([
  ['small, down to subnormals', [0, -0, 2 ** -24, -(2 ** -15), 2 ** -14, 1.5, -32]],
  ['large', [65504, -64, 33, 2 ** -24]],
  ['not finite', [Infinity, 1, Number.NaN, 1, 1, 1, 1]],
])('float16 weights that are %s widen exactly', async (_, values) => {
  const elements = Array.from({ length: COLUMNS * DEPTH }, (_, i) => (i % DEPTH === 7 ? values[i % values.length] : 0));
  const weights = topi.cast(te.constant(packElements('float16', [COLUMNS, DEPTH], elements)), { dtype: 'float32' });
  const x = input('x', [m, DEPTH]);
  const graph = { inputs: [x], outputs: { y: topi.dense(x, weights) } };
  const { artifact } = await expectRightOnWasm(graph, { dims: [{ m: 1 }, { m: 6 }], tolerance: EXACT });
  expect(bitsPerWeight(artifact)).toBe(16);
});

test('float16 weights times the largest and the least float16 numbers are exact', async () => {
  const column = (count, value) =>
    Array.from({ length: count * DEPTH }, (_, i) => (i % DEPTH === 0 ? value(i / DEPTH) : 0));
  const weights = te.constant(
    packElements(
      'float16',
      [2 * COLUMNS, DEPTH],
      column(2 * COLUMNS, (n) => [2 ** -24, -32, 0.75][n % 3]),
    ),
  );
  const x = input('x', [m, DEPTH], 'float16');
  const k = te.reduceAxis(DEPTH);
  const y = te.compute([m, 2 * COLUMNS], (i, n) => te.sum(x.at(i, k).mul(weights.at(n, k)), k, { dtype: 'float32' }));
  const runs = [1, 3].map((rows) => ({
    x: packElements(
      'float16',
      [rows, DEPTH],
      column(rows, (i) => [65504, 2 ** -24, -Infinity][i]),
    ),
  }));
  await expectRightOnWasm({ inputs: [x], outputs: { y } }, { runs, tolerance: EXACT });
});

test('float32 weights have one copy for few rows and for many', async () => {
  const x = input('x', [m, DEPTH]);
  const graph = { inputs: [x], outputs: { y: topi.dense(x, randomConstant([COLUMNS, DEPTH])) } };
  const { artifact, nests } = await expectRightOnWasm(graph, { dims: [0, 1, 2, 3].map((rows) => ({ m: rows })) });
  expect([bitsPerWeight(artifact), nests.length > 1]).toEqual([32, true]);
});

test.each(Object.keys(ACTIVATIONS))('a convolution of %s with 4-bit filters', async (kind) => {
  const dice = new Dice(2);
  const [inputs, pixels] = ACTIVATIONS[kind]([1, 5, 6, 32], 32);
  const flat = quantizedWeights(dice, [20, 9 * 32], Q4_0);
  const filters = te.compute([20, 32, 3, 3], (n, c, i, j) => flat.at(n, i.mul(3).add(j).mul(32).add(c)));
  const y = topi.conv2d(topi.transpose(pixels, { axes: [0, 3, 1, 2] }), filters, { padding: 1 });
  const runs = [wholeInputs(dice, inputs)];
  const { artifact } = await expectRightOnWasm({ inputs, outputs: { y } }, { runs, tolerance: EXACT });
  expect(artifact.manifest.weightBytes).toBeLessThan(20 * 9 * 32);
});

test('dynamic quantisation takes one kernel beside its product', async () => {
  const x = input('x', [m, DEPTH]);
  const [levels, scale, zero] = topi.dynamicQuantize(x);
  const weights = te.constant(new Dice(3).tensor('int8', [DEPTH, COLUMNS], { least: -128, most: 127 }));
  const y = topi.multiply(topi.cast(topi.matmulInteger(levels, weights, zero), { dtype: 'float32' }), scale);
  const { rules } = await expectRightOnWasm({ inputs: [x], outputs: { y } }, { dims: [{ m: 1 }, { m: 7 }] });
  expect(rules).toHaveLength(2);
});
