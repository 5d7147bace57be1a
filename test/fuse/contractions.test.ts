import { build, te, tensorOf, topi } from '../../index.ts';
import { expectKernels, groupsOf, membersOf, model, reasonsOf } from '../support/fusion.ts';
import { expectRightOn, onBothTargets } from '../support/targets.ts';
import { input } from '../support/tensors.ts';
import { expectRightOnWasm } from '../support/wasm.ts';

describe('around a product', () => {
  test('injective and cheap producers join its packing, and the epilogue its tiles', async () => {
    const graph = await model(
      { a: [13, 9], b: [11, 9], bias: [11] },
      {
        scaled: ['multiply', 'a', 0.5],
        positive: ['relu', 'b'],
        turned: ['transpose', 'positive'],
        h: ['matmul', 'scaled', 'turned'],
        biased: ['add', 'h', 'bias'],
        y: ['gelu', 'biased'],
      },
    );
    await expectKernels(graph, ['biased h positive scaled turned y']);
  });

  test('a costly producer stays outside', async () => {
    const graph = await model({ a: [13, 9], b: [9, 11] }, { costly: ['erf', 'a'], y: ['matmul', 'costly', 'b'] });
    expect(reasonsOf(await expectKernels(graph, ['costly', 'y']))).toEqual({
      'costly -> y': expect.stringMatching(/^"costly" is too costly/),
    });
  });

  test.each([
    ['a transpose', { y: ['transpose', 'h'] }],
    [
      'a split into heads',
      { heads: ['reshape', 'h', { shape: [10, 3, 4] }], y: ['transpose', 'heads', { axes: [1, 0, 2] }] },
    ],
    ['a flattening', { y: ['reshape', 'h', { shape: [-1] }] }],
  ])('%s after it only changes where it stores', async (_, after) => {
    await expectKernels(await model({ a: [10, 7], b: [7, 12] }, { h: ['matmul', 'a', 'b'], ...after }), 1);
  });

  test('two products are two kernels', async () => {
    const nodes = { h: ['matmul', 'x', 'a'], active: ['relu', 'h'], y: ['matmul', 'active', 'b'] };
    const groups = await expectKernels(await model({ x: [5, 6], a: [6, 7], b: [7, 8] }, nodes), ['active h', 'y']);
    expect(reasonsOf(groups)).toEqual({
      'active -> y': expect.stringMatching(/"y" needs 7 values of "active".* "h" makes them/),
    });
  });
});

onBothTargets('both factors of a product may be one computed tensor', (target) => {
  const inputs = [input('x', [17, 2]), input('mean', [1, 2])];
  const centred = topi.subtract(...inputs);
  return expectRightOn(target, { inputs, outputs: { gram: topi.dense(centred, centred) } });
});

test('a product whose vectors differ from row to row does not pack them ahead of its rows', () => {
  const inputs = [input('x', [2, 16, 3, 3]), input('v', [2, 16, 3, 1])];
  const weights = topi.softmax(topi.add(topi.matmul(...inputs), inputs[0]));
  const positions = te.constant(tensorOf('int32', [12, 1], [0, 1, 2, -1, -2, 0, 1, 1, 2, 0, -3, 2]));
  const y = topi.dense(topi.take(weights, positions, { axis: -1 }), te.constant(tensorOf('float32', [1, 1], [3])));
  return expectRightOnWasm({ inputs, outputs: { y } });
});

test('a product of a computed operand with no rows can be scheduled', () => {
  const x = input('x', [2, 0, 2]);
  const y = topi.matmul(topi.abs(x), te.constant(tensorOf('float32', [2, 8], Array(16).fill(1))));
  return expectRightOnWasm({ inputs: [x], outputs: { y } });
});

test('a convolution and a pooling each absorb their padding, producers and epilogue', async () => {
  const graph = await model(
    { x: [1, 3, 7, 6], w: [5, 3, 3, 3] },
    {
      centred: ['subtract', 'x', 0.5],
      conv: ['conv2d', 'centred', 'w', { padding: 1 }],
      active: ['relu', 'conv'],
      pool: ['max_pool2d', 'active', { pool_size: 3, strides: 2, padding: 1 }],
      y: ['tanh', 'pool'],
    },
  );
  await expectKernels(graph, ['active centred conv', 'pool y']);
});

describe('attention', () => {
  const causal = (scores) =>
    te.compute(scores.shape, (h, i, j) => te.select(j.le(i), scores.at(h, i, j), Number.NEGATIVE_INFINITY));
  const capped = (scores) => topi.multiply(topi.tanh(topi.divide(scores, 2)), 2);
  const VARIANTS = {
    'nothing added': (scores) => topi.softmax(scores),
    'a causal mask': (scores) => topi.softmax(causal(scores)),
    'a mask that is an input': (scores, { mask }) => topi.softmax(topi.where(mask, scores, -1e4)),
    'a bias, a cap and a mask': (scores, { bias }) => topi.softmax(causal(capped(topi.add(scores, bias)))),
    'another row group than softmax': (scores) => topi.rmsNorm(topi.relu(scores)),
  };

  function attention(variant, queries, keys, depth = 8) {
    const [q, k, v] = [input('q', [2, queries, depth]), input('k', [2, keys, depth]), input('v', [2, keys, depth])];
    const [mask, bias] = [input('mask', [queries, keys], 'bool'), input('bias', [2, 1, keys])];
    const scores = topi.multiply(topi.matmul(q, topi.transpose(k, { axes: [0, 2, 1] })), 0.35);
    return { inputs: [q, k, v, mask, bias], outputs: { y: topi.matmul(variant(scores, { mask, bias }), v) } };
  }

  test.each(Object.entries(VARIANTS))('with %s is one kernel', async (_, variant) => {
    await expectKernels(attention(variant, 11, 13), 1);
  });

  test('is one kernel for any lengths', async () => {
    const dims = [
      { m: 1, n: 1 },
      { m: 18, n: 9 },
    ];
    await expectKernels(attention(VARIANTS['a causal mask'], te.size('m'), te.size('n')), 1, { dims });
  });

  test.each(['wasm', 'cuda'])('never holds all its scores on %s', async (target) => {
    const { manifest } = await build(attention(VARIANTS['a bias, a cap and a mask'], 1024, 1024, 32), { target });
    expect(manifest.kernels).toHaveLength(1);
    const scoresOfOneHead = 4 * 1024 * 1024;
    expect(manifest.scratchBytes).toBeLessThan(scoresOfOneHead / 4);
  });

  test('needs both products: a softmax after one is a kernel of its own', async () => {
    const graph = await model({ a: [40, 16], b: [16, 40] }, { h: ['matmul', 'a', 'b'], y: ['softmax', 'h'] });
    expect(membersOf(await groupsOf(graph))).toEqual(['h', 'y']);
  });
});
