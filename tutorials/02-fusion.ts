// Tutorial 2: tags and fusion groups. 02-fusion.md walks through it.
import assert from 'node:assert/strict';
import { instance } from '@viz-js/viz';
import { type Artifact, build, evaluate, readGraph, stopFusion, tags, te, topi } from '../index.ts';
import { assertClose, noise, save, showRefusal, step } from './support.ts';

step(1, 'Tags');
const m = te.placeholder([64, 64], { name: 'm' });
const v = te.placeholder([64], { name: 'v' });
const k = te.reduceAxis(64, 'k');
const examples = [
  te.compute([64, 64], (i, j) => te.exp(m.at(i, j)), { name: 'own index' }),
  te.compute([64, 64], (i, j) => m.at(i, j).add(v.at(j)), { name: 'an axis left out' }),
  te.compute([64, 64], (i, j) => m.at(j, i), { name: 'axes swapped' }),
  te.compute([64], (i) => te.sum(m.at(i, k), k), { name: 'a sum' }),
];
for (const { name, tag } of examples) console.log(`${name}: ${tag}`);
assert.deepEqual(
  examples.map(({ tag }) => tag),
  [tags.ELEMWISE, tags.BROADCAST, tags.INJECTIVE, tags.COMM_REDUCE],
);
await showRefusal(() => te.compute([64, 64], (i, j) => m.at(j, i), { name: 'turned', tag: tags.ELEMWISE }));

step(2, 'A small CNN');
/** Builds a model without fusion and with it, checks both, and draws both. Every input but `x` is given weights. */
async function beforeAndAfter(name: string): Promise<Artifact> {
  const file = new URL(`../../tutorials/models/${name}.json`, import.meta.url);
  const { inputs } = await readGraph(file);
  const { x, ...constants } = Object.fromEntries(
    inputs.map((input) => [input.name, noise(input.shape.map(String).map(Number), 0.3)]),
  );
  const graph = await readGraph(file, { constants });
  const artifacts = { before: await build(graph, { fuse: false }), after: await build(graph) };
  for (const [when, artifact] of Object.entries(artifacts)) {
    const model = await artifact.load();
    assertClose((await model.run({ x })).y, evaluate(graph, { x }).y);
    await model.dispose();
    save(`${name}-${when}.svg`, await artifact.draw('svg'));
  }
  console.log(artifacts.after.explain());
  return artifacts.after;
}

assert.equal((await beforeAndAfter('cnn')).groups.length, 5);

step(3, 'A transformer block');
const block = await beforeAndAfter('transformer');
const attention = block.groups.find(({ members }) => members.some(({ name }) => name === 'shares'));
assert(attention?.members.filter(({ operator }) => operator === 'einsum').length === 2);
save('transformer.html', await block.draw('html'));

step(4, 'When fusion says no');
async function showBoundaries(y: te.Tensor): Promise<number> {
  const { groups } = await build({ inputs: [m, v], outputs: { y } });
  console.log(groups.map(({ members }) => `[${members.map(({ name }) => name).join(', ')}]`).join(' '));
  for (const { reason } of groups.flatMap(({ boundaries }) => boundaries)) console.log(`  ${reason}`);
  return groups.length;
}
assert.equal(await showBoundaries(topi.multiply(m, topi.negative(v))), 1);
assert.equal(await showBoundaries(topi.multiply(m, topi.tanh(v))), 2);
assert.equal(await showBoundaries(topi.multiply(m, stopFusion(topi.negative(v)))), 2);

step(5, 'Requiring one kernel');
const cnn = await readGraph(new URL('../../tutorials/models/cnn.json', import.meta.url));
await showRefusal(() => build({ ...cnn, together: [['conv1', 'pool']] }));

step(6, 'A layout of your own');
const example = await build(await readGraph(new URL('../../tutorials/graph.json', import.meta.url)));
const dot = await example.draw('dot');
save('fusion-groups.svg', (await instance()).renderString(dot, { format: 'svg', graphAttributes: { rankdir: 'LR' } }));
