import { defineIntrinsic, te } from '../../index.ts';

/** Two dot products of two terms each. */
function dotProducts(dtype) {
  const [p, q] = ['p', 'q'].map((name) => te.placeholder([2, 2], { name, dtype }));
  const r = te.reduceAxis(2);
  const at = ({ pointer, strides }) =>
    `(${pointer})[${strides.map((stride, i) => `${'uv'[i]} * ${stride}`).join(' + ')}]`;
  return defineIntrinsic({
    name: `dots.${dtype}`,
    inputs: [p, q],
    output: te.compute([2], (i) => te.sum(p.at(i, r).mul(q.at(i, r)), r)),
    cuda: (sums, a, b) => `for (int u = 0; u < 2; u++) for (int v = 0; v < 2; v++) ${at(sums)} += ${at(a)} * ${at(b)};`,
  });
}

export const INTRINSICS = { float32: dotProducts('float32'), float64: dotProducts('float64') };
