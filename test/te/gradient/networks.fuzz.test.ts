import fc from 'fast-check';
import { build, te, topi } from '../../../index.ts';
import { Dice } from '../../support/dice.ts';
import { fuzz } from '../../support/fuzz.ts';
import { input, randomTensor } from '../../support/tensors.ts';
import { loadVariant } from '../../support/variants.ts';

// Whole networks, large enough for the rewrites that only float32 gets. The truth is the same network in float64, whose
// gradients graphs.fuzz.test.ts checks against finite differences.

const CHANNELS = 24;
const SHAPE = [8, CHANNELS, 22, 26];

const meanSquare = (x, options) => topi.mean(topi.multiply(x, x), options);

function convolve(x, weights, taps, attrs) {
  const channels = CHANNELS / (attrs.groups ?? 1);
  return topi.conv2d(x, weights([CHANNELS, channels, taps, taps]), { padding: taps >> 1, ...attrs });
}

/** Each takes an image, and a function that gives new weights. */
const LAYERS = {
  convolution: (x, weights) => convolve(x, weights, 3, {}),
  residual: (x, weights) => topi.add(x, convolve(x, weights, 3, {})),
  strided: (x, weights) => convolve(x, weights, 3, { strides: 2 }),
  pointwise: (x, weights) => convolve(x, weights, 1, {}),
  depthwise: (x, weights) => convolve(x, weights, 3, { groups: CHANNELS }),
  transposed: (x, weights) =>
    topi.conv2dTranspose(
      topi.avgPool2d(x, { poolSize: 2, strides: 2, ceilMode: true }),
      weights([CHANNELS, CHANNELS, 3, 3]),
      { strides: 2, padding: 1 },
    ),
};

const AFTERWARDS = {
  nothing: (x) => x,
  relu: (x) => topi.relu(x),
  gated: (x) => topi.multiply(x, topi.relu(x)),
  tanh: (x, weights) => topi.tanh(topi.biasAdd(x, weights([CHANNELS]))),
  pool: (x) => topi.maxPool2d(x, { poolSize: 2, strides: 2, ceilMode: true }),
  normal: (x) => topi.multiply(x, topi.rsqrt(topi.add(meanSquare(x, { axis: [0, 2, 3], keepdims: true }), 0.1))),
};

/** The loss and the gradients of `layers`, and values for the inputs, which are the same numbers in any type. */
function network({ layers, isPenalised }, dtype) {
  const [inputs, values] = [[], {}];
  const fresh = (shape, scale) => {
    const name = `t${inputs.length}`;
    const numbers = randomTensor(shape, 'float32', inputs.length + 1).data.map((value) => value * scale);
    values[name] = { dtype, shape, data: dtype === 'float32' ? numbers : Float64Array.from(numbers) };
    inputs.push(input(name, shape, dtype));
    return inputs.at(-1);
  };
  const weights = (shape) => fresh(shape, 2 / Math.sqrt(shape.slice(1).reduce((a, b) => a * b, 1)));
  const image = fresh(SHAPE, 1);
  const y = layers.reduce((x, [layer, after]) => AFTERWARDS[after](LAYERS[layer](x, weights), weights), image);
  const error = meanSquare(
    topi.subtract(
      y,
      fresh(
        y.shape.map(({ value }) => value),
        1,
      ),
    ),
  );
  const loss = isPenalised ? meanSquare(te.gradient(error, [image])[0]) : error;
  return { graph: { inputs, outputs: { loss, ...te.gradient(loss, inputs) } }, values };
}

async function resultsOf(design, dtype, relaxed) {
  const { graph, values } = network(design, dtype);
  const model = await loadVariant(await build(graph), { relaxed });
  return model.run(values).finally(() => model.dispose());
}

/** A few elements may fall on the other side of a kink, so tensors are compared by their norms. */
async function check(design, relaxed) {
  const [got, wanted] = [await resultsOf(design, 'float32', relaxed), await resultsOf(design, 'float64', false)];
  const norm = (numbers) => Math.sqrt(numbers.reduce((total, value) => total + value * value, 0));
  for (const [name, { data }] of Object.entries(wanted)) {
    const error = norm(data.map((value, i) => value - got[name].data[i])) / norm(data);
    if (!(error < 0.02)) throw new Error(`output ${name} of ${JSON.stringify(design)} is off by ${error}`);
  }
}

test.each([
  ['a loss straight after a large convolution', { layers: [['convolution', 'relu']] }],
  ['a penalty on the gradient through a transposed one', { layers: [['transposed', 'nothing']], isPenalised: true }],
])('%s', (_, design) => check(design, true));

test(
  'the gradients of random networks agree with those in float64',
  async () => {
    const property = fc.asyncProperty(fc.noBias(fc.noShrink(fc.nat())), (seed) => {
      const dice = new Dice(seed);
      const layer = () => [LAYERS, AFTERWARDS].map((kinds) => dice.pick(Object.keys(kinds)));
      const layers = Array.from({ length: dice.int(1, 3) }, layer);
      return check({ layers, isPenalised: dice.chance(0.2) }, dice.chance(0.5));
    });
    await fuzz(property, 4, 50);
  },
  2 ** 30,
);
