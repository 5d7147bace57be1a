import { build, te, topi } from '../../index.ts';

test('large weights that are inputs do not make an attention of two products around a normalisation', async () => {
  const inputs = [
    [64, 384],
    [384, 384],
    [384, 1536],
  ].map((shape, i) => te.placeholder(shape, { name: `x${i}` }));
  const y = topi.matmul(topi.layerNorm(topi.matmul(inputs[0], inputs[1])), inputs[2]);
  expect((await build({ inputs, outputs: { y } })).groups.map(({ rule }) => rule)).toEqual([
    'contraction',
    'rows',
    'contraction',
  ]);
});
