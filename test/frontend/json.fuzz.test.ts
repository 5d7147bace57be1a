import fc from 'fast-check';
import { readGraph } from '../../index.ts';
import { LIBRARY } from '../../topi/registry.ts';
import { fuzz } from '../support/fuzz.ts';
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

test('every operator gives a result or a user error, whatever its operands and attributes', async () => {
  const numbers = fc.constantFrom(0, 1, 1, 2, 2, 3, -1, -2, 2 ** 31 - 1, 'n');
  const words = fc.constantFrom(
    true,
    false,
    0.5,
    'int8',
    'bool',
    'float16',
    'reflect',
    'linear',
    'cubic',
    'add',
    'ij,j',
    '...i',
  );
  const values = fc.array(fc.oneof(numbers, numbers, words, fc.array(numbers, { maxLength: 4 })), {
    minLength: 8,
    maxLength: 8,
  });
  const input = fc.record({
    shape: fc.array(fc.constantFrom(0, 1, 2, 2, 2, 4, 'n', 'n', 'm'), { maxLength: 4 }),
    dtype: fc.constantFrom('float32', 'float32', 'float32', 'float16', 'int64', 'uint8', 'bool'),
  });
  const graphs = fc.constantFrom(...LIBRARY.values()).chain(({ name, operands, attrs, spell }) => {
    const least = operands.filter((operand) => !operand.endsWith('?')).length;
    const used = fc.array(fc.constantFrom('a', 'a', 'a', 'b', 'c', 1), {
      minLength: least,
      maxLength: operands.length,
    });
    const choices = Object.entries(attrs.shape).map(([key, schema]) =>
      values.map((list) => [
        spell(key),
        [list[0], ...(schema.safeParse().success ? [undefined] : []), ...list].find(
          (value) => schema.safeParse(value).success,
        ),
      ]),
    );
    return fc.tuple(fc.tuple(input, input, input), used, fc.tuple(...choices)).map(([given, inputs, entries]) => ({
      inputs: given.map((each, i) => ({ name: 'abc'[i], ...each })),
      nodes: [{ name: 'y', op: name, inputs, attrs: Object.fromEntries(entries) }],
      outputs: ['y'],
    }));
  });
  await fuzz(
    fc.asyncProperty(graphs, (graph) => reads(Buffer.from(JSON.stringify(graph)))),
    1000,
  );
});
