// Tutorial 1: define an operator, and run it. 01-first-operator.md walks through it.
import assert from 'node:assert/strict';
import { readdirSync } from 'node:fs';
import { pathToFileURL } from 'node:url';
import { build, createSchedule, evaluate, lower, te, tensorOf, topi } from '../index.ts';
import { showRefusal, step } from './support.ts';

step(1, 'Say what each element is');
const points = te.placeholder([4, 2], { name: 'points' });
const centres = te.placeholder([3, 2], { name: 'centres' });
const d = te.reduceAxis(2, 'd');
const distances = te.compute(
  [4, 3],
  (p, c) => {
    const gap = points.at(p, d).sub(centres.at(c, d));
    return te.sqrt(te.sum(gap.mul(gap), d));
  },
  { name: 'distances' },
);
console.log(String(lower(createSchedule([distances]))));

step(2, 'Build it, and run it');
const graph = { inputs: [points, centres], outputs: { distances, nearest: topi.argmin(distances, { axis: 1 }) } };
const artifact = await build(graph);
const model = await artifact.load();
const inputs = {
  points: tensorOf('float32', [4, 2], [0, 0, 3, 4, 6, 8, 9, 12]),
  centres: tensorOf('float32', [3, 2], [0, 0, 12, 16, 3, 4]),
};
const outputs = await model.run(inputs);
await model.dispose();
for (const [name, { dtype, shape, data }] of Object.entries(outputs)) {
  console.log(`${name}: ${dtype}[${shape}] = ${data.join(' ')}`);
}
assert.deepEqual([...outputs.nearest.data], [0n, 2n, 2n, 1n]);

step(3, 'Check it');
assert.deepEqual(outputs, evaluate(graph, inputs));
console.log(artifact.explain());

step(4, 'Take it with you');
await artifact.write('out/nearest');
console.log(readdirSync('out/nearest').join('\n'));
const { load } = await import(pathToFileURL('out/nearest/model.mjs').href);
const standalone = await load();
assert.deepEqual(await standalone.run(inputs), outputs);
await standalone.dispose();

step(5, 'Make mistakes');
await showRefusal(() => te.compute([4], (p) => points.at(p.add(1), 0), { name: 'next' }));
// @ts-expect-error TypeScript refuses this too.
await showRefusal(() => te.compute([3], (p) => points.at(p + 1, 0), { name: 'next' }));
