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

/** Queries as (batch, heads, positions, depth), and keys and values with heads of their own. */
function heads({ queries = n, count = 6, shared = 2, depth = 16, width = depth, dtype = 'float32' }) {
  const shapes = { q: [2, count, queries, depth], k: [2, shared, m, depth], v: [2, shared, m, width] };
  return Object.entries(shapes).map(([name, shape]) => input(name, shape, dtype));
}
const steps = [1, 7, 16, 41].map((keys, i) => ({ n: 1 + (i % 2), m: keys }));

describe('an attention of few queries', () => {
  test.each([
    ['three heads to each key', {}],
    ['seven heads, and sizes that fill no vector', { count: 7, shared: 1, depth: 10, width: 5 }],
    ['eight heads, and long rows', { count: 8, shared: 1, depth: 72 }],
    ['keys for each head', { count: 2, depth: 24 }],
    ['float16', { dtype: 'float16' }],
  ])('is one kernel that packs nothing, with %s', async (_, sizes) => {
    const inputs = heads({ ...sizes, queries: 1 });
    const y = topi.attention(...inputs, { softcap: 3 });
    const tolerance = sizes.dtype && { atol: 2e-3 };
    const dims = steps.map(({ m }) => ({ m }));
    const { rules, nests } = await expectRightOnWasm({ inputs, outputs: { y } }, { dims, tolerance });
    expect([rules, nests.length]).toEqual([['few-queries'], 1]);
  });

  test.each([{ threads: 2 }, { wide: true }])('takes a mask, and stores its weights too, with %j', async (options) => {
    const [q, k, v] = heads({ shared: 6 });
    const mask = input('mask', [n, m]);
    const weights = topi.softmax(topi.add(topi.matmul(topi.tanh(q), topi.transpose(k, { axes: [0, 1, 3, 2] })), mask));
    const outputs = { weights, y: topi.relu(topi.matmul(weights, v)) };
    const { rules } = await expectRightOnWasm({ inputs: [q, k, v, mask], outputs }, { dims: steps, ...options });
    expect(rules.at(-1)).toBe('attention');
  });

  test('has a task for each head of keys, and takes more queries where heads share them', async () => {
    const inputs = heads({});
    const graph = { inputs, outputs: { y: topi.attention(...inputs) } };
    const { functions, sharedSizes } = (await expectRightOnWasm(graph, { dims: steps })).artifact.manifest;
    const tasksFor = (rows) => sizeEvaluator(sharedSizes, new Map([['n', rows]]))(functions[0].tasks);
    expect([1, 12, 13].map(tasksFor)).toEqual([4, 48, 0]);
  });
});

test('a cache that is an output is stored once, although a product reads it through views', async () => {
  const [q, past, fresh] = [input('q', [6, n, 16]), input('past', [2, m, 16]), input('fresh', [2, n, 16])];
  const present = topi.concatenate([past, fresh], { axis: 1 });
  const [, length] = present.shape;
  const repeated = topi.broadcastTo(topi.expandDims(present, { axis: 1 }), { shape: [2, 3, length, 16] });
  const k = topi.reshape(repeated, { shape: [6, length, 16] });
  const y = topi.matmul(q, topi.transpose(k, { axes: [0, 2, 1] }));
  const { artifact } = await expectRightOnWasm({ inputs: [q, past, fresh], outputs: { y, present } }, { dims: steps });
  expect(artifact.groups.map(({ outputs }) => outputs.length)).toEqual([1, 1]);
});

test('threads share the long rows of a batch of one', async () => {
  const x = input('x', [n, m, 256]);
  const graph = { inputs: [x], outputs: { y: topi.softmax(x) } };
  const { artifact } = await expectRightOnWasm(graph, { dims: [{ n: 2, m: 5 }], threads: 2 });
  const { functions, sharedSizes } = artifact.manifest;
  expect(sizeEvaluator(sharedSizes, new Map(Object.entries({ n: 1, m: 9 })))(functions[0].tasks)).toBe(9);
});

test('a kernel may be a single vector whose lanes a size cuts short', async () => {
  const [x, z] = [input('x', [4]), input('z', [n])];
  const y = te.compute([n.min(2).add(2)], (i) => x.at(i).add(1));
  await expectRightOnWasm({ inputs: [x, z], outputs: { y } }, { dims: [{ n: 0 }, { n: 1 }, { n: 7 }] });
});
