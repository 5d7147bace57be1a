import { te, topi } from '../../index.ts';
import { expectRightOn, onBothTargets } from '../support/targets.ts';
import { randomInputs } from '../support/tensors.ts';
import { expectRightOnWasm } from '../support/wasm.ts';

const n = te.size('n');
const x = te.placeholder([n], { name: 'x' });
const table = te.placeholder([1000], { name: 'table' });
const hash = (i) => i.mul(1664525).add(1013904223).floorMod(1000);

onBothTargets('int32 arithmetic on a symbolic axis wraps', (target) => {
  const positions = te.compute([n], (i) => i);
  const k = te.reduceAxis(n);
  const outputs = {
    value: te.compute([n], hash),
    index: te.compute([n], (i) => table.at(hash(i))),
    guard: te.compute([n], (i) => te.ifThenElse(i.mul(1664525).lt(0), x.at(i), 0)),
    square: te.compute([n], (i) => i.mul(i).mul(i).floorDiv(3)),
    offset: te.compute([n], (i) => i.add(2 ** 31 - 700).max(0)),
    widened: te.compute([n], (i) => i.mul(1664525).cast('int64')),
    size: te.compute([], () => hash(n)),
    reduced: te.compute([], () => te.sum(hash(k), k)),
    inlined: te.compute([n], (i) => hash(positions.at(i))),
    ofOperator: te.map([topi.arange({ stop: n, dtype: 'int32' })], hash),
  };
  return expectRightOn(target, { inputs: [x, table], outputs }, { dims: [{ n: 3000 }] });
});

test('an index with an ordinary stride is required to fit in 32 bits', async () => {
  const y = te.compute([n], (i) => table.at(i.mul(60000).floorMod(1000)), { name: 'y' });
  const graph = { inputs: [x, table], outputs: [y] };
  const { artifact } = await expectRightOnWasm(graph, { dims: [{ n: 35000 }] });
  const model = await artifact.load();
  await expect(model.run(randomInputs(graph.inputs, { n: 36000 }))).rejects.toThrow(
    'compute "y": an index would reach 2159940000, past the limit of 32 bits',
  );
});

test.each([
  ['a value', (i) => i.mul(3).floorDiv(n).floorDiv(n)],
  ['an index', (i) => table.at(i.mul(3).floorDiv(n).floorDiv(n).floorMod(1000))],
])('two divisors in a row, in %s, are required to fit in 32 bits together', async (_, body) => {
  const graph = { inputs: [x, table], outputs: [te.compute([n], body)] };
  const { artifact } = await expectRightOnWasm(graph, { dims: [{ n: 2 }, { n: 46340 }] });
  const model = await artifact.load();
  await expect(model.run(randomInputs(graph.inputs, { n: 65537 }))).rejects.toThrow('would reach 4295098369');
});

test('dividing by a size that is 0 gives 0', () => {
  const outputs = {
    quotient: te.compute([3], (i) => n.mul(i).floorDiv(n)),
    remainder: te.compute([3], (i) => i.floorMod(n).lt(n)),
  };
  return expectRightOnWasm({ inputs: [x], outputs }, { dims: [{ n: 0 }, { n: 2 }] });
});
