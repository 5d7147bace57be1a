import { te, topi } from '../../index.ts';
import { expectSameResults, groupsOf } from '../support/fusion.ts';
import { input, randomConstant, randomTensor } from '../support/tensors.ts';
import { expectRightOnWasm } from '../support/wasm.ts';

const [CHANNELS, FILTERS] = [61, 70];
const kernel = randomTensor([FILTERS, CHANNELS, 3, 3], 'float32', 7);

/** The definition of a 3×3 convolution as plain loops, since these sizes are too much for the evaluator. */
function convolve({ shape: [batch, , height, width], data: image }, [top, left, bottom, right]) {
  const [rows, columns] = [height + top + bottom - 2, width + left + right - 2];
  const sums = new Float64Array(batch * FILTERS * rows * columns);
  const { max, min, floor } = Math;
  for (let n = 0; n < batch; n++) {
    for (const [i, weight] of kernel.data.entries()) {
      const [f, c] = [floor(i / 9 / CHANNELS), floor(i / 9) % CHANNELS];
      const [dy, dx] = [(floor(i / 3) % 3) - top, (i % 3) - left];
      for (let y = max(0, -dy); y < min(rows, height - dy); y++) {
        const [to, from] = [
          ((n * FILTERS + f) * rows + y) * columns,
          ((n * CHANNELS + c) * height + y + dy) * width + dx,
        ];
        for (let x = max(0, -dx); x < min(columns, width - dx); x++) sums[to + x] += weight * image[from + x];
      }
    }
  }
  return { dtype: 'float32', shape: [batch, FILTERS, rows, columns], data: Float32Array.from(sums) };
}

function layer(shape, attrs, w = te.constant(kernel)) {
  const x = input('x', shape);
  return { inputs: w.op.kind === 'placeholder' ? [x, w] : [x], outputs: { y: topi.conv2d(x, w, attrs) } };
}

const rulesOf = ({ groups }) => groups.map(({ rule }) => rule);
/** A transform, the products, the transform back, and the output's return to channels-first. */
const REWRITTEN = ['pointwise', 'contraction', 'pointwise', 'pointwise'];

const [n, h, w] = ['n', 'h', 'w'].map(te.size);
const SIZES = [
  { n: 1, h: 1, w: 1 },
  { n: 1, h: 8, w: 4 },
  { n: 3, h: 6, w: 11 },
];

test.each([
  ['sizes that four divides', [1, CHANNELS, 24, 24], [1, 1, 1, 1], [{}]],
  ['sizes that it does not, and no padding', [1, CHANNELS, 25, 28], [0, 0, 0, 0], [{}]],
  ['a batch, and uneven padding', [3, CHANNELS, 14, 15], [2, 0, 1, 1], [{}]],
  ['symbolic sizes', [n, CHANNELS, h, w], [1, 1, 1, 1], SIZES],
])('a large 3×3 convolution with %s is rewritten, and gives the same sums', async (_, shape, padding, dims) => {
  // The sums are about 8 in size.
  const options = { dims, truth: ({ x }) => ({ y: convolve(x, padding) }), tolerance: { atol: 1e-3 } };
  expect(rulesOf(await expectSameResults(layer(shape, { padding }), options))).toEqual(REWRITTEN);
});

test('weights that are an input are transformed by the run', async () => {
  const graph = layer([2, CHANNELS, 24, 24], { padding: 1 }, input('w', kernel.shape));
  const runs = [{ x: randomTensor([2, CHANNELS, 24, 24]), w: kernel }];
  const truth = ({ x }) => ({ y: convolve(x, [1, 1, 1, 1]) });
  const { artifact } = await expectRightOnWasm(graph, { runs, truth, tolerance: { atol: 1e-3 } });
  expect(artifact.groups.flatMap(({ stages }) => stages)).toContain('conv2d.weight_transform');
});

test('the transform back takes the epilogue', async () => {
  const { inputs, outputs } = layer([1, CHANNELS, 23, 26], { padding: 1 });
  const truth = ({ x }) => {
    const sums = convolve(x, [1, 1, 1, 1]);
    return { y: { ...sums, data: sums.data.map((sum) => (sum > -1 ? 2 * sum + 2 : 0)) } };
  };
  const y = topi.relu(topi.multiply(topi.add(outputs.y, 1), 2));
  const { groups } = await expectSameResults({ inputs, outputs: { y } }, { truth, tolerance: { atol: 2e-3 } });
  expect(rulesOf({ groups })).toEqual(REWRITTEN);
  expect(groups[2].members.map(({ operator }) => operator)).toContain('relu');
});

test.each([
  ['is small', layer([1, CHANNELS, 8, 8], {})],
  ['has a stride', layer([1, CHANNELS, 64, 64], { strides: 2 })],
  ['is dilated', layer([1, CHANNELS, 64, 64], { dilation: 2 })],
  [
    'has 16-bit weights',
    layer([1, CHANNELS, 64, 64], {}, topi.cast(randomConstant(kernel.shape, 'float16'), { dtype: 'float32' })),
  ],
])('a convolution that %s stays direct', async (_, graph) => {
  expect(await groupsOf(graph)).toHaveLength(1);
});
