import { FUSION_TABLE } from '../../fuse/table.ts';
import { build, tags, te, topi } from '../../index.ts';
import { importAltered } from '../support/altered.ts';
import { expectKernels, groupsOf, membersOf, model, weights } from '../support/fusion.ts';

const x = te.placeholder([24, 32], { name: 'x' });
const w = weights(40, 32);
const map = (name, from, tag) => te.compute(from.shape, (...at) => from.at(...at).mul(from.at(...at)), { name, tag });
const graphOf = (...outputs) => ({ inputs: [x], outputs });

describe('a declared tag', () => {
  test.each([undefined, tags.ELEMWISE, tags.BROADCAST, 'square'])('%s leaves a map in the epilogue', (tag) =>
    expectKernels(graphOf(map('y', topi.dense(x, w), tag)), ['dense y']),
  );

  test.each([tags.INJECTIVE, 'injective,square'])('%s keeps a map out of the product before it', async (tag) => {
    const [product] = await expectKernels(graphOf(map('y', topi.dense(x, w), tag)), ['dense', 'y']);
    expect(product.boundaries).toEqual([
      expect.objectContaining({
        row: 14,
        tags: ['contraction', 'injective', 'injective'],
        reason: expect.stringContaining('"y" is declared injective, so it counts as reading any value of "dense"'),
        advice: expect.stringContaining('take the declared tag off "y"'),
      }),
    ]);
  });

  test('injective ends an epilogue of several maps, and still joins other maps', () =>
    expectKernels(graphOf(map('c', map('b', map('a', topi.dense(x, w)), tags.INJECTIVE))), ['a dense', 'b c']));

  test('injective keeps a scale out of the weights', () => {
    const product = topi.dense(x, w);
    const scaled = te.compute(product.shape, (i, j) => product.at(i, j).mul(3), { name: 'y', tag: tags.INJECTIVE });
    return expectKernels(graphOf(scaled), ['dense', 'y']);
  });

  test('that is no wider than the body changes nothing: a transpose joins the product', () => {
    const product = topi.dense(x, w);
    const turned = te.compute([40, 24], (j, i) => product.at(i, j), { name: 'y', tag: tags.INJECTIVE });
    return expectKernels(graphOf(turned), ['dense y']);
  });

  test('of the library does not keep an empty padding out', () =>
    expectKernels(graphOf(topi.pad(topi.dense(x, w), { before: [0, 0], after: [0, 0] })), 1));

  test.each([tags.INJECTIVE, tags.OPAQUE])('%s gives way to "together"', (tag) =>
    expectKernels({ ...graphOf(map('y', topi.dense(x, w), tag)), together: [['dense', 'y']] }, ['dense y']),
  );
});

describe('an opaque stage shares a kernel', () => {
  const opaque = (from) => map('o', from, tags.OPAQUE);

  test('with neither its producer nor its consumer', () =>
    expectKernels(graphOf(map('b', opaque(map('a', x)))), ['a', 'o', 'b']));

  test('with no sibling, and is not taken for its twin', () => expectKernels(graphOf(opaque(x), map('a', x)), 2));

  test('with no concatenation', () => expectKernels(graphOf(topi.concatenate([opaque(x), opaque(map('a', x))])), 4));

  test('with nothing if it is a reshape, or a reduction', async () => {
    const alone = (define) => te.tagScope(tags.OPAQUE, define);
    const inner = map('a', x);
    await expectKernels(
      graphOf(
        map(
          'b',
          alone(() => topi.reshape(inner, { shape: [32, 24] })),
        ),
      ),
      3,
    );
    await expectKernels(
      graphOf(
        map(
          'b',
          alone(() => topi.sum(inner, { axis: 1 })),
        ),
      ),
      3,
    );
  });

  test('with nothing if its operator declares a tag of its own, and is left as it was written', async () => {
    const image = te.placeholder([1, 64, 56, 56], { name: 'image' });
    const y = te.tagScope(tags.OPAQUE, () => topi.conv2d(image, weights(64, 64, 3, 3), { padding: 1 }));
    const groups = await groupsOf({ inputs: [image], outputs: { y: topi.relu(y) } });
    expect(groups.map(({ rule }) => rule)).toEqual(['pointwise', 'contraction', 'pointwise']);
  });

  test('only with what "together" names', () =>
    expectKernels({ ...graphOf(map('b', opaque(map('a', x)))), together: [['a', 'o']] }, ['a o', 'b']));
});

const LAYERS = [
  { x: [24, 32], w: [40, 32], b: [40] },
  {
    product: ['dense', 'x', 'w'],
    biased: ['add', 'product', 'b'],
    turned: ['transpose', 'biased'],
    sums: ['sum', 'turned', { axis: 1, keepdims: true }],
    y: ['divide', 'turned', 'sums'],
  },
];

test('the groups give the row behind each merge and each boundary', async () => {
  const artifact = await build(await model(...LAYERS));
  const lines = (edges) => edges.map((edge) => [edge.producer, edge.consumer, edge.row, ...edge.tags].join(' '));
  const [product, rows] = artifact.groups;
  expect(lines(product.merges)).toEqual([
    'product biased 9 contraction elemwise broadcast',
    'biased turned 9 contraction one_to_one injective',
  ]);
  expect(lines(product.boundaries)).toEqual([
    'turned sums 16 contraction one_to_one comm_reduce',
    'turned y 9 contraction elemwise broadcast',
  ]);
  expect(lines(rows.merges)).toEqual(['sums y 13 comm_reduce broadcast broadcast']);
  for (const { row, merge } of [...product.merges, ...rows.merges]) expect(merge).toBe(FUSION_TABLE[row - 1][3]);
  expect(artifact.explain(200)).toMatch(/turned +transpose +injective +epilogue \(9\)/);
  expect(artifact.explain(200)).toContain(
    'turned float32[40,24] -> sums float32[40,1] (#2), table row 16 (contraction, one_to_one, comm_reduce)',
  );
});

test('a merge that the table forbids says what allowed it', async () => {
  const graph = { ...graphOf(map('y', topi.dense(x, w), tags.OPAQUE)), together: [['dense', 'y']] };
  const [{ merges }] = await groupsOf(graph);
  expect(merges).toEqual([expect.objectContaining({ row: 2, merge: 'together' })]);
});

test('siblings have a row too', async () => {
  const [{ merges }] = await groupsOf(graphOf(topi.exp(x), topi.abs(x)));
  expect(merges).toEqual([expect.objectContaining({ row: 3, merge: 'siblings' })]);
});

test('weaker inferred tags give other groups', async () => {
  const weakened = await importAltered("export { groupsOf, model } from './test/support/fusion.ts';", [
    ['fuse/facts.ts', 'inferReadTag(load, loops)', 'INJECTIVE'],
  ]);
  expect(membersOf(await groupsOf(await model(...LAYERS)))).toEqual(['biased product turned', 'sums y']);
  expect(membersOf(await weakened.groupsOf(await weakened.model(...LAYERS)))).toEqual([
    'product',
    'biased sums turned y',
  ]);
});
