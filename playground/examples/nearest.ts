// Tutorial 1: say what each element is.
import { te, tensorOf, topi } from 'topi-ts';

const points = te.placeholder([4, 2], { name: 'points' });
const centres = te.placeholder([3, 2], { name: 'centres' });
const d = te.reduceAxis(2, 'd');
const distances = te.compute(
  [4, 3],
  (p, c) => {
    const gap = points.at(p, d).sub(centres.at(c, d));
    return te.sqrt(te.sum(gap.mul(gap), d));
  },
  { name: 'distances' },
);
const nearest = topi.argmin(distances, { axis: 1 });

export default {
  inputs: [points, centres],
  outputs: { distances, nearest },
};

// An input that is left out here gets random values.
export const values = {
  points: tensorOf(
    'float32',
    [4, 2],
    [0, 0, 3, 4, 6, 8, 9, 12],
  ),
  centres: tensorOf('float32', [3, 2], [0, 0, 12, 16, 3, 4]),
};
