import { build, te, topi } from '../../index.ts';
import { groupsOf, membersOf, model, reasonsOf } from '../support/fusion.ts';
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
    members: [
      { name: 'h', operator: 'dense', tags: ['dense'], reads: ['x', 'w'] },
      { name: 'biased', operator: 'add', tags: ['broadcast'], reads: ['h', 'bias'] },
    ],
    inputs: ['x', 'w', 'bias'],
    outputs: ['biased'],
    rule: 'contraction',
    operations: 8 * 10 * (2 * 6 + 1),
    bytes: x + w + bias + result,
    bytesUnfused: x + w + result + (result + bias + result),
    boundaries: [{ producer: 'biased', consumer: 'y', group: 'softmax', reason: expect.stringMatching(/"h".*"y"/) }],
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

test('counts that depend on a symbol are null', async () => {
  expect((await groupsOf(await layer('n')))[0]).toMatchObject({ operations: null, bytes: null, bytesUnfused: null });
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
  [{ h: H, y: ['matmul', 'h', 'x'] }, '"h" and "y" each need tiled loops of their own'],
  [{ h: H, y: ['sum', 'h', { axis: 1 }] }, '"h" is computed in tiles, and the reduction "y" needs whole rows'],
  [
    { h: ['softmax', 'x'], y: ['matmul', 'h', 'x'] },
    '"y" is computed in tiles, and the reduction "h" needs whole rows',
  ],
  [{ ...ATTENTION, y: ['matmul', 'mixed', 'x'] }, 'one kernel would need 3 tiled loop nests'],
  [{ ...ATTENTION, y: ['softmax', 'mixed'] }, '"h" is computed in tiles, and the reduction "y" needs whole rows'],
  [{ h: ['sum', 'x', { axis: 1 }], y: ['argmax', 'h'] }, '"y" needs many results of "h" at once'],
  [{ h: H, y: ['broadcast_to', 'h', { shape: [3, 8, 8] }] }, '"y" uses each result of "h" many times'],
  [{ h: H, y: ['strided_slice', 'h', { begin: [1], end: [4] }] }, '"y" does not match "h" element for element'],
  [{ h: ['cumsum', 'x', { axis: 1 }], y: ['abs', 'h'] }, '"h" is a scan, whose steps run in order'],
])('a boundary has its own reason: %j', async (nodes, reason) => {
  const reasons = reasonsOf(await groupsOf(await model({ x: [8, 8] }, nodes)));
  expect(Object.values(reasons)).toEqual([expect.stringContaining(reason)]);
});

test('a value that two nodes of one kernel read has a boundary to each', async () => {
  const graph = await model({ x: [8, 8] }, { h: H, g: ['matmul', 'h', 'x'], y: ['add', 'g', 'h'] });
  expect(Object.keys(reasonsOf(await groupsOf(graph)))).toEqual(['h -> g', 'h -> y']);
});
