import { statSync } from 'node:fs';
import { join } from 'node:path';
import { te, topi } from '../../index.ts';
import { temporaryFolder } from '../support/folders.ts';
import { input, randomConstant } from '../support/tensors.ts';
import { expectRightOnWasm } from '../support/wasm.ts';

const n = te.size('n');

function expectRightFor(shape, dtype, define) {
  const x = input('x', shape, dtype);
  const graph = { inputs: [x], outputs: { ...[define(x)].flat() } };
  return expectRightOnWasm(graph, { dims: [{ n: 3 }], tolerance: { atol: 1e-4 } });
}

test.each([
  ['topk', [n, 400], (x) => topi.topk(x, { k: 9 })],
  ['lstm', [5, n, 4], (x) => topi.lstm(x, randomConstant([36, 4]), randomConstant([36, 9]), { reverse: true })],
  ['gru', [n, 2, 4], (x) => topi.gru(x, randomConstant([27, 4]), randomConstant([27, 9]))],
])('compiled %s agrees with the evaluator', (_, shape, define) => expectRightFor(shape, 'float32', define));

test.each([
  ['an integer product', [5, 288], 'uint8', (x) => topi.matmulInteger(x, randomConstant([288, 64], 'int8'), 3, 1)],
  [
    'an integer convolution',
    [1, 32, 3, 3],
    'uint8',
    (x) => topi.convInteger(x, randomConstant([64, 32, 3, 3], 'int8'), 3, { padding: 1 }),
  ],
  [
    'a dequantized product',
    [5, 288],
    'float32',
    (x) => topi.matmul(x, topi.dequantize(randomConstant([288, 64], 'int8'), 0.5)),
  ],
  [
    'a dequantized convolution',
    [1, 32, 3, 3],
    'float32',
    (x) => topi.conv2d(x, topi.dequantize(randomConstant([64, 32, 3, 3], 'int8'), 0.5), { padding: 1 }),
  ],
])('the weights of %s are stored at one byte each', async (_, shape, dtype, define) => {
  const { artifact } = await expectRightFor(shape, dtype, define);
  const folder = temporaryFolder();
  await artifact.write(folder);
  expect(statSync(join(folder, 'weights.bin')).size).toBeLessThan(1.1 * 288 * 64);
});
