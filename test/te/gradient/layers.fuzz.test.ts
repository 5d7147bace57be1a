import fc from 'fast-check';
import { build, te, topi } from '../../../index.ts';
import { pointsIn } from '../../../ir/estimate.ts';
import { stagesOf } from '../../../te/definition.ts';
import { Dice } from '../../support/dice.ts';
import { fuzz } from '../../support/fuzz.ts';
import { input, randomTensor } from '../../support/tensors.ts';
import { expectRightOnWasm } from '../../support/wasm.ts';

// Layers of the sizes that people train, which take paths of their own on wasm. They are too large for the reference
// evaluator, so plain loops give the truth.

const MAX_WORK = 6e7;

const outputSide = (side, taps, stride, [before, after]) => Math.floor((side + before + after - taps) / stride) + 1;

function randomLayer(dice) {
  const isPlain = dice.chance(0.5);
  const groups = isPlain ? 1 : dice.pick([1, 1, 1, 2, 3]);
  const layer = {
    batch: dice.pick([1, 2, 3, 8, 13, 24]),
    groups,
    channels: dice.pick(isPlain ? [13, 16, 24, 40] : [1, 3, 8, 17, 36, 42]),
    filters: dice.pick(isPlain ? [14, 16, 32, 35] : [2, 5, 16, 20]),
    sides: [0, 1].map(() => dice.pick([5, 6, 14, 17, 32, 47, 72])),
    taps: isPlain ? [3, 3] : [0, 1].map(() => dice.pick([1, 1, 2, 3, 5])),
    strides: isPlain ? [1, 1] : [0, 1].map(() => dice.pick([1, 1, 2])),
    padding: [0, 1].map(() =>
      dice.pick([
        [1, 1],
        [1, 1],
        [0, 0],
        [0, 2],
        [2, 1],
        [3, 3],
      ]),
    ),
  };
  const { batch, channels, filters, sides, taps, strides, padding } = layer;
  const results = sides.map((side, i) => outputSide(side, taps[i], strides[i], padding[i]));
  const work = [batch, groups, channels, filters, ...results, ...taps].reduce((a, b) => a * b);
  const isLarge = work > (isPlain ? MAX_WORK / 3 : 0) && batch * results[0] * results[1] > (isPlain ? 0 : 2000);
  return isLarge && work <= MAX_WORK ? { ...layer, results } : randomLayer(dice);
}

/** The convolution, and the gradients of its image and its weights. */
function byLoops({ groups, channels, filters, sides, taps, strides, padding, results }, { x, w, head }) {
  const [y, dx, dw] = [head, x, w].map(({ data }) => new Float64Array(data.length));
  for (let at = 0; at < y.length; at++) {
    const [column, row] = [at % results[1], Math.floor(at / results[1]) % results[0]];
    const plane = Math.floor(at / (results[0] * results[1]));
    const filter = plane % (groups * filters);
    const firstChannel = Math.floor(plane / filters) * channels;
    for (let i = 0; i < taps[0]; i++) {
      for (let j = 0; j < taps[1]; j++) {
        const [u, v] = [row * strides[0] + i - padding[0][0], column * strides[1] + j - padding[1][0]];
        for (let c = 0; c < channels && u >= 0 && u < sides[0] && v >= 0 && v < sides[1]; c++) {
          const pixel = ((firstChannel + c) * sides[0] + u) * sides[1] + v;
          const weight = ((filter * channels + c) * taps[0] + i) * taps[1] + j;
          y[at] += x.data[pixel] * w.data[weight];
          dx[pixel] += head.data[at] * w.data[weight];
          dw[weight] += head.data[at] * x.data[pixel];
        }
      }
    }
  }
  const like = (tensor, data) => ({ ...tensor, data: Float32Array.from(data) });
  return { y: like(head, y), dx: like(x, dx), dw: like(w, dw) };
}

/** Checks one layer, and gives its build. With `free`, the batch or also the sides are left to the run. */
async function checkConvolution(layer, { free = 0, together, ...options } = {}) {
  const { batch, groups, channels, filters, sides, taps, strides, padding, results } = layer;
  const shapes = {
    x: [batch, groups * channels, ...sides],
    w: [groups * filters, channels, ...taps],
    head: [batch, groups * filters, ...results],
  };
  const values = Object.fromEntries(
    Object.entries(shapes).map(([name, shape], i) => [name, randomTensor(shape, 'float32', i + 1)]),
  );
  const freed = ['n', undefined, 'h', 'w'].map((name, i) => (name && i < free ? te.size(name) : shapes.x[i]));
  const [x, w] = [input('x', freed), input('w', shapes.w)];
  const attrs = { strides, groups, padding: [0, 1].flatMap((side) => padding.map((pair) => pair[side])) };
  const y = topi.conv2d(x, w, attrs);
  const head = input('head', y.shape);
  const [dx, dw] = te.gradient(y, [x, w], head);
  const terms = batch * results[0] * results[1];
  const { artifact } = await expectRightOnWasm(
    { inputs: [x, w, head], outputs: { y, dx, dw }, together },
    {
      ...options,
      runs: [values],
      truth: () => byLoops(layer, values),
      tolerance: { rtol: 1e-4, atol: 1e-3 + 2e-5 * Math.sqrt(terms) },
    },
  );
  return artifact.groups.flatMap(({ stages }) => stages);
}

test(
  'the gradients of random convolutions agree with plain loops',
  async () => {
    const stages = [];
    const property = fc.asyncProperty(fc.noBias(fc.noShrink(fc.nat())), async (seed) => {
      const dice = new Dice(seed);
      const layer = randomLayer(dice);
      const options = { free: dice.pick([0, 0, 0, 1, 4]), wide: dice.chance(0.15), threads: dice.pick([1, 1, 1, 2]) };
      if (dice.chance(0.2)) options.knobs = { rows: dice.pick([1, 2, 3, 5, 6, 8]), lanes: dice.pick([4, 8, 12]) };
      await checkConvolution(layer, options).then(
        (names) => stages.push(...names),
        (cause) => {
          throw new Error(`${JSON.stringify({ layer, options })}\n${cause.message}`, { cause });
        },
      );
    });
    await fuzz(property, 8, 50);
    expect(stages).toEqual(expect.arrayContaining(['conv2d.backward.chunks', 'conv2d.backward.head_transform']));
  },
  2 ** 30,
);

describe('a large 3×3 convolution', () => {
  const layer = {
    ...{ batch: 20, groups: 1, channels: 16, filters: 32, sides: [14, 18], results: [14, 18] },
    ...{
      taps: [3, 3],
      strides: [1, 1],
      padding: [
        [1, 1],
        [1, 1],
      ],
    },
  };

  test("transforms its results' gradient once, for both of its own", async () => {
    const stages = await checkConvolution(layer);
    expect(stages.filter((name) => name === 'conv2d.backward.input_transform')).toHaveLength(1);
    expect(stages.filter((name) => name === 'conv2d.backward.products')).toHaveLength(2);
  });

  test('is computed as written in both directions, if it is listed in together', async () => {
    const stages = await checkConvolution(layer, { together: [['conv2d']] });
    expect(stages.filter((name) => /transform|chunks/.test(name))).toEqual([]);
  });
});

test.each([
  [[3, 3], 4],
  [[4, 4], 1],
])('with a stride of 2, the taps %j take %i convolutions to go back', async (taps, count) => {
  const padding = [
    [1, 1],
    [1, 1],
  ];
  const sides = [11, 8];
  const results = sides.map((side, i) => outputSide(side, taps[i], 2, padding[i]));
  const layer = { batch: 2, groups: 1, channels: 5, filters: 9, sides, taps, strides: [2, 2], padding, results };
  await checkConvolution(layer, { free: 4 });
  const [x, w] = [input('x', [2, 5, ...sides]), input('w', [9, 5, ...taps])];
  const y = topi.conv2d(x, w, { strides: 2, padding: 1 });
  const sums = stagesOf(te.gradient(y, [x])).flatMap(({ definition }) => definition.reduction ?? []);
  expect(sums).toHaveLength(count);
  expect(sums.reduce((terms, { axes }) => terms + pointsIn(axes), 0)).toBe(count === 4 ? 9 * 3 * 3 : 9 * 2 * 2);
});

test('a sum over images of free sizes is not cut into chunks, whose results could outgrow them', async () => {
  const [x, w] = [input('x', [te.size('n'), 64, te.size('h'), te.size('w')]), input('w', [64, 64, 5, 5])];
  const y = topi.conv2d(x, w, { padding: 2 });
  const head = input('head', y.shape);
  const { groups } = await build({ inputs: [x, head], outputs: { dw: te.gradient(y, [w], head)[0] } });
  expect(groups.map(({ rule }) => rule)).toContain('contraction');
  expect(groups.flatMap(({ stages }) => stages)).not.toContain('conv2d.backward.chunks');
});

test('together may list a node of which only the gradient is needed', async () => {
  const [x, w] = [input('x', [2, 3, 5, 5]), input('w', [4, 3, 3, 3])];
  const [dw] = te.gradient(topi.conv2d(x, w, { padding: 1 }), [w]);
  await expectRightOnWasm({ inputs: [x, w], outputs: { dw }, together: [['conv2d']] });
});

test.each([
  ['many rows', [6000], 20, 12, true],
  ['a prime number of rows', [4099], 7, 9, false],
  ['a batch of sequences', [3, 1400], 6, 33, true],
  ['few rows', [50], 70, 9, false],
])("the gradient of a dense layer's weights, for %s", async (_, rows, features, columns, isCut) => {
  const [x, w] = [input('x', [...rows, features]), input('w', [features, columns])];
  const head = input('head', [...rows, columns]);
  const [dw] = te.gradient(topi.matmul(x, w), [w], head);
  const { artifact } = await expectRightOnWasm(
    { inputs: [x, head], outputs: { dw } },
    { threads: 2, tolerance: { rtol: 1e-4, atol: 1e-3 } },
  );
  expect(artifact.groups.some(({ stages }) => stages.includes('matmul.backward.chunks'))).toBe(isCut);
});
