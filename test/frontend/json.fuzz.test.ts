import fc from 'fast-check';
import { readGraph } from '../../index.ts';
import { fuzz } from '../support/fuzz.ts';
import { readJson } from '../support/json.ts';
import { mutated, resultOrUserError } from '../support/mutations.ts';

const reads = (bytes) => resultOrUserError(() => readGraph(bytes, { format: 'json' }));

const GRAPH = {
  inputs: [{ name: 'x', shape: ['n', 2, 4, 4], dtype: 'float32' }],
  constants: [{ name: 'w', shape: [1, 2, 1, 1], data: [1, 'nan'] }],
  nodes: [
    { name: 'c', op: 'conv2d', inputs: ['x', 'w'], attrs: { padding: [1, 0, 1, 0] }, fuse: false },
    { name: 'r', op: 'reshape', inputs: ['c'], attrs: { shape: ['n', -1] } },
    { name: 's', op: 'split', inputs: ['r'], attrs: { sections: 2, axis: 1 }, outputs: ['p', 'q'] },
    { name: 'y', op: 'power', inputs: ['p', 2] },
  ],
  together: [['r', 's']],
  outputs: ['y', 'q'],
};

test('the graph that is damaged is read as it is', async () => {
  expect([...(await readJson(GRAPH)).outputs.keys()]).toEqual(GRAPH.outputs);
});

test('a graph with damaged bytes gives a result or a user error', async () => {
  const pieces = ['"', ',', '[', ']', '{', '}', '0', '-', '1e999', '99999999999999999999', '.5', '//', '\\'];
  await fuzz(fc.asyncProperty(mutated(Buffer.from(JSON.stringify(GRAPH)), pieces), reads), 500);
});

const ODD = [
  null,
  true,
  0,
  1,
  2,
  3,
  -1,
  -7,
  0.5,
  2 ** 31 - 1,
  2 ** 31,
  1e300,
  '',
  'n',
  'x',
  'p',
  'int8',
  '__proto__',
  {},
];
const anything = fc.oneof(fc.constantFrom(...ODD), fc.array(fc.constantFrom(...ODD, []), { maxLength: 4 }));

const pathsIn = (value) =>
  value && typeof value === 'object'
    ? Object.keys(value).flatMap((key) => [[key], ...pathsIn(value[key]).map((rest) => [key, ...rest])])
    : [];

test('a graph with any value replaced or removed gives a result or a user error', async () => {
  const edit = (path, value) => {
    const graph = structuredClone(GRAPH);
    path.slice(0, -1).reduce((inner, key) => inner[key], graph)[path.at(-1)] = value;
    return reads(Buffer.from(JSON.stringify(graph)));
  };
  await fuzz(fc.asyncProperty(fc.constantFrom(...pathsIn(GRAPH)), fc.option(anything, { nil: undefined }), edit), 500);
});
