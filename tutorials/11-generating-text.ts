// Tutorial 11: text from a small model with 4-bit weights and a cache. 11-generating-text.md walks through it.
import assert from 'node:assert/strict';
import { pathToFileURL } from 'node:url';
import { type Model, tensorOf } from '../index.ts';
import { random, save, step, topiBuild } from './support.ts';

step(1, 'A model that imitates its prompt');
const [ALPHABET, CONTEXT, WIDTH] = [128, 6, 256];
const blocks = (CONTEXT * ALPHABET) / 32;
const nibble = (): number => (random() < 0.5 ? 1 : 15); // less the zero point, -7 or 7
const constants = [
  {
    name: 'codes',
    dtype: 'uint8',
    shape: [WIDTH, blocks, 16],
    data: Array.from({ length: WIDTH * blocks * 16 }, () => nibble() + 16 * nibble()),
  },
  { name: 'scales', shape: [WIDTH, blocks], data: new Array(WIDTH * blocks).fill(1 / 7) },
];

const features = (name: string, characters: string): object[] => [
  { name: `${name}.flat`, op: 'reshape', inputs: [characters], attrs: { shape: [1, 1, -1, CONTEXT * ALPHABET] } },
  { name, op: 'matmul_nbits', inputs: [`${name}.flat`, 'codes', 'scales'], attrs: { block_size: 32 } },
];
const slice = (name: string, begin: number[], end: (number | null)[]): object => ({
  name,
  op: 'strided_slice',
  inputs: ['hot'],
  attrs: { begin, end },
});
const nodes = [
  { name: 'hot', op: 'one_hot', inputs: ['windows'], attrs: { depth: ALPHABET, dtype: 'float32' } },
  slice('before', [0, 0], [null, CONTEXT]),
  slice('itself', [0, CONTEXT], [null, null]),
  slice('latest', [-1, 1], [null, null]),
  ...features('key', 'before'),
  ...features('query', 'latest'),
  { name: 'value', op: 'reshape', inputs: ['itself'], attrs: { shape: [1, 1, -1, ALPHABET] } },
  { name: 'present.keys', op: 'concatenate', inputs: ['past.keys', 'key'], attrs: { axis: 2 } },
  { name: 'present.values', op: 'concatenate', inputs: ['past.values', 'value'], attrs: { axis: 2 } },
  { name: 'next', op: 'attention', inputs: ['query', 'present.keys', 'present.values'], attrs: { scale: 12 / WIDTH } },
];
const inputs = [
  { name: 'windows', dtype: 'int32', shape: ['new', CONTEXT + 1] },
  { name: 'past.keys', shape: [1, 1, 'seen', WIDTH] },
  { name: 'past.values', shape: [1, 1, 'seen', ALPHABET] },
];
save('mimic.json', JSON.stringify({ inputs, constants, nodes, outputs: ['next', 'present.keys', 'present.values'] }));

step(2, 'Build it with state');
assert.equal(topiBuild('out/mimic.json --state past.*=present.* -o out/mimic'), 0);

step(3, 'The prompt, in one run');
const model: Model = await (await import(pathToFileURL('out/mimic/model.mjs').href)).load();
let text = ' '.repeat(CONTEXT);

/** Appends `piece` to the text, and gives the probability of each character that may follow. */
async function feed(piece: string): Promise<Float32Array> {
  const codes = Array.from(text.slice(-CONTEXT) + piece, (character) => character.charCodeAt(0));
  const windows = Array.from(piece, (_, i) => codes.slice(i, i + CONTEXT + 1)).flat();
  text += piece;
  const { next } = await model.run({ windows: tensorOf('int32', [piece.length, CONTEXT + 1], windows) });
  return next.data as Float32Array;
}

const prompt = `the compiler reads the graph and fuses the loops.
the kernel reads the weights and writes the sums.
the cache keeps the keys and grows with the text.
the model reads the cache and writes the text.
the compiler keeps the weights narrow.
`;
let next = await feed(prompt);

step(4, 'Then a character at a time');
function sample(probabilities: Float32Array): string {
  let left = random();
  const code = probabilities.findIndex((probability) => {
    left -= probability;
    return left <= 0;
  });
  return String.fromCharCode(code);
}

let written = '';
while (written.split('\n').length <= 5) {
  written += sample(next);
  next = await feed(written.slice(-1));
}
console.log(written);
const known = prompt.split(/\W+/);
assert(written.split(/\W+/).every((word) => known.includes(word)));

const { 'past.keys': keys } = await model.getState();
console.log(`past.keys: [${keys.shape}]`);
assert.equal(keys.shape[2], prompt.length + written.length);
await model.dispose();
