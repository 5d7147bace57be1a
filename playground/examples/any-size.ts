// Tutorial 5: one build for every size.
// Set n above the graph. Costs are formulas of it.
import { te, topi } from 'topi-ts';

const n = te.size('n');
const rows = te.placeholder([n, 2], { name: 'rows' });
const centred = topi.subtract(
  rows,
  topi.mean(rows, { axis: 0 }),
);
const flat = topi.reshape(centred, { shape: [-1] });
console.log(
  `centred is [${centred.shape}], and flat is [${flat.shape}]`,
);

// This one needs n to be 1 or more, which a run checks.
const steps = te.compute(
  [n.sub(1)],
  (i) => rows.at(i.add(1), 0).sub(rows.at(i, 0)),
  { name: 'steps' },
);

export default { inputs: [rows], outputs: { flat, steps } };
