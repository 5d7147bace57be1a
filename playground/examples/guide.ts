// The model of docs/guide. It finds the row of an image
// that has the most contrast.
import { te, topi } from 'topi-ts';

const pixels = te.placeholder([120], { name: 'pixels' });
const image = te.compute(
  [6, 20],
  (y, x) => pixels.at(y.mul(20).add(x)),
  { name: 'image' },
);
const light = te.compute(
  [6, 20],
  (y, x) => image.at(y, x).mul(image.at(y, x)),
  { name: 'light' },
);
const slope = te.compute(
  [6, 18],
  (y, x) => te.abs(light.at(y, x.add(2)).sub(light.at(y, x))),
  { name: 'slope' },
);
const k = te.reduceAxis(18, 'k');
const total = te.compute(
  [6],
  (y) => te.sum(slope.at(y, k), k),
  { name: 'total' },
);
const busiest = topi.argmax(total);

// To try a chapter's schedule, add it here as `schedule`.
export default { inputs: [pixels], outputs: { busiest } };
