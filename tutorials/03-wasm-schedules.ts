// Tutorial 3: a matrix product for wasm, step by step. 03-wasm-schedules.md walks through it.
import { cpus } from 'node:os';
import { build, createSchedule, lower, type Schedule, te, topi } from '../index.ts';
import { assertClose, noise, step } from './support.ts';

const N = 512;
/** How long each version is timed. */
const SECONDS = Number(process.env.TUTORIAL_SECONDS ?? 2);

const values = { A: noise([N, N]), B: noise([N, N], 0.5) };
const [a, b, sums] = [values.A.data as Float32Array, values.B.data as Float32Array, new Float32Array(N * N)];
for (let i = 0; i < N; i++) {
  for (let k = 0; k < N; k++) for (let j = 0; j < N; j++) sums[i * N + j] += a[i * N + k] * b[k * N + j];
}

/** Builds a product, checks it against the loops above, and prints the speed of its fastest run. */
async function measure(product: te.Tensor, schedule?: Schedule): Promise<void> {
  const model = await (await build({ inputs: [A, B], outputs: { product }, schedule })).load();
  assertClose((await model.run(values)).product, { dtype: 'float32', shape: [N, N], data: sums });
  const end = performance.now() + 1000 * SECONDS;
  let best = Infinity;
  do best = Math.min(best, ...(await model.profile(values)));
  while (performance.now() < end);
  await model.dispose();
  if (schedule) console.log(`${lower(schedule)}\n`);
  console.log(`${best.toFixed(1)} ms, ${((2 * N ** 3) / best / 1e6).toFixed(1)} GFLOP/s`);
}

step(1, 'The plain loops');
const A = te.placeholder([N, N], { name: 'A' });
const B = te.placeholder([N, N], { name: 'B' });
const k = te.reduceAxis(N, 'k');
const C = te.compute([N, N], (i, j) => te.sum(A.at(i, k).mul(B.at(k, j)), k), { name: 'C' });
const s = createSchedule([C]);
await measure(C, s);

step(2, 'Vectors');
const c = s.stage(C);
const [i, j] = c.axes;
const [panel, lane] = c.split(j, { factor: 8 });
c.reorder(k, lane).vectorize(lane);
await measure(C, s);

step(3, 'A tile of registers');
const [tile, row] = c.split(i, { factor: 4 });
c.reorder(tile, panel, k, row, lane).unroll(row);
await measure(C, s);

step(4, 'Packing');
const packed = s.stage(s.cacheRead(B, 'local', [C]));
packed.transformLayout((k, j) => [j.floorDiv(8), k, j.floorMod(8)]);
packed.vectorize(packed.split(packed.axes[1], { factor: 8 })[1]);
await measure(C, s);

step(5, 'Cache blocks');
const [strip, panelInStrip] = c.split(panel, { factor: 8 });
c.reorder(strip, tile, panelInStrip).parallel(strip);
packed.computeAt(c, strip);
await measure(C, s);

step(6, 'Without a schedule');
await measure(C);
await measure(topi.matmul(A, B));

step(7, 'The machine');
console.log(`${cpus()[0]?.model.trim()}, one thread, Node ${process.versions.node}`);
