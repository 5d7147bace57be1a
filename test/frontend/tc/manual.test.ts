import { readFileSync } from 'node:fs';
import peggy from 'peggy';
import { CONSTANTS, FUNCTIONS } from '../../../frontend/tc/functions.ts';
import { GRAMMAR } from '../../../frontend/tc/grammar.ts';
import { TYPE_NAMES } from '../../../frontend/tc/types.ts';
import { evaluate, readGraph, tc, te, topi } from '../../../index.ts';
import { graphOf, inputsFor, nestedOf, refusalOf, run } from '../../support/comprehensions.ts';
import { numbersOf, randomInputs } from '../../support/tensors.ts';

const PAGE = readFileSync(new URL('../../../docs/comprehensions.md', import.meta.url), 'utf8');
const blocks = (language) =>
  [...PAGE.matchAll(new RegExp(`^\`\`\`${language}\n(.*?)^\`\`\``, 'gms'))].map(([, text]) => text);

test('the page shows the grammar that the parser is generated from', () => {
  expect(blocks('peggy')).toEqual([GRAMMAR.trimStart()]);
});

test.each(blocks('tc').map((text) => [/def (\w+)/.exec(text)[1], text]))(
  'the example %s gives what it says',
  (_, text) => {
    const stated = (word) =>
      Object.fromEntries(
        [...text.matchAll(new RegExp(`^# ${word} (\\w+) = (.*)`, 'gm'))].map(([, name, value]) => [
          name,
          JSON.parse(value),
        ]),
      );
    expect(run(text, stated('given'), { constants: stated('const'), dims: stated('dim') })).toEqual(stated('gives'));
  },
);

test('the examples use every production', () => {
  const used = new Set();
  const tracer = { trace: ({ type, rule }) => type === 'rule.match' && used.add(rule) };
  const parser = peggy.generate(GRAMMAR, { trace: true });
  for (const text of blocks('tc')) parser.parse(text, { tracer });
  const rules = peggy.parser.parse(GRAMMAR, { reservedWords: [] }).rules.map(({ name }) => name);
  expect(used).toEqual(new Set(rules));
});

test('the example of the template runs', () => {
  const graph = new Function('tc', 'te', 'topi', `${blocks('js')[0]} return graph;`)(tc, te, topi);
  const [a, b, c, d] = numbersOf(evaluate(graph, randomInputs(graph.inputs, { n: 2 })).weights);
  expect([a + b, c + d]).toEqual([expect.closeTo(1), expect.closeTo(1)]);
});

test('the example of a node runs', async () => {
  const graph = await readGraph(Buffer.from(blocks('json')[0]), { format: 'json' });
  expect(nestedOf(evaluate(graph, inputsFor(graph, { x: [1, 2, 3] })).y)).toEqual([1, 3]);
});

test('the example of an error is real', () => {
  const { message } = refusalOf(() => graphOf('def total(float(N,M) X) -> (Y) {\n  Y(n) = X(n,col)\n}'));
  expect(PAGE).toContain(message.replace('f.tc', 'total.tc').replaceAll('\n', '\n    '));
});

test('the page lists the functions and constants that there are', () => {
  const listed = /\| Functions.*?\n\n/s.exec(PAGE)[0].match(/(?<=`)\w{2,}(?=`)/g);
  const isVariant = (name) => TYPE_NAMES.has(name) || (name.endsWith('f') && FUNCTIONS.has(name.slice(0, -1)));
  const known = [...FUNCTIONS.keys(), ...CONSTANTS.keys()].filter((name) => !isVariant(name));
  expect(listed.toSorted()).toEqual(known.toSorted());
});
