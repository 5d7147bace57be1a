// Tutorial 9: two blurs and a subtraction. At 1080 x 1920
// they become one kernel, which works a strip at a time.
import { te, topi } from 'topi-ts';

const [height, width] = [90, 160];
const photo = te.placeholder([height, width], {
  name: 'photo',
  dtype: 'uint8',
});
const clamp = (index: te.Expr, extent: number) =>
  index.max(0).min(extent - 1);
const tap = te.reduceAxis([-2, 3], 'tap');

const light = topi.cast(photo, { dtype: 'float32' });
const across = te.compute(
  photo.shape,
  (y, x) => te.sum(light.at(y, clamp(x.add(tap), width)), tap),
  { name: 'across' },
);
const down = te.compute(
  photo.shape,
  (y, x) =>
    te.sum(across.at(clamp(y.add(tap), height), x), tap),
  { name: 'down' },
);
const sharp = te.map(
  [light, down],
  (pixel, sum) =>
    pixel.mul(2).sub(sum.div(25)).max(0).min(255).cast('uint8'),
  { name: 'sharp' },
);

export default { inputs: [photo], outputs: [sharp] };
