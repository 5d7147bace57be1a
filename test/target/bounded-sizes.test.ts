import { te, topi } from '../../index.ts';
import { expectRightOn, onBothTargets } from '../support/targets.ts';
import { input } from '../support/tensors.ts';

// A slice such as x[-2:] has a symbolic size that is known to be smaller than any tile.
const n = te.size('n');
const dims = [1, 2, 5].map((size) => ({ n: size }));
const SHAPES = { queries: [3, n, 8], keys: [3, 8, n], values: [3, n, 8], image: [1, 8, n, n] };

const lastTwo = (x) => {
  const axes = [...x.shape.keys()].filter((axis) => x.shape[axis] === n);
  return topi.stridedSlice(x, { axes, begin: axes.map(() => -2), end: axes.map(() => null) });
};

onBothTargets('the rules tile a size that is symbolic and small', (target) => {
  const inputs = Object.entries(SHAPES).map(([name, shape]) => input(name, shape));
  const [queries, keys, values, image] = inputs.map(lastTwo);
  const filters = input('filters', [8, 8, 3, 3]);
  const attend = (k, v) => topi.matmul(topi.softmax(topi.matmul(queries, k), { axis: -1 }), v);
  const outputs = {
    fewQueries: attend(inputs[1], inputs[2]),
    fewOfAll: attend(keys, values),
    product: topi.matmul(keys, values),
    rows: topi.layerNorm(values, { axis: -1 }),
    columns: topi.softmax(keys, { axis: 1 }),
    transposed: topi.transpose(values, { axes: [2, 0, 1] }),
    convolved: topi.conv2d(image, filters, { padding: 1 }),
    pooled: topi.maxPool2d(image, { poolSize: 3, strides: 1, padding: 1 }),
  };
  return expectRightOn(target, { inputs: [...inputs, filters], outputs }, { dims });
});
