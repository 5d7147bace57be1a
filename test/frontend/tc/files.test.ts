import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { encodeNpy } from '../../../frontend/npy.ts';
import { evaluate, readGraph, tensorOf } from '../../../index.ts';
import { inputsFor, nestedOf } from '../../support/comprehensions.ts';
import { temporaryFolder } from '../../support/folders.ts';

const folder = temporaryFolder();

function saved(name, contents) {
  writeFileSync(join(folder, name), contents);
  return join(folder, name);
}

async function runFile(path, given, options = {}) {
  const graph = await readGraph(path, options);
  return Object.values(evaluate(graph, inputsFor(graph, given))).map(nestedOf);
}

const SPREAD = `# Repeats each element.
def spread(float(N) X, int K) -> (Y) {
  Y(n, k) = X(n) * (k + 1) where k in 0:K # a new axis
}
`;
const SPREAD_RESULT = [
  [1, 2],
  [3, 6],
];

describe('a .tc file', () => {
  const FORMS = [
    ['as it is', (text) => text],
    ['with a byte-order mark', (text) => `\uFEFF${text}`],
    ['with CRLF', (text) => text.replaceAll('\n', '\r\n')],
    ['with CR', (text) => text.replaceAll('\n', '\r')],
    ['with tabs', (text) => text.replaceAll(' ', '\t')],
    ['with no-break spaces', (text) => text.replaceAll(' ', '\u00a0')],
  ];

  test.each([
    ...FORMS,
    [
      'with trailing commas',
      (text) =>
        text
          .replace(/(K|Y|k)\)/g, '$1,)')
          .replace('+ 1,)', '+ 1)')
          .replace('0:K', '0:K,'),
    ],
    ['with a word on each line', (text) => text.replace(/#.*/g, '').replaceAll(' ', '\n')],
  ])('%s gives the same result', async (_, change) => {
    expect(await runFile(saved('Spread.TC', change(SPREAD)), { X: [1, 3], K: 2 })).toEqual([SPREAD_RESULT]);
  });

  test.each(FORMS)('%s has its errors in the same place', async (_, change) => {
    await expect(readGraph(saved('bad.tc', change(SPREAD.replace('X(n)', 'Z(n)'))))).rejects.toThrow('bad.tc:3:13: ');
  });

  test('that is not UTF-8 is refused as such', async () => {
    await expect(readGraph(saved('wide.tc', Buffer.from(`\uFEFF${SPREAD}`, 'utf16le')))).rejects.toThrow('as UTF-8');
  });

  test('takes shapes and constants, and refuses those that name nothing', async () => {
    const path = saved('spread.tc', SPREAD);
    const { inputs, outputs } = await readGraph(path, { shapes: { X: [5] }, constants: { K: 3 } });
    expect([inputs.length, String(outputs.get('Y').shape)]).toEqual([1, '5,3']);
    await expect(readGraph(path, { dims: { Q: 1 } })).rejects.toThrow('no symbol "Q"');
  });
});

describe('a tc node', () => {
  const x = { name: 'x', shape: ['n'] };
  const graphWith = (node, rest = {}) =>
    saved(
      'graph.json',
      JSON.stringify({ inputs: [x], nodes: [{ name: 'y', op: 'tc', ...node }], outputs: ['y'], ...rest }),
    );

  test('takes a number, a constant or a run-time scalar as a size', async () => {
    const file = 'spread.tc';
    saved(file, SPREAD);
    const count = { name: 'count', shape: [], dtype: 'int32' };
    const named = { inputs: ['x', 'count'], attrs: { file } };
    for (const [node, rest] of [
      [{ inputs: ['x', 2], attrs: { source: SPREAD } }, {}],
      [named, { constants: [{ ...count, data: [2] }] }],
      [named, { inputs: [x, count] }],
    ]) {
      expect(await runFile(graphWith(node, rest), { x: [1, 3], count: 2 })).toEqual([SPREAD_RESULT]);
    }
  });

  test('has an entry, several outputs, and the symbols of the graph', async () => {
    const source = [
      'def two(float(N) X) -> (float(K) A, float(n) B) { A(k) = k',
      '  B(i) = -i }',
      'def other() -> (Y) { Y = 1 }',
    ];
    const path = graphWith(
      { inputs: ['x'], attrs: { source, entry: 'two' }, outputs: ['a', 'b'] },
      { outputs: ['a', 'b'] },
    );
    expect(await runFile(path, { x: [5, 5] }, { dims: { K: 3 } })).toEqual([
      [0, 1, 2],
      [0, -1],
    ]);
    expect((await readGraph(path, { dims: { K: 3 } })).outputs.get('b').op.labels.origin.node).toBe('y');
  });

  test("gives NumPy's float64 the type that the signature asks for", async () => {
    saved('w.npy', encodeNpy(tensorOf('float64', [1], [0.1])));
    const source = 'def f(float(1) A, double(1) B) -> (Y) { Y = A(0) - B(0) }';
    const path = graphWith({ inputs: ['w', 'w'], attrs: { source } }, { constants: [{ name: 'w', file: 'w.npy' }] });
    expect(await runFile(path, { x: [] })).toEqual([Math.fround(0.1) - 0.1]);
  });

  test.each([
    [{ inputs: ['x'] }, /node "y" \(tc\) needs one of the attributes "source" and "file"/],
    [{ attrs: { sorce: '' } }, /did you mean "source"/],
    [{ attrs: { source: ['def f() -> (Y) {', 'Y = }'] } }, /graph.json:1: node "y" \(tc\): source:2:5: expected/],
    [{ attrs: { file: 'absent.tc' } }, /absent.tc/],
    [{ inputs: ['x', 2.5], attrs: { source: SPREAD } }, /cannot use 2.5 as int32/],
    [{ inputs: ['x'], attrs: { source: SPREAD } }, /takes 2 arguments/],
  ])('%j is refused', async (node, message) => {
    await expect(readGraph(graphWith(node))).rejects.toThrow(message);
  });
});
