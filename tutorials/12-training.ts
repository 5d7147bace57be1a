// Tutorial 12: training a convolutional classifier. 12-training.md walks through it.
import assert from 'node:assert/strict';
import { build, type TensorValue, te, tensorOf, topi } from '../index.ts';
import { random, save, step } from './support.ts';

step(1, 'Pictures to learn from');
const [SIDE, BATCH] = [16, 32];
/** For a ring, a square, a plus and a cross: how far a point is from the outline. */
const SHAPES: ((x: number, y: number, radius: number) => number)[] = [
  (x, y, radius) => Math.abs(Math.hypot(x, y) - radius),
  (x, y, radius) => Math.abs(Math.max(x, y) - radius),
  (x, y, radius) => Math.max(Math.min(x, y), Math.max(x, y) - radius),
  (x, y, radius) => Math.max(Math.abs(x - y) / Math.SQRT2, Math.max(x, y) - radius),
];

function picture(label: number): number[] {
  const [left, top, radius] = [5.5 + 4 * random(), 5.5 + 4 * random(), 3 + 2 * random()];
  return Array.from({ length: SIDE * SIDE }, (_, i) => {
    const distance = SHAPES[label](Math.abs((i % SIDE) - left), Math.abs(Math.floor(i / SIDE) - top), radius);
    return Math.max(0, 1 - distance) + 0.5 * (random() - 0.5);
  });
}

function batchOf(count: number): Record<'images' | 'labels', TensorValue> {
  const labels = Array.from({ length: count }, () => Math.floor(SHAPES.length * random()));
  return {
    images: tensorOf('float32', [count, 1, SIDE, SIDE], labels.flatMap(picture)),
    labels: tensorOf('int32', [count], labels),
  };
}

const pictures = [...SHAPES.keys()].map(picture);
const lineOf = (pixels: number[], y: number): string =>
  pixels
    .slice(y * SIDE, (y + 1) * SIDE)
    .map((value) => (value > 0.5 ? '#' : '.'))
    .join('');
for (let y = 0; y < SIDE; y++) console.log(pictures.map((pixels) => lineOf(pixels, y)).join('  '));

step(2, 'The classifier');
const images = te.placeholder([te.size('n'), 1, SIDE, SIDE], { name: 'images' });
const labels = te.placeholder([te.size('n')], { name: 'labels', dtype: 'int32' });
const WEIGHTS = { first: [8, 1, 3, 3], second: [16, 8, 3, 3], last: [SHAPES.length, SIDE * SIDE] };
const weights = Object.entries(WEIGHTS).map(([name, shape]) => te.placeholder(shape, { name: `old.${name}` }));

const layer = (x: te.Tensor, filters: te.Tensor): te.Tensor =>
  topi.maxPool2d(topi.relu(topi.conv2d(x, filters, { padding: 1 })), { poolSize: 2, strides: 2 });
const features = topi.reshape(layer(layer(images, weights[0]), weights[1]), { shape: [-1, SIDE * SIDE] });
const scores = topi.dense(features, weights[2]);
const loss = topi.crossEntropy(scores, labels);

step(3, 'A step of Adam');
const count = te.placeholder([], { name: 'old.count' });
const [inputs, outputs]: [te.Tensor[], Record<string, te.Tensor>] = [[images, labels], { loss }];

/** Has `state` take the value `next` after each run. */
function keep(state: te.Tensor, next: te.Tensor): te.Tensor {
  inputs.push(state);
  outputs[state.name.replace('old', 'new')] = next;
  return next;
}

const steps = keep(count, topi.add(count, 1));
for (const [i, gradient] of te.gradient(loss, weights).entries()) {
  const average = (name: string, term: te.Tensor, decay: number): te.Tensor => {
    const old = te.placeholder(term.shape, { name: `${weights[i].name}.${name}` });
    const next = keep(
      old,
      te.map([old, term], (a, b) => a.mul(decay).add(b.mul(1 - decay))),
    );
    return topi.divide(next, topi.subtract(1, topi.power(decay, steps))); // it started from 0
  };
  const [mean, square] = [average('mean', gradient, 0.9), average('square', topi.multiply(gradient, gradient), 0.999)];
  keep(
    weights[i],
    te.map([weights[i], mean, square], (w, m, v) => w.sub(m.mul(0.005).div(te.sqrt(v).add(1e-8)))),
  );
}

const artifact = await build({ inputs, outputs }, { state: { 'old.*': 'new.*' } });
for (const { members } of artifact.groups.filter(({ rule }) => rule === 'contraction'))
  console.log([...new Set(members.map(({ name }) => name))].join(', '));

step(4, 'Training');
const trainer = await artifact.load({ relaxed: false }); // the same numbers on every machine
const initial = ([rows, ...others]: number[]): TensorValue => {
  const terms = others.reduce((a, b) => a * b);
  return tensorOf(
    'float32',
    [rows, ...others],
    Array.from({ length: rows * terms }, () => (2 * random() - 1) / Math.sqrt(terms)),
  );
};
await trainer.setState(
  Object.fromEntries(Object.entries(WEIGHTS).map(([name, shape]) => [`old.${name}`, initial(shape)])),
);

const losses: number[] = [];
while (losses.length < 200) losses.push(Number((await trainer.run(batchOf(BATCH))).loss.data[0]));

const points = losses.map((value, i) => `${40 + 2 * i},${Math.round(170 - 100 * value)}`).join(' ');
save(
  'loss.svg',
  `<svg xmlns="http://www.w3.org/2000/svg" width="460" height="200" font-family="sans-serif" font-size="12">
  <rect width="460" height="200" fill="white"/><path d="M40 10V170H440" fill="none" stroke="gray"/>
  <text x="26" y="174">0</text><text x="26" y="74">1</text><text x="6" y="20">loss</text><text x="390" y="188">step 200</text>
  <polyline points="${points}" fill="none" stroke="steelblue"/>
</svg>
`,
);

step(5, 'Using it');
const learned = await trainer.getState();
const classifier = await (
  await build({ inputs: [images, ...weights], outputs: { guess: topi.argmax(scores, { axis: 1 }) } })
).load();
const test = batchOf(1000);
const { guess } = await classifier.run({
  images: test.images,
  ...Object.fromEntries(weights.map(({ name }) => [name, learned[name]])),
});
const right = Array.from(guess.data, Number).filter((label, i) => label === test.labels.data[i]).length;
console.log(`${right} of 1000 new pictures are classified rightly`);
assert(right > 950);
