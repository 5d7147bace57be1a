import { setFlagsFromString } from 'node:v8';
import { build, te, tensorOf, topi } from '../../../index.ts';
import { hasRelaxedSimd } from '../../../runtime/wasm/features.ts';

// A fused multiply-add evaluates its product first, so the relaxed variant meets sizes and faults in another order.

if (!hasRelaxedSimd()) setFlagsFromString('--experimental-wasm-relaxed-simd');

const VARIANTS = [false, true].flatMap((relaxed) => [1, 2].map((threads) => ({ relaxed, threads })));
const vector = (dtype, elements) => tensorOf(dtype, [elements.length], elements);

test('this engine can load the relaxed variant', () => expect(hasRelaxedSimd()).toBe(true));

test.each(VARIANTS)('%j takes its sizes in the order of the manifest', async (variant) => {
  const [a, b] = [te.placeholder([te.size('n')], { name: 'a' }), te.placeholder([te.size('m')], { name: 'b' })];
  const model = await (await build({ inputs: [a, b], outputs: { y: topi.add(a, topi.multiply(b, 2)) } })).load(variant);
  const { y } = await model.run({ a: vector('float32', [1, 2, 3, 4, 5, 6, 7, 8]), b: vector('float32', [1]) });
  await model.dispose();
  expect([...y.data]).toEqual([3, 4, 5, 6, 7, 8, 9, 10]);
});

test.each(VARIANTS)('%j names the lookup that failed', async (variant) => {
  const [a, b] = ['a', 'b'].map((name) => te.placeholder([10], { name }));
  const [i, j] = ['i', 'j'].map((name) => te.placeholder([8], { name, dtype: 'int32' }));
  const y = te.compute([8], (k) => a.at(i.at(k)).add(b.at(j.at(k)).mul(2)));
  const model = await (await build({ inputs: [a, b, i, j], outputs: { y } })).load(variant);
  const table = vector('float32', Array(10).fill(1));
  const [good, bad] = [0, 10].map((index) => vector('int32', Array(8).fill(index)));
  await expect(model.run({ a: table, b: table, i: bad, j: good })).rejects.toThrow('"a"');
  await expect(model.run({ a: table, b: table, i: good, j: bad })).rejects.toThrow('"b"');
  await model.dispose();
});
