// Tutorial 4: blocks, threads and shared memory.
// Open "CUDA": the barriers are placed for you.
import { createSchedule, te } from 'topi-ts';

const n = te.size('n');
const A = te.placeholder([n, 72], { name: 'A' });
const B = te.placeholder([72, 40], { name: 'B' });
const k = te.reduceAxis(72, 'k');
const C = te.compute(
  [n, 40],
  (i, j) => te.sum(A.at(i, k).mul(B.at(k, j)), k),
  { name: 'C' },
);

// A block has 32 x 32 results, and a thread 4 x 4.
const schedule = createSchedule([C]);
const c = schedule.stage(C);
const [row, col] = c.axes;
const [iBlock, jBlock, iTile, jTile] = c.tile(row, col, 32, 32);
const [iThread, jThread, i, j] = c.tile(iTile, jTile, 4, 4);
const [kOuter, kInner] = c.split(k, { factor: 8 });
c.reorder(kOuter, kInner, i, j).unroll(i).vectorize(j);
c.bind(iBlock, 'blockIdx.y').bind(jBlock, 'blockIdx.x');
c.bind(iThread, 'threadIdx.y').bind(jThread, 'threadIdx.x');

// Its threads fetch each operand's tile together.
for (const operand of [A, B]) {
  const cache = schedule.stage(
    schedule.cacheRead(operand, 'shared', [C]),
  );
  const [vector, element] = cache.split(cache.axes[1], {
    factor: 4,
  });
  const [y, x] = cache.split(
    cache.fuse(cache.axes[0], vector),
    { factor: 8 },
  );
  cache
    .computeAt(c, kOuter)
    .bind(y, 'threadIdx.y')
    .bind(x, 'threadIdx.x');
  cache.vectorize(element).doubleBuffer();
}

export default { inputs: [A, B], outputs: [C], schedule };
