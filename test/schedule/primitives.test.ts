import { createSchedule, lower, replaySchedule, tags, te, topi } from '../../index.ts';
import { stagesOf } from '../../te/definition.ts';
import { describeWith } from '../support/installed.ts';
import { expectRightOn, onBothTargets } from '../support/targets.ts';
import { input } from '../support/tensors.ts';
import { expectRightOnWasm } from '../support/wasm.ts';

// docs/schedules.md shows the nest that each primitive gives. These run them.

const n = te.size('n');
const dims = [0, 1, 7, 8, 129].map((extent) => ({ n: extent }));
const x = input('x', [n, 10]);
const k = te.reduceAxis(10, 'k');
const doubled = te.compute([n, 10], (i, j) => x.at(i, j).mul(2), { name: 'doubled' });
const above = (i, j) => te.ifThenElse(i.gt(0), doubled.at(i.sub(1), j), 0);
const stencil = te.compute([n, 9], (i, j) => above(i, j).add(doubled.at(i, j.add(1))), { name: 'stencil' });
const rows = te.compute([n], (i) => te.sum(x.at(i, k), k), { name: 'rows' });
const r = te.reduceAxis(n, 'r');
const columns = te.compute([10], (j) => te.sum(x.at(r, j), r), { name: 'columns' });

/** Schedules `y` with `arrange(stage, schedule)`, compares it with the evaluator, and gives the printed nests. */
async function expectScheduled(y, arrange, { target = 'wasm', ...options } = {}) {
  const outputs = [y].flat();
  const schedule = createSchedule(outputs);
  arrange(schedule.stage(outputs[0]), schedule);
  const inputs = [...new Set(stagesOf(outputs).flatMap((stage) => stage.inputs))].filter(
    ({ op }) => op.kind === 'placeholder',
  );
  await expectRightOn(target, { inputs, outputs: { ...outputs }, schedule }, options);
  return String(lower(schedule));
}

/** Computes `doubled` for four rows at a time. */
const inBands = (y, s) => s.stage(doubled).computeAt(y, y.split(y.axes[0], { factor: 4 })[0]);

test.each([
  ['split by a factor', doubled, (y) => y.split(y.axes[0], { factor: 4 }), 'i.outer * 4 + i.inner < n'],
  ['split into parts', doubled, (y) => y.split(y.axes[0], { parts: 3 }), 'for i.outer in 0..3'],
  ['fuse', doubled, (y) => y.split(y.fuse(...y.axes), { factor: 8 }), 'for i.j.inner in 0..8'],
  ['tile', doubled, (y) => y.tile(...y.axes, 4, 3), /j.outer in 0..4:\s+for i.inner/],
  ['reorder', rows, (y) => y.reorder(k, y.axes[0]), 'rows.acc[n]'],
  ['vectorize', stencil, (y) => y.vectorize(y.axes[0]), '0..n (vectorized)'],
  ['unroll', rows, (y) => y.unroll(k), '(unrolled)'],
  ['computeAt', stencil, inBands, 'local float32 doubled[5, 10]'],
  ['computeInline', stencil, (_, s) => s.stage(doubled).computeInline(), 'x[i, j + 1] * 2.0'],
  ['computeRoot', stencil, (y, s) => inBands(y, s).computeRoot(), /^for i in 0..n:/],
  [
    'computeWith',
    [doubled, rows],
    (y, s) => s.stage(rows).computeWith(y, y.axes[0]),
    /2.0\n {2}local float32 rows.acc/,
  ],
  ['cacheRead', rows, (y, s) => s.stage(s.cacheRead(x, 'local', [rows])).computeAt(y, y.axes[0]), 'x.local[1, 10]'],
  ['cacheWrite', rows, (y, s) => s.stage(s.cacheWrite(rows, 'local')).computeAt(y, y.axes[0]), 'rows.local[1]'],
  [
    'cacheExpression',
    rows,
    (y, s) => s.cacheExpression(rows, x.at(y.axes[0], k), [k, y.axes[0]], 'global'),
    'x.cached[k, i]',
  ],
  ['rfactor', columns, (y, s) => s.rfactor(columns, y.split(r, { factor: 4 })[1]), 'columns.partial[r.inner, j]'],
  ['setScope', stencil, (y, s) => inBands(y, s).setScope('shared'), 'shared float32 doubled[5, 10]'],
  ['storageAlign', stencil, (y, s) => inBands(y, s).storageAlign(s.stage(doubled).axes[0], 8, 3), 'doubled[5, 11]'],
  [
    'transformLayout',
    stencil,
    (y, s) => inBands(y, s).transformLayout((i, j) => [j.floorDiv(4), i, j.floorMod(4)]),
    'doubled[3, 5, 4]',
  ],
])('%s keeps the result at every size', async (_, y, arrange, sign) => {
  expect(await expectScheduled(y, arrange, { dims })).toMatch(sign);
});

test('parallel keeps the result on several threads', () =>
  expectScheduled(stencil, (y, s) => inBands(y, s) && y.parallel(y.loops[0]), { dims, threads: 2 }));

test('a sum in blocks, inside a vectorized loop, has an accumulator for each lane', () => {
  const wide = input('x', [6, n]);
  const y = te.compute([6], (i) => te.sum(wide.at(i, r), r));
  return expectScheduled(y, (stage) => stage.vectorize(stage.axes[0]), { dims: [{ n: 3 }, { n: 2100 }] });
});

test('a loop inside a vectorized one is not cut at a different place for each lane', () => {
  const [list, t] = [input('x', [7]), te.reduceAxis(7)];
  const y = te.compute([9], (i) => te.sum(list.at(t), t, { where: t.le(i) }));
  return expectScheduled(y, (stage) => stage.vectorize(stage.axes[0]));
});

test.each([
  ['a square', (_, j) => j.mul(j)],
  ['half of a distance', (i, j) => te.abs(i.floorMod(3).sub(1)).add(j).floorDiv(2)],
  ['a remainder by zero', (i, j) => j.floorMod(i)],
])('a stage that is read at %s is computed as far as that reaches', (_, column) => {
  const y = te.compute([n, 4], (i, j) => doubled.at(i, column(i, j)));
  return expectScheduled(y, (stage, s) => s.stage(doubled).computeAt(stage, stage.axes[0]), { dims });
});

test('a schedule leaves the definitions as they were', () => {
  const plain = String(lower(createSchedule([columns])));
  const s = createSchedule([columns]);
  s.cacheRead(x, 'local', [s.rfactor(columns, r)]);
  expect(String(lower(createSchedule([columns])))).toBe(plain);
});

describe('primitives in combination', () => {
  test('rfactor twice, over splits that do not divide', () =>
    expectScheduled(
      columns,
      (y, s) => {
        const partial = s.rfactor(columns, y.split(r, { factor: 5 })[1]);
        s.rfactor(partial, s.stage(partial).split(s.stage(partial).reduceAxes[0], { factor: 3 })[1]);
        s.rfactor(columns, y.split(y.reduceAxes[0], { parts: 2 })[0]);
      },
      { dims },
    ));

  test('an inner split that is wider than its outer one', () =>
    expectScheduled(
      columns,
      (y) => {
        y.split(y.split(r, { factor: 3 })[1], { factor: 8 });
        y.vectorize(y.split(y.split(y.axes[0], { factor: 3 })[1], { factor: 4 })[1]);
      },
      { dims },
    ));

  test('more parts than the extent has points', () =>
    expectScheduled(rows, (y) => y.split(y.axes[0], { parts: 16 }) && y.split(k, { parts: 16 }), { dims }));

  test.each([
    ['split', (y) => y.split(y.axes[1], { factor: 4 })],
    ['fused', (y) => y.fuse(...y.axes)],
  ])('computeAt on an axis that is later %s', async (_, change) => {
    const arrange = (y, s) => s.stage(doubled).computeAt(y, y.axes[1]) && change(y);
    expect(await expectScheduled(stencil, arrange, { dims })).toContain('local float32 doubled[2, 2]');
  });

  test('axes with the same name', () => {
    const [a, b] = [te.reduceAxis(n, 'i'), te.reduceAxis(10, 'i')];
    const y = te.compute([3], (i) => te.sum(x.at(a, b).mul(i.add(b).cast('float32')), [a, b]));
    return expectScheduled(y, (stage) => stage.reorder(b, stage.axes[0], a).split(a, { factor: 2 }), { dims });
  });

  describeWith('g++', 'on the emulator', () => {
    test('a maximum of negative numbers over fewer threads than a warp', () => {
      const counts = [3, 8, 13];
      const peaks = counts.map(() => te.compute([n], (i) => te.max(x.at(i, k).sub(5), k)));
      const arrange = (_, s) => {
        for (const [i, y] of peaks.map((peak) => s.stage(peak)).entries()) {
          const [block, row] = y.split(y.axes[0], { factor: 3 });
          y.bind(block, 'blockIdx.x')
            .bind(row, 'threadIdx.y')
            .bind(y.split(k, { factor: counts[i] })[1], 'threadIdx.x');
        }
      };
      return expectScheduled(peaks, arrange, { target: 'cuda', dims });
    });

    test('a stage that threads share, double-buffered, with tails on every side', () =>
      expectScheduled(
        stencil,
        (y, s) => {
          const [band, row] = y.split(y.axes[0], { factor: 4 });
          const shared = s.stage(doubled).computeAt(y, band).setScope('shared').doubleBuffer();
          y.bind(row, 'threadIdx.x');
          shared.bind(shared.split(shared.fuse(...shared.axes), { factor: 4 })[1], 'threadIdx.x');
        },
        { target: 'cuda', dims },
      ));
  });
});

describe('a product with an epilogue', () => {
  const define = (rowCount) => {
    const A = te.placeholder([rowCount, 64], { name: 'A' });
    const B = te.placeholder([64, 32], { name: 'B' });
    const depth = te.reduceAxis(64, 'k');
    const C = te.compute([rowCount, 32], (i, j) => te.sum(A.at(i, depth).mul(B.at(depth, j)), depth), { name: 'C' });
    const D = te.compute(C.shape, (i, j) => C.at(i, j).max(0), { name: 'D', tag: tags.ELEMWISE });
    return { inputs: [A, B], C, D };
  };
  const { inputs, C, D } = define(n);
  const s = createSchedule([D]);
  const d = s.stage(D);
  const [outer, inner] = d.split(d.axes[1], { factor: 4 });
  d.vectorize(inner);
  s.stage(C).computeAt(d, outer);

  onBothTargets('is fused and scheduled with a softmax', (target) =>
    expectRightOn(target, { inputs, outputs: { y: topi.softmax(D) } }, { dims: dims.slice(0, 3) }),
  );

  test('runs by a hand schedule as one kernel', async () => {
    expect((await expectRightOnWasm({ inputs, outputs: [D], schedule: s }, { dims })).rules).toEqual(['hand']);
  });

  test('has a trace that replays at another size', async () => {
    const other = define(5);
    const schedule = replaySchedule([other.D], JSON.parse(JSON.stringify(s)));
    expect(String(lower(schedule))).toBe(String(lower(s)).replace('0..n', '0..5'));
    await expectRightOnWasm({ inputs: other.inputs, outputs: [other.D], schedule });
  });

  test.each([
    ['for other stages', { stages: ['X', 'D'] }, 'the trace is for the stages ["X","D"], not ["C","D"]'],
    ['of another version', { version: 2 }, 'not a schedule trace of version 1'],
    [
      'with an axis too many',
      { steps: [{ op: 'unroll', stage: 1, axes: [9] }] },
      'step 0 of the trace: there is no axis number 9',
    ],
    ['with no axis', { steps: [{ op: 'unroll', stage: 1, axes: [] }] }, 'step 0 of the trace: cannot unroll'],
    [
      'with an index map of another rank',
      { steps: [{ op: 'transformLayout', stage: 0, axes: [], indices: [{ axis: 2 }] }] },
      'step 0 of the trace: there is no axis number 2',
    ],
  ])('refuses a trace %s', (_, change, message) => {
    expect(() => replaySchedule([D], { ...s.toJSON(), ...change })).toThrow(message);
  });
});
