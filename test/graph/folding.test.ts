import { build, te, tensorOf, topi } from '../../index.ts';
import { expectKernels, expectSameResults, model, weights } from '../support/fusion.ts';
import { input } from '../support/tensors.ts';

const operatorsOf = ({ groups }) => groups.flatMap(({ members }) => members.map(({ operator }) => operator));
const operationsOf = ({ groups }) => groups.reduce((total, { operations }) => total + operations, 0);

describe('constants', () => {
  test.each([4, 64])('what depends on constants alone is computed at build time, at size %i', async (n) => {
    const x = input('x', [n, n]);
    const known = topi.softmax(topi.matmul(weights(n, n), weights(n, n)));
    expect(operatorsOf(await expectSameResults({ inputs: [x], outputs: { y: topi.add(x, known) } }))).toEqual(['add']);
  });

  test('a large broadcast of a constant stays a formula', async () => {
    const x = input('x', [128, 128]);
    const y = topi.add(x, topi.broadcastTo(topi.exp(weights(128)), { shape: [128, 128] }));
    const compiled = await expectSameResults({ inputs: [x], outputs: { y } });
    expect(operatorsOf(compiled)).toEqual(['broadcast_to', 'add']);
  });

  test('an output may be a constant', async () => {
    const compiled = await expectSameResults({ inputs: [], outputs: { y: topi.sum(weights(3, 5), { axis: 1 }) } });
    expect(operatorsOf(compiled)).not.toContain('sum');
  });

  test('a product with zero is not folded, since its other operand may be infinite', async () => {
    const x = input('x', [3]);
    const y = topi.multiply(topi.divide(x, 0), 0);
    const truth = () => ({ y: tensorOf('float32', [3], Array(3).fill(Number.NaN)) });
    await expectSameResults({ inputs: [x], outputs: { y } }, { truth });
  });
});

describe('common stages', () => {
  const twice = (second, options) =>
    model({ x: [6, 6], w: [6, 6] }, { a: ['matmul', 'x', 'w'], b: second, y: ['multiply', 'a', 'b'] }, options);

  test('are computed once', async () => {
    await expectKernels(await twice(['matmul', 'x', 'w']), ['a y']);
  });

  test('may be lookups, although each names its own node when it fails', async () => {
    const [x, at] = [input('x', [6, 3]), input('at', [4], 'int64')];
    const { groups } = await build({ inputs: [x, at], outputs: { y: topi.add(topi.take(x, at), topi.take(x, at)) } });
    expect(operatorsOf({ groups })).toEqual(['take', 'add']);
  });

  test('may both be outputs', async () => {
    await expectSameResults(await twice(['matmul', 'x', 'w'], { outputs: ['a', 'b'] }));
  });

  test.each([[['matmul', 'w', 'x']], [['dense', 'x', 'w']]])('are not confused with %j', async (other) => {
    await expectSameResults(await twice(other));
  });

  test('differ if the sign of a zero does', async () => {
    const x = input('x', [4]);
    const over = (zero) => te.compute([4], (i) => x.at(i).div(zero));
    await expectSameResults({ inputs: [x], outputs: { a: over(0), b: over(-0) } });
  });
});

test('nodes that no output needs are dropped', async () => {
  await expectKernels(await model({ x: [4, 4] }, { dead: ['matmul', 'x', 'x'], y: ['abs', 'x'] }), ['y']);
});

describe('scales after constant weights', () => {
  const batchNorm = (x, n) => topi.batchNorm(x, weights(n), weights(n), weights(n), topi.exp(weights(n)));

  test.each([
    ['dense', { groups: 1 }, [6, 4, 3, 3]],
    ['depthwise', { groups: 4 }, [4, 1, 3, 3]],
    ['grouped', { groups: 2 }, [6, 2, 3, 3]],
  ])('a bias and a batch normalisation after a %s convolution cost one addition', async (_, attrs, shape) => {
    const x = input('x', [2, 4, 5, 5]);
    const conv = topi.conv2d(x, weights(...shape), attrs);
    const y = batchNorm(topi.add(conv, weights(shape[0], 1, 1)), shape[0]);
    const compiled = await expectSameResults({ inputs: [x], outputs: { y } });
    expect(operationsOf(compiled)).toBe(2 * shape[0] * 3 * 3 * (2 * shape[1] * 9 + 1));
  });

  const x = input('x', [5, 7]);
  const PRODUCT = 5 * 3 * 2 * 7;
  test.each([
    ['a scale for each column is free', (h) => ({ y: topi.multiply(h, weights(3)) }), PRODUCT],
    ['a scale for each row has no place in the weights', (h) => ({ y: topi.multiply(h, weights(5, 1)) }), PRODUCT + 15],
    [
      'a product that is also an output keeps its weights',
      (h) => ({ h, y: topi.multiply(h, weights(3)) }),
      PRODUCT + 15,
    ],
    ['a scale does not pass an activation', (h) => ({ y: topi.multiply(topi.relu(h), weights(3)) }), PRODUCT + 30],
  ])('%s', async (_, outputsOf, operations) => {
    const graph = { inputs: [x], outputs: outputsOf(topi.dense(x, weights(3, 7))) };
    expect(operationsOf(await expectSameResults(graph))).toBe(operations);
  });

  test('weights that two products share are scaled for one of them only', async () => {
    const w = weights(3, 7);
    const outputs = { a: topi.multiply(topi.dense(x, w), 3), b: topi.dense(topi.abs(x), w) };
    await expectSameResults({ inputs: [x], outputs });
  });
});
