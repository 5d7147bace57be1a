import { rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { build } from '../../index.ts';
import { tensorOf } from '../../ir/tensor-of.ts';
import { env, InferenceSession } from '../../onnxruntime/node.ts';
import { MAX_VERSIONS } from '../../onnxruntime/versions.ts';
import { temporaryFolder } from '../support/folders.ts';
import { importModel, node, onnxModel } from '../support/onnx.ts';
import { compilations, expectSessionAgrees, feedsOf, seen, sessionOf } from '../support/sessions.ts';
import { int64, nested, randomTensor } from '../support/tensors.ts';

const OPEN = { dtype: 'float32' };
const integers = (shape) => ({ dtype: 'int64', shape });
const xOf = (...shapes) => shapes.map((shape) => ({ x: randomTensor(shape) }));
const arm = (type, inputs) => ({ nodes: [node(type, inputs, type)], outputs: { [type]: OPEN } });
const squeezeIf = (condition) =>
  node('If', [condition], 'y', { then_branch: arm('Squeeze', ['x', 'zero']), else_branch: arm('Neg', ['x']) });
const SUM = { inputs: { x: ['a', 'b'], axes: integers([1]) }, nodes: [node('ReduceSum', ['x', 'axes'], 'y')] };
const sumOf = (axis) => ({
  x: nested([
    [1, 2],
    [3, 4],
  ]),
  axes: int64([axis]),
});

// A title, the versions that the runs need, the model and the runs.
test.each([
  [
    'sizes that change, and a count that is an input',
    1,
    { inputs: { x: ['n'], k: integers([1]) }, nodes: [node('TopK', ['x', 'k'], ['y', 'i'])], outputs: ['y', 'i'] },
    [3, 4, 50, 7].map((n) => ({ x: randomTensor([n]), k: int64([n - 2]) })),
  ],
  ['open ranks', 3, { inputs: { x: OPEN }, nodes: [node('Neg', ['x'], 'y')] }, xOf([3], [2, 3], [5], [], [4, 1])],
  ['a scalar that is given as a list', 2, { inputs: { x: [] }, nodes: [node('Neg', ['x'], 'y')] }, xOf([], [1], [])],
  ['an axis that is an input', 2, SUM, [sumOf(0), sumOf(1), { ...sumOf(0), x: randomTensor([5, 3]) }]],
  [
    'lists of open length',
    2,
    {
      inputs: { x: OPEN, from: integers(), to: integers(), axes: integers() },
      nodes: [node('Slice', ['x', 'from', 'to', 'axes'], 'y')],
    },
    [
      [[1], [3], [1]],
      [[0], [2], [1]],
      [
        [1, 0],
        [3, 2],
        [0, 1],
      ],
    ].map(([from, to, axes], i) => ({
      x: randomTensor([4 + i, 5]),
      from: int64(from),
      to: int64(to),
      axes: int64(axes),
    })),
  ],
  [
    'a Squeeze with no axes',
    3,
    { inputs: { x: ['a', 1, 'b'] }, nodes: [node('Squeeze', ['x'], 'y')] },
    xOf([1, 1, 4], [1, 1, 5], [2, 1, 6], [3, 1, 7], [1, 1, 1]),
  ],
  [
    'an If whose ranks follow a size',
    2,
    {
      inputs: { x: ['a', 'b'] },
      initializers: { zero: int64([0]), one: int64([1]) },
      nodes: [node('Shape', ['x'], 'a', { end: 1 }), node('Equal', ['a', 'one'], 'is'), squeezeIf('is')],
    },
    xOf([1, 4], [2, 5], [3, 6], [1, 7]),
  ],
  [
    'an If whose ranks follow a value',
    2,
    {
      inputs: { x: [1, 'b'], is: { dtype: 'bool', shape: [] } },
      initializers: { zero: int64([0]) },
      nodes: [squeezeIf('is')],
    },
    [1, 0, 1].map((is, i) => ({ x: randomTensor([1, 2 + i]), is: tensorOf('bool', [], [is]) })),
  ],
  [
    'a list whose length an If chooses',
    2,
    {
      inputs: { x: ['a'] },
      initializers: { one: int64([1]), ones: int64([1, 1]) },
      nodes: [
        node('Shape', ['x'], 'a'),
        node('Equal', ['a', 'one'], 'is'),
        node('If', ['is'], 'target', {
          then_branch: { nodes: [node('Identity', ['ones'], 'long')], outputs: { long: integers() } },
          else_branch: { nodes: [node('Identity', ['a'], 'short')], outputs: { short: integers() } },
        }),
        node('Reshape', ['x', 'target'], 'y'),
      ],
    },
    xOf([1], [2], [3]),
  ],
  [
    'indices of open depth',
    2,
    { inputs: { x: [2, 3], at: integers(['n', 'depth']) }, nodes: [node('GatherND', ['x', 'at'], 'y')] },
    [[[1]], [[1, 2]], [[0], [1]]].map((at) => ({ x: randomTensor([2, 3]), at: int64(at) })),
  ],
  [
    'the same in a branch',
    1,
    {
      inputs: { x: [2, 3], at: integers(['n', 'depth']), is: { dtype: 'bool', shape: [] } },
      nodes: [node('If', ['is'], 'y', { then_branch: arm('GatherND', ['x', 'at']), else_branch: arm('Neg', ['x']) })],
    },
    [1, 0].map((is) => ({ x: randomTensor([2, 3]), at: int64([[1]]), is: tensorOf('bool', [], [is]) })),
  ],
  [
    'one name for extents that differ',
    2,
    { inputs: { x: ['n'], w: ['n'] }, nodes: [node('Concat', ['x', 'w'], 'y', { axis: 0 })] },
    [
      [2, 2],
      [2, 3],
      [5, 1],
      [4, 4],
    ].map(([a, b]) => ({ x: randomTensor([a]), w: randomTensor([b]) })),
  ],
])('%s: %i versions', async (_, versions, spec, runs) => {
  await expectSessionAgrees(spec, runs);
  expect(compilations()).toBe(versions);
  seen.phases.length = 0;
  await expectSessionAgrees(spec, runs);
  expect(seen.phases).toEqual([]);
});

test('a model that needs nothing is compiled when it is created', async () => {
  await sessionOf({ inputs: { x: ['n'] }, nodes: [node('Neg', ['x'], 'y')] });
  expect(compilations()).toBe(1);
});

test('runs that overlap compile once, and have read their inputs when they return', async () => {
  const session = await sessionOf(SUM);
  const feeds = [0, 1, 0, 1].map((axis) => feedsOf(sumOf(axis)));
  const runs = feeds.map((each) => session.run(each));
  for (const { x } of feeds) x.data.fill(0);
  expect((await Promise.all(runs)).map(({ y }) => y.data.join())).toEqual(['4,6', '3,7', '4,6', '3,7']);
  expect(compilations()).toBe(2);
});

test('a run that cannot be compiled leaves the session usable', async () => {
  const session = await sessionOf(SUM);
  await expect(session.run(feedsOf(sumOf(5)))).rejects.toThrow(/node "y" \(ReduceSum\).*5/);
  expect([...(await session.run(feedsOf(sumOf(1)))).y.data]).toEqual([3, 7]);
});

test('the least recently used version is dropped', async () => {
  env.topi.cache = false;
  const session = await sessionOf({ inputs: { x: OPEN }, nodes: [node('Neg', ['x'], 'y')] });
  const run = (rank) => session.run(feedsOf({ x: randomTensor(Array(rank).fill(1)) }));
  for (let rank = 0; rank < MAX_VERSIONS; rank++) await run(rank);
  for (const rank of [0, MAX_VERSIONS, 0]) await run(rank);
  expect(compilations()).toBe(MAX_VERSIONS + 1);
  await run(1);
  expect(compilations()).toBe(MAX_VERSIONS + 2);
  expect(seen.warnings).toEqual([expect.stringContaining(`more than ${MAX_VERSIONS} versions`)]);
});

test('random numbers go on from run to run, whichever version serves it', async () => {
  const spec = { inputs: { x: OPEN }, nodes: [node('RandomUniformLike', ['x'], 'y')] };
  const model = await (await build(await importModel({ ...spec, inputs: { x: [4] } }))).load();
  const session = await sessionOf(spec);
  const draws = new Set();
  for (const shape of [[4], [4], [1, 4], [4]]) {
    const { y } = await session.run(feedsOf({ x: randomTensor(shape) }));
    expect([...y.data]).toEqual([...(await model.run({ x: randomTensor([4]) })).y.data]);
    draws.add(y.data.join());
  }
  expect([draws.size, compilations()]).toEqual([4, 2]);
});

test('data is never compiled in', async () => {
  const nodes = [node('ArgMax', ['scores'], 'axes'), ...SUM.nodes];
  const session = await sessionOf({ inputs: { x: [2, 2], scores: ['n'] }, nodes });
  await expect(session.run(feedsOf({ x: sumOf(0).x, scores: randomTensor([2000]) }))).rejects.toThrow(
    /node "y" \(ReduceSum\) has the operand "axes".*"scores".*at most 1024 elements/,
  );
});

test('a rank that the run itself finds is refused, naming the node', async () => {
  const nodes = [
    node('NonZero', ['x'], 'at'),
    node('Squeeze', ['at', 'zero'], 'target'),
    node('Expand', ['x', 'target'], 'y'),
  ];
  await expect(sessionOf({ inputs: { x: ['n'] }, initializers: { zero: int64([0]) }, nodes })).rejects.toThrow(
    /node "y" \(Expand\).*must have a length that is known at build time/,
  );
});

test('a later version is of the model as it was given', async () => {
  const [bytes, path] = [onnxModel(SUM), join(temporaryFolder(), 'm.onnx')];
  writeFileSync(path, bytes);
  const sessions = [await InferenceSession.create(bytes), await InferenceSession.create(path)];
  bytes.fill(0);
  rmSync(path);
  for (const [axis, session] of sessions.entries())
    expect((await session.run(feedsOf(sumOf(axis)))).y.data.join()).toBe(['4,6', '3,7'][axis]);
});

test('a file that was let go is read again, and refused if it has changed', async () => {
  const path = join(temporaryFolder(), 'm.onnx');
  const write = (type) => writeFileSync(path, onnxModel({ inputs: { x: [] }, nodes: [node(type, ['x'], 'y')] }));
  write('Neg');
  const session = await InferenceSession.create(path);
  expect([...(await session.run(feedsOf({ x: nested([3]) }))).y.data]).toEqual([-3]);
  write('Abs');
  await expect(session.run(feedsOf({ x: nested([[3]]) }))).rejects.toThrow('has changed since the session was created');
});
