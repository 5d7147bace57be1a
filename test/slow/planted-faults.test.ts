import { importAltered } from '../support/altered.ts';

// Each of these faults was once in the compiler. Put back, it must be caught by a verifier that names the pass.

const ENTRY = `
  export * from './index.ts';
  export { interpretEveryPass } from './test/support/interpreted.ts';
  export { input, randomInputs } from './test/support/tensors.ts';`;

const vectorized = ({ createSchedule }, inputs, y) => {
  const schedule = createSchedule([y]);
  schedule.stage(y).vectorize(schedule.stage(y).axes[0]);
  return { inputs, outputs: { y }, schedule };
};

const FAULTS = {
  'a map is kept by the row although it is read across rows': {
    edit: ['fuse/placement.ts', 'uses.every(staysInRow)', 'true'],
    caught: /after the pass "assemble", the group ".*" has ".*" read cast\[.*\], outside its own row/,
    graph({ topi, input }) {
      const [x, w] = [input('x', [8, 3], 'int16'), input('w', [17, 8, 3])];
      const stored = topi.cast(x, { dtype: 'float32' });
      const spread = topi.broadcastTo(stored, { shape: [17, 8, 3] });
      const scaled = topi.multiply(spread, w);
      const bent = topi.erf(scaled);
      const [peak, flipped] = [topi.max(bent, { axis: 0 }), topi.flip(scaled, { axis: 2 })];
      return { inputs: [x, w], outputs: { stored, spread, bent, peak, flipped } };
    },
  },
  'a kernel keeps a reduction that it never reads': {
    edit: ['fuse/assembly/stage-builder.ts', 'needed.has(builder)', 'true'],
    caught: /after the pass "assemble", the group ".*" computes "sum", which nothing reads/,
    graph({ topi, input }) {
      const [x, other] = [input('x', [3, 5]), input('other', [3, 5])];
      const centred = topi.subtract(x, topi.sum(x, { axis: 1, keepdims: true }));
      const y = topi.stridedSlice(topi.concatenate([other, centred], { axis: 1 }), { axes: [1], begin: [0], end: [5] });
      return { inputs: [x, other], outputs: { y } };
    },
  },
  'both factors of a product share one operand stage': {
    edit: [
      'fuse/assembly/assemble.ts',
      'withOperandStages(place(factor), operandsOf(stage, i))',
      'withOperandStages(place(factor), (operandsOf.shared ??= new Map()))',
    ],
    caught: /after the pass "assemble", the group ".*" has two factors read the operand "subtract.operand"/,
    graph({ topi, input }) {
      const inputs = [input('x', [17, 2]), input('mean', [1, 2])];
      const centred = topi.subtract(...inputs);
      return { inputs, outputs: { gram: topi.dense(centred, centred) } };
    },
  },
  'the accumulator of a block has no lanes': {
    edit: ['schedule/lower/reduction.ts', ', ...lanes]', ']'],
    caught: /after the pass "vectorize", the loop nest of "scheduled" stores 6 lanes in one element of "y.acc"/,
    graph(topiTs) {
      const { te, input } = topiTs;
      const k = te.reduceAxis(te.size('n'));
      const x = input('x', [6, k.extent]);
      return vectorized(
        topiTs,
        [x],
        te.compute([6], (i) => te.sum(x.at(i, k), k), { name: 'y' }),
      );
    },
  },
  'a loop is partitioned at a different place for each lane': {
    edit: ['schedule/passes/partition.ts', 'if (lane) inner.add(lane);', ''],
    caught:
      /after the pass "vectorize", the loop nest of "scheduled" runs "k" over .*, which is not one range for all lanes/,
    graph(topiTs) {
      const { te, input } = topiTs;
      const [x, k] = [input('x', [7]), te.reduceAxis(7)];
      return vectorized(
        topiTs,
        [x],
        te.compute([9], (i) => te.sum(x.at(k), k, { where: k.le(i) })),
      );
    },
  },
  'one piece of a concatenation is taken for all of it': {
    edit: ['fuse/copies.ts', 'into === tensor && !place', 'into === tensor'],
    caught: /after the pass "fuse", the groups have one store "concatenate", which is not among its results/,
    graph({ topi, input }) {
      const [x, w] = [input('x', [12, 12]), input('w', [12, 12])];
      const grown = topi.concatenate(x, topi.matmul(x, w), { axis: 0 });
      const changed = topi.scatterElements(grown, topi.cast(x, { dtype: 'int32' }), x);
      return { inputs: [x, w], outputs: { y: topi.concatenate(grown, changed, { axis: 0 }) } };
    },
  },
  'a stage that is read at a square gets too small a region': {
    edit: ['ir/arith/region.ts', 'others.length === 0 && ', ''],
    caught: /after the pass "lower", the loop nest of "scheduled" reads "doubled" \[1,4\] out of bounds, at \[0,4\]/,
    graph({ te, input, createSchedule }) {
      const x = input('x', [3, 12]);
      const doubled = te.compute(x.shape, (i, j) => x.at(i, j).mul(2), { name: 'doubled' });
      const y = te.compute([3, 4], (i, j) => doubled.at(i, j.mul(j)));
      const schedule = createSchedule([y]);
      schedule.stage(doubled).computeAt(schedule.stage(y), schedule.stage(y).axes[0]);
      return { inputs: [x], outputs: { y }, schedule };
    },
  },
};

function compileAndInterpret(topiTs, graphFor) {
  const graph = graphFor(topiTs);
  return topiTs.interpretEveryPass(graph, topiTs.randomInputs(graph.inputs, { n: 5 }), { target: 'wasm' });
}

test('without a planted fault, every one of the graphs passes', async () => {
  const topiTs = await importAltered(ENTRY, []);
  for (const { graph } of Object.values(FAULTS)) expect(await compileAndInterpret(topiTs, graph)).not.toHaveLength(0);
});

test.each(Object.entries(FAULTS))('it is caught when %s', async (_, { edit, caught, graph }) => {
  const topiTs = await importAltered(ENTRY, [edit]);
  await expect(compileAndInterpret(topiTs, graph)).rejects.toThrow(caught);
});
