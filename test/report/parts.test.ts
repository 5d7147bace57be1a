import { build, te, topi } from '../../index.ts';

const x = te.placeholder([te.size('n')], { name: 'x' });
const named = (name, from, formula = (value) => value.add(1)) =>
  te.compute(from.shape, (i) => formula(from.at(i)), { name });

/** The edges of a picture by their labels, with `=>` for a red one. */
async function edgesOf(graph, options) {
  const dot = await (await build(graph, { target: 'cuda', ...options })).draw('dot');
  const labels = new Map([...dot.matchAll(/^ +(\w+) \[.*?label="([^"\\]+)/gm)].map(([, id, name]) => [id, name]));
  return [...dot.matchAll(/(\w+) -> (\w+)( \[color)?/g)]
    .map(([, from, to, isRed]) => `${labels.get(from)} ${isRed ? '=>' : '->'} ${labels.get(to)}`)
    .sort();
}
const into = (edges, name) => edges.filter((edge) => edge.endsWith(`> ${name}`));
const choice = (name, first, second) => te.branch(topi.greater(topi.sum(x), 0), first, second, { name });

test('each output of a kernel comes from its own node', async () => {
  const a = named('a', x);
  const edges = await edgesOf({ inputs: [x], outputs: { A: a, B: named('b', a) } });
  expect(edges).toEqual(['a -> A', 'a -> b', 'b -> B', 'x -> a']);
});

test('the result of a branch comes from each arm, and its condition leads to each', async () => {
  const y = choice(
    'if',
    () => named('a', x),
    () =>
      choice(
        'inner',
        () => named('b', x),
        () => named('c', x),
      ),
  );
  const edges = await edgesOf({ inputs: [x], outputs: { Y: y } });
  expect(into(edges, 'Y')).toEqual(['a -> Y', 'b -> Y', 'c -> Y']);
  expect(into(edges, 'a')).toEqual(['if => a', 'x -> a']);
  expect(into(await edgesOf({ inputs: [x], outputs: { Z: named('z', y) } }), 'z')).toEqual([
    'a => z',
    'b => z',
    'c => z',
  ]);
});

test('the result of a loop comes from its start or from a turn', async () => {
  const [last] = te.loop([x], ([value]) => [named('step', value)], { turns: 3 });
  const edges = await edgesOf({ inputs: [x], outputs: { Y: last } });
  const [, start] = edges.find((edge) => edge.startsWith('x -> ')).split(' -> ');
  expect(into(edges, 'Y')).toEqual(['step -> Y', `${start} -> Y`]);
  expect(edges).toContain(`${start} => step`);
});

test('state that grows comes from the piece that is appended', async () => {
  const past = te.placeholder([te.size('length')], { name: 'past' });
  const all = topi.concatenate([past, named('piece', x)]);
  const edges = await edgesOf(
    { inputs: [x, past], outputs: { S: topi.sum(all), ALL: all } },
    { state: { past: 'ALL' } },
  );
  expect(into(edges, 'ALL')).toEqual(['concatenate -> ALL']);
  expect(edges).toContain('piece -> concatenate');
});

test('stages of one name in different parts have an edge only where a value passes', async () => {
  const arm = (from) => () => named('same', from);
  const first = choice('first', arm(x), arm(x));
  const middle = named('middle', first);
  const second = te.branch(topi.greater(topi.sum(middle), 0), arm(middle), arm(middle), { name: 'second' });
  const edges = await edgesOf({ inputs: [x], outputs: { Z: named('z', second) } });
  expect(into(edges, 'z')).toHaveLength(2);
  expect(into(edges, 'middle')).toHaveLength(2);
});

test('an edge across a branch is explained by the branch, and not by the table', async () => {
  const y = choice(
    'if',
    () => named('a', x),
    () => x,
  );
  const text = (await build({ inputs: [x], outputs: { y } }, { target: 'cuda' })).explain();
  expect(text).toMatch(/-> a float32\[n\] \(#2\):\s+the branch "if" begins or ends between them/);
});
