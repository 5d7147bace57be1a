// Tutorial 4: CUDA schedules by hand. It needs g++, and no GPU. 04-cuda-schedules.md walks through it.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { build, createSchedule, evaluate, lower, type TensorValue, te, tensorOf } from '../index.ts';
import { step } from './support.ts';

/** Small whole numbers, whose sums are exact in any order. */
function example(rows: number, columns: number): TensorValue {
  const elements = Array.from({ length: rows * columns }, (_, i) => ((i * i) % 7) - 3);
  return tensorOf('float32', [rows, columns], elements);
}

step(1, 'A reduction');
const n = te.size('n');
const A = te.placeholder([n, 72], { name: 'A' });
const B = te.placeholder([72, 40], { name: 'B' });
const k = te.reduceAxis(72, 'k');

const total = te.compute([n], (i) => te.sum(A.at(i, k), k), { name: 'total' });
const rows = createSchedule([total]);
const t = rows.stage(total);
const [block, row] = t.split(t.axes[0], { factor: 4 });
const [, lane] = t.split(k, { factor: 32 });
t.bind(block, 'blockIdx.x').bind(row, 'threadIdx.y').bind(lane, 'threadIdx.x');
console.log(String(lower(rows)));

const sums = { inputs: [A], outputs: [total], schedule: rows };
const summer = await (await build(sums, { target: 'cuda' })).load({ emulate: true });
assert.deepEqual(await summer.run({ A: example(10, 72) }), evaluate(sums, { A: example(10, 72) }));
await summer.dispose();

step(2, 'A product');
const C = te.compute([n, 40], (i, j) => te.sum(A.at(i, k).mul(B.at(k, j)), k), { name: 'C' });
const tiles = createSchedule([C]);
const c = tiles.stage(C);
const [iBlock, jBlock, iTile, jTile] = c.tile(c.axes[0], c.axes[1], 32, 32);
const [iThread, jThread, i, j] = c.tile(iTile, jTile, 4, 4);
const [kOuter, kInner] = c.split(k, { factor: 8 });
c.reorder(kOuter, kInner, i, j).unroll(i).vectorize(j);
c.bind(iBlock, 'blockIdx.y').bind(jBlock, 'blockIdx.x').bind(iThread, 'threadIdx.y').bind(jThread, 'threadIdx.x');

step(3, 'Shared memory');
for (const operand of [A, B]) {
  const cache = tiles.stage(tiles.cacheRead(operand, 'shared', [C]));
  const [vector, element] = cache.split(cache.axes[1], { factor: 4 });
  const [y, x] = cache.split(cache.fuse(cache.axes[0], vector), { factor: 8 });
  cache.computeAt(c, kOuter).bind(y, 'threadIdx.y').bind(x, 'threadIdx.x').vectorize(element).doubleBuffer();
}

const product = { inputs: [A, B], outputs: [C], schedule: tiles };
const artifact = await build(product, { target: 'cuda', name: 'product' });
const multiplier = await artifact.load({ emulate: true });
for (const size of [1, 45]) {
  const operands = { A: example(size, 72), B: example(72, 40) };
  assert.deepEqual(await multiplier.run(operands), evaluate(product, operands));
}
await multiplier.dispose();

step(4, 'From C++');
const folder = mkdtempSync(join(tmpdir(), 'topi-tutorial-'));
try {
  await artifact.write(folder);
  console.log(/^__global__[\s\S]*?^}$/m.exec(readFileSync(join(folder, 'model.cu'), 'utf8'))?.[0]);
  const root = fileURLToPath(new URL('../../', import.meta.url));
  const emulator = join(root, 'target/cuda/emulator');
  const sources = [join(root, 'tutorials/04-cuda-schedules.cpp'), 'model.cu', join(emulator, 'emulator.cpp')];
  execFileSync('g++', ['-std=c++17', `-I${emulator}`, '-I.', '-x', 'c++', ...sources, '-o', 'main'], { cwd: folder });
  const printed = execFileSync(join(folder, 'main'), { encoding: 'utf8' });
  console.log(`\n// The C++ program prints: ${printed}`);
  assert.equal(printed, '50 x 40, from 432 to 432\n');
} finally {
  rmSync(folder, { recursive: true });
}
