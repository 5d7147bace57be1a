// Tutorial 6: Tensor Comprehensions. 06-comprehensions.md walks through it.
import assert from 'node:assert/strict';
import { build, type TensorValue, tc, te, tensorOf, topi } from '../index.ts';
import { showRefusal } from './support.ts';

/** Builds and runs the graph of one output, prints the result and checks it. */
async function show(
  title: string,
  output: te.Tensor,
  given: Map<te.Tensor, TensorValue>,
  expected: readonly number[],
): Promise<void> {
  const values = Object.fromEntries([...given].map(([input, value]) => [input.name, value]));
  const model = await (await build({ inputs: [...given.keys()], outputs: { result: output } })).load();
  const { result } = await model.run(values);
  await model.dispose();
  console.log(`${title}: ${output.tag}, shape [${output.shape.map(String)}] = ${result.data.join(' ')}`);
  assert.deepEqual([...result.data], expected);
}

// 1. A formula is a function on tensors. `i` is only on the right, so `+=!` sums over it.
const layer = tc`
  def layer(float(B,I) X, float(O,I) W, float(O) Bias) -> (Y) {
    Y(b,o) +=! X(b,i) * W(o,i)
    Y(b,o) = fmax(Y(b,o) + Bias(o), 0)
  }`;
const X = te.placeholder([te.size('batch'), 2], { name: 'X' });
const W = te.constant(tensorOf('float32', [3, 2], [1, 0, 0, 1, -1, -1]));
const bias = te.constant(tensorOf('float32', [3], [0.5, 0.5, 0.5]));
const rows = new Map([[X, tensorOf('float32', [2, 2], [1, 2, 3, 4])]]);
await show('layer', layer(X, W, bias), rows, [1.5, 2.5, 0, 3.5, 4.5, 0]);

// 2. Its results are ordinary tensors, which any operator can take.
await show('row sums', topi.sum(layer(X, W, bias), { axis: 1 }), rows, [4, 8]);

// 3. Ranges are inferred: `k` is stated, and then `i` goes as far as the read stays in bounds.
const pool = tc`
  def pool(float(N) S, int size) -> (Y) {
    Y(i) max=! S(size * i + k) where k in 0:size
  }`;
const S = te.placeholder([te.size('n')], { name: 'S' });
const signal = new Map([[S, tensorOf('float32', [7], [3, 1, 4, 1, 5, 9, 2])]]);
await show('pool', pool(S, 2), signal, [3, 4, 9]);

// 4. A read under `?:` does not limit the range, so a guard is padding.
const steps = tc`
  def steps(float(N) S) -> (Y) {
    Y(i) = S(i) - (i > 0 ? S(i - 1) : 0)
  }`;
await show('steps', steps(S), signal, [3, -2, 3, -3, 4, 4, -7]);

// 5. Functions call each other, a declared type converts, and a scalar can be a size.
const histogram = tc`
  def oneHot(float(N) S, int K) -> (Hot) {
    Hot(n,k) = k == int(S(n)) where k in 0:K
  }
  def histogram(float(N) S, int K) -> (int(K) Counts) {
    Hot = oneHot(S, K)
    Counts(k) +=! Hot(n,k)
  }`;
await show('histogram', histogram(S, 6), signal, [0, 2, 1, 1, 1, 1]);

// 6. A mistake is refused with its place and the way out.
const spread = tc`def spread(float(N) S) -> (Y) { Y(n,k) = S(n) }`;
assert.match(await showRefusal(() => spread(S)), /where k in/);
