// Edit anything: the kernels follow as you type.
import { te, topi } from 'topi-ts';

const x = te.placeholder([8, 64], { name: 'x' });
const w = te.placeholder([10, 64], { name: 'w' });
const bias = te.placeholder([10], { name: 'bias' });

// An operator is its formula.
const k = te.reduceAxis(64, 'k');
const scores = te.compute(
  [8, 10],
  (i, j) => te.sum(x.at(i, k).mul(w.at(j, k)), k),
  { name: 'scores' },
);

// These two join the product's kernel.
const active = topi.relu(topi.add(scores, bias));

// A softmax cannot. Its red edge says why.
// Make it topi.tanh, and all is one kernel.
const y = topi.softmax(active);

export default { inputs: [x, w, bias], outputs: { y } };
