// Tutorial 7: an operator of your own among the library's.
import { registerOperator, te, tensorOf, topi } from 'topi-ts';

const magnitude = registerOperator({
  name: 'example.Magnitude',
  attrs: { gain: 1 },
  define: (x, { gain }) => {
    const [batch, channels, height, width] = x.shape;
    const c = te.reduceAxis(channels, 'c');
    return te.compute([batch, height, width], (n, i, j) => {
      const slope = x.at(n, c, i, j);
      return te.sqrt(te.sum(slope.mul(slope), c)).mul(gain);
    });
  },
});

const image = te.placeholder(
  [1, 1, te.size('height'), te.size('width')],
  { name: 'image' },
);
const across = [-1, 0, 1, -2, 0, 2, -1, 0, 1];
const down = [-1, -2, -1, 0, 0, 0, 1, 2, 1];
const sobel = te.constant(
  tensorOf('float32', [2, 1, 3, 3], [...across, ...down]),
);
const slopes = topi.conv2d(image, sobel, { padding: 1 });
const edges = topi.tanh(magnitude(slopes, { gain: 0.5 }));

export default { inputs: [image], outputs: { edges } };
