import { te, topi } from '../../index.ts';
import { expectSameResults, groupsOf, weights } from '../support/fusion.ts';
import { input } from '../support/tensors.ts';

const x = te.placeholder([te.size('n'), 24], { name: 'x' });
const layer = (from, width = 18) => topi.dense(from, weights(width, from.shape[1].value));
const graphOf = (...outputs) => ({ inputs: [x], outputs: { ...outputs } });
const dims = [{ n: 0 }, { n: 1 }, { n: 37 }];
const rulesFor = async (graph) => (await expectSameResults(graph, { dims })).groups.map(({ rule }) => rule);

test('the two products of a SwiGLU and their epilogue are one kernel', async () => {
  const gate = layer(x);
  const y = topi.multiply(topi.multiply(gate, topi.sigmoid(gate)), layer(x));
  expect(await rulesFor(graphOf(y))).toEqual(['contraction']);
});

test('queries, keys and values are one kernel, each with its own epilogue', async () => {
  const heads = () => {
    const cut = topi.reshape(topi.add(layer(x), weights(18)), { shape: [x.shape[0], 3, 6] });
    return topi.transpose(cut, { axes: [1, 0, 2] });
  };
  expect(await rulesFor(graphOf(heads(), heads(), heads()))).toEqual(['contraction']);
});

test('a fourth product would not fit in registers', async () =>
  expect(await rulesFor(graphOf(layer(x), layer(x), layer(x), layer(x)))).toHaveLength(2));

test('products of different widths stay apart', async () =>
  expect(await groupsOf(graphOf(layer(x), layer(x, 20)))).toHaveLength(2));

test('a product is no sibling of one that it needs', async () => {
  const square = te.placeholder([24, 24], { name: 'square' });
  const y = topi.matmul(square, topi.relu(topi.matmul(square, weights(24, 24))));
  expect((await expectSameResults({ inputs: [square], outputs: { y } })).groups).toHaveLength(2);
});

test('siblings may read different parts of one computed operand', async () => {
  const [a, w] = [input('a', [64, 32]), input('w', [32, 64])];
  const scaled = topi.multiply(w, 0.5);
  const [left, right] = [0, 32].map((begin) =>
    topi.matmul(a, topi.stridedSlice(scaled, { begin: [begin], end: [begin + 32], axes: [1] })),
  );
  const { groups } = await expectSameResults({ inputs: [a, w], outputs: { y: topi.multiply(left, right) } });
  expect(groups.map(({ rule }) => rule)).toEqual(['contraction']);
});

test('a product with no columns gives empty rows', async () => {
  await expectSameResults(graphOf(layer(x, 0)), { dims });
});
