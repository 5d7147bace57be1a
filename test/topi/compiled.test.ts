import { statSync } from 'node:fs';
import { join } from 'node:path';
import { build, evaluate, te, topi } from '../../index.ts';
import { temporaryFolder } from '../support/folders.ts';
import { expectClose, randomInputs, randomTensor } from '../support/tensors.ts';

const weights = (shape, dtype) => te.constant(randomTensor(shape, dtype, 7));
const n = te.size('n');

/** Builds for wasm, compares a run with the evaluator, and gives the size of the stored weights. */
async function checked(shape, dtype, define) {
  const x = te.placeholder(shape, { name: 'x', dtype });
  const graph = { inputs: [x], outputs: { ...[define(x)].flat() } };
  const [artifact, inputs, folder] = [await build(graph), randomInputs([x], { n: 3 }), temporaryFolder()];
  const model = await artifact.load();
  const got = await model.run(inputs);
  await model.dispose();
  for (const [name, want] of Object.entries(evaluate(graph, inputs))) expectClose(got[name], want, { atol: 1e-4 });
  await artifact.write(folder);
  return statSync(join(folder, 'weights.bin'), { throwIfNoEntry: false })?.size;
}

test.each([
  ['topk', [n, 400], (x) => topi.topk(x, { k: 9 })],
  ['lstm', [5, n, 4], (x) => topi.lstm(x, weights([36, 4]), weights([36, 9]), { reverse: true })],
  ['gru', [n, 2, 4], (x) => topi.gru(x, weights([27, 4]), weights([27, 9]))],
])('compiled %s agrees with the evaluator', (_, shape, define) => checked(shape, 'float32', define));

test.each([
  ['an integer product', [5, 288], 'uint8', (x) => topi.matmulInteger(x, weights([288, 64], 'int8'), 3, 1)],
  [
    'an integer convolution',
    [1, 32, 3, 3],
    'uint8',
    (x) => topi.convInteger(x, weights([64, 32, 3, 3], 'int8'), 3, { padding: 1 }),
  ],
  [
    'a dequantized product',
    [5, 288],
    'float32',
    (x) => topi.matmul(x, topi.dequantize(weights([288, 64], 'int8'), 0.5)),
  ],
  [
    'a dequantized convolution',
    [1, 32, 3, 3],
    'float32',
    (x) => topi.conv2d(x, topi.dequantize(weights([64, 32, 3, 3], 'int8'), 0.5), { padding: 1 }),
  ],
])('the weights of %s are stored at one byte each', async (_, shape, dtype, define) => {
  expect(await checked(shape, dtype, define)).toBeLessThan(1.1 * 288 * 64);
});
