// Tutorial 8: tuning. 08-tuning.md walks through it.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { type BuildOptions, build, readGraph, type TensorValue, tensorOf } from '../index.ts';

const [M, K, N] = [50, 300, 70];
const folder = mkdtempSync(join(tmpdir(), 'topi-tuning-'));
const [model, records] = [join(folder, 'graph.json'), join(folder, 'tuning.jsonl')];

// 1. A product of awkward sizes, for which a rule's formula may not give the best tile.
const inputs = [
  { name: 'a', shape: [M, K] },
  { name: 'b', shape: [K, N] },
];
writeFileSync(
  model,
  JSON.stringify({ inputs, nodes: [{ name: 'c', op: 'matmul', inputs: ['a', 'b'] }], outputs: ['c'] }),
);

// 2. Search twice. The second search reads the first one's records, and goes on from there.
const tuner = fileURLToPath(new URL('../../bin/topi-tune.js', import.meta.url));
for (const seconds of ['2', '2']) {
  console.log(
    execFileSync(process.execPath, [tuner, 'graph.json', '--seconds', seconds], { cwd: folder, encoding: 'utf8' }),
  );
}

// 3. Every candidate has a line, and none was tried twice.
const lines = readFileSync(records, 'utf8').trim().split('\n');
console.log(`${lines.length} records, the first being\n${lines[0]}\n`);
assert(lines.length > 1);
assert.equal(new Set(lines.map((line) => JSON.stringify(JSON.parse(line).knobs))).size, lines.length);

// 4. Build with the records. The speed may change; the answer does not.
async function measure(title: string, options: BuildOptions<'wasm'>): Promise<void> {
  const loaded = await (await build(await readGraph(model), options)).load();
  const filled = (shape: number[], value: number): TensorValue =>
    tensorOf('float32', shape, Array(shape[0] * shape[1]).fill(value));
  const values = { a: filled([M, K], 0.5), b: filled([K, N], 3) };
  assert.deepEqual((await loaded.run(values)).c, filled([M, N], 1.5 * K));
  let best = Infinity;
  for (let run = 0; run < 1000; run++)
    best = Math.min(
      best,
      (await loaded.profile(values)).reduce((a, b) => a + b),
    );
  console.log(`${title}: ${(1000 * best).toFixed(0)} µs`);
  await loaded.dispose();
}
await measure('untuned', {});
await measure('tuned', { tuning: records });
rmSync(folder, { recursive: true });
