import { te, topi } from '../../../index.ts';
import { sizeEvaluator } from '../../../runtime/sizes.ts';
import { input, randomConstant } from '../../support/tensors.ts';
import { expectRightOnWasm } from '../../support/wasm.ts';

const [n, m] = [te.size('n'), te.size('m')];
const attend = (q, k, v) => topi.matmul(topi.softmax(topi.matmul(q, k)), v);
const dims = [0, 1, 4, 5, 19].map((rows) => ({ n: rows, m: 37 }));

test.each([1, 2])('an attention packs its keys only for more than a few queries, on %i threads', async (threads) => {
  const inputs = [input('q', [3, n, 16]), input('k', [3, 16, m]), input('v', [3, m, 16])];
  const { artifact, nests } = await expectRightOnWasm({ inputs, outputs: { y: attend(...inputs) } }, { dims, threads });
  expect(nests).toHaveLength(2);
  const { functions, sharedSizes } = artifact.manifest;
  const busyFor = (rows) => functions.map(({ tasks }) => sizeEvaluator(sharedSizes, new Map([['n', rows]]))(tasks) > 0);
  expect([busyFor(4), busyFor(5)]).toEqual([
    [true, false],
    [false, true],
  ]);
});

test('keys that are weights are stored once, packed', async () => {
  const q = input('q', [n, 16]);
  const y = attend(q, randomConstant([16, 64]), randomConstant([64, 16]));
  const { artifact } = await expectRightOnWasm({ inputs: [q], outputs: { y } }, { dims });
  expect(artifact.manifest.weightBytes).toBe(2 * 16 * 64 * 4);
});
