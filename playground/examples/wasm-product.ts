// Tutorial 3: a schedule by hand. Open "Loop nest",
// take the steps away from the last, and compare times.
import { createSchedule, te } from 'topi-ts';

const N = 64;
const A = te.placeholder([N, N], { name: 'A' });
const B = te.placeholder([N, N], { name: 'B' });
const k = te.reduceAxis(N, 'k');
const C = te.compute(
  [N, N],
  (i, j) => te.sum(A.at(i, k).mul(B.at(k, j)), k),
  { name: 'C' },
);
const schedule = createSchedule([C]);
const c = schedule.stage(C);
const [i, j] = c.axes;

// Vectors
const [panel, lane] = c.split(j, { factor: 8 });
c.reorder(k, lane).vectorize(lane);

// A tile of registers
const [tile, row] = c.split(i, { factor: 4 });
c.reorder(tile, panel, k, row, lane).unroll(row);

// Packing
const packed = schedule.stage(
  schedule.cacheRead(B, 'local', [C]),
);
packed.transformLayout((k, j) => [
  j.floorDiv(8),
  k,
  j.floorMod(8),
]);
packed.vectorize(
  packed.split(packed.axes[1], { factor: 8 })[1],
);

// Cache blocks
const [strip, panelInStrip] = c.split(panel, { factor: 4 });
c.reorder(strip, tile, panelInStrip).parallel(strip);
packed.computeAt(c, strip);

export default { inputs: [A, B], outputs: [C], schedule };
