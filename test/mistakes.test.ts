import { build, createSchedule, registerOperator, te, tensorOf, topi } from '../index.ts';
import { printedWarningsOf, warningsOf } from './support/warnings.ts';

const A = te.placeholder([2, 3], { name: 'A' });
const mask = te.placeholder([2, 3], { name: 'mask', dtype: 'bool' });
const k = te.reduceAxis(3);
const warningsFor = (body) => warningsOf(() => te.compute([2, 3], body));

describe("JavaScript's logic on expressions", () => {
  test.each([
    [(i, j) => (A.at(i, j).gt(3) ? A.at(i, j) : 0), /condition 3.0 < A\[i, j\] is never used/],
    [(i, j) => (mask.at(i, j) ? 1 : 0), /condition mask\[i, j\] is never used/],
    [(i, j) => te.select(j.gt(0) && j.lt(2), A.at(i, j), 0), /condition 0 < j is never used/],
    [(i, j) => te.select(i === j, A.at(i, j), 0), /JavaScript's false/],
    [(i, j) => te.ifThenElse(!j.gt(0), A.at(i, j), 0), /JavaScript's false/],
    [(i) => te.sum(A.at(i, k), k, { where: i === k }), /JavaScript's false/],
  ])('draws a warning in case %#', (body, message) => expect(warningsFor(body)[0]).toMatch(message));

  test('draws one in maps and scans', () => {
    expect(warningsOf(() => te.map([A], (a) => (a.gt(0) ? a : 0)))).toHaveLength(1);
    expect(warningsOf(() => te.mapReduce([A], (a) => (a.gt(0) ? a : 0), te.sum))).toHaveLength(1);
    expect(warningsOf(() => te.scan([3], (_, t) => (t.gt(0) ? 1 : 0)))).toHaveLength(1);
  });

  const ranged = te.reduceAxis([1, 3]);
  test.each([
    (i, j) => i.lt(j),
    (i, j) => [i.lt(j), mask.at(i, j)],
    (i, j) => te.select(j.gt(0).and(i.lt(1).not()), A.at(i, j), 0),
    (i, j) => te.ifThenElse(j.gt(0), mask.at(i, j.sub(1)), i.lt(1)),
    (i, j) => te.ifThenElse(j.gt(0), te.sum(A.at(i, ranged), ranged, { where: ranged.lt(j) }), 0),
    (i) => te.max(A.at(i, ranged).gt(0), ranged),
    (i) => te.argmax(mask.at(i, k), k),
    (i, j) => topi.greater(A, 0).at(i, j).cast('int32').add(i.ceilDiv(j)),
  ])('is not suspected in case %#', (body) => expect(warningsFor(body)).toEqual([]));
});

test.each([
  [() => te.sum(A.at(0, k), k, { initial: 10 }), /no option "initial"; the choices are "where", "init"/],
  [() => te.argmax(A.at(0, k), k, { where: k.lt(2) }), /te.argmax has no option "where"/],
  [() => te.placeholder([2], 'float64'), /takes its options as an object/],
  [() => te.placeholder([2], { type: 'int32' }), /did you mean "dtype"/],
  [() => te.constant(tensorOf('int8', [], [1]), { dtype: 'int32' }), /no option "dtype"/],
  [() => te.compute([2], () => 1, { type: 'int32' }), /did you mean "dtype"/],
  [() => te.scan([2], () => 1, { axes: 0 }), /did you mean "axis"/],
  [() => te.mapReduce([A], (a) => a, te.sum, { keepDims: true }), /did you mean "keepdims"/],
  [() => te.reduceAxis(1, 3), /give a range as \[lo, hi\]/],
  [() => te.max(A.at(0, 0), 0), /a.max\(b\)/],
  [() => topi.reshape(A, [3, 2]), /^reshape takes .*attributes go in an object: \{ shape \}/],
  [() => topi.concatenate([A, A], 1), /^concatenate takes one list.*\{ axis \}/],
  [() => topi.matmul(A, A), /^matmul cannot multiply/],
  [() => topi.add(A, tensorOf('float32', [], [1])), /te.constant/],
  [() => registerOperator({ name: 'broken', define: (x) => x.exp() })(A), /your operator "broken" threw TypeError/],
])('mistake %# is named', (mistake, message) => expect(mistake).toThrow(message));

test('a schedule names a missing or a listed argument', () => {
  const B = topi.relu(A);
  const schedule = createSchedule(B);
  expect(() => schedule.cacheRead(A, 'local')).toThrow(/no reader was given/);
  expect(() => schedule.stage(B).reorder(schedule.stage(B).axes)).toThrow(/Spread the axes/);
});

test('build and load refuse what they would ignore', async () => {
  const graph = { inputs: [A], outputs: { y: topi.relu(A) } };
  await expect(build({ ...graph, shedule: createSchedule(graph.outputs.y) })).rejects.toThrow(/mean "schedule"/);
  await expect(build({ ...graph, target: 'cuda' })).rejects.toThrow(/second argument/);
  await expect(build(graph, { fuze: false })).rejects.toThrow(/build has no option "fuze"/);
  const artifact = await build({ ...graph, author: 'me' });
  await expect(artifact.load({ thread: 2 })).rejects.toThrow(/load has no option "thread"/);
});

test.each([
  [{ arch: 'sm_90' }, 'the option arch is for the target cuda, and has no effect on wasm'],
  [{ name: 'net' }, 'the option name is for the target cuda, and has no effect on wasm'],
  [{ target: 'cuda', wide: true }, 'the option wide is for the target wasm, and has no effect on cuda'],
])('building with %j draws a warning', async (options, message) => {
  const warnings = await printedWarningsOf(() => build({ inputs: [A], outputs: { y: topi.relu(A) } }, options));
  expect(warnings).toEqual([`topi-ts: ${message}`]);
});
