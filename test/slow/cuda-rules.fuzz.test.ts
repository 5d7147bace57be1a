import fc from 'fast-check';
import { te, topi } from '../../index.ts';
import { expectRightOnCuda } from '../support/cuda.ts';
import { fuzz } from '../support/fuzz.ts';
import { describeWith } from '../support/installed.ts';
import { input } from '../support/tensors.ts';

// The rules rewrite their kernels, and random graphs seldom have the sizes that reach those rewrites.

const swapped = (x) => topi.transpose(x, { axes: [0, 2, 1] });
const padding = [1, 2, 0, 1];

// Each takes four extents, and gives its inputs' shapes and its outputs.
// biome-ignore format: one kind a line
const KINDS = {
  product: (a, b, c, d) => [[[d, a, b], [b, c], [c]], (x, w, bias) => [topi.relu(topi.add(topi.matmul(x, w), bias))]],
  turnedProduct: (a, b, c, d) => [[[d, b, a], [d, c, b]], (x, w) => [swapped(topi.matmul(swapped(x), swapped(w)))]],
  convolution: (a, b, _, d) => [[[d, 3, a, b], [9, 3, 2, 2]], (x, w) => [topi.conv2d(x, w, { padding, strides: [2, 1] })]],
  depthwise: (a, b, _, d) => [[[d, 2, a, b], [2, 1, 2, 3]], (x, w) => [topi.conv2d(x, w, { padding, groups: 2 })]],
  attention: (a, b, c, d) => [[[d, a, c], [d, b, c], [d, b, c], [b]], (q, k, v, bias) => [topi.matmul(topi.softmax(topi.add(topi.matmul(q, swapped(k)), bias)), v)]],
  softmax: (a, b, _, d) => [[[d, a, b]], (x) => [topi.softmax(x), topi.sum(x, { axis: 2 })]],
  columnSoftmax: (a, b, _, d) => [[[d, a, b]], (x) => [topi.softmax(x, { axis: 1 })]],
  normalisation: (a, b, _, d) => [[[d, a, b], [a, b]], (x, y) => [topi.add(x, y), topi.layerNorm(topi.add(x, y), undefined, undefined, { epsilon: 0.1 })]],
  sums: (a, b, c) => [[[a, b, c]], (x) => [topi.mean(x, { axis: [0, 1] }), topi.max(x), topi.sum(x, { axis: 1 })]],
  transpose: (a, b, _, d) => [[[d, a, b], [b, 1]], (x, y) => [topi.multiply(swapped(x), y)]],
};

const extent = fc.constantFrom(1, 2, 5, 8, 12, 16, 31, 32, 33, 48, 70, 0);
const knob = (...values) => fc.constantFrom(...values);
const cases = fc.record({
  kind: fc.constantFrom(...Object.keys(KINDS)),
  dtype: fc.constantFrom('float32', 'float16', 'float64'),
  extents: fc.tuple(extent, extent, extent, fc.constantFrom(1, 3)),
  symbolic: fc.subarray([0, 1, 2, 3], { maxLength: 2 }),
  threadOrder: fc.constantFrom('forward', 'reverse', 5),
  knobs: fc.record(
    {
      tiling: knob(0, 1, 2, 3, 4, 6),
      depth: knob(16, 64),
      doubleBuffer: knob(0),
      threadsPerRow: knob(2, 16, 64, 512),
      lanes: knob(1, 2, 8),
      steps: knob(4),
      rows: knob(2, 8),
    },
    { requiredKeys: [] },
  ),
});

describeWith('g++', 'the CUDA rules', () => {
  test('agree with the evaluator at any sizes and knobs', () =>
    fuzz(
      fc.asyncProperty(cases, async ({ kind, dtype, extents, symbolic, threadOrder, knobs }) => {
        const [shapes, formula] = KINDS[kind](
          ...extents.map((size, i) => (symbolic.includes(i) ? te.size(`s${i}`) : size)),
        );
        const inputs = shapes.map((shape, i) => input(`x${i}`, shape, dtype));
        fc.pre(!/conv|depth/.test(kind) || !extents.includes(0));
        const outputs = { ...formula(...inputs) };
        const dims = [Object.fromEntries(extents.map((size, i) => [`s${i}`, size]))];
        const tolerance = dtype === 'float16' ? { rtol: 1e-2, atol: 2e-2 } : { atol: 1e-4 };
        await expectRightOnCuda({ inputs, outputs }, { dims, threadOrder, knobs, tolerance });
      }),
      25,
    ));
});
