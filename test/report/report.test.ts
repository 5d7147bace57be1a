import stringWidth from 'string-width';
import { build, te, topi } from '../../index.ts';
import { withPrefix } from '../../report/figures.ts';
import { ratesText } from '../../report/page/measures.ts';
import { PASS_MEANINGS } from '../../report/pass-meanings.ts';
import { profileTable } from '../../report/profile.ts';
import { BACKENDS } from '../../target/backends.ts';
import { HOSTILE, layers } from '../support/drawn-models.ts';
import { encoder } from '../support/encoder.ts';

const built = async (names) => build(await layers(names), { target: 'cuda' });

test.each([60, 80, 120])('--explain fits %i columns, and loses nothing', async (width) => {
  const long = `/encoder/${'layer.0/'.repeat(20)}MatMul`;
  const artifact = await built([long, '層'.repeat(50), 'third', 'fourth', 'a\u001b[31m']);
  const text = artifact.explain(width);
  expect(Math.max(...text.split('\n').map((line) => stringWidth(line)))).toBeLessThanOrEqual(width);
  const reasons = artifact.groups.flatMap(({ boundaries }) => boundaries.map(({ reason }) => reason));
  expect(reasons.length).toBeGreaterThan(0);
  for (const reason of reasons) expect(text.replace(/\s/g, '')).toContain(reason.replace(/\s/g, ''));
  expect(text).toContain('a\\x1b[31m');
  expect(text).toContain(`5 nodes in ${artifact.groups.length} kernels`);
});

test('a drawing has a box for each group, and an edge for each read', async () => {
  const artifact = await built(['a', 'b', 'c', 'd']);
  const dot = await artifact.draw('dot');
  const labels = new Map([...dot.matchAll(/^ +(\w+) \[.*?label="(\w+)/gm)].map(([, id, name]) => [id, name]));
  const edges = [...dot.matchAll(/(\w+) -> (\w+)/g)].map(([, from, to]) => labels.get(from) + labels.get(to));
  expect(edges.sort()).toEqual(['ab', 'bc', 'cd', 'dd', 'wa', 'wc', 'xa']);
  expect(dot.match(/subgraph/g)).toHaveLength(artifact.groups.length);
});

test('names stay text in a picture', async () => {
  const svg = await (await built(HOSTILE)).draw('svg');
  for (const text of ['&quot; &#45;&gt; {x} \\N \\<', '&amp;lt; &amp;nope; &lt;b&gt;<', 'a\\x0ab\\x1b[31m<'])
    expect(svg).toContain(text);
  expect(svg).not.toContain('<img');
});

test('a profile gives shares and rates, the slowest first', () => {
  const manifest = {
    kernels: [
      { name: 'a', nodes: ['a'] },
      { name: 'b', nodes: ['b', 'c'] },
    ],
    costs: [
      { operations: null, bytes: null },
      { operations: 6e7, bytes: 3e6 },
    ],
  };
  const rows = profileTable(manifest, [1, 3], 80)
    .split('\n')
    .map((line) => line.trim().split(/ {2,}/));
  expect(rows.slice(1)).toEqual([
    ['2', 'b, c', '3.000', '75.0%', '20.0', '1.0'],
    ['1', 'a', '1.000', '25.0%', '-', '-'],
    ['all kernels', '4.000'],
  ]);
});

test('figures take the prefix of their rounded value', () => {
  expect([0, 999, 1234, 999_999].map((value) => withPrefix(value, 'B'))).toEqual(['0 B', '999 B', '1.23 kB', '1 MB']);
});

const pageData = async (artifact, options) =>
  JSON.parse(/id="data">(.*?)<\/script>/s.exec(await artifact.draw('html', options))[1]);

test('a kernel with a version for few rows shows when each version runs', async () => {
  const { kernels, listings } = await pageData(await build(await encoder(1)));
  const { nests } = listings[kernels.find(({ name }) => name === 'attention').listing];
  expect(nests.map(({ text }) => text.match(/^if .*\bseq\b/gm)?.length > 1)).toEqual([true, true]);
});

test("a page refuses times and sizes that are not its model's", async () => {
  const artifact = await built(['a', 'b', 'c']);
  await expect(artifact.draw('html', { times: [1] })).rejects.toThrow('"times" must be 2 numbers');
  await expect(artifact.draw('html', { sizes: { n: 1 } })).rejects.toThrow('no symbol "n"');
});

test('a picture runs from top to bottom, also where every kernel reads one input', async () => {
  const { picture } = await pageData(await built(Array.from({ length: 100 }, (_, i) => `n${i}`)));
  const tops = picture.kernels.map(({ y }) => y);
  expect(tops).toEqual(tops.toSorted((a, b) => a - b));
  expect(picture.edges.filter(({ title }) => title.startsWith('w →'))).toHaveLength(50);
});

test('the page can say what each pass does', () => {
  const passes = Object.values(BACKENDS).flatMap((backend) => backend.target({}).passes.map(({ name }) => name));
  expect(new Set(PASS_MEANINGS.keys())).toEqual(new Set(['lower', 'all passes', ...passes]));
});

test('a page gives rates only where it knows the work that was timed', async () => {
  const x = te.placeholder([te.size('n')], { name: 'x' });
  const ratesOf = async (y, sizes) => {
    const artifact = await build({ inputs: [x], outputs: { y } }, { target: 'cuda' });
    const data = await pageData(artifact, { times: artifact.groups.map(() => 1), sizes });
    return ratesText(data, data.kernels.length - 1);
  };
  expect(await ratesOf(topi.negative(x), { n: 1e6 })).toMatch(/^1\.0 GFLOP\/s, 8\.0\sGB\/s$/);
  expect(await ratesOf(topi.negative(x))).toBeUndefined();
  const [looped] = te.loop([x], ([value]) => [topi.negative(value)], { turns: 5 });
  expect(await ratesOf(looped, { n: 1e6 })).toBeUndefined();
});
