import { te, tensorOf, topi } from '../../index.ts';
import { expectAsEvaluated, onBothTargets } from '../support/compiled.ts';
import { input } from '../support/cuda.ts';

// What the fuzzer of graphs has found, each reduced to its cause.

onBothTargets('both factors of a product may be one computed tensor', (target) => {
  const inputs = [input('x', [17, 2]), input('mean', [1, 2])];
  const centred = topi.subtract(...inputs);
  return expectAsEvaluated({ inputs, outputs: { gram: topi.dense(centred, centred) } }, { target });
});

test('a product whose vectors differ from row to row does not pack them ahead of its rows', () => {
  const inputs = [input('x', [2, 16, 3, 3]), input('v', [2, 16, 3, 1])];
  const weights = topi.softmax(topi.add(topi.matmul(...inputs), inputs[0]));
  const positions = te.constant(tensorOf('int32', [12, 1], [0, 1, 2, -1, -2, 0, 1, 1, 2, 0, -3, 2]));
  const y = topi.dense(topi.take(weights, positions, { axis: -1 }), te.constant(tensorOf('float32', [1, 1], [3])));
  return expectAsEvaluated({ inputs, outputs: { y } });
});

test('a scatter with as many updates as elements is not a reshape of its updates', () => {
  const [x, updates] = [input('x', [2, 3]), input('updates', [2, 3])];
  const positions = te.constant(tensorOf('int32', [2, 3], [2, 0, 0, 1, 1, 1]));
  const y = topi.negative(topi.scatterElements(x, positions, updates, { axis: 1 }));
  return expectAsEvaluated({ inputs: [x, updates], outputs: { y } });
});

test('a product of a computed operand with no rows can be scheduled', () => {
  const x = input('x', [2, 0, 2]);
  const y = topi.matmul(topi.abs(x), te.constant(tensorOf('float32', [2, 8], Array(16).fill(1))));
  return expectAsEvaluated({ inputs: [x], outputs: { y } });
});

test('a reduction that a kernel turns out never to read is left out of it', () => {
  const [x, other] = [input('x', [3, 5]), input('other', [3, 5])];
  const centred = topi.subtract(x, topi.sum(x, { axis: 1, keepdims: true }));
  const y = topi.stridedSlice(topi.concatenate([other, centred], { axis: 1 }), { axes: [1], begin: [0], end: [5] });
  return expectAsEvaluated({ inputs: [x, other], outputs: { y } });
});
