import { build, te, topi } from '../../index.ts';
import { groupsOf, membersOf, model, reasonsOf, weights } from '../support/fusion.ts';
import { input } from '../support/tensors.ts';

const layer = (rows) =>
  model(
    { x: [rows, 6], w: [10, 6], bias: [10] },
    { h: ['dense', 'x', 'w'], biased: ['add', 'h', 'bias'], y: ['softmax', 'biased'] },
  );

test("a group is plain data, in the model's own names", async () => {
  const { groups, manifest } = await build(await layer(8));
  expect(JSON.parse(JSON.stringify(groups))).toEqual(groups);
  const [x, w, bias, result] = [8 * 6, 10 * 6, 10, 8 * 10].map((elements) => 4 * elements);
  expect(groups[0]).toEqual({
    name: 'dense_add',
    stages: ['h', 'biased'],
    members: [
      { name: 'h', operator: 'dense', result: 'float32[8,10]', tags: ['dense'], reads: ['x', 'w'] },
      { name: 'biased', operator: 'add', result: 'float32[8,10]', tags: ['broadcast'], reads: ['h', 'bias'] },
    ],
    inputs: ['x', 'w', 'bias'],
    weights: [],
    outputs: ['biased'],
    rule: 'contraction',
    operations: 8 * 10 * (2 * 6 + 1),
    bytes: x + w + bias + result,
    bytesUnfused: x + w + result + (result + bias + result),
    merges: [
      { producer: 'h', consumer: 'biased', row: 9, tags: ['contraction', 'elemwise', 'broadcast'], merge: 'epilogue' },
    ],
    boundaries: [
      {
        producer: 'biased',
        consumer: 'y',
        row: 16,
        tags: ['contraction', 'one_to_one', 'comm_reduce'],
        merge: 'attention',
        group: 'softmax',
        reason:
          'softmax "y" needs a whole row of 10 values of "biased" before it has a result, and dense "h" makes them a few at a time',
      },
    ],
  });
  expect(groups[1]).toMatchObject({
    name: 'softmax',
    rule: 'rows',
    inputs: ['biased'],
    bytes: 2 * result,
    boundaries: [],
  });
  expect(manifest.kernels).toMatchObject([{ nodes: ['h', 'biased'] }, { nodes: ['y'] }]);
});

test('counts that depend on a symbol are null, and have formulas', async () => {
  const artifact = await build(await layer('n'), { target: 'cuda' });
  expect(artifact.groups[0]).toMatchObject({
    operations: null,
    bytes: null,
    bytesUnfused: null,
    formulas: { operations: `${10 * (2 * 6 + 1)} * n`, bytes: `${4 * (6 + 10)} * n + ${4 * (60 + 10)}` },
  });
  expect(artifact.explain(200)).toMatch(/dense_add: 130·n operations, 64·n \+ 280 bytes moved.*only a run knows n/s);
});

test('calls that a program does not name are numbered', async () => {
  const x = input('x', [4, 4]);
  const flip = (t, name) => te.compute(t.shape, (i, j) => t.at(j, i).add(1), { name });
  const y = flip(flip(flip(topi.softmax(topi.softmax(x)), 'softmax_2')));
  const { groups } = await build({ inputs: [x], outputs: { y } }, { fuse: false });
  expect(membersOf(groups)).toEqual(['softmax', 'softmax_3', 'softmax_2', 'compute', 'compute_2']);
});

const H = ['matmul', 'x', 'x'];
const ATTENTION = { h: H, shares: ['softmax', 'h'], mixed: ['matmul', 'shares', 'x'] };

test.each([
  [{ h: H, y: ['matmul', 'h', 'x'] }, /^matmul "y" needs 8 values of "h" for each of its results, in loops of its own/],
  [{ h: H, y: ['sum', 'h', { axis: 1 }] }, /^sum "y" needs a whole row of 8 values of "h".* a few at a time$/],
  [{ h: H, y: ['sum', 'h'] }, /^sum "y" needs all 64 values of "h"/],
  [{ h: ['softmax', 'x'], y: ['matmul', 'h', 'x'] }, /softmax "h" makes them a row at a time$/],
  [{ ...ATTENTION, y: ['matmul', 'mixed', 'x'] }, /^matmul "y" needs 8 values of "mixed".* matmul "mixed" makes/],
  [{ ...ATTENTION, y: ['softmax', 'mixed'] }, /^softmax "y" needs a whole row of 8 values of "mixed"/],
  [{ h: ['sum', 'x', { axis: 1 }], y: ['argmax', 'h'] }, /^"y" needs many results of "h" at once/],
  [{ h: H, y: ['broadcast_to', 'h', { shape: [3, 8, 8] }] }, /"y" uses each value of "h" many times/],
  [{ h: H, y: ['strided_slice', 'h', { begin: [1], end: [4] }] }, /"y" picks out some of the values of "h"/],
  [{ h: ['cumsum', 'x', { axis: 1 }], y: ['abs', 'h'] }, /^cumsum "h" must store its results before "y" reads them/],
])('a boundary has its own reason: %j', async (nodes, reason) => {
  const reasons = reasonsOf(await groupsOf(await model({ x: [8, 8] }, nodes)));
  expect(Object.values(reasons)).toEqual([expect.stringMatching(reason)]);
});

test('a value that two nodes of one kernel read has a boundary to each', async () => {
  const graph = await model({ x: [8, 8] }, { h: H, g: ['matmul', 'h', 'x'], y: ['add', 'g', 'h'] });
  expect(Object.keys(reasonsOf(await groupsOf(graph)))).toEqual(['h -> g', 'h -> y']);
});

test('each edge between two kernels has a reason of its own', async () => {
  const nodes = { logits: H, probability: ['softmax', 'logits'], digit: ['argmax', 'logits', { axis: 1 }] };
  const reasons = reasonsOf(await groupsOf(await model({ x: [8, 8] }, nodes, { outputs: ['probability', 'digit'] })));
  expect(reasons).toEqual({
    'logits -> probability': expect.stringMatching(/^softmax "probability" needs/),
    'logits -> digit': expect.stringMatching(/^argmax "digit" needs/),
  });
});

test('advice says what to change, and there is none where nothing would help', async () => {
  const adviceOf = async (nodes, rest) =>
    (await groupsOf(await model({ x: [8, 8] }, nodes, rest))).flatMap(({ boundaries }) =>
      boundaries.map(({ advice }) => advice),
    );
  const maps = { h: ['exp', 'x'], y: ['abs', 'h'] };
  expect(await adviceOf(maps, { unfused: ['h'] })).toEqual(['take "fuse": false, or stopFusion, off "h"']);
  expect(await adviceOf(maps)).toEqual([]);
  expect(await adviceOf({ h: H, y: ['softmax', 'h'] })).toEqual([undefined]);
});

test('a kernel is named after its main work, and not after what prepares its operands', async () => {
  const nodes = { turned: ['transpose', 'x'], positive: ['abs', 'turned'], h: ['matmul', 'positive', 'x'] };
  const nameOf = async (more) => (await groupsOf(await model({ x: [8, 8] }, { ...nodes, ...more }))).at(-1).name;
  expect(await nameOf({ y: ['relu', 'h'] })).toBe('matmul_relu');
  expect(await nameOf({ shares: ['softmax', 'h'], y: ['matmul', 'shares', 'x'] })).toBe('attention');
  expect(await nameOf({ rows: ['rms_norm', 'h'], y: ['matmul', 'rows', 'x'] })).toBe('matmul_rms_norm');
});

test('a group tells which nodes went into its weights', async () => {
  const x = input('x', [8, 6]);
  const y = topi.multiply(topi.dense(x, topi.transpose(weights(6, 10))), weights(10));
  const artifact = await build({ inputs: [x], outputs: { y } }, { target: 'cuda' });
  expect(artifact.groups[0].folded).toEqual([
    { name: 'transpose', operator: 'transpose', as: 'constant', into: 'dense' },
    { name: 'multiply', operator: 'multiply', as: 'scale', into: 'dense' },
  ]);
  expect(artifact.explain()).toContain('the scale of multiply is folded into the weights of dense');
});
