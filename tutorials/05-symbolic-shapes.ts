// Tutorial 5: broadcasting and symbolic shapes. 05-symbolic-shapes.md walks through it.
import assert from 'node:assert/strict';
import { broadcastConstraint, broadcastShapes, build, isBroadcastable, te, tensorOf, topi } from '../index.ts';
import { showRefusal, step } from './support.ts';

step(1, 'Broadcasting');
console.log(`[${broadcastShapes([8, 1, 3], [5, 1])}]`);
assert.equal(isBroadcastable([2, 2], [3, 2]), false);
await showRefusal(() => topi.add(te.placeholder([2, 2]), te.placeholder([3, 2])));

step(2, 'One build for every size');
const n = te.size('n');
const rows = te.placeholder([n, 2], { name: 'rows' });
const centred = topi.subtract(rows, topi.mean(rows, { axis: 0 }));
const flat = topi.reshape(centred, { shape: [-1] });
console.log(`centred is [${centred.shape}], and flat is [${flat.shape}]`);

const centre = await (await build({ inputs: [rows], outputs: { flat } })).load();
for (const [given, wanted] of [
  [[1, 10, 3, 30], '-1 -10 1 10'],
  [[1, 1, 2, 2, 6, 6], '-2 -2 -1 -1 3 3'],
  [[], ''],
] as const) {
  const { shape, data } = (await centre.run({ rows: tensorOf('float32', [given.length / 2, 2], given) })).flat;
  console.log(`[${shape}] ${data.join(' ')}`.trim());
  assert.equal(data.join(' '), wanted);
}

step(3, 'A broadcast that only the run can decide');
const m = te.size('m');
assert.equal(isBroadcastable([n], [m]), 'unknown');
console.log(`they broadcast if ${broadcastConstraint([n], [m])}`);

const [a, b] = [te.placeholder([n], { name: 'a' }), te.placeholder([m], { name: 'b' })];
const adder = await (await build({ inputs: [a, b], outputs: { sum: topi.add(a, b) } })).load();
async function add(left: number[], right: number[]): Promise<string> {
  const inputs = { a: tensorOf('float32', [left.length], left), b: tensorOf('float32', [right.length], right) };
  const { sum } = await adder.run(inputs);
  console.log(`[${left}] + [${right}] = [${sum.data}]`);
  return String(sum.data);
}
assert.equal(await add([1, 2, 3], [10, 20, 30]), '11,22,33');
assert.equal(await add([1, 2, 3], [10]), '11,12,13');
assert.equal(await add([1], [10, 20]), '11,21');
await showRefusal(() => add([1, 2, 3], [10, 20]));
await adder.dispose();

step(4, 'Sizes in a formula of your own');
const steps = te.compute([n.sub(1)], (i) => a.at(i.add(1)).sub(a.at(i)), { name: 'steps' });
const artifact = await build({ inputs: [a], outputs: [steps] });
console.log(JSON.stringify(artifact.manifest.outputs));
const differ = await artifact.load();
assert.deepEqual([...(await differ.run({ a: tensorOf('float32', [4], [1, 4, 9, 16]) })).steps.data], [3, 5, 7]);
await showRefusal(() => differ.run({ a: tensorOf('float32', [0], []) }));
await differ.dispose();

step(5, 'Many runs at one size');
const { inputs, outputs, run } = centre.prepare({ n: 2 });
for (const last of [2, 4]) {
  inputs.rows.data[3] = last;
  run();
  console.log(outputs.flat.data.join(' '));
  assert.equal(outputs.flat.data[3], last / 2);
}
await centre.dispose();
